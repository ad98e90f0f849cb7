"""`crosstab` on tables whose insides are known, beside eiPack."""

import shutil
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from joblib import Memory

from bench.answers.cases import content, load_case, read_task
from bench.answers.eipack import draw_tables
from llpfast import AutoFeatures, Bags, LLPClassifier, crosstab

SURVEYS = {
    "cces-states": ["female", "collegeed", "racef", "ideo", "pid7na"],
    "cces-votes": ["female", "collegeed", "racef", "ideo", "pid7na"],
    "adult-random-128": ["sex", "race", "education", "relationship"],
    "bank-days": ["job", "marital", "housing", "poutcome"],
}


def _figures(shares: np.ndarray, lower: np.ndarray, upper: np.ndarray, truth: np.ndarray) -> list[float]:
    """The percent of people in the wrong cell, the percent of cells covered, and the mean width in points."""
    rows = truth.sum(axis=1, keepdims=True)
    covered = (lower - 1e-9 <= truth / rows) & (truth / rows <= upper + 1e-9)
    return [50 * np.abs(shares * rows - truth).sum() / truth.sum(), 100 * covered.mean(), 100 * (upper - lower).mean()]


def _ours(table: pd.DataFrame, truth: np.ndarray) -> list[float]:
    columns = (table[name].to_numpy().reshape(truth.shape) for name in ("share", "lower", "upper"))
    return [*_figures(*columns, truth), 100 * (table["upper_bound"] - table["lower_bound"]).mean()]


def _row(figures: list[list[float]]) -> dict[str, str]:
    names = ["Wrong cell, %", "Covered, %", "Width", "Bounds' width"]
    return {name: f"{value:.1f}" for name, value in zip(names, np.mean(figures, axis=0), strict=False)}


def crosstabs(args: Namespace) -> Iterator[dict[str, str]]:
    """North Carolina's party by race, and the mean of 12 New Zealand districts, from the margins alone."""
    margins, truths = (
        pd.read_parquet(args.data / "data/crosstabs" / f"{name}.parquet") for name in ("margins", "truth")
    )
    found = defaultdict(list)
    for name, own in margins.groupby("table", sort=False):
        groups, classes = (
            own[own["side"] == side].pivot(index="bag", columns="name", values="count").fillna(0).astype(int)
            for side in ("group", "class")
        )
        truth = (
            truths[truths["table"] == name].pivot(index="group", columns="class", values="count").fillna(0).to_numpy()
        )
        bag, group = np.divmod(np.arange(groups.size).repeat(groups.to_numpy().ravel()), groups.shape[1])
        X, bags = np.eye(groups.shape[1])[group], Bags.from_groups(groups.index[bag], classes)
        start = time.process_time()
        model = LLPClassifier().fit(X, bags)
        fitted = time.process_time()
        table = crosstab(model, X, bags, group)
        end, place = time.process_time(), "`senc`" if name == "senc" else "New Zealand"
        found[place, "`crosstab`"].append([*_ours(table, truth), end - fitted, end - start])
        if shutil.which("Rscript"):
            draws, seconds = Memory(args.cache, verbose=0).cache(draw_tables)(groups, classes)
            draws = draws / truth.sum(axis=1, keepdims=True)
            figures = _figures(draws.mean(axis=0), *np.quantile(draws, [0.05, 0.95], axis=0), truth)
            found[place, "eiPack"].append([*figures, _ours(table, truth)[-1], seconds, seconds])
    for (place, method), figures in found.items():
        alone, whole = np.mean(figures, axis=0)[-2:]
        seconds = {"CPU seconds": f"{alone:.3f}", "With the fit": f"{whole:.2f}"}
        yield {"Table": place, "Method": method} | _row(figures) | seconds


def survey_crosstabs(args: Namespace) -> Iterator[dict[str, str]]:
    """The training rows of tasks with many features, split by each of a few columns."""
    for name, columns in SURVEYS.items():
        task, model, figures = read_task(args.data, name), load_case(args, name).validated, []
        X = AutoFeatures().fit_transform(content(task.train))
        for column in columns:
            group = task.train[column].factorize(use_na_sentinel=False)[0]
            truth = pd.crosstab(group, task.train["label"].to_numpy(str)).to_numpy()
            figures.append(_ours(crosstab(model, X, task.bags, group), truth))
        yield {"Task": f"`{name}`"} | _row(figures)
