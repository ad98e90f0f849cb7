"""Users as lists of posts, and the paper's filter on them."""

from collections.abc import Hashable, Iterator
from itertools import chain, compress
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from llpfast.rationales.table import as_rationales
from llpfast.text import match_phrases
from llpfast.text.posts import read_columns


def read_users(rows: Any, text_column: Hashable = None) -> list[Any]:
    """The rows of any container that `TextFeatures` takes, as a list that can be joined to others."""
    rows = list(rows) if isinstance(rows, Iterator) else rows
    read_columns(rows, text_column)  # refuses what is not text
    if hasattr(type(rows), "columns"):
        rows = rows[getattr(rows, "column_names", rows.columns)[0] if text_column is None else text_column]
    for convert in ("to_pylist", "tolist", "to_list"):  # Arrow; NumPy and pandas; Polars
        if hasattr(type(rows), convert):
            return getattr(rows, convert)()
    return list(rows)


def posts_with(users: list[Any], phrases: list[str], n_threads: int | None = None) -> list[list[str]]:
    """Each user's posts that contain one of the phrases."""
    lists = [user if is_list_like(user) else (user,) for user in users]
    posts = list(chain.from_iterable(lists))
    matched = np.diff(match_phrases(posts, phrases, n_threads).indptr) > 0
    ends = np.append(0, matched.cumsum())[np.cumsum([0, *map(len, lists)])].tolist()
    kept = list(compress(posts, matched.tolist()))
    return list(map(kept.__getitem__, map(slice, ends, ends[1:])))


def filter_posts(texts: Any, rationales: Any) -> list[list[str]]:
    """Keep the posts that contain a rationale of any class: Volkova and Yarowsky's T'.

    Phrases match whole tokens. The time is linear in the text, however many phrases there are.

    Parameters
    ----------
    texts : sequence
        Each is a text, or a list of one user's posts.
    rationales : Rationales, DataFrame or dict

    Returns
    -------
    list of list of str
        Each user's remaining posts, which may be none.
    """
    phrases = as_rationales(rationales).table.drop_duplicates("term")["phrase"].tolist()
    return posts_with(read_users(texts), phrases)
