"""From a table with a row for each key and class to one with a column for each class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from llpfast.bags.checks import MAX_CLASSES
from llpfast.bags.keys import examples, normalize_keys
from llpfast.io.tables.added_rows import AddedRows
from llpfast.io.tables.class_columns import SHARE_NAME, SIGNS, ClassColumns, read_amounts, units_in
from llpfast.io.tables.class_names import Classes, columns_of_classes
from llpfast.io.tables.columns import find_column, fold, has_column, listing
from llpfast.io.tables.files import Note
from llpfast.io.tables.row_labels import CHOICE, MODE, RowLabels, first_rows, group_codes
from llpfast.io.tables.table import Table
from llpfast.io.tables.table_keys import has_key, key_codes
from llpfast.io.tables.totals import TOTAL_ROW, counted_twice, stated_totals

# A key that lacks a class may have it under another name, if those names hold this much more of its count than usual.
MISFILED = 0.1
CATCH_ALL = r"(?i)others?|"


@dataclass(frozen=True)
class LongTable:
    """How to read a table whose column `named` has the class, and `counted` its number. See `Proportions`."""

    named: str
    counted: str
    classes: Classes | None
    total: str | None
    out_of: float | None
    adding: AddedRows

    def read(self, table: Table, key: str, note: Note) -> tuple[ClassColumns, dict[str, str]]:
        """The classes' columns, and why any keys were refused."""
        counted = self.counted
        table = table.filter(has_key(table, key, ~np.isnan(read_amounts(table, counted, [counted])), note))
        rows = pd.DataFrame({"key": table.ids(key), "class": _classes_in(table, self.named)})
        rows["code"], rows["count"] = key_codes(rows["key"], table, note), read_amounts(table, counted, [counted])
        classes, total_class = self._classes(rows, table)
        if total := None if total_class else self.total:
            rows["total"] = read_amounts(table, total, [total])
        wanted = [*classes.values(), total_class]
        rows["used"] = rows["class"].isin([name for own in wanted for name in own])
        groups = group_codes(rows["code"], rows["class"])
        labels = RowLabels(table, key, groups, [self.named, counted, *filter(None, [total])])

        counts, signs = rows["count"].to_numpy(), bool(table.text(counted).str.contains("%").any())
        small = np.nanmax(counts) <= 100
        called_shares = signs or bool(small and SHARE_NAME.search(counted))
        shares = called_shares or (small and np.nansum(counts % 1) > 0 and not self.adding.sum_over)
        keep = ~counted_twice(labels, counts[:, None], note) if self.adding.add else np.ones(len(rows), bool)
        refused = self.adding.refused(labels, keep & rows["used"], [counted] if shares else [], called_shares, note)
        keep &= ~rows["code"].isin(rows["code"][rows["key"].isin(refused)]).to_numpy()
        if self.adding.add:
            keep &= ~_beside_gaps(rows, keep, labels, note)
        if not (all(classes.values()) or self.total or self.out_of or shares or rows["used"].all()):
            sums = rows["count"][keep].groupby(rows["code"]).sum()
            if not sums[sums > 0].between(98, 102).all():
                raise ValueError(
                    f"{table.path}: {counted!r} holds counts, so the rest needs `total`; or name its classes, as in "
                    f"other=A+B in `classes`. They are {listing(rows['class'].unique().tolist())}."
                )
        heading = f"{counted} {units_in(table)}" + SIGNS * signs
        wide = _pivoted(rows, keep, labels, wanted, total, note)
        return ClassColumns.read(wide, classes, self.total, not self.classes, heading), refused

    def _classes(self, rows: pd.DataFrame, table: Table) -> tuple[dict[str, list[str]], list[str]]:
        """The names that add up to each class, and the one that is the total, if `total` is no column."""
        names = rows["class"].unique().tolist()
        is_class = self.total and self.total not in table and has_column(names, self.total)
        if self.total and not is_class and table.name(self.total) == table.name(self.counted):
            raise ValueError(
                f"{self.counted!r} holds every class's counts, so it is no `total`. Name a column of totals there, or "
                f"the one of {listing(names)} that is the total."
            )
        if self.classes or self.total:
            classes = columns_of_classes(self.classes or {}, names, self.total, f"{self.named!r} in {table.path}")
            return classes, [names[find_column(names, str(self.total), table.path)]] if is_class else []
        if len(names) > MAX_CLASSES:
            raise ValueError(
                f"`pivot` takes the column of classes first, but {self.named!r} has {len(names):,} values."
            )
        return {name: [name] for name in rows["class"][rows["count"].notna()].unique()}, []


def _beside_gaps(rows: pd.DataFrame, keep: np.ndarray, labels: RowLabels, note: Note) -> np.ndarray:
    """Mark the rows of places in which a class lacks its number. Adding the other classes alone would tilt the key."""
    gaps = keep & (rows["used"] & rows["count"].isna()).to_numpy()
    if not gaps.any():
        return gaps
    places, used = labels.places(rows["code"].to_numpy(), CHOICE), rows["class"].where(rows["used"])
    whole = used.groupby(places).transform("nunique").to_numpy() == used.nunique()
    if (lost := keep & whole & np.isin(places, places[gaps])).any():
        note(
            f"Rows left out because a class beside them lacks its number, as at "
            f"{labels.table.where((lost & gaps).argmax())}: {lost.sum():,}, of {examples(rows['key'][lost].unique())}."
        )
    return lost


def _classes_in(table: Table, column: str) -> pd.Series:
    """Each row's class, as it is first spelled."""
    spelled = table.text(column)
    codes = normalize_keys(spelled).factorize()[0]
    return spelled.take(first_rows(codes)).reset_index(drop=True)


def _pivoted(
    rows: pd.DataFrame, keep: np.ndarray, labels: RowLabels, classes: Sequence[list[str]], total: str | None, note: Note
) -> Table:
    """One row for each key. `rows` has each of the table's rows' code, key, class, count, use and perhaps total."""
    used, table = [name for own in classes for name in own], labels.table.filter(keep)
    rows = rows.assign(place=labels.places(rows["code"].to_numpy(), CHOICE, MODE))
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
