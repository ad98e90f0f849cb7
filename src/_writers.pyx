"""Find what in a stream of word numbers may be a copy of another post, or a phone number."""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from word_table cimport ACCOUNT, DIGITS, LINK, MENTION, PHONE_DIGITS, REPOST, mix, prefetch

import secrets

import numpy as np


cdef extern from *:
    const int RELAXED "__ATOMIC_RELAXED"
    int64_t atomic_load "__atomic_load_n"(const int64_t*, int) noexcept nogil
    bint compare_and_swap "__sync_bool_compare_and_swap"(int64_t*, int64_t, int64_t) noexcept nogil


# Keeps crafted posts from colliding in the hash table. No result depends on it.
cdef uint64_t SEED = secrets.randbits(64)
cdef enum:
    LOOKAHEAD = 12
    END = 6  # the tokens at either end of a post that identify it
    PASSAGE = 12  # the tokens that do so anywhere


cdef struct Key:
    uint64_t code
    uint64_t rank  # of the row; the lowest one counts as the writer
    int64_t start, stop


cdef inline bint is_repost(const int32_t* ids, const uint8_t* traits, int64_t i) noexcept nogil:
    return traits[ids[i]] == REPOST and traits[ids[i + 1]] == MENTION


cdef inline uint64_t code_of(const int32_t* ids, const uint64_t* digests, int64_t n, uint64_t code) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        code = mix(code + digests[ids[i]])
    return code


cdef int64_t post_keys(
    const int32_t* ids, const uint64_t* digests, const uint8_t* traits, int64_t start, int64_t stop, Key* keys
) noexcept nogil:
    """Write a post's keys, unless `keys` is NULL, and return their number."""
    if start == stop or traits[ids[start]] == ACCOUNT:
        return 0
    cdef int64_t i, first = start, last = stop, n_keys = 2
    cdef uint64_t rank = <uint64_t>is_repost(ids, traits, start) << 63, window = 0, lowest, before = 0
    cdef uint64_t[4] recent = [0, 0, 0, 0]
    while first < last and traits[ids[first]] & (REPOST | MENTION | LINK):
        first += 1
    while first < last and traits[ids[last - 1]] & (REPOST | MENTION | LINK):
        last -= 1
    if first == last:
        first, last = start, stop
    if last - first < END:
        if keys:
            keys[0] = Key(code_of(ids + first, digests, last - first, 1), rank, start, stop)
        return 1
    if keys:
        i = first + PASSAGE if last - first > PASSAGE else stop
        keys[0] = Key(code_of(ids + first, digests, END, 1), rank, start, i)
        i = last - PASSAGE if last - first > PASSAGE else start
        keys[1] = Key(code_of(ids + last - END, digests, END, 2), rank, i, stop)
    for i in range(1, END if rank else 0):  # a repost may be of a short post, with a comment after it
        if keys:
            keys[n_keys] = Key(code_of(ids + first, digests, i, 1), rank, start if i > 1 else first, first + i)
        n_keys += 1
    # Winnowing (Schleimer, Wilkerson and Aiken, 2003): a passage's code is the lowest of its five windows of eight.
    for i in range(first, last if last - first >= PASSAGE else first):
        window = (window << 8) + digests[ids[i]]
        lowest = min(mix(window), recent[0], recent[1], recent[2], recent[3])
        recent[i & 3] = mix(window)
        if i + 1 - first >= PASSAGE:
            if keys and lowest != before:  # it may stay the lowest for four more tokens; the next may be cut short
                keys[n_keys] = Key(mix(lowest), rank, i + 1 - PASSAGE, min(i + 6, stop))
            n_keys, before = n_keys + (lowest != before), lowest
    return n_keys


cdef int64_t row_keys(
    const int32_t* ids, const int64_t* row_starts, const uint64_t* digests, const uint8_t* traits, int64_t first,
    int64_t last, Key* keys,
) noexcept nogil:
    cdef int64_t row, i, start, before, n_keys = 0
    cdef uint64_t code
    for row in range(first, last):
        start, before, code = row_starts[row], n_keys, 0
        for i in range(row_starts[row], row_starts[row + 1]):
            code = 31 * code + digests[ids[i]]
            if ids[i] == 0 or is_repost(ids, traits, i):
                n_keys += post_keys(ids, digests, traits, start, i, keys + n_keys if keys else NULL)
                start, code = i + (ids[i] == 0), mix(code)
        for i in range(before, n_keys if keys else 0):
            keys[i].rank |= code >> 1
    return n_keys


def copy_keys(
    const int32_t[::1] ids, const int64_t[::1] row_starts, const uint64_t[::1] digests, const uint8_t[::1] traits,
    const int64_t[::1] cuts,
):
    """Rows of (code, rank, start, stop): if two posts share a code, ids[start:stop] may be a copy.

    "RT @name" starts a new post. Without the mentions and links at its ends, a post has a code for its first and for
    its last END tokens, or one for all if it has fewer; and one for each PASSAGE. The rank is a digest of the row, with
    the top bit set for a repost.
    """
    cdef int t, n_parts = cuts.shape[0] - 1
    cdef int64_t[::1] starts = np.zeros(n_parts + 1, np.int64)
    for t in prange(n_parts, nogil=True, num_threads=n_parts, schedule="static"):
        starts[t + 1] = row_keys(&ids[0], &row_starts[0], &digests[0], &traits[0], cuts[t], cuts[t + 1], NULL)
    cdef uint64_t[:, ::1] keys = np.empty((np.cumsum(starts.base, out=starts.base)[n_parts] + 1, 4), np.uint64)
    for t in prange(n_parts, nogil=True, num_threads=n_parts, schedule="static"):
        row_keys(&ids[0], &row_starts[0], &digests[0], &traits[0], cuts[t], cuts[t + 1], <Key*>&keys[starts[t], 0])
    return keys.base[:starts[n_parts]]


cdef inline int64_t home(uint64_t code, int bits) noexcept nogil:
    return mix(code ^ SEED) >> 64 - bits


cdef inline int64_t enter(
    int64_t* table, int bits, const uint64_t[:] codes, const uint64_t[:] ranks, int64_t i
) noexcept nogil:
    """Put 1 + i in the slot of codes[i], unless a lower (rank, position) is there, and return the slot."""
    cdef int64_t held, slot = home(codes[i], bits)
    while True:
        held = atomic_load(table + slot, RELAXED)
        if held and codes[held - 1] != codes[i]:
            slot = (slot + 1) & (1LL << bits) - 1
        elif held and (ranks[held - 1] < ranks[i] or (ranks[held - 1] == ranks[i] and held <= i)):
            return slot
        elif compare_and_swap(table + slot, held, i + 1):
            return slot


def lowest_of_equals(const uint64_t[:] codes, const uint64_t[:] ranks, int n_threads):
    """For each code, the position of the lowest rank with that code; of several, the first."""
    cdef int64_t i, held, n = codes.shape[0]
    cdef int bits = int(n + n // 4 + 1).bit_length()
    assert ranks.shape[0] == n
    cdef int64_t[::1] table = np.zeros(1LL << bits, np.int64), out = np.empty(n, np.int64)
    for i in prange(n, nogil=True, num_threads=n_threads, schedule="static"):
        if i + 2 * LOOKAHEAD < n:
            prefetch(&table[home(codes[i + 2 * LOOKAHEAD], bits)])
            held = atomic_load(&table[home(codes[i + LOOKAHEAD], bits)], RELAXED)
            prefetch(&codes[held - (held > 0)])
        out[i] = enter(&table[0], bits, codes, ranks, i)
    for i in prange(n, nogil=True, num_threads=n_threads, schedule="static"):
        out[i] = table[out[i]] - 1
    return out.base


def blank_spans(int32_t[::1] out, const int64_t[:] starts, const int64_t[:] stops, const uint8_t[::1] kept):
    """Blank the spans that are not `kept`."""
    cdef int64_t k, i
    with nogil:
        for k in range(starts.shape[0]):
            if not kept[k]:
                for i in range(max(starts[k], 0), min(stops[k], out.shape[0])):
                    out[i] = 0


def blank_contacts(
    int32_t[::1] out, const int32_t[::1] ids, const uint8_t[::1] traits, const int64_t[::1] addresses, int reach
):
    """Blank each run of numbers with PHONE_DIGITS digits in all, and `reach` words on each side of an address's @.

    Also each repost of at most END words, which may be cut too short for `copy_keys` to match.
    """
    cdef int64_t i, k, n_digits = 0, start = 0
    with nogil:
        for i in range(ids.shape[0]):
            if is_repost(&ids[0], &traits[0], i):
                k = i + 2
                while ids[k] and k < i + 3 + END and traits[ids[k]] != LINK:
                    k += 1
                for k in range(i + 1, k if k < i + 3 + END else i):
                    out[k] = 0
            if traits[ids[i]] & DIGITS:
                start = start if n_digits else i
                n_digits += traits[ids[i]] & DIGITS
            elif n_digits:
                for k in range(start, i if n_digits >= PHONE_DIGITS else start):
                    out[k] = 0
                n_digits = 0
        for k in range(addresses.shape[0]):
            i = start = addresses[k]
            while start > 0 and ids[start - 1] and addresses[k] - start < reach:
                start -= 1
            while ids[i] and i - addresses[k] < reach:
                i += 1
            while start < i:
                out[start] = 0
                start += 1
