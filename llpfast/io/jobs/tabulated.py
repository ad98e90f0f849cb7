"""Answers by subgroup: the subgroups in a file's column, and the table that is printed or written."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from llpfast.bags.keys import normalize_keys
from llpfast.core.terminal import printable
from llpfast.evaluation.subgroups import check_subgroup_count
from llpfast.io.tables.atomic import PathLike
from llpfast.io.tables.table import TEXT
from llpfast.io.tables.writer import write_batches

MISSING = "(missing)"
_BASES = {
    "class": "the rows look like a mix of the training classes, and each class is assumed to look as it did there",
    "feature": "they differ in more than class, and the model's probabilities are assumed to hold",
    "either": "the rows do not settle how the group was picked, and the interval allows for both",
    "unlike training": "the rows look unlike the training rows; `sample` would narrow the interval",
    "nothing known": "no row holds anything that the model knows",
}


class Subgroups:
    """Numbers a column's values as they come. As for keys, case, spaces and leading zeros do not count."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._numbers: dict[str, int] = {}

    def number(self, values: pd.Series) -> np.ndarray:
        codes, spellings = values.fillna("").factorize()
        numbers = []
        for key, spelling in zip(normalize_keys(spellings), spellings, strict=True):
            numbers.append(self._numbers.setdefault(key, len(self.names)))
            if numbers[-1] == len(self.names):
                self.names.append(spelling or MISSING)
                check_subgroup_count(len(self.names))
        return np.array(numbers, np.intp)[codes]

    def ordered(self) -> pd.Categorical:
        """The names, whose categories are sorted: numbers by value, then words, then the missing value."""
        names = pd.Series(self.names, dtype=object)
        keys = pd.DataFrame({"last": names == MISSING, "value": pd.to_numeric(names, errors="coerce"), "name": names})
        return pd.Categorical(names, keys.sort_values(list(keys))["name"].unique())

    def of(self, values: pd.Series) -> pd.Categorical:
        """The subgroups of a whole column."""
        numbers = self.number(values)
        return self.ordered()[numbers]


@dataclass(frozen=True, eq=False, repr=False)
class Tabulated:
    """A table of answers. Print it for a summary.

    Attributes
    ----------
    table : DataFrame
        As `share_table`, `crosstab` or `evaluate` return it.
    text : str
    """

    table: pd.DataFrame
    text: str

    @classmethod
    def of_shares(cls, table: pd.DataFrame, level: float) -> "Tabulated":
        shown = _shares(table).assign(**{name: table[name] for name in ("rows", "unknown", "basis")})
        notes = [f"Basis {name!r}: {why}." for name, why in _BASES.items() if (table["basis"] == name).any()]
        notes += ["Unknown rows hold nothing that the model knows, and are left out."] * bool(table["unknown"].any())
        shown = shown if table["unknown"].any() else shown.drop(columns="unknown")
        sampled = ["The intervals assume only that the labelled rows were drawn at random."]
        return cls(table, _text(f"Shares, with {level * 100:g}% intervals:", shown, notes or sampled))

    @classmethod
    def of_crosstab(cls, table: pd.DataFrame) -> "Tabulated":
        shown = _shares(table).assign(bounds=_ranges(table["lower_bound"], table["upper_bound"]), rows=table["rows"])
        note = "The bounds need no assumption. The intervals assume that a subgroup is much alike from bag to bag."
        if (table["upper_bound"] - table["lower_bound"] == 1).all():
            shown, note = shown.drop(columns="bounds"), "The bags set no hard bounds: that takes counts of these rows."
        return cls(table, _text("Shares among the training rows, with 90% intervals:", shown, [note]))

    @classmethod
    def of_scores(cls, table: pd.DataFrame, level: float) -> "Tabulated":
        values = ["" if np.isnan(value) else f"{value:.3f}" for value in table["value"]]
        shown = table[["group", "metric"]].assign(
            value=values, interval=_ranges(table["lower"], table["upper"], ".3f"), rows=table["rows"]
        )
        note = "Majority is the accuracy of always guessing the group's largest class."
        return cls(table, _text(f"Scores on labelled rows, with {level * 100:g}% intervals:", shown, [note]))

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values."""
        return {"table": json.loads(self.table.to_json(orient="records"))}

    def __repr__(self) -> str:
        return self.text


def write_table(path: PathLike, table: pd.DataFrame, inputs: Iterable[PathLike]) -> None:
    columns = {
        name: pa.array(own, from_pandas=True) if own.dtype.kind in "if" else pa.array(list(map(str, own)), TEXT)
        for name, own in table.items()
    }
    write_batches(path, [pa.table(columns)], inputs)


def _shares(table: pd.DataFrame) -> pd.DataFrame:
    shares = ["" if np.isnan(share) else f"{share:.1%}" for share in table["share"]]
    return table[["group", "class"]].assign(share=shares, interval=_ranges(table["lower"], table["upper"]))


def _ranges(lower: pd.Series, upper: pd.Series, form: str = ".1%") -> list[str]:
    return ["" if np.isnan(low) else f"{low:{form}} to {high:{form}}" for low, high in zip(lower, upper, strict=True)]


def _text(heading: str, shown: pd.DataFrame, notes: list[str]) -> str:
    """Lay a table out, giving what is about a whole group on its first line only."""
    shown = shown.astype(str).map(lambda cell: printable(cell).replace("\n", " "))
    shown.loc[shown["group"].duplicated(), shown.columns.intersection(["group", "rows", "unknown", "basis"])] = ""
    lines = shown.to_string(index=False).split("\n")
    return "\n".join([heading, *(f"  {line}".rstrip() for line in lines), *notes])
