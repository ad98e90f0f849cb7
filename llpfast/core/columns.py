"""What a sparse matrix's columns have in common, and the fewer columns on which a fit takes the same steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from llpfast._columns import column_scales, count_columns, order_columns, row_scales
from llpfast.core.threads import map_ranges

# Followers get panels of their own, so that a fit can leave them out, if they are this share of the used columns.
MIN_FOLLOWERS = 0.1
# Scales that are further from 1 could overflow a float32 product.
MAX_SCALE = 1e6


@dataclass(frozen=True)
class ColumnOrder:
    """Columns roughly by falling frequency: `n_kept` of them, then the followers, then those that no row has.

    Of the columns that one row has to itself, as it has its rarest words, one is the leader and the rest follow it.
    """

    order: np.ndarray  # the layout's column i is column order[i]
    places: np.ndarray  # the inverse
    n_kept: int
    leaders: np.ndarray  # the place of each follower's


def find_order(X: Any, indptr: np.ndarray, rows: np.ndarray, n_threads: int) -> ColumnOrder | None:
    """The order for `X[rows]`; None if one of those rows names a column twice."""
    wanted = np.full(X.shape[0], len(rows) == X.shape[0], np.uint8)
    if len(rows) < X.shape[0]:
        wanted[rows] = 1
    # The tallies together take no more memory than the indices.
    n_parts = max(1, min(n_threads, X.nnz // (2 * X.shape[1])))
    tallies, indices = np.empty((n_parts, X.shape[1], 2), np.uint32), np.ascontiguousarray(X.indices)
    cuts = [*np.searchsorted(indptr, np.arange(n_parts) * X.nnz // n_parts), X.shape[0]]

    def count(part: int, _: int) -> bool:
        return count_columns(indices, indptr, wanted, cuts[part], cuts[part + 1], tallies[part])

    if any(map_ranges(count, n_parts, n_parts, n_parts)):
        return None
    order, places, n_kept, leaders = order_columns(tallies, X.shape[0])
    if len(leaders) <= MIN_FOLLOWERS * (n_kept + len(leaders)):
        n_kept, leaders = max(n_kept + len(leaders), 1), leaders[:0]
    return ColumnOrder(order, places, n_kept, leaders)


def rank_one(X: Any, indptr: np.ndarray, values: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Row and column scales whose products are the values to rounding, as in tf-idf; else None."""
    indices, tolerance = np.ascontiguousarray(X.indices), 16 * float(np.finfo(values.dtype).eps)

    def attempt(n_rows: int) -> tuple[np.ndarray, np.ndarray] | None:
        columns, rows = column_scales(indices, values, indptr[: n_rows + 1], X.shape[1]), np.empty(n_rows)
        fits = map_ranges(
            lambda start, stop: row_scales(indices, values, indptr[start:], columns, tolerance, rows[start:stop]),
            n_rows,
            n_threads,
            n_threads,
        )
        return (rows, columns) if all(fits) and _moderate(columns) else None

    # Other matrices fail on their first rows, at little cost.
    return attempt(X.shape[0] // 100) and attempt(X.shape[0])


def _moderate(scales: np.ndarray) -> bool:
    return 1 / MAX_SCALE < abs(scales).min() <= abs(scales).max() < MAX_SCALE


@dataclass(frozen=True)
class ColumnMap:
    """How a fit's columns stand for X's: column j's coefficient is `weights[j]` times that of the fit's `places[j]`.

    The map keeps lengths, and every gradient lies in its range. So from zero, under a penalty on length, L-BFGS-B
    takes the same steps on the fit's columns as on X's. None stands for the identity, and for weights of one.
    """

    order: np.ndarray | None = None  # one of X's columns for each of the fit's
    places: np.ndarray | None = None
    weights: np.ndarray | None = None

    def restrict(self, by_feature: Any) -> Any:
        return by_feature if self.order is None or by_feature is None else by_feature.take(self.order, axis=0)

    def expand(self, coefficients: np.ndarray) -> np.ndarray:
        """X's coefficients, as a new float64 array."""
        if self.places is not None:
            coefficients = coefficients.take(self.places, axis=0)
        return coefficients.astype(np.float64) if self.weights is None else coefficients * self.weights[:, None]

    def largest_weights(self) -> np.ndarray | None:
        """For each of the fit's columns; None if all are one."""
        if self.order is None or self.places is None or self.weights is None:
            return None
        largest = np.zeros(len(self.order))
        np.maximum.at(largest, self.places, abs(self.weights))
        return largest


def merge_columns(columns: ColumnOrder, values: np.ndarray | None) -> tuple[ColumnMap, np.ndarray | None] | None:
    """A map that drops unused columns and lets each leader stand for its followers, and the kept columns' factors.

    `values` has, by place, the one value of each leader and follower, up to a factor per row. None means ones.
    """
    n_kept, n_used, leaders = columns.n_kept, columns.n_kept + len(columns.leaders), columns.leaders
    places, weights, factors = np.arange(len(columns.order), dtype=np.int32), np.ones(len(columns.order)), None
    places[n_used:], weights[n_used:] = 0, 0
    if len(leaders):
        with np.errstate(all="ignore"):
            ratios = np.ones(len(leaders)) if values is None else values[n_kept:n_used] / values.take(leaders)
            factors = np.sqrt(1 + np.bincount(leaders, ratios**2, n_kept))
        if not _moderate(factors):
            return None
        places[n_kept:n_used], weights[:n_kept] = leaders, 1 / factors
        weights[n_kept:n_used] = ratios * weights.take(leaders)
    return ColumnMap(columns.order[:n_kept], places.take(columns.places), weights.take(columns.places)), factors
