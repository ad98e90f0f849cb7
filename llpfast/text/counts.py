"""Counts of terms that add up over chunks of rows, for corpora that do not fit in memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llpfast._tokenizer import Words
from llpfast.text.posts import read_posts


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
        total = _Total()
        n_documents = max_error = 0
        for part in parts:
            total.add(part.table)
            n_documents += part.n_documents
            max_error += part.max_error
            # Dropping terms only once as many again have come keeps the whole time linear.
            if len(total.terms) > 2 * max_terms:
                table, dropped = total.largest(max_terms)
                max_error += dropped
                total = _Total()
                total.add(table)
        table, dropped = total.largest(max_terms)
        return TermCounts(table, n_documents, max_error + dropped)


class _Total:
    """A running count for each term."""

    def __init__(self) -> None:
        self.terms = Words()
        self.counts = np.zeros(1, np.int64)

    def add(self, table: pa.Table) -> None:
        ids = self.terms.add_whole(read_posts(table["term"]))
        if len(self.terms) > len(self.counts):
            self.counts = np.pad(self.counts, (0, len(self.terms)))
        np.add.at(self.counts, ids, table["count"].to_numpy())

    def largest(self, n: int) -> tuple[pa.Table, int]:
        """A table of at most `n` terms, and the highest count left out of it."""
        counts = self.counts[1 : len(self.terms)]
        table = pa.table({"term": self.terms.to_arrow()[1:], "count": counts})
        if len(counts) <= n:
            return table, 0
        kept = most_frequent(counts, n)
        return table.filter(kept), int(counts[~kept].max())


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
