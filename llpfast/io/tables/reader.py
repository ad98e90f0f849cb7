"""The one way in for users' tables, whatever their format."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from llpfast.core.progress import show_progress, task
from llpfast.core.terminal import printable
from llpfast.io.tables.columns import columns_behind, find_column, has_column, listing
from llpfast.io.tables.delimited import read_delimited
from llpfast.io.tables.files import FOREIGN, Paths, as_list, find_files, format_of, is_hidden, split_part, table_suffix
from llpfast.io.tables.json_rows import read_json
from llpfast.io.tables.lines import JSON_START, blocks_of_lines
from llpfast.io.tables.request import Request
from llpfast.io.tables.table import Table, concat_tables
from llpfast.io.tables.typed import read_parquet, read_workbook

READERS = {"delimited": read_delimited, "json": read_json, "parquet": read_parquet, "workbook": read_workbook}
# A JSON field that none of so many rows has is taken for a mistake.
PATIENCE = 200_000


class InputWarning(UserWarning):
    """Something in an input file was skipped, merged or assumed."""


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

    def note(self, text: str, private: str = "") -> None:
        """Warn once. `private` examples, which may name people, are left out of `notes`: those go into reports."""
        if text not in self.notes:
            self.notes.append(text)
            warnings.warn(printable(f"{text} For example: {private}" if private else text), InputWarning, stacklevel=2)

    def batches(self, paths: Paths, columns: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Table]:
        """Yield the rows in order, some megabytes at a time.

        Parameters
        ----------
        paths : path-like or sequence of them
            Files, folders or globs. A sheet, or a file in a zip archive, is named as in ``"votes.xlsx#2020"``.
        columns : sequence of str
            The columns to read. They also tell the header from title rows. A JSON file may lack all but the first.
        optional : sequence of str
            Columns to read where they exist.
        """
        unseen, n_rows = list(columns), 0
        lacking: dict[str, Path] = {}
        for table in self._tables(paths, columns, optional, False, self.note):
            absent = [own for name in columns for own in columns_behind(table.columns, name) if own not in table]
            unseen = [name for name in unseen if set(absent) & set(columns_behind(table.columns, name))]
            n_rows += len(table)
            if columns[0] in absent or (unseen and n_rows > PATIENCE):
                find_column(table.known, unseen[0] if unseen else columns[0], table.path)
            lacking |= {name: table.path for name in absent if name not in lacking}
            yield table.with_columns(absent)
        if unseen:
            find_column(table.known, unseen[0], table.path)
        for name, path in lacking.items():
            self.note(f"{path} has rows without the field {name!r}. It is empty there.")

    def table(self, paths: Paths, expected: Sequence[str] = ()) -> Table:
        """Read every row and column. `expected` names tell the header from title rows."""
        return concat_tables(list(self._tables(paths, expected, (), True, self.note)))

    def quiet(self) -> "Reader":
        """A reader with these options that keeps its notes without issuing them."""
        twin = replace(self)
        twin.note = lambda text, private="": twin.notes.append(text)  # type: ignore[method-assign]
        return twin

    def first_batch(self, paths: Paths, expected: Sequence[str] = ()) -> Table:
        """Read the first rows only, with every column, and make no notes."""
        return next(self._tables(paths, expected, (), True, lambda *_: None))

    def _tables(self, paths: Paths, *wanted: Any) -> Iterator[Table]:
        parts: dict[Path, list[str | None]] = {}
        for whole, part in map(split_part, as_list(paths)):
            parts.setdefault(whole, []).append(part)
        files = [
            (path, own) for path in find_files(paths, wanted[-1]) for own in dict.fromkeys(parts.get(path, [None]))
        ]
        n_rows = 0
        bar = show_progress(disable=None) if self.progress else nullcontext()
        with bar, task("Reading, MB", sum(path.stat().st_size >> 20 for path, _ in files)) as step:
            for path, part in files:
                try:
                    with path.open("rb") as file:
                        done, request = 0, Request(path, file, *wanted, self.encoding, self.quotes, part)  # type: ignore
                        for table in self._read(request):
                            n_rows += len(table)
                            while done < file.tell() >> 20:
                                done += 1
                                step()
                            yield table
                except (OSError, pa.ArrowException, BadZipFile) as error:
                    raise ValueError(f"Cannot read {path}: {error}") from error
        if not n_rows:
            raise ValueError(f"{', '.join(map(str, as_list(paths)))} has no rows of data.")

    def _read(self, request: Request) -> Iterator[Table]:
        path, kind = request.path, format_of(request.path) or "text"
        if table_suffix(path) in FOREIGN:
            raise ValueError(f"{path} is {FOREIGN[table_suffix(path)]}, and give the rows as CSV or Parquet.")
        if kind == "zip":
            yield from self._read(self._member(request))
            return
        if kind == "text":
            start = next(blocks_of_lines(replace(request, note=lambda *_: None)), (b"", 1))[0]
            kind = "json" if JSON_START.match(start) else "delimited"
            request.file.seek(0)
        locate = partial("{}, {} {}".format, path, "row" if kind in ("parquet", "workbook") else "line")
        marks: dict[str, str] = {}
        skipped: Counter[str] = Counter()
        for batch in READERS[kind](request):
            marks |= dict.fromkeys(batch.pointed, ".")
            skipped += Counter(batch.skipped)
            if len(batch.rows):
                yield Table(batch.data, path, batch.rows, locate, batch.separator, self.decimal, marks, batch.known)
        for what, count in skipped.items():
            request.note(f"{path}: {what} skipped: {count:,}.")

    def _member(self, request: Request) -> Request:
        """The file in a zip archive that the user named, or else the only one that has the expected columns."""
        archive = ZipFile(request.file)
        names = [name for name in archive.namelist() if not (name.endswith("/") or is_hidden(Path(name)))]

        def member(name: str, **changes: Any) -> Request:
            try:
                return replace(
                    request, path=Path(f"{request.path}#{name}"), file=archive.open(name), part=None, **changes
                )
            except RuntimeError as error:  # a password, or a rare method of compression
                raise ValueError(f"Cannot open the zip archive {request.path} ({error}). Unpack it.") from error

        def rating(name: str) -> tuple[int, bool]:
            with suppress(ValueError, StopIteration):
                columns = next(self._read(member(name, keep_all=True, note=lambda *_: None))).columns
                return sum(has_column(columns, own) for own in request.hints), bool(format_of(Path(name)))
            return -1, False

        best = [name for name in names if request.part in (None, name, Path(name).name)]
        if len(best) > 1:
            ratings = {name: rating(name) for name in best}
            best = [name for name in best if ratings[name] == max(ratings.values())]
        if len(best) != 1:
            advice = f"Name one, as in '{request.path}#{(best or names)[0]}', or unpack it." if names else ""
            raise ValueError(f"{request.path} is a zip archive of {listing(names)}. {advice}")
        if len(names) > 1 and request.part is None:
            request.note(f"{request.path}: of its {len(names):,} files, only {Path(best[0]).name} was read.")
        return member(best[0])
