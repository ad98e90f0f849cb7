"""Which rows are in which bags, row by row and in the order that the bag kernels read.

Rows are cut into bands, whose scores stay in the cache. A band's (row, bag) pairs are sorted by bag and cut into
chunks, and a bag's pairs in one chunk are a segment. Each segment has a slot for its sums, so threads never meet.

Rows that must stay where they are may be scattered, with a bag's rows far apart. Each pair is then a segment, and
adds into its bag's row of a table. Each run of bands has its own table, however many threads there are.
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
# Rows count as scattered if more than this share of the pairs return to an earlier bag.
MAX_RETURNS = 1 / 8
MAX_TABLES = 16
PAIRS_PER_SLOT = 32  # pay for clearing and merging a further table

Segments = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Members:
    """The pairs of one block."""

    n_bags: int
    n_bagged: int  # no later row is in a bag
    row_starts: np.ndarray  # row r is in row_bags[row_starts[r]:row_starts[r + 1]]
    row_bags: np.ndarray
    band_rows: int
    band_segments: np.ndarray  # each band's first segment, and the end
    segment_starts: np.ndarray  # each segment's first pair, and the end
    segment_bags: np.ndarray
    segment_slots: np.ndarray  # a bag's number for its first segment; later ones spill into slots past those
    spill_bags: np.ndarray
    pair_rows: np.ndarray | None  # within the band; None where pair i is row i
    n_tables: int = 0  # 0 unless the rows are scattered

    @property
    def n_slots(self) -> int:
        return self.n_bags + len(self.spill_bags)

    def table(self, width: int, dtype: DTypeLike) -> np.ndarray:
        """A row for each slot. It is zeroed only if the kernels would leave some unwritten."""
        written = self.n_tables or self.n_slots == len(self.segment_bags)
        return (np.empty if written else np.zeros)((self.n_slots, width), dtype)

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


def _count_bags(membership: Any) -> np.ndarray:
    if (n_pairs := membership.nnz) > MAX_ROWS:
        raise ValueError(f"The bags have {n_pairs:,} members; one matrix may have {MAX_ROWS:,}. Use a feature store.")
    return np.diff(membership.indptr)


def _band_rows(n_rows: int) -> int:
    return kernels.chunk_pairs * min(1 + n_rows // (MIN_BANDS * kernels.chunk_pairs), MAX_BAND_CHUNKS)


def _segments(pair_bags: np.ndarray, band_starts: np.ndarray, n_bags: int) -> Segments:
    """The fields from `band_segments` to `spill_bags`, given each band's first pair and the end."""
    cuts = np.ones(len(pair_bags) + 1, bool)
    np.not_equal(pair_bags[1:], pair_bags[:-1], out=cuts[1:-1])
    for start, stop in pairwise(band_starts):
        cuts[start : stop : kernels.chunk_pairs] = True
    starts = np.flatnonzero(cuts).astype(np.int32)
    bags = pair_bags.take(starts[:-1])
    return np.searchsorted(starts, band_starts).astype(np.int32), starts, bags, *assign_slots(bags, n_bags)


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
    counts = _count_bags(membership)
    n_bagged = int(np.count_nonzero(counts))
    band_rows = _band_rows(n_bagged)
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
    segments = _segments(pair_bags, np.append(row_starts[:n_bagged:band_rows], n_pairs), n_bags)
    return rows, Members(n_bags, n_bagged, row_starts, row_bags, band_rows, *segments, pair_rows)


def members_in_place(membership: Any) -> Members:
    """The members of rows that keep their order, for a model without parameters by bag. `membership` is CSR."""
    (n_rows, n_bags), n_pairs, counts = membership.shape, membership.nnz, _count_bags(membership)
    row_starts, bags = (own.astype(np.int32) for own in (membership.indptr, membership.indices))
    band_rows, n_tables = _band_rows(n_rows), 0
    band_starts = np.append(row_starts[:n_rows:band_rows], row_starts[-1])
    pair_rows = None if (counts == 1).all() else np.repeat(np.arange(n_rows, dtype=np.int32) % band_rows, counts)
    if np.count_nonzero(bags[1:] != bags[:-1]) - n_bags <= MAX_RETURNS * n_pairs:
        segments = _segments(bags, band_starts, n_bags)
    else:
        n_tables = min(2 << (n_pairs // (4 * PAIRS_PER_SLOT * n_bags)).bit_length(), MAX_TABLES)
        spill_bags = np.tile(np.arange(n_bags, dtype=np.int32), n_tables - 1)
        segments = band_starts, np.arange(n_pairs + 1, dtype=np.int32), bags, bags, spill_bags
    return Members(n_bags, n_rows, row_starts, bags, band_rows, *segments, pair_rows, n_tables)
