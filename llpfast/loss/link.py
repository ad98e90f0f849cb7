"""Between scores, probabilities and class shares."""

from collections.abc import Callable

import numpy as np
from scipy.special import log_expit

from llpfast.core.kernels import kernels
from llpfast.core.threads import resolve_threads


def outputs(by_class: np.ndarray) -> np.ndarray:
    """The columns that have a score: of two classes, only the second."""
    return by_class[..., 1:] if by_class.shape[-1] == 2 else by_class


def by_class(shares: np.ndarray) -> np.ndarray:
    """Undo `outputs`, for values that sum to one."""
    return np.concatenate([1 - shares, shares], axis=-1) if shares.shape[-1] == 1 else shares


def probabilities(
    scores: np.ndarray, intercept: np.ndarray | float = 0.0, *, ova: bool = False, n_threads: int | None = None
) -> np.ndarray:
    """Class probabilities (n_rows, n_classes) of scores + intercept: a sigmoid for one output, else a softmax.

    With `ova`, each class has a sigmoid against all others, and a row's sigmoids are divided by their sum.
    """
    z = np.ascontiguousarray(scores[:, None] if scores.ndim == 1 else scores, np.result_type(scores, np.float32))
    if ova and z.shape[1] > 1:
        z, intercept = log_expit(z + intercept), 0.0
    out = np.empty((len(z), max(z.shape[1], 2)), z.dtype)
    kernels.row_pass(z, np.zeros(z.shape[1]) + intercept, None, out, resolve_threads(n_threads, 4 * out.size))
    return out


def log_odds(shares: np.ndarray) -> np.ndarray:
    """Scores whose probabilities are these shares of the outputs."""
    logs = np.log(np.maximum(by_class(shares), 1e-9))
    return np.diff(logs) if shares.shape[-1] == 1 else logs - logs.mean(axis=-1, keepdims=True)


def probability_moments(scores: np.ndarray, intercept: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The weighted sum over rows of p p', for p the class probabilities. Its rows sum to the total of p."""
    z = np.ascontiguousarray(scores[:, None] if scores.ndim == 1 else scores, np.float64)
    weights = None if weights is None else np.ascontiguousarray(weights, np.float64)
    return kernels.row_moments(z, np.zeros(z.shape[1]) + intercept, weights, resolve_threads(None, 8 * z.size))


def match_shares(
    scores: np.ndarray | Callable[[np.ndarray], np.ndarray], shares: np.ndarray, start: np.ndarray | None = None
) -> np.ndarray:
    """The intercept b at which the rows' mean of `probabilities(scores, b)` is `shares`, by Newton's method.

    `shares` has an entry for each class. For rows that are weighted or elsewhere, pass in place of the scores a
    function from b to their `probability_moments`, and a `start`.
    """
    if start is None:
        assert not callable(scores)
        start = np.log(shares) if scores.shape[1] > 1 else log_odds(shares[1:])
        start = start - scores.mean(axis=0)
    intercept, step, radius, n = start, np.zeros(len(start)), 2.0, len(start)
    for _ in range(100):
        moments = scores(intercept) if callable(scores) else probability_moments(scores, intercept)
        moments = moments / moments.sum()
        gap = shares - (mean := moments.sum(axis=1))
        if (np.abs(gap) < 1e-5 * np.sqrt(shares)).all():
            break
        # Saturated scores have no curvature to go by: steps halve after overshooting, and may else double.
        if step.any():
            radius = np.abs(step).max() * (0.5 if gap[-n:] @ step < 0 else 2)
        step = np.linalg.solve((np.diag(mean + 1e-12) - moments)[-n:, -n:], gap[-n:])
        step *= min(1, radius / np.abs(step).max())
        intercept = intercept + step
    return intercept
