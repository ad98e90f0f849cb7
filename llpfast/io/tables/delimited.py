"""CSV and TSV. Arrow splits the cells, and the rows that it cannot split are sorted into data, remarks and slips."""

import codecs
import csv
import io
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce
from itertools import chain, islice
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from llpfast.core.threads import resolve_threads
from llpfast.io.tables.columns import Header, find_header
from llpfast.io.tables.lines import JSON_START, blocks_of_lines, line_ends
from llpfast.io.tables.quoting import NO_QUOTES, Dialect, Rows, whole_rows
from llpfast.io.tables.request import Batch, Request
from llpfast.io.tables.table import TEXT

SAMPLE_ROWS = 1000
# Eurostat packs several columns into the first, as in "unit,sex,geo\time", and puts flags after numbers: "55 p".
EUROSTAT = re.compile(rb"\w+(,\w+)+\\\w+\t")
EUROSTAT_MARKS = re.compile(rb"\\\w+| [a-z@A-Z]+(?=[\t\r\n])")
REMARK = re.compile(r"[*†#\[(]|.*(: |\w+ \w+ \w+ \w+ \w+)")


def read_delimited(request: Request) -> Iterator[Batch]:
    blocks = blocks_of_lines(request)
    first = next(blocks, (b"", 1))[0]
    if JSON_START.match(first):
        raise ValueError(f"{request.path} holds JSON. End its name in .json.")
    if EUROSTAT.match(first):
        blocks = ((EUROSTAT_MARKS.sub(b"", data).replace(b",", b"\t"), n) for data, n in chain([(first, 1)], blocks))
        first = next(blocks)[0]
    dialects = [Dialect(separator, request.quotes) for separator in ",;\t|"] + [Dialect("\t", False)]
    _, header, rows, dialect = max((_try(dialect, first, request) for dialect in dialects), key=lambda trial: trial[0])
    if header is None:
        raise ValueError(f"{request.path} has no header: it is empty, or starts with an unclosed quote.")
    request.note_titles(rows[: header.row + 1 - header.depth])
    n_lines = _sample(first, dialect, header.row + 1)[1]
    body = first[line_ends(first)[n_lines - 1] + 1 :]
    dialect = dialect._replace(padded=dialect.quotes and _sample(first, dialect, strip=False)[0] != rows)
    # Rows may all have a trailing separator that the header lacks, or the reverse.
    widths = [len(row) for row in rows[header.row :] if _fits(row, header.names)]
    layout = _Layout(request, dialect, header.names, request.select(header.names), mode(widths[::-1]))
    yield from _in_threads(layout.parse, whole_rows(chain([(body, n_lines + 1)], blocks), dialect, request))


def _sample(
    text: bytes, dialect: Dialect, n: int = SAMPLE_ROWS, strip: bool = True
) -> tuple[list[list[str]], int, bool]:
    """The first rows, the lines that they take, and whether their quotes are in order."""
    quoting: Any = csv.QUOTE_MINIMAL if dialect.quotes else csv.QUOTE_NONE
    lines = io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")
    reader = csv.reader(lines, delimiter=dialect.separator, quoting=quoting, skipinitialspace=strip, strict=True)
    rows: list[list[str]] = []
    try:
        rows.extend(islice(reader, n))
    except csv.Error as error:
        # The text may end within a cell, or have one that is too long for this reader.
        return rows, reader.line_num, "expected after" not in str(error)
    return rows, reader.line_num, True


def _try(dialect: Dialect, text: bytes, request: Request) -> tuple[tuple, Header | None, list[list[str]], Dialect]:
    """Rate a dialect on the first rows: by the expected names found, then by how regular the rows are."""
    rows, n_lines, well_quoted = _sample(text, dialect)
    header = find_header(rows, request.hints)
    if header is None:
        return (), None, rows, dialect
    width = len(header.names)
    regular = well_quoted and all(len(row) == width for row in rows[header.row :] if "".join(row).strip())
    # In a file of one column, an unquoted reading would be regular whatever the quotes mean.
    splits = width > 1 or dialect.quotes
    rating = (header.hits, width > 1, splits, -header.row, regular, width, len(rows) / n_lines * regular)
    return rating, header, rows, dialect


def _fits(cells: list[str], names: list[str]) -> bool:
    """Whether a row has a cell for each name, and nothing beyond them."""
    return not any(names[len(cells) :]) and not "".join(cells[len(names) :]).strip()


def _in_threads(parse: Callable[[Rows], Batch], blocks: Iterable[Rows]) -> Iterator[Batch]:
    """Parse a few blocks while the next is read, and yield them in order."""
    n_threads = min(resolve_threads(), 4)
    with ThreadPoolExecutor(n_threads) as pool:
        waiting: deque[Future[Batch]] = deque()
        for rows in blocks:
            waiting.append(pool.submit(parse, rows))
            if len(waiting) > n_threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


@dataclass(frozen=True)
class _Layout:
    """How a file's rows are split: into `width` cells, of which those at `positions` are wanted."""

    request: Request
    dialect: Dialect
    names: list[str]
    positions: list[int]
    width: int

    def parse(self, rows: Rows) -> Batch:
        self._refuse_swallowed_rows(rows)
        table, odd = self._split(rows)
        kept = np.delete(np.arange(len(rows.lines) - 1), odd)
        tests = [
            pc.or_(pc.utf8_is_space(cells), pc.or_(pc.equal(cells, ""), pc.equal(cells, name)))
            for cells, name in zip(table.columns, table.column_names, strict=True)
        ]
        # The header of a file that was appended may start with a byte-order mark.
        doubtful = pc.or_(reduce(pc.and_, tests), pc.starts_with(table[0], "\ufeff")).to_numpy()
        unusual = {
            row: self._cells(rows.text(row).removeprefix(codecs.BOM_UTF8))
            for row in sorted([*odd, *kept[doubtful].tolist()])
        }
        if not unusual:
            return Batch(table, rows.lines[kept], {}, self.dialect.separator)
        kinds = {row: self._kind(cells) for row, cells in unusual.items()}
        fitting = [row for row, kind in kinds.items() if kind == "data"]
        columns = [pa.array([unusual[row][i] for row in fitting], TEXT) for i in self.positions]
        order = np.argsort(kept := np.r_[kept[~doubtful], fitting].astype(int))
        table = pa.concat_tables([table.filter(~doubtful), pa.table(columns, table.column_names)]).take(order)
        last = kept.max(initial=-1)
        for row in (row for row, kind in kinds.items() if kind == "ragged"):
            # In a file of posts, a short row is more likely the rest of a post, unless a gap sets it apart.
            cells = unusual[row]
            prose = self.request.keep_all and (len(cells) == 1 or REMARK.match(cells[0]))
            if not (prose or cells[0].startswith("# ") or (row > last >= 0 and kinds[last + 1] == "blank rows")):
                raise self._ragged(cells, rows.lines[row], alone=len(odd) == 1 or len(kept) > len(odd))
            kinds[row] = "footnotes and comments"
        skipped = Counter(kind for kind in kinds.values() if kind != "data")
        return Batch(table, rows.lines[kept[order]], skipped, self.dialect.separator)

    def _split(self, rows: Rows) -> tuple[pa.Table, list[int]]:
        """The rows of the usual width, and the positions of the others."""
        odd: list[int] = []
        wanted = list(map(str, self.positions))
        table = pyarrow.csv.read_csv(
            pa.py_buffer(rows.data)[: rows.starts[-1]],
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(rows.data) + 1, column_names=list(map(str, range(self.width)))
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.separator,
                quote_char='"' if self.dialect.quotes else False,
                ignore_empty_lines=False,
                invalid_row_handler=lambda row: odd.append(row.number - 1) or "skip",  # type: ignore[func-returns-value]
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(wanted, TEXT), include_columns=wanted
            ),
        )
        return table.rename_columns([self.names[i] for i in self.positions]), odd

    def _cells(self, text: bytes) -> list[str]:
        # A cell that is too long for the standard library leaves no row.
        return next(iter(_sample(text, self.dialect)[0]), [text[:60].decode(errors="ignore")])

    def _kind(self, cells: list[str]) -> str:
        # In a file of one column, "" is how writers keep an empty cell apart from a blank line.
        if not "".join(cells).strip() and (self.width > 1 or cells != [""]):
            return "blank rows"
        if not _fits(cells, self.names):
            return "ragged"
        return (
            "repeated headers" if self.width > 1 and all(map(str.__eq__, map(str.strip, cells), self.names)) else "data"
        )

    def _refuse_swallowed_rows(self, rows: Rows) -> None:
        """Two stray quotes make one valid cell of all the rows between them."""
        tabs = self.dialect.separator == "\t"  # rare in text, unlike commas
        long = np.diff(rows.lines) > 1
        if self.width < (2 if tabs else 3) or not long.any():
            return
        separators = np.flatnonzero(np.frombuffer(rows.data, np.uint8) == ord(self.dialect.separator))
        whole = np.diff(np.searchsorted(separators, line_ends(rows.data)), prepend=0) == self.width - 1
        lines = rows.lines - rows.lines[0]
        swallowed = long & np.logical_and.reduceat(whole[: lines[-1]], lines[:-1])
        where = f"{self.request.path}, line {rows.lines[swallowed.argmax()]}"
        problem = f"the lines inside a quoted cell look like rows of their own. {NO_QUOTES}"
        if tabs and swallowed.any():
            raise ValueError(f"{where}: {problem}")
        if 2 * swallowed.sum() > long.sum():
            self.request.note(f"{self.request.path}: {problem}", where)

    def _ragged(self, cells: list[str], line: int, alone: bool) -> ValueError:
        n_names = max(i for i, name in enumerate(self.names) if name) + 1
        advice = "Put quotes around cells that hold a separator or a line break, and remove lines that are not data."
        if len(cells) > n_names + 1 and not alone:
            advice = (
                "Most rows are like this: they seem to repeat the header's last columns, as once for each candidate. "
                "Give each repeat a row of its own, or its own names in the header."
            )
        return ValueError(
            f"{self.request.path}, line {line}: the row that starts with {cells[0][:60]!r} has {len(cells)} cells, "
            f"but the header has {n_names}. {advice}"
        )
