"""From a table as its publisher wrote it to one row of class shares per key."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from llpfast.bags.keys import examples, match_keys, normalize_keys
from llpfast.io.tables.added_rows import AddedRows
from llpfast.io.tables.class_columns import ClassColumns, units_in
from llpfast.io.tables.class_names import columns_of_classes, parse_classes
from llpfast.io.tables.columns import columns_behind, listing
from llpfast.io.tables.files import Note, Paths
from llpfast.io.tables.pivot import LongTable
from llpfast.io.tables.reader import Reader
from llpfast.io.tables.row_labels import RowLabels
from llpfast.io.tables.table import Table
from llpfast.io.tables.table_keys import find_key, has_key, key_codes
from llpfast.io.tables.totals import counted_twice, stated_totals


class Shares(NamedTuple):
    """Shares by key and class. Keys with `slips`, or whose rows were `refused`, are left out, each with a reason."""

    table: pd.DataFrame
    slips: Mapping[str, Callable[[], str]] = {}
    refused: Mapping[str, str] = {}

    def account(self, needed: Any, note: Note) -> None:
        """Stop if one of the `needed` keys was left out, or else note those that were."""
        problems: dict[str, Any] = dict(self.slips) | {
            key: partial(str, problem) for key, problem in self.refused.items()
        }
        if not problems:
            return
        found = match_keys(needed, list(problems)).positions if len(needed) else np.array([], int)
        if (found >= 0).any():
            raise ValueError(list(problems.values())[found[found >= 0][0]]())
        first = next(iter(problems.values()))()
        note(f"Keys left out of the proportions: {len(problems):,} ({examples(list(problems))}). {first}")


@dataclass(frozen=True)
class Proportions:
    """Where the bags' proportions are, and how to read them.

    Parameters
    ----------
    path : path-like or sequence of them
    key : str, optional
        The column that names the bags. By default the one named as in the posts, or else the only one
        that holds text. ``"state+county"`` spans two columns.
    classes : str or dict, optional
        Each class's column, as ``{"R": "votes_gop", "D": "votes_dem"}`` or ``"R=votes_gop,D=votes_dem"``.
        They may hold counts, percentages or shares, and ``"a+b"`` adds two columns. One class without a
        column (``"R=per_gop,D"``, or None in a dict) takes the rest. By default the numeric columns are
        the classes, provided that each row sums to 1 or to 100.
    sum : bool
        Add up the counts of rows that share a key. Without it, a repeated key is an error.
    total : str, optional
        The column of totals from which the rest is taken, when the other classes are counts.
    where : dict, optional
        Keep only the rows with these values, as in ``{"year": 2020}``.
    pivot : (str, str), optional
        For a table with a row for each key and class: the column that names the class, and the column of
        numbers, as in ``("party", "votes")``. The values of the first then serve as columns for `classes`.
    sum_over : sequence of str
        Add up rows even though they differ in these columns, such as a year. It implies `sum`.
    out_of : float, optional
        What the numbers are parts of: 1 for shares, 100 for percentages, 1000 for rates per thousand.
    """

    path: Paths
    key: str | None = None
    classes: str | Mapping[str, str | None] | None = None
    sum: bool = False
    total: str | None = None
    where: Mapping[str, Any] | None = None
    pivot: Sequence[str] | None = None
    sum_over: Sequence[str] = ()
    out_of: float | None = None

    def __post_init__(self) -> None:
        if self.out_of is not None and (self.total or not 0 < self.out_of < np.inf):
            raise ValueError(f"`out_of` must be a number above 0, in place of `total`; got {self.out_of}.")
        if isinstance(self.sum_over, str):
            object.__setattr__(self, "sum_over", [self.sum_over])

    @property
    def paths(self) -> list[Paths]:
        return [self.path]

    def read(self, reader: Reader, usual_keys: Sequence[str] = ()) -> Shares:
        """`usual_keys` are likely names of the key column."""
        expected = self.pivot or filter(None, parse_classes(self.classes or {}).values())
        table = reader.table(self.path, [*([self.key] if self.key else usual_keys), *expected])
        where = {table.name(column): value for column, value in (self.where or {}).items()}
        for column, value in where.items():
            cells = table.text(column)
            table = table.filter(normalize_keys(cells) == normalize_keys([value])[0])
            if not len(table):
                raise ValueError(f"{table.path}: no row has {column}={value}. It has {examples(cells.unique())}.")
        key = find_key(table, usual_keys) if self.key is None else self.key
        key = table.name(key) if key in table else key
        if self.pivot:
            named, counted = self.pivot
            long = LongTable(named, counted, self.classes, self.total, self.out_of, self._adding)
            columns, refused = long.read(table, key, reader.note)
        else:
            columns, refused = self._wide(table, key, [*where], reader.note), {}
        columns, slips = self._usable(columns, key, reader.note)
        columns.check()
        return self._shares(columns, key, slips, refused, reader.note)

    @property
    def _adding(self) -> AddedRows:
        use_counts = f"pass columns of counts as `{'pivot' if self.pivot else 'classes'}`, with `sum=True`"
        use_counts += " and without `out_of`." if self.out_of else "."
        return AddedRows(self.sum or bool(self.sum_over), self.sum_over, self.where or {}, use_counts)

    def _wide(self, table: Table, key: str, skip: Sequence[str], note: Note) -> ClassColumns:
        if self.classes or self.total:
            classes = columns_of_classes(self.classes or {}, table.columns, self.total, table.path)
        else:
            skip = ["", *skip, *map(table.name, columns_behind(table.columns, key))]
            classes = {name: [name] for name in table.columns if name not in skip and table.kind(name) == "numbers"}
            if not classes:
                raise ValueError(f"{table.path} has no column of numbers. It has {listing(table.columns)}.")
        columns = ClassColumns.read(table, classes, self.total, not self.classes, units_in(table))
        counted = ~columns.empty_rows() & ~columns.sums_of_other_rows()
        return columns.filter(has_key(table, key, counted & self._adding.add, note))

    def _usable(self, columns: ClassColumns, key: str, note: Note) -> tuple[ClassColumns, dict[str, Any]]:
        """Leave out the rows that lack numbers, and return the slips among them."""
        table, keys, empty = columns.table, columns.table.ids(key), columns.empty_rows()
        withheld, slipped = np.zeros(len(keys), bool), np.zeros(len(keys), bool)
        slips: dict[str, Any] = {}
        advice = "Correct it (0 if there were none), or empty the row's numbers to leave it out."
        for column, values in columns.numbers.items():
            lacks = ~(values >= 0).to_numpy() & ~empty
            coded = lacks & ((table.withheld(column) if lacks.any() else False) | (bool(self.pivot) & ~(values < 0)))
            withheld, slipped = withheld | np.asarray(coded), slipped | np.asarray(lacks & ~coded)
            for row in np.flatnonzero(lacks & ~coded):
                problem = f"is {'negative' if values[row] < 0 else 'no number, though the row has others'}. {advice}"
                slips.setdefault(keys.iloc[row], partial(_slip, table, row, column, problem))
        total = keys.str.contains(r"(?i)\btotals?\b").to_numpy(bool) & columns.sums_of_other_rows() & ~empty
        for reason, rows in (("no numbers or all zeros", empty), ("a withheld number", withheld & ~slipped)):
            if rows.any():
                note(f"{table.path}: rows left out for having {reason}: {rows.sum():,} ({examples(keys[rows].array)}).")
        if total.any():
            note(f"{table.where(total.argmax())} is the total of the other rows, and was left out.")
        # Its other rows alone would give a key the wrong sum.
        keep = ~(empty | withheld | total | normalize_keys(keys).isin(normalize_keys(list(slips))))
        if not keep.any():
            raise ValueError(next(iter(slips.values()))() if slips else f"{table.path} has no {key!r} with numbers.")
        return columns.filter(keep), slips

    def _shares(
        self, columns: ClassColumns, key: str, slips: dict[str, Any], refused: dict[str, str], note: Note
    ) -> Shares:
        table, numbers, keys = columns.table, columns.numbers, columns.table.ids(key)
        codes, wholes = key_codes(keys, table, note), columns.wholes(self.out_of, note)
        keep, totals = np.ones(len(codes), bool), None
        if not self.total:
            columns.excess(numbers.sum(axis=1).to_numpy(), wholes, np.arange(len(codes)))
        if pd.Index(codes).has_duplicates:
            labels = RowLabels(table, key, codes, [*numbers, *filter(None, [self.total])])
            keep = ~counted_twice(labels, numbers.to_numpy(), note) if self._adding.add else keep
            shares = list(numbers) if self.out_of or columns.are_shares(by_values=not self.sum_over) else []
            sure = bool(self.out_of or columns.are_shares(by_values=False))
            refused = self._adding.refused(labels, keep, shares, sure, note)
            if self.total:
                rows = pd.DataFrame({"code": codes, "total": wholes, "count": numbers.sum(axis=1), "used": True})
                totals = stated_totals(labels, rows, keep, note).to_numpy()
        firsts = np.unique(codes, return_index=True)[1]
        sums = numbers[keep].groupby(codes[keep]).sum()
        wholes = np.bincount(codes[keep], wholes[keep]) if totals is None else totals
        stated = sums.sum(axis=1).to_numpy()
        left_out = np.isin(np.arange(len(firsts)), codes[keys.isin(refused)])
        over = columns.excess(stated * ~left_out, wholes, firsts)
        for row, whole in zip(firsts[over], wholes[over], strict=True):
            problem = f"makes the classes more than the whole of {whole:,.10g}. Correct the row."
            slips[keys.iloc[row]] = partial(_slip, table, row, numbers.iloc[row].idxmax(), problem)
        rest = np.maximum(wholes - stated, 0)
        parts = pd.DataFrame({name: sums[own].sum(axis=1) if own else rest for name, own in columns.classes.items()})
        parts = parts.set_axis(pd.Index(keys.to_numpy(object)[firsts], name=key))[~(over | left_out)]
        return Shares(parts.div(parts.sum(axis=1), axis=0), slips, refused)


def read_proportions(path: Paths, *, reader: Reader | None = None, **options: Any) -> pd.DataFrame:
    """Read a table of counts, percentages or shares, ready for `Bags.from_groups`.

    Parameters
    ----------
    path : path-like or sequence of them
    reader : Reader, optional
    **options
        `key`, `classes` and the other parameters of `Proportions`.

    Returns
    -------
    DataFrame
        Indexed by key, as text, with one column per class. Each row sums to 1.

    Examples
    --------
    >>> import pandas as pd
    >>> from llpfast.io import read_proportions
    >>> votes = {"state": ["Ohio", "Ohio", "Utah"], "gop": [30, 30, 70], "dem": [10, 30, 30]}
    >>> pd.DataFrame(votes).to_csv("votes.csv", index=False)
    >>> read_proportions("votes.csv", classes="R=gop,D=dem", sum=True)["R"].round(2).to_dict()
    {'Ohio': 0.6, 'Utah': 0.7}
    """
    reader = reader or Reader()
    shares = Proportions(path, **options).read(reader)
    shares.account(list(shares.refused), reader.note)
    return shares.table


def _slip(table: Table, row: Any, column: str, problem: str) -> str:
    return f"{table.describe(row, column)} {problem}"
