"""Count the rows that use each word, and each extension of a known n-gram by one word."""

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t

import numpy as np


cdef struct Tally:
    int32_t n_rows
    int32_t last_row  # counted from 1


cdef struct Use:
    int32_t word
    int32_t row  # counted from 1; once a group is counted, the number of rows


cdef inline void see(Tally* tally, int32_t row) noexcept nogil:
    tally.n_rows += tally.last_row != row
    tally.last_row = row


def count_words(const int32_t[::1] ids, const int64_t[::1] row_starts, int n_words, const int64_t[::1] cuts):
    """The number of rows that hold each word."""
    cdef int t, n_parts = cuts.shape[0] - 1
    cdef int32_t[:, :, ::1] tallies = np.zeros((n_parts, n_words, 2), np.int32)
    cdef int64_t row, i
    for t in prange(n_parts, nogil=True, num_threads=n_parts, schedule="static"):
        for row in range(cuts[t], cuts[t + 1]):
            for i in range(row_starts[row], row_starts[row + 1]):
                see(<Tally*>&tallies[t, ids[i], 0], row + 1)
    return tallies.base[:, :, 0].sum(axis=0, dtype=np.int64)


def renumber(const int32_t[::1] ids, const int32_t[::1] numbers, int n_threads):
    """numbers[ids], on several threads and without NumPy's 64-bit copy of `ids`."""
    cdef int32_t[::1] out = np.empty(ids.shape[0], np.int32)
    cdef int64_t i
    for i in prange(ids.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        out[i] = numbers[ids[i]]
    return out.base


cdef int64_t count_group(Use* uses, int64_t size, Tally* tallies, int64_t min_rows) noexcept nogil:
    """Overwrite one prefix's uses, which are in row order, with its frequent words and their counts."""
    cdef int64_t k, n_distinct = 0, n_kept = 0
    cdef Use use
    for k in range(size):
        use = uses[k]
        uses[n_distinct].word = use.word
        n_distinct += tallies[use.word].n_rows == 0
        see(&tallies[use.word], use.row)
    for k in range(n_distinct):
        use = Use(uses[k].word, tallies[uses[k].word].n_rows)
        tallies[use.word] = Tally(0, 0)
        uses[n_kept] = use
        n_kept += use.row >= min_rows
    return n_kept


def count_extensions(
    const int32_t[::1] prefixes, int n_prefixes, const int32_t[::1] ids, int n_words,
    const int64_t[::1] row_starts, int64_t min_rows, const int64_t[::1] cuts,
):
    """Count the rows that hold each pair (prefixes[i], ids[i + 1]) of two numbers above 0.

    Returns prefix << 32 | word, and the count, for the pairs in at least `min_rows` rows. Sorting the uses
    by prefix leaves one small table to count in, where a hash table of all pairs would miss the cache.
    """
    cdef int t, n_parts = cuts.shape[0] - 1
    cdef int64_t row, i, k, prefix
    cdef int64_t[:, ::1] cursors = np.zeros((n_parts, n_prefixes), np.int64)
    for t in prange(n_parts, nogil=True, num_threads=n_parts, schedule="static"):
        for i in range(row_starts[cuts[t]], row_starts[cuts[t + 1]]):
            cursors[t, prefixes[i]] += prefixes[i] != 0 and ids[i + 1] != 0

    cdef int64_t[::1] starts = np.zeros(n_prefixes + 1, np.int64)
    k = 0
    for prefix in range(n_prefixes):
        for t in range(n_parts):
            cursors[t, prefix], k = k, k + cursors[t, prefix]
        starts[prefix + 1] = k
    cdef int32_t[:, ::1] storage = np.empty((k + 1, 2), np.int32)
    cdef Use* uses = <Use*>&storage[0, 0]
    for t in prange(n_parts, nogil=True, num_threads=n_parts, schedule="static"):
        for row in range(cuts[t], cuts[t + 1]):
            for i in range(row_starts[row], row_starts[row + 1]):
                if prefixes[i] and ids[i + 1]:
                    uses[cursors[t, prefixes[i]]] = Use(ids[i + 1], row + 1)
                    cursors[t, prefixes[i]] += 1

    cdef int32_t[:, :, ::1] tallies = np.zeros((n_parts, n_words, 2), np.int32)
    cdef int64_t[::1] n_kept = np.zeros(n_prefixes, np.int64)
    for prefix in prange(n_prefixes, nogil=True, num_threads=n_parts, schedule="dynamic", chunksize=64):
        n_kept[prefix] = count_group(
            uses + starts[prefix], starts[prefix + 1] - starts[prefix], <Tally*>&tallies[threadid(), 0, 0],
            min_rows,
        )

    cdef int64_t[::1] pairs = np.empty(n_kept.base.sum(), np.int64), counts = np.empty_like(pairs)
    k = 0
    for prefix in range(n_prefixes):
        for i in range(starts[prefix], starts[prefix] + n_kept[prefix]):
            pairs[k], counts[k] = prefix << 32 | uses[i].word, uses[i].row
            k += 1
    return pairs.base, counts.base
