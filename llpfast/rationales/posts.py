"""Users as lists of posts, and the paper's filter on them."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pyarrow as pa

from llpfast.rationales.table import as_rationales
from llpfast.text import match_phrases
from llpfast.text.posts import read_columns


def read_users(rows: Any, text_column: Hashable = None) -> pa.LargeListArray:
    """Any container of texts as a list of posts for each row, which is cheap to join and to read again."""
    posts, _ = read_columns(rows, text_column)
    starts = posts.post_starts
    strings = pa.LargeStringArray.from_buffers(len(starts) - 1, pa.py_buffer(starts), pa.py_buffer(posts.text))
    return pa.LargeListArray.from_arrays(posts.row_starts, strings)


def match_posts(users: pa.LargeListArray, phrases: list[str], n_threads: int | None = None) -> Any:
    """Ones for the phrases in each post, of shape (n_posts, n_phrases)."""
    return match_phrases(users.flatten(), phrases, n_threads)


def keep_posts(users: pa.LargeListArray, kept: np.ndarray) -> pa.LargeListArray:
    """The same users, with the posts that the mask `kept` selects."""
    offsets = users.offsets.to_numpy()
    starts = np.append(0, np.cumsum(kept))[offsets - offsets[0]]
    return pa.LargeListArray.from_arrays(starts, users.flatten().filter(kept))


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
    users = read_users(texts)
    phrases = as_rationales(rationales).table.drop_duplicates("term")["phrase"].tolist()
    return keep_posts(users, np.diff(match_posts(users, phrases).indptr) > 0).to_pylist()
