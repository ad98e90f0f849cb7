"""Bag losses: functions of the logarithms of the bags' mean probabilities."""

from collections.abc import Callable

import numpy as np

# log means (n_bags, n_sums) -> the loss, and its gradient in them. Softmax has a sum per class. Sigmoids have two
# per output, "not this class" and then "this class", so that two classes look the same either way.
BagLoss = Callable[[np.ndarray], tuple[float, np.ndarray]]


def one_against_all(proportions: np.ndarray) -> np.ndarray:
    """Proportions (n_bags, n_classes) as the targets of one sigmoid per class."""
    return np.stack([1 - proportions, proportions], axis=2).reshape(len(proportions), -1)


def cross_entropy(targets: np.ndarray, weights: np.ndarray) -> BagLoss:
    """Ardehaly and Culotta's Eq. 8, summed over bags with their weights."""
    slopes = np.ascontiguousarray(targets * -weights[:, None])
    return lambda log_means: (float(np.vdot(slopes, log_means)), slopes)
