"""Shares from labels drawn at random from the group: prediction-powered inference.

The labels' share is corrected by its regression on the model's probability, whose mean over the whole group is
known (Cochran, 1977; Angelopoulos, Duchi and Zrnic, 2023). A useless model gets a slope of 0, and costs nothing.
"""

import numpy as np
from scipy.special import ndtri

_FEWEST_FOR_A_SLOPE = 10
_UNSEEN_ERRORS = 1.0  # a sample without the model's mistakes does not show that it makes none


def wilson(share: np.ndarray, n: np.ndarray | float, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Return Wilson's interval for a share of `n` independent rows."""
    pull = ndtri(0.5 + level / 2) ** 2 / n
    centre, reach = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return np.clip((centre - reach) / (1 + pull), 0, share), np.clip((centre + reach) / (1 + pull), share, 1)


def corrected_shares(
    probabilities: np.ndarray, sampled: np.ndarray, labels: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a group's shares and their intervals.

    `probabilities` are of all its rows, and `sampled` of those whose classes are `labels`.
    """
    (n_rows, n_classes), n = probabilities.shape, len(labels)
    if not n:
        return probabilities.mean(axis=0), np.zeros(n_classes), np.ones(n_classes)
    y = np.eye(n_classes)[labels]
    shares, variance_ratio = y.mean(axis=0), np.ones(n_classes)
    if n == n_rows:
        return shares, shares, shares
    if n >= _FEWEST_FOR_A_SLOPE:
        x, y, gap = sampled - sampled.mean(axis=0), y - shares, probabilities.mean(axis=0) - sampled.mean(axis=0)
        # A sample that happens to lack the group's extreme rows must not give a steep slope.
        scatter = np.maximum((x**2).sum(axis=0), n * probabilities.var(axis=0) / 2) + 1e-12
        slopes = (x * y).sum(axis=0) / scatter
        residual, total = (np.square(values).sum(axis=0) + _UNSEEN_ERRORS for values in (y - slopes * x, y))
        variance_ratio = np.minimum(residual / total * (n - 1) / (n - 2) * (1 + n * gap**2 / scatter), 1)
        shares = (shares + slopes * gap * (variance_ratio < 1)).clip(0, 1)
    lower, upper = wilson(shares, n / variance_ratio / (1 - n / n_rows), level)
    shares = shares / shares.sum()
    return shares, np.minimum(lower, shares), np.maximum(upper, shares)
