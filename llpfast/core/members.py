"""Which rows are in which bags, in the two orders that the bag kernels read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from llpfast.core.checks import MAX_ROWS


@dataclass(frozen=True)
class Members:
    """The (row, bag) pairs, listed bag by bag and row by row.

    Where pair i is row i, as `arrange_members` makes it for disjoint bags, `pair_rows` and `row_pairs` are None.
    """

    bag_starts: np.ndarray  # bag b owns pairs bag_starts[b]:bag_starts[b + 1]
    pair_rows: np.ndarray | None
    row_starts: np.ndarray  # row r owns row_bags[row_starts[r]:row_starts[r + 1]], and row_pairs likewise
    row_bags: np.ndarray
    row_pairs: np.ndarray | None

    @classmethod
    def of(cls, membership: Any) -> "Members":
        """The members of a CSR matrix of shape (rows, bags), with its rows as they stand."""
        places = np.arange(membership.nnz, dtype=np.int32)
        columns = _by_bag(membership.indptr, membership.indices, membership.shape[1], places)
        row_pairs = np.empty_like(places)
        row_pairs[columns.data] = places
        pair_rows, row_starts, row_bags = (
            np.ascontiguousarray(array, np.int32) for array in (columns.indices, membership.indptr, membership.indices)
        )
        return cls(columns.indptr.astype(np.int64), pair_rows, row_starts, row_bags, row_pairs)

    @property
    def n_bags(self) -> int:
        return len(self.bag_starts) - 1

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


def _by_bag(indptr: np.ndarray, bags: np.ndarray, n_bags: int, payload: np.ndarray) -> sparse.csc_array:
    return sparse.csr_array((payload, bags, indptr), (len(indptr) - 1, n_bags)).tocsc()


def arrange_members(membership: Any, all_rows: bool) -> tuple[np.ndarray, Members]:
    """An order of rows that keeps each bag together as far as overlap allows, and the members in that order.

    `membership` is canonical CSR. Rows in no bag come last if `all_rows`, and are left out otherwise.
    """
    n_pairs, n_bags = membership.nnz, membership.shape[1]
    if n_pairs > MAX_ROWS:
        raise ValueError(f"The bags have {n_pairs:,} members; one matrix may have {MAX_ROWS:,}. Use a feature store.")
    counts = np.diff(membership.indptr)
    if counts.max() <= 1:
        columns = _by_bag(membership.indptr, membership.indices, n_bags, np.empty(n_pairs, bool))
        rows = np.append(columns.indices, np.flatnonzero(counts == 0)) if all_rows else columns.indices
        row_starts = np.minimum(np.arange(len(rows) + 1, dtype=np.int32), n_pairs)
        row_bags = np.repeat(np.arange(n_bags, dtype=np.int32), np.diff(columns.indptr))
        return rows, Members(columns.indptr.astype(np.int64), None, row_starts, row_bags, None)
    first_bags = np.where(counts > 0, membership.indices.take(membership.indptr[:-1], mode="clip"), n_bags)
    columns = _by_bag(np.arange(len(counts) + 1), first_bags, n_bags + 1, np.empty(len(counts), bool))
    rows = columns.indices if all_rows else columns.indices[: columns.indptr[n_bags]]
    return rows, Members.of(membership[rows])
