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
        is_total = labels.text(name).str.fullmatch(TOTAL_ROW).to_numpy(bool)
        is_total = is_total | _covers_siblings(codes, labels.text(name).isin(BLANK).to_numpy(), siblings, left)
        if not is_total.any():
            continue
        sums, before = left.sum(axis=1), twice.sum()
        is_total &= sums > 0
        twice |= _beside_total(is_total, sums, codes, labels.sets(labels.groups, others))
        # A total may differ from its parts in other labels too. A mode's total is that of its own place alone.
        if name not in labels.named(MODE):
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
    """Mark the labels whose rows are the sum of their siblings. A blank one may be more: parts may be missing."""
    rest = np.column_stack([np.bincount(siblings, own)[siblings] for own in amounts.T]) - amounts
    filled = amounts.any(axis=1)
    tested = filled & (np.bincount(siblings, filled)[siblings] > np.where(blank, 1, 2))
    covers = tested & (np.isclose(amounts, rest, rtol=1e-6) | (blank[:, None] & (amounts > rest))).all(axis=1)
    digits = np.bincount(codes, covers * np.log10(amounts.clip(1)).sum(axis=1))
    return ((digits > DIGITS) & (np.bincount(codes, covers) >= 0.9 * np.bincount(codes, tested)))[codes]


def _beside_total(is_total: np.ndarray, sums: np.ndarray, codes: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """In each set, the rows beside its total; or the total itself, if one of them is larger."""
    label = pd.Series(np.where(is_total, codes, -1)).groupby(sets).transform("max").to_numpy()
    chosen = is_total & (codes == label)  # "Total" beside "Total votes" is one total
    total, parts = (np.bincount(sets, sums * own)[sets] for own in (chosen, ~chosen))
    largest = pd.Series(sums * ~is_total).groupby(sets).transform("max").to_numpy()
    return (total > 0) & (parts > 0) & (chosen == (total < largest))


def repeated_totals(labels: RowLabels, totals: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Mark those of the `rows` that only repeat a stated total, as one for each candidate does."""
    same = group_codes(labels.groups, totals, rows)
    again = pd.Index(labels.places(same, CHOICE, MODE)).duplicated()
    return again & ~pd.Index(labels.sets(same, labels.codes)).duplicated()
