# A growing hash table that numbers distinct byte strings from 1, in order of first sight.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcmp, memcpy


cdef extern from *:
    int lowest_bit "__builtin_ctzll"(unsigned long long) noexcept nogil
    uint64_t swap_bytes "__builtin_bswap64"(uint64_t) noexcept nogil
    void prefetch "__builtin_prefetch"(const void*) noexcept nogil
    const bint PY_BIG_ENDIAN

cdef enum:
    PADDING = 16  # this many bytes must be readable from the start of a word, however short it is
    INLINE_BYTES = 12
    PHONE_DIGITS = 7  # the fewest in a phone number

cdef enum:  # a word's traits: the digits of a number, up to 15, or one of the rest
    DIGITS = 15
    MENTION = 16
    LINK = 32
    ACCOUNT = 64
    REPOST = 128  # the words "rt", "mt", "qt" and "via"


cdef struct Buffer:
    uint8_t* data
    int64_t size
    int64_t capacity


# A word of up to 12 bytes, none of them zero, is its own key. A longer one has a hash whose first byte is 0.
cdef struct Slot:
    uint64_t head
    uint32_t tail
    int32_t word  # 0 in a free slot


cdef struct WordTable:
    Slot* slots
    int bits
    int32_t n_words
    uint64_t seed
    Buffer text  # the words, end to end
    Buffer ends  # int64: word w is text[ends[w]:ends[w + 1]], and word 0 is empty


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


cdef inline void append(Buffer* buffer, const void* data, int64_t size) noexcept nogil:
    """Add bytes for which room is reserved."""
    memcpy(buffer.data + buffer.size, data, size)
    buffer.size += size


cdef inline bint open_table(WordTable* table, uint64_t seed) noexcept nogil:
    """Set up a zeroed table."""
    table.seed = seed
    table.bits = 6
    table.slots = <Slot*>calloc(1 << table.bits, sizeof(Slot))
    cdef int64_t[2] ends = [0, 0]
    if table.slots == NULL or not (reserve(&table.ends, sizeof(ends)) and reserve(&table.text, PADDING)):
        return False
    append(&table.ends, ends, sizeof(ends))
    return True


cdef inline void close_table(WordTable* table) noexcept nogil:
    free(table.slots)
    free(table.text.data)
    free(table.ends.data)


cdef inline const uint8_t* spelling(const WordTable* table, int32_t word, int64_t* size) noexcept nogil:
    cdef const int64_t* ends = <const int64_t*>table.ends.data
    size[0] = ends[word + 1] - ends[word]
    return table.text.data + ends[word]


cdef inline uint64_t mix(uint64_t value) noexcept nogil:
    value *= 0x9E3779B97F4A7C15ULL
    return (value ^ (value >> 32)) * 0xD6E8FEB86659FD93ULL


cdef inline uint64_t load(const uint8_t* at) noexcept nogil:
    """Eight bytes, the first of them lowest."""
    cdef uint64_t value
    memcpy(&value, at, 8)
    return swap_bytes(value) if PY_BIG_ENDIAN else value


cdef inline uint64_t long_hash(const uint8_t* word, int64_t size, uint64_t seed) noexcept nogil:
    cdef uint64_t code = seed + size
    cdef int64_t i
    for i in range(0, size, 8):
        code = mix(code ^ load(word + min(i, size - 8)))
        code ^= code >> 29
    return code << 8


cdef inline bint spells(
    const WordTable* table, int32_t word, const uint8_t* text, int64_t size
) noexcept nogil:
    cdef int64_t known_size
    cdef const uint8_t* known = spelling(table, word, &known_size)
    return known_size == size and memcmp(known, text, size) == 0


cdef inline Slot* find_slot(
    const WordTable* table, const uint8_t* word, int64_t size, Slot* key
) noexcept nogil:
    """The slot of a word that is not empty, or the free slot where it would go. Also fills in its key."""
    if size <= INLINE_BYTES:
        key.head = load(word) & 0xFFFFFFFFFFFFFFFFULL >> 8 * (8 - min(size, 8))
        key.tail = load(word + 8) & (1ULL << 8 * (max(size, 8) - 8)) - 1
    else:
        key.head, key.tail = long_hash(word, size, table.seed), 0
    cdef uint64_t i = mix(key.head ^ (key.tail + 1ULL) * table.seed) >> (64 - table.bits)
    cdef Slot* slot = table.slots + i
    while (slot.head ^ key.head) | (slot.tail ^ key.tail) or (
        size > INLINE_BYTES and slot.word and not spells(table, slot.word, word, size)
    ):
        if slot.word == 0:
            break
        i = (i + 1) & (1ULL << table.bits) - 1
        slot = table.slots + i
    return slot


cdef inline void place(WordTable* table, int32_t word) noexcept nogil:
    cdef Slot key
    cdef int64_t size
    cdef const uint8_t* text = spelling(table, word, &size)
    cdef Slot* slot = find_slot(table, text, size, &key)
    slot[0] = Slot(key.head, key.tail, word)


cdef inline bint grow_slots(WordTable* table, int64_t n_words) noexcept nogil:
    """Make room for `n_words` in all."""
    cdef int bits = table.bits
    while 2 * n_words > 1LL << bits:
        bits += 1
    if bits == table.bits:
        return True
    cdef Slot* slot = <Slot*>calloc(1LL << bits, sizeof(Slot)) if bits < 32 else NULL
    cdef int32_t w
    if slot == NULL:
        return False
    free(table.slots)
    table.slots, table.bits = slot, bits
    # In order of first sight, so that common words keep the slot where their search starts.
    for w in range(1, table.n_words + 1):
        place(table, w)
    return True


cdef inline int32_t insert(WordTable* table, const uint8_t* word, int64_t size) noexcept nogil:
    """Add a new word. All the room is made first, so that a failure leaves the table as it was."""
    if not (
        reserve(&table.text, size + PADDING)
        and reserve(&table.ends, sizeof(int64_t))
        and grow_slots(table, table.n_words + 1)
    ):
        return 0
    append(&table.text, word, size)
    append(&table.ends, &table.text.size, sizeof(int64_t))
    table.n_words += 1
    place(table, table.n_words)
    return table.n_words


cdef inline int32_t number(WordTable* table, const uint8_t* word, int64_t size) noexcept nogil:
    """The number of a word, which is added if it is new; 0 if memory has run out."""
    cdef Slot key
    cdef Slot* slot = find_slot(table, word, size, &key)
    return slot.word or insert(table, word, size)
