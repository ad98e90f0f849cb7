"""Rewrite CSR rows as the tiles that the product kernels read; llpfast/core/tiles.py describes them."""

from cython cimport floating
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t
from libc.string cimport memset

import numpy as np

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void*) noexcept nogil

ctypedef fused index_t:
    int32_t
    int64_t

cdef enum:
    PANEL_BITS = 16
    IN_PANEL = 0xFFFF
    # Lines up to this length are grouped by length, so that the kernel's loop count is predictable.
    LENGTHS = 64


cdef class LineSorter:
    """Scratch for one direction of one block. A line's id is its panel, then its place in the tile's output."""

    cdef uint32_t[::1] cursor  # by line id: first a count, then the place of the line's next entry
    cdef uint32_t[::1] seen
    cdef uint16_t[:, ::1] lines
    cdef int64_t[:, :, ::1] buckets
    cdef int64_t[:, ::1] starts
    cdef Py_ssize_t n_lines

    def __init__(self, Py_ssize_t n_panels, Py_ssize_t max_entries):
        self.cursor = np.zeros(n_panels << PANEL_BITS, np.uint32)
        self.seen = np.empty(max_entries + 1, np.uint32)
        self.lines = np.empty((max_entries + 1, 2), np.uint16)
        self.buckets = np.empty((n_panels, LENGTHS + 1, 2), np.int64)
        self.starts = np.zeros((n_panels + 1, 2), np.int64)

    cdef void sort(self) noexcept nogil:
        """Counting sort by panel and length, which gives each line its header and its first entry."""
        cdef Py_ssize_t i, panel, length
        cdef int64_t line = 0, entry = 0
        cdef int64_t* bucket
        cdef uint32_t count, line_id
        memset(&self.buckets[0, 0, 0], 0, self.buckets.shape[0] * (LENGTHS + 1) * 2 * sizeof(int64_t))
        for i in range(self.n_lines):
            line_id = self.seen[i]
            count = self.cursor[line_id]
            bucket = &self.buckets[line_id >> PANEL_BITS, min(count, <uint32_t>LENGTHS), 0]
            bucket[0] += 1
            bucket[1] += count
        for panel in range(self.buckets.shape[0]):
            for length in range(LENGTHS + 1):
                bucket = &self.buckets[panel, length, 0]
                bucket[0], line = line, line + bucket[0]
                bucket[1], entry = entry, entry + bucket[1]
            self.starts[panel + 1, 0] = line
            self.starts[panel + 1, 1] = entry
        for i in range(self.n_lines):
            line_id = self.seen[i]
            count = self.cursor[line_id]
            bucket = &self.buckets[line_id >> PANEL_BITS, min(count, <uint32_t>LENGTHS), 0]
            self.lines[bucket[0], 0] = line_id & IN_PANEL
            self.lines[bucket[0], 1] = <uint16_t>(count - 1)
            self.cursor[line_id] = <uint32_t>bucket[1]
            bucket[0] += 1
            bucket[1] += count

    cdef bint has_repeats(self, const uint16_t* entries, Py_ssize_t n_entries) noexcept nogil:
        """Whether a filled line holds two equal neighbours; equal entries across a line's end do not count."""
        cdef Py_ssize_t i, end
        cdef uint32_t equal = 0
        for i in range(1, n_entries):
            equal += entries[i] == entries[i - 1]
        for i in range(self.n_lines):
            end = self.cursor[self.seen[i]]
            if end < n_entries:
                equal -= entries[end] == entries[end - 1]
        return equal != 0

    def take(self, bytearray lines):
        """Append the block's line headers to `lines` and clear the scratch; return each panel's first line and entry."""
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.n_lines):
                self.cursor[self.seen[i]] = 0
        starts, headers = np.array(self.starts), memoryview(self.lines[:self.n_lines])
        # No Python code runs between these two lines, so no other thread's block can come between them.
        i = len(lines) // 4
        lines += headers
        starts[:, 0] += i
        return starts


def fill_block(
    const index_t[::1] indices,
    const floating[::1] values,
    const int64_t[::1] firsts,
    const int64_t[::1] lengths,
    const uint32_t[::1] rank,
    uint32_t[::1] ranks,
    LineSorter by_row,
    LineSorter by_column,
    uint16_t[:, :] entries,
    floating[:, :] tile_values,
):
    """Write one block's entries by row into `entries[0]` and by column into `entries[1]`, and values likewise.

    Row i is `indices[firsts[i]:][:lengths[i]]`; `rank` renumbers columns and `ranks` is scratch. Empty `values`
    stand for ones. Returns False if a row names a column twice.
    """
    cdef Py_ssize_t i, j, at = 0, n_rows = lengths.shape[0], row_lines = 0, column_lines = 0
    cdef uint32_t column, line, count, row_slot, column_slot
    cdef uint16_t* row_entries
    cdef uint16_t* column_entries
    cdef bint repeats, weighted = values.shape[0] > 0
    cdef uint32_t* row_cursor = &by_row.cursor[0]
    cdef uint32_t* column_cursor = &by_column.cursor[0]
    cdef uint32_t* rows_seen = &by_row.seen[0]
    cdef uint32_t* columns_seen = &by_column.seen[0]
    by_row.n_lines = by_column.n_lines = 0
    with nogil:
        for i in range(n_rows):
            if i + 8 < n_rows and lengths[i + 8]:
                prefetch(&indices[firsts[i + 8]])
                prefetch(&indices[firsts[i + 8] + lengths[i + 8] - 1])
            for j in range(firsts[i], firsts[i] + lengths[i]):
                column = rank[indices[j]]
                ranks[at] = column
                at += 1
                line = (column >> PANEL_BITS << PANEL_BITS) | i
                count = row_cursor[line]
                row_cursor[line] = count + 1
                rows_seen[row_lines] = line
                row_lines += count == 0
                count = column_cursor[column]
                column_cursor[column] = count + 1
                columns_seen[column_lines] = column
                column_lines += count == 0
        by_row.n_lines = row_lines
        by_column.n_lines = column_lines
        by_row.sort()
        by_column.sort()
        if at == 0:
            with gil:
                return True
        row_entries = &entries[0, 0]
        column_entries = &entries[1, 0]
        at = 0
        for i in range(n_rows):
            for j in range(firsts[i], firsts[i] + lengths[i]):
                column = ranks[at]
                at += 1
                line = (column >> PANEL_BITS << PANEL_BITS) | i
                row_slot = row_cursor[line]
                row_cursor[line] = row_slot + 1
                row_entries[row_slot] = column & IN_PANEL
                column_slot = column_cursor[column]
                column_cursor[column] = column_slot + 1
                column_entries[column_slot] = <uint16_t>i
                if weighted:
                    tile_values[0, row_slot] = values[j]
                    tile_values[1, column_slot] = values[j]
        repeats = by_column.has_repeats(column_entries, at)
    return not repeats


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
