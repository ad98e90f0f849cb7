"""Simulated inputs of any size, for timing."""

import numpy as np
from scipy import sparse

from llpfast import Bags

BAND = 100_000


def tweet_matrix(n_rows: int, n_terms: int, per_row: float, seed: int = 0) -> sparse.csr_array:
    """Binary float32 rows of uneven length, with Zipf-distributed terms in no particular column order."""
    rng = np.random.default_rng(seed)
    column_of_rank = rng.permutation(n_terms).astype(np.int32)
    bands = []
    for first in range(0, n_rows, BAND):
        lengths = 1 + rng.poisson(rng.gamma(3, (per_row - 1) / 3, min(BAND, n_rows - first)))
        indptr = np.append(0, np.cumsum(lengths)).astype(np.int32)
        # Zipf-Mandelbrot: frequency falls as 1 / (rank + 3).
        ranks = (3 * (1 + n_terms / 3) ** rng.random(indptr[-1]) - 3).astype(np.int32)
        band = sparse.csr_array((np.ones(len(ranks), bool), column_of_rank[ranks], indptr), (len(lengths), n_terms))
        band.sum_duplicates()
        bands.append(band)
    return sparse.vstack(bands, format="csr").astype(np.float32)


def hidden_labels(X: sparse.csr_array | np.ndarray, n_classes: int = 2, seed: int = 0) -> np.ndarray:
    """Labels from a random linear model, so that there is something to learn."""
    scores = X @ np.random.default_rng(seed).standard_normal((X.shape[1], n_classes), np.float32)
    return (scores - scores.mean(axis=0)).argmax(axis=1)


def uneven_bags(labels: np.ndarray, n_bags: int, spread: float = 1.0, noise: float = 0.05, seed: int = 0) -> Bags:
    """Shuffled bags that lean toward some classes, with log-normal sizes of the given spread and noisy proportions."""
    rng, n_classes = np.random.default_rng(seed), labels.max() + 1
    pull = rng.lognormal(0, spread, (n_bags, 1)) * rng.dirichlet(np.full(n_classes, 2.0), n_bags)
    owner = np.empty(len(labels), np.int64)
    for label, column in enumerate(pull.T):
        owner[labels == label] = rng.choice(n_bags, np.sum(labels == label), p=column / column.sum())
    return bags_of(labels, owner, noise, seed)


def bags_of(labels: np.ndarray, owner: np.ndarray, noise: float = 0.0, seed: int = 0) -> Bags:
    """The bags that put row i in bag `owner[i]`."""
    owner, n_classes = np.unique(owner, return_inverse=True)[1], labels.max() + 1
    counts = np.bincount(owner * n_classes + labels, minlength=(owner.max() + 1) * n_classes).reshape(-1, n_classes)
    stated = counts * np.random.default_rng(seed).lognormal(0, 4 * noise, counts.shape)
    membership = sparse.csr_array((np.ones(len(owner)), owner, np.arange(len(owner) + 1)))
    return Bags(membership, stated / stated.sum(axis=1, keepdims=True))
