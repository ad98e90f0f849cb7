"""The inputs and models that are timed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer

from bench.data import load_task
from bench.simulate import bags_of, hidden_labels, tweet_matrix, uneven_bags
from llpfast import Bags, TextFeatures, paper_model

ALPHA, GAMMA, ITERATIONS = 0.01, 0.1, 20


@dataclass(frozen=True)
class Case:
    name: str
    load: Callable[[], tuple[Any, Bags]]
    models: tuple[str, ...]


def our_model(name: str, n_threads: int | None = None) -> Any:
    model = paper_model(name, alpha=ALPHA, max_iter=ITERATIONS, tol=0, **({"gamma": GAMMA} if name == "LRBFC" else {}))
    getattr(model, "estimator", model).set_params(n_threads=n_threads, multi_class="softmax")
    return model


def _real(folder: Path, task_name: str, longest: int) -> tuple[Any, Bags]:
    task = load_task(folder, task_name)
    features = TextFeatures((1, longest), min_df=1, weighting="binary")
    return features.fit_transform(task.train["text"]).astype(np.float64), task.bags


def _tweets(n_rows: int, n_terms: int, per_row: int, bags: str, values: str, n_classes: int) -> tuple[Any, Bags]:
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n_rows, n_terms)) if values == "dense" else tweet_matrix(n_rows, n_terms, per_row)
    X = X.astype(np.float64)
    labels = hidden_labels(X, n_classes)
    if values == "tf-idf":
        X = TfidfTransformer().fit_transform(X)
    elif values == "real":
        X.data = rng.lognormal(-1, 0.5, X.nnz)
    if bags == "tiny":
        return X, bags_of(labels, rng.permutation(n_rows) // 2)
    if bags == "labels":
        return X, Bags.from_labels(labels)
    if bags == "giant":
        return X, uneven_bags(labels, 4, spread=2)
    if bags == "overlapping":
        return X, Bags.concat([uneven_bags(labels, n, seed=n) for n in (500, 200, 700)])
    return X, uneven_bags(labels, min(500, n_rows // 100))


def _simulated(
    name: str,
    models: tuple[str, ...] = ("LR", "LRBF"),
    size: tuple[int, int, int] = (400_000, 200_000, 15),
    bags: str = "uneven",
    values: str = "binary",
    n_classes: int = 2,
) -> Case:
    return Case(name, lambda: _tweets(*size, bags, values, n_classes), models)


@cache
def cases(folder: Path | None, large: bool = False) -> list[Case]:
    """The real tasks if `folder` holds them, then simulated ones. With more than two classes, LR is a softmax."""
    every = ("LR", "LRBF", "LRBFC")
    real = [
        ("IMDB", "imdb-paper-clean", 1, every),
        ("IMDB with bigrams", "imdb-paper-clean", 2, ("LR",)),
        ("congress", "congress-states", 1, every),
        ("newsgroups, 20 classes", "newsgroups-random-32", 1, ("LR",)),
    ]
    found = [
        Case(name, partial(_real, folder, task, longest), models)
        for name, task, longest, models in real
        if folder and (folder / "tasks" / task).is_dir()
    ]
    found += [
        _simulated("tweets 10k", every, (10_000, 20_000, 15)),
        _simulated("tweets 400k", every),
        _simulated("400k, labels", ("LR",), bags="labels"),
        _simulated("400k, bags of two", bags="tiny"),
        _simulated("400k, four giant bags", ("LR",), bags="giant"),
        _simulated("400k, overlapping", bags="overlapping"),
        _simulated("400k, tf-idf", values="tf-idf"),
        _simulated("400k, real values", values="real"),
        _simulated("400k, 3 classes", ("LR",), n_classes=3),
        _simulated("100k, 20 classes", ("LR",), (100_000, 50_000, 15), n_classes=20),
        _simulated("dense 100k x 100", size=(100_000, 100, 0), values="dense"),
        _simulated("dense 30k x 768, 3 classes", ("LR",), (30_000, 768, 0), values="dense", n_classes=3),
    ]
    return found + [_simulated("users 2.7M", ("LR", "LRBF"), (2_700_000, 1_000_000, 55), bags="overlapping")] * large
