"""What the columns of CSR rows have in common: how often they occur, and the scales that make their values."""

from cython cimport floating
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memset

import numpy as np

cdef extern from *:
    int leading_zeros "__builtin_clz"(unsigned int) noexcept nogil
    void prefetch "__builtin_prefetch"(const void*) noexcept nogil

ctypedef fused index_t:
    int32_t
    int64_t

# Columns in several rows come first, by the octave of their count. Then these.
cdef enum:
    LEADER = 31  # the first of the columns that one row has to itself
    FOLLOWER = 32
    UNUSED = 33

cdef enum:
    AHEAD = 512  # values to prefetch where only some are read
    TALLIES_AHEAD = 32

cdef struct Tally:
    uint32_t count, last_row  # rows count from 1


def count_columns(
    const index_t[::1] indices, const int64_t[::1] indptr, const uint8_t[::1] wanted, Py_ssize_t start, Py_ssize_t stop,
    uint32_t[:, ::1] tallies,
):
    """Tally the columns of the wanted rows in a range. Returns whether one of them names a column twice."""
    cdef Py_ssize_t row, j, repeats = 0, last = indptr[stop] - 1
    cdef Tally* columns = <Tally*>&tallies[0, 0]
    cdef Tally* column
    with nogil:
        memset(columns, 0, tallies.shape[0] * sizeof(Tally))
        for row in range(start, stop):
            if wanted[row]:
                for j in range(indptr[row], indptr[row + 1]):
                    prefetch(columns + indices[min(j + TALLIES_AHEAD, last)])
                    column = columns + indices[j]
                    repeats += column.last_row == row + 1
                    column[0] = Tally(column.count + 1, <uint32_t>(row + 1))
    return repeats > 0


def order_columns(uint32_t[:, :, ::1] tallies, Py_ssize_t n_rows):
    """From each range's tallies: the order, its inverse, the first follower's place, and each follower's leader's.

    Columns of one octave keep their order, so that reordering an operand reads it in a few sweeps.
    """
    cdef Py_ssize_t part, column, i, n_columns = tallies.shape[1]
    cdef uint32_t count, row
    cdef uint8_t[::1] kinds = np.empty(n_columns, np.uint8)
    cdef int32_t[::1] order = np.empty(n_columns, np.int32), row_leaders = np.zeros(n_rows + 1, np.int32)
    cdef uint32_t[::1] places = np.empty(n_columns, np.uint32)
    cdef int64_t[::1] ends = np.zeros(UNUSED + 2, np.int64)
    with nogil:
        for column in range(n_columns):
            count = row = 0
            for part in range(tallies.shape[0]):
                count += tallies[part, column, 0]
                row |= tallies[part, column, 1]
            kinds[column] = leading_zeros(count) if count else UNUSED
            if count == 1:
                tallies[0, column, 1] = row
                if row_leaders[row]:
                    kinds[column] = FOLLOWER
                else:
                    row_leaders[row] = <int32_t>(column + 1)
            ends[kinds[column] + 1] += 1
        for i in range(UNUSED):
            ends[i + 1] += ends[i]
        for column in range(n_columns):
            places[column] = <uint32_t>ends[kinds[column]]
            order[places[column]] = <int32_t>column
            ends[kinds[column]] += 1
    cdef int32_t[::1] leaders = np.empty(ends[FOLLOWER] - ends[LEADER], np.int32)
    for i in range(leaders.shape[0]):
        leaders[i] = places[row_leaders[tallies[0, order[ends[LEADER] + i], 1]] - 1]
    return order.base, places.base, ends[LEADER], leaders.base


cdef inline int32_t _root(int32_t column, int32_t* parent, double* scale) noexcept nogil:
    """The root of a column's tree. Hangs the column from it, so that `scale` is relative to the root."""
    cdef int32_t root = parent[column]
    while parent[root] != root:
        scale[column] *= scale[root]
        root = parent[root]
    parent[column] = root
    return root


def column_scales(const index_t[::1] indices, const floating[::1] values, const int64_t[::1] indptr, n_columns):
    """The column scales c for which values are r[row] * c[column], if there are any; `row_scales` checks.

    Two entries of a row fix the ratio of their columns' scales, so this is a union-find with ratios on its edges.
    """
    result = np.ones(n_columns)
    cdef double[::1] scale = result
    cdef int32_t[::1] parent = np.arange(n_columns, dtype=np.int32), size = np.ones(n_columns, np.int32)
    cdef Py_ssize_t i, j
    cdef int32_t first, root, other
    cdef double ratio
    with nogil:
        for i in range(indptr.shape[0] - 1):
            if indptr[i] == indptr[i + 1]:
                continue
            prefetch(&values[0] + indptr[i] + AHEAD)
            prefetch(&values[0] + indptr[i] + AHEAD + 8)
            first = <int32_t>indices[indptr[i]]
            root = _root(first, &parent[0], &scale[0])
            for j in range(indptr[i] + 1, indptr[i + 1]):
                if parent[indices[j]] == root:
                    continue
                other = _root(<int32_t>indices[j], &parent[0], &scale[0])
                if other == root:
                    continue
                ratio = (values[j] / scale[indices[j]]) / (values[indptr[i]] / scale[first])
                if size[other] > size[root]:
                    root, other, ratio = other, root, 1 / ratio
                parent[other] = root
                scale[other] = ratio
                size[root] += size[other]
                _root(first, &parent[0], &scale[0])
        for i in range(scale.shape[0]):
            _root(<int32_t>i, &parent[0], &scale[0])
    return result


def row_scales(
    const index_t[::1] indices,
    const floating[::1] values,
    const int64_t[::1] indptr,
    const double[::1] column_scale,
    double tolerance,
    double[::1] out,
):
    """Write each row's scale; returns whether row scale times column scale gives every value."""
    cdef Py_ssize_t i, j, misses = 0
    cdef double scale
    with nogil:
        for i in range(out.shape[0]):
            scale = values[indptr[i]] / column_scale[indices[indptr[i]]] if indptr[i] < indptr[i + 1] else 1
            out[i] = scale
            for j in range(indptr[i], indptr[i + 1]):
                misses += not fabs(scale * column_scale[indices[j]] - values[j]) <= tolerance * fabs(values[j])
            if misses:
                break
    return misses == 0
