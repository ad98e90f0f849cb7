# A growing hash table that numbers distinct byte strings from 1, in order of first sight.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcmp, memcpy


cdef struct Buffer:
    uint8_t* data
    int64_t size
    int64_t capacity


cdef struct Slot:
    uint64_t key  # a word of up to 7 bytes is its own key; a longer one has a hash with the top bit set
    int32_t word  # 0 in a free slot


cdef struct WordTable:
    Slot* slots
    int bits
    int32_t n_words
    uint64_t seed
    Buffer text  # the words, end to end
    Buffer ends  # int64: word w is text[ends[w - 1]:ends[w]]


cdef inline bint reserve(Buffer* buffer, int64_t extra) noexcept nogil:
    """Make room for `extra` more bytes; false if memory has run out."""
    if buffer.size + extra <= buffer.capacity:
        return True
    cdef int64_t capacity = max(2 * buffer.capacity, buffer.size + extra)
    cdef void* data = realloc(buffer.data, capacity)
    if data == NULL:
        return False
    buffer.data = <uint8_t*>data
    buffer.capacity = capacity
    return True


cdef inline bint append(Buffer* buffer, const void* data, int64_t size) noexcept nogil:
    if not reserve(buffer, size):
        return False
    memcpy(buffer.data + buffer.size, data, size)
    buffer.size += size
    return True


cdef inline bint open_table(WordTable* table, uint64_t seed) noexcept nogil:
    """Set up a zeroed table."""
    table.seed = seed
    table.bits = 6
    table.slots = <Slot*>calloc(1 << table.bits, sizeof(Slot))
    return table.slots != NULL and append(&table.ends, &table.text.size, sizeof(int64_t))


cdef inline void close_table(WordTable* table) noexcept nogil:
    free(table.slots)
    free(table.text.data)
    free(table.ends.data)


cdef inline const uint8_t* spelling(const WordTable* table, int32_t word, int64_t* size) noexcept nogil:
    cdef const int64_t* ends = <const int64_t*>table.ends.data
    size[0] = ends[word] - ends[word - 1]
    return table.text.data + ends[word - 1]


cdef inline uint64_t mix(uint64_t value) noexcept nogil:
    value *= 0x9E3779B97F4A7C15ULL
    return (value ^ (value >> 32)) * 0xD6E8FEB86659FD93ULL


cdef inline Slot* home(const WordTable* table, uint64_t key) noexcept nogil:
    return table.slots + (mix(key ^ table.seed) >> (64 - table.bits))


cdef inline Slot* following(const WordTable* table, Slot* slot) noexcept nogil:
    return table.slots + ((slot - table.slots + 1) & ((1LL << table.bits) - 1))


cdef inline bint double_slots(WordTable* table) noexcept nogil:
    cdef Slot* old = table.slots
    cdef Slot* slot = <Slot*>calloc(2LL << table.bits, sizeof(Slot))
    cdef int64_t i
    if slot == NULL:
        return False
    table.slots = slot
    table.bits += 1
    for i in range(1LL << (table.bits - 1)):
        if old[i].word:
            slot = home(table, old[i].key)
            while slot.word:
                slot = following(table, slot)
            slot[0] = old[i]
    free(old)
    return True


cdef inline int32_t insert(
    WordTable* table, Slot* slot, uint64_t key, const uint8_t* word, int64_t size
) noexcept nogil:
    if not (append(&table.text, word, size) and append(&table.ends, &table.text.size, sizeof(int64_t))):
        return 0
    table.n_words += 1
    slot.key = key
    slot.word = table.n_words
    if 2LL * table.n_words > 1LL << table.bits and (table.bits == 31 or not double_slots(table)):
        return 0
    return table.n_words


cdef inline int32_t number(WordTable* table, const uint8_t* word, int64_t size) noexcept nogil:
    """The number of a word that has no zero byte, or 0 if memory has run out."""
    cdef uint64_t key = 0, piece
    cdef int64_t i, known_size
    cdef const uint8_t* known
    if size < 8:
        for i in range(size):
            key = key << 8 | word[i]
    else:
        key = table.seed + size
        for i in range(0, size, 8):
            memcpy(&piece, word + min(i, size - 8), 8)
            key = mix(key ^ piece)
            key ^= key >> 29
        key |= 1ULL << 63
    cdef Slot* slot = home(table, key)
    while slot.word:
        if slot.key == key:
            if size < 8:
                return slot.word
            known = spelling(table, slot.word, &known_size)
            if known_size == size and memcmp(known, word, size) == 0:
                return slot.word
        slot = following(table, slot)
    return insert(table, slot, key, word, size)
