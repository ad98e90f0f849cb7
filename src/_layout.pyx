"""Write the layouts that the kernels read; llpfast/core/tiles.py and members.py describe them."""

from cython cimport final, floating
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t
from libc.string cimport memcpy, memset

import numpy as np

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void*) noexcept nogil

ctypedef fused index_t:
    int32_t
    int64_t

ctypedef fused stored_t:
    float
    double

cdef enum:
    PANEL_BITS = 16
    IN_PANEL = 0xFFFF
    # Shorter lines are put in runs of one length, which the kernel takes several at a time.
    LENGTHS = 64
    AHEAD = 16  # rows to prefetch, since bag order visits them at random


cdef struct Stray:
    # An entry outside the first panel. Its line's id is the panel and then the row.
    uint32_t line, column


@final
cdef class TileWriter:
    """One thread's scratch for writing blocks of rows. `codes` holds each column's panel and then its place there.

    Most entries are in the first panel, the head, and move a row at a time. The strays move one by one.
    """

    cdef const uint32_t[::1] codes
    cdef uint16_t[::1] head, headers
    cdef uint32_t[::1] head_ends, cursor, seen  # cursor, by line id: a count, then the next entry's place
    cdef uint32_t[:, ::1] strays
    cdef double[:, ::1] values  # room for the head's and the strays'
    cdef int64_t[:, :, ::1] buckets
    cdef int64_t[:, ::1] starts
    cdef Py_ssize_t n_lines, n_strays

    def __init__(self, codes, Py_ssize_t n_panels, Py_ssize_t max_entries):
        cdef Py_ssize_t size = max_entries + 1
        self.codes = codes
        self.head, self.headers = np.empty(size, np.uint16), np.empty(3 * size, np.uint16)
        self.seen, self.strays = np.empty(size, np.uint32), np.empty((size, 2), np.uint32)
        self.values = np.empty((2, size))
        self.head_ends = np.zeros(IN_PANEL + 1, np.uint32)
        self.cursor = np.zeros(n_panels << PANEL_BITS, np.uint32)
        self.buckets = np.empty((n_panels, LENGTHS + 1, 2), np.int64)
        self.starts = np.zeros((n_panels + 1, 2), np.int64)

    cdef inline void count(self, uint32_t line, uint32_t n) noexcept nogil:
        cdef uint32_t before = self.cursor[line]
        self.cursor[line] = before + n
        self.seen[self.n_lines] = line
        self.n_lines += (before == 0) & (n > 0)

    cdef inline int64_t* bucket_of(self, uint32_t line) noexcept nogil:
        return &self.buckets[line >> PANEL_BITS, min(self.cursor[line], <uint32_t>LENGTHS), 0]

    cdef void sort(self, Py_ssize_t n_rows) noexcept nogil:
        """Counting sort of the lines by panel and length. Writes the headers, and leaves room for the entries."""
        cdef Py_ssize_t i, panel, length
        cdef int64_t n, header = 0, entry = 0
        cdef int64_t* bucket
        cdef uint16_t* headers = &self.headers[0]
        cdef uint32_t count, line
        self.n_lines = 0
        for i in range(n_rows):
            self.count(i, self.head_ends[i + 1] - self.head_ends[i])
        for i in range(self.n_strays):
            self.count(self.strays[i, 0], 1)
        memset(&self.buckets[0, 0, 0], 0, self.buckets.shape[0] * (LENGTHS + 1) * 2 * sizeof(int64_t))
        for i in range(self.n_lines):
            bucket = self.bucket_of(self.seen[i])
            bucket[0] += 1
            bucket[1] += self.cursor[self.seen[i]]
        for panel in range(self.buckets.shape[0]):
            for length in range(1, LENGTHS + 1):
                bucket = &self.buckets[panel, length, 0]
                n = bucket[0]
                if n and length < LENGTHS:
                    headers[header], headers[header + 1] = length - 1, n
                    header += 2
                bucket[0], header = header, header + n * (1 if length < LENGTHS else 3)
                bucket[1], entry = entry, entry + bucket[1]
            self.starts[panel + 1, 0] = header
            self.starts[panel + 1, 1] = entry
        for i in range(self.n_lines):
            line = self.seen[i]
            count, bucket = self.cursor[line], self.bucket_of(line)
            if count >= LENGTHS:
                headers[bucket[0]], headers[bucket[0] + 1] = count - 1, 1
                bucket[0] += 2
            headers[bucket[0]] = line & IN_PANEL
            self.cursor[line] = <uint32_t>bucket[1]
            bucket[0] += 1
            bucket[1] += count

    def write(
        self,
        const index_t[::1] indices,
        const floating[::1] values,
        const int64_t[::1] firsts,
        const int64_t[::1] ends,
        uint16_t[::1] entries,
        stored_t[::1] tile_values,
        bytearray headers,
    ):
        """Write a block whose row i starts at `indices[firsts[i]]`, and has `ends[i + 1] - ends[i]` distinct columns.

        Empty `values` stand for ones. Appends to `headers`, and returns each panel's first header and entry.
        """
        cdef Py_ssize_t row, j, n, slot, n_head = 0, n_strays = 0, n_rows = firsts.shape[0]
        cdef uint32_t code
        cdef const uint32_t* codes = &self.codes[0]
        cdef uint16_t* head = &self.head[0]
        cdef Stray* strays = <Stray*>&self.strays[0, 0]
        cdef stored_t* head_values = <stored_t*>&self.values[0, 0]
        cdef stored_t* stray_values = <stored_t*>&self.values[1, 0]
        cdef bint weighted = values.shape[0] > 0
        with nogil:
            for row in range(n_rows):
                n = ends[row + AHEAD + 1] - ends[row + AHEAD] if row + AHEAD < n_rows else 0
                if n:
                    _prefetch_ends(<const char*>&indices[firsts[row + AHEAD]], n * sizeof(index_t))
                    if weighted:
                        _prefetch_ends(<const char*>&values[firsts[row + AHEAD]], n * sizeof(floating))
                for j in range(firsts[row], firsts[row] + ends[row + 1] - ends[row]):
                    # Each entry goes on both lists and one of them keeps it, since a branch could not be predicted.
                    code = codes[indices[j]]
                    head[n_head] = <uint16_t>code
                    strays[n_strays] = Stray(<uint32_t>row, code)
                    if weighted:
                        head_values[n_head] = stray_values[n_strays] = <stored_t>values[j]
                    n_head += code <= IN_PANEL
                    n_strays += code > IN_PANEL
                self.head_ends[row + 1] = <uint32_t>n_head
            for j in range(n_strays):
                strays[j].line |= strays[j].column >> PANEL_BITS << PANEL_BITS
            self.n_strays = n_strays
            self.sort(n_rows)
            for row in range(n_rows):
                slot, n_head = self.cursor[row], self.head_ends[row]
                n = self.head_ends[row + 1] - n_head
                if n:
                    memcpy(&entries[slot], head + n_head, n * sizeof(uint16_t))
                    if weighted:
                        memcpy(&tile_values[slot], head_values + n_head, n * sizeof(stored_t))
            for j in range(n_strays):
                slot = self.cursor[strays[j].line]
                self.cursor[strays[j].line] += 1
                entries[slot] = <uint16_t>strays[j].column
                if weighted:
                    tile_values[slot] = stray_values[j]
            for j in range(self.n_lines):
                self.cursor[self.seen[j]] = 0
        starts, own = np.array(self.starts), memoryview(self.headers[:self.starts[self.starts.shape[0] - 1, 0]])
        # No Python code runs between these two lines, so no other thread's block can come between them.
        n = len(headers) // 2
        headers += own
        starts[:, 0] += n
        return starts


cdef inline void _prefetch_ends(const char* start, size_t n_bytes) noexcept nogil:
    prefetch(start)
    prefetch(start + n_bytes // 2)
    prefetch(start + n_bytes - 1)


def assign_slots(const int32_t[::1] segment_bags, Py_ssize_t n_bags):
    """`segment_slots` and `spill_bags`, as llpfast/core/members.py describes them."""
    cdef Py_ssize_t segment, bag, n_spills = 0
    cdef unsigned char[::1] taken = np.zeros(n_bags, np.uint8)
    cdef int32_t[::1] slots = np.empty(segment_bags.shape[0], np.int32), spills = np.empty_like(slots.base)
    for segment in range(segment_bags.shape[0]):
        bag = spills[n_spills] = segment_bags[segment]
        slots[segment] = <int32_t>(n_bags + n_spills if taken[bag] else bag)
        n_spills += taken[bag]
        taken[bag] = True
    return slots.base, spills.base[:n_spills].copy()
