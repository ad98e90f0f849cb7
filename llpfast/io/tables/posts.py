"""Read posts, or rows of features, and pool each person's into one row."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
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
from llpfast.io.tables.kinds import KINDS, find_kinds, read_as
from llpfast.io.tables.markup import longer_fields, whole_text, without_markup
from llpfast.io.tables.pooling import pool_feature, typical_rows
from llpfast.io.tables.reader import Reader
from llpfast.io.tables.spill import group_by_key
from llpfast.io.tables.table import TEXT, Table, text_series

# A person's place is the commonest of their posts' cells on a grid this fine, in degrees.
PLACE_GRID = 0.1
# What platforms and programs write where the author is gone or unknown.
NOBODY = (
    r"^(?:[-–—?.]*|-1|None|null|NULL|nan|NaN|NA|<NA>|\\N|#[A-Z/0]+[!?]|(?i:#?n/a|handle\.invalid|undefined"
    r"|(?:deleted|removed|unknown|anonymous)(?: user| account)?"
    r"|[\[(<]\D*(?:delet|remov|unknown|anonym|suspend|unavail|redact|lösch|supprim|elimin|borrad)\D*[\])>]))$"
)


@dataclass(frozen=True)
class Columns:
    """The columns to take from a file of posts.

    Parameters
    ----------
    text : str, optional
    features : sequence of str
        Columns of any kind, beside text or in place of it. Patterns such as ``"dim_*"`` are expanded, and
        ``"district:category"`` states a kind.
    user : str, optional
        Rows with one value here are pooled into one: their texts as a list, their numbers as a mean, and their
        categories as the commonest.
    keys : sequence of str
        Columns to keep as text, such as the one that names each post's bag. ``"state+county"`` spans two.
    places : sequence of (str, str)
        Pairs of columns that hold a latitude and a longitude.
    kinds : dict
        For some of the features, one of "number", "boolean", "date", "code", "category", "text" and "embedding".
        The others' are found from their values.
    markup : bool
        Turn HTML and entities such as ``&amp;`` in `text` into plain text.
    called : sequence of str
        Other names for the columns of `X`, text first.
    per : str, optional
        One of `keys`. A person then has a row for each value of it, with the posts that have that value.
    copied : bool
        The `keys` identify nothing, so they may look like rounded ids.
    """

    text: str | None = None
    features: Sequence[str] = ()
    user: str | None = None
    keys: Sequence[str] = ()
    places: Sequence[tuple[str, str]] = ()
    kinds: Mapping[str, str] = field(default_factory=dict)
    markup: bool = True
    called: Sequence[str] = ()
    per: str | None = None
    copied: bool = False

    def __post_init__(self) -> None:
        for name in ("features", "keys"):
            names = getattr(self, name)
            object.__setattr__(self, name, tuple(dict.fromkeys([names] if isinstance(names, str) else names)))
        if unknown := [kind for kind in self.kinds.values() if kind not in KINDS]:
            raise ValueError(f"{unknown[0]!r} is no kind of column. They are {listing(KINDS)}.")

    @property
    def content(self) -> list[str]:
        """The columns that the model reads."""
        return [*([self.text] if self.text else []), *self.features]

    @property
    def names(self) -> list[str]:
        return [*self.content, *([self.user] if self.user else []), *self.keys, *chain(*self.places)]

    @property
    def noun(self) -> str:
        """What messages call the file's rows."""
        return "posts" if self.text else "rows"

    def expanded(self, paths: Paths, reader: Reader, kind: str | None = None) -> "Columns":
        """Replace patterns by the columns that they match, other than keys and ids; and settle each feature's kind."""
        if all(name in self.kinds for name in self.features):
            return self
        others = replace(self, features=()).names
        stated = dict(_with_kind(name) for name in self.features)
        head = reader.first_batch(paths, [*stated, *others])
        taken = ["", *(head.name(own) for name in others for own in [name, *name.split("+")] if own in head)]
        kinds: dict[str, Any] = {}
        for pattern, own in stated.items():
            found = [pattern]
            if "*" in pattern:
                found = [n for n in head.columns if fnmatchcase(n.lower(), pattern.lower()) and n not in taken]
            if not found:
                raise ValueError(f"No column of {head.path} matches {pattern!r}: {listing(head.columns)}.")
            kinds |= {
                name: kind or own or kinds.get(name) or self.kinds.get(name) for name in found if name != self.text
            }
        unknown = [name for name, own in kinds.items() if not own]
        kinds |= find_kinds(reader.quiet().batches(paths, [*self.content[: bool(self.text)], *unknown]), unknown)
        return replace(self, features=list(kinds), kinds=kinds)


def _with_kind(feature: str) -> tuple[str, str | None]:
    name, _, kind = feature.rpartition(":")
    return (name, kind) if name and kind in KINDS else (feature, None)


@dataclass(frozen=True, eq=False)
class Posts:
    """One row per person, or per post if no user column was named.

    Attributes
    ----------
    X : Series or DataFrame
        What a model reads: texts, lists of texts, or a table of the features and any text.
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

    @property
    def texts(self) -> pd.Series:
        """The column `text` of `X`."""
        return self.X[self.columns.text] if self.columns.features else self.X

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
        frame = pd.DataFrame(self.X).copy()
        for name, kind in zip(frame, map(self.columns.kinds.get, self.columns.content), strict=True):
            if kind in (None, "text"):
                frame[name] = as_series(pool_feature(pa.table({"": frame[name]})[0], "text", numbers, len(self)))
        X = frame if self.columns.features else frame.iloc[:, 0]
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
        `text`, `features`, `user`, `keys` and the other parameters of `Columns`.

    Returns
    -------
    Posts
        People are in the order of their first posts.

    Examples
    --------
    >>> import pandas as pd
    >>> from llpfast.io import read_posts
    >>> posts = {"author": ["ana", "bo", "ana"], "state": ["Ohio", "Utah", "Ohio"], "text": ["hi", "hello", "bye"]}
    >>> pd.DataFrame(posts).to_csv("posts.csv", index=False)
    >>> read_posts("posts.csv", text="text", user="author", keys=["state"]).details["state"].tolist()
    ['Ohio', 'Utah']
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


def as_series(cells: pa.Array | pa.ChunkedArray) -> pd.Series:
    """Wrap a column for pandas. Text and lists are not copied."""
    if cells.type == TEXT:
        return text_series(cells)
    return pd.Series(pd.arrays.ArrowExtensionArray(cells)) if pa.types.is_nested(cells.type) else cells.to_pandas()


def _typed_batches(paths: Paths, columns: Columns, reader: Reader) -> Iterator[pa.Table]:
    counts: Counter[str] = Counter()
    nobody, noun, n_kept = set(), columns.noun.capitalize(), 0
    for table in reader.batches(paths, columns.names, longer_fields(columns.text or "")):
        typed = {}
        if columns.user:
            users = table.ids(columns.user)
            if (is_nobody := pc.match_substring_regex(pa.array(users), NOBODY).to_numpy(False)).any():
                nobody.update(users[is_nobody].unique())
                counts[f"{noun} left out because their {columns.user!r} names nobody"] += is_nobody.sum()
                table, users = table.filter(~is_nobody), users[~is_nobody]
            typed["user"] = pa.array(users)
        if not len(table):
            continue
        typed |= {f"key {name}": pa.array(table.ids(name, check=not columns.copied)) for name in columns.keys}
        for pair in columns.places:
            typed |= {f"number {name}": values for name, values in zip(pair, read_degrees(table, pair), strict=True)}
        typed |= {f"X {name}": read_as(table, name, columns.kinds[name]) for name in columns.features}
        if columns.text:
            text, n_longer = whole_text(table, columns.text)
            text, n_html = without_markup(text) if columns.markup else (text, 0)
            typed[f"X {columns.text}"] = text
            counts["Posts that were cut short, and were read from their longer field"] += n_longer
            counts["Posts that were HTML, and were read without the markup"] += n_html
            counts[f"Posts kept though their {columns.text!r} is empty"] += pc.equal(text, "").true_count
        n_kept += len(table)
        yield pa.table(typed)
    if not n_kept:
        raise ValueError(f"The column {columns.user!r} names nobody: it has only {listing(sorted(nobody))}.")
    for what, count in (+counts).items():
        reader.note(f"{what}: {count:,}" + (f" ({listing(sorted(nobody))})." if "nobody" in what[-6:] else "."))


def read_degrees(table: Table, pair: Sequence[str]) -> list[np.ndarray]:
    """Read a column of latitudes and one of longitudes."""
    degrees = [table.numbers(name) for name in pair]
    for name, values, limit in zip(pair, degrees, (90, 360), strict=True):
        table.reject(np.abs(values) > limit, name, f"is not from -{limit} to {limit} degrees. Latitude comes first.")
    return degrees


def _pool(posts: pa.Table, columns: Columns) -> Posts:
    person, users = np.arange(len(posts)), None
    content = {name: posts[f"X {name}"] for name in columns.content}
    if columns.user:
        person, users = _encode(posts["user"])
        if columns.per:
            codes, spellings = _encode(posts[f"key {columns.per}"])
            person, pairs = pd.factorize(person * len(spellings) + normalize_keys(spellings).factorize()[0][codes])
            users = users.iloc[pairs // len(spellings)].reset_index(drop=True)
        kinds = {columns.text or "": "text", **columns.kinds}
        content = {name: pool_feature(cells, kinds[name], person, len(users)) for name, cells in content.items()}
    X = dict(zip(columns.called or content, map(as_series, content.values()), strict=True))

    details, conflicts = {}, {}
    for name in columns.keys:
        keys = posts[f"key {name}"]
        if columns.user:
            codes, spellings = _encode(keys)
            codes = np.where(spellings == "", -1, normalize_keys(spellings).factorize()[0])[codes]
            typical, conflicts[name] = typical_rows(person, codes)
            keys = keys.take(typical)
        details[name] = text_series(keys)
    for pair in columns.places:
        latitudes, longitudes = (posts[f"number {name}"].to_numpy() for name in pair)
        cells = np.round(latitudes / PLACE_GRID) * (1000 / PLACE_GRID) + np.round(longitudes / PLACE_GRID)
        # Exports write (0, 0) for a post without a location.
        cells[(latitudes == 0) & (longitudes == 0)] = np.nan
        typical = typical_rows(person, pd.factorize(cells)[0])[0] if columns.user else person
        details[pair[0]], details[pair[1]] = latitudes[typical], longitudes[typical]
    n_posts = np.bincount(person)
    index = pd.RangeIndex(len(n_posts))
    rows = pd.DataFrame(X, copy=False) if columns.features else next(iter(X.values()), None)
    return Posts(rows, users, n_posts, pd.DataFrame(details, index), pd.DataFrame(conflicts, index), columns)


def _encode(cells: pa.ChunkedArray) -> tuple[np.ndarray, pd.Series]:
    """Number the values in order of appearance."""
    chunks = cells.dictionary_encode().chunks
    return np.concatenate([chunk.indices for chunk in chunks], dtype=np.int64), text_series(chunks[-1].dictionary)
