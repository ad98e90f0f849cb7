"""Read posts, and pool each person's into one row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from llpfast.bags.keys import normalize_keys
from llpfast.io.tables.atomic import PathLike
from llpfast.io.tables.columns import listing
from llpfast.io.tables.files import Paths
from llpfast.io.tables.reader import Reader
from llpfast.io.tables.spill import group_by_key
from llpfast.io.tables.table import Table, text_series

# A person's place is the commonest of their posts' cells on a grid this fine, in degrees.
PLACE_GRID = 0.1


@dataclass(frozen=True)
class Columns:
    """The columns to take from a file of posts.

    Parameters
    ----------
    text : str, optional
    features : sequence of str
        Numeric columns, in place of text. Patterns such as ``"dim_*"`` are expanded.
    user : str, optional
        Rows with one value here are pooled into one: their texts as a list, their features as a mean.
    keys : sequence of str
        Columns to keep as text, such as the one that names each post's bag.
    places : sequence of (str, str)
        Pairs of columns that hold a latitude and a longitude.
    """

    text: str | None = None
    features: Sequence[str] = ()
    user: str | None = None
    keys: Sequence[str] = ()
    places: Sequence[tuple[str, str]] = ()

    def __post_init__(self) -> None:
        if self.text and self.features:
            raise ValueError("Pass `text` or `features`, not both.")
        for name in ("features", "keys"):
            names = getattr(self, name)
            object.__setattr__(self, name, tuple(dict.fromkeys([names] if isinstance(names, str) else names)))

    @property
    def content(self) -> list[str]:
        """The columns that the model reads."""
        return [self.text] if self.text else list(self.features)

    @property
    def names(self) -> list[str]:
        return [*self.content, *([self.user] if self.user else []), *self.keys, *chain(*self.places)]

    def expanded(self, paths: Paths, reader: Reader) -> "Columns":
        """Replace patterns among the features by the columns that they match, other than keys and ids."""
        if not any("*" in name for name in self.features):
            return self
        others = replace(self, features=()).names
        head = reader.first_batch(paths, [*others, *self.features])
        taken = ["", *(head.name(name) for name in others)]
        features = []
        for pattern in self.features:
            found = [n for n in head.columns if fnmatchcase(n.lower(), pattern.lower()) and n not in taken]
            if not found:
                raise ValueError(f"No column of {head.path} matches {pattern!r}: {listing(head.columns)}.")
            features += found
        return replace(self, features=features)


@dataclass(frozen=True, eq=False)
class Posts:
    """One row per person, or per post if no user column was named.

    Attributes
    ----------
    X : Series or DataFrame
        What a model reads: texts, lists of texts, or numeric features.
    users : Series or None
    n_posts : ndarray
    details : DataFrame
        The keys and coordinates. A person has the value that most of their posts have.
    conflicts : DataFrame of bool
        For each key, whether the person's posts have several values.
    columns : Columns
    """

    X: Any
    users: pd.Series | None
    n_posts: np.ndarray
    details: pd.DataFrame
    conflicts: pd.DataFrame
    columns: Columns

    def __len__(self) -> int:
        return len(self.n_posts)

    def take(self, rows: np.ndarray) -> "Posts":
        """Some of the rows, by position or mask."""
        taken = {name: part.iloc[rows].reset_index(drop=True) for name, part in self._frames().items()}
        return replace(self, n_posts=self.n_posts[rows], **taken)

    def extended(self, others: Sequence["Posts"]) -> "Posts":
        """These rows, and then the others'. Details that a row lacks are missing."""
        parts = [self, *others]
        stacked = {
            name: pd.concat([getattr(part, name) for part in parts], ignore_index=True) for name in self._frames()
        }
        return replace(self, n_posts=np.concatenate([part.n_posts for part in parts]), **stacked)

    def like(self, other: "Posts") -> "Posts":
        """These rows without their details, and each as a person if the other's rows are people."""
        blank = pd.DataFrame(index=self.details.index)
        rows = replace(self, details=blank, conflicts=blank)
        if self.users is not None or other.users is None:
            return rows
        numbers = np.arange(len(self))
        X = lists_by_row(self.X, numbers, len(self)) if self.columns.text else self.X
        # No file can spell these ids, since cells are trimmed.
        return replace(rows, X=X, users=" row " + pd.Series(numbers + 1).astype(other.users.dtype))

    def _frames(self) -> dict[str, Any]:
        names = ("X", "users", "details", "conflicts")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


def read_posts(paths: Paths, *, reader: Reader | None = None, **columns: Any) -> Posts:
    """Read posts from CSV, TSV, JSON Lines, Parquet or a workbook.

    Parameters
    ----------
    paths : path-like or sequence of them
        Files, folders or globs; text files may be compressed.
    reader : Reader, optional
    **columns
        `text` or `features`, `user`, `keys` and `places`, as for `Columns`.

    Returns
    -------
    Posts
        People are in the order of their first posts.
    """
    reader = reader or Reader()
    wanted = Columns(**columns).expanded(paths, reader)
    return _pool(pa.concat_tables(_typed_batches(paths, wanted, reader)), wanted)


def stream_posts(
    paths: Paths, *, reader: Reader | None = None, scratch: PathLike | None = None, **columns: Any
) -> Iterator[Posts]:
    """Yield what `read_posts` returns, a part at a time.

    All of a person's posts are in one part. To bring them together, large inputs pass through the folder
    `scratch`, by default the temporary one, and people then come in no particular order.
    """
    reader = reader or Reader()
    wanted = Columns(**columns).expanded(paths, reader)
    batches = _typed_batches(paths, wanted, reader)
    for batch in group_by_key(batches, "user", scratch) if wanted.user else batches:
        yield _pool(batch, wanted)


def lists_by_row(values: pd.Series, rows: np.ndarray, n_rows: int) -> pd.Series:
    """Gather each row's values into a list, in their old order."""
    offsets = np.r_[0, np.bincount(rows, minlength=n_rows).cumsum()]
    ordered = pa.table({"": values})[0].take(np.argsort(rows, kind="stable")).combine_chunks()
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.LargeListArray.from_arrays(offsets, ordered)))


def _typed_batches(paths: Paths, columns: Columns, reader: Reader) -> Iterator[pa.Table]:
    n_empty = 0
    for table in reader.batches(paths, columns.names):
        typed = {f"key {name}": pa.array(table.text(name)) for name in columns.keys}
        for pair in columns.places:
            typed |= {f"number {name}": values for name, values in zip(pair, read_degrees(table, pair), strict=True)}
        for name in columns.features:
            typed[f"feature {name}"] = values = table.numbers(name)
            table.reject(np.isnan(values), name, "is no number. Features need one in every row: fill it in.")
        if columns.text:
            typed["text"] = table.cells(columns.text)
            n_empty += pc.sum(pc.equal(typed["text"], "")).as_py()
        if columns.user:
            users = table.text(columns.user)
            table.reject(users == "", columns.user, "names nobody. Give each row a user, or remove the row.")
            problem = "is an id that a spreadsheet has rounded, which merges people. Export the ids as text."
            table.reject(users.str.fullmatch(r"\d[.,]\d+[eE]\+\d+"), columns.user, problem)
            typed["user"] = pa.array(users)
        yield pa.table(typed)
    if n_empty:
        reader.note(f"Posts kept though their {columns.text!r} is empty: {n_empty:,}.")


def read_degrees(table: Table, pair: Sequence[str]) -> list[np.ndarray]:
    """Read a column of latitudes and one of longitudes."""
    degrees = [table.numbers(name) for name in pair]
    for name, values, limit in zip(pair, degrees, (90, 360), strict=True):
        table.reject(np.abs(values) > limit, name, f"is not from -{limit} to {limit} degrees. Latitude comes first.")
    return degrees


def _pool(posts: pa.Table, columns: Columns) -> Posts:
    person, users = np.arange(len(posts)), None
    if columns.user:
        encoded = pc.dictionary_encode(posts["user"].combine_chunks())
        person, users = encoded.indices.to_numpy().astype(np.int64), text_series(encoded.dictionary)
    n_posts = np.bincount(person)

    X: Any = None
    if columns.text and columns.user:
        X = lists_by_row(text_series(posts["text"]), person, len(n_posts))
    elif columns.text:
        X = text_series(posts["text"])
    elif columns.features:
        sums = {name: np.bincount(person, posts[f"feature {name}"].to_numpy()) for name in columns.features}
        X = pd.DataFrame(sums).div(n_posts, axis=0)

    details, conflicts = {}, {}
    for name in columns.keys:
        keys = text_series(posts[f"key {name}"])
        if columns.user:
            codes, spellings = keys.factorize()
            codes = np.where(keys == "", -1, normalize_keys(spellings).factorize()[0][codes])
            typical, conflicts[name] = _typical_posts(person, codes)
            keys = keys.take(typical).reset_index(drop=True)
        details[name] = keys
    for pair in columns.places:
        latitudes, longitudes = (posts[f"number {name}"].to_numpy() for name in pair)
        cells = np.round(latitudes / PLACE_GRID) * (1000 / PLACE_GRID) + np.round(longitudes / PLACE_GRID)
        # Exports write (0, 0) for a post without a location.
        cells[(latitudes == 0) & (longitudes == 0)] = np.nan
        typical = _typical_posts(person, pd.factorize(cells)[0])[0] if columns.user else person
        details[pair[0]], details[pair[1]] = latitudes[typical], longitudes[typical]
    index = pd.RangeIndex(len(n_posts))
    return Posts(X, users, n_posts, pd.DataFrame(details, index), pd.DataFrame(conflicts, index), columns)


def _typical_posts(person: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each person's first post with their commonest code, and whether they have several. -1 is no code."""
    pairs, _ = pd.factorize(person * (codes.max() + 2) + codes + 1)
    first = np.flatnonzero(~pd.Index(pairs).duplicated())
    counts = np.where(codes[first] < 0, 0, np.bincount(pairs))
    ranked = first[np.lexsort((-counts, person[first]))]
    leads = np.diff(person[ranked], prepend=-1) > 0
    return ranked[leads], np.bincount(person[first], counts > 0) > 1
