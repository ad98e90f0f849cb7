"""CSV and TSV. Arrow splits the cells; since it lets a stray quote swallow rows, the quoting is checked first."""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain, islice
from statistics import mode
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from llpfast.core.threads import resolve_threads
from llpfast.io.tables.columns import Header, find_header
from llpfast.io.tables.lines import blocks_of_lines, count_lines, refuse_long_row
from llpfast.io.tables.request import Batch, Request
from llpfast.io.tables.table import TEXT

SAMPLE_ROWS = 1000
# Eurostat packs several columns into the first, as in "unit,sex,geo\time", and puts flags after numbers: "55 p".
EUROSTAT = re.compile(rb"\w+(,\w+)+\\\w+\t")
EUROSTAT_MARKS = re.compile(rb"\\\w+| [a-z@A-Z]+(?=[\t\r\n])")
REMARK = re.compile(r"[*†#\[(]|.*(: |\w+ \w+ \w+ \w+ \w+)")
OPENED = rb'"[^"]*+(?:""[^"]*+)*'
NO_QUOTES = "If quotes are plain text in this file, pass `Reader(quotes=False)`."
Block = tuple[bytes, int]


class Dialect(NamedTuple):
    separator: str
    quotes: bool

    def reader(self, text: bytes, padded: bool = True) -> Any:
        """The standard library's reader, for the first rows and for irregular ones."""
        lines = io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")
        quoting: Any = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self.separator, quoting=quoting, skipinitialspace=padded, strict=True)

    def pattern(self, template: bytes) -> re.Pattern[bytes]:
        """Compile a pattern in which ROW is a row without its line end, and CELL is a quoted cell."""
        row = rb'[^"\r\n]*+(?:(?:CELL|(?<=[^SEP\r\n])")[^"\r\n]*+)*' if self.quotes else rb"[^\r\n]*+"
        template = template.replace(b"ROW", row).replace(b"CELL", rb'START%s"(?=[SEP\r\n])' % OPENED)
        template = template.replace(b"START", rb"(?<![^SEP\r\n])")
        return re.compile(template.replace(b"SEP", re.escape(self.separator).encode()))


def read_delimited(request: Request) -> Iterator[Batch]:
    blocks = blocks_of_lines(request)
    first = next(blocks, (b"", 1))[0]
    if EUROSTAT.match(first):
        blocks = ((EUROSTAT_MARKS.sub(b"", data).replace(b",", b"\t"), n) for data, n in chain([(first, 1)], blocks))
        first = next(blocks)[0]
    dialects = [Dialect(separator, request.quotes) for separator in ",;\t|"] + [Dialect("\t", False)]
    _, header, rows, dialect = max((_try(dialect, first, request) for dialect in dialects), key=lambda trial: trial[0])
    if header is None:
        raise ValueError(f"{request.path} has no header: it is empty, or starts with an unclosed quote.")
    request.note_titles(rows[: header.row])
    reader = dialect.reader(first)
    deque(islice(reader, header.row + 1))
    body = first[sum(map(len, first.splitlines(keepends=True)[: reader.line_num])) :]
    padded = _sample(dialect.reader(first, padded=False))[0] != rows
    # Rows may all have a trailing separator that the header lacks, or the reverse.
    widths = [len(row) for row in rows[header.row :] if _fits(row, header.names)]
    layout = _Layout(request, dialect, header.names, request.select(header.names), mode(widths[::-1]))
    blocks = chain([(body, reader.line_num + 1)], blocks)
    yield from _in_threads(layout.parse, _whole_rows(blocks, dialect, padded, request) if dialect.quotes else blocks)


def _sample(reader: Any) -> tuple[list[list[str]], bool]:
    """The first rows, and whether their quotes are in order."""
    rows: list[list[str]] = []
    try:
        rows.extend(islice(reader, SAMPLE_ROWS))
    except csv.Error as error:
        return rows, "field limit" in str(error)
    return rows, True


def _try(dialect: Dialect, text: bytes, request: Request) -> tuple[tuple, Header | None, list[list[str]], Dialect]:
    """Rate a dialect on the first rows: by the expected names found, then by how regular the rows are."""
    rows, well_quoted = _sample(reader := dialect.reader(text))
    header = find_header(rows, request.hints)
    if header is None:
        return (), None, rows, dialect
    width = len(header.names)
    regular = well_quoted and all(len(row) == width for row in rows[header.row :] if "".join(row).strip())
    # In a file of one column, an unquoted reading would be regular whatever the quotes mean.
    splits = width > 1 or dialect.quotes
    rating = (header.hits, width > 1, splits, -header.row, regular, width, len(rows) / reader.line_num * regular)
    return rating, header, rows, dialect


def _fits(cells: list[str], names: list[str]) -> bool:
    """Whether a row has a cell for each name, and nothing beyond them."""
    return not any(names[len(cells) :]) and not "".join(cells[len(names) :]).strip()


def _whole_rows(blocks: Iterable[Block], dialect: Dialect, padded: bool, request: Request) -> Iterator[Block]:
    """Cut the blocks again so that none ends inside quotes, and refuse quotes that do not end with their cell."""
    rows, unfinished = dialect.pattern(rb'(?:[^"]*[\r\n]|ROW[\r\n])*'), dialect.pattern(b"ROW" + OPENED)
    padding = dialect.pattern(rb'START *+(%s(?:"|\Z))?' % OPENED)
    held: list[bytes] = []
    for block, start in chain(blocks, [(b"", 0)]):
        if not any(held):
            held, line = [b""], start
        held.append(block)
        if block and sum(map(len, held)) < 2 * len(held[0]):
            continue  # or a long cell would be scanned once for each block
        data = b"".join(filter(None, held))
        data = padding.sub(rb"\1", data) if padded else data
        end = len(data) if _quotes_pair_up(data, dialect.separator) else rows.match(data).end()  # type: ignore[union-attr]
        yield data[:end], line
        held = [data[end:]]
        if held[0]:
            line += count_lines(data[:end])
            if not (start and unfinished.fullmatch(held[0])):
                raise ValueError(
                    f"{request.path}, line {line}: a quoted cell does not end properly. Close it, and double the "
                    f'quotes inside it (""). {NO_QUOTES}'
                )
            refuse_long_row(len(held[0]), line, request)


def _quotes_pair_up(data: bytes, separator: str) -> bool:
    """Whether quotes open and close cells in turn, as programs write them. Ten times as fast as the pattern."""
    text = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    # The byte before the first is the last, which like any block's is a line end.
    outside = np.r_[text[quotes[::2] - 1], text[quotes[1::2] + 1]]
    return len(quotes) % 2 == 0 and bool(np.isin(outside, list(f'{separator}"\r\n'.encode())).all())


def _in_threads(parse: Callable[[bytes, int], Batch], blocks: Iterable[Block]) -> Iterator[Batch]:
    """Parse a few blocks while the next is read, and yield them in order."""
    n_threads = min(resolve_threads(), 4)
    with ThreadPoolExecutor(n_threads) as pool:
        waiting: deque[Future[Batch]] = deque()
        for data, line in blocks:
            if data:
                waiting.append(pool.submit(parse, data, line))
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

    def parse(self, data: bytes, line: int) -> Batch:
        line_of = partial(self._line_of, data, line)
        table, odd = self._split(data, self.positions)
        rows = np.delete(np.arange(len(table) + len(odd)), list(odd))
        if len(table) + len(odd) < count_lines(data):
            self._check_line_breaks(data, line)
        blank = _blank(table)
        if blank.any():  # a row is blank only if its other cells are too
            blank = _blank(self._split(data, range(self.width))[0])
        names = [self.names[i] for i in self.positions]
        again = _all_of(pc.equal(cells, name) for cells, name in zip(table.columns, names, strict=True))
        again &= len(names) > 1
        skipped = {"blank rows": int(blank.sum()), "repeated headers": int(again.sum()), "footnotes and comments": 0}
        gaps = {*rows[blank].tolist(), *(row for row, cells in odd.items() if not "".join(cells).strip())}
        if blank.any() or again.any():
            table, rows = table.filter(~(blank | again)), rows[~(blank | again)]
        fitting = {row: cells for row, cells in odd.items() if row not in gaps and _fits(cells, self.names)}
        if fitting:
            columns = [pa.array([cells[i] for cells in fitting.values()], TEXT) for i in self.positions]
            order = np.argsort(rows := np.r_[rows, list(fitting)])
            table, rows = pa.concat_tables([table, pa.table(columns, table.column_names)]).take(order), rows[order]
        last = rows.max(initial=-1)
        for row, cells in odd.items():
            if row in gaps:
                skipped["blank rows"] += 1
            elif row not in fitting:
                # In a file of posts, a short row is more likely the rest of a post, unless a gap sets it apart.
                prose = self.request.keep_all and (len(cells) == 1 or REMARK.match(cells[0]))
                if not (prose or cells[0].startswith("# ") or (row > last >= 0 and last + 1 in gaps)):
                    raise self._ragged(cells, line_of(row), alone=len(odd) == 1 or len(rows) > len(odd))
                skipped["footnotes and comments"] += 1
        return Batch(table.rename_columns(names), rows, skipped, line_of, self.dialect.separator)

    def _split(self, data: bytes, positions: Iterable[int]) -> tuple[pa.Table, dict[int, list[str]]]:
        """The rows of the usual width, and the cells of the others by position."""
        odd: list[Any] = []
        wanted = list(map(str, positions))
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=list(map(str, range(self.width)))
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.separator,
                quote_char='"' if self.dialect.quotes else False,
                ignore_empty_lines=False,
                invalid_row_handler=lambda row: odd.append(row) or "skip",  # type: ignore[func-returns-value]
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(wanted, TEXT),
                include_columns=wanted,
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        return table, {row.number - 1: self._cells(row) for row in odd}

    def _cells(self, row: Any) -> list[str]:
        with suppress(csv.Error):
            return next(self.dialect.reader(row.text.encode()), [""])
        return [row.text[:60]] * row.actual_columns  # a cell is too long for the standard library

    def _line_of(self, data: bytes, first: int, row: int) -> int:
        match = next(islice(self.dialect.pattern(rb"ROW(?:\r\n?|\n)").finditer(data), row, None))
        return first + count_lines(data[: match.start()])

    def _check_line_breaks(self, data: bytes, line: int) -> None:
        """Two stray quotes make one valid cell of all the rows between them."""
        tabs = self.dialect.separator == "\t"  # rare in text, unlike commas
        if self.width < (2 if tabs else 3):
            return
        row = rb'(?:[^"SEP\n]*+SEP){%d}[^"SEP\n]*+\n' % (self.width - 1)
        rows = rb'"[^"\n]*+\n(?:%s){%d,}[^"\nSEP]*+SEP[^"\n]*+"(?!")' % (row, 0 if tabs else 2)
        for match in self.dialect.pattern(rb"(?=%s)(START)CELL|CELL" % rows).finditer(data):
            if match.lastindex:
                where = f"{self.request.path}, line {line + count_lines(data[: match.start()])}"
                problem = f"the lines inside a quoted cell look like rows of their own. {NO_QUOTES}"
                if tabs:
                    raise ValueError(f"{where}: {problem}")
                return self.request.note(f"{self.request.path}: {problem}", where)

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


def _all_of(conditions: Iterable[pa.ChunkedArray]) -> np.ndarray:
    return reduce(pc.and_, conditions).fill_null(False).to_numpy().copy()


def _blank(table: pa.Table) -> np.ndarray:
    # In a file of one column, "" is how writers keep an empty cell apart from a blank line.
    tests = [pc.utf8_is_space, partial(pc.equal, "")][: table.num_columns]
    return _all_of(reduce(pc.or_, (test(cells) for test in tests)).fill_null(True) for cells in table.columns)
