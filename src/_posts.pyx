"""Flatten Python rows, each a text or a list of posts, without a loop in Python."""

from libc.stdint cimport int64_t

import reprlib

import numpy as np


cdef int add_post(list posts, post, Py_ssize_t row, bint accounts, int64_t limit) except -1:
    if isinstance(post, str):
        # An overlong post is refused by the caller, which needs no copy of it.
        if len(post) > limit:
            raise OverflowError(row)
        # "replace" turns a lone surrogate, the remains of an emoji cut in half, into punctuation.
        posts.append(post if str.isascii(post) else str.encode(post, "utf-8", "replace"))
    elif accounts and isinstance(post, (int, np.integer)) and not isinstance(post, bool):
        posts.append(str(post))
    elif not is_missing(post):
        wanted = "handles or whole-number ids" if accounts else "a text or a list of texts"
        advice = "Decode it first." if isinstance(post, bytes) else "Check the column, or convert it to str."
        raise TypeError(
            f"Row {row} holds {reprlib.repr(post)} ({type(post).__name__}), but a row must be {wanted}. {advice}"
        )
    return 0


cdef bint is_missing(value) except -1:
    if value is None or isinstance(value, (float, np.floating)):
        return value is None or value != value
    from pandas import NA

    return value is NA


def flatten_rows(list rows, bint accounts, int64_t limit):
    """Return the posts, as ASCII str or UTF-8 bytes, and the position of each row's first post."""
    cdef list posts = []
    cdef int64_t[::1] row_starts = np.zeros(len(rows) + 1, np.int64)
    cdef Py_ssize_t i
    cdef tuple collections = (list, tuple, np.ndarray, set, frozenset)
    for i in range(row_starts.shape[0] - 1):
        row = rows[i]
        if not isinstance(row, str) and (isinstance(row, collections) or hasattr(row, "to_list")):
            for post in row:
                add_post(posts, post, i, accounts, limit)
        else:
            add_post(posts, row, i, accounts, limit)
        row_starts[i + 1] = len(posts)
    return posts, row_starts.base
