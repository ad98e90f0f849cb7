"""Columns that go with the rows: the subgroups that an answer is split by, and labels."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from llpfast.bags import match_classes
from llpfast.bags.keys import as_series, examples
from llpfast.bags.order import index_of, row_order

MAX_SUBGROUPS = 1000


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.9; got {level!r}.")


def check_subgroup_count(count: int) -> None:
    if count > MAX_SUBGROUPS:
        raise ValueError(
            f"`by` has at least {count:,} distinct values, and the limit is {MAX_SUBGROUPS:,} subgroups. "
            "Put numbers into ranges, or merge the rare values."
        )


def count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def column_for(X: Any, values: Any, name: str) -> pd.Series:
    """Return one value for each row of `X`, in its order. A string names a column of a data frame."""
    if isinstance(values, str) and hasattr(X, "columns"):
        names = list(X.column_names if isinstance(X, pa.Table) else X.columns)
        if values not in names:
            raise ValueError(f"{name} names the column {values!r}, but X has {examples(names)}.")
        values = X[values]
    column = as_series(values, name)
    if len(column) != count_rows(X):
        raise ValueError(f"There are {count_rows(X):,} rows, but {len(column):,} values of {name}.")
    order = row_order(index_of(values), index_of(X))
    return column if order is None else column.iloc[order]


def split_rows(X: Any, by: Any) -> tuple[np.ndarray, pd.Index]:
    """Return each row's subgroup, as a position among the sorted distinct values. Missing values make one."""
    codes, names = column_for(X, by, "by").factorize(sort=True, use_na_sentinel=False)
    check_subgroup_count(len(names))
    return codes, pd.Index(names, tupleize_cols=False)


def label_codes(X: Any, labels: Any, classes: np.ndarray) -> np.ndarray:
    """Return each label's position in `classes`, or -1 where it is missing or empty."""
    column = column_for(X, labels, "labels")
    codes = match_classes(column, classes)
    unknown = [label for label in column[codes < 0].dropna().unique().tolist() if label != ""]
    if unknown:
        raise ValueError(
            f"The labels have the classes {examples(unknown)}, but the model knows {examples(classes)}. "
            "Name them alike."
        )
    if not (codes >= 0).any():
        raise ValueError(f"None of the {len(codes):,} rows has a label.")
    return codes
