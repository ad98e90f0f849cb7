"""What the reader of each file format is asked for, and what it hands back."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from llpfast.io.tables.columns import find_column
from llpfast.io.tables.files import Note

BATCH_ROWS = 50_000
BATCH_BYTES = 16 << 20


@dataclass(frozen=True)
class Request:
    """One file to read. `expected` names help to find the header; unless `keep_all`, only they are read."""

    path: Path
    expected: Sequence[str]
    keep_all: bool
    note: Note
    encoding: str | None
    quotes: bool
    sheet: str | None

    def select(self, columns: Sequence[str]) -> list[int]:
        """The positions of the columns to read."""
        if self.keep_all:
            # Trailing separators leave columns without a name. The first may be pandas' index.
            return [i for i, name in enumerate(columns) if name or not i]
        return sorted({find_column(columns, name, self.path) for name in self.expected})

    def note_titles(self, above: Sequence[Sequence[str]]) -> None:
        """Say what stood above the header, if anything did."""
        if titles := [text for row in above if (text := " ".join(row).strip())]:
            self.note(f"{self.path}: title lines skipped: {len(titles)}, starting with {titles[0][:60]!r}.")

    def note_blank_rows(self, count: int) -> None:
        if count:
            self.note(f"{self.path}: blank rows skipped: {count:,}.")


class Batch(NamedTuple):
    """Rows of one file and their lines. `pointed` columns are text in which we wrote the file's decimals."""

    data: pa.Table
    lines: np.ndarray
    separator: str | None = None
    pointed: Sequence[str] = ()
