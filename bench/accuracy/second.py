"""The second suite: cases that are known to be hard."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bench.accuracy.problems import Problem, Rows, cluster_keys, corpus_rows, exact_bags, random_keys, surveyed_bags


def _thinned(rng: np.random.Generator, rows: Rows, label: str, share: float) -> Rows:
    rare = rows.y == label
    rate = share / (1 - share) * np.sum(~rare) / rare.sum()
    return rows[np.flatnonzero(~rare | (rng.random(len(rare)) < rate))]


def _labelled(folder: Path, corpus: str) -> tuple[Rows, Rows]:
    train, test = corpus_rows(folder, corpus)
    return train.labelled(), test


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
        keys = cluster_keys(rng, train.X[columns or train.X.columns], 10)
        yield Problem(f"adult, 10 clusters by {name}", train, test, exact_bags(train.y, keys))


def _three_classes(rng: np.random.Generator, folder: Path) -> Iterator[Problem]:
    """The corpus's own test rows have other class shares, so its training topics are split instead."""
    rows = corpus_rows(folder, "semeval")[0]
    topics = pd.factorize(rows.frame["topic"])[0]
    held = rng.random(topics.max() + 1)[topics] < 0.3
    train, test = rows[~held], rows[held]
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
