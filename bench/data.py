"""The public corpora and the tasks defined on them; docs/benchmarks/data.md describes the folder."""

import argparse
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from llpfast import Bags

CORPUS_FILES = {"semeval": "semeval_topics"}


def default_folder() -> Path:
    return Path(os.environ.get("LLPFAST_DATA", "../shared"))


def add_data_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        type=Path,
        default=default_folder(),
        help="folder that holds data/ and tasks/ (default: $LLPFAST_DATA, else ../shared)",
    )


def load_corpus(folder: Path, name: str) -> pd.DataFrame:
    return pd.read_parquet(folder / "data" / f"{CORPUS_FILES.get(name, name)}.parquet")


def task_names(folder: Path) -> list[str]:
    return sorted(path.name for path in (folder / "tasks").iterdir())


@dataclass
class Task:
    """Training rows with their bags, and labelled test rows. Labels are strings, as the bags' classes are."""

    corpus: str
    train: pd.DataFrame
    test: pd.DataFrame
    bags: Bags


def load_task(folder: Path, name: str) -> Task:
    corpus = name.split("-")[0]
    rows = load_corpus(folder, corpus)
    rows["label"] = rows["label"].astype("string")
    in_train = (rows["split"] == "train").to_numpy()
    members = pd.read_parquet(folder / "tasks" / name / "members.parquet")
    proportions = pd.read_csv(folder / "tasks" / name / "proportions.csv", index_col="bag")
    position = np.cumsum(in_train) - 1
    bags = Bags.from_pairs(position[members["row"]], members["bag"], proportions, int(in_train.sum()))
    return Task(corpus, rows[in_train], rows[~in_train & rows["label"].notna()], bags)
