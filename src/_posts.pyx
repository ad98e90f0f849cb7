"""Flatten Python rows, each a text or a list of posts, without a loop in Python."""

from cpython.unicode cimport PyUnicode_DATA, PyUnicode_GetLength, PyUnicode_KIND
from libc.stdint cimport int64_t, uint8_t, uintptr_t

import reprlib

import numpy as np


cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object)


cdef int add_post(list posts, post, Py_ssize_t row, bint accounts) except -1:
    if isinstance(post, str):
        posts.append(post)
    elif accounts and isinstance(post, (int, np.integer)) and not isinstance(post, bool):
        posts.append("%d" % post)
    elif not is_missing(post):
        wanted = "handles or whole-number ids" if accounts else "a text or a list of texts"
        advice = "Decode it first." if isinstance(post, bytes) else "Check the column, or convert it to str."
        raise TypeError(
            f"Row {row} holds {reprlib.repr(post)} ({type(post).__name__}), but a row must be {wanted}. "
            + advice
        )
    return 0


cdef bint is_missing(value) except -1:
    if value is None or isinstance(value, (float, np.floating)):
        return value is None or value != value
    from pandas import NA

    return value is NA


def flatten_rows(list rows, bint accounts):
    """Return the fields of a `Posts`. Every text stays where it lies, in Python's own format."""
    cdef list posts = []
    cdef int64_t[::1] row_starts = np.zeros(len(rows) + 1, np.int64)
    cdef Py_ssize_t i
    cdef tuple collections = (list, tuple, np.ndarray, set, frozenset)
    for i in range(row_starts.shape[0] - 1):
        row = rows[i]
        if not isinstance(row, str) and (isinstance(row, collections) or hasattr(row, "to_list")):
            for post in row:
                add_post(posts, post, i, accounts)
        else:
            add_post(posts, row, i, accounts)
        row_starts[i + 1] = len(posts)

    cdef uintptr_t[::1] addresses = np.empty(len(posts), np.uintp)
    cdef int64_t[::1] sizes = np.empty(len(posts), np.int64)
    cdef uint8_t[::1] widths = np.empty(len(posts), np.uint8)
    for i, post in enumerate(posts):
        sizes[i] = PyUnicode_GetLength(post)
        addresses[i] = <uintptr_t>PyUnicode_DATA(post)
        widths[i] = 0 if PyUnicode_IS_ASCII(post) else PyUnicode_KIND(post)
    return addresses.base, sizes.base, widths.base, row_starts.base, posts
