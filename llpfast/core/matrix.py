"""Feature matrices prepared for repeated products with thin dense operands."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from llpfast._rows import dot_rows
from llpfast._runtime import address
from llpfast.core.checks import check_matrix
from llpfast.core.columns import ColumnMap, ColumnOrder, find_order, merge_columns, rank_one
from llpfast.core.dense import DenseMatrix
from llpfast.core.kernels import CACHE_LINE, aligned_empty, kernels
from llpfast.core.precision import MIN_SINGLE_VALUES, suits_single
from llpfast.core.threads import map_ranges, resolve_threads
from llpfast.core.tiles import Tiles, build_tiles

_ONES = np.empty(0, np.float32)


def _as_operand(operand: np.ndarray, n_rows: int) -> np.ndarray:
    if operand.ndim not in (1, 2) or len(operand) != n_rows:
        raise ValueError(f"Expected an operand of {n_rows} rows; its shape is {operand.shape}.")
    operand = np.ascontiguousarray(operand, np.float32 if operand.dtype == np.float32 else np.float64)
    return operand[:, None] if operand.ndim == 1 else operand


@dataclass(frozen=True)
class SparseMatrix:
    """diag(row_scale) A diag(column_scale), with A in tiles. Products are float32 only if the operand is."""

    shape: tuple[int, int]
    tiles: Tiles
    columns: ColumnOrder | None  # None if they are in the layout's order already
    row_scale: np.ndarray | None
    column_scale: np.ndarray | None  # in the layout's column order
    magnitude: float  # no value is larger
    n_threads: int | None
    suits_single: bool
    function: np.ufunc | None = None  # if A stands for a function of the tiles' values
    sweep: Callable[..., np.ndarray] | None = None  # stands in for `multiply` where folds share their sweeps

    def dot(self, W: np.ndarray) -> np.ndarray:
        """X W, for W of shape (n_features,) or (n_features, k)."""
        return self._product(W, False)

    def tdot(self, R: np.ndarray) -> np.ndarray:
        """X' R, for R of shape (n_rows,) or (n_rows, k)."""
        return self._product(R, True)

    def squared(self) -> "SparseMatrix":
        """The matrix of squared values; it shares this one's tiles."""
        return self._mapped(np.square)

    def absolute(self) -> "SparseMatrix":
        """The same for absolute values."""
        return self._mapped(np.abs)

    def _mapped(self, function: np.ufunc) -> "SparseMatrix":
        if not self.n_values and self.row_scale is None and self.column_scale is None:
            return self
        return replace(
            self,
            function=function,
            row_scale=None if self.row_scale is None else function(self.row_scale),
            column_scale=None if self.column_scale is None else function(self.column_scale),
            magnitude=float(function(self.magnitude)),
        )

    @property
    def n_values(self) -> int:
        return len(self.tiles.values)

    def holding(self, columns: np.ndarray) -> tuple["SparseMatrix", np.ndarray]:
        """A matrix of these columns and as few others as is cheap, and their places in it."""
        places = columns if self.columns is None else self.columns.places.take(columns).astype(np.intp)
        return self._leading(places.max() + 1), places

    def _leading(self, n_columns: int) -> "SparseMatrix":
        """The layout's first panels."""
        tiles = self.tiles.leading(n_columns)
        width = int(tiles.panels[-1])
        scale = None if self.column_scale is None else self.column_scale[:width]
        return replace(self, shape=(self.shape[0], width), tiles=tiles, columns=None, column_scale=scale)

    def for_solver(self, fewer: bool) -> tuple["SparseMatrix", ColumnMap]:
        """As `Data.for_solver`."""
        if self.columns is None:
            return self, ColumnMap()
        ordered, n_kept = replace(self, columns=None), self.columns.n_kept
        if fewer and n_kept < self.shape[1]:
            own_values = self.n_values and len(self.columns.leaders)
            values = ordered.tdot(np.ones(self.shape[0])) if own_values else self.column_scale
            if merged := merge_columns(self.columns, values):
                columns, scale = merged
                if self.column_scale is not None:
                    scale = self.column_scale[:n_kept] * (1 if scale is None else scale)
                return replace(self._leading(n_kept), column_scale=scale), columns
        return ordered, ColumnMap(self.columns.order, self.columns.places)

    def _product(self, given: np.ndarray, transposed: bool) -> np.ndarray:
        out = (self.sweep or SparseMatrix.multiply)(self, _as_operand(given, self.shape[not transposed]), transposed)
        return out[:, 0] if given.ndim == 1 else out

    def multiply_all(self, operands: list[np.ndarray], transposed: bool) -> list[np.ndarray]:
        """`multiply` for operands of one dtype, in one sweep."""
        if len(operands) == 1:
            return [self.multiply(operands[0], transposed)]
        widths, dtype = [operand.shape[1] for operand in operands], operands[0].dtype
        joined = aligned_empty((len(operands[0]), sum(widths)), dtype)
        products = [aligned_empty((self.shape[transposed], width), dtype) for width in widths]
        n_threads = resolve_threads(self.n_threads, joined.size)
        kernels.join_columns(operands, joined, False, n_threads)
        kernels.join_columns(products, self.multiply(joined, transposed), True, n_threads)
        return products

    def multiply(self, operand: np.ndarray, transposed: bool) -> np.ndarray:
        """The product with an operand that `dot` or `tdot` has checked."""
        # Each side is an order and a scale, which map an operand's rows to the layout's.
        order = self.columns.order if self.columns else None
        target, source = [(None, self.row_scale), (order, self.column_scale)][:: -1 if transposed else 1]
        shape, tiles = self.shape[:: -1 if transposed else 1], self.tiles
        schedule = tiles.backward if transposed else tiles.forward
        k, dtype = operand.shape[1], operand.dtype
        out = aligned_empty((shape[0], k), dtype)
        n_threads = resolve_threads(self.n_threads, len(tiles.entries) + sum(shape))
        widest = kernels.vector_bytes // dtype.itemsize
        for first in range(0, k, widest):
            packed = part = operand[:, first : first + widest]
            width = 1 << (part.shape[1] - 1).bit_length()
            aligned = address(operand) % min(width * dtype.itemsize, CACHE_LINE) == 0
            if not (k == width and aligned and source[0] is None and source[1] is None):
                packed = aligned_empty((shape[1], width), dtype)
                kernels.pack(part, *source, packed, n_threads)
            scratch = aligned_empty((n_threads + schedule.n_slots, schedule.max_outputs, width), dtype)
            kernels.multiply(tiles, transposed, packed, scratch, *target, out[:, first : first + widest], self.function)
        return out


Matrix = SparseMatrix | DenseMatrix


def _prepare_sparse(X: Any, rows: np.ndarray, low: float, high: float, n_threads: int | None) -> SparseMatrix:
    threads, magnitude = resolve_threads(n_threads, X.nnz), max(-low, high)
    indptr = np.ascontiguousarray(X.indptr, np.int64)
    columns = find_order(X, indptr, rows, threads)
    if columns is None:
        X = X.astype(np.float64, copy=True)
        X.has_canonical_format = X.has_sorted_indices = False
        X.sum_duplicates()
        return _prepare_sparse(X, rows, X.data.min(), X.data.max(), n_threads)
    values, row_scale, column_scale = _ONES, None, None
    if X.nnz and not low == high == 1:
        small = X.dtype == np.float32 or (X.dtype.kind in "biu" and magnitude <= 2**24)
        values = np.ascontiguousarray(X.data, np.float32 if small else np.float64)
        # Whole numbers are exact, and are kept so.
        if X.dtype.kind == "f" and (scales := rank_one(X, indptr, values, threads)):
            values, row_scale, column_scale = _ONES, scales[0].take(rows), scales[1].take(columns.order)
    single = suits_single(X.data[: X.nnz], X.shape[0], magnitude)
    dtype = np.float32 if single and X.nnz >= MIN_SINGLE_VALUES else values.dtype
    tiles = build_tiles(X, indptr, values, dtype, rows, columns, threads)
    return SparseMatrix((len(rows), X.shape[1]), tiles, columns, row_scale, column_scale, magnitude, n_threads, single)


def dot_once(X: Any, W: np.ndarray, n_threads: int | None = None) -> np.ndarray:
    """X W in float64, for what `check_matrix` returned and a W of two dimensions."""
    if not sparse.issparse(X):
        return X @ W
    if len(W) != X.shape[1]:
        raise ValueError(f"The model has {len(W):,} coefficients for X's {X.shape[1]:,} features.")
    values = np.ascontiguousarray(X.data, np.float32 if X.dtype == np.float32 else np.float64)
    indices, indptr = np.ascontiguousarray(X.indices), np.ascontiguousarray(X.indptr, np.int64)
    W, out = np.ascontiguousarray(W, np.float64), np.empty((X.shape[0], W.shape[1]))
    n_threads = resolve_threads(n_threads, X.nnz)
    map_ranges(lambda a, b: dot_rows(indices, values, indptr[a:], W, out[a:b]), len(out), 4 * n_threads - 3, n_threads)
    return out


def nonzero_rows(X: Any) -> np.ndarray:
    """Which rows have a value other than zero, for what `check_matrix` returned."""
    if not sparse.issparse(X):
        return X.any(axis=1)
    filled = np.diff(X.indptr) > 0
    # Zeros are seldom stored, and a row that starts with another value needs no further look.
    doubtful = np.flatnonzero(filled)[X.data[X.indptr[:-1][filled]] == 0]
    filled[doubtful] = np.diff((X[doubtful] != 0).indptr) > 0
    return filled


def prepare_matrix(X: Any, rows: np.ndarray | None = None, n_threads: int | None = None) -> Matrix:
    """Check X and lay out `X[rows]` for products. `rows` are distinct; None means all."""
    X, low, high = check_matrix(X, n_threads)
    if rows is not None and len(rows) and not 0 <= rows.min() <= rows.max() < X.shape[0]:
        raise ValueError(f"X has {X.shape[0]:,} rows, but the bags refer to row {rows.max():,}.")
    if rows is not None and not len(rows):
        return DenseMatrix(np.empty((0, X.shape[1])), None, 0.0, n_threads, True)
    if sparse.issparse(X):
        return _prepare_sparse(X, np.arange(X.shape[0]) if rows is None else rows, low, high, n_threads)
    if rows is not None and 2 * len(rows) < len(X):
        X, rows = X.take(rows, axis=0), None
    X, magnitude = X if X.flags.forc else np.ascontiguousarray(X), max(-low, high)
    return DenseMatrix(X, rows, magnitude, n_threads, suits_single(X, len(X), magnitude))
