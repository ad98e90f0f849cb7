"""Rows that repeat a key: whether they are parts of one whole, and so may be added."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from llpfast.bags.keys import examples
from llpfast.io.tables.columns import listing
from llpfast.io.tables.files import Note
from llpfast.io.tables.row_labels import RowLabels, first_rows, group_codes


@dataclass(frozen=True, eq=False)
class AddedRows:
    """What the user asked of repeated keys. `use_counts` is the advice for adding counts in place of shares."""

    add: bool
    sum_over: Sequence[str]
    where: Mapping[str, Any]
    use_counts: str

    def refused(
        self, labels: RowLabels, rows: np.ndarray, shares: Sequence[str], sure: bool, note: Note
    ) -> dict[str, str]:
        """The keys whose `rows` may not be added, and why. The columns `shares` are no counts, or seem not to be."""
        rows, table = np.flatnonzero(rows), labels.table
        first, keys = rows[first_rows(labels.groups[rows])], table.ids(labels.key)
        repeats = first < rows
        if not repeats.any():
            return {}
        varying = {name: own for name, codes in labels.varying.items() if (own := codes[rows] != codes[first]).any()}
        differs = {name: own for name, own in varying.items() if name in labels.codes}
        allowed = list(map(table.name, self.sum_over))
        apart = [name for name in differs if name not in allowed and labels.tells_apart(name)]
        how = f"differ in {listing(list(differs or varying))}" if varying else "differ in no other column"
        bad = repeats if shares or not self.add else repeats & np.any([differs[n] for n in apart], axis=0)
        if (added := repeats & ~keys.iloc[rows].isin(keys.iloc[rows[bad]]).to_numpy()).any():
            note(f"{table.path}: added up {added.sum():,} rows that repeat a {labels.key!r} and {how}.")
        if not bad.any():
            return {}
        at = (differs[apart[0]] if apart else repeats).argmax()
        start = (
            f"{table.where(rows[at])} repeats the key {keys.iloc[rows[at]]!r} of {table.where(first[at])}. "
            f"The rows that repeat a key ({repeats.sum():,}) {how}"
        )
        pick = self._ways_to_one_row(labels, apart or list(differs)[:1], rows, keys, bool(apart))
        if shares:
            problem = (
                f"{start}. {listing(shares)} are percentages or shares, which cannot be added: small places would "
                f"weigh as much as large ones. {pick}{'' if apart else f' Or {self.use_counts}'}"
            )
            if varying and not (sure or apart):
                problem += f" If these are counts, pass `sum_over={list(differs or varying)[:1]!r}`."
        elif apart:
            values = table.text(apart[0]).take([first[at], rows[at]]).tolist()
            problem = (
                f"{start}, and {apart[0]!r} shows them to be different things ({examples(values)}). {pick} "
                f"Only if they are parts of one whole, pass `sum_over={[*allowed, *apart]!r}`."
            )
        else:
            problem = f"{start}. {pick} If they are parts of one whole, pass `sum=True` to add up the counts."
        refused = dict.fromkeys(keys.iloc[rows[bad]], problem)
        if 2 * len(refused) > keys.iloc[rows].nunique():
            raise ValueError(problem)
        return refused

    def _ways_to_one_row(
        self, labels: RowLabels, names: Sequence[str], rows: np.ndarray, keys: pd.Series, apart: bool
    ) -> str:
        """Advice to keep one value of each of the columns `names`, or to make them part of the key."""
        # A column that follows from the others, as a state's code from its name, would add nothing.
        needed = list(names[:1])
        for name in names[1:]:
            known = labels.sets(labels.groups, needed)
            needed += [name] * bool(group_codes(known, labels.codes[name]).max() > known.max())
        where, keys = {"COLUMN": "VALUE"}, keys.iloc[rows]
        if needed:
            n_keys = keys.groupby(group_codes(*(labels.codes[name][rows] for name in needed))).transform("nunique")
            # One ward's name would pick that ward, and lose the other keys.
            if apart or 2 * n_keys.max() > keys.nunique():
                where = {name: labels.table.text(name).iloc[rows[n_keys.argmax()]] for name in needed}
        return (
            f"Pick one row per key with `where={ ({**self.where, **where})!r}`, or use a fuller key: "
            f"`key={'+'.join([*(needed or ['COLUMN']), labels.key])!r}`, with the bags' column spanning the same."
        )
