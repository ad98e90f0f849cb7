# The fast path through runs of ASCII words. It gives the same tokens as token_rules.pxd.

from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from token_rules cimport Reader, lower
from word_table cimport PADDING, WordTable, load, lowest_bit, number

cdef enum:
    WINDOW = 64


cdef inline uint64_t as_bits(const uint8_t* flags, int bit) noexcept nogil:
    """One bit of each of a window's bytes."""
    cdef uint64_t bits = 0
    cdef int i
    for i in range(0, WINDOW, 8):
        bits |= (load(flags + i) >> bit & 0x0101010101010101ULL) * 0x0102040810204080ULL >> 56 << i
    return bits


cdef inline bint read_plain_words(WordTable* words, Reader* r, int32_t** out) noexcept nogil:
    """Read the ASCII words in the next 64 bytes, up to the first that may need the full rules.

    Bit masks find the words without a branch per byte. Returns true if the full rules can wait.
    """
    cdef uint8_t text[WINDOW + PADDING]
    cdef uint8_t flags[WINDOW]
    cdef uint8_t byte
    cdef int i, start, end = 0
    cdef bint is_last = r.end - r.at < WINDOW
    memset(text, 0, sizeof(text))
    if is_last:
        memcpy(text, r.at, r.end - r.at)
    else:
        memcpy(text, r.at, WINDOW)
    for i in range(WINDOW):
        text[i] = byte = lower(text[i])
        flags[i] = (<uint8_t>(byte - c'a') < 26) | (<uint8_t>(byte - c'0') < 10) | (byte == c'_') | (
            (byte >= 0x80) | (byte == c'#') | (byte == c'@') | (byte == c"'")
        ) << 1
    cdef uint64_t letters = as_bits(flags, 0), special = as_bits(flags, 1), head
    cdef uint64_t starts = letters & ~(letters << 1)
    cdef uint64_t ends = ~letters & letters << 1 & (special - 1) & ~special
    cdef int32_t word
    cdef int32_t* cursor = out[0]
    while ends:
        start = lowest_bit(starts)
        head = load(text + start) & 0xFFFFFFFFULL
        if head == 0x70747468 or head == 0x2E777777:  # "http" and "www."
            break
        word = number(words, text + start, lowest_bit(ends) - start)
        if word == 0:
            break  # out of memory, as the caller is about to find
        cursor[0] = word
        cursor += 1
        end = lowest_bit(ends)
        starts &= starts - 1
        ends &= ends - 1
    out[0] = cursor
    cdef bint plain = not special and not ends
    r.at = r.end if plain and is_last else r.at + end
    return plain and end > 0
