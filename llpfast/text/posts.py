"""Whatever users hold their texts in, checked and found in memory."""

from collections.abc import Hashable, Iterable, Mapping, Set, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from llpfast._posts import flatten_rows

MAX_POST_LENGTH = 100_000_000
MAX_ROWS = 2_000_000_000


@dataclass(frozen=True)
class Posts:
    """Post p is sizes[p] units at addresses[p], in memory that `owner` keeps alive.

    The units are bytes of UTF-8 if widths[p] is 0, and otherwise code points of that many bytes.
    Row r has posts row_starts[r]:row_starts[r + 1].
    """

    addresses: np.ndarray
    sizes: np.ndarray
    widths: np.ndarray
    row_starts: np.ndarray
    owner: Any

    def size_before_rows(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.sizes)])[self.row_starts]

    def texts(self) -> list[str]:
        """Every post, with a stand-in for what is not Unicode."""
        if isinstance(self.owner, list):
            return [post.encode(errors="replace").decode() for post in self.owner]
        return [(post or b"").decode(errors="replace") for post in self.owner.to_pylist()]


def read_columns(X: Any, text_column: Hashable = None, follows_column: Hashable = None) -> tuple[Posts, Posts | None]:
    """The posts of `X`, and its followed accounts if `follows_column` names some."""
    if not hasattr(type(X), "columns"):  # a Series has its index labels as attributes
        if follows_column is not None:
            raise TypeError(
                f"follows_column={follows_column!r} needs a data frame with that column; got a {type(X).__name__}."
            )
        return read_posts(X), None
    names = list(X.column_names if isinstance(X, pa.Table | pa.RecordBatch) else X.columns)
    for name in (text_column, follows_column):
        if name is not None and names.count(name) != 1:
            raise ValueError(f"The data frame must have one column named {name!r}; it has {names[:20]}.")
    candidates = [name for name in names if name != follows_column] if text_column is None else [text_column]
    if len(candidates) > 1 or not names:
        raise ValueError(
            f"Which column of the data frame holds the text? It has {names[:20]}. "
            "Pass that column alone, or name it with TextFeatures(text_column=...)."
        )
    posts = read_posts(X[candidates[0]] if candidates else pa.nulls(len(X)))
    return posts, None if follows_column is None else read_posts(X[follows_column], accounts=True)


def read_posts(rows: Any, accounts: bool = False) -> Posts:
    check_container(rows)
    column = _arrow_column(rows)
    posts = None if column is None else _arrow_posts(column, accounts)
    if posts is None:
        if column is not None:
            rows = column.to_pylist()
        values = rows.tolist() if hasattr(rows, "tolist") else list(rows)
        posts = Posts(*flatten_rows(values, accounts))
    if posts.sizes.max(initial=0) > MAX_POST_LENGTH:
        row = np.searchsorted(posts.row_starts, posts.sizes.argmax(), "right") - 1
        raise ValueError(
            f"Row {row} has a text of length {posts.sizes.max():,}, and the limit is {MAX_POST_LENGTH:,}. "
            "Pass it as a list of shorter posts."
        )
    return posts


def check_container(rows: Any) -> None:
    if isinstance(rows, str | bytes):
        raise TypeError(f"Expected a list of texts, but got the single text {rows[:40]!r}. Put it in a list.")
    if (
        not isinstance(rows, Iterable)
        or isinstance(rows, Mapping | Set)
        or sparse.issparse(rows)
        or getattr(rows, "ndim", 1) == 0
    ):
        raise TypeError(f"Expected a list, array or column of texts, one for each row; got a {type(rows).__name__}.")
    if isinstance(rows, Sized) and len(rows) > MAX_ROWS:
        raise ValueError(f"Got {len(rows):,} rows; pass at most {MAX_ROWS:,} at a time.")


def _arrow_column(rows: Any) -> pa.ChunkedArray | None:
    """`rows` in Arrow's format, unless it is made of Python objects."""
    if isinstance(rows, pa.ChunkedArray):
        return rows
    if isinstance(rows, pa.Array):
        return pa.chunked_array([rows])
    if hasattr(type(rows), "to_arrow"):  # Polars
        return _arrow_column(rows.to_arrow())
    dtype = getattr(rows, "dtype", None)
    if getattr(dtype, "storage", "").startswith("pyarrow"):  # pandas
        return _arrow_column(pa.array(rows))
    return None


def _arrow_posts(column: pa.ChunkedArray, accounts: bool) -> Posts | None:
    """The posts where they lie, or None for types that are read value by value."""
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        row_starts = np.zeros(len(column) + 1, np.int64)
        np.cumsum(pc.list_value_length(column).fill_null(0).to_numpy(), out=row_starts[1:])
        column = pc.list_flatten(column)
    else:
        row_starts = np.arange(len(column) + 1, dtype=np.int64)
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if kind not in (pa.string(), pa.large_string(), pa.null()) and not (accounts and pa.types.is_integer(kind)):
        return None
    posts = column.cast(pa.large_string()).cast(pa.large_binary())
    posts.validate(full=True)  # the compiled code trusts these offsets
    addresses = [np.zeros(0, np.uintp)]
    for chunk in filter(len, posts.chunks):
        _, offsets, text = chunk.buffers()
        starts = np.frombuffer(offsets, np.int64, len(chunk), 8 * chunk.offset)
        addresses.append(starts.astype(np.uintp) + (text.address if text else 0))
    sizes = pc.binary_length(posts).fill_null(0).to_numpy()
    return Posts(np.concatenate(addresses), sizes, np.zeros(len(sizes), np.uint8), row_starts, posts)
