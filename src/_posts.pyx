"""Flatten Python rows, each a text or a list of posts, without a loop in Python."""

from cpython.unicode cimport PyUnicode_AsEncodedString, PyUnicode_AsUTF8AndSize
from libc.stdint cimport int64_t, uintptr_t

import reprlib

import numpy as np


cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object)


cdef int add_post(list posts, post, Py_ssize_t row, bint accounts, int64_t limit) except -1:
    if isinstance(post, str):
        # ASCII is read where it lies. "replace" turns a lone surrogate, the remains of an emoji cut in
        # half, into punctuation.
        if PyUnicode_IS_ASCII(post):
            posts.append(post)
        elif len(post) > limit:
            raise OverflowError(row)
        else:
            posts.append(PyUnicode_AsEncodedString(post, "utf-8", "replace"))
    elif accounts and isinstance(post, (int, np.integer)) and not isinstance(post, bool):
        posts.append(b"%d" % post)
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
    """Return each post's address and size as UTF-8, each row's first post, and what keeps them alive."""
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

    cdef uintptr_t[::1] addresses = np.empty(len(posts), np.uintp)
    cdef int64_t[::1] sizes = np.empty(len(posts), np.int64)
    cdef Py_ssize_t size
    for i, post in enumerate(posts):
        if isinstance(post, bytes):
            addresses[i], size = <uintptr_t><const char*>post, len(<bytes>post)
        else:
            addresses[i] = <uintptr_t>PyUnicode_AsUTF8AndSize(post, &size)
        sizes[i] = size
    return addresses.base, sizes.base, row_starts.base, posts
