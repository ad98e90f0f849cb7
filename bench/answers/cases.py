"""Validated default models, with their labelled test rows already turned into features."""

import copy
from argparse import Namespace
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory

from bench.data import Task, load_task
from llpfast import AutoFeatures, Bags, LLPClassifier, validate
from llpfast.evaluation import Validation

NO_FEATURES = ["label", "split", "state", "date"]


@dataclass(frozen=True)
class Case:
    validation: Validation
    X: Any
    y: np.ndarray
    table: pd.DataFrame  # the test rows' columns, if they are a table

    @property
    def validated(self) -> Any:
        return self.validation.model

    @property
    def fitted(self) -> Any:
        """The model as a plain `fit` leaves it."""
        return copy.copy(self.validated).calibrate_shares(None)


def content(rows: pd.DataFrame) -> Any:
    text = next((name for name in ("text", "posts") if name in rows), None)
    return rows[text] if text else rows.drop(columns=NO_FEATURES, errors="ignore")


def read_task(folder: Path, name: str) -> Task:
    """A task of the folder, or a variation on one that is named after a colon.

    ``people`` pools each member's posts, and ``people to posts`` tests that on single posts. ``rare`` thins the second
    class to 3%, in random bags of 16. ``place word`` has one feature that marks only the bag's share. Anything else
    is the one column to use.
    """
    name, _, variation = name.partition(": ")
    task, rng = load_task(folder, name), np.random.default_rng(0)
    train, test = task.train, task.test
    if variation.startswith("people"):
        people = [part.groupby("member_id", sort=False).agg({"text": list, "label": "first"}) for part in (train, test)]
        bags = task.bags[np.flatnonzero(~train["member_id"].duplicated())]
        return Task(name, people[0], people[1] if variation == "people" else test, bags)
    if variation == "rare":
        train = train.dropna(subset="label")
        rare = train["label"] == task.bags.classes[1]
        train = train[~rare | (rng.random(len(train)) < 0.03 / 0.97 * (~rare).sum() / rare.sum())]
        keys = rng.permutation(len(train)) // 16
        return Task(name, train, test, Bags.from_groups(keys, pd.crosstab(keys, train["label"].to_numpy(str))))
    if variation == "place word":
        shares = (train["label"] == task.bags.classes[1]).groupby(train["state"]).mean().astype(float)
        rates = 0.4 + 4 * (shares - shares.mean())
        train, test = (
            part.assign(**{variation: rng.random(len(part)) < part["state"].map(rates)}) for part in (train, test)
        )
    return replace(task, train=train[[variation, "label"]], test=test[[variation, "label"]]) if variation else task


def _fit(folder: Path, name: str) -> Case:
    task, features = read_task(folder, name), AutoFeatures()
    validation = validate(LLPClassifier(), features.fit_transform(content(task.train)), task.bags)
    test = content(task.test)
    table = test if isinstance(test, pd.DataFrame) else pd.DataFrame()
    return Case(validation, features.transform(test), task.test["label"].to_numpy(str), table.reset_index(drop=True))


def load_case(args: Namespace, name: str) -> Case:
    return Memory(args.cache, verbose=0).cache(_fit)(args.data, name)


def cell(figures: Any) -> str:
    """Rows of (estimate, lower, upper, truth) as the mean error in points, with coverage and mean width."""
    estimate, lower, upper, truth = np.transpose(figures)
    covered = np.mean((lower - 1e-9 <= truth) & (truth <= upper + 1e-9))
    return f"{100 * np.abs(estimate - truth).mean():.1f} ({covered:.0%}, {100 * (upper - lower).mean():.1f})"
