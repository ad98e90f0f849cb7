"""`estimate_share` on groups picked by class and by a feature, and with a labelled sample."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bench.answers.cases import Case, cell, load_case
from llpfast import estimate_share
from llpfast.evaluation.sampling import wilson

AUDIENCES = [
    "imdb-paper-clean",
    "imdb-paper-sum-0-2",
    "imdb-random-32",
    "imdb-films",
    "newsgroups-random-32",
    "adult-random-128",
    "cces-states",
    "congress-states",
    "congress-states: people",
    "semeval-topics",
]
STRAINED = {
    "imdb-films: rare": 0.3,
    "congress-states: rare": 0.3,
    "adult-random-128: rare": 0.3,
    "congress-states: people to posts": 0.1,
}
TABLES = ["cces-states", "cces-votes", "adult-random-128", "bank-days", "bank-random-32", "magic-random-8"]
SAMPLED = ["imdb-films", "cces-votes", "magic-random-8", "congress-states", "bank-days", "cces-states: famincr"]
AUDIENCE, SMALLEST_SUBGROUP, CALIBRATION, SAMPLE = 1000, 200, 50, 100


def _compare(case: Case, groups: Iterator[tuple[np.ndarray, int, Any]]) -> dict[str, str]:
    """Each group is its rows, the class to report, and labelled rows or None."""
    found, naive, fitted = defaultdict(list), [], case.fitted
    for rows, column, labelled in groups:
        X, truth = case.X[rows], np.mean(case.y[rows] == str(fitted.classes_[column]))
        naive.append(abs(fitted.predict_proba(X)[:, column].mean() - truth))
        ways = {"After `fit`": (fitted, X), "After `validate`": (case.validated, X)}
        if labelled is not None and len(set(case.y[labelled])) > 1:
            ways[f"`fit` and {CALIBRATION} labels"] = fitted, X, (case.X[labelled], case.y[labelled])
        for way, arguments in ways.items():
            found[way].append((*estimate_share(*arguments).to_frame().iloc[column], truth))
    row = {"Groups": str(len(naive)), "Mean probability": f"{100 * np.mean(naive):.1f}"}
    return row | {way: cell(figures) for way, figures in found.items()}


def _audiences(case: Case, shares: np.ndarray, column: int | None = None) -> Iterator[tuple[np.ndarray, int, Any]]:
    rng, classes = np.random.default_rng(0), case.validation.classes
    for share in shares:
        chosen = rng.integers(len(classes)) if column is None else column
        labelled, rest = np.split(rng.permutation(len(case.y)), [CALIBRATION])
        own = case.y[rest] == str(classes[chosen])
        size = int(min(AUDIENCE, own.sum() / share, (~own).sum() / (1 - share)))
        count = round(share * size)
        yield np.r_[rest[own][:count], rest[~own][: size - count]], chosen, labelled


def audiences(args: Namespace) -> Iterator[dict[str, str]]:
    """Up to 1,000 rows picked by class, with 10%, 20%, ..., 90% of one: error in points (coverage, width)."""
    for name in AUDIENCES:
        case = load_case(args, name)
        yield {"Task": f"`{name}`"} | _compare(case, _audiences(case, np.tile(np.arange(1, 10) / 10, args.repeats)))


def strained(args: Namespace) -> Iterator[dict[str, str]]:
    """An audience of 30% for a model trained on 3%; single posts, of 10%, for a model of people."""
    for name, share in STRAINED.items():
        case = load_case(args, name)
        yield {"Task": f"`{name}`"} | _compare(case, _audiences(case, np.full(2 * args.repeats, share), 1))


def _subgroups(table: pd.DataFrame) -> Iterator[tuple[np.ndarray, int, Any]]:
    for _, values in table.items():
        if pd.api.types.is_numeric_dtype(values) and values.nunique() > 16:
            values = pd.qcut(values, 4, duplicates="drop")
        for rows in values.groupby(values, observed=True).indices.values():
            if SMALLEST_SUBGROUP <= len(rows) < len(table):
                yield rows, 1, None


def subgroups(args: Namespace) -> Iterator[dict[str, str]]:
    """Every category and quartile of 200 test rows or more: error in points (coverage, width)."""
    for name in TABLES:
        case = load_case(args, name)
        yield {"Task": f"`{name}`"} | _compare(case, _subgroups(case.table))


def sample(args: Namespace) -> Iterator[dict[str, str]]:
    """100 labels drawn from the test rows: error in points (coverage, width)."""
    for name in SAMPLED:
        case, rng, alone, corrected = load_case(args, name), np.random.default_rng(0), [], []
        group = rng.permutation(len(case.y))[:5000]
        X, y, model = case.X[group], case.y[group], case.validated
        positive = y == str(model.classes_[1])
        for _ in range(20 * args.repeats):
            rows = rng.choice(len(y), SAMPLE, replace=False)
            alone.append((positive[rows].mean(), *wilson(positive[rows].mean(), SAMPLE, 0.9), positive.mean()))
            corrected.append((*estimate_share(model, X, sample=(rows, y[rows])).to_frame().iloc[1], positive.mean()))
        accuracy = f"{100 * np.mean(model.predict(X).astype(str) == y):.1f}"
        yield {"Task": f"`{name}`", "Accuracy": accuracy, "Labels alone": cell(alone), "`sample`": cell(corrected)}
