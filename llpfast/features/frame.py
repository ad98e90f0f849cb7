"""Whatever users hold their rows in, as named columns."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from llpfast.text.posts import check_container

STRING = pa.large_string()
MAX_COLUMNS = 10_000


def list_type(rows: Iterable[Any]) -> pa.DataType | None:
    """If the first row that has anything is a list: that of numbers or of texts."""
    for row in rows:
        if isinstance(row, list | tuple | set | np.ndarray):
            for cell in row:
                if isinstance(cell, str) or (isinstance(cell, Real | np.bool_) and cell == cell):
                    return pa.list_(STRING if isinstance(cell, str) else pa.float32())
        elif pd.isna(row) is not True:
            break
    return None


def _columns_of(X: Any) -> tuple[list[Any], list[Any], bool]:
    """The names, the columns, and whether the names are the user's."""
    if isinstance(X, Frame):
        return list(X.columns), list(X.columns.values()), X.named
    if isinstance(X, np.ndarray):
        X = pd.DataFrame(X) if X.dtype.names else np.asarray(X)
    if isinstance(X, pd.DataFrame):
        return list(X.columns), [column for _, column in X.items()], True
    if isinstance(X, pa.Table | pa.RecordBatch):
        return X.column_names, X.columns, True
    if hasattr(type(X), "get_columns"):  # Polars
        return X.columns, X.get_columns(), True
    if sparse.issparse(X):
        raise TypeError("X is a sparse matrix, which needs no AutoFeatures. Pass it to the classifier itself.")
    check_container(X)
    if not hasattr(X, "__len__"):
        X = list(X)
    if isinstance(X, list | tuple) and list_type(X) == pa.list_(pa.float32()):
        X = np.array(X, object)
    if isinstance(X, np.ndarray) and X.ndim > 2:
        raise ValueError(f"X must have one or two dimensions; its shape is {X.shape}.")
    if isinstance(X, np.ndarray) and X.ndim == 2:
        return [f"x{j}" for j in range(X.shape[1])], list(X.T), False
    return ["text"], [X], False


class Frame:
    """The columns of X by name. `cache` holds what was read from them, so that a fit reads it once."""

    def __init__(self, X: Any) -> None:
        self.cache: dict[Any, Any] = X.cache if isinstance(X, Frame) else {}
        names, columns, self.named = _columns_of(X)
        self.columns = dict(zip(map(str, names), columns, strict=True))
        if not names:
            raise ValueError("X has no columns.")
        if len(self.columns) < len(names):
            twice = next(name for name in self.columns if list(map(str, names)).count(name) > 1)
            raise ValueError(f"X has two columns named {twice!r}. Rename or drop one.")
        self.n_rows = len(columns[0])

    def __len__(self) -> int:
        return self.n_rows

    @property
    def is_plain(self) -> bool:
        """Whether X was one bare column."""
        return not self.named and list(self.columns) == ["text"]

    def match(self, used: Sequence[str], given: Sequence[str], named: bool) -> None:
        """Check for the `used` columns. Where either side has no names, take the `given` ones by position."""
        if self.is_plain and not self.n_rows:
            self.columns = dict.fromkeys(given, pa.nulls(0))
        missing = [name for name in used if name not in self.columns]
        if not (self.named and named) and (missing or not self.named):
            names = next((names for names in (given, used) if len(names) == len(self.columns)), None)
            if names is None:
                raise ValueError(
                    f"X has {len(self.columns):,} columns, but the training rows had {len(given):,}: "
                    f"{list(given)[:20]}. Pass the same ones."
                )
            self.columns = dict(zip(names, self.columns.values(), strict=True))
        elif missing:
            raise ValueError(
                f"X lacks the columns {missing[:20]}, which the model was trained on. It has {list(self.columns)[:20]}."
            )

    def arrow(self, name: str, rows: np.ndarray | None = None) -> pa.Array:
        """A column, or some of its rows in order, with nulls for missing cells."""
        column = self.columns[name]
        in_arrow = isinstance(getattr(column, "array", None), pd.arrays.ArrowExtensionArray)
        if rows is not None and isinstance(column, pd.Series | np.ndarray) and not in_arrow:
            column, rows = column.take(rows), None
        cells = _as_arrow(column, name)
        if pa.types.is_string_view(cells.type):
            cells = cells.cast(STRING)
        cells = cells if rows is None else _take(cells, rows)
        return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _take(cells: pa.Array | pa.ChunkedArray, rows: np.ndarray) -> pa.Array | pa.ChunkedArray:
    """A chunk at a time, since Arrow would first copy all the chunks into one."""
    if isinstance(cells, pa.Array):
        return cells.take(rows)
    starts = np.cumsum([0, *map(len, cells.chunks)])
    parts = zip(cells.chunks, np.split(rows, np.searchsorted(rows, starts[1:])), starts, strict=False)
    return pa.chunked_array([chunk.take(own - start) for chunk, own, start in parts], cells.type)


def _as_arrow(column: Any, name: str) -> pa.Array | pa.ChunkedArray:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if hasattr(type(column), "to_arrow"):  # Polars
        return column.to_arrow()
    if isinstance(getattr(column, "dtype", None), pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if isinstance(getattr(column, "dtype", None), pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(getattr(column, "dtype", None), pd.CategoricalDtype) and column.cat.categories.dtype.kind == "O":
        levels = pa.array(list(map(str, column.cat.categories)), STRING)  # they may be intervals, or of mixed types
        return pa.DictionaryArray.from_arrays(pa.array(column.cat.codes, mask=column.isna().to_numpy()), levels)
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        cells = pd.Series(column, dtype=object)
        if not all(map(pd.api.types.is_scalar, cells)):
            raise TypeError(f"Column {name!r} holds cells of different kinds ({error}). Give it one type.") from None
        # Such as numbers among words, as a spreadsheet gives them.
        return pa.array(cells.map(lambda cell: str(cell).encode(errors="replace"), na_action="ignore"), STRING)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def is_string(kind: pa.DataType) -> bool:
    return kind in (pa.string(), STRING, pa.string_view())


def is_number(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(test(kind) for test in tests)


def blank_to_null(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells.cast(STRING))
    return pc.if_else(pc.equal(cells, ""), pa.scalar(None, STRING), cells)
