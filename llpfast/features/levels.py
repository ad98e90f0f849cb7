"""Choose the levels of each category that get a column."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from llpfast.features.cells import ISO_DATE, NUMERIC, read_levels, read_numbers
from llpfast.features.frame import Frame
from llpfast.features.survey import MIN_ROWS, SAMPLE_ROWS
from llpfast.text.counts import TermCounts, most_frequent
from llpfast.text.writers import Reduce

MAX_LEVELS = 100_000  # in one column
_CONTACT = r"[^\s@]@[^\s@]+\.[^\s@]|(\d[-\s./()]{0,3}){7}"
Digests = Sequence[Callable[[Frame], np.ndarray]]


def levels_of(frame: Frame, name: str) -> tuple[pa.Array, np.ndarray]:
    if (name, "levels") not in frame.cache:
        frame.cache[name, "levels"] = read_levels(frame.arrow(name), name)
    return frame.cache[name, "levels"]


def _count(names: list[str], frame: Frame) -> list[TermCounts]:
    counts = []
    for name in names:
        levels, positions = levels_of(frame, name)
        table = pa.table({"term": levels, "count": np.bincount(positions, minlength=len(levels))})
        counts.append(TermCounts(table.drop_null(), frame.n_rows))
    return counts


def _add_counts(parts: Iterable[list[TermCounts]]) -> list[TermCounts]:
    total: list[TermCounts] = []
    for part in filter(None, parts):
        columns = zip(total, part, strict=True) if total else zip(part)
        total = [TermCounts.merge(both, 20 * MAX_LEVELS) for both in columns]
    return total


def _common(counts: TermCounts) -> pa.Table:
    table = counts.table.filter(pc.greater_equal(counts.table["count"], MIN_ROWS))
    contact = pc.and_not(*(pc.match_substring_regex(table["term"], pattern) for pattern in (_CONTACT, ISO_DATE)))
    table = table.filter(pc.and_not(pc.less(table["count"], counts.n_documents), contact)).sort_by("term")
    return table.filter(most_frequent(table["count"].to_numpy(), MAX_LEVELS)) if len(table) > MAX_LEVELS else table


def _mixed(digests: np.ndarray, values: np.ndarray) -> np.ndarray:
    digests = digests + values
    return (digests ^ digests >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)


def _row_digests(kinds: dict[str, str], texts: Digests, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """Of each row's texts and numbers, and of the whole row."""
    own = sum((text(frame) for text in texts), np.zeros(frame.n_rows, np.uint64))
    for name in (name for name, kind in kinds.items() if kind.startswith(NUMERIC)):
        own = _mixed(own, read_numbers(frame.arrow(name), kinds[name], name).view(np.uint64))
    whole = own
    for levels, positions in (levels_of(frame, name) for name, kind in kinds.items() if kind == "category"):
        spellings = levels.fill_null("").to_numpy(zero_copy_only=False)
        whole = _mixed(whole, pd.util.hash_array(spellings, categorize=False)[positions])
    return own, whole.view(np.int64)


def _extremes(kinds: dict[str, str], texts: Digests, tables: dict[str, pa.Table], frame: Frame) -> tuple[Any, Any]:
    """The highest digest, and complement, of each level's rows; and (distinct rows, rows) in a sample."""
    (varied, digests), highest = _row_digests(kinds, texts, frame), []
    for name, table in tables.items():
        levels, positions = levels_of(frame, name)
        places = pc.index_in(levels, table["term"].combine_chunks()).fill_null(len(table)).to_numpy()[positions]
        own = np.full((2, len(table) + 1), np.iinfo(np.int64).min)
        np.maximum.at(own[0], places, digests)
        np.maximum.at(own[1], places, ~digests)
        highest.append(own[:, :-1])
    return np.hstack(highest), np.array([len(np.unique(varied[:SAMPLE_ROWS])), len(varied[:SAMPLE_ROWS])])


def _join_extremes(parts: Iterable[tuple[Any, Any]]) -> tuple[Any, Any]:
    highest, counts = np.iinfo(np.int64).min, 0
    for own_highest, own_counts in parts:
        highest, counts = np.maximum(highest, own_highest), counts + own_counts
    return highest, counts


def find_levels(kinds: dict[str, str], reduce: Reduce, texts: Digests) -> dict[str, tuple[list[str], np.ndarray]]:
    """For each category, its levels and the share of rows at each. The level "" is a missing cell.

    A level needs MIN_ROWS rows, and must not look like an e-mail address or a phone number. Where most rows differ
    in their texts or numbers, its rows must not all be copies of one.
    """
    names = [name for name, kind in kinds.items() if kind == "category"]
    if not names:
        return {}
    counts = dict(zip(names, reduce(_add_counts, partial(_count, names)), strict=True))
    tables = {name: _common(own) for name, own in counts.items()}
    highest, (n_distinct, n_sampled) = reduce(_join_extremes, partial(_extremes, kinds, texts, tables))
    shared = (highest[0] != ~highest[1]) | (2 * n_distinct < n_sampled)
    found, start = {}, 0
    for name, table in tables.items():
        kept, n_rows = table.filter(shared[start : start + len(table)]), counts[name].n_documents
        start += len(table)
        levels, sizes = kept["term"].to_pylist(), kept["count"].to_pylist()
        n_missing = n_rows - (pc.sum(counts[name].table["count"]).as_py() or 0)
        if levels and n_missing >= MIN_ROWS:
            levels, sizes = [*levels, ""], [*sizes, n_missing]
        if levels:
            found[name] = levels, np.array(sizes) / n_rows
    return found
