"""The columns that say what a row of counts is about: its place, its kind of vote, its year."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from llpfast.io.tables.columns import columns_behind, words
from llpfast.io.tables.table import Table

# Words in a column's name. Rows that differ in the first kind count different things, or the same people twice.
OTHER_THING = re.compile(
    r"\b(office|contest|election|round|stage|year|yr|period|time|wave|level|sumlev|geotype|^units?|uom|measure|indicator|"
    r"variable|series|scenario|cycle|tour|turno|cargo|stimme|annee|année|jahr|año|ano)\b"
)
WIDE_PLACE = re.compile(r"\b(state|st|statefp|province|country|nation|region|dep|department|land|canton)\b")
PLACE = re.compile(rf"{WIDE_PLACE.pattern}|\bcounty\b")
CODE = re.compile(r"\b(id|code|fips|geoid|zip|district|precinct|ward|age|sex|date|month)\b")
AMOUNT = re.compile(r"\b(tot|total|votes?|count|n|pop|day|others?|pct|percent)\b")
# Rows that differ only in these share one total.
CHOICE = re.compile(r"\b(candidate|party|choice|writein|write in)\b")
MODE = re.compile(r"\b(mode|vot(e|ing) (type|method))\b")
# Values that give a column away, whatever its name.
LEVELS = {"nation", "national", "country", "region", "state", "province", "district", "county", "precinct", "tract"}
OFFICE = r".*\b(presiden|senat|governor|gobernador|governador|mayor|sheriff|congress|attorney general|u\.?s\.? house).*"
WHEN = r"(19|20)\d\d([-/ ]?[qm]?\d\d?([-/]\d\d?)?([t ]\d\d:.*)?)?|\d\d?[-/.]\d\d?[-/.](19|20)\d\d"


def group_codes(*columns: np.ndarray) -> np.ndarray:
    """Number the distinct combinations, in order of appearance."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        own, distinct = pd.factorize(np.asarray(column), use_na_sentinel=False)
        codes = pd.factorize(codes * len(distinct) + own)[0]
    return codes


def first_rows(codes: np.ndarray) -> np.ndarray:
    """For each row, the first that has its code."""
    first = np.empty(codes.max() + 1, np.int64)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    return first[codes]


@dataclass(frozen=True, eq=False)
class RowLabels:
    """Rows with one entry in `groups` would be added. The `used` columns are those of the classes and totals."""

    table: Table
    key: str
    groups: np.ndarray
    used: Sequence[str]

    @cached_property
    def varying(self) -> dict[str, np.ndarray]:
        """The codes of each unused column in which some rows of one group differ."""
        table, first = self.table, first_rows(self.groups)
        if (first == np.arange(len(first))).all():
            return {}
        used = [table.name(name) for name in [*columns_behind(table.columns, self.key), *self.used] if name in table]
        names = [name for name in table.plain_columns if name and name not in used]
        codes = {name: self.text(name).factorize()[0] for name in names}
        return {name: own for name, own in codes.items() if (own != own[first]).any()}

    @cached_property
    def codes(self) -> dict[str, np.ndarray]:
        """Those of the columns that are labels, and not further amounts."""
        return {name: own for name, own in self.varying.items() if self._is_label(name)}

    def text(self, name: str) -> pd.Series:
        return self.table.text(name).str.lower()

    def sets(self, groups: np.ndarray, names: Iterable[str]) -> np.ndarray:
        """Split `groups` by these labels."""
        return group_codes(groups, *(self.codes[name] for name in names))

    def named(self, *patterns: re.Pattern[str]) -> list[str]:
        return [name for name in self.codes if _is_named(name, *patterns)]

    def places(self, groups: np.ndarray, *within: re.Pattern[str]) -> np.ndarray:
        """Split `groups` into places, whose rows differ only in the labels that are named like `within`."""
        return self.sets(groups, (name for name in self.codes if name not in self.named(*within)))

    def tells_apart(self, name: str) -> bool:
        """Whether a label names other things, or larger places in which a key has namesakes."""
        values = pd.Series(self.text(name).unique())
        if _is_named(name, OTHER_THING) or values.isin(LEVELS).sum() > 1:
            return True
        if _is_named(name, CHOICE, MODE):
            return False
        if values.str.fullmatch(WHEN).all() and self._is_in_every_key(name):
            return True
        if values.str.fullmatch(OFFICE).mean() >= 1 / 3:
            return True
        pairs = self._pairs(name)
        n_keys, alone = pairs["key"].nunique(), pairs[~pairs["key"].duplicated(keep=False)]
        if len(values) > n_keys or len(values) == len(pairs):
            return False
        if _is_named(name, PLACE):
            return _is_named(name, WIDE_PLACE) or 2 * len(alone) >= n_keys
        # Most keys lie in one larger place, each such place has keys of its own, and a namesake has one row there.
        one_each = pd.Index(self.sets(self.groups, [name])).is_unique
        return one_each and len(alone) >= 0.75 * n_keys and alone["label"].nunique() >= 0.9 * len(values)

    def _is_label(self, name: str) -> bool:
        # Numbers are labels under a name like "year" or "county_fips", but not "election_day" or "votes_last_year".
        parts = words(name).split()
        coded = len(parts) <= 2 and _is_named("".join(parts[-1:]), OTHER_THING, PLACE, CODE)
        if coded or self.table.kind(name) == "text":
            return True
        serial = pd.Series(self.text(name).unique()).str.fullmatch(rf"\d\d?|{WHEN}").all()
        return serial and not _is_named(name, AMOUNT) and self._is_in_every_key(name)

    def _is_in_every_key(self, name: str) -> bool:
        """Whether the keys share a column's values, as they share years but not amounts."""
        pairs = self._pairs(name)
        n_keys, n_values = pairs.nunique()
        return n_keys > 1 and len(pairs) >= 0.9 * n_keys * n_values

    def _pairs(self, name: str) -> pd.DataFrame:
        return pd.DataFrame({"key": self._keys, "label": self.varying[name]}).drop_duplicates()

    @cached_property
    def _keys(self) -> np.ndarray:
        return self.table.ids(self.key).factorize()[0]


def _is_named(name: str, *patterns: re.Pattern[str]) -> bool:
    return any(pattern.search(words(name)) for pattern in patterns)
