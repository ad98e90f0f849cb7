"""The ways in which posts fall into bags: by a column, a place, a first name, follows or terms."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from llpfast.bags import Bags, follow_bags, keyword_bags, name_bags, place_bags
from llpfast.bags.keys import examples, match_keys
from llpfast.bags.places import COLUMN_NAMES
from llpfast.io.tables.births import Births
from llpfast.io.tables.columns import columns_behind, listing
from llpfast.io.tables.files import Paths
from llpfast.io.tables.pooling import lists_by_row
from llpfast.io.tables.posts import Posts, as_series, read_degrees
from llpfast.io.tables.proportions import Proportions, Shares
from llpfast.io.tables.reader import Reader
from llpfast.io.tables.table import Table

ACCOUNT_NAMES = ("account", "follows", "followed", "followee", "following", "friend", "target", "handle")
PHRASE_NAMES = ("phrase", "keyword", "term", "word", "hashtag")


@dataclass(frozen=True)
class Source(ABC):
    """A table of proportions, and a rule that puts rows in its bags. Bags under `min_size` rows are dropped."""

    _: KW_ONLY
    proportions: Proportions | Births
    min_size: int = 1

    @property
    def keys(self) -> Sequence[str]:
        """The columns of the posts that are needed as text."""
        return ()

    @property
    def places(self) -> Sequence[tuple[str, str]]:
        """The columns of the posts that are needed as coordinates."""
        return ()

    @property
    def paths(self) -> list[Paths]:
        return self.proportions.paths

    def read_shares(self, reader: Reader) -> Shares:
        return self.proportions.read(reader, self.keys)

    @abstractmethod
    def bags(self, posts: Posts, shares: pd.DataFrame, reader: Reader) -> Bags: ...


@dataclass(frozen=True)
class Groups(Source):
    """A bag for each value of a `column` of the posts."""

    column: str

    @property
    def keys(self) -> Sequence[str]:
        return [self.column]

    def bags(self, posts: Posts, shares: pd.DataFrame, reader: Reader) -> Bags:
        if posts.users is not None and (several := posts.conflicts[self.column].eq(True)).any():
            reader.note(
                f"People whose {posts.columns.noun} have more than one {self.column!r}: {several.sum():,}. "
                f"Each is in the bag of most of their {posts.columns.noun}.",
                examples(posts.users[several].to_numpy()),
            )
        return Bags.from_groups(posts.details[self.column], shares, min_size=self.min_size, source=self.column)


@dataclass(frozen=True)
class FirstNames(Source):
    """A bag for each first name, taken from a `column` of display names. See `name_bags`."""

    column: str
    class_shares: Mapping[str, float] | None = None

    @property
    def keys(self) -> Sequence[str]:
        return [self.column]

    def read_shares(self, reader: Reader) -> Shares:
        return self.proportions.read(reader, ["name", "first_name", self.column])

    def bags(self, posts: Posts, shares: pd.DataFrame, reader: Reader) -> Bags:
        names = posts.details[self.column]
        return name_bags(names, shares, class_shares=self.class_shares, min_size=self.min_size)


@dataclass(frozen=True)
class Places(Source):
    """A bag for each centre of population, of the rows nearest to it. See `place_bags`.

    `centers` is a table with a latitude, a longitude and the key of the proportions. If it names that key
    otherwise, say so in `centers_key`; ``"a+b"`` spans two columns.
    """

    latitude: str
    longitude: str
    centers: Paths
    centers_key: str | None = None
    max_km: float = 50

    @property
    def places(self) -> Sequence[tuple[str, str]]:
        return [(self.latitude, self.longitude)]

    @property
    def paths(self) -> list[Paths]:
        return [*super().paths, self.centers]

    def read_shares(self, reader: Reader) -> Shares:
        table, coordinates = self._read_centers(reader)
        return self.proportions.read(reader, [name for name in table.columns if name and name not in coordinates])

    def bags(self, posts: Posts, shares: pd.DataFrame, reader: Reader) -> Bags:
        table, coordinates = self._read_centers(reader)
        key = self.centers_key or shares.index.name
        parts = columns_behind(table.columns, key)
        if not all(part in table for part in parts):
            raise ValueError(
                f"{table.path} has no column {key!r} to match the proportions by. Pass one of "
                f"{listing(table.columns)} as `centers_key`."
            )
        if (gaps := np.isnan(read_degrees(table, coordinates)).any(axis=0)).any():
            first = table.where(gaps.argmax())
            reader.note(f"Centres left out for having no coordinates: {gaps.sum():,}, the first at {first}.")
            table = table.filter(~gaps)
        keys = table.ids(key)
        table.reject(keys == "", parts[0], "names no place. Give each centre a key, or remove the row.")
        centers = pd.DataFrame(np.column_stack(read_degrees(table, coordinates)), keys, list(COLUMN_NAMES))
        points = posts.details[self.latitude], posts.details[self.longitude]
        return place_bags(*points, centers, shares, max_km=self.max_km, min_size=self.min_size)

    def _read_centers(self, reader: Reader) -> tuple[Table, list[str]]:
        table = reader.table(self.centers, [name for names in COLUMN_NAMES.values() for name in names])
        return table, [table.first_of(names, f"the {axis}") for axis, names in COLUMN_NAMES.items()]


@dataclass(frozen=True)
class Follows(Source):
    """A bag for each account, of its followers. `path` is a table with a row for each user and account."""

    path: Paths

    @property
    def paths(self) -> list[Paths]:
        return [*super().paths, self.path]

    def read_shares(self, reader: Reader) -> Shares:
        return self.proportions.read(reader, ACCOUNT_NAMES)

    def bags(self, posts: Posts, shares: pd.DataFrame, reader: Reader) -> Bags:
        if posts.users is None or posts.columns.user is None:
            raise ValueError("`Follows` lists whom each user follows, so it needs `user`.")
        user_names, account_names = [posts.columns.user, "user", "follower"], [shares.index.name, *ACCOUNT_NAMES]
        head = reader.first_batch(self.path, [*user_names, *account_names])
        user = head.first_of(user_names, "the user")
        others = [name for name in head.columns if name and name != user]
        account = others[0] if len(others) == 1 else head.first_of(account_names, "the followed account")
        batches = (table.exploded(account) for table in reader.batches(self.path, [user, account]))
        pairs = pd.concat([pd.DataFrame({0: table.ids(user), 1: table.ids(account)}) for table in batches])
        rows = find_users(pairs[0], posts.users, head.path, reader)
        follows = as_series(lists_by_row(pa.table({"": pairs[1][rows >= 0]})[0], rows[rows >= 0], len(posts)))
        return follow_bags(follows, shares, min_size=self.min_size)


@dataclass(frozen=True)
class Terms(Source):
    """A bag for each hashtag, word or phrase in the table, of the rows that use it. See `keyword_bags`."""

    def read_shares(self, reader: Reader) -> Shares:
        return self.proportions.read(reader, PHRASE_NAMES)

    def bags(self, posts: Posts, shares: pd.DataFrame, reader: Reader) -> Bags:
        if not posts.columns.text:
            raise ValueError("`Terms` looks for terms in the text, so it needs `text`.")
        return keyword_bags(posts.texts, shares, min_size=self.min_size, source="terms")


def find_users(listed: pd.Series, users: pd.Series, path: Any, reader: Reader) -> np.ndarray:
    """The place among `users` of each one that a file lists, or -1. Those not found are noted."""
    match = match_keys(listed, users)
    n_lost = int((match.positions < 0).sum())
    if n_lost == len(listed):
        raise ValueError(
            f"No user in {path} is among the people read: it has {examples(match.unmatched_keys)}, and they are "
            f"{examples(users.to_numpy())}. Use the same ids in both."
        )
    if n_lost:
        people = examples(match.unmatched_keys)
        reader.note(f"{path}: rows left out because their user is not among the people read: {n_lost:,}.", people)
    return match.positions
