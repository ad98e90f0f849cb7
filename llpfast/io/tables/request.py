"""What the reader of each file format is asked for, and what it hands back."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from llpfast.io.tables.columns import columns_behind, find_column, has_column
from llpfast.io.tables.files import Note


@dataclass(frozen=True)
class Request:
    """One file to read. Unless `keep_all`, only the `expected` columns are read, and the `optional` ones that exist."""

    path: Path
    file: IO[bytes]
    expected: Sequence[str]
    optional: Sequence[str]
    keep_all: bool
    note: Note
    encoding: str | None
    quotes: bool
    part: str | None

    @property
    def hints(self) -> list[str]:
        """Names that tell the header from other rows."""
        return [*self.expected, *(part for name in self.expected if "+" in name for part in name.split("+"))]

    def select(self, columns: Sequence[str], insist: bool = True) -> list[int]:
        """The positions of the columns to read."""
        if self.keep_all:
            # Trailing separators leave columns without a name. The first may be pandas' index.
            return [i for i, name in enumerate(columns) if name or not i]
        names = [own for name in self.expected for own in columns_behind(columns, name)]
        names = [name for name in names if insist or has_column(columns, name)]
        names += [name for name in self.optional if has_column(columns, name)]
        return sorted({find_column(columns, name, self.path) for name in names})

    def note_titles(self, above: Sequence[Sequence[str]]) -> None:
        """Say what stood above the header, if anything did."""
        if titles := [text for row in above if (text := " ".join(row).strip())]:
            self.note(f"{self.path}: title lines skipped: {len(titles)}.", repr(titles[0][:60]))


class Batch(NamedTuple):
    """Rows of one file, and the line of each.

    `skipped` counts the rows left out, by kind. `pointed` columns are text in which we wrote the file's decimals.
    `known` are the fields met so far, in a format whose rows may leave some out.
    """

    data: pa.Table
    rows: np.ndarray
    skipped: dict[str, int]
    separator: str | None = None
    pointed: Sequence[str] = ()
    known: Sequence[str] = ()
