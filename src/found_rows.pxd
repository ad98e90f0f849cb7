# One thread's rows of a CSR matrix. A bit set sorts each row's columns and drops the repeats.

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free

from word_table cimport Buffer, lowest_bit, reserve


cdef struct Found:
    Buffer phrases  # int32, row after row
    Buffer counts  # float, beside them
    uint64_t* bits[3]  # a bit per phrase seen in this row, and two summaries, each 64 times shorter
    Buffer marked[2]  # int32: the words of bits[0] and bits[1] that are not zero
    uint32_t* tally
    bint complete
    char padding[128]  # threads do not share a cache line


cdef inline bint open_found(Found* found, int32_t n_phrases, bint count) noexcept nogil:
    cdef int level
    for level in range(3):
        found.bits[level] = <uint64_t*>calloc((n_phrases >> 6 * (level + 1)) + 1, sizeof(uint64_t))
        if found.bits[level] == NULL:
            return False
    if count:
        found.tally = <uint32_t*>calloc(n_phrases + 1, sizeof(uint32_t))
        if found.tally == NULL:
            return False
    return True


cdef inline void close_found(Found* found) noexcept nogil:
    cdef int level
    free(found.phrases.data)
    free(found.counts.data)
    free(found.tally)
    free(found.marked[0].data)
    free(found.marked[1].data)
    for level in range(3):
        free(found.bits[level])


cdef inline bint mark(uint64_t** bits, int32_t phrase) noexcept nogil:
    """Set a phrase's bit, and tell whether it was clear."""
    cdef uint64_t before = bits[0][phrase >> 6]
    bits[0][phrase >> 6] = before | 1ULL << (phrase & 63)
    bits[1][phrase >> 12] |= 1ULL << (phrase >> 6 & 63)
    bits[2][phrase >> 18] |= 1ULL << (phrase >> 12 & 63)
    return ~before >> (phrase & 63) & 1


cdef inline int64_t pop_bits(uint64_t* bits, int32_t index, int32_t* out, int64_t n_out) noexcept nogil:
    """Append the positions of one word's bits, of which there is at least one, and clear it."""
    cdef uint64_t word = bits[index]
    cdef int i
    bits[index] = 0
    while True:
        for i in range(3):  # a few at a time, as a branch per bit would be mispredicted
            out[n_out] = index << 6 | lowest_bit(word | 1ULL << 63)
            n_out += word != 0
            word &= word - 1
        if word == 0:
            return n_out


cdef inline bint collect_row(Found* found, int32_t n_phrases, int64_t n_new) noexcept nogil:
    """Append the marked phrases in increasing order, clearing their bits."""
    cdef int64_t size = 4 * (n_new + 1), k, n_middle = 0, n_low = 0
    if not (reserve(&found.marked[0], size) and reserve(&found.marked[1], size)):
        return False
    if not reserve(&found.phrases, size) or (found.tally and not reserve(&found.counts, size)):
        return False
    cdef int32_t* phrases = <int32_t*>(found.phrases.data + found.phrases.size)
    cdef int32_t* low = <int32_t*>found.marked[0].data
    cdef int32_t* middle = <int32_t*>found.marked[1].data
    for k in range((n_phrases >> 18) + 1):
        if found.bits[2][k]:
            n_middle = pop_bits(found.bits[2], k, middle, n_middle)
    for k in range(n_middle):
        n_low = pop_bits(found.bits[1], middle[k], low, n_low)
    size = 0
    for k in range(n_low):
        size = pop_bits(found.bits[0], low[k], phrases, size)
    found.phrases.size += 4 * n_new
    if found.tally:
        for k in range(n_new):
            (<float*>(found.counts.data + found.counts.size))[k] = found.tally[phrases[k]]
            found.tally[phrases[k]] = 0
        found.counts.size += 4 * n_new
    return True


cdef inline void write_rows(
    const Found* found, const int64_t* indptr, int64_t n_rows, const float* scales, int32_t* indices,
    float* values,
) noexcept nogil:
    cdef const int32_t* phrases = <const int32_t*>found.phrases.data
    cdef int64_t row, k, base = indptr[0]
    cdef double squares
    cdef float row_scale
    for k in range(base, indptr[n_rows]):
        indices[k] = phrases[k - base]
        values[k] = (<const float*>found.counts.data)[k - base] if found.tally else 1
    if scales == NULL:
        return
    for row in range(n_rows):
        squares = 0
        for k in range(indptr[row], indptr[row + 1]):
            values[k] = scales[indices[k]]
            squares += <double>values[k] * values[k]
        row_scale = 1 / sqrt(squares) if squares else 0
        for k in range(indptr[row], indptr[row + 1]):
            values[k] *= row_scale
