"""Rows read from a file: text stays text, numbers are read on request, and each row knows its line."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from llpfast.io.tables.columns import find_column, fold
from llpfast.io.tables.files import format_of
from llpfast.io.tables.numbers import OTHER_MARK, Numerals

TEXT = pa.large_string()


def text_series(cells: pa.Array | pa.ChunkedArray) -> pd.Series:
    """Wrap Arrow text for pandas without copying it."""
    return pd.Series(pd.arrays.ArrowStringArray(cells))


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of one or more files. Names are looked up whatever their case and spaces.

    Attributes
    ----------
    data : pyarrow.Table
    files : list of Path
    file_of, lines : ndarray
        For each row, its place in `files` and its line there.
    separator : str or None
        Of a delimited file.
    decimal : {".", ","} or None
        The decimal mark, if the user stated it.
    marks : dict
        Each column's decimal mark, once its cells have shown it. The batches of a file share this.
    """

    data: pa.Table
    files: list[Path]
    file_of: np.ndarray
    lines: np.ndarray
    separator: str | None = None
    decimal: str | None = None
    marks: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return fold(name) in map(fold, self.columns)

    @property
    def path(self) -> Path:
        return self.files[0]

    @cached_property
    def columns(self) -> list[str]:
        return self.data.column_names

    @cached_property
    def _positions(self) -> dict[str, int]:
        """The names that need no search, which would be quadratic in a table of embeddings."""
        counts = Counter(self.columns)
        return {name: i for i, name in enumerate(self.columns) if counts[name] == 1}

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
        path = self.files[self.file_of[row]]
        return f"{path}, {'row' if format_of(path) in ('parquet', 'workbook') else 'line'} {self.lines[row]}"

    def reject(self, bad: Any, column: str, problem: str) -> None:
        """Raise a ValueError that names the first of the `bad` rows and its value, if there is one."""
        rows = np.flatnonzero(bad)
        if len(rows):
            value = self.cells(column)[rows[0]].as_py()
            more = f" ({len(rows):,} rows are like this.)" if len(rows) > 1 else ""
            raise ValueError(f"{self.where(rows[0])}: {value[:80]!r} in column {column!r} {problem}{more}")

    def filter(self, keep: Any) -> "Table":
        keep = np.asarray(keep)
        return replace(self, data=self.data.filter(keep), file_of=self.file_of[keep], lines=self.lines[keep])

    def _column(self, name: str) -> pa.ChunkedArray:
        return self.data.column(self._position(name))

    def cells(self, name: str) -> pa.Array:
        """A column as Arrow text, with "" for missing cells."""
        column = self._column(name)
        if pa.types.is_nested(column.type):
            raise ValueError(f"{self.path}: column {name!r} holds lists or objects. Give one value per row.")
        if pa.types.is_floating(column.type):
            # Whole numbers are ids that met a missing value or a spreadsheet: 1001, not 1001.0 or 1e+15.
            column = pc.if_else(pc.is_nan(column), None, column).cast(pa.float64())
            whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
            digits = column.cast(pa.int64(), safe=False).cast(TEXT)
            column = pc.if_else(whole, digits, column.cast(TEXT))
        return column.cast(TEXT).fill_null("").combine_chunks()

    def text(self, name: str) -> pd.Series:
        """A column as text without surrounding spaces. Missing cells are ""; "NA" is a word like any other."""
        return text_series(pc.utf8_trim_whitespace(self.cells(name)))

    def kind(self, name: str) -> Literal["numbers", "text", "neither"]:
        """What most of the filled cells are."""
        if pa.types.is_nested(self._column(name).type):
            return "neither"
        numerals = Numerals(self.cells(name))
        n_filled = (~numerals.missing).sum()
        return "neither" if not n_filled else "numbers" if 2 * numerals.invalid.sum() < n_filled else "text"

    def numbers(self, name: str, counts: Sequence[str] = ()) -> np.ndarray:
        """A column as float64, with NaN for missing cells. Percent signs are dropped, not applied.

        Parameters
        ----------
        name : str
        counts : sequence of str
            If whole numbers are expected, this column and the others in its unit. They settle 1.234 together.

        Raises
        ------
        ValueError
            If a cell is no finite number, or nothing in the table tells which of two numbers it is.
        """
        column = self._column(name)
        if pd.api.types.is_numeric_dtype(pd.ArrowDtype(column.type)) or pa.types.is_boolean(column.type):
            values = column.cast(pa.float64(), safe=False).to_numpy()
        else:
            values = self._parse(self.name(name), counts)
        self.reject(np.isinf(values), name, "is not a finite number. Correct it or leave it empty.")
        return values

    def _parse(self, name: str, counts: Sequence[str]) -> np.ndarray:
        cells = self.cells(name)
        mark = self.marks.get(name, self.decimal)
        # Most columns are as programs write them, and Arrow reads those several times faster.
        with suppress(pa.ArrowInvalid):
            values = cells.cast(pa.float64()).to_numpy()
            if mark == "." or not pc.any(pc.match_substring(cells, ".")).as_py():
                return values
            if mark is None and Numerals(cells[:100]).proven_marks():
                self.marks[name] = "."
                return values
        numerals = Numerals(cells)
        self.reject(numerals.invalid, name, "is not a number. Correct it or leave it empty.")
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
        proven = {mark for column in columns if not column.invalid.any() for mark in column.proven_marks()}
        return proven.pop() if len(proven) == 1 else None


def concat_tables(tables: Sequence[Table]) -> Table:
    """Stack tables that have the first one's columns. A column whose type varies becomes text."""
    first = tables[0]
    if len(tables) == 1:
        return first
    names = [name for name in first.columns if first.columns.count(name) == 1]
    columns = {}
    for name in names:
        parts = [table._column(name) for table in tables]
        if len({part.type for part in parts}) == 1:
            columns[name] = pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)
        else:
            columns[name] = pa.chunked_array([table.cells(name) for table in tables])
    files = {path: i for i, path in enumerate(dict.fromkeys(table.path for table in tables))}
    return replace(
        first,
        data=pa.table(columns),
        files=list(files),
        file_of=np.repeat([files[table.path] for table in tables], [len(table) for table in tables]),
        lines=np.concatenate([table.lines for table in tables]),
    )
