"""The blocks of AutoFeatures' matrix: rows of character n-grams, rows of a table, and blocks side by side."""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport calloc, free

from found_rows cimport Found, close_found, collect_row, mark, open_found, write_rows

import numpy as np


cdef bint unite(
    const int32_t* ids, const int64_t* row_starts, const int32_t* columns, const int64_t* starts, int32_t width,
    int64_t first, int64_t last, Found* found, int64_t* sizes,
) noexcept nogil:
    cdef int64_t row, i, k, n_new
    if not open_found(found, width, False):
        return False
    for row in range(first, last):
        n_new = 0
        for i in range(row_starts[row], row_starts[row + 1]):
            for k in range(starts[ids[i]], starts[ids[i] + 1]):
                n_new += mark(found.bits, columns[k])
        sizes[row] = n_new
        if n_new and not collect_row(found, width, n_new):
            return False
    return True


def unite_rows(
    const int32_t[::1] ids, const int64_t[::1] row_starts, const int32_t[::1] columns, const int64_t[::1] starts,
    const float[::1] scales, const int64_t[::1] cuts,
):
    """CSR arrays of `scales`, at unit length, in columns[starts[w]:starts[w + 1]] for each w of a row's ids."""
    cdef int t, n_parts = cuts.shape[0] - 1
    cdef int64_t[::1] indptr = np.zeros(cuts[n_parts] + 1, np.int64)
    cdef int32_t[::1] indices = np.empty(0, np.int32)
    cdef float[::1] values = np.empty(0, np.float32)
    if columns.shape[0] == 0 or ids.shape[0] == 0:
        return values.base, indices.base, indptr.base
    cdef Found* found = <Found*>calloc(n_parts, sizeof(Found))
    if found == NULL:
        raise MemoryError("Out of memory while matching characters.")
    try:
        for t in prange(n_parts, nogil=True, num_threads=n_parts, schedule="static"):
            found[t].complete = unite(
                &ids[0], &row_starts[0], &columns[0], &starts[0], scales.shape[0], cuts[t], cuts[t + 1], &found[t],
                &indptr[0] + 1,
            )
        for t in range(n_parts):
            if not found[t].complete:
                raise MemoryError("Out of memory while matching characters: pass fewer rows at a time.")
        size = np.cumsum(indptr.base, out=indptr.base).item(cuts[n_parts])
        indices, values = np.empty(size, np.int32), np.empty(size, np.float32)
        if size:
            for t in prange(n_parts, nogil=True, num_threads=n_parts, schedule="static"):
                write_rows(&found[t], &indptr[cuts[t]], cuts[t + 1] - cuts[t], &scales[0], &indices[0], &values[0])
        return values.base, indices.base, indptr.base
    finally:
        for t in range(n_parts):
            close_found(&found[t])
        free(found)


def interpolate(
    const double[::1] x, const double[::1] knots, const double[::1] scores, const double[::1] ranks,
    float[::1] score_out, float[::1] rank_out,
):
    """Write np.interp(x, knots, scores) and np.interp(x, knots, ranks), with a search that does not branch."""
    cdef Py_ssize_t i, low, size, half, n = knots.shape[0]
    cdef double value, t
    assert 2 <= n == scores.shape[0] == ranks.shape[0] and x.shape[0] == score_out.shape[0] == rank_out.shape[0]
    with nogil:
        for i in range(x.shape[0]):
            value, low, size = x[i], 0, n - 1
            while size > 1:
                half = size >> 1
                low += half * (knots[low + half] <= value)
                size -= half
            t = (value - knots[low]) / (knots[low + 1] - knots[low])
            t = 0 if t < 0 else 1 if t > 1 else t  # NaN stays NaN
            score_out[i] = scores[low] + t * (scores[low + 1] - scores[low])
            rank_out[i] = ranks[low] + t * (ranks[low + 1] - ranks[low])


cdef struct Table:
    const float* scores
    const float* ranks
    const int32_t* curves
    const int32_t* pairs
    const int32_t* codes
    int64_t n_rows, n_numbers, n_pairs, n_codes
    int32_t first_pair


cdef inline int64_t put(int32_t* indices, float* values, int64_t n, int32_t column, float value) noexcept nogil:
    if not (value > 0 or value < 0):  # zero or missing
        return n
    if indices:
        indices[n], values[n] = column, value
    return n + 1


cdef inline int64_t table_row(const Table* t, int64_t row, int32_t* indices, float* values) noexcept nogil:
    """Write a row's entries, unless `indices` is NULL, and return their number."""
    cdef int64_t j, n = 0
    cdef int32_t hat
    cdef float rank, product
    for j in range(t.n_numbers):
        n = put(indices, values, n, j, t.scores[j * t.n_rows + row])
    for j in range(t.n_numbers):
        rank = t.ranks[j * t.n_rows + row]
        if t.curves[j + 1] - t.curves[j] > 1 and 0 <= rank <= 1:
            rank *= t.curves[j + 1] - t.curves[j] - 1
            hat = <int32_t>rank
            n = put(indices, values, n, t.curves[j] + hat, 1 - (rank - hat))
            n = put(indices, values, n, t.curves[j] + hat + 1, rank - hat)
    for j in range(t.n_pairs):
        product = t.scores[t.pairs[2 * j] * t.n_rows + row] * t.scores[t.pairs[2 * j + 1] * t.n_rows + row]
        n = put(indices, values, n, t.first_pair + j, product)
    for j in range(t.n_codes):
        n = put(indices, values, n, t.codes[j * t.n_rows + row], t.codes[j * t.n_rows + row] >= 0)
    return n


def table_rows(
    const float[:, ::1] scores, const float[:, ::1] ranks, const int32_t[::1] curves, const int32_t[:, ::1] pairs,
    const int32_t[:, ::1] codes, const uint8_t[::1] known, int n_threads,
):
    """CSR arrays of the `known` rows of a table, whose columns are the first axis of each input.

    In order: each score; for number j, hat functions of its rank in columns curves[j]:curves[j + 1]; the product
    of each pair of scores; and a 1 in column codes[j, row], unless that is negative.
    """
    cdef int64_t row, n_rows = known.shape[0]
    assert scores.shape[1] == ranks.shape[1] == codes.shape[1] == n_rows
    assert scores.shape[0] == ranks.shape[0] == curves.shape[0] - 1
    cdef Table t = Table(
        NULL, NULL, &curves[0], NULL, NULL, n_rows, scores.shape[0], pairs.shape[0], codes.shape[0],
        curves[scores.shape[0]],
    )
    if n_rows and t.n_numbers:
        t.scores, t.ranks = &scores[0, 0], &ranks[0, 0]
    if t.n_pairs:
        t.pairs = &pairs[0, 0]
    if n_rows and t.n_codes:
        t.codes = &codes[0, 0]
    cdef int64_t[::1] indptr = np.zeros(n_rows + 1, np.int64)
    for row in prange(n_rows, nogil=True, num_threads=n_threads, schedule="static"):
        if known[row]:
            indptr[row + 1] = table_row(&t, row, NULL, NULL)
    size = np.cumsum(indptr.base, out=indptr.base).item(n_rows)
    cdef int32_t[::1] indices = np.empty(size, np.int32)
    cdef float[::1] values = np.empty(size, np.float32)
    for row in prange(n_rows, nogil=True, num_threads=n_threads, schedule="static"):
        if indptr[row + 1] > indptr[row]:
            table_row(&t, row, &indices[indptr[row]], &values[indptr[row]])
    return values.base, indices.base, indptr.base


def copy_block(
    const float[::1] values, const int32_t[::1] indices, const int64_t[::1] indptr, int32_t first_column,
    int64_t[::1] cursors, float[::1] out_values, int32_t[::1] out_indices, int n_threads,
):
    """Append each row of a CSR block at its cursor, which moves on."""
    cdef int64_t row, k, shift
    for row in prange(cursors.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        shift = cursors[row] - indptr[row]
        for k in range(indptr[row], indptr[row + 1]):
            out_values[k + shift] = values[k]
            out_indices[k + shift] = indices[k] + first_column
        cursors[row] = indptr[row + 1] + shift
