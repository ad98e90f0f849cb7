"""Totals among the rows that are added, each of which must count once."""

import numpy as np
import pandas as pd

from llpfast.io.tables.files import Note
from llpfast.io.tables.row_labels import CHOICE, MODE, RowLabels, first_rows, group_codes

TOTAL_ROW = (
    r"(?i)(grand |sub|county |state )?totals?( votes( cast)?)?:?|all( ages| races| persons)?|both sexes|"
    r"insgesamt|ensemble|totale|totaal|_t"
)
BLANK = ["", "na", "n/a"]
# A label that is not called a total is one if its rows add up to so many digits, too many for chance.
DIGITS = 3


def counted_twice(labels: RowLabels, amounts: np.ndarray, note: Note) -> np.ndarray:
    """Where a group has both a total and its parts, mark one of the two. `amounts` has a column for each class."""
    amounts, twice = np.nan_to_num(amounts), np.zeros(len(amounts), bool)
    for name, codes in labels.codes.items():
        left = amounts * ~twice[:, None]
        others = [other for other in labels.codes if other != name]
        # Labels that tell this one, such as a row's id, would leave a total no siblings.
        coarser = [other for other in others if (codes != codes[first_rows(labels.codes[other])]).any()]
        siblings = labels.sets(labels.groups, coarser)
        text, is_mode = labels.text(name), name in labels.named(MODE)
        is_total = text.str.fullmatch(TOTAL_ROW).to_numpy(bool)
        every_mode = text.isin(BLANK if is_mode else []).to_numpy()
        is_total = is_total | _covers_siblings(codes, every_mode, siblings, left)
        if not is_total.any():
            continue
        sums, before = left.sum(axis=1), twice.sum()
        is_total &= sums > 0
        twice |= _beside_total(is_total, sums, codes, labels.sets(labels.groups, others))
        # A total may differ from its parts in other labels too. A mode's total is that of its own place alone.
        if not is_mode:
            for sets in (siblings, labels.groups):
                total, parts = (np.bincount(sets, sums * ~twice * own)[sets] for own in (is_total, ~is_total))
                twice |= is_total & np.isclose(total, parts, rtol=0.001)
            if (np.bincount(siblings, is_total) == 1).all():
                twice |= _beside_total(is_total & ~twice, sums * ~twice, codes, siblings)
        if twice.sum() > before:
            note(
                f"{labels.table.path}: {name!r} has both totals and their parts. Rows left out so that each "
                f"counts once: {twice.sum() - before:,}."
            )
    return twice


def _covers_siblings(codes: np.ndarray, blank: np.ndarray, siblings: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Mark the labels whose rows are the sum of their siblings. A `blank` mode may be more, if some are missing."""
    rest = np.column_stack([np.bincount(siblings, own)[siblings] for own in amounts.T]) - amounts
    filled = amounts.any(axis=1)
    tested = filled & (np.bincount(siblings, filled)[siblings] > np.where(blank, 1, 2))
    covers = tested & (np.isclose(amounts, rest, rtol=1e-6) | (blank[:, None] & (amounts > rest))).all(axis=1)
    digits = np.bincount(codes, covers * np.log10(amounts.clip(1)).sum(axis=1))
    n_covers = np.bincount(codes, covers)
    beyond_chance = (digits > DIGITS) & (n_covers * amounts.shape[1] > 1)
    return (beyond_chance & (n_covers >= 0.9 * np.bincount(codes, tested)))[codes]


def _beside_total(is_total: np.ndarray, sums: np.ndarray, codes: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """In each set, the rows beside its total; or the total itself, if one of them is larger."""
    label = pd.Series(np.where(is_total, codes, -1)).groupby(sets).transform("max").to_numpy()
    chosen = is_total & (codes == label)  # "Total" beside "Total votes" is one total
    total, parts = (np.bincount(sets, sums * own)[sets] for own in (chosen, ~chosen))
    largest = pd.Series(sums * ~is_total).groupby(sets).transform("max").to_numpy()
    return (total > 0) & (parts > 0) & (chosen == (total < largest))


def stated_totals(labels: RowLabels, rows: pd.DataFrame, keep: np.ndarray, note: Note) -> pd.Series:
    """Each key's total, by `code`. A `total` that rows repeat counts once for each place that has it.

    `count` is a row's number, and `used` says whether its class is one that the user named.
    """
    codes, parts = rows["code"].to_numpy(), labels.named(CHOICE, MODE)
    for name in labels.named(CHOICE):  # a line such as "Total votes cast" is no candidate
        rows = rows.assign(count=rows["count"].mask(labels.text(name).str.fullmatch(TOTAL_ROW).to_numpy(bool)))
    rows = rows.assign(
        same=group_codes(codes, rows["total"].to_numpy()),
        group=labels.groups,
        place=labels.places(codes, CHOICE, MODE),
        part=labels.sets(codes, parts),
        named=rows["count"] * rows["used"],
    )[keep]
    same = rows.groupby("same").agg({"code": "first", "total": "first", "count": "sum", "named": "sum"})

    def most(counts: pd.Series) -> pd.Series:
        return counts.groupby("same").max().reindex(same.index, fill_value=1)

    used = rows[rows["used"]]
    n_rows = most(used.groupby(["same", "group"]).size())
    by_labels = np.maximum(
        most(used.groupby(["same", "group", "part"]).size()), most(used.groupby(["same", "group"])["place"].nunique())
    )
    by_counts = (same["count"] / same["total"]).fillna(1)
    whole = by_counts.round().clip(1)
    if (rows["count"] == rows["total"]).all():
        n_places = rows.groupby("same").size()  # a row for each respondent
    elif not rows["used"].all() and (by_counts / whole).between(0.85, 1.05).mean() >= 0.8:
        n_places = whole.clip(upper=np.maximum(by_labels, rows.groupby("same")["place"].nunique()))
    elif (same["named"] > 1.05 * by_labels * same["total"]).mean() > 0.1:
        n_places = n_rows
    elif (by_labels > 1).mean() >= 0.8 and same["total"].nunique() > max(2, len(same) / 2) and by_counts.max() <= 1.05:
        n_places = 1  # so many unequal totals are not repeated by chance
    else:
        n_places = by_labels
    if n_repeats := int((n_rows - n_places).clip(0).sum()):
        note(f"{labels.table.path}: rows that repeat their place's total, which counts once: {n_repeats:,}.")
    return (same["total"] * n_places).groupby(same["code"]).sum(min_count=1)
