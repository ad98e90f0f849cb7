"""Tell what kind each column is, from a random sample of the rows."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from llpfast.features.cells import ISO_DATE, NUMERAL, read_levels, read_numbers
from llpfast.features.frame import MAX_COLUMNS, STRING, Frame, blank_to_null, is_list, is_number, is_string, list_type

SAMPLE_ROWS = 20_000
# No level of a category, knot or mean comes from fewer rows.
MIN_ROWS = 5
_ID_NAME = re.compile(r"(^|[\W_])(?i:id|phone|telephone|phone.?number)$|[a-z]I[dD]$")
_WORD = r"[^\s\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]+|\S"


@dataclass(frozen=True)
class Sample:
    """The rows with the smallest random `keys`. A column's pieces, one from each part, may differ in type."""

    n_rows: int
    keys: np.ndarray
    pieces: dict[str, list[pa.Array]]
    named: bool
    is_plain: bool

    @staticmethod
    def draw(texts: frozenset[str], frame: Frame) -> "Sample":
        if len(frame.columns) > MAX_COLUMNS:
            raise ValueError(
                f"X has {len(frame.columns):,} columns, and the limit is {MAX_COLUMNS:,}. "
                "Pass a matrix this wide to the classifier itself."
            )
        rng = np.random.default_rng(frame.n_rows)
        # Each row has a uniform key, and only the smallest can stay.
        keys = rng.random(frame.n_rows)
        rows = (
            np.sort(np.argpartition(keys, SAMPLE_ROWS)[:SAMPLE_ROWS])
            if len(keys) > SAMPLE_ROWS
            else np.arange(len(keys))
        )
        pieces = {}
        for name, column in frame.columns.items():
            of_objects = isinstance(column, pd.Series | np.ndarray) and column.dtype == object
            kind = list_type(column) if of_objects else None
            if name in texts or (frame.is_plain and kind is None and (of_objects or isinstance(column, list | tuple))):
                kind = pa.list_(STRING)
            pieces[name] = [_thinned(frame.arrow(name, rows)) if kind is None else pa.nulls(len(rows), kind)]
        return Sample(frame.n_rows, keys[rows], pieces, frame.named, frame.is_plain)

    @staticmethod
    def merge(samples: Iterable["Sample | None"]) -> "Sample | None":
        total = None
        for sample in filter(None, samples):
            total = sample if total is None else total._joined(sample)
        return total

    def _joined(self, other: "Sample") -> "Sample":
        if odd := self.pieces.keys() ^ other.pieces.keys():
            raise ValueError(f"Only some parts of X have the columns {sorted(odd)[:20]}. All need the same columns.")
        keys = np.concatenate([self.keys, other.keys])
        kept = np.zeros(len(keys), bool)
        kept[np.argsort(keys, kind="stable")[:SAMPLE_ROWS]] = True
        pieces = {}
        for name, own in self.pieces.items():
            both = own + other.pieces[name]
            masks = np.split(kept, np.cumsum([len(piece) for piece in both])[:-1])
            pieces[name] = [piece.filter(mask) for piece, mask in zip(both, masks, strict=True) if mask.any()]
        return Sample(self.n_rows + other.n_rows, keys[kept], pieces, self.named, self.is_plain)

    def numbers(self, name: str, kind: str) -> np.ndarray:
        return np.concatenate([read_numbers(piece, kind, name) for piece in self.pieces[name]])

    def kind(self, name: str) -> str:
        """One of the kinds that `AutoFeatures.kinds_` lists."""
        pieces = self.pieces[name]
        lists = [piece.type.value_type for piece in pieces if is_list(piece.type)]
        if any(map(is_number, lists)):
            return "embedding"
        if any(map(is_string, lists)):
            return "text"
        pieces = [piece for piece in pieces if piece.is_null(nan_is_null=True).false_count]
        types = [piece.type for piece in pieces]
        if self.is_plain and not any(is_number(kind) or pa.types.is_temporal(kind) for kind in types):
            return "text"
        if not types or (lists and all(map(pa.types.is_null, lists))):
            return "unused"
        if all(kind in (pa.uuid(), pa.binary(16)) for kind in types):
            return "unused"
        if any(map(pa.types.is_dictionary, types)):
            of_strings = all(pa.types.is_dictionary(kind) and is_string(kind.value_type) for kind in types)
            return "text" if of_strings and self._kind_of_strings(name, pieces) == "text" else "category"
        if all(map(is_number, types)):
            return "unused" if self._is_id(name, self.numbers(name, "number")) else "number"
        if all(pa.types.is_temporal(kind) and not pa.types.is_interval(kind) for kind in types):
            return "date"
        if not all(is_string(kind) or is_number(kind) for kind in types):
            raise TypeError(
                f"Column {name!r} has the type {types[0]}. Drop it, or convert it to numbers, dates, text, "
                "or lists of texts or numbers."
            )
        return self._kind_of_strings(name, pieces)

    def _kind_of_strings(self, name: str, pieces: list[pa.Array]) -> str:
        cells = pa.concat_arrays(list(map(blank_to_null, pieces))).drop_null()

        def share(pattern: str) -> float:
            return pc.match_substring_regex(cells, pattern).true_count / len(cells)

        levels, positions = read_levels(cells, name)
        # A few levels are a category however they are written.
        if len(levels) <= 2 * MIN_ROWS and len(cells) >= 2 * (len(levels) - 1):
            return "category"
        first = cells[:1000]
        if share(ISO_DATE) > 0.9:
            return "date as text"
        if share(NUMERAL) > 0.9 and not share(r"^0\d"):  # leading zeros mark codes
            return "unused" if self._is_id(name, self.numbers(name, "number as text")) else "number as text"
        repeated = np.mean(np.bincount(positions)[positions] >= MIN_ROWS)
        n_words = pc.mean(pc.count_substring_regex(pc.utf8_slice_codeunits(first, 0, 100), _WORD)).as_py()
        # The longer the cells, the more of them must repeat to be levels.
        return "text" if n_words >= 1.5 and repeated < 1 - 1 / n_words else "category"

    def _is_id(self, name: str, values: np.ndarray) -> bool:
        """Whole numbers that count the rows, or that are mostly distinct and named as ids."""
        values = values[~np.isnan(values)]
        if len(values) < 10 * MIN_ROWS or np.any(values != np.round(values)):
            return False
        n_distinct = len(np.unique(values))
        counts_rows = n_distinct == len(values) and np.ptp(values) < 2 * self.n_rows
        return counts_rows or (n_distinct > 10 * MIN_ROWS and bool(_ID_NAME.search(name)))


def _thinned(cells: pa.Array) -> pa.Array:
    """Of lists, only the type matters."""
    return pa.nulls(len(cells), cells.type) if is_list(cells.type) else cells
