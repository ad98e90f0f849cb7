"""From a table with a row for each key and class to one with a column for each class."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from llpfast.bags.keys import examples, normalize_keys
from llpfast.io.tables.columns import fold
from llpfast.io.tables.files import Note
from llpfast.io.tables.row_labels import CHOICE, MODE, RowLabels
from llpfast.io.tables.table import Table
from llpfast.io.tables.totals import TOTAL_ROW, stated_totals

# A key that lacks a class may have it under another name, if those names hold this much more of its count than usual.
MISFILED = 0.1
CATCH_ALL = r"(?i)others?|"


def classes_in(table: Table, column: str) -> pd.Series:
    """Each row's class, as it is first spelled."""
    spelled = table.text(column)
    codes = normalize_keys(spelled).factorize()[0]
    return spelled.take(np.unique(codes, return_index=True)[1][codes]).reset_index(drop=True)


def pivoted(
    rows: pd.DataFrame, keep: np.ndarray, labels: RowLabels, classes: Sequence[list[str]], total: str | None, note: Note
) -> Table:
    """One row for each key. `rows` has each of the table's rows' code, key, class, count and perhaps total."""
    used, table = [name for own in classes for name in own], labels.table.filter(keep)
    rows = rows.assign(used=rows["class"].isin(used), place=labels.places(rows["code"].to_numpy(), CHOICE, MODE))
    rows["count"] = rows["count"].mask(~rows["used"] & rows["class"].str.fullmatch(TOTAL_ROW).to_numpy(bool))
    totals = {total: stated_totals(labels, rows, keep, note)} if total else {}
    rows = rows[keep]
    firsts = ~rows["code"].duplicated().to_numpy()
    codes = rows["code"][firsts]
    cells = rows[rows["used"]].groupby(["code", "class"])["count"]
    sums = cells.sum().where(cells.count() == cells.size()).unstack(fill_value=0)
    sums = sums.reindex(index=codes, columns=used, fill_value=0).astype(float)
    doubtful = [code for own in filter(None, classes) for code in _lacking(rows, own, table.path, note)]
    columns = [pa.array(rows["key"][firsts]), *(own[codes].to_numpy() for own in totals.values()), *sums.to_numpy().T]
    data = pa.table(columns, names=[labels.key, *totals, *used])
    return replace(table.filter(firsts), data=data).filter(~codes.isin(doubtful))


def _lacking(rows: pd.DataFrame, names: list[str], path: object, note: Note) -> np.ndarray:
    """Note the keys and places that have no row for a class. Return the keys that may have it under another name."""
    name, is_class = "+".join(names), rows["class"].isin(names)
    in_key, in_place = (is_class.groupby(rows[by]).transform("any") for by in ("code", "place"))
    if in_place.all():
        return np.array([], int)
    counts, others = rows["count"].fillna(0).clip(0), pd.Index(rows["class"][~rows["used"]].unique())
    # A name that often stands beside the class is a rival, and no other name for it.
    rare = (in_key.groupby(rows["class"]).transform("mean") < 0.25) | rows["class"].str.fullmatch(CATCH_ALL).to_numpy(
        bool
    )
    suspect = (counts > 0) & ~rows["used"]
    sums = pd.DataFrame({"rare": counts * (rare & suspect), "all": counts}).groupby(rows["code"]).transform("sum")
    share = sums["rare"] / sums["all"].clip(1e-12)
    misfiled = ~in_key & rare & suspect & (share > MISFILED + share[in_key].median())
    alike = [other for other in others if any(fold(other).startswith(fold(own)[:3]) for own in names)]
    misfiled |= ~in_place & suspect & rows["class"].isin(alike) & ~in_place.groupby(rows["class"]).transform("any")
    left = rows["code"].isin(rows["code"][misfiled])
    if left.any():
        under, keys = counts[misfiled].groupby(rows["class"]).sum().nlargest().index, rows["key"][left].unique()
        note(
            f"{path}: keys left out for having no {name!r} row in some place, but much under {examples(under)}: "
            f"{len(keys):,} ({examples(keys)}). If that is the same class, write '{name}+{under[0]}' for {name!r} "
            "in `classes`."
        )
    # Where most places lack the class, they are no places: some label follows the class.
    lacks = ~left & (sums["all"] > 0) & ~(in_place if in_place.mean() >= 0.8 else in_key)
    for what, own in (("keys with", lacks & ~in_key), ("keys with a place that has", lacks & in_key)):
        if len(keys := rows["key"][own].unique()):
            note(f"{path}: {what} no {name!r} row, taken to have none: {len(keys):,} ({examples(keys)}).")
    return rows["code"][left].unique()
