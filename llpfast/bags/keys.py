"""Match the keys of rows to the keys of a table, and account for those left over."""

import re
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from llpfast.bags.states import STATE_CODES

N_EXAMPLES = 5
PUBLIC_ROWS = 20
# Between the parts of a key that spans columns.
KEY_SEPARATOR = " | "
# The digits of US codes that lose their leading zeros in spreadsheets, by a word in the column's name.
CODE_WIDTHS = {"county": 3, "cnty": 3, "place": 5, "cousub": 5, "tract": 6}


class JoinWarning(UserWarning):
    """Keys or bags were left out, or spellings merged, while bags were built."""


def examples(values: Any) -> str:
    """Quote the first few values for a message."""
    shown = ", ".join(map(repr, pd.Index(values[:N_EXAMPLES]).tolist()))
    return shown + (", ..." if len(values) > N_EXAMPLES else "")


@dataclass(frozen=True, eq=False)
class JoinReport:
    """What became of each key. ``str(report)`` is a summary to print.

    Attributes
    ----------
    source : str
        The name of the source of bags.
    n_rows, n_matched_rows, n_bags : int
        Rows in all, rows that are in a bag, and bags kept.
    n_missing : int
        Keys that were missing or blank.
    unmatched_keys, unmatched_counts : ndarray
        Rows' keys that the table lacks, commonest first, and how often each occurred.
    unused_keys, small_keys : ndarray
        The table's keys that no row has, and those with fewer rows than the minimum size.
    merged_keys : ndarray
        Rows' keys that were put in one bag with another spelling of theirs.
    """

    source: str
    n_rows: int
    n_matched_rows: int
    n_bags: int
    n_missing: int
    unmatched_keys: np.ndarray
    unmatched_counts: np.ndarray
    unused_keys: np.ndarray
    small_keys: np.ndarray
    merged_keys: np.ndarray

    @property
    def problems(self) -> list[str]:
        """One line for each kind of key that was dropped or merged."""
        return self._problems(public=False)

    def _problems(self, public: bool) -> list[str]:
        kinds = {
            f"keys not in the table, on {self.unmatched_counts.sum():,} rows": self.unmatched_keys,
            "empty bags dropped (keys that no row has)": self.unused_keys,
            "bags dropped as too small": self.small_keys,
            "spellings that share a bag": self.merged_keys,
        }
        common = self.unmatched_keys[self.unmatched_counts >= PUBLIC_ROWS]
        shown = [common, *[common[:0]] * 3] if public else kinds.values()
        return [
            f"{kind}: {len(keys):,}" + (f" ({examples(own)})" if len(own) else "")
            for (kind, keys), own in zip(kinds.items(), shown, strict=True)
            if len(keys)
        ]

    def __str__(self) -> str:
        return self.summary()

    def summary(self, public: bool = False) -> str:
        """A `public` one quotes no key that few rows have, which may be one person's address."""
        summary = f"{self.source}: {self.n_bags:,} bags hold {self.n_matched_rows:,} of {self.n_rows:,} rows"
        missing = [f"rows without a key: {self.n_missing:,}"] if self.n_missing else []
        return "\n  ".join([summary, *missing, *self._problems(public)])


@dataclass(frozen=True, eq=False)
class KeyMatch:
    """The result of `match_keys`: `positions` holds each key's place in the table, or -1.

    The other fields are those of `JoinReport`.
    """

    positions: np.ndarray
    n_missing: int
    unmatched_keys: np.ndarray
    unmatched_counts: np.ndarray
    merged_keys: np.ndarray


def as_series(values: Any, name: str) -> pd.Series:
    """Wrap one column of any container, keeping None and NaN as missing values."""
    if hasattr(values, "to_arrow") and pa.types.is_integer(getattr(arrow := values.to_arrow(), "type", pa.null())):
        values = arrow  # NumPy would round Polars' long ids to floats as soon as one is null
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return pd.Series(pd.arrays.ArrowExtensionArray(values))
    if isinstance(values, pd.MultiIndex):
        return pd.Series(values.to_flat_index())
    if isinstance(values, str) or not hasattr(values, "__len__") or len(getattr(values, "shape", [0])) != 1:
        found = f"shape {values.shape}" if hasattr(values, "shape") else type(values).__name__
        raise ValueError(f"{name} must be one column of values, got {found}.")
    if isinstance(values, list | tuple):
        # Inferring a type would round long ids to floats as soon as one is None.
        return pd.Series(values, dtype=object)
    return pd.Series(values)


def as_text(values: Any, name: str) -> pa.Array:
    """Convert one column to Arrow strings; missing values become empty."""
    text = as_series(values, name)
    try:
        cells = pa.array(text.astype("string").fillna(""), pa.large_string())
        return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    except UnicodeEncodeError:
        # Half an emoji, as in a name that was cut short.
        text = text.fillna("").map(lambda value: str(value).encode(errors="replace"))
        return pa.array(text, pa.large_binary()).cast(pa.large_string())


def casefold(text: pa.Array) -> pa.Array:
    """Decompose, and drop case as Unicode does: GIESSEN and Gießen agree."""
    text = pc.utf8_normalize(text, "NFKD")
    others = pc.invert(pc.string_is_ascii(text))
    folded = pa.array([own.casefold() for own in text.filter(others).to_pylist()], text.type)
    return pc.replace_with_mask(pc.ascii_lower(text), others, folded)


def pad_codes(codes: pd.Series, name: str = "") -> pd.Series:
    """Give codes made of digits one width, by restoring their leading zeros."""
    digits = codes.str.fullmatch(r"\d+").fillna(False).to_numpy(bool)
    if not digits.any():
        return codes
    width = max(codes[digits].str.len().max(), *(n * (word in name.lower()) for word, n in CODE_WIDTHS.items()))
    return codes.mask(digits, codes.str.pad(int(width), fillchar="0"))


def normalize_keys(keys: Any, keep_zeros: bool = False) -> pd.Index:
    """Spell keys so that case, spaces and leading zeros do not count: 01001, 1001 and 1001.0 agree.

    Missing keys become the empty string. Spaces between digits are kept, since they part two numbers.
    """
    text = as_text(keys, "keys")
    encoded = text.dictionary_encode()
    # The bar is doubled so that each part of a key has its own two ends.
    text = pc.replace_substring(pc.utf8_trim_whitespace(casefold(encoded.dictionary)), "|", "||")
    text = pc.replace_substring_regex(text, r"(\d)\s+(\d)", "\\1\x1f\\2")
    text = pc.replace_substring_regex(text, r"\s+", "")
    text = pc.replace_substring_regex(text, rf"(^|\|){'' if keep_zeros else '0*'}(\d+?)(?:\.0*)?(\||$)", r"\1\2\3")
    return pd.Index(pc.replace_substring(text, "||", "|").take(encoded.indices).to_pandas())


def match_keys(keys: Any, table_keys: Any) -> KeyMatch:
    """Find each of `keys` in `table_keys`: exactly if possible, or else after `normalize_keys`.

    If no key matches either way, other spellings are tried in turn: US states' postal codes for their names, the
    Census Bureau's GEO_IDs without their prefix, and keys that span columns written together.

    Raises
    ------
    ValueError
        If the table repeats a key, a key could mean two of the table's, or keys are rounded ids.
    """
    try:
        codes, distinct = as_series(keys, "keys").factorize()
    except TypeError as error:
        raise TypeError(f"Each key must be one value ({error}). For a list per row, use follow_bags.") from error
    table = pd.Index(as_series(table_keys, "The table's keys"))
    for own in (distinct, table):
        if own.dtype.kind == "f" and (np.abs(own.dropna()) >= 2.0 ** (53 if own.dtype.itemsize == 8 else 24)).any():
            raise ValueError(
                f"Keys such as {own.max()} are floats that have been rounded, which merges ids. Read them as text."
            )
    present = np.flatnonzero(table.notna())
    table = table[present]
    if table.has_duplicates:
        repeated = table[table.duplicated()].unique()
        raise ValueError(
            f"The table has {len(repeated):,} duplicate keys: {examples(repeated)}. Give one row per key: "
            "add up the counts (not the percentages) of the rows that share one, or use a finer key."
        )
    found = table.get_indexer(distinct)
    blank = np.zeros(len(distinct), dtype=bool)
    inexact = np.flatnonzero(found < 0)
    if len(inexact):
        spelled, table_spelled = normalize_keys(distinct[inexact]), normalize_keys(table)
        blank[inexact] = spelled == ""
        found[inexact] = _match_spellings(distinct[inexact], spelled, table, table_spelled)
        for respell in (_state_codes, _without_geo_prefix, _written_together):
            if (found < 0).all():
                found = _match_spellings(distinct, respell(distinct), table, respell(table))

    counts = np.bincount(codes[codes >= 0], minlength=len(distinct))
    unmatched = np.flatnonzero((found < 0) & ~blank)
    unmatched = unmatched[np.argsort(-counts[unmatched], kind="stable")]
    merged = np.flatnonzero((found >= 0) & pd.Index(found).duplicated(keep=False))
    merged = merged[np.argsort(found[merged], kind="stable")]
    # The appended -1 is where a position of -1 (no match, no key) lands.
    found = np.append(present, -1)[found]
    return KeyMatch(
        positions=np.append(found, -1)[codes],
        n_missing=int(len(codes) - counts[~blank].sum()),
        unmatched_keys=np.asarray(distinct[unmatched]),
        unmatched_counts=counts[unmatched],
        merged_keys=np.asarray(distinct[merged]),
    )


def _match_spellings(keys: pd.Index, spelled: pd.Index, table: pd.Index, table_spelled: pd.Index) -> np.ndarray:
    usable = np.flatnonzero(~table_spelled.duplicated() & (table_spelled != ""))
    found = np.append(usable, -1)[table_spelled[usable].get_indexer(spelled)]
    ambiguous = np.flatnonzero(np.append(table_spelled.duplicated(keep=False), False)[found])
    if len(ambiguous):
        first = ambiguous[0]
        raise ValueError(
            f"The key {examples(keys[[first]])} could mean any of the table's "
            f"{examples(table[table_spelled == spelled[first]])}, which differ only in case, spaces or "
            "leading zeros. Remove the duplicate keys, or spell the rows' keys exactly as the table does."
        )
    return found


def _state_codes(keys: pd.Index) -> pd.Index:
    parts = pd.Series(normalize_keys(keys)).str.split("|", expand=True)
    for i, names in parts.items():
        # A majority, since among countries GA is Gabon and not Georgia.
        if 2 * names.isin([*STATE_CODES, *STATE_CODES.values()]).sum() > (names.fillna("") != "").sum():
            parts[i] = names.replace(STATE_CODES)
    return pd.Index(reduce(add, [("|" + parts[i]).fillna("") for i in parts.columns[1:]], parts.get(0, [])))


def _without_geo_prefix(keys: pd.Index) -> pd.Index:
    return normalize_keys(normalize_keys(keys).str.replace(r"^\d{3}\w{2,4}us(\d+)$", r"\1", regex=True))


def _written_together(keys: pd.Index) -> pd.Index:
    parts = as_text(keys, "keys").to_pandas().str.split(re.escape(KEY_SEPARATOR), expand=True, regex=True)
    later = [pad_codes(parts[i].fillna("")) for i in parts.columns[1:]]
    return _without_geo_prefix(pd.Index(reduce(add, later, parts.get(0, []))))
