"""Rewrite CSR rows as the tiles that the product kernels read; llpfast/core/tiles.py describes them."""

from cython cimport final, floating
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t
from libc.string cimport memcpy, memset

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
    AHEAD = 16  # rows to prefetch, since bag order visits them at random


cdef struct Stray:
    # An entry outside the first panel. Its line's id is the panel and then the row.
    uint32_t line, column


@final
cdef class TileWriter:
    """One thread's scratch for writing blocks of rows. `rank` renumbers the columns.

    Most entries are in the first panel, the head, and move a row at a time. The strays move one by one.
    """

    cdef const uint32_t[::1] rank
    cdef uint16_t[::1] head
    cdef uint32_t[::1] head_ends, cursor, seen, stamps  # cursor, by line id: a count, then the next entry's place
    cdef uint32_t[:, ::1] strays
    cdef int64_t[:, ::1] sources  # where the head's and the strays' values are
    cdef uint16_t[:, ::1] lines
    cdef int64_t[:, :, ::1] buckets
    cdef int64_t[:, ::1] starts
    cdef Py_ssize_t n_lines, n_strays

    def __init__(self, rank, Py_ssize_t max_entries):
        cdef Py_ssize_t n_panels = (len(rank) + IN_PANEL) >> PANEL_BITS, size = max_entries + 1
        self.rank = rank
        self.head, self.lines = np.empty(size, np.uint16), np.empty((size, 2), np.uint16)
        self.seen, self.strays = np.empty(size, np.uint32), np.empty((size, 2), np.uint32)
        self.sources = np.empty((2, size), np.int64)
        self.head_ends, self.stamps = np.zeros((2, IN_PANEL + 1), np.uint32)
        self.cursor = np.zeros(n_panels << PANEL_BITS, np.uint32)
        self.buckets = np.empty((n_panels, LENGTHS + 1, 2), np.int64)
        self.starts = np.zeros((n_panels + 1, 2), np.int64)

    cdef inline void count(self, uint32_t line, uint32_t n) noexcept nogil:
        cdef uint32_t before = self.cursor[line]
        self.cursor[line] = before + n
        self.seen[self.n_lines] = line
        self.n_lines += (before == 0) & (n > 0)

    cdef bint sort(self, Py_ssize_t n_rows) noexcept nogil:
        """Counting sort of the lines by panel and length. False if one is longer than a panel."""
        cdef Py_ssize_t i, panel, length
        cdef int64_t line = 0, entry = 0
        cdef int64_t* bucket
        cdef uint32_t count, line_id, longest = 0
        self.n_lines = 0
        for i in range(n_rows):
            self.count(i, self.head_ends[i + 1] - self.head_ends[i])
        for i in range(self.n_strays):
            self.count(self.strays[i, 0], 1)
        memset(&self.buckets[0, 0, 0], 0, self.buckets.shape[0] * (LENGTHS + 1) * 2 * sizeof(int64_t))
        for i in range(self.n_lines):
            line_id = self.seen[i]
            count = self.cursor[line_id]
            bucket = &self.buckets[line_id >> PANEL_BITS, min(count, <uint32_t>LENGTHS), 0]
            bucket[0] += 1
            bucket[1] += count
            longest = max(longest, count)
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
        return longest <= IN_PANEL + 1

    cdef bint has_repeats(self, const uint16_t* entries) noexcept nogil:
        cdef Py_ssize_t line, j, repeats = 0
        cdef uint32_t* stamps = &self.stamps[0]
        memset(stamps, 0, (IN_PANEL + 1) * sizeof(uint32_t))
        for line in range(1, self.n_lines + 1):
            for j in range(self.lines[line - 1, 1] + 1):
                repeats += stamps[entries[j]] == line
                stamps[entries[j]] = <uint32_t>line
            entries += self.lines[line - 1, 1] + 1
        return repeats > 0

    def write(
        self,
        const index_t[::1] indices,
        const floating[::1] values,
        const int64_t[::1] firsts,
        const int64_t[::1] lengths,
        uint16_t[::1] entries,
        floating[::1] tile_values,
        bytearray lines,
    ):
        """Write a block whose row i is `indices[firsts[i]:][:lengths[i]]`. Empty `values` stand for ones.

        Appends its line headers to `lines`. Returns each panel's first line and entry, or None if a row names a
        column twice.
        """
        cdef Py_ssize_t row, j, n, slot, n_head = 0, n_strays = 0, n_rows = lengths.shape[0]
        cdef uint32_t column
        cdef const uint32_t* rank = &self.rank[0]
        cdef uint16_t* head = &self.head[0]
        cdef Stray* strays = <Stray*>&self.strays[0, 0]
        cdef bint distinct, weighted = values.shape[0] > 0
        with nogil:
            for row in range(n_rows):
                if row + AHEAD < n_rows and lengths[row + AHEAD]:
                    prefetch(&indices[firsts[row + AHEAD]])
                    prefetch(&indices[firsts[row + AHEAD] + lengths[row + AHEAD] - 1])
                for j in range(firsts[row], firsts[row] + lengths[row]):
                    # Each entry goes on both lists and one of them keeps it, since a branch could not be predicted.
                    column = rank[indices[j]]
                    head[n_head] = <uint16_t>column
                    strays[n_strays].line = <uint32_t>row
                    strays[n_strays].column = column
                    if weighted:
                        self.sources[0, n_head] = self.sources[1, n_strays] = j
                    n_head += column <= IN_PANEL
                    n_strays += column > IN_PANEL
                self.head_ends[row + 1] = <uint32_t>n_head
            for j in range(n_strays):
                strays[j].line |= strays[j].column >> PANEL_BITS << PANEL_BITS
            self.n_strays = n_strays
            distinct = self.sort(n_rows)
            for row in range(n_rows):
                slot, n_head = self.cursor[row], self.head_ends[row]
                n = self.head_ends[row + 1] - n_head
                if n:
                    memcpy(&entries[slot], head + n_head, n * sizeof(uint16_t))
                for j in range(n * weighted):
                    tile_values[slot + j] = values[self.sources[0, n_head + j]]
            for j in range(n_strays):
                slot = self.cursor[strays[j].line]
                self.cursor[strays[j].line] += 1
                entries[slot] = <uint16_t>strays[j].column
                if weighted:
                    tile_values[slot] = values[self.sources[1, j]]
            for j in range(self.n_lines):
                self.cursor[self.seen[j]] = 0
            if distinct and self.n_lines:
                distinct = not self.has_repeats(&entries[0])
        starts, headers = np.array(self.starts), memoryview(self.lines[:self.n_lines])
        # No Python code runs between these two lines, so no other thread's block can come between them.
        n = len(lines) // 4
        lines += headers
        starts[:, 0] += n
        return starts if distinct else None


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
