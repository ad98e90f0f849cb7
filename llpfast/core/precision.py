"""Where float32 pays, and where it is safe."""

import numpy as np

# From this many weights and scores they outgrow the cache.
MIN_SINGLE_SIZE = 2**18
# From this many stored values, reading them is the cost of a product.
MIN_SINGLE_VALUES = 2**20
# A column of larger values may be small differences on an offset, as years are, which float32 would blur.
MAX_TYPICAL = 2**5
MAX_RARE = 2**10


def suits_single(values: np.ndarray, n_rows: int, magnitude: float) -> bool:
    """Whether float32 serves for a matrix of these values, the largest of which has this magnitude."""
    if MAX_TYPICAL < magnitude <= MAX_RARE:
        flat = values.ravel("K")
        # The rows' mean squared length bounds every column's mean square.
        return bool(np.einsum("i,i", flat, flat, dtype=np.float64) <= n_rows * MAX_TYPICAL**2)
    return 1 / MAX_RARE <= magnitude <= MAX_TYPICAL
