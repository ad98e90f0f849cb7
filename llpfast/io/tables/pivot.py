"""From a table with a row for each key and class to one with a column for each class."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from llpfast.bags.keys import examples, normalize_keys
from llpfast.io.tables.files import Note
from llpfast.io.tables.row_labels import CHOICE, MODE, RowLabels, group_codes
from llpfast.io.tables.table import Table
from llpfast.io.tables.totals import TOTAL_ROW

# A place that lacks a class may have it under another name, if the unused names hold this much more of its count
# than is usual.
MISFILED = 0.1
# A key bears such places up to this share of its count.
BEARABLE = 0.01


def classes_in(table: Table, column: str) -> pd.Series:
    """Each row's class, as it is first spelled."""
    spelled = table.text(column)
    codes = normalize_keys(spelled).factorize()[0]
    return spelled.take(np.unique(codes, return_index=True)[1][codes]).reset_index(drop=True)


def pivoted(
    rows: pd.DataFrame, keep: np.ndarray, labels: RowLabels, used: Sequence[str], total: str | None, note: Note
) -> Table:
    """One row for each key. `rows` has each of the table's rows' code, key, class, count and perhaps total."""
    codes, table, key = rows["code"].to_numpy(), labels.table.filter(keep), labels.key
    rows = rows.assign(place=labels.places(codes, CHOICE, MODE), part=labels.sets(codes, labels.named(CHOICE, MODE)))
    rows = rows[keep].assign(code=pd.factorize(codes[keep])[0]).reset_index(drop=True)
    firsts = ~rows["code"].duplicated().to_numpy()
    keys, is_used = rows["key"][firsts].to_numpy(), rows["class"].isin(used)
    cells = rows[is_used].groupby(["code", "class"])["count"]
    sums = cells.sum().where(cells.count() == cells.size()).unstack(fill_value=-np.inf)
    sums = sums.reindex(index=range(len(keys)), columns=list(used), fill_value=-np.inf).astype(float)
    absent = np.isneginf(sums.to_numpy())

    rows["other"] = rows["count"].where(~is_used & ~rows["class"].str.fullmatch(TOTAL_ROW), 0).fillna(0)
    rows["all"] = rows["other"] + rows["count"].where(is_used, 0).fillna(0)
    counts, doubtful = np.bincount(rows["code"], rows["all"]), np.zeros(len(keys), bool)
    for name in used:
        misfiled = _misfiled(rows, name, "code") | _misfiled(rows, name, "place")
        left = np.bincount(rows["code"], rows["other"] * misfiled) > BEARABLE * counts.clip(0)
        if left.any():
            under = (
                rows[misfiled & left[rows["code"]] & (rows["other"] > 0)].sort_values("other")["class"][::-1].unique()
            )
            note(
                f"{table.path}: keys left out for a place with no {name!r} row, but much under {examples(under)}: "
                f"{left.sum():,} ({examples(keys[left])}). If that is the same class, write "
                f"'{name}+{under[0]}' for {name!r} in `classes`."
            )
        doubtful |= left
    for name, lacks in zip(used, absent.T, strict=True):
        if (zero := lacks & ~doubtful & (counts > 0)).any():
            note(
                f"{table.path}: keys with no {name!r} row, taken to have none: {zero.sum():,} ({examples(keys[zero])})."
            )
    columns = {key: pa.array(rows["key"][firsts])}
    if total:
        columns[total] = _totals(rows, is_used)
    values = np.where(absent, 0, sums).T
    data = pa.table([*columns.values(), *values], names=[*columns, *used])
    return replace(table.filter(firsts), data=data).filter(~doubtful)


def _misfiled(rows: pd.DataFrame, name: str, by: str) -> np.ndarray:
    """Mark the rows of the keys or places that lack a class, and have unusually much under unused names."""
    rows = rows.assign(has=(rows["class"] == name).astype(bool).groupby(rows[by]).transform("any"))
    if by == "place":  # a rival that often stands beside the class is unopposed there, and no other name for it
        rows["other"] *= rows.groupby("class")["has"].transform("mean") < 0.25
    sums = rows.groupby(by)[["other", "all", "has"]].sum()
    share, has = sums["other"] / sums["all"].clip(1e-12), sums["has"] > 0
    # Where most places lack the class, they are no places: some label follows the class.
    if not has.any() or (by == "place" and has.mean() < 0.6):
        return np.zeros(len(rows), bool)
    return (~has & (share > MISFILED + share[has].median()))[rows[by]].to_numpy()


def _totals(rows: pd.DataFrame, is_used: pd.Series) -> np.ndarray:
    """Each key's total. One that rows repeat counts once, unless their counts show that several places have it."""
    rows = rows.assign(count=rows["count"].mask(rows["class"].str.fullmatch(TOTAL_ROW).to_numpy(bool)))
    rows["same"] = group_codes(rows["code"].to_numpy(), rows["total"].to_numpy())
    same = rows.groupby("same").agg({"code": "first", "total": "first", "count": "sum"})
    own = rows[is_used]
    alike, apart = own.groupby(["same", "class", "part"]).size(), own.groupby(["same", "class"])["place"].nunique()
    most = np.maximum(alike.groupby("same").max(), apart.groupby("same").max()).reindex(same.index, fill_value=1)
    # Counts may fall short of the total by minor parties, or pass it by spoilt ballots.
    places = np.floor(same["count"] / same["total"] + 0.7).fillna(1).clip(1, most)
    return (same["total"] * places).groupby(same["code"]).sum(min_count=1).to_numpy()
