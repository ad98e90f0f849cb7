"""CSV and TSV, through the standard library's reader.

Its strict mode is the reason: pandas and Arrow let a stray quote swallow the rows after it without a word.
"""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, repeat, tee
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llpfast.io.tables.columns import Header, find_header
from llpfast.io.tables.files import open_text
from llpfast.io.tables.request import BATCH_BYTES, BATCH_ROWS, Batch, Request
from llpfast.io.tables.table import TEXT

MAX_CELL_CHARACTERS = 100_000_000
SAMPLE_ROWS = 1000
# Rows go to Arrow in pieces that stay in the cache and below the garbage collector's threshold.
PIECE_ROWS = 256


class Dialect(NamedTuple):
    separator: str
    quotes: bool

    def reader(self, lines: Iterable[str]) -> Any:
        quoting: Any = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self.separator, quoting=quoting, skipinitialspace=True, strict=True)


def _take(rows: Iterator[Any], count: int, into: list[Any]) -> list[Any]:
    """Read rows with long cells. The limit is the whole process's, so it is put back."""
    previous = csv.field_size_limit(MAX_CELL_CHARACTERS)
    try:
        into.extend(islice(rows, count))
    finally:
        csv.field_size_limit(previous)
    return into


def read_delimited(request: Request) -> Iterator[Batch]:
    dialects = [Dialect(separator, request.quotes) for separator in ",;\t|"] + [Dialect("\t", False)]
    with open_text(request.path, request.encoding, request.note) as file:
        text, *samples = tee(file, len(dialects) + 1)
        # Each sample is let go once tried, or `tee` would keep the whole file for it.
        trials = [_try(dialect, samples.pop(), request) for dialect in dialects]
        _, header, dialect = max(trials, key=lambda trial: trial[0])
        if header is None:
            raise ValueError(f"{request.path} has no header: it is empty, or starts with an unclosed quote.")
        reader = dialect.reader(text)
        request.note_titles(_take(reader, header.row + 1, [])[:-1])
        positions, n_blank = request.select(header.names), 0
        for rows, lines in _records(reader, request):
            keep = _filled_rows(rows, lines, header.names, request)
            n_blank += len(rows) - int(keep.sum())
            starts, lengths = rows.offsets.to_numpy()[:-1][keep], rows.value_lengths().to_numpy()[keep]
            columns = [rows.values.take(pa.array(starts + i, mask=lengths <= i)) for i in positions]
            data = pa.table(columns, names=[header.names[i] for i in positions])
            yield Batch(data, lines[keep], dialect.separator)
        request.note_blank_rows(n_blank)


def _try(dialect: Dialect, lines: Iterator[str], request: Request) -> tuple[tuple, Header | None, Dialect]:
    """Rate a dialect on the first rows: by the expected names found, then by how regular the rows are."""
    reader = dialect.reader(lines)
    rows: list[list[str]] = []
    well_quoted = False
    with suppress(csv.Error):
        _take(reader, SAMPLE_ROWS, rows)
        well_quoted = True
    header = find_header(rows, request.expected)
    if header is None:
        return (), None, dialect
    width = len(header.names)
    regular = well_quoted and all(len(row) == width for row in rows[header.row :] if "".join(row).strip())
    # In a file of one column, an unquoted reading would be regular whatever the quotes mean.
    splits = width > 1 or dialect.quotes
    rating = (header.hits, width > 1, splits, -header.row, regular, width, len(rows) / reader.line_num * regular)
    return rating, header, dialect


def _records(reader: Any, request: Request) -> Iterator[tuple[pa.ListArray, np.ndarray]]:
    """Yield batches of rows as lists of cells, with the line on which each row starts."""
    numbered = zip(reader, map(attrgetter("line_num"), repeat(reader)), strict=False)
    while True:
        pieces, ends, size = [], [reader.line_num], 0
        while size < BATCH_BYTES and len(ends) <= BATCH_ROWS:
            piece: list[tuple[list[str], int]] = []
            try:
                _take(numbered, PIECE_ROWS, piece)
            except csv.Error as error:
                where = f"{request.path}, line {(piece[-1][1] if piece else ends[-1]) + 1}"
                if "field limit" in str(error):
                    raise ValueError(
                        f"{where}: a cell is longer than the limit of {MAX_CELL_CHARACTERS:,} characters. "
                        "Split it, or close its quote if that was left open."
                    ) from error
                raise ValueError(
                    f"{where}: a quoted cell does not end properly ({error}). Close it, and double the quotes "
                    'inside it (""). If quotes are plain text in this file, pass `Reader(quotes=False)`.'
                ) from error
            if not piece:
                break
            rows, piece_ends = zip(*piece, strict=True)
            pieces.append(pa.array(rows, pa.list_(TEXT)))
            ends.extend(piece_ends)
            size += pieces[-1].nbytes
        if not pieces:
            return
        yield pa.concat_arrays(pieces), np.array(ends[:-1]) + 1


def _filled_rows(rows: pa.ListArray, lines: np.ndarray, names: list[str], request: Request) -> np.ndarray:
    """Mark the rows that are not blank, and refuse those whose cells do not line up with the header."""
    offsets = rows.offsets.to_numpy()
    lengths = np.diff(offsets)
    blank = pc.or_(pc.equal(rows.values, ""), pc.utf8_is_space(rows.values)).to_numpy(zero_copy_only=False)
    filled_before = np.concatenate([[0], np.cumsum(~blank)])
    keep = filled_before[offsets[1:]] > filled_before[offsets[:-1]]
    if len(names) == 1:
        keep |= lengths == 1  # "" is how writers keep an empty cell apart from a blank line
    width = max(i for i, name in enumerate(names) if name) + 1
    overflows = filled_before[offsets[1:]] > filled_before[offsets[:-1] + np.minimum(lengths, len(names))]
    ragged = np.flatnonzero(keep & ((lengths < width) | overflows))
    if len(ragged):
        row = ragged[0]
        raise ValueError(
            f"{request.path}, line {lines[row]}: the row that starts with {rows[row][0].as_py()[:60]!r} has "
            f"{lengths[row]} cells, but the header has {width}. Put quotes around cells that hold a separator "
            "or a line break, and remove lines that are not data."
        )
    return keep
