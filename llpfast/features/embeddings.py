"""The columns of an embedding: a list column's own, or an encoder's of a text."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.base import BaseEstimator

from llpfast.features.blocks import Block, is_array
from llpfast.features.frame import Frame, is_list, is_number
from llpfast.features.survey import MIN_ROWS
from llpfast.text.writers import Reduce

MAX_WIDTH = 8192
# Which rows have a vector, and those vectors.
Vectors = tuple[np.ndarray, np.ndarray]


def check_width(width: int, source: str) -> None:
    if width > MAX_WIDTH:
        raise ValueError(
            f"{source} has vectors of {width:,} numbers, and the limit is {MAX_WIDTH:,}. Reduce them first."
        )


def read_vectors(name: str, frame: Frame) -> Vectors:
    """A missing cell, an empty list and a list of NaNs have no vector."""
    if (name, "vectors") not in frame.cache:
        frame.cache[name, "vectors"] = _as_vectors(name, frame.arrow(name))
    return frame.cache[name, "vectors"]


def _as_vectors(name: str, cells: pa.Array) -> Vectors:
    if not cells.is_null(nan_is_null=True).false_count:
        return np.zeros(len(cells), bool), np.zeros((0, 0), np.float32)
    if not (is_list(cells.type) and (is_number(cells.type.value_type) or pa.types.is_null(cells.type.value_type))):
        raise TypeError(f"Column {name!r} must hold lists of numbers, but its type is {cells.type}. Convert it.")
    lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
    present, width = lengths > 0, lengths.max()
    check_width(width, f"Column {name!r}")
    if np.any(lengths[present] != width):
        raise ValueError(
            f"Column {name!r} has lists of {lengths[present].min():,} and of {width:,} numbers. An embedding has one "
            "length; convert lists of ids to text."
        )
    vectors = (
        cells.flatten().cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False).reshape(present.sum(), width)
    )
    if not np.isfinite(vectors).all():
        empty = np.isnan(vectors).all(axis=1)
        present[present], vectors = ~empty, vectors[~empty]
        if not np.isfinite(vectors).all():
            row = np.flatnonzero(present)[np.isfinite(vectors).all(axis=1).argmin()]
            raise ValueError(
                f"Row {row} of column {name!r} has a missing or infinite number. Leave the whole cell empty."
            )
    return present, vectors


def _moments(read: Callable[[Frame], Vectors], frame: Frame) -> tuple[int, Any, float]:
    _, vectors = read(frame)
    return len(vectors), vectors.sum(axis=0, dtype=float), float(np.einsum("ij,ij->", vectors, vectors, dtype=float))


def _add_moments(name: str, parts: Iterable[tuple[int, Any, float]]) -> tuple[int, Any, float]:
    filled = [part for part in parts if part[0]]
    if len(widths := {len(sums) for _, sums, _ in filled}) > 1:
        raise ValueError(
            f"Column {name!r} has lists of {min(widths):,} and of {max(widths):,} numbers. Give it one length."
        )
    return sum(part[0] for part in filled), sum(part[1] for part in filled), sum(part[2] for part in filled)


class EmbeddingColumns(BaseEstimator):
    """(vector - mean_) / scale_, whose mean squared length is 1. `mean_` is empty if the vectors hardly differ."""

    def __init__(self, column: str) -> None:
        self.column = column

    def fit(self, reduce: Reduce, read: Callable[[Frame], Vectors]) -> Self:
        n, sums, squares = reduce(partial(_add_moments, self.column), partial(_moments, read))
        self.mean_, self.scale_ = np.zeros(0), 1.0
        if n >= MIN_ROWS and (variance := squares / n - sums @ sums / n**2) > 1e-12 * squares / n:
            self.mean_, self.scale_ = sums / n, float(np.sqrt(variance))
        return self

    def block(self, present: np.ndarray, vectors: np.ndarray) -> Block:
        width = len(self.mean_)
        if len(vectors) and vectors.shape[1] != width:
            raise ValueError(
                f"Column {self.column!r} had vectors of {width:,} numbers in training, not of {vectors.shape[1]:,}."
            )
        values = vectors.reshape(-1, width) - self.mean_.astype(np.float32)
        values /= np.float32(self.scale_)
        indptr = np.concatenate([[0], np.cumsum(present)]) * width
        return Block(values.ravel(), np.tile(np.arange(width, dtype=np.int32), len(vectors)), indptr, width)

    def is_sound(self) -> Any:
        """The fitted state may come from a damaged file."""
        return (
            0 < len(self.mean_) <= MAX_WIDTH and is_array(self.mean_, (len(self.mean_),)) and 0 < self.scale_ < np.inf
        )
