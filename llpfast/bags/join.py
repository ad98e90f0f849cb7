"""Turn (row, key) pairs and a table's keys into a membership matrix and its report."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from llpfast.bags.checks import as_table, check_rows, membership_from_pairs
from llpfast.bags.keys import JoinReport, JoinWarning, as_series, examples, match_keys
from llpfast.core.checks import MAX_ROWS


def join_pairs(
    rows: Any, keys: Any, table_keys: pd.Index, n_rows: int, min_size: int, source: str
) -> tuple[sparse.csr_array, np.ndarray, JoinReport]:
    """Return the membership, the table's position of each of its columns, and the report."""
    for name, value in (("n_rows", n_rows), ("min_size", min_size)):
        if not isinstance(value, Integral):
            raise TypeError(f"{name} must be an integer, got {value!r}.")
        if not 1 <= value <= MAX_ROWS:
            raise ValueError(f"{name} == {value}, must be >= 1 and <= {MAX_ROWS}.")
    rows, keys = check_rows(rows, n_rows), as_series(keys, "keys")
    if len(rows) != len(keys):
        raise ValueError(f"rows has length {len(rows)} and keys {len(keys)}: give one key for each pair.")
    match = match_keys(keys, table_keys)
    found = match.positions >= 0
    if not found.any():
        raise ValueError(
            f"No key matches: the rows have {examples(match.unmatched_keys) or 'none'} and the table has "
            f"{examples(table_keys) or 'none'}. Give the rows and the proportions the same kind of key."
        )
    membership = membership_from_pairs(rows[found], match.positions[found], (n_rows, len(table_keys)))
    sizes = np.bincount(membership.indices, minlength=len(table_keys))
    kept = np.flatnonzero(sizes >= min_size)
    if not len(kept):
        raise ValueError(f"No bag has {min_size} rows; the largest has {sizes.max()}. Lower `min_size`.")
    membership = membership[:, kept]
    report = JoinReport(
        source=source,
        n_rows=n_rows,
        n_matched_rows=int(np.count_nonzero(np.diff(membership.indptr))),
        n_bags=len(kept),
        n_missing=match.n_missing,
        unmatched_keys=match.unmatched_keys,
        unmatched_counts=match.unmatched_counts,
        unused_keys=np.asarray(table_keys[sizes == 0]),
        small_keys=np.asarray(table_keys[(sizes > 0) & (sizes < min_size)]),
        merged_keys=match.merged_keys,
    )
    return membership, kept, report


def warn_of_problems(report: JoinReport) -> None:
    if report.problems:
        warnings.warn(str(report), JoinWarning, stacklevel=3)


def look_up(values: Any, keys: pd.Index, name: str) -> pd.Series | pd.DataFrame | None:
    """Take the entries of a second table, such as weights, for the given keys."""
    if values is None:
        return None
    table = as_table(values, name)
    positions = match_keys(keys, table.index).positions
    if (positions < 0).any():
        raise ValueError(f"{name} lacks the keys {examples(keys[positions < 0])}. Give one for every bag.")
    return table.iloc[positions]
