"""Which columns of a table are the classes, and whether they hold counts or shares."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from llpfast.bags.checks import MAX_ROUNDING, ROUNDING_PER_CLASS
from llpfast.io.tables.columns import listing
from llpfast.io.tables.table import Table

SHARE_NAME = re.compile(r"%|pct|percent|share|proportion|(^|[\W_])(per|rate)([\W_]|$)", re.IGNORECASE)
TOTAL_NAME = re.compile(r"total|(^|[\W_])(all|sum|tot)([\W_]|$)", re.IGNORECASE)
# What the rows of shares, percentages and rates sum to.
WHOLES = (1, 100, 1000, 100_000)


def parse_classes(text: str) -> dict[str, str | None]:
    """Read "R=votes_gop,D=votes_dem". A bare name is a column if the table has it, or else the rest."""
    pairs = [[part.strip() for part in item.split("=", 1)] for item in text.split(",")]
    classes: dict[str, str | None] = {pair[0]: pair[-1] or None for pair in pairs}
    if len(classes) < len(pairs) or "" in classes:
        raise ValueError(f"`classes={text!r}` must name each class once, as in R=votes_gop,D=votes_dem.")
    return classes


@dataclass(frozen=True, eq=False)
class ClassColumns:
    """The numbers behind each class.

    `classes` lists the columns of `numbers` that add up to each class. `rest` is a class that has none;
    it takes what they leave of `totals`, or of 1 or 100. `guessed` means that the user named no class.
    """

    table: Table
    numbers: pd.DataFrame
    classes: dict[str, list[str]]
    rest: str | None = None
    totals: np.ndarray | None = None
    guessed: bool = False

    @classmethod
    def numeric(cls, table: Table, skip: Sequence[str]) -> "ClassColumns":
        names = [name for name in table.columns if name and name not in skip and table.kind(name) == "numbers"]
        if not names:
            raise ValueError(f"{table.path} has no column of numbers. It has {listing(table.columns)}.")
        numbers = pd.DataFrame({name: table.numbers(name) for name in names})
        return cls(table, numbers, {name: [name] for name in names}, guessed=True)

    @classmethod
    def stated(cls, table: Table, classes: Mapping[str, str | None], total: str | None) -> "ClassColumns":
        rest = [name for name, column in classes.items() if not column or (column == name and name not in table)]
        if total and len(rest) != 1:
            raise ValueError("`total` needs one class that takes the rest, as in `classes='R=votes_gop,other'`.")
        if len(classes) < 2 or len(rest) > 1:
            raise ValueError(
                "`classes` needs a column for each of two or more classes (R=votes_gop,D=votes_dem), or a column "
                f"of shares and a name for the rest (R=per_gop,D). {table.path} has {listing(table.columns)}."
            )
        parts = {
            name: [table.name(part) for part in ([column] if column in table else column.split("+"))]
            for name, column in classes.items()
            if column and name not in rest
        }
        used = pd.Index([column for columns in parts.values() for column in columns])
        if used.has_duplicates:
            raise ValueError(f"`classes` uses the column {used[used.duplicated()][0]!r} twice.")
        counts = [*used, total] if total else [] if rest else list(used)
        numbers = pd.DataFrame({column: table.numbers(column, counts) for column in used})
        totals = table.numbers(total, counts) if total else None
        return cls(table, numbers, parts, rest[0] if rest else None, totals)

    def empty_rows(self) -> np.ndarray:
        """Rows that say nothing about any class."""
        empty = self.numbers.isna().all(axis=1).to_numpy()
        if self.rest is None:
            return empty | (self.numbers == 0).all(axis=1).to_numpy()
        return empty if self.totals is None else empty | (self.totals == 0)

    def sums_of_other_rows(self) -> np.ndarray:
        return np.isclose(2 * self.numbers, self.numbers.sum()).all(axis=1)

    def filter(self, keep: np.ndarray) -> "ClassColumns":
        numbers = self.numbers[keep].reset_index(drop=True)
        totals = None if self.totals is None else self.totals[keep]
        return replace(self, table=self.table.filter(keep), numbers=numbers, totals=totals)

    def amounts(self) -> pd.DataFrame:
        """One column per class, in the table's unit."""
        if self.guessed:
            self._require_shares()
        for column, values in self.numbers.items():
            advice = "Fill it in (0 if there were none), or empty the row's other numbers to leave it out."
            self.table.reject(values.isna(), column, f"is no number, though the row has others. {advice}")
            self.table.reject(values < 0, column, "is negative. A class needs a count, percentage or share.")
        if not self.guessed:
            self._refuse_total()
            self._refuse_mixed_units()
        amounts = pd.DataFrame({name: self.numbers[parts].sum(axis=1) for name, parts in self.classes.items()})
        if self.rest is not None:
            amounts[self.rest] = self._remainder()
        return amounts

    def are_shares(self) -> bool:
        """Whether the numbers are shares, percentages or rates, and not counts."""
        if self.rest is not None:
            return self.totals is None
        sums = self.numbers.sum(axis=1)
        # Classes that leave out minor parties fall a little short of the whole.
        near_whole = any(sums.between(0.85 * whole, 1.02 * whole).mean() >= 0.9 for whole in WHOLES[:2])
        fractions = sums.max() <= 102 and (self.numbers % 1 != 0).any(axis=None)
        named = sums.max() <= 102 and any(map(SHARE_NAME.search, self.numbers))
        if sums.max() == 1 and not fractions and not named:
            return False  # one row per respondent, with a 1 under their class
        rates = any(self._sum_to(whole).all() for whole in WHOLES)
        return bool(near_whole or fractions or named or rates or any(map(self._has_percent_signs, self.numbers)))

    def _has_percent_signs(self, column: str) -> bool:
        return bool(self.table.text(column).str.contains("[%％]").any())

    def _slack(self) -> float:
        return min(ROUNDING_PER_CLASS * self.numbers.shape[1], MAX_ROUNDING)

    def _sum_to(self, whole: float) -> np.ndarray:
        return np.abs(self.numbers.sum(axis=1).to_numpy() / whole - 1) <= self._slack()

    def _require_shares(self) -> None:
        names = list(self.numbers)
        good = max(self._sum_to(1), self._sum_to(100), key=np.count_nonzero)
        gaps = self.numbers.isna().any(axis=1).to_numpy()
        if len(names) > 1 and good.any() and (good | gaps).all():
            return
        row = int(good.argmin())
        raise ValueError(
            f"Which columns of {self.table.path} are the classes? The numeric ones, {listing(names)}, do not sum "
            f"to 1 or to 100 in each row ({self.table.where(row)}: {self.numbers.iloc[row].sum():,.10g}). "
            "Name them: `classes='A=COLUMN,B=COLUMN'`, or `classes='A=COLUMN,B'` for one column of shares and the rest."
        )

    def _refuse_total(self) -> None:
        sums = self.numbers.sum(axis=1)
        named = [column for column in self.numbers if TOTAL_NAME.search(column)]
        for column, values in self.numbers.items():
            others = sums - values
            if len(values) < 3 or not others.any() or (values >= others * (1 - self._slack())).mean() < 0.99:
                continue
            tracks_the_sum = self.numbers.shape[1] > 2 and (others >= 0.9 * values).mean() >= 0.9
            if named == [column] or tracks_the_sum:
                raise ValueError(
                    f"{self.table.path}: {column!r} is a total, not a class: in each row it covers the other "
                    "columns. Leave it out of `classes`; or, to give a class the rest of it, pass "
                    f"`total={column!r}` and a class without a column."
                )

    def _refuse_mixed_units(self) -> None:
        largest = self.numbers.max()
        counts = [column for column in self.numbers if largest[column] > 102]
        shares = [
            column
            for column, values in self.numbers.items()
            if largest[column] <= 100 and ((values % 1 != 0).any() or self._has_percent_signs(column))
        ]
        whole_counts = [column for column in counts if (self.numbers[column] % 1 == 0).all()]
        if whole_counts and shares:
            raise ValueError(
                f"{self.table.path}: {whole_counts[0]!r} holds counts, but {shares[0]!r} holds shares or "
                "percentages. Give `classes` columns of one kind, or write NAME= for a class that takes the rest."
            )

    def _remainder(self) -> np.ndarray:
        stated, totals = self.numbers.sum(axis=1).to_numpy(), self.totals
        if totals is None:
            percent = np.median(stated) > 1 + self._slack() or any(map(self._has_percent_signs, self.numbers))
            # A rare class may be under 1% in most rows; one stray 52 among shares is a slip.
            percent |= (stated > 1 + self._slack()).sum() > 1
            totals = np.full(len(stated), 100.0 if percent else 1.0)
        over = np.flatnonzero(~(stated <= totals * (1 + self._slack())))
        if len(over):
            raise ValueError(
                f"{self.table.where(over[0])}: {listing(list(self.numbers))} is {stated[over[0]]:,.10g} out of "
                f"{totals[over[0]]:,.10g}, which leaves no rest for {self.rest!r}. If these are counts, give each "
                f"class a column, or name the totals with `total`. The table has {listing(self.table.columns)}."
            )
        return np.maximum(totals - stated, 0)
