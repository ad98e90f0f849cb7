"""Blocks of columns, and the matrix that they make side by side."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from llpfast._blocks import copy_block
from llpfast.core.groups import GroupedMatrix
from llpfast.core.threads import resolve_threads


class Block(NamedTuple):
    """CSR arrays with sorted rows: float32, int32 and int64."""

    values: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    width: int

    @staticmethod
    def of(X: sparse.csr_array) -> "Block":
        return Block(X.data, X.indices.astype(np.int32, copy=False), X.indptr.astype(np.int64), X.shape[1])

    def matrix(self) -> GroupedMatrix:
        indptr = self.indptr.astype(np.int32) if len(self.indices) < 2**31 else self.indptr
        X = GroupedMatrix((self.values, self.indices, indptr), shape=(len(indptr) - 1, self.width))
        X.has_canonical_format = True
        return X


def side_by_side(blocks: Sequence[Block], n_threads: int | None) -> Block:
    """As `scipy.sparse.hstack`, with one copy in place of two."""
    if len(blocks) == 1:
        return blocks[0]
    indptr = np.sum([block.indptr for block in blocks], axis=0)
    values, indices = np.empty(indptr[-1], np.float32), np.empty(indptr[-1], np.int32)
    cursors, width = indptr[:-1].copy(), 0
    for block in blocks:
        copy_block(*block[:3], width, cursors, values, indices, resolve_threads(n_threads, len(block.values)))
        width += block.width
    return Block(values, indices, indptr, width)


def idf(counts: np.ndarray, n_rows: int) -> np.ndarray:
    return (1 + np.log((1 + n_rows) / (1 + np.minimum(counts, n_rows)))).astype(np.float32)


def is_array(value: Any, shape: tuple[int, ...]) -> bool:
    """Whether a fitted value is an array of finite float64, as the kernels take it."""
    return (
        isinstance(value, np.ndarray)
        and (value.shape, value.dtype) == (shape, np.float64)
        and value.flags.c_contiguous
        and bool(np.isfinite(value).all())
    )


def is_strings(value: Any) -> bool:
    return isinstance(value, list) and set(map(type, value)) <= {str}
