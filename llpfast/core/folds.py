"""Dealing anything into folds, and the loop that holds each fold out."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from llpfast.core.progress import track

T = TypeVar("T")


def deal(order: np.ndarray, n_items: int, n_folds: int, random: np.random.RandomState | None = None) -> np.ndarray:
    """Deal out the items listed in `order`, one to each fold in turn, so that neighbours are in different folds.

    With `random`, each round visits the folds in a new order. Items that are not listed get fold -1.
    """
    n_folds = max(min(n_folds, len(order)), 1)
    turns = np.tile(np.arange(n_folds), (-(-len(order) // n_folds), 1))
    if random is not None:
        turns = random.random_sample(turns.shape).argsort(axis=1)
    folds = np.full(n_items, -1)
    folds[order] = turns.ravel()[: len(order)]
    return folds


def hold_out(folds: np.ndarray, fit_without: Callable[[int], T], name: str) -> Iterator[tuple[np.ndarray, T]]:
    """Yield a mask of each fold's items, with what was fitted without them. Progress is reported under `name`."""
    for fold in track(np.flatnonzero(np.bincount(folds[folds >= 0])).tolist(), name):
        yield folds == fold, fit_without(fold)
