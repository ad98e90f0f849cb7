"""Find a table's header among title rows, and its columns however they are spelled."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import accumulate, zip_longest
from statistics import median_high
from typing import NamedTuple

N_LISTED = 30
MAX_TITLE_ROWS = 50
MAX_HEADER_ROWS = 4
LIST_ITEM = re.compile(r"\.(?=\d+(?:\.|$))")


def fold(name: str) -> str:
    """Spell a column's name so that votes_gop, Votes GOP and votesGop agree."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def words(name: str) -> str:
    """Spell a column's name as words in lower case: zipCode and ZIP_code give "zip code"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z\d])|[_\W]+", " ", name).lower()


def listing(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:N_LISTED]) or "none"
    return shown + (f" and {len(names) - N_LISTED:,} more" if len(names) > N_LISTED else "")


def has_column(columns: Sequence[str], name: str) -> bool:
    return name in columns or fold(name) in map(fold, columns)


def columns_behind(columns: Sequence[str], name: str) -> list[str]:
    """The columns that a name stands for: itself, the parts of `state+county`, or the list in `point.0`."""
    if has_column(columns, name):
        return [name]
    whole = LIST_ITEM.split(name)[0]
    return [whole] if has_column(columns, whole) and "+" not in name else name.split("+")


def find_column(columns: Sequence[str], name: str, path: object) -> int:
    """The position of `name`: as typed if possible, or else whatever its case and spaces."""
    if columns.count(name) == 1:
        return columns.index(name)
    folded = fold(name)
    found = [i for i, column in enumerate(columns) if fold(column) == folded]
    if not found:
        raise ValueError(f"{path} has no column {name!r}. Its columns are {listing(columns)}.")
    if len(found) > 1:
        raise ValueError(f"{path} has {len(found)} columns named {name!r}. Rename all but one.")
    return found[0]


class Header(NamedTuple):
    """The last of the `depth` rows that name the columns, and how many of the expected names they hold."""

    row: int
    hits: int
    names: list[str]
    depth: int = 1


def find_header(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> Header | None:
    """Pick the header from a table's first rows; None if they are all blank.

    Only titles, comments and rows with fewer cells may stand above it, so that no data is skipped.
    """
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows[: 2 * MAX_TITLE_ROWS]]
    if not any(filled):
        return None
    wanted = set(map(fold, expected))
    candidates, widest_above = [], 0
    for i, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if filled[i] and (filled[i] > widest_above or widest_above == 1):
            names, depth = _stacked(rows[i : i + MAX_HEADER_ROWS])
            candidates.append(Header(i + depth - 1, len(wanted.intersection(map(fold, [*names, *row]))), names, depth))
        stands_apart = filled[i + 1 : i + 2] == [0] and not widest_above
        if filled[i] and not (row[0].startswith("#") or stands_apart):
            widest_above = max(widest_above, filled[i])
    if not candidates:
        return None
    best = max(candidates, key=lambda header: (header.hits, sum(map(bool, header.names))))
    if best.hits:
        return best
    # A header may leave one name blank, as pandas does above its index.
    enough = max(2, median_high(count for count in filled if count) - 1)
    return next((header for header in candidates if sum(map(bool, header.names)) >= enough), candidates[0])


def _stacked(rows: Sequence[Sequence[str]]) -> tuple[list[str], int]:
    """The first row's names. One that spans columns is joined to each label beneath it, as in "Smith Mail"."""
    names, depth = [cell.strip() for cell in rows[0]], 1
    for row in rows[1:]:
        pairs = list(zip_longest(names, map(str.strip, row), fillvalue=""))
        blanks = [i for i, (name, label) in enumerate(pairs) if label and not name]
        # Blanks after the last name may come from a trailing separator, and a row of data fills other columns too.
        others = [
            i for i, (name, label) in enumerate(pairs) if name and label not in ("", name) and i + 1 not in blanks
        ]
        if not (blanks and names[0] and pairs[0][1] in ("", names[0]) and (any(names[blanks[0] :]) or not others)):
            break
        spans: Iterable[str] = accumulate([name for name, _ in pairs], lambda left, name: name or left)
        names = [
            f"{span} {label}" if label not in ("", span) else name
            for span, (name, label) in zip(spans, pairs, strict=True)
        ]
        depth += 1
    return names, depth
