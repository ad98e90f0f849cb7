"""Which rows are in which bags, row by row and in the order that the bag kernels read.

Rows are cut into bands, whose scores stay in the cache. A band's (row, bag) pairs are sorted by bag and cut into
chunks, and a bag's pairs in one chunk are a segment. Each segment has a slot for its sums, so threads never meet.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from llpfast._layout import assign_slots
from llpfast.core.checks import MAX_ROWS
from llpfast.core.kernels import kernels
from llpfast.core.threads import map_ranges, resolve_threads

# Small inputs get shorter bands, so that threads have some to share.
MIN_BANDS = 16
MAX_BAND_CHUNKS = 32
ROW_BITS = 14  # of a row's place in its band


@dataclass(frozen=True)
class Members:
    """The pairs of one block. Rows that are in a bag come first."""

    n_bags: int
    n_bagged: int
    row_starts: np.ndarray  # row r is in row_bags[row_starts[r]:row_starts[r + 1]]
    row_bags: np.ndarray
    band_rows: int
    band_segments: np.ndarray  # each band's first segment, and the end
    segment_starts: np.ndarray  # each segment's first pair, and the end
    segment_bags: np.ndarray
    segment_slots: np.ndarray  # a bag's number for its first segment; later ones spill into slots past those
    spill_bags: np.ndarray
    pair_rows: np.ndarray | None  # within the band; None for disjoint bags, where pair i is row i

    @property
    def n_slots(self) -> int:
        return self.n_bags + len(self.spill_bags)

    def table(self, width: int, dtype: DTypeLike) -> np.ndarray:
        """A row for each slot. It is zeroed only if some bag has no segment to write it."""
        return (np.empty if self.n_slots == len(self.segment_bags) else np.zeros)((self.n_slots, width), dtype)

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.segment_bags, np.diff(self.segment_starts), self.n_bags)

    @cached_property
    def membership(self) -> sparse.csr_array:
        """Ones, of shape (rows, bags)."""
        ones = np.ones(len(self.row_bags), np.float32)
        return sparse.csr_array((ones, self.row_bags, self.row_starts), (len(self.row_starts) - 1, self.n_bags))

    def sum(self, row_values: np.ndarray) -> np.ndarray:
        """Each bag's sum of its rows' values, in float64."""
        return self.membership.T @ np.asarray(row_values, np.float64)

    def spread(self, bag_values: np.ndarray) -> np.ndarray:
        """Each row's sum of its bags' values."""
        return self.membership @ bag_values


def _by_bag(indptr: np.ndarray, bags: np.ndarray, n_bags: int) -> sparse.csc_array:
    return sparse.csr_array((np.empty(len(bags), bool), bags, indptr), (len(indptr) - 1, n_bags)).tocsc()


def _sort_bands(
    membership: Any, rows: np.ndarray, row_starts: np.ndarray, band_rows: int, n_threads: int
) -> np.ndarray:
    """The bags of the pairs row by row; then their bags and rows, with each band sorted by bag."""
    out = np.empty((3, membership.nnz), np.int32)
    key_type = np.uint32 if membership.shape[1] >> 32 - ROW_BITS == 0 else np.uint64

    def sort(start: int, stop: int) -> None:
        for first in range(start * band_rows, stop * band_rows, band_rows):
            own = rows[first : first + band_rows]
            starts = row_starts[first : first + len(own) + 1]
            row_bags, pair_bags, pair_rows = out[:, starts[0] : starts[-1]]
            places = np.repeat(np.arange(len(own)), np.diff(starts))
            offsets = membership.indptr.take(own) - starts[:-1]
            row_bags[:] = membership.indices.take(offsets.take(places) + np.arange(starts[0], starts[-1]))
            keys = row_bags.astype(key_type) << ROW_BITS | places.astype(key_type)
            keys.sort()
            pair_bags[:], pair_rows[:] = keys >> ROW_BITS, keys & (1 << ROW_BITS) - 1

    map_ranges(sort, -(-len(rows) // band_rows), n_threads, n_threads)
    return out


def arrange_members(membership: Any, all_rows: bool, n_threads: int | None = None) -> tuple[np.ndarray, Members]:
    """An order of rows that keeps each bag together as far as overlap allows, and the members in that order.

    `membership` is canonical CSR. Rows in no bag come last if `all_rows`, and are left out otherwise.
    """
    n_pairs, n_bags = membership.nnz, membership.shape[1]
    if n_pairs > MAX_ROWS:
        raise ValueError(f"The bags have {n_pairs:,} members; one matrix may have {MAX_ROWS:,}. Use a feature store.")
    counts = np.diff(membership.indptr)
    n_bagged = int(np.count_nonzero(counts))
    band_rows = kernels.chunk_pairs * min(1 + n_bagged // (MIN_BANDS * kernels.chunk_pairs), MAX_BAND_CHUNKS)
    if n_bagged == n_pairs:
        by_bag = _by_bag(membership.indptr, membership.indices, n_bags)
    else:
        first_bags = membership.indices.take(membership.indptr[:-1][counts > 0])
        by_bag = _by_bag(np.append(0, np.cumsum(counts > 0)).astype(first_bags.dtype), first_bags, n_bags)
    rows = np.append(by_bag.indices, np.flatnonzero(counts == 0)) if all_rows else by_bag.indices
    if n_bagged == n_pairs:
        row_starts = np.arange(len(rows) + 1, dtype=np.int32)
        row_starts[n_pairs:] = n_pairs
        row_bags = pair_bags = np.repeat(np.arange(n_bags, dtype=np.int32), np.diff(by_bag.indptr))
        pair_rows = None
    else:
        row_starts = np.zeros(len(rows) + 1, np.int32)
        np.cumsum(counts.take(rows), out=row_starts[1:])
        threads = resolve_threads(n_threads, 4 * n_pairs)
        row_bags, pair_bags, pair_rows = _sort_bands(membership, by_bag.indices, row_starts, band_rows, threads)

    band_starts = np.append(row_starts[:n_bagged:band_rows], n_pairs)
    cuts = np.ones(n_pairs + 1, bool)
    np.not_equal(pair_bags[1:], pair_bags[:-1], out=cuts[1:-1])
    for start, stop in pairwise(band_starts):
        cuts[start : stop : kernels.chunk_pairs] = True
    starts = np.flatnonzero(cuts).astype(np.int32)
    bags = pair_bags.take(starts[:-1])
    segments = np.searchsorted(starts, band_starts).astype(np.int32), starts, bags, *assign_slots(bags, n_bags)
    return rows, Members(n_bags, n_bagged, row_starts, row_bags, band_rows, *segments, pair_rows)
