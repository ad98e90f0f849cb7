"""From a table with a row for each key and class to one with a column for each class."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from llpfast.bags.keys import examples, normalize_keys
from llpfast.io.tables.added_rows import TOTAL_ROW, group_codes
from llpfast.io.tables.files import Note
from llpfast.io.tables.table import Table

# A key that lacks a class may have it under another name, if the unused names hold this much more of its count
# than is usual.
MISFILED = 0.1


def classes_in(table: Table, column: str) -> pd.Series:
    """Each row's class, as it is first spelled."""
    spelled = table.text(column)
    codes = normalize_keys(spelled).factorize()[0]
    return spelled.take(np.unique(codes, return_index=True)[1][codes]).reset_index(drop=True)


def pivoted(rows: pd.DataFrame, table: Table, key: str, used: Sequence[str], total: str | None, note: Note) -> Table:
    """One row for each key. `rows` has each of the table's rows' code, key, class, count and perhaps total."""
    rows = rows.assign(code=rows["code"].factorize()[0])
    firsts = ~rows["code"].duplicated().to_numpy()
    keys, is_used = rows["key"][firsts].to_numpy(), rows["class"].isin(used)
    cells = rows[is_used].groupby(["code", "class"])["count"]
    sums = cells.sum().where(cells.count() == cells.size()).unstack(fill_value=-np.inf)
    sums = sums.reindex(index=range(len(keys)), columns=list(used), fill_value=-np.inf).astype(float)
    absent = np.isneginf(sums.to_numpy())

    others = rows[~is_used & ~rows["class"].str.fullmatch(TOTAL_ROW)]
    counts = [np.bincount(own["code"], own["count"].fillna(0), len(keys)) for own in (others, rows[is_used])]
    share, complete = counts[0] / np.maximum(sum(counts), 1e-12), ~absent.any(axis=1)
    doubtful = ~complete & (share > MISFILED + (np.median(share[complete]) if complete.any() else 0))
    for name, lacks in zip(used, absent.T, strict=True):
        if (zero := lacks & ~doubtful & (sum(counts) > 0)).any():
            note(
                f"{table.path}: keys with no {name!r} row, taken to have none: {zero.sum():,} ({examples(keys[zero])})."
            )
        if (left := lacks & doubtful).any():
            under = others[left[others["code"]]].sort_values("count", ascending=False)["class"].unique()
            note(
                f"{table.path}: keys left out for having no {name!r} row, but much under {examples(under)}: "
                f"{left.sum():,} ({examples(keys[left])}). If that is the same class, write "
                f"'{name}+{under[0]}' for {name!r} in `classes`."
            )
    columns = {key: pa.array(rows["key"][firsts])}
    if total:
        columns[total] = _totals(rows, is_used)
    values = np.where(absent, 0, sums).T
    data = pa.table([*columns.values(), *values], names=[*columns, *used])
    return replace(table.filter(firsts), data=data).filter(~doubtful)


def _totals(rows: pd.DataFrame, is_used: pd.Series) -> np.ndarray:
    """Each key's total. One that rows repeat counts once, unless their counts show that several places have it."""
    rows = rows.assign(count=rows["count"].mask(rows["class"].str.fullmatch(TOTAL_ROW).to_numpy(bool)))
    rows["same"] = group_codes(rows["code"].to_numpy(), rows["total"].to_numpy())
    same = rows.groupby("same").agg({"code": "first", "total": "first", "count": "sum"})
    most = rows[is_used].groupby(["same", "class"]).size().groupby("same").max().reindex(same.index, fill_value=1)
    # Counts may fall short of the total by minor parties, or pass it by spoilt ballots.
    places = np.floor(same["count"] / same["total"] + 0.7).fillna(1).clip(1, most)
    return (same["total"] * places).groupby(same["code"]).sum(min_count=1).to_numpy()
