"""The build of the compiled kernels that suits this processor."""

import os
from importlib import import_module
from math import prod
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from llpfast._runtime import address, instruction_sets

CACHE_LINE = 64

INSTRUCTIONS = os.environ.get("LLPFAST_INSTRUCTIONS") or instruction_sets()[0]
if INSTRUCTIONS not in instruction_sets():
    raise ImportError(f"LLPFAST_INSTRUCTIONS is {INSTRUCTIONS!r}; this processor runs {instruction_sets()}.")

if TYPE_CHECKING:
    from llpfast import _kernels_plain as kernels
else:
    kernels = import_module(f"llpfast._kernels_{INSTRUCTIONS}")

__all__ = ["CACHE_LINE", "INSTRUCTIONS", "aligned_empty", "kernels"]


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw.data, -address(raw) % CACHE_LINE)
