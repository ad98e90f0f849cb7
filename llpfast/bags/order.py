"""Notice when X and the keys or labels have one pandas index in two orders."""

from typing import Any

import numpy as np
import pandas as pd

BY_POSITION = "To pair rows by position, pass keys.to_numpy()."
ADVICE = f"To pair rows by their labels, pass X.loc[keys.index]. {BY_POSITION}"


def index_of(rows: Any) -> pd.Index | None:
    """The pandas index that came with a column, a frame or `Bags`."""
    return rows.index if isinstance(rows, pd.Series | pd.DataFrame) else getattr(rows, "row_index", None)


def row_order(own: pd.Index | None, wanted: pd.Index | None) -> np.ndarray | None:
    """The positions in `own` of the labels of `wanted`; None unless they are the same labels in another order."""
    if own is None or wanted is None or len(own) != len(wanted) or own.nlevels != wanted.nlevels or own.equals(wanted):
        return None
    if not (wanted.isin(own).all() and own.isin(wanted).all()):
        return None
    # 0, 1, 2, ... may be the original labels, or what reset_index() left of labels that were in the other's order.
    if own.has_duplicates or any(index.equals(pd.RangeIndex(len(index))) for index in (own, wanted)):
        raise ValueError(
            "The rows and their keys or labels have one pandas index in two orders, and it may not identify the rows: "
            + (f"it has repeats. {BY_POSITION}" if own.has_duplicates else f"one side is numbered from 0. {ADVICE}")
        )
    return own.get_indexer(wanted)


def check_row_order(y: Any, X: Any) -> None:
    """Refuse what `align_rows` would reorder, for steps that cannot hand a reordered y on."""
    if row_order(index_of(y), index_of(X)) is not None:
        raise ValueError(f"The rows and their keys or labels have one pandas index in two orders. {ADVICE}")
