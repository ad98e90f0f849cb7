"""Write the files and predictions of the installed release into a folder named after it, from simulated people.

Run it once for each release, with that release's code: ``python tests/released/freeze.py``.
"""

import json
import re
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import llpfast
from llpfast import Bags, LLPClassifier, RationaleClassifier, TextFeatures, estimate_share, save, validate
from llpfast.cli import main
from llpfast.datasets import simulate_population
from llpfast.io.store import build_store


def terms(**settings):
    return TextFeatures(max_features=120, **settings)


def text_models(people, three):
    for name in ("LR", "LRBFC", "RidgeC", "RANSAC"):
        yield name, make_pipeline(terms(weighting="binary"), llpfast.paper_model(name)).fit(people.posts, people.bags)
    for estimator in (LLPClassifier, llpfast.LabelRegularization, llpfast.BagRidge, llpfast.CorrectedProportions):
        yield estimator.__name__, make_pipeline(terms(), estimator()).fit(people.posts, people.bags)
        yield f"{estimator.__name__}-3", make_pipeline(terms(), estimator()).fit(three.posts, three.bags)
    yield "LRB-3", make_pipeline(terms(), llpfast.paper_model("LRB")).fit(three.posts, three.bags)
    yield "validated", validate(make_pipeline(terms(), LLPClassifier()), people.posts, people.bags).model
    labels = np.where(np.arange(len(people.labels)) < 60, people.labels, None)
    for method in ("auto", "direct", "transitive"):
        model = RationaleClassifier(method, features=terms())
        yield f"rationales-{method}", model.fit(people.posts, labels, {"cat": ["cat"], "dog": ["dog"]})


def command_line(people, table, folder):
    people.to_frame().to_csv("posts.csv", index=False)
    table.assign(region=people.regions).to_csv("table.csv", index=False)
    people.proportions.to_csv("shares.csv")
    people.to_frame().head(60).to_csv(folder / "cli-text.csv", index=False)
    table.head(8).to_csv(folder / "cli-table.csv", index=False)
    for name, content in (("text", "posts.csv --text text --user user"), ("table", "table.csv --features a,b,c")):
        stem = str(folder / f"cli-{name}")
        main(["fit", *content.split(), "--bag", "region", "--proportions", "shares.csv", "-o", f"{stem}.llp"])
        main(["predict", f"{stem}.llp", f"{stem}.csv", "-o", f"{stem}-predicted.csv"])


def manual():
    docs = Path(llpfast.__file__).parent.parent / "docs"
    pages = {str(page.relative_to(docs)): page.read_text(encoding="utf-8") for page in sorted(docs.rglob("*.md"))}
    found = {name: re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL) for name, text in pages.items()}
    return {name: examples for name, examples in found.items() if examples}


def freeze(folder):
    people, three = (simulate_population(400, 16, posts_per_person=5, n_classes=n) for n in (2, 3))
    values = np.random.default_rng(0).normal(size=(400, 3)) + (people.labels == "dog")[:, None] * [2, 1, 0]
    table, texts = pd.DataFrame(values.round(2), columns=["a", "b", "c"]), people.posts[:6]
    models = [(name, model, texts) for name, model in text_models(people, three)]
    scaled = make_pipeline(StandardScaler(), LLPClassifier()).fit(table.to_numpy(), people.bags)
    models.append(("table", scaled, table.head(6).to_numpy().tolist()))
    recorded = {}
    for name, model, rows in models:
        save(model, folder / f"{name}.llp")
        recorded[name] = {"rows": "texts" if rows is texts else rows, "proba": model.predict_proba(rows).tolist()}
        recorded[name]["shares"] = estimate_share(model, rows).shares.tolist()
    command_line(people, table, folder)
    store = build_store("work", people.posts[:150], terms(), shard_size=4000)
    shutil.copytree("work/_llpfast_store", folder / "store" / "_llpfast_store")
    model = llpfast.paper_model("LR").fit(store, Bags.from_groups(people.regions[:150], people.proportions))
    stored = {"regions": people.regions[:150].tolist(), "shares": people.proportions["dog"].to_dict()}
    stored["proba"] = model.predict_proba(store)[:, 1].round(10).tolist()
    (folder / "expected.json").write_text(json.dumps({"texts": texts, "models": recorded, "store": stored}) + "\n")
    (folder / "manual.json").write_text(json.dumps(manual(), indent=1) + "\n")


if __name__ == "__main__":
    target = Path(__file__).absolute().with_name(llpfast.__version__)
    target.mkdir()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        freeze(target)
