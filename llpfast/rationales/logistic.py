"""Linear scores, and the small softmax regressions inside the default."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from llpfast.core.solver import minimize

MAX_ITER = 40
INTERCEPT_SPREAD = 3.0
# How far held-out labels may move the mix: the prior's standard deviations, on the log scale.
MIXTURE_SPREAD = 0.7
SHIFT_SPREAD = 0.5
# Class shares are matched on at most twice this many rows.
SAMPLE_SIZE = 20_000


class Linear(NamedTuple):
    weights: np.ndarray  # (n_terms, n_scores)
    intercept: np.ndarray

    def scores(self, X: Any) -> np.ndarray:
        return X.dot(self.weights) + self.intercept


def _cross_entropy(scores: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """The loss and its gradient. A row of `targets` sums to that row's weight."""
    logs = log_softmax(scores, axis=1)
    return -np.vdot(targets, logs), np.exp(logs) * targets.sum(axis=1, keepdims=True) - targets


def fit_weights(X: sparse.csr_array, targets: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """The most probable weights, given each term's prior standard deviation."""
    used = np.flatnonzero(np.bincount(X.indices, minlength=X.shape[1]))
    scaled = X[:, used] @ sparse.diags_array(spreads[used])
    design = sparse.hstack([scaled, np.full((X.shape[0], 1), INTERCEPT_SPREAD)], format="csr")
    shape = design.shape[1], targets.shape[1]

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        loss, residuals = _cross_entropy(design @ x.reshape(shape), targets)
        return loss + x @ x / 2, (design.T @ residuals).ravel() + x

    weights = np.zeros((X.shape[1], shape[1]))
    best = minimize(objective, np.zeros(shape).ravel(), MAX_ITER, tol=1e-3).x
    weights[used] = spreads[used, None] * best.reshape(shape)[:-1]
    return weights


def fit_mixture(
    scores: np.ndarray, targets: np.ndarray, expected: np.ndarray, expected_intercept: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Positive weights for `scores` of shape (n_rows, n_classes, n_parts), and an intercept."""
    n_parts = len(expected)

    def unpack(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return expected * np.exp(MIXTURE_SPREAD * x[:n_parts]), expected_intercept + SHIFT_SPREAD * x[n_parts:]

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        mixture, intercept = unpack(x)
        loss, residuals = _cross_entropy(scores @ mixture + intercept, targets)
        slopes = MIXTURE_SPREAD * mixture * np.tensordot(residuals, scores, 2)
        return loss + x @ x / 2, np.append(slopes, SHIFT_SPREAD * residuals.sum(axis=0)) + x

    return unpack(minimize(objective, np.zeros(n_parts + targets.shape[1]), MAX_ITER, tol=1e-3).x)


def match_shares(scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The intercept that brings the rows' mean probabilities to `shares`."""
    if len(scores) > 2 * SAMPLE_SIZE:
        scores = scores[np.random.default_rng(0).integers(len(scores), size=SAMPLE_SIZE)]
    targets = np.broadcast_to(shares / len(scores), scores.shape)

    def objective(intercept: np.ndarray) -> tuple[float, np.ndarray]:
        loss, residuals = _cross_entropy(scores + intercept, targets)
        return loss, residuals.sum(axis=0)

    return minimize(objective, np.log(shares), MAX_ITER, tol=shares.min() / 1000).x
