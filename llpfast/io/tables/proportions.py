"""From a table as its publisher wrote it to one row of class shares per key."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from llpfast.bags.checks import MAX_CLASSES
from llpfast.bags.keys import examples, normalize_keys
from llpfast.io.tables.class_columns import ClassColumns, parse_classes
from llpfast.io.tables.columns import listing
from llpfast.io.tables.files import Paths
from llpfast.io.tables.reader import Reader
from llpfast.io.tables.table import Table


@dataclass(frozen=True)
class Proportions:
    """Where the bags' proportions are, and how to read them.

    Parameters
    ----------
    path : path-like or sequence of them
    key : str, optional
        The column that names the bags. By default the one named as in the posts, or else the only one
        that holds text.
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
    """

    path: Paths
    key: str | None = None
    classes: str | Mapping[str, str | None] | None = None
    sum: bool = False
    total: str | None = None
    where: Mapping[str, Any] | None = None
    pivot: Sequence[str] | None = None

    @property
    def paths(self) -> list[Paths]:
        return [self.path]

    def read(self, reader: Reader, usual_keys: Sequence[str] = ()) -> pd.DataFrame:
        """Return shares by key and class. `usual_keys` are likely names of the key column."""
        classes = parse_classes(self.classes) if isinstance(self.classes, str) else dict(self.classes or {})
        key_names = [self.key] if self.key else usual_keys
        table = reader.table(self.path, [*key_names, *(self.pivot or filter(None, classes.values()))])
        where = {table.name(column): value for column, value in (self.where or {}).items()}
        for column, value in where.items():
            cells = table.text(column)
            table = table.filter(normalize_keys(cells) == normalize_keys([value])[0])
            if not len(table):
                raise ValueError(f"{table.path}: no row has {column}={value}. It has {examples(cells.unique())}.")
        key = table.name(self.key) if self.key else _find_key(table, usual_keys)
        if self.pivot:
            table = _pivoted(table, [key, *([self.total] if self.total else [])], *self.pivot)
        if classes or self.total:
            columns = ClassColumns.stated(table, classes, self.total)
        else:
            columns = ClassColumns.numeric(table, skip=[key, *where])
        columns = columns.filter(_usable_rows(columns, key, self.sum, reader))
        amounts = _one_row_per_key(columns, key, self.sum)
        return amounts.div(amounts.sum(axis=1), axis=0)


def read_proportions(path: Paths, *, reader: Reader | None = None, **options: Any) -> pd.DataFrame:
    """Read a table of counts, percentages or shares, ready for `Bags.from_groups`.

    Parameters
    ----------
    path : path-like or sequence of them
    reader : Reader, optional
    **options
        `key`, `classes`, `sum`, `total`, `where` and `pivot`, as for `Proportions`.

    Returns
    -------
    DataFrame
        Indexed by key, as text, with one column per class. Each row sums to 1.
    """
    return Proportions(path, **options).read(reader or Reader())


def _find_key(table: Table, usual: Sequence[str]) -> str:
    named = [name for name in usual if name in table]
    if named:
        return table.name(named[0])
    texts = [name for name in table.columns if table.kind(name) == "text"]
    if len(texts) != 1:
        raise ValueError(f"Which column of {table.path} names the bags? Pass one of {listing(table.columns)} as `key`.")
    return texts[0]


def _pivoted(table: Table, kept: Sequence[str], named: str, counted: str) -> Table:
    """A column for each class. Rows that repeat a key and class stay apart, to be added or refused later."""
    keys = normalize_keys(table.text(kept[0])).factorize()[0]
    spelled = table.text(named)
    classes, distinct = normalize_keys(spelled).factorize()
    if len(distinct) > MAX_CLASSES:
        raise ValueError(f"`pivot` takes the column of classes first, but {named!r} has {len(distinct):,} values.")
    turn = pd.Series(keys).groupby([keys, classes]).cumcount().to_numpy()
    rows, _ = pd.factorize(turn * len(table) + keys)
    wide = np.zeros((len(distinct), rows.max() + 1))
    wide[classes, rows] = table.numbers(counted, [counted])
    firsts = table.filter(~pd.Index(rows).duplicated())
    names = [*map(table.name, kept), *spelled[~pd.Index(classes).duplicated()]]
    return replace(firsts, data=pa.table([*map(firsts.cells, kept), *wide], names=names))


def _usable_rows(columns: ClassColumns, key: str, add: bool, reader: Reader) -> np.ndarray:
    table = columns.table
    keys = table.text(key)
    keyless = (keys == "").to_numpy(bool)
    empty = columns.empty_rows() & ~keyless
    if add:
        problem = "names no bag, so its counts cannot be added. If cells were merged, fill in the key on every row."
        table.reject(keyless & ~columns.empty_rows() & ~columns.sums_of_other_rows(), key, problem)
    if keyless.any():
        first = table.where(keyless.argmax())
        reader.note(f"Rows left out for having no {key!r}: {keyless.sum():,}, the first at {first}.")
    if empty.any():
        shown = examples(keys[empty].to_numpy())
        reader.note(f"{table.path}: rows left out for having no numbers or all zeros: {empty.sum():,} ({shown}).")
    total = keys.str.contains("total", case=False).to_numpy(bool) & columns.sums_of_other_rows()
    if total.any():
        reader.note(f"{table.where(total.argmax())} is the total of the other rows, and was left out.")
    if (keyless | empty).all():
        raise ValueError(f"{table.path} has no row with both a {key!r} and numbers.")
    return ~(keyless | empty | total)


def _one_row_per_key(columns: ClassColumns, key: str, add: bool) -> pd.DataFrame:
    table, amounts = columns.table, columns.amounts()
    keys = table.text(key)
    codes, _ = normalize_keys(keys).factorize()
    repeats = pd.Index(codes).duplicated()
    if repeats.any() and (not add or columns.are_shares()):
        row = repeats.argmax()
        raise ValueError(
            f"{table.where(row)} repeats the key {keys.iloc[row]!r} of {table.where((codes == codes[row]).argmax())}"
            f" ({repeats.sum():,} rows repeat a key). "
            + (
                f"{listing(list(columns.numbers))} are percentages or shares, which cannot be added: small "
                "places would weigh as much as large ones. Pass columns of counts as `classes`, with `sum=True`"
                if columns.are_shares()
                else "Pass `sum=True` to add up the counts"
            )
            + "; or pick one row per key with `where={'COLUMN': 'VALUE'}` or a finer `key`."
        )
    return amounts.groupby(codes).sum().set_axis(pd.Index(keys[~repeats].to_numpy(object), name=key))
