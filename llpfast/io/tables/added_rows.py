"""Rows that repeat a key: whether they are parts of one whole, and so may be added."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from llpfast.bags.keys import examples
from llpfast.io.tables.columns import listing, words
from llpfast.io.tables.files import Note
from llpfast.io.tables.table import Table

# Words in a column's name. Rows that differ in the first kind count different things, or the same people twice.
OTHER_THING = re.compile(
    r"\b(office|contest|election|round|stage|year|yr|period|time|wave|level|sumlev|geotype|unit|measure|indicator|"
    r"variable|series|scenario|annee|année|jahr|año|ano)\b"
)
PLACE = re.compile(r"\b(state|st|statefp|province|country|nation|region|county|district|department|land|canton)\b")
LEVELS = {"nation", "national", "country", "region", "state", "province", "district", "county", "precinct", "tract"}
CODE = re.compile(r"\b(id|code|fips|geoid|zip|precinct|ward|age|sex|date|month)\b")
# Rows that differ only in these share one total.
PART = re.compile(r"\b(candidate|party|choice|mode|method|writein|write in)\b")
TOTAL_ROW = r"(?i)(grand |sub|county |state )?totals?( votes( cast)?)?|all( ages| races| persons)?|both sexes"


def group_codes(*columns: np.ndarray) -> np.ndarray:
    """Number the distinct combinations, in order of appearance."""
    return (
        pd.DataFrame(dict(enumerate(columns)))
        .groupby(list(range(len(columns))), sort=False, dropna=False)
        .ngroup()
        .to_numpy()
    )


@dataclass(frozen=True, eq=False)
class AddedRows:
    """Rows with one entry in `groups` would be added. The `used` columns are the key and the numbers.

    The table has been filtered by `where`. `use_counts` is the advice for adding counts in place of shares.
    """

    table: Table
    key: str
    groups: np.ndarray
    used: Sequence[str]
    note: Note
    where: Mapping[str, Any]
    use_counts: str

    @cached_property
    def labels(self) -> dict[str, np.ndarray]:
        """The codes of each column that says what a row is about, and not how much."""
        table, patterns = self.table, (OTHER_THING, PLACE, CODE)
        names = [name for name in table.plain_columns if name and name not in self.used]
        # Numbers are labels under a name like "year" or "county_fips", but not "votes_last_year".
        coded = {n for n in names if len(words(n).split()) <= 2 and any(p.search(words(n)) for p in patterns)}
        names = [name for name in names if name in coded or table.kind(name) == "text"]
        return {name: table.text(name).str.lower().factorize()[0] for name in names}

    def counted_twice(self, amounts: np.ndarray) -> np.ndarray:
        """Where a group has both a row called "Total" and its parts, mark one of the two."""
        twice, amounts = np.zeros(len(amounts), bool), np.nan_to_num(amounts)
        for name in self.labels if pd.Index(self.groups).has_duplicates else ():
            is_total = self.table.text(name).str.fullmatch(TOTAL_ROW).to_numpy(bool)
            if not is_total.any():
                continue
            alike = group_codes(self.groups, *(codes for other, codes in self.labels.items() if other != name))
            before = twice.sum()
            total, parts = (np.bincount(alike, amounts * own * ~twice)[alike] for own in (is_total, ~is_total))
            twice |= (total > 0) & (parts > 0) & (is_total == (total < 0.98 * parts))
            total, parts = (
                np.bincount(self.groups, amounts * own * ~twice)[self.groups] for own in (is_total, ~is_total)
            )
            twice |= is_total & (total > 0) & np.isclose(total, parts, rtol=0.001)
            if twice.sum() > before:
                self.note(
                    f"{self.table.path}: {name!r} has both totals and their parts. Rows left out so that each "
                    f"counts once: {twice.sum() - before:,}."
                )
        return twice

    def places(self, keys: np.ndarray) -> np.ndarray:
        """Number the smallest places within keys: a place's rows differ only in candidate, party or the like."""
        return group_codes(keys, *(codes for name, codes in self.labels.items() if not PART.search(words(name))))

    def repeated_totals(self, totals: np.ndarray) -> np.ndarray:
        """Mark the rows that only repeat a total, as one for each candidate does."""
        again = pd.Index(self.places(group_codes(self.groups, totals))).duplicated()
        return again & ~pd.Index(group_codes(self.groups, totals, *self.labels.values())).duplicated()

    def check(self, rows: np.ndarray, add: bool, sum_over: Sequence[str], shares: Sequence[str]) -> None:
        """Refuse to add these `rows` unless that is asked for and sound. `shares` are columns that hold no counts."""
        rows = np.flatnonzero(rows)
        groups, table = self.groups[rows], self.table
        repeats = pd.Index(groups).duplicated()
        if not repeats.any():
            return
        first = rows[np.unique(groups, return_index=True)[1]][np.unique(groups, return_inverse=True)[1]]
        differs = {name: own for name, codes in self.labels.items() if (own := codes[rows] != codes[first]).any()}
        keys, allowed = table.ids(self.key), list(map(table.name, sum_over))
        apart = [name for name in differs if name not in allowed and self._tells_apart(name, keys)]
        how = f"differ in {listing(list(differs))}" if differs else "differ in no column of text"
        if add and not (apart or shares):
            return self.note(f"{table.path}: added up {repeats.sum():,} rows that repeat a {self.key!r} and {how}.")
        at = (differs[apart[0]] if apart else repeats).argmax()
        start = (
            f"{table.where(rows[at])} repeats the key {keys.iloc[rows[at]]!r} of {table.where(first[at])}. "
            f"The {repeats.sum():,} rows that repeat a key {how}"
        )
        pick = self._ways_to_one_row(apart or list(differs)[:1], rows, keys, bool(apart))
        if shares:
            counts = "" if apart else f" Or {self.use_counts}"
            raise ValueError(
                f"{start}. {listing(shares)} are percentages or shares, which cannot be added: small places would "
                f"weigh as much as large ones. {pick}{counts}"
            )
        if apart:
            values = table.text(apart[0]).take([first[at], rows[at]]).tolist()
            raise ValueError(
                f"{start}, and {apart[0]!r} shows them to be different things ({examples(values)}). {pick} "
                f"Only if they are parts of one whole, pass `sum_over={[*allowed, *apart]!r}`."
            )
        raise ValueError(f"{start}. {pick} If they are parts of one whole, pass `sum=True` to add up the counts.")

    def _ways_to_one_row(self, names: Sequence[str], rows: np.ndarray, keys: pd.Series, apart: bool) -> str:
        """Advice to keep one value of each of the columns `names`, or to make them part of the key."""
        # A column that follows from the others, as a state's code from its name, would add nothing.
        needed = list(names[:1])
        for name in names[1:]:
            known = group_codes(self.groups, *(self.labels[own] for own in needed))
            needed += [name] * bool(group_codes(known, self.labels[name]).max() > known.max())
        where, keys = {"COLUMN": "VALUE"}, keys.iloc[rows]
        if needed:
            n_keys = keys.groupby(group_codes(*(self.labels[name][rows] for name in needed))).transform("nunique")
            # One ward's name would pick that ward, and lose the other keys.
            if apart or 2 * n_keys.max() > keys.nunique():
                where = {name: self.table.text(name).iloc[rows[n_keys.argmax()]] for name in needed}
        return (
            f"Pick one row per key with `where={ ({**self.where, **where})!r}`, or use a fuller key: "
            f"`key={'+'.join([*(needed or ['COLUMN']), self.key])!r}`, with the bags' column spanning the same."
        )

    def _tells_apart(self, name: str, keys: pd.Series) -> bool:
        """Whether a column names other things, or larger places in which a key has namesakes."""
        codes, own = self.labels[name], keys.factorize()[0]
        is_wider = codes.max() <= own.max() and group_codes(codes, own).max() > codes.max()
        has_levels = len(LEVELS.intersection(self.table.text(name).str.lower().unique())) > 1
        return bool(has_levels or OTHER_THING.search(words(name)) or (PLACE.search(words(name)) and is_wider))
