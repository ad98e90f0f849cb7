"""The user's names for classes, and the columns that add up to each."""

from collections.abc import Mapping, Sequence

import pandas as pd

from llpfast.io.tables.columns import find_column, has_column, listing

Classes = str | Mapping[str, str | None]


def parse_classes(classes: Classes, columns: Sequence[str] = ()) -> dict[str, str | None]:
    """Read "R=votes_gop,D=votes_dem". A comma separates classes, unless it is inside the name of one of `columns`."""
    if not isinstance(classes, str):
        return dict(classes)
    pieces, pairs = classes.split(","), []
    while pieces:
        items = [[part.strip() for part in ",".join(pieces[:n]).split("=", 1)] for n in range(len(pieces), 0, -1)]
        items = [item if len(item) == 1 or "," not in item[0] else [",".join(item)] for item in items]
        known = (item for item in items if all(has_column(columns, own) for own in _added(item[-1], columns)))
        pairs.append(next(known, items[-1]))
        pieces = pieces[len(items) - items.index(pairs[-1]) :]
    named: dict[str, str | None] = {pair[0]: pair[-1] or None for pair in pairs}
    if len(named) < len(pairs) or "" in named:
        raise ValueError(f"`classes={classes!r}` must name each class once, as in R=votes_gop,D=votes_dem.")
    return named


def _added(column: str, columns: Sequence[str]) -> list[str]:
    return [column] if has_column(columns, column) else column.split("+")


def columns_of_classes(classes: Classes, columns: list[str], total: str | None, path: object) -> dict[str, list[str]]:
    """The columns that add up to each class. A bare name that is no column has none: it takes the rest."""
    parts = {
        name: []
        if not column or (column == name and not has_column(columns, name))
        else [columns[find_column(columns, own, path)] for own in _added(column, columns)]
        for name, column in parse_classes(classes, columns).items()
    }
    n_rests = sum(not own for own in parts.values())
    if total and n_rests != 1:
        raise ValueError("`total` needs one class that takes the rest, as in `classes='R=votes_gop,other'`.")
    if len(parts) < 2 or n_rests > 1:
        raise ValueError(
            "`classes` needs a column for each of two or more classes (R=votes_gop,D=votes_dem), or a column "
            f"of shares and a name for the rest (R=per_gop,D). {path} has {listing(columns)}."
        )
    used = pd.Index([column for own in parts.values() for column in own])
    if used.has_duplicates:
        raise ValueError(f"`classes` uses the column {used[used.duplicated()][0]!r} twice.")
    return parts
