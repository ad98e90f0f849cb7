"""`llpfast demo`: write small simulated files, and run the real commands on them."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import chdir
from pathlib import Path

import pandas as pd

from llpfast.datasets import simulate_population
from llpfast.io.tables.atomic import atomic_output

JOIN = "posts.csv --text text --user user --bag region --proportions survey.csv --classes cat=cat_people,dog=dog_people"
COMMANDS = (
    f"fit {JOIN} -o model.llp --report report.html",
    "predict model.llp new_posts.csv -o predictions.csv",
    "share model.llp audience.csv",
)
OUTPUTS = ("model.llp", "report.html", "predictions.csv")
SURVEYED = 1000
AUDIENCE = {"cat": 80, "dog": 320}


def run_demo(folder: str, run: Callable[[Sequence[str]], None]) -> None:
    known, new = simulate_population(), simulate_population(n_people=1000, random_state=1).to_frame()
    truth = new.groupby("user", sort=False)["label"].first()
    audience = pd.concat([truth[truth == name].head(count) for name, count in AUDIENCE.items()])
    tables = {
        "posts.csv": known.to_frame()[["user", "region", "text"]],
        "survey.csv": (known.proportions * SURVEYED).round().astype(int).add_suffix("_people").reset_index(),
        "new_posts.csv": new[["user", "text"]],
        "audience.csv": new.loc[new["user"].isin(audience.index), ["user", "text"]],
    }
    _write_inputs(Path(folder), tables)
    print(
        "Simulated data: people post about their days, and a biased, noisy survey says how many in each region\n"
        "prefer cats or dogs. The model never sees any one person's preference.\n\n"
        f"$ cd {shlex.quote(folder)}"
    )
    with chdir(folder):
        for command in COMMANDS:
            print(f"\n$ llpfast {command}", flush=True)
            run(command.split())
        predicted = pd.read_csv("predictions.csv", index_col="user")["prediction"]
    print(
        f"\nAgainst the simulation's truth: the audience is {(audience == 'dog').mean():.1%} dog, and accuracy on "
        f"{len(truth):,} new individuals is {(predicted[truth.index] == truth).mean():.1%}\n"
        f"(always guessing the larger class gives {truth.value_counts(normalize=True).max():.1%}). "
        f"The files in {folder} are a template for your own."
    )


def _write_inputs(folder: Path, tables: dict[str, pd.DataFrame]) -> None:
    """Write the files, unless that could destroy someone's own. An untouched earlier demo may be rerun."""
    contents = {folder / name: table.to_csv(index=False).encode() for name, table in tables.items()}
    same = [path for path, content in contents.items() if path.is_file() and path.read_bytes() == content]
    guarded = [*contents, *(() if same else (folder / name for name in OUTPUTS))]
    if taken := [path for path in guarded if path.exists() and path not in same]:
        raise ValueError(f"The demo would overwrite {taken[0]}. Name another folder: llpfast demo FOLDER")
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        with atomic_output(path) as partial:
            partial.write_bytes(content)
