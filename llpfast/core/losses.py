"""Bag losses: functions of the bags' sums of probabilities."""

from collections.abc import Callable

import numpy as np

from llpfast.core.kernels import kernels
from llpfast.core.threads import resolve_threads

# (sums, shift) -> the loss, and its gradient in the sums. Where there is a shift, the true sums would underflow, and
# are sums * exp(shift). Both are (n_bags, n_sums). Softmax has a sum per class. Sigmoids have two per output, "not this
# class" and then "this class", so that two classes look the same either way.
BagLoss = Callable[[np.ndarray, np.ndarray | None], tuple[float, np.ndarray]]


def one_against_all(proportions: np.ndarray) -> np.ndarray:
    """Proportions (n_bags, n_classes) as the targets of one sigmoid per class."""
    return np.stack([1 - proportions, proportions], axis=2).reshape(len(proportions), -1)


def cross_entropy(targets: np.ndarray, weights: np.ndarray, sizes: np.ndarray, n_threads: int | None = None) -> BagLoss:
    """Ardehaly and Culotta's Eq. 8, summed over bags with their weights."""
    pulls = np.repeat(-weights, targets.shape[1]) * targets.ravel()
    offset = pulls @ np.repeat(np.log(sizes), targets.shape[1])  # turns logarithms of sums into those of means
    n_threads = resolve_threads(n_threads, 4 * len(pulls))

    def loss(sums: np.ndarray, shift: np.ndarray | None) -> tuple[float, np.ndarray]:
        slopes = np.empty(sums.shape)
        value = kernels.weigh_logs(pulls, sums.ravel(), slopes.ravel(), n_threads) - offset
        return value if shift is None else value + pulls @ shift.ravel(), slopes

    return loss
