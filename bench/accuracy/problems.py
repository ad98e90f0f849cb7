"""Tasks as matrices: those of the data folder, and a second suite of cases that are known to be hard."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from bench.data import load_corpus, load_task
from llpfast import Bags, TextFeatures


@dataclass(frozen=True)
class Rows:
    frame: pd.DataFrame
    X: Any
    paper_X: Any  # the paper's binary unigrams; for a table, X

    @property
    def y(self) -> np.ndarray:
        return self.frame["label"].to_numpy(str)

    def __getitem__(self, index: np.ndarray) -> "Rows":
        return Rows(self.frame.iloc[index], self.X[index], self.paper_X[index])


@dataclass(frozen=True)
class Problem:
    name: str
    train: Rows
    test: Rows
    bags: Bags


def _featured(train: pd.DataFrame, test: pd.DataFrame) -> tuple[Rows, Rows]:
    if "text" in train:
        encoders, inputs = [TextFeatures(), TextFeatures(weighting="binary")], [train["text"], test["text"]]
    else:
        encoder = make_column_transformer(
            (StandardScaler(), make_column_selector(dtype_include="number")),
            remainder=OneHotEncoder(handle_unknown="ignore"),
            sparse_threshold=0,
        )
        encoders, inputs = [encoder] * 2, [part.drop(columns=["label", "split"]) for part in (train, test)]
    known = [encoder.fit_transform(inputs[0]) for encoder in encoders]
    return Rows(train, *known), Rows(test, *(encoder.transform(inputs[1]) for encoder in encoders))


@lru_cache(maxsize=1)
def corpus_rows(folder: Path, corpus: str) -> tuple[Rows, Rows]:
    rows = load_corpus(folder, corpus)
    rows["label"] = rows["label"].astype("string")
    in_train = rows["split"] == "train" if "split" in rows else rows["fold"] >= 3
    return _featured(rows[in_train], rows[~in_train & rows["label"].notna()])


def given_problem(folder: Path, name: str) -> Problem:
    task = load_task(folder, name)
    return Problem(name, *corpus_rows(folder, task.corpus), task.bags)


def exact_bags(y: np.ndarray, keys: np.ndarray) -> Bags:
    return Bags.from_groups(keys, pd.crosstab(keys, y, normalize="index"))


def random_keys(rng: np.random.Generator, n_rows: int, size: int) -> np.ndarray:
    return rng.permutation(n_rows) // size


def surveyed_bags(rng: np.random.Generator, y: np.ndarray, sizes: np.ndarray, noise: float, bias: float = 0) -> Bags:
    """Samples of populations whose shares vary. The stated shares are the populations', disturbed in log-odds."""
    classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    logs = np.log(counts) + rng.normal(0, 0.7, (len(sizes), len(classes)))
    drawn = rng.multinomial(sizes, softmax(logs, axis=1))
    keys = np.concatenate([np.repeat(np.arange(len(sizes)), column) for column in drawn.T])
    rows = np.concatenate(
        [np.resize(rng.permutation(np.flatnonzero(codes == code)), n) for code, n in enumerate(drawn.sum(axis=0))]
    )
    logs += rng.normal(0, noise / np.sqrt(2), logs.shape)
    logs[:, -1] += bias
    membership = sparse.csr_array((np.ones(len(rows)), (rows, keys)), (len(y), len(sizes))) > 0
    return Bags(membership, softmax(logs, axis=1), classes)


def _thinned(rng: np.random.Generator, rows: Rows, label: str, share: float) -> Rows:
    rare = rows.y == label
    rate = share / (1 - share) * np.sum(~rare) / rare.sum()
    return rows[np.flatnonzero(~rare | (rng.random(len(rare)) < rate))]


def _labelled(folder: Path, corpus: str) -> tuple[Rows, Rows]:
    train, test = corpus_rows(folder, corpus)
    return train[np.flatnonzero(train.frame["label"].notna())], test


def _imbalanced(rng: np.random.Generator, folder: Path, corpus: str, label: str, share: float) -> Iterator[Problem]:
    train, test = (_thinned(rng, rows, label, share) for rows in _labelled(folder, corpus))
    y, name = train.y, f"{corpus} at {share:.0%}"
    yield Problem(f"{name}, random 16", train, test, exact_bags(y, random_keys(rng, len(y), 16)))
    yield Problem(f"{name}, 80 noisy", train, test, surveyed_bags(rng, y, np.full(80, len(y) // 80), 0.5))


def _tiny(rng: np.random.Generator, folder: Path, corpus: str) -> Problem:
    train, test = _labelled(folder, corpus)
    n_bags = min(700, len(train.y) // 15)
    sizes = 1 + rng.geometric(1 / (len(train.y) / 3 / n_bags - 1), n_bags)
    return Problem(f"{corpus}, {n_bags} tiny noisy", train, test, surveyed_bags(rng, train.y, sizes, 0.7))


def _clustered(rng: np.random.Generator, folder: Path) -> Iterator[Problem]:
    train, test = corpus_rows(folder, "adult")
    choices = {
        "all columns": None,
        "work": ["workclass", "occupation", "hours_per_week"],
        "age and education": ["age", "education_num"],
        "origin and weight (near-equal)": ["native_country", "fnlwgt"],
        "race and weight (near-equal)": ["race", "fnlwgt"],
    }
    for name, columns in choices.items():
        points = train.X if columns is None else _featured(*[train.frame[[*columns, "label", "split"]]] * 2)[0].X
        keys = KMeans(10, n_init=1, random_state=rng.integers(2**31)).fit_predict(points)
        yield Problem(f"adult, 10 clusters by {name}", train, test, exact_bags(train.y, keys))


def _three_classes(rng: np.random.Generator, folder: Path) -> Iterator[Problem]:
    """The corpus's own test rows have other class shares, so its training topics are split instead."""
    rows = corpus_rows(folder, "semeval")[0]
    topics = pd.factorize(rows.frame["topic"])[0]
    held = rng.random(topics.max() + 1)[topics] < 0.3
    train, test = _featured(rows.frame[~held], rows.frame[held])
    problem = Problem("semeval, by topic", train, test, exact_bags(train.y, topics[~held]))
    yield problem
    yield replace(problem, name="semeval, random 32", bags=exact_bags(train.y, random_keys(rng, len(train.y), 32)))
    yield replace(problem, name="semeval, 120 noisy", bags=surveyed_bags(rng, train.y, np.full(120, 150), 0.5))


def second_suite(folder: Path, seed: int) -> Iterator[Problem]:
    rng = np.random.default_rng(seed)
    for corpus, label, share in (
        ("imdb", "0", 0.1),
        ("imdb", "1", 0.25),
        ("tweets", "0", 0.15),
        ("congress", "0", 0.25),
    ):
        yield from _imbalanced(rng, folder, corpus, label, share)
    yield from _clustered(rng, folder)
    for corpus in ("adult", "imdb", "tweets", "movies", "congress"):
        yield _tiny(rng, folder, corpus)
    yield from _three_classes(rng, folder)
