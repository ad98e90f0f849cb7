"""Where the rows of a delimited file start. Arrow does not say, and it lets a stray quote swallow the rows after it."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from llpfast.io.tables.lines import line_ends, refuse_long_row
from llpfast.io.tables.request import Request

NO_QUOTES = "If quotes are plain text in this file, pass `Reader(quotes=False)`."


class Dialect(NamedTuple):
    separator: str
    quotes: bool
    padded: bool = False


class Rows(NamedTuple):
    """Whole rows, and the byte and the line at which each starts. Both have a last entry for the end."""

    data: bytes
    starts: np.ndarray
    lines: np.ndarray

    def text(self, row: int) -> bytes:
        return self.data[self.starts[row] : self.starts[row + 1]]


def whole_rows(blocks: Iterable[tuple[bytes, int]], dialect: Dialect, request: Request) -> Iterator[Rows]:
    """Cut blocks of lines again so that none ends inside quotes, and refuse quotes that do not end with their cell."""
    padding = re.compile(rb'(?<![^%s\r\n]) *+("[^"]*+(?:""[^"]*+)*+"?)?' % dialect.separator.encode())
    held: list[bytes] = []
    for block, start in chain(blocks, [(b"", 0)]):
        if not any(held):
            held, line = [b""], start
        held.append(block)
        if block and sum(map(len, held)) < 2 * len(held[0]):
            continue  # or a long cell would be scanned once for each block
        data = b"".join(filter(None, held))
        data = padding.sub(rb"\1", data) if dialect.padded else data
        ends = line_ends(data)
        quoted, stray = _inside_quotes(data if dialect.quotes else b"", ends, dialect.separator)
        last_lines = np.flatnonzero(~quoted & (ends < stray))
        starts, lines = np.r_[0, ends[last_lines] + 1], np.r_[0, last_lines + 1] + line
        held, line = [data[starts[-1] :]], lines[-1]
        if stray < len(data) or (held[0] and not start):
            raise ValueError(
                f"{request.path}, line {line}: a quoted cell does not end properly. Close it, and double the "
                f'quotes inside it (""). {NO_QUOTES}'
            )
        refuse_long_row(len(held[0]), line, request)
        if len(last_lines):
            yield Rows(data, starts, lines)


def _inside_quotes(data: bytes, positions: np.ndarray, separator: str) -> tuple[np.ndarray, float]:
    """Whether each position is in a quoted cell, and where the first quote is that closes a cell before its end."""
    text = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    # Take quotes in runs. The byte before the first is the last, which like any block's is a line end.
    apart = np.diff(quotes, prepend=-2) > 1
    first, last = quotes[apart], quotes[np.roll(apart, -1)]
    is_edge = np.isin(np.arange(256), list(f"{separator}\r\n".encode()))
    opens, odd = is_edge[text[first - 1]], (last - first) & 1 == 0
    # An odd run after an edge opens or closes a cell. Any other odd run closes one, or is plain text outside it.
    turns = np.cumsum(odd & opens)
    inside = np.r_[False, (turns - np.maximum.accumulate(turns * (odd & ~opens))) & 1 == 1]
    strays = last[(inside[:-1] | opens) & ~inside[1:] & ~is_edge[text[last + 1]]]
    return inside[np.searchsorted(first, positions)], strays[0] if len(strays) else np.inf
