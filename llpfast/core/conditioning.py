"""The scale of the columns, and coordinates in which the solver does not stall on a table's large ones."""

import numpy as np

from llpfast.core.data import Block, Data


def _magnitude(block: Block) -> np.ndarray:
    return np.array(block.X.magnitude)


def _moments(block: Block, member_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    weights = block.members.spread(member_weights)
    return np.array(weights.sum()), block.X.tdot(weights), block.X.squared().tdot(weights)


def largest_value(data: Data) -> float:
    """No value in the data has a larger magnitude."""
    return float(data.total(_magnitude, merge=np.maximum))


def column_moments(data: Data, member_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and mean square, given the weight of one member of each bag."""
    total, sums, squares = data.total(_moments, member_weights)
    return sums / total, squares / total


def value_unit(data: Data, member_weights: np.ndarray) -> float:
    """The size of a typical value that is not zero, up to 1: exactly 1 for binary features, and less for tf-idf."""
    mean, square = column_moments(data, member_weights)
    return min(float(square.sum() / np.abs(mean).sum()), 1.0) if mean.any() and square.any() else 1.0


def column_coordinates(
    data: Data, member_weights: np.ndarray, centred: bool
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """`LinearObjective`'s scale and centre, or None twice if no column needs them.

    Columns within [-1, 1], such as terms, are left alone: shrinking their steps would only slow the solver.
    """
    if largest_value(data) <= 1:
        return None, None
    mean, square = column_moments(data, member_weights)
    large = square > 1 + 1e-6
    if not large.any():
        return None, None
    centre = np.where(large & centred, mean, 0)
    # The floor covers what float32 squares lose to cancellation.
    variance = np.maximum(square - centre**2, 1e-8 * square)
    return 1 / np.sqrt(np.maximum(variance, 1)), centre
