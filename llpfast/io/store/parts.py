"""Cut a corpus or a matrix into parts that fit in memory, and turn parts into shards."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.base import clone

from llpfast.core.checks import check_matrix
from llpfast.features import AutoFeatures
from llpfast.features.frame import Frame
from llpfast.io.store.checkpoints import digest
from llpfast.text import TextFeatures
from llpfast.text.posts import read_columns

T = TypeVar("T")

PART_BYTES = 8 << 20
# Memory for a row's scores and components, in stored values.
ROW_COST = 32
# About what a cell of a table, and a row's sentence embedding, take in the matrix.
CELL_BYTES, EMBEDDING_BYTES = 16, 4096
Features = AutoFeatures | TextFeatures


@dataclass(frozen=True)
class Slices(Sequence[Any]):
    """X[bounds[i]:bounds[i + 1]], cut when asked for."""

    X: Any
    bounds: Sequence[int]

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, index: Any) -> Any:
        return _cut(self.X, self.bounds[index], self.bounds[index + 1])


def _cut(X: Any, start: int, stop: int) -> Any:
    part = getattr(X, "iloc", X)[start:stop]
    # A slice of an Arrow array would be pickled with the buffers of the whole.
    copied = isinstance(part, pd.Series | pd.DataFrame | pa.Array | pa.ChunkedArray | pa.Table)
    return part.take(np.arange(len(part))) if copied else part


def split(X: Any, features: Features | None, shard_size: int, multiple: int = 1) -> Sequence[Any]:
    """Parts of X, or the functions that load them. A matrix's parts are equal, and a `multiple` in number."""
    if not isinstance(shard_size, Integral) or not 1 <= shard_size <= 2**30:
        raise ValueError(f"shard_size must be a whole number from 1 to 2**30; got {shard_size!r}.")
    if features is not None and not isinstance(features, Features):
        raise TypeError(f"features must be an AutoFeatures, a TextFeatures or None; got a {type(features).__name__}.")
    if isinstance(X, list | tuple) and X and all(map(callable, X)):
        return X
    if features is not None:
        return Slices(X, _row_bounds(X, features))
    if sparse.issparse(X) or len(getattr(X, "shape", ())) != 2 or 0 in X.shape:
        X = _as_matrix(X)
    steps = np.arange(X.shape[0] + 1)
    loads = X.indptr + ROW_COST * steps if sparse.issparse(X) else (X.shape[1] + ROW_COST) * steps
    n_parts = min(-(-loads[-1] // (shard_size * multiple)) * multiple, X.shape[0])
    return Slices(X, np.unique(np.searchsorted(loads, np.linspace(0, loads[-1], n_parts + 1))).tolist())


def _row_bounds(X: Any, features: Features) -> list[int]:
    """Each part's length is judged from the one before, since rows range from a tweet to a life's posts."""
    if isinstance(X, str | bytes) or sparse.issparse(X) or not (hasattr(X, "__getitem__") and hasattr(X, "__len__")):
        raise TypeError(
            f"X must be a list, array or column of texts, a table, or a list of functions that load them; "
            f"got a {type(X).__name__}."
        )
    if not len(X):
        raise ValueError("X has no rows.")
    bounds, step = [0], 64
    while bounds[-1] < len(X):
        bounds.append(min(bounds[-1] + step, len(X)))
        step = max(1, min(4 * step, step * PART_BYTES // _size(_cut(X, *bounds[-2:]), features)))
    return bounds


def _size(part: Any, features: Features) -> int:
    if isinstance(features, TextFeatures):
        columns = read_columns(part, features.text_column, features.follows_column)
        return sum(int(posts.sizes.sum()) + posts.row_starts.nbytes for posts in columns if posts)
    row_bytes = CELL_BYTES * len(Frame(part).columns) + EMBEDDING_BYTES * (features.encoder is not None)
    return len(pickle.dumps(part, protocol=5)) + row_bytes * len(part)


def _is_empty(part: Any) -> bool:
    return (part.shape[0] if hasattr(part, "shape") else len(part)) == 0


def _as_matrix(part: Any) -> Any:
    try:
        return check_matrix(part)[0]
    except ValueError as error:
        if "holds text" in str(error):
            raise ValueError("X holds text, not numbers. Pass features=AutoFeatures() as well.") from None
        raise


def load(part: Any) -> Any:
    return part() if callable(part) else part


def matrix_arrays(X: Any) -> list[np.ndarray]:
    return [X.data[: X.nnz], X.indices[: X.nnz], X.indptr] if sparse.issparse(X) else [X]


def part_digest(part: Any, features: Features | None) -> str:
    if features is not None or _is_empty(part):
        # Equal pickles mean equal texts, in whatever container. These bytes are only hashed.
        return digest(np.frombuffer(pickle.dumps(part, protocol=5), np.uint8))
    X = _as_matrix(part)
    return digest(X.shape, matrix_arrays(X))


def is_fitted(features: Features) -> bool:
    return hasattr(features, "terms_" if isinstance(features, TextFeatures) else "kinds_")


def width(features: Features) -> int:
    return len(features.terms_) if isinstance(features, TextFeatures) else features.groups[-1].stop


def fit_features(features: Features, total: Callable[..., Any]) -> Features:
    """`features` if it is fitted; else a copy, with a bounded vocabulary, fitted to the parts.

    `total(merge, function, *args)` is `merge` of a list of results of `function(some parts, *args)`.
    It is called once for each pass over the rows.
    """
    if is_fitted(features):
        return features
    features = clone(features)

    def reduce(merge: Callable[..., Any], function: Callable[[Any], Any]) -> Any:
        return total(merge, _merge_parts, merge, function, isinstance(features, AutoFeatures))

    if isinstance(features, AutoFeatures):
        return features._fit(reduce)
    return features._fit_parts(reduce, features._tokens)


def remembering(parts: list[Any], features: Features) -> list[Any]:
    """Parts in memory, which keep their tokens and embeddings from one pass to the next, until they become a matrix."""
    return [Frame(part) if isinstance(features, AutoFeatures) and not _is_empty(part) else part for part in parts]


def _merge_parts(parts: Iterable[Any], merge: Callable[..., Any], function: Callable[[Any], Any], frames: bool) -> Any:
    return merge(function(Frame(part) if frames else part) for part in map(load, parts) if not _is_empty(part))


def groups(items: Iterable[T], size: Callable[[T], int], limit: int) -> Iterator[list[T]]:
    """Runs of items whose sizes add up to at most `limit`, unless one alone is larger."""
    group: list[T] = []
    total = 0
    for item in items:
        if group and total + size(item) > limit:
            yield group
            group, total = [], 0
        group.append(item)
        total += size(item)
    if group:
        yield group


def make_shards(parts: Iterable[Any], features: Features | None, shard_size: int) -> Iterator[tuple[Any, list[int]]]:
    """Each shard's matrix, or None if it has no rows, and the lengths of the parts that went into it."""

    def matrix(part: Any) -> Any:
        part = load(part)
        if _is_empty(part):
            return np.empty((0, 0))
        return _as_matrix(part) if features is None else features.transform(part)

    def stack(group: list[Any]) -> tuple[Any, list[int]]:
        lengths, filled = [X.shape[0] for X in group], [X for X in group if X.shape[0]]
        group.clear()
        check_widths(X.shape[1] for X in filled)
        if len(filled) < 2:
            return next(iter(filled), None), lengths
        if any(map(sparse.issparse, filled)):
            return sparse.vstack(list(map(sparse.csr_array, filled)), format="csr"), lengths
        return np.vstack(filled), lengths

    return map(stack, groups(map(matrix, parts), lambda X: X.size + ROW_COST * X.shape[0], shard_size))


def check_widths(widths: Iterable[int]) -> None:
    for a, b in pairwise(widths):
        if a != b:
            raise ValueError(f"One part of X has {a:,} columns and another {b:,}. All need the same columns.")
