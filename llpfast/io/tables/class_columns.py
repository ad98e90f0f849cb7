"""The classes' columns of a table, and whether they hold counts or shares."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from llpfast.bags.checks import MAX_ROUNDING, ROUNDING_PER_CLASS, TOTAL_NAME
from llpfast.io.tables.columns import listing, words
from llpfast.io.tables.files import Note
from llpfast.io.tables.table import Table

# The Census Bureau's codes for percentages end in PE, and Eurostat's unit for them is PC.
PERCENT = r"%|pct|perc(?!ep|ei)|prozent|pourcent|porcent|_\d+PE\b|\bPC(_\w+)?\b"
PERCENT_NAME = re.compile(PERCENT, re.IGNORECASE)
SHARE_NAME = re.compile(rf"{PERCENT}|share|proportion|(^|[\W_])(per|rate)([\W_]|$)", re.IGNORECASE)
RATE_NAME = re.compile(r"\bper ?(1 ?000|10+ ?(k|000)|mille|thousand|million)|\b(crude|adjusted|incidence) rate")
UNIT_COLUMN = re.compile(r"\b(unit|units|uom|measure|indicator|series)\b")
MEASURE_NAME = re.compile(r"\b(mean|median|avg|average|log|ln|prices?|wages?|salary|income|score|index)\b")
NO_MEANS = "Numeric targets, such as mean prices or wages, are not supported: count how many fall in each band."
# What the rows of shares, percentages and rates sum to.
WHOLES = (1, 100, 1000, 100_000)
# From so many rows on, the numbers' spread says what they are.
MANY_ROWS = 10
# Ends the heading of pivoted numbers that had percent signs.
SIGNS = "\0%"


@dataclass(frozen=True, eq=False)
class ClassColumns:
    """The numbers behind each class, with NaN for cells that hold none.

    `classes` lists the columns of `numbers` that add up to each class. One that has none takes what they leave of
    `totals`, or of 1 or 100. `guessed` means that the user named no class. `titles` is all that the table calls
    each column: its name, any labels beneath that, and a heading for all the numbers.
    """

    table: Table
    numbers: pd.DataFrame
    classes: dict[str, list[str]]
    totals: np.ndarray | None
    guessed: bool
    titles: dict[str, str]

    @classmethod
    def read(
        cls, table: Table, classes: dict[str, list[str]], total: str | None, guessed: bool, heading: str
    ) -> "ClassColumns":
        used = [column for own in classes.values() for column in own]
        counts = [*used, total] if total else used if all(classes.values()) and not guessed else []
        numbers = pd.DataFrame({column: read_amounts(table, column, counts) for column in used})
        n_labels = numbers.notna().any(axis=1).argmax()
        titles = {column: " ".join([column, *table.text(column)[:n_labels], heading]) for column in used}
        return cls(table, numbers, classes, read_amounts(table, total, counts) if total else None, guessed, titles)

    @property
    def rest(self) -> str | None:
        return next((name for name, own in self.classes.items() if not own), None)

    def empty_rows(self) -> np.ndarray:
        """Rows that say nothing about any class."""
        empty = self.numbers.isna().all(axis=1).to_numpy()
        if self.rest is None:
            return empty | (self.numbers == 0).all(axis=1).to_numpy()
        return empty if self.totals is None else empty | (self.totals == 0) | np.isnan(self.totals)

    def sums_of_other_rows(self) -> np.ndarray:
        """Rows that cover all the others, some of which may have been left out."""
        return (2 * self.numbers >= self.numbers.sum() * (1 - 1e-6)).all(axis=1).to_numpy()

    def filter(self, keep: np.ndarray) -> "ClassColumns":
        numbers = self.numbers[keep].reset_index(drop=True)
        totals = None if self.totals is None else self.totals[keep]
        return replace(self, table=self.table.filter(keep), numbers=numbers, totals=totals)

    def check(self) -> None:
        """Refuse columns that cannot be classes."""
        if self.guessed:
            self._require_shares()
        else:
            self._refuse_total()
            self._refuse_mixed_units()

    def wholes(self, out_of: float | None, note: Note) -> np.ndarray:
        """What each row's numbers are parts of; infinite for counts that have no total."""
        if self.totals is not None:
            return self.totals
        if not out_of:
            out_of = self._unit_of_lone_shares(note) if self.rest else np.inf
        if np.isinf(out_of) and self.numbers.max(axis=None) <= 100:
            signs = any(map(self._has_percent_signs, self.numbers))
            named = all(SHARE_NAME.search(self.titles[name]) or self._has_percent_signs(name) for name in self.numbers)
            fractions = (self.numbers % 1 != 0).any(axis=None)
            if fractions and self.numbers.max(axis=None) <= 1 and not signs:
                out_of = 1
            elif named or (fractions and self._overlap_unnamed(note)):
                out_of = 100
        return np.full(len(self.numbers), float(out_of))

    def excess(self, stated: np.ndarray, wholes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Mark the sums that are more than their wholes, and refuse a table in which many are."""
        over = stated > wholes * (1 + self._slack())
        if 2 * over.sum() < len(over) and (self.rest or over.sum() <= max(2, len(over) / 10)):
            return over
        row, names = over.argmax(), list(self.numbers)
        start = (
            f"{self.table.where(rows[row])}: {listing(names)} come to {stated[row]:,.10g} out of {wholes[row]:,.10g}"
        )
        if self.rest is None:
            # Without its "=", the rest's name would stand for a column that has it.
            first = next(iter(self.classes))
            classes = f"{first}={'+'.join(self.classes[first])},{'rest' if first == 'other' else 'other'}="
            raise ValueError(
                f"{start}, so the classes overlap, and each person must be in just one. Set one against the rest, "
                f"as in `classes={classes!r}`; or give the true whole as `out_of`."
            )
        advice = (
            f"If these are counts, give each class a column, or name the totals with `total`; if rates, pass `out_of`. "
            f"{NO_MEANS}"
            if self.totals is None
            else "Pass a column that covers them as `total`."
        )
        raise ValueError(
            f"{start}, which leaves no rest for {self.rest!r}. {advice} The table has {listing(self.table.columns)}."
        )

    def _overlap_unnamed(self, note: Note) -> bool:
        """Whether numbers that nothing calls percentages are overlapping ones. Counts' sums would vary more."""
        sums = self.numbers.sum(axis=1)
        if sums.between(85, 150).mean() < 0.9 or sums.max() <= 100 * (1 + self._slack()):
            return False
        if len(sums) < MANY_ROWS:
            names = listing(list(self.numbers))
            note(f"{self.table.path}: {names} were read as counts. If they are percentages, the classes overlap.")
        return len(sums) >= MANY_ROWS

    def _unit_of_lone_shares(self, note: Note) -> float:
        stated, names = self.numbers.sum(axis=1).to_numpy(), list(self.numbers)
        heading, start = " ".join(self.titles.values()), f"{self.table.path}: {listing(names)}"
        if any(map(self._has_percent_signs, names)):
            return 100
        # A rare class may be under 1% in most rows; one stray 52 among shares is a slip.
        above = stated > 1 + self._slack()
        percent = above.sum() > 1 or above.mean() >= 0.5
        if RATE_NAME.search(words(heading)):
            raise ValueError(f"{start} seems to be a rate. Say out of how many, as in `out_of=1000`.")
        if not percent and PERCENT_NAME.search(heading):
            raise ValueError(
                f"{start} is named as a percentage, but its numbers look like shares. Pass `out_of=100` if "
                f"{stated[0]:g} means {stated[0]:g}%, or `out_of=1` if it means {stated[0]:.4g} of the whole."
            )
        if percent and not SHARE_NAME.search(heading) and np.median(stated) <= 100:
            if MEASURE_NAME.search(words(heading)):
                raise ValueError(f"{start} seems to be a measurement. {NO_MEANS} For percentages, pass `out_of=100`.")
            note(f"{start} was read as percentages. {NO_MEANS}")
        return 100 if percent else 1

    def are_shares(self, by_values: bool) -> bool:
        """Whether the numbers are called shares, percentages or rates; or else, `by_values`, look like them."""
        if self.rest is not None:
            return self.totals is None
        sums = self.numbers.sum(axis=1)
        if any(map(self._has_percent_signs, self.numbers)):
            return True
        if sums.max() <= 102 and any(map(SHARE_NAME.search, self.titles.values())):
            return True
        fractions = sums.max() <= 102 and (self.numbers % 1 != 0).any(axis=None)
        if not by_values or (sums.max() == 1 and not fractions):  # one row per respondent, with a 1 under their class
            return False
        # Classes that leave out minor parties fall a little short of the whole.
        near_whole = any(sums.between(0.85 * whole, 1.02 * whole).mean() >= 0.9 for whole in WHOLES[:2])
        return bool(near_whole or fractions or any(self._sum_to(whole).all() for whole in WHOLES))

    def _has_percent_signs(self, column: str) -> bool:
        return self.titles[column].endswith(SIGNS) or bool(self.table.text(column).str.contains("[%％]").any())

    def _slack(self) -> float:
        return min(ROUNDING_PER_CLASS * self.numbers.shape[1], MAX_ROUNDING)

    def _sum_to(self, whole: float) -> np.ndarray:
        return np.abs(self.numbers.sum(axis=1).to_numpy() / whole - 1) <= self._slack()

    def _require_shares(self) -> None:
        names = list(self.numbers)
        good = max(self._sum_to(1), self._sum_to(100), key=np.count_nonzero)
        if len(names) > 1 and good.all():
            return
        row = int(good.argmin())
        raise ValueError(
            f"Which columns of {self.table.path} are the classes? The numeric ones, {listing(names)}, do not sum "
            f"to 1 or to 100 in each row ({self.table.where(row)}: {self.numbers.iloc[row].sum():,.10g}). "
            "Name them: `classes='A=COLUMN,B=COLUMN'`, or `classes='A=COLUMN,B'` for one column of shares and "
            f"the rest. {NO_MEANS}"
        )

    def _refuse_total(self) -> None:
        sums = self.numbers.sum(axis=1)
        named = [column for column in self.numbers if TOTAL_NAME.search(column)]
        for column, values in self.numbers.items():
            others = sums - values
            if not others.any() or (values >= others * (1 - self._slack())).mean() < 0.99:
                continue
            if len(values) < 3 and named != [column] and not (len(values) == 2 and (values == others).all()):
                continue
            tracks_the_sum = self.numbers.shape[1] > 2 and (others >= 0.9 * values).mean() >= 0.9
            if named == [column] or tracks_the_sum:
                raise ValueError(
                    f"{self.table.path}: {column!r} is a total, not a class: in each row it covers the other columns. "
                    f"{'Leave it out of `classes`. Or, to' if len(self.classes) > 2 else 'To'} give a class the rest "
                    f"of it, pass `total={column!r}` and, in its place in `classes`, a name that is no column."
                )

    def _refuse_mixed_units(self) -> None:
        largest = self.numbers.max()
        counts = [column for column in self.numbers if largest[column] > 102]
        shares = [
            column
            for column, values in self.numbers.items()
            if largest[column] <= 100 and ((values % 1 != 0).any() or self._has_percent_signs(column))
        ]
        if self.totals is not None and np.median(self.totals) > 102:
            named = [c for c in self.numbers if largest[c] <= 100 and SHARE_NAME.search(self.titles[c])]
            # A count grows with its total.
            many = len(self.totals) >= MANY_ROWS and np.ptp(self.totals) > 0
            unrelated = [
                c for c in shares if largest[c] <= 1 or (many and self.numbers[c].corr(pd.Series(self.totals)) < 0.5)
            ]
            if doubtful := named or unrelated:
                raise ValueError(
                    f"{self.table.path}: {doubtful[0]!r} holds shares or percentages, which are no part of a count. "
                    "Leave out `total`, or give `classes` a column of counts."
                )
        whole_counts = [column for column in counts if (self.numbers[column] % 1 == 0).all()]
        if whole_counts and shares:
            name = next(name for name, own in self.classes.items() if whole_counts[0] in own)
            raise ValueError(
                f"{self.table.path}: {whole_counts[0]!r} holds counts, but {shares[0]!r} holds shares or "
                f"percentages. Give `classes` columns of one kind, or write '{name}=' for that class to take the rest."
            )


def units_in(table: Table) -> str:
    """What a column such as "unit" or "Indicator Name" says of all the rows."""
    cells = (table.text(name) for name in table.plain_columns if UNIT_COLUMN.search(words(name)))
    return " ".join(own.iloc[0] for own in cells if own.nunique() == 1)


def read_amounts(table: Table, column: str, counts: Sequence[str]) -> np.ndarray:
    """A column of numbers, with NaN for labels, footnotes and publishers' codes."""
    values = table.numbers(column, counts, advice=None)
    if np.isnan(values).all():
        table.numbers(column, counts, advice="Name a column of counts, percentages or shares.")
    return np.where(table.withheld(column) & (values < 0), np.nan, values) if (values < 0).any() else values
