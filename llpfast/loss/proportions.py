"""The term for proportions: a function of each bag's sums of probabilities."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from llpfast.core.kernels import kernels
from llpfast.core.threads import resolve_threads


class Stated(NamedTuple):
    """What the loss reads of `Bags`, for callers whose values need no checking."""

    proportions: np.ndarray
    weights: np.ndarray
    sizes: np.ndarray
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None
    membership: Any = None


def nearest_shares(means: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """The q within the ranges that minimises KL(q | means): q = clip(c means), with c such that q sums to one."""
    if means.shape[1] == 2:
        second = means[:, 1].clip(np.maximum(lower[:, 1], 1 - upper[:, 0]), np.minimum(upper[:, 1], 1 - lower[:, 0]))
        return np.column_stack([1 - second, second])
    low, high = np.full((2, len(means), 1), [[[-40.0]], [[700.0]]])
    for _ in range(56):
        middle = (low + high) / 2
        shares = np.clip(np.maximum(means, 1e-300) * np.exp(middle), lower, upper)
        short = shares.sum(axis=1, keepdims=True) < 1
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return shares


class Proportions:
    """Ardehaly and Culotta's Eq. 8 summed over bags: -sum_b w_b sum_c q_bc log m_bc, for m a bag's mean probability.

    A range costs KL(nearest allowed shares | m), plus the constant that Eq. 8 has at the range's middle.
    With `ova` there are two sums for each class, "not this class" and then "this class", and no ranges.
    """

    def __init__(self, bags: Any, weights: np.ndarray, ova: bool, n_threads: int | None) -> None:
        shares, self.sizes = bags.proportions, bags.sizes
        if ova:
            shares = np.stack([1 - shares, shares], axis=2).reshape(len(shares), -1)
        self.weighted = -weights[:, None] * shares
        self.empty, self.ranged = np.flatnonzero(self.sizes == 0), np.zeros(0, int)  # a model may leave rows out
        if bags.lower is not None and not ova:
            self.ranged = np.flatnonzero((bags.upper > bags.lower).any(axis=1) & (weights > 0))
            self.ranges = bags.lower[self.ranged], bags.upper[self.ranged]
        self.weights = weights[self.ranged]
        # The kernel takes logarithms of sums, and this makes them those of means.
        self.offset = (np.log(np.maximum(self.sizes, 1)) @ -self.weighted).sum()
        self.offset -= (self.weights @ xlogy(shares[self.ranged], shares[self.ranged])).sum()
        self.n_threads = resolve_threads(n_threads, 4 * shares.size)

    def __call__(self, sums: np.ndarray, shift: np.ndarray | None) -> tuple[float, np.ndarray]:
        """The loss and its gradient in `sums`. Where the true sums would underflow, they are sums * exp(shift)."""
        weighted, value, slopes = self.weighted, self.offset, np.empty(sums.shape)
        sums[self.empty] = 1
        if shift is not None:
            shift[self.empty] = 0
        if len(own := self.ranged):
            means = sums[own] * (1 if shift is None else np.exp(shift[own])) / self.sizes[own, None]
            nearest, weighted = nearest_shares(means, *self.ranges), weighted.copy()
            weighted[own] = -self.weights[:, None] * nearest
            value += (self.weights @ xlogy(nearest, nearest)).sum()
        value += kernels.weigh_logs(weighted.ravel(), sums.ravel(), slopes.ravel(), self.n_threads)
        return value if shift is None else value + np.vdot(weighted, shift), slopes
