"""The study's corpora, and the bags of each experiment on them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from bench.data import load_corpus, load_task, task_names
from llpfast import Bags, TextFeatures
from llpfast.core.matrix import Matrix, prepare_matrix
from llpfast.datasets import add_noise, inject_neutral, paper_bags
from llpfast.datasets.noise import CENTRES

VARIANCES = (0.2, 0.6, 2)
UNCENTRED_VARIANCE = 2
MEANS = {"sum": (-0.3, 0.3, 1), "log": (0, 2.5, 4)}
NEUTRAL_RATIOS = (0.5, 1, 1.5, 2.25, 3)


@dataclass(frozen=True)
class Setting:
    """One way to spoil the bags. `kind` is "sum", "log", "neutral", "clean", or the name of a given task."""

    kind: str
    mean: float = 0
    amount: float = 0  # the noise's variance, or the ratio of neutral rows


CLEAN = Setting("clean")
NOISES = [Setting(kind, centre, variance) for kind, centre in CENTRES.items() for variance in VARIANCES] + [
    Setting(kind, mean, UNCENTRED_VARIANCE) for kind, means in MEANS.items() for mean in means
]


@dataclass(frozen=True)
class Experiment:
    name: str
    X: Any
    X_test: Matrix
    y_test: np.ndarray  # 0 and 1, in the order of the bags' classes
    settings: list[Setting]
    bags: Callable[[Setting, int], Bags]  # for a setting and a seed


def _features(train: Any, test: Any) -> tuple[Any, Matrix]:
    features = TextFeatures(weighting="binary")
    return features.fit_transform(train), prepare_matrix(features.transform(test))


def _synthetic(X: Any, y: np.ndarray) -> Callable[[Setting, int], Bags]:
    """A missing label marks a neutral row."""
    exact = cache(lambda seed: paper_bags(X, y, random_state=seed))

    def bags(setting: Setting, seed: int) -> Bags:
        random = np.random.default_rng([seed, 1])
        if setting == CLEAN:
            return exact(seed)
        if setting.kind == "neutral":
            return inject_neutral(exact(seed), np.isnan(y), setting.amount, X=X, random_state=random)
        return add_noise(exact(seed), setting.kind, setting.amount, mean=setting.mean, random_state=random)

    return bags


def _given(name: str, X: Any, X_test: Matrix, y_test: Any, tasks: dict[str, Bags]) -> Experiment:
    settings = [Setting(task) for task in tasks]
    return Experiment(name, X, X_test, np.asarray(y_test, int), settings, lambda setting, _: tasks[setting.kind])


def imdb(folder: Path) -> list[Experiment]:
    rows = load_corpus(folder, "imdb")
    train, test = (rows[rows["split"] == split] for split in ("train", "test"))
    X, X_test = _features(train["text"], test["text"])
    y_test = test["label"].to_numpy()
    noisy = [name for name in task_names(folder) if name.startswith(("imdb-paper-sum", "imdb-paper-log"))]
    return [
        Experiment("IMDB", X, X_test, y_test, [CLEAN, *NOISES], _synthetic(X, train["label"].to_numpy())),
        _given("IMDB, six fixed tasks", X, X_test, y_test, {name: load_task(folder, name).bags for name in noisy}),
    ]


def semeval(folder: Path) -> list[Experiment]:
    rows = load_corpus(folder, "semeval")
    rows["label"] = rows["label"].map({"negative": 0, "positive": 1})
    train, test = (rows[rows["split"] == split] for split in ("train", "test"))
    # As the paper's RepLab test set: no neutral rows, and as many positive as negative.
    test = test.dropna(subset="label")
    test = test.groupby("label").sample(test["label"].value_counts().min(), random_state=0)
    X, X_test = _features(train["text"], test["text"])
    settings = [CLEAN, *NOISES, *(Setting("neutral", amount=ratio) for ratio in NEUTRAL_RATIOS)]
    bags = _synthetic(X, train["label"].to_numpy(float))
    return [Experiment("SemEval", X, X_test, test["label"].to_numpy(int), settings, bags)]


def congress(folder: Path) -> list[Experiment]:
    task = load_task(folder, "congress-states")
    train, test = (rows.groupby("member_id") for rows in (task.train, task.test))
    first_posts = np.array([train.indices[member][0] for member in train.size().index])
    by_member = task.bags.replace(membership=task.bags.membership[first_posts])
    pooled = _features(*(members["text"].agg(list) for members in (train, test)))
    posts = _features(task.train["text"], task.test["text"])
    return [
        _given("Congress, members", *pooled, test["label"].first(), {"states": by_member}),
        _given("Congress, posts", *posts, task.test["label"], {"states": task.bags}),
    ]
