"""Dense feature matrices, and their products with thin operands."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import prod
from typing import Any

import numpy as np

from llpfast.core.columns import ColumnMap
from llpfast.core.kernels import INSTRUCTIONS, aligned_empty, kernels
from llpfast.core.threads import map_ranges, resolve_threads, serial_blas

# BLAS does as well with shorter rows, and with more columns.
MIN_THIN_FEATURES = 32
MAX_THIN_COLUMNS = {"avx512": 16, "avx2": 8, "plain": 0}[INSTRUCTIONS]
# A longer float32 sum drifts.
SHORT_SUM = 512


def _thin_lanes(rows: np.ndarray, operand: np.ndarray) -> np.ndarray | None:
    """Zeros for the thin side of the kernels in src/thin.pxi, or None if BLAS is the better choice."""
    (n, d), k = rows.shape, operand.shape[1] if operand.ndim == 2 else 0
    if not (n and d >= MIN_THIN_FEATURES and 0 < k <= MAX_THIN_COLUMNS and rows.flags.c_contiguous):
        return None
    group, width = kernels.thin_columns, kernels.vector_bytes // rows.itemsize
    lanes = aligned_empty((-(-k // group), -(-d // width), group, width), rows.dtype)
    lanes[:] = 0
    return lanes


@lru_cache(maxsize=4)
def _lane_places(shape: tuple[int, ...], d: int, k: int) -> np.ndarray:
    """Where each entry of a (d, k) operand lies in the flattened lanes."""
    _, n_vectors, group, width = shape
    features, columns = np.arange(d), np.arange(k)
    features[(n_vectors - 1) * width :] += -d % width
    by_feature = features // width * group * width + features % width
    return by_feature[:, None] + (columns // group * n_vectors * group + columns % group) * width


def band_dot(rows: np.ndarray, W: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Write rows @ W, on this thread. All three have one dtype."""
    lanes = _thin_lanes(rows, W)
    if lanes is None:
        return np.matmul(rows, W, out=out)
    lanes.put(_lane_places(lanes.shape, *W.shape), W)
    kernels.thin_dot(rows, lanes, out)
    return out


def band_tdot(rows: np.ndarray, R: np.ndarray) -> np.ndarray:
    """rows' @ R in float64, on this thread. Both have one dtype."""
    lanes = _thin_lanes(rows, R)
    (n, d), k = rows.shape, prod(R.shape[1:])
    if lanes is not None:
        return kernels.thin_tdot(rows, lanes, np.ascontiguousarray(R)).take(_lane_places(lanes.shape, d, k))
    height = max(SHORT_SUM, 32 * k)  # which keeps the parts small beside the rows
    n_whole = n // height * height
    parts = R[:n_whole].reshape(n // height, height, k).swapaxes(1, 2) @ rows[:n_whole].reshape(n // height, height, d)
    total = parts.sum(axis=0, dtype=np.float64).reshape(*R.shape[1:], d) + R[n_whole:].T @ rows[n_whole:]
    return total.T


@dataclass(frozen=True)
class DenseMatrix:
    """`values[rows]`, without the copy. Each thread multiplies a band of rows, in the values' precision."""

    values: np.ndarray
    rows: np.ndarray | None = None
    magnitude: float = np.inf  # no value is larger
    n_threads: int | None = None
    suits_single: bool = False
    function: np.ufunc | None = None  # if it stands for a function of the values
    rounds: bool = False  # whether float32 operands meet a float32 copy

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.values if self.rows is None else self.rows), self.values.shape[1]

    @property
    def n_values(self) -> int:
        return self.values.size

    @cached_property
    def _rounded(self) -> "DenseMatrix":
        copy = np.empty(self.shape, np.float32)

        def fill(start: int, stop: int) -> None:
            copy[start:stop] = self.values[slice(start, stop) if self.rows is None else self.rows[start:stop]]

        n_parts = min(len(copy), 1 + copy.size // 2**16)
        map_ranges(fill, len(copy), n_parts, resolve_threads(self.n_threads, copy.size))
        return DenseMatrix(copy, None, self.magnitude, self.n_threads)

    def holding(self, columns: np.ndarray) -> tuple["DenseMatrix", np.ndarray]:
        """As `SparseMatrix.holding`."""
        return self, columns

    def for_solver(self, fewer: bool) -> tuple["DenseMatrix", ColumnMap]:
        """As `Data.for_solver`."""
        return replace(self, rounds=fewer and self.suits_single and self.values.dtype == np.float64), ColumnMap()

    def dot(self, W: np.ndarray) -> np.ndarray:
        """X W, for W of shape (n_features,) or (n_features, k)."""
        if self.rounds and W.dtype == np.float32:
            return self._rounded.dot(W)
        operand = W.astype(self.values.dtype, copy=False)
        out = np.empty((len(self.values), *W.shape[1:]), self.values.dtype)
        self._bands(lambda band, rows: band_dot(band, operand, out[rows]), W)
        out = out if self.rows is None else out.take(self.rows, axis=0)
        return out.astype(np.result_type(W, np.float32), copy=False)

    def tdot(self, R: np.ndarray) -> np.ndarray:
        """X' R, for R of shape (n_rows,) or (n_rows, k)."""
        if self.rounds and R.dtype == np.float32:
            return self._rounded.tdot(R)
        operand = R.astype(self.values.dtype, copy=False)
        if self.rows is not None:
            operand = np.zeros((len(self.values), *R.shape[1:]), self.values.dtype)
            operand[self.rows] = R
        parts = self._bands(lambda band, rows: band_tdot(band, operand[rows]), R)
        return np.ascontiguousarray(np.sum(parts, axis=0), np.result_type(R, np.float32))

    def squared(self) -> "DenseMatrix":
        """The matrix of squared values."""
        return replace(self, function=np.square, rounds=False, magnitude=self.magnitude**2)

    def absolute(self) -> "DenseMatrix":
        """The matrix of absolute values."""
        return replace(self, function=np.abs, rounds=False)

    def _bands(self, function: Any, operand: np.ndarray) -> list[np.ndarray]:
        """`function(band, its rows)` for a band on each thread."""
        # A dense step is about a tenth of a sparse one.
        n_threads = resolve_threads(self.n_threads, self.values.size * operand[:1].size // 10)
        # Squares are made a few rows at a time, so that X is never copied whole.
        n_bands = max(n_threads, bool(self.function) * min(self.values.size // 2**18, len(self.values) // 256))

        def run(start: int, stop: int) -> np.ndarray:
            band = self.values[start:stop]
            return function(self.function(band) if self.function else band, slice(start, stop))

        with serial_blas():
            return map_ranges(run, len(self.values), n_bands, n_threads)
