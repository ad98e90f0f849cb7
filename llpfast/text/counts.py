"""Counts of terms that add up over chunks of rows, for corpora that do not fit in memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_SCHEMA = pa.schema({"term": pa.large_string(), "count": pa.int64()})


@dataclass(frozen=True)
class TermCounts:
    """How many rows use each term: what `TextFeatures.count_terms` gives and `fit_counts` takes.

    Attributes
    ----------
    table : pyarrow.Table
        Columns "term" and "count", a row for each distinct term.
    n_documents : int
        The number of rows counted.
    max_error : int
        No count is too low by more than this, and no absent term is in more rows. It is 0 unless `merge`
        had to drop terms.
    """

    table: pa.Table
    n_documents: int
    max_error: int = 0

    @staticmethod
    def merge(parts: Iterable["TermCounts"], max_terms: int = 5_000_000) -> "TermCounts":
        """Add up the counts of disjoint chunks of rows.

        Parameters
        ----------
        parts : iterable of TermCounts
            Read one at a time, so a generator keeps memory bounded. Results of `merge` may be merged again.
        max_terms : int, default=5_000_000
            Past this many distinct terms the rarest are dropped. Twice as many, and one part, are in
            memory at once.

        Returns
        -------
        TermCounts
            Exact if the parts hold at most `max_terms` distinct terms; otherwise see `max_error`.
        """
        if not isinstance(max_terms, Integral) or max_terms < 1:
            raise ValueError(f"max_terms must be a positive integer; got {max_terms!r}.")
        total = TermCounts(_SCHEMA.empty_table(), 0)
        waiting: list[TermCounts] = []
        n_waiting = 0
        for part in parts:
            waiting.append(part)
            n_waiting += len(part.table)
            # Adding only once as much waits as is held keeps the whole time linear.
            if n_waiting >= len(total.table):
                total, waiting, n_waiting = _add([total, *waiting], max_terms), [], 0
        return _add([total, *waiting], max_terms) if waiting else total


def _add(parts: list[TermCounts], max_terms: int) -> TermCounts:
    stacked = pa.concat_tables(part.table for part in parts)
    sums = stacked.group_by("term", use_threads=False).aggregate([("count", "sum")])
    table = pa.table([sums["term"], sums["count_sum"]], schema=_SCHEMA)
    max_error = sum(part.max_error for part in parts)
    if len(table) > max_terms:
        counts = table["count"].to_numpy()
        kept = most_frequent(counts, max_terms)
        max_error += int(counts[~kept].max())
        table = table.filter(kept)
    return TermCounts(table, sum(part.n_documents for part in parts), max_error)


def most_frequent(counts: np.ndarray, n: int) -> np.ndarray:
    """A mask of the `n` largest of at least `n` counts; ties go to the earliest."""
    threshold = np.partition(counts, -n)[-n]
    kept = counts > threshold
    kept[np.flatnonzero(counts == threshold)[: n - kept.sum()]] = True
    return kept


def in_column_order(table: pa.Table) -> pa.Table:
    """Terms of fewer tokens first, then by code point."""
    keys = pa.table({"spaces": pc.count_substring(table["term"], " "), "term": table["term"]})
    return table.take(pc.sort_indices(keys, [("spaces", "ascending"), ("term", "ascending")]))
