"""Rows read from a file: text stays text, numbers are read on request, and each row knows its line."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Any, Literal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from llpfast.bags.keys import KEY_SEPARATOR, pad_codes
from llpfast.io.tables.columns import LIST_ITEM, columns_behind, find_column, has_column
from llpfast.io.tables.numbers import OTHER_MARK, USUAL_GAPS, WITHHELD, Numerals
from llpfast.io.tables.rounding import rounded_ids

TEXT = pa.large_string()
KIND_ROWS = 10_000
VECTOR = pa.large_list(pa.float64())
# Stands for objects, and for lists that have no one type. It is refused only if it is used.
MIXED = pa.struct([("", pa.null())])


def text_series(cells: pa.Array | pa.ChunkedArray) -> pd.Series:
    """Wrap Arrow text for pandas without copying it."""
    return pd.Series(pd.arrays.ArrowStringArray(cells))


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of one or more files. Names are looked up whatever their case and spaces.

    Attributes
    ----------
    data : pyarrow.Table
    path : Path
        The first file.
    rows : ndarray
    locate : callable
        Gives the file and line of an entry of `rows`.
    separator : str or None
        Of a delimited file.
    decimal : {".", ","} or None
        The decimal mark, if the user stated it.
    marks : dict
        Each column's decimal mark, once its cells have shown it. The batches of a file share this.
    known : sequence of str
        The fields of a JSON file so far, read or not.
    """

    data: pa.Table
    path: Path
    rows: np.ndarray
    locate: Callable[[int], str]
    separator: str | None = None
    decimal: str | None = None
    marks: dict[str, str] = field(default_factory=dict)
    known: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return has_column(self.columns, name)

    @cached_property
    def columns(self) -> list[str]:
        return self.data.column_names

    @cached_property
    def _positions(self) -> dict[str, int]:
        """The names that need no search, which would be quadratic in a table of embeddings."""
        counts = Counter(self.columns)
        return {name: i for i, name in enumerate(self.columns) if counts[name] == 1}

    @cached_property
    def plain_columns(self) -> list[str]:
        """The columns that can be read as text. The others must not get in the way."""
        plain = []
        for name in self._positions:
            with suppress(ValueError):
                self.cells(name)
                plain.append(name)
        return plain

    def _position(self, name: str) -> int:
        return self._positions[name] if name in self._positions else find_column(self.columns, name, self.path)

    def name(self, column: str) -> str:
        """The column's name as the file spells it."""
        return self.columns[self._position(column)]

    def first_of(self, names: Sequence[str], what: str) -> str:
        """The first of the usual names for a column that the table has."""
        for name in names:
            if name in self:
                return self.name(name)
        raise ValueError(
            f"{self.path} has no column for {what}. Name one of its columns {names[0]!r}; "
            f"they are {', '.join(map(repr, self.columns))}."
        )

    def where(self, row: Any) -> str:
        """Name a row for a message."""
        return self.locate(int(self.rows[row]))

    def describe(self, row: Any, column: str) -> str:
        """Name a cell for a message."""
        value = self.column(column)[int(row)].as_py()
        return f"{self.where(row)}: {('' if value is None else str(value))[:80]!r} in column {column!r}"

    def reject(self, bad: Any, column: str, problem: str) -> None:
        """Raise a ValueError that names the first of the `bad` rows and its value, if there is one."""
        rows = np.flatnonzero(bad)
        if len(rows):
            more = f" ({len(rows):,} rows are like this.)" if len(rows) > 1 else ""
            raise ValueError(f"{self.describe(rows[0], column)} {problem}{more}")

    def filter(self, keep: Any) -> "Table":
        keep = np.asarray(keep, bool)
        return self if keep.all() else replace(self, data=self.data.filter(keep), rows=self.rows[keep])

    def exploded(self, name: str) -> "Table":
        """If a column holds lists, a row for each of their items."""
        lists = self.column(name).combine_chunks()
        if not hasattr(lists.type, "value_field"):
            return self
        rows = pc.list_parent_indices(lists).to_numpy()
        data = self.data.take(rows).set_column(self._position(name), self.name(name), pc.list_flatten(lists))
        return replace(self, data=data, rows=self.rows[rows])

    def with_columns(self, names: Sequence[str]) -> "Table":
        """Add an empty column for each name that the table lacks."""
        data = self.data
        for name in dict.fromkeys(name for name in names if name not in self):
            data = data.append_column(name, pa.nulls(len(self), TEXT))
        return replace(self, data=data)

    def column(self, name: str) -> pa.ChunkedArray:
        """A column in the file's own type. `point.0` is the first item of each list, and `tags.0.text` its field."""
        whole, *path = LIST_ITEM.split(name, 1)
        if name in self._positions or not path or columns_behind(self.columns, name) != [whole]:
            return self.data.column(self._position(name))
        values = self.column(whole)
        for step in path[0].split("."):
            if pa.types.is_null(values.type) or (values.null_count == len(values) and values.type != MIXED):
                return pa.chunked_array([pa.nulls(len(values), TEXT)])
            try:
                if step.isdecimal():
                    values = pc.list_slice(values, int(step), int(step) + 1, return_fixed_size_list=True)
                values = pc.list_element(values, 0) if step.isdecimal() else pc.struct_field(values, step)
            except pa.ArrowException as error:
                held = "values of several shapes" if values.type == MIXED else values.type
                raise ValueError(f"{self.path} has no column {name!r}: {whole!r} holds {held}.") from error
        return values

    def cells(self, name: str) -> pa.Array:
        """A column as Arrow text, with "" for missing cells."""
        column = self.column(name)
        if pa.types.is_nested(column.type):
            raise ValueError(
                f"{self.path}: column {name!r} holds lists or objects. Name one value, as in {name}.id or {name}.0."
            )
        if column.type in (pa.uuid(), pa.binary(16)):
            return pa.array(
                [str(UUID(bytes=own)) if own else "" for own in column.cast(pa.binary(16)).to_pylist()], TEXT
            )
        if pa.types.is_floating(column.type):
            # Whole numbers are ids that met a missing value: 1001, not 1001.0. Past `exact` they have been rounded.
            exact = 2.0 ** (np.finfo(column.type.to_pandas_dtype()).nmant + 1)
            values = column.to_numpy()
            whole = (np.floor(values) == values) & (np.abs(values) < exact)
            digits = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(TEXT)
            column = pc.if_else(whole, digits, pa.chunked_array([pa.array(values, from_pandas=True)]).cast(TEXT))
            if (rounded := np.abs(values) >= exact).any():
                column = pc.if_else(rounded, pa.array(np.char.mod("%.16e", values), TEXT), column)
        try:
            column = column.cast(TEXT).fill_null("")
        except pa.ArrowException as error:
            raise ValueError(
                f"{self.path}: column {name!r} holds {column.type}, which is no text or number."
            ) from error
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    def text(self, name: str) -> pd.Series:
        """A column as text without surrounding spaces. Missing cells are ""; "NA" is a word like any other."""
        return text_series(pc.utf8_trim_whitespace(self.cells(name)))

    def ids(self, name: str, check: bool = True) -> pd.Series:
        """As `text`, for values that identify something. `state+county` spans columns; rounded ids are refused."""
        parts = columns_behind(self.columns, name)
        if len(parts) > 1:
            texts = [pad_codes(self.ids(part), part) for part in parts]
            joined = reduce(lambda left, right: left + KEY_SEPARATOR + right, texts)
            return joined.mask(np.logical_or.reduce([(text == "").to_numpy(bool) for text in texts]), "")
        ids = self.text(name)
        if check and (rounded := rounded_ids(pa.array(ids).unique())):
            problem = "is an id that has been rounded, which merges people or places. Export the ids as text."
            self.reject(ids.isin(rounded), name, problem)
        return ids

    def kind(self, name: str) -> Literal["numbers", "text", "neither"]:
        """What most of the filled cells are."""
        if name not in self.plain_columns:
            return "neither"
        numerals = Numerals(self.cells(name)[:KIND_ROWS])
        filled = ~(numerals.missing | self.withheld(name)[:KIND_ROWS])
        return "neither" if not filled.any() else "numbers" if numerals.invalid[filled].mean() <= 0.5 else "text"

    def withheld(self, name: str) -> np.ndarray:
        """The cells that hold a publisher's code in place of a number."""
        return self.text(name).str.contains(WITHHELD).to_numpy(bool)

    def numbers(
        self, name: str, counts: Sequence[str] = (), advice: str | None = "Correct it or leave it empty."
    ) -> np.ndarray:
        """A column as float64, with NaN for missing cells. Percent signs are dropped, not applied.

        Parameters
        ----------
        name : str
        counts : sequence of str
            If whole numbers are expected, this column and the others in its unit. They settle 1.234 together.
        advice : str or None
            For a cell that is no number. With None, it gives NaN.

        Raises
        ------
        ValueError
            If a cell is no finite number, or nothing in the table tells which of two numbers it is.
        """
        column = self.column(name)
        if pd.api.types.is_numeric_dtype(pd.ArrowDtype(column.type)) or pa.types.is_boolean(column.type):
            values = column.cast(pa.float64(), safe=False).to_numpy()
        else:
            values = self._parse(name, counts, advice)
        self.reject(np.isinf(values), name, "is not a finite number. Correct it or leave it empty.")
        return values

    def _parse(self, name: str, counts: Sequence[str], advice: str | None) -> np.ndarray:
        cells = self.cells(name)
        name = name if name in self._positions or name not in self else self.name(name)
        mark = self.marks.get(name, self.decimal)
        # Most columns are as programs write them, and Arrow reads those several times faster.
        with suppress(pa.ArrowInvalid):
            values = pc.if_else(pc.is_in(cells, USUAL_GAPS), None, cells).cast(pa.float64()).to_numpy(False)
            if mark == "." or not pc.any(pc.match_substring(cells, ".")).as_py():
                return values
            if mark is None and Numerals(cells[:100]).proven_marks():
                self.marks[name] = "."
                return values
        numerals = Numerals(cells)
        self.reject(numerals.invalid & bool(advice), name, f"is not a number. {advice}")
        return numerals.values(self._decimal_mark(name, numerals, counts))

    def _decimal_mark(self, name: str, numerals: Numerals, counts: Sequence[str]) -> str:
        proven = numerals.proven_marks()
        mark = self.marks.get(name, self.decimal)
        if mark is None and proven:
            mark = max(sorted(proven), key=lambda mark: numerals.proves[mark].sum())
        if mark is None and numerals.ambiguous.any():
            alike = Numerals(pa.concat_arrays(list(map(self.cells, counts)))) if counts else numerals
            mark = self._mark_of_other_columns() or alike.likely_mark(self.separator, bool(counts))
            if mark is None:
                problem = (
                    "could have a decimal or a thousands mark. Pass `Reader(decimal='.')` or `Reader(decimal=',')`"
                )
                self.reject(numerals.ambiguous, name, f"{problem} to name the decimal mark.")
        if mark is None:
            return "."
        problem = f"is not a number when the decimal mark is {mark!r}. Write the whole column one way."
        self.reject(numerals.proves[OTHER_MARK[mark]], name, problem)
        return self.marks.setdefault(name, mark)

    def _mark_of_other_columns(self) -> str | None:
        texts = [column.combine_chunks() for column in self.data.columns if column.type == TEXT]
        columns = [Numerals(cells.fill_null("")) for cells in texts]
        proven = {mark for column in columns if column.invalid.mean() < 0.5 for mark in column.proven_marks()}
        return proven.pop() if len(proven) == 1 else None


def concat_tables(tables: Sequence[Table]) -> Table:
    """Stack tables, each of which has the first one's columns. A column whose type varies becomes text."""
    first = tables[0]
    if len(tables) == 1:
        return first
    names = list(first._positions)
    for table in tables:
        names += [name for name in table._positions if not has_column([*names, *first.columns], name)]
    tables = [table.with_columns(names[len(first._positions) :]) for table in tables]
    columns = {}
    for name in names:
        parts = [table.column(name) for table in tables]
        if len({part.type for part in parts}) == 1:
            columns[name] = pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)
        else:
            columns[name] = pa.chunked_array([table.cells(name) for table in tables])
    starts = np.cumsum([0, *map(len, tables)])

    def locate(row: int) -> str:
        i = int(np.searchsorted(starts, row, "right")) - 1
        return tables[i].where(row - starts[i])

    return replace(first, data=pa.table(columns), rows=np.arange(starts[-1]), locate=locate)
