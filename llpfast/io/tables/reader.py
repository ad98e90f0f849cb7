"""The one way in for users' tables, whatever their format."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from llpfast.io.tables.delimited import read_delimited
from llpfast.io.tables.files import Paths, as_list, find_files, format_of, split_sheet
from llpfast.io.tables.formats import read_json, read_parquet, read_workbook
from llpfast.io.tables.request import Request
from llpfast.io.tables.table import Table, concat_tables

READERS = {"delimited": read_delimited, "json": read_json, "parquet": read_parquet, "workbook": read_workbook}


class InputWarning(UserWarning):
    """Something in an input file was skipped, merged or assumed."""


def progress_bar(enabled: bool, iterable: Iterable | None = None, **options: Any) -> tqdm:
    """A bar that appears only on a terminal, and only once the work has taken a second."""
    return tqdm(iterable, disable=None if enabled else True, delay=1, leave=False, **options)


@dataclass
class Reader:
    """Reads CSV, TSV, JSON Lines, Parquet and workbooks, from files, folders and globs.

    Parameters
    ----------
    encoding : str, optional
        Of text files. UTF-8, UTF-16 and Windows-1252 need not be named.
    decimal : {".", ","}, optional
        The decimal mark, for tables whose numbers do not show it.
    quotes : bool
        False if quotation marks in delimited files are plain text.
    progress : bool
        Show a progress bar during long reads, if standard error is a terminal.

    Attributes
    ----------
    notes : list of str
        What was skipped or assumed so far. Each is also issued as an `InputWarning`.
    """

    encoding: str | None = None
    decimal: str | None = None
    quotes: bool = True
    progress: bool = False
    notes: list[str] = field(default_factory=list, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"The decimal mark must be '.' or ',', got {self.decimal!r}.")

    def note(self, text: str, people: str = "") -> None:
        """Warn once. Examples of `people` are left out of `notes`, which go into reports."""
        if text not in self.notes:
            self.notes.append(text)
            warnings.warn(f"{text} For example: {people}" if people else text, InputWarning, stacklevel=2)

    def batches(self, paths: Paths, columns: Sequence[str], keep_all: bool = False) -> Iterator[Table]:
        """Yield the rows in order, some megabytes at a time.

        Parameters
        ----------
        paths : path-like or sequence of them
            Files, folders or globs. A workbook's sheet is named as in ``"votes.xlsx#2020"``.
        columns : sequence of str
            The columns to read. They also tell the header from title rows.
        keep_all : bool
            Read every column, and do not insist on `columns`.
        """
        sheets: dict[Path, list[str | None]] = {}
        for book, sheet in map(split_sheet, as_list(paths)):
            sheets.setdefault(book.expanduser(), []).append(sheet)
        n_rows = 0
        with progress_bar(self.progress, desc="Reading", unit=" rows", unit_scale=True) as bar:
            for path in find_files(paths, self.note):
                for sheet in dict.fromkeys(sheets.get(path, [None])):
                    request = Request(path, columns, keep_all, self.note, self.encoding, self.quotes, sheet)
                    for table in self._read(request):
                        n_rows += len(table)
                        bar.update(len(table))
                        yield table
        if not n_rows:
            raise ValueError(f"{', '.join(map(str, as_list(paths)))} has no rows of data.")

    def table(self, paths: Paths, expected: Sequence[str] = ()) -> Table:
        """Read every row and column. `expected` names tell the header from title rows."""
        return concat_tables(list(self.batches(paths, expected, keep_all=True)))

    def first_batch(self, paths: Paths, expected: Sequence[str] = ()) -> Table:
        """Read the first rows only, with every column."""
        return next(self.batches(paths, expected, keep_all=True))

    def _read(self, request: Request) -> Iterator[Table]:
        marks: dict[str, str] = {}
        try:
            for data, lines, separator, pointed in READERS[format_of(request.path) or "delimited"](request):
                marks |= dict.fromkeys(pointed, ".")
                if len(lines):
                    file_of = np.zeros(len(lines), np.intp)
                    yield Table(data, [request.path], file_of, lines, separator, self.decimal, marks)
        except (OSError, pa.ArrowException) as error:
            raise ValueError(f"Cannot read {request.path}: {error}") from error
