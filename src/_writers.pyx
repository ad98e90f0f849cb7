"""Find what in a stream of word numbers may be a copy of another post, or a phone number."""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free

from word_table cimport ACCOUNT, DIGITS, LINK, MENTION, PHONE_DIGITS, REPOST, Buffer, append, mix, reserve

import numpy as np

cdef enum:
    SHORTEST_COPY = 6  # tokens; two people may write the same shorter post


cdef struct Key:
    uint64_t code
    uint64_t rank  # of the row; the lowest one counts as the writer
    int64_t start, stop


cdef struct Found:
    Buffer keys
    bint complete
    char padding[128]  # threads do not share a cache line


cdef inline bint add_key(Buffer* keys, uint64_t code, bint marked, int64_t start, int64_t stop) noexcept nogil:
    cdef Key key = Key(code, <uint64_t>marked << 63, start, stop)
    if not reserve(keys, sizeof(Key)):
        return False
    append(keys, &key, sizeof(Key))
    return True


cdef bint post_keys(
    const int32_t* ids, const uint64_t* digests, const uint8_t* traits, int64_t start, int64_t stop, Buffer* keys,
    uint64_t* row_code,
) noexcept nogil:
    cdef int64_t i, first = start, last = stop, n, length = SHORTEST_COPY
    cdef uint64_t head = 1, tail = 2, whole = 0
    cdef uint8_t seen = 0
    for i in range(start, stop):
        seen |= traits[ids[i]]
        whole = 31 * whole + digests[ids[i]]
        if traits[ids[i]] == REPOST and traits[ids[i + 1]] == MENTION and i + 2 < stop:
            first = i + 2
    row_code[0] = mix(row_code[0] + whole)
    while last > first + 1 and traits[ids[last - 1]] == LINK:
        last -= 1
    n = last - first
    for i in range(1, n + 1):
        head, tail = mix(head + digests[ids[first + i - 1]]), mix(tail + digests[ids[last - i]])
        if i == length:
            length *= 2
            if not (
                add_key(keys, head, first > start, start, first + length if length < n else stop)
                and add_key(keys, tail, first > start, last - length if length < n else start, stop)
            ):
                return False
    if 0 < n < SHORTEST_COPY and seen & ~(ACCOUNT | REPOST):
        return add_key(keys, head, first > start, start, stop)
    return True


cdef bint row_keys(
    const int32_t* ids, const int64_t* row_starts, const uint64_t* digests, const uint8_t* traits, int64_t first,
    int64_t last, Buffer* keys,
) noexcept nogil:
    cdef int64_t row, i, start, before
    cdef uint64_t code
    for row in range(first, last):
        start, before, code = row_starts[row], keys.size // sizeof(Key), 0
        for i in range(row_starts[row], row_starts[row + 1]):
            if ids[i] == 0:
                if not post_keys(ids, digests, traits, start, i, keys, &code):
                    return False
                start = i + 1
        for i in range(before, keys.size // <int64_t>sizeof(Key)):
            (<Key*>keys.data)[i].rank |= code >> 1
    return True


def copy_keys(
    const int32_t[::1] ids, const int64_t[::1] row_starts, const uint64_t[::1] digests, const uint8_t[::1] traits,
    const int64_t[::1] cuts,
):
    """Rows of (code, rank, start, stop): if two posts share a code, ids[start:stop] may be a copy.

    A post has a code for its first and for its last 6, 12, 24, ... tokens, not counting "RT @name" and final links.
    Each stands for twice as many, since a copy may be cut short anywhere. A shorter post has a code only if it holds
    a mention, a link or a number. The rank is a digest of the row, with the top bit set for a post marked "RT".
    """
    cdef int t, n_parts = cuts.shape[0] - 1
    cdef Found* found = <Found*>calloc(n_parts, sizeof(Found))
    if found == NULL:
        raise MemoryError("Out of memory while looking for copies.")
    try:
        for t in prange(n_parts, nogil=True, num_threads=n_parts, schedule="static"):
            found[t].complete = row_keys(
                &ids[0], &row_starts[0], &digests[0], &traits[0], cuts[t], cuts[t + 1], &found[t].keys
            )
        parts = [np.zeros(0, np.uint8)]
        for t in range(n_parts):
            if not found[t].complete:
                raise MemoryError("Out of memory while looking for copies: pass fewer rows at a time.")
            if found[t].keys.size:
                parts.append(np.asarray(<uint8_t[:found[t].keys.size]>found[t].keys.data))
        return np.concatenate(parts).view(np.uint64).reshape(-1, 4)
    finally:
        for t in range(n_parts):
            free(found[t].keys.data)
        free(found)


def blank_spans(int32_t[::1] out, const int64_t[:] starts, const int64_t[:] stops):
    cdef int64_t k, i
    with nogil:
        for k in range(starts.shape[0]):
            for i in range(max(starts[k], 0), min(stops[k], out.shape[0])):
                out[i] = 0


def blank_contacts(
    int32_t[::1] out, const int32_t[::1] ids, const uint8_t[::1] traits, const int64_t[::1] addresses, int reach
):
    """Blank each run of numbers with PHONE_DIGITS digits in all, and `reach` words on each side of an address's @."""
    cdef int64_t i, k, n_digits = 0, start = 0
    with nogil:
        for i in range(ids.shape[0]):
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
