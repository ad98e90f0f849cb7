"""Party of members of Congress from their press releases and a county vote table, through the command line.

With --timing: the command line's time on those posts, and on ten times as many.
"""

import argparse
import io
import json
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from bench.data import add_data_option, load_corpus
from bench.timing import print_table
from llpfast.cli import main as llpfast

VOTES = "data/population/2020_US_County_Level_Presidential_Results.csv"
COLUMNS = ["member_id", "member", "state", "text"]
PARTIES = {"Republican": "R", "Democrat": "D"}
N_FOLDS = 5
SETTINGS = {"default": [], "default, `--mask member`": ["--mask", "member"], "`--model LRBFC`": ["--model", "LRBFC"]}


def run(*argv: object) -> dict[str, Any]:
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        if llpfast([*map(str, argv), "--json"]):
            raise RuntimeError(err.getvalue())
    return json.loads(out.getvalue())


def join_flags(data: Path) -> list[object]:
    table = ["--proportions", data / VOTES, "--key", "state_name", "--classes", "R=votes_gop,D=votes_dem", "--sum"]
    return ["--text", "text", "--user", "member_id", "--bag", "state", *table]


def right_on_unseen(posts: pd.DataFrame, unseen: pd.Series, flags: list[object], folder: Path) -> pd.Series:
    """Whether each unseen member of the two parties is classified rightly. No file holds a party."""
    posts.loc[~unseen, COLUMNS].to_csv(folder / "posts.csv", index=False)
    posts.loc[unseen, ["member_id", "text"]].to_csv(folder / "new.csv", index=False)
    run("fit", folder / "posts.csv", *flags, "-o", folder / "model.llp")
    run("predict", folder / "model.llp", folder / "new.csv", "-o", folder / "predictions.csv")
    predicted = pd.read_csv(folder / "predictions.csv", index_col="member_id")["prediction"]
    truth = posts[unseen].groupby("member_id")["party"].last().map(PARTIES).dropna()
    return predicted[truth.index] == truth


def accuracy(posts: pd.DataFrame, data: Path, folder: Path) -> None:
    members, distinct = posts["member_id"].factorize(sort=True)
    folds = pd.Series(np.random.default_rng(0).permutation(len(distinct))[members] % N_FOLDS)

    def row(name: str) -> list[str]:
        flags = [*join_flags(data), *SETTINGS[name]]
        tested = right_on_unseen(posts, posts["split"] == "test", flags, folder)
        crossed = pd.concat(right_on_unseen(posts, folds == fold, flags, folder) for fold in range(N_FOLDS))
        return [name, *(f"{right.mean():.1%} of {len(right)}" for right in (tested, crossed))]

    print_table(["Model", "Test members", f"All members, {N_FOLDS} folds"], map(row, SETTINGS))


def timing(posts: pd.DataFrame, data: Path, folder: Path) -> None:
    file, model = folder / "posts.csv", folder / "model.llp"
    commands = {
        "check": ["check", file, *join_flags(data)],
        "fit": ["fit", file, *join_flags(data), "-o", model],
        "predict": ["predict", model, file, "-o", folder / "predictions.csv"],
        "share": ["share", model, file],
    }

    def row(copies: int) -> list[str]:
        many = pd.concat(posts[COLUMNS].assign(member_id=posts["member_id"] + f"-{i}") for i in range(copies))
        many.to_csv(file, index=False)
        cells = [f"{len(many):,}", f"{many['member_id'].nunique():,}", f"{file.stat().st_size / 1e6:.0f}"]
        for argv in commands.values():
            start = time.perf_counter()
            run(*argv)
            cells.append(f"{time.perf_counter() - start:.2f}")
        return cells

    row(1)  # imports are not counted
    print_table(["Posts", "People", "CSV, MB", *(f"`{name}`, s" for name in commands)], map(row, (1, 10)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument("--timing", action="store_true")
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        (timing if args.timing else accuracy)(load_corpus(args.data, "congress"), args.data, Path(folder))


if __name__ == "__main__":
    main()
