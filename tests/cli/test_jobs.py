import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import llpfast
from llpfast import io
from llpfast.io.tables import lines, spill

FIT = "fit posts.csv --text text --user user --bag region --proportions counts.csv --classes cat,dog"


def accuracy(path, people):
    predicted = pd.read_csv(path, index_col="user")["prediction"]
    return (predicted == people.groupby("user")["label"].first()[predicted.index]).mean()


def test_predict_pools_people_as_fit_did(run, new_people):
    summary = run("predict model.llp new.csv -o out.csv --json").json
    out = pd.read_csv("out.csv")
    posts = new_people.groupby("user", sort=False)["text"].agg(list)
    assert out.columns.tolist() == ["user", "n_posts", "prediction", "p_cat", "p_dog"]
    assert out["user"].tolist() == posts.index.tolist()
    assert out["n_posts"].tolist() == posts.map(len).tolist()
    np.testing.assert_allclose(out[["p_cat", "p_dog"]], llpfast.load("model.llp").predict_proba(posts), atol=1e-6)
    assert summary["predictions"] == out["prediction"].value_counts().to_dict()
    assert accuracy("out.csv", new_people) > 0.8


def test_streaming_changes_no_prediction(run, new_people, monkeypatch):
    run("predict model.llp new.csv -o whole.parquet")
    monkeypatch.setattr(spill, "MEMORY_BYTES", 50_000)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 20_000)
    new_people.sample(frac=1, random_state=0).rename(columns={"user": "id"}).to_csv("shuffled.csv")
    run("predict model.llp shuffled.csv --user id -o parts.parquet")
    whole, parts = pd.read_parquet("whole.parquet"), pd.read_parquet("parts.parquet")
    pd.testing.assert_frame_equal(
        parts.rename(columns={"id": "user"}).set_index("user").loc[whole["user"]], whole.set_index("user")
    )


def test_fit_prints_the_join_and_the_verdict_and_writes_a_report(run):
    printed = run(f"{FIT} -o m.llp --model lrbfc --max-iter 12 --report r.html").out
    assert printed.index("20 bags hold 600 of 600 rows") < printed.index("The bags carry signal")
    assert "not confirmed that it classifies individuals" in printed
    page = Path("r.html").read_text(encoding="utf-8")
    assert "20 bags hold 600 of 600 rows" in page
    assert "--model lrbfc --max-iter 12" in page
    assert llpfast.load("m.llp")[-1].estimator.max_iter == 12


def test_noise_gets_no_signal(run):
    counts = pd.read_csv("counts.csv")
    counts[["cat", "dog"]] = np.random.default_rng(0).integers(200, 900, (len(counts), 2))
    counts.to_csv("counts.csv", index=False)
    assert run(f"{FIT} -o m.llp --model LR --json").json["validation"]["status"] == "no signal"
    assert "'no signal'" in run("predict m.llp new.csv -o out.csv").err


def test_a_class_that_nobody_is_given_is_reported(run):
    counts = pd.read_csv("counts.csv")
    counts.assign(dog=counts["dog"] * 6).to_csv("counts.csv", index=False)
    assert "Collapsed" in run(f"{FIT} -o m.llp --model LR --max-iter 2").out
    assert "Do not rely" in run("share m.llp new.csv").err


def test_a_spreadsheets_export_gives_the_same_model(run):
    run(f"{FIT} -o clean.llp --model LR")
    counts, posts = pd.read_csv("counts.csv", index_col="region"), pd.read_csv("posts.csv")
    rows = [f"{name.upper()};{cat * 1024:,};{dog * 1024:,}" for name, cat, dog in counts.itertuples()]
    Path("counts.csv").write_bytes(
        "\r\n".join(["Enquête;;", "", "Region;Cat;Dog", *rows]).replace(",", ".").encode("cp1252")
    )
    posts.to_csv("posts.csv", sep="\t", encoding="utf-16", index=False)
    run(f"{FIT} -o messy.llp --model LR")
    np.testing.assert_array_equal(llpfast.load("messy.llp")[-1].coef_, llpfast.load("clean.llp")[-1].coef_)


def test_names_are_not_learnt_or_saved(run, people):
    region = people["region"].iloc[0].lower()
    people.assign(name="Whiskers Quincy").to_csv("posts.csv", index=False)
    run(f"{FIT} -o masked.llp --model LR --mask name")
    run(f"{FIT} -o plain.llp --model LR --keep-keys")
    assert {region, "whiskers"} <= set(llpfast.load("plain.llp")[0].terms_)
    for word in (region, "whiskers", "quincy", "user1"):
        assert word.encode() not in Path("masked.llp").read_bytes().lower()


def test_a_masked_name_stays_masked_in_prediction(run, people):
    cats = people["label"] == "cat"
    people.assign(text=people["text"] + np.where(cats, " new", ""), name="x").replace(
        people["region"][0], "New York"
    ).to_csv("posts.csv")
    pd.read_csv("counts.csv").replace(people["region"][0], "New York").to_csv("counts.csv", index=False)
    run(f"{FIT} -o m.llp --model LR --report r.html")
    masked, empty, plain = llpfast.load("m.llp").predict_proba(["new york", "", "new"])[:, 0]
    assert masked == empty < plain


def test_a_table_of_any_columns(run):
    random = np.random.default_rng(0)
    bag, share = np.arange(1000) % 20, np.linspace(0.1, 0.9, 20)
    label = random.random(1000) < share[bag]
    rows = pd.DataFrame({"bag": bag, "zip": np.where(label ^ (random.random(1000) < 0.05), "02134", "10001")})
    rows["income"] = np.where(random.random(1000) < 0.3, np.nan, random.lognormal(10 + label))
    rows = rows.assign(
        job=random.choice(["nurse", "cook", ""], 1000), day="2024-01-31", vector=list(random.random((1000, 3)))
    )
    rows.to_parquet("rows.parquet")
    pd.DataFrame({"bag": range(20), "share": share}).to_csv("shares.csv", index=False)
    fitted = run("fit rows.parquet --features '*' --bag bag --proportions shares.csv --classes yes=share,no -o m.llp")
    assert "Columns not used" in fitted.err and "'day'" in fitted.err
    # A spreadsheet has made the codes numbers, and other columns are empty or have new names.
    rows.assign(zip=rows["zip"].astype(int), job="", vector="").rename(columns={"income": "pay"}).to_csv("new.csv")
    predicted = run("predict m.llp new.csv --features vector,day,job,pay,zip -o out.csv")
    assert ((pd.read_csv("out.csv")["prediction"] == "yes") == label).mean() > 0.88
    assert "post" not in fitted.out + fitted.err + predicted.out
    rows.assign(income="plenty").to_parquet("odd.parquet")
    assert "row 1: 'plenty' in column 'income'" in run("predict m.llp odd.parquet -o out.csv", 2).err


def test_a_kind_can_be_stated(run):
    pd.read_csv("posts.csv").assign(rooms=lambda posts: ["many", *range(len(posts) - 1)]).to_csv("posts.csv")
    check = FIT.replace("fit", "check")
    assert "'rooms:category'" in run(f"{check} --features rooms", 2).err
    assert "600 people" in run(f"{check} --features rooms:category").out


def test_a_table_model_saved_from_python(run):
    rows = pd.DataFrame({"job": ["nurse", "cook"] * 30, "age": np.arange(60) % 7 + 0.5})
    model = make_pipeline(llpfast.AutoFeatures(), llpfast.LabelRegularization()).fit(rows, [0, 1] * 30)
    llpfast.save(model, "own.llp")
    rows.to_csv("rows.csv")
    run("predict own.llp rows.csv -o out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv")["p_1"], model.predict_proba(rows)[:, 1], atol=1e-6)


def test_numeric_features(run):
    random = np.random.default_rng(0)
    bag = np.arange(1000) % 20
    share = np.linspace(0.1, 0.9, 20)
    label = random.random(1000) < share[bag]
    rows = pd.DataFrame(
        {"id": np.arange(1000), "bag": bag, "x1": random.normal(4 * label), "x2": random.normal(size=1000)}
    )
    rows.to_parquet("rows.parquet")
    pd.DataFrame({"bag": range(20), "pct": 100 * share}).to_excel("shares.xlsx", index=False)
    run("fit rows.parquet --features 'x*' --bag bag --proportions shares.xlsx --classes yes=pct,no -o m.llp")
    rows[["x2", "id", "x1"]].to_csv("rows.csv", sep=";", decimal=",", index=False)
    run("predict m.llp rows.csv --keep id -o out.csv")
    out = pd.read_csv("out.csv")
    assert out["id"].tolist() == list(range(1000))
    assert ((out["prediction"] == "yes") == label).mean() > 0.93


@pytest.mark.parametrize(
    "flags",
    [
        "--keywords words.csv --class-shares cat=50%,dog=50%",
        "--keywords words.csv --labels labels.csv",
        "--keywords words.csv --bag region --proportions counts.csv --classes cat,dog",
        "--labels labels.csv --bag region --proportions counts.csv --classes cat,dog --class-shares Cat=.5,dog=.5",
    ],
)
def test_labels_and_keywords(run, people, new_people, flags):
    Path("words.csv").write_text(
        "phrase,label\nKitten,cat\npurring,cat\nwhiskers,cat\npuppy,dog\nleash,dog\nbarking,dog\n"
    )
    people.drop_duplicates("user")[["user", "label"]].head(30).to_csv("labels.csv", index=False)
    run(f"fit posts.csv --text text --user user {flags} -o m.llp")
    run("predict m.llp new.csv -o out.csv")
    assert accuracy("out.csv", new_people) > 0.75


def test_a_few_labels_alone_also_learn_from_the_unlabelled_text(run, people, new_people):
    people.drop_duplicates("user")[["user", "label"]].head(60).to_csv("labels.csv", index=False)
    run("fit posts.csv --text text --user user --labels labels.csv -o m.llp")
    run("predict m.llp new.csv -o out.csv")
    assert isinstance(llpfast.load("m.llp"), llpfast.RationaleClassifier)
    assert accuracy("out.csv", new_people) > 0.65


def test_keywords_are_checked_against_labels_and_noted_once(run, people):
    Path("words.csv").write_text("phrase,label\nkitten,cat\npuppy,dog\nxylophone,dog\n")
    labels = people.drop_duplicates("user")[["user", "label"]].head(30)
    labels.to_csv("labels.csv", index=False)
    fit = "fit posts.csv --text text --user user --labels labels.csv --keywords words.csv -o m.llp"
    assert run(fit).err.count("xylophone") == 1
    labels.assign(label=(labels["label"] == "dog").astype(int)).to_csv("labels.csv", index=False)
    assert "not among '0', '1'" in run(fit, 2).err


def test_fit_does_not_replace_a_table(run):
    before = Path("new.csv").read_bytes()
    for flags in ("-o new.csv", "-o m.llp --report new.csv"):
        assert "name of a table" in run(f"{FIT} {flags}", 2).err
    assert Path("new.csv").read_bytes() == before


def test_a_labelled_person_does_not_weigh_as_much_as_a_bag(run, people):
    people.drop_duplicates("user")[["user", "label"]].head(20).to_csv("labels.csv", index=False)
    source = io.Groups("region", proportions=io.Proportions("counts.csv", classes="cat,dog"))
    inputs = io.Inputs("posts.csv", text="text", user="user", sources=[source], labels="labels.csv")
    bags = io.fit(inputs, "m.llp", model="LR").joined.bags
    assert bags.weights[bags.is_label].sum() <= bags.weights[~bags.is_label].min() + 1e-9  # all 20 together


def test_share_is_not_the_mean_probability(run, new_people):
    labels = new_people.groupby("user")["label"].first()
    audience = pd.concat([labels[labels == "cat"].head(12), labels[labels == "dog"].head(108)])
    new_people[new_people["user"].isin(audience.index)].to_csv("audience.csv", index=False)
    new_people[~new_people["user"].isin(audience.index)].to_csv("others.csv", index=False)
    audience.head(50).to_csv("some.csv")
    for flags, assumes in {
        "": "in training",
        "--calibration others.csv": "180",
        "--calibration some.csv": "50",
    }.items():
        estimate = run(f"share model.llp audience.csv {flags} --json").json
        assert estimate["classes"]["dog"]["share"] == pytest.approx(0.9, abs=0.1)
        assert assumes in estimate["assumes"]


def test_a_model_of_posts_refuses_people_and_the_reverse(run, new_people):
    run(FIT.replace("--user user", "--no-user -o posts.llp --model LR"))
    assert "Fit it again with --user" in run("predict posts.llp new.csv --user user -o out.csv", code=2).err
    new_people[["text"]].head(5).to_csv("texts.csv", index=False)
    assert "--no-user" in run("predict model.llp texts.csv -o out.csv", code=2).err
    assert run("predict model.llp texts.csv --no-user -o out.csv --json").json["rows"] == 5


def test_a_model_saved_from_python(run):
    model = make_pipeline(llpfast.TextFeatures(), llpfast.LabelRegularization())
    llpfast.save(model.fit(["kitten", "kitten", "puppy", "puppy"], [0, 0, 1, 1]), "own.llp")
    Path("two.csv").write_text("body\npuppy\nkitten\n")
    assert "Pass --text" in run("predict own.llp two.csv -o out.csv", code=2).err
    run("predict own.llp two.csv --text body -o out.csv")
    assert pd.read_csv("out.csv")["prediction"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{FIT} -o counts.csv", "would overwrite"),
        (f"{FIT} -o m.llp --report m.llp", "would overwrite"),
        (f"{FIT} -o m.llp --report absent/r.html", "does not exist"),
        (f"{FIT} -o m.llp --model XYZ", "LRBFC"),
        (f"{FIT} -o m.llp --model LR --encoder x", "takes no --encoder"),
        (f"{FIT} -o m.llp --model LR --features x", "not both"),
        (f"{FIT} -o m.llp --alpha 1", "needs --model"),
        ("fit posts.csv --text text --keywords counts.csv -o m.llp", "--class-shares"),
        ("predict model.llp 'n*.csv' -o new.csv", "would overwrite"),
        ("predict model.llp new.csv -o model.llp", "would overwrite"),
        ("predict model.llp new.csv -o out.xlsx", ".parquet"),
        ("predict new.csv model.llp -o out.csv", "not an llpfast model"),
        ("predict absent.llp new.csv -o out.csv", "absent.llp"),
        ("predict model.llp new.csv counts.csv -o out.csv", "counts.csv has no column"),
    ],
)
def test_a_mistake_costs_no_training_and_no_file(run, command, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(command, code=2)
    assert message in result.err
    assert result.out == ""
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_demo(run):
    printed = run("demo").out
    assert "Simulated" in printed
    assert float(printed.split("new individuals is ")[1].split("%")[0]) > 85
    assert Path("llpfast-demo/report.html").exists()
    Path("llpfast-demo/posts.csv").write_text("my own")
    assert "would overwrite" in run("demo", code=2).err
    assert Path("llpfast-demo/posts.csv").read_text() == "my own"


def test_help_loads_no_heavy_library():
    code = "import sys; from llpfast.cli import main; main(['fit', '--help']); print('numpy' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "--proportions" in printed
    assert printed.endswith("False\n")


def test_an_encoders_embeddings_are_kept_in_the_work_folder(run, people, tmp_path):
    pytest.importorskip("sentence_transformers")
    people.groupby("user").head(1).to_csv("posts.csv")
    run(f"{FIT} -o m.llp --encoder sentence-transformers/all-MiniLM-L6-v2 --work-dir {tmp_path}/work --report r.html")
    assert llpfast.load("m.llp")[0].groups[-1].name == "embedding"
    assert any(Path("work/_llpfast_embeddings").iterdir())
    assert tmp_path.name not in Path("r.html").read_text(encoding="utf-8")
    people.head(20).to_csv("few.csv")
    assert run("predict m.llp few.csv -o out.csv --json").json["posts"] == 20
