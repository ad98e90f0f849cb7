"""Turn posts into a stream of word numbers, with one range of rows per thread."""

cimport cython
from cpython.unicode cimport PyUnicode_DecodeUTF8
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy

from plain_words cimport read_plain_words
from token_rules cimport EMOJI, N_CODE_POINTS, Character, Reader, next_account, next_token, peek
from word_table cimport (
    ACCOUNT, DIGITS, LINK, MENTION, PADDING, PHONE_DIGITS, REPOST, Buffer, Slot, WordTable,
    append, close_table, find_slot, mix, number, open_table, reserve, spelling,
)

import secrets
from unicodedata import normalize

import numpy as np
import pyarrow as pa

# Keeps crafted words from colliding in the hash table. No result depends on it.
cdef uint64_t SEED = secrets.randbits(64) | 1

cdef enum:
    MAX_WORD_BYTES = 96  # a longer token is no word, and has no character n-grams


cdef struct Field:
    const uintptr_t* addresses
    const int64_t* sizes
    const uint8_t* widths
    const int64_t* row_starts


cdef struct Part:
    WordTable words
    Buffer ids  # int32
    Buffer encoded  # the current post
    Buffer addresses  # int64: where in `ids` the domain of each e-mail address starts
    bint complete
    const int32_t* renumbering
    int64_t offset
    char padding[128]  # threads do not share a cache line


cdef bint open_post(Reader* r, const Field* field, int64_t post, Buffer* encoded) noexcept nogil:
    """Point the reader at a post as UTF-8. Python's encoder would hold the GIL and copy the whole corpus."""
    cdef const uint8_t* text = <const uint8_t*>field.addresses[post]
    cdef int64_t i, size = field.sizes[post]
    cdef int width = field.widths[post], n_more
    cdef uint32_t code
    r.at, r.end, r.word_end = text, text + size, NULL
    if width == 0:
        return True
    if not reserve(encoded, 4 * size):
        return False
    cdef uint8_t* out = encoded.data
    for i in range(size):
        code = text[i] if width == 1 else (<uint16_t*>text)[i] if width == 2 else (<uint32_t*>text)[i]
        if code < 0x800:  # no branch between letters and spaces
            n_more = code >= 0x80
            out[0], out[1] = code ^ (code ^ (0xC0 | code >> 6)) & -n_more, 0x80 | code & 0x3F
        else:
            n_more = 2 + (code >= 0x10000)
            out[0], out[1] = 0xFF80 >> n_more | code >> 6 * n_more, 0x80 | code >> 6 * (n_more - 1) & 0x3F
            out[n_more - 1], out[n_more] = 0x80 | code >> 6 & 0x3F, 0x80 | code & 0x3F
        out += 1 + n_more
    r.at, r.end = encoded.data, out
    return True


cdef bint read_post(Part* part, Reader* r, bint accounts) noexcept nogil:
    # A token takes at least a byte, and an account, with its break, a byte and a separator.
    if not reserve(&part.ids, (r.end - r.at + 2) * sizeof(int32_t)):
        return False
    cdef int32_t* out = <int32_t*>(part.ids.data + part.ids.size)
    cdef int64_t position
    r.in_address = False
    while r.at < r.end:
        if not accounts and r.end - r.at > 1 and r.at[0] | r.at[1] < 0x80:
            if read_plain_words(&part.words, r, &out):
                continue
        if next_account(r) if accounts else next_token(r):
            out[0] = number(&part.words, r.token, r.size)
            if out[0] == 0:
                return False
            if r.in_address:
                if not reserve(&part.addresses, sizeof(position)):
                    return False
                position, r.in_address = out - <int32_t*>part.ids.data, False
                append(&part.addresses, &position, sizeof(position))
            out[1] = 0
            out += 1 + accounts
    out[0] = 0
    part.ids.size = <uint8_t*>(out + 1) - part.ids.data
    return True


cdef bint read_rows(
    Part* part, const Field* fields, int n_fields, const uint8_t* kinds, int64_t first, int64_t last,
    int64_t* row_ends,
) noexcept nogil:
    cdef Reader r
    cdef int64_t row, post
    cdef int f
    r.kinds = kinds
    if not open_table(&part.words, SEED):
        return False
    for row in range(first, last):
        for f in range(n_fields):
            for post in range(fields[f].row_starts[row], fields[f].row_starts[row + 1]):
                if not (open_post(&r, &fields[f], post, &part.encoded) and read_post(part, &r, f == 1)):
                    return False
        row_ends[row] = part.ids.size // sizeof(int32_t)
    return True


cdef void copy_out(const Part* part, int32_t* ids, int64_t* row_ends, int64_t n_rows) noexcept nogil:
    cdef const int32_t* own = <const int32_t*>part.ids.data
    cdef int64_t i
    for i in range(part.ids.size // <int64_t>sizeof(int32_t)):
        ids[part.offset + i] = part.renumbering[own[i]]
    for i in range(n_rows):
        row_ends[i] += part.offset


@cython.auto_pickle(False)
@cython.final
cdef class Words:
    """Distinct words, numbered from 1. Word 0 is the empty string."""

    cdef WordTable table

    def __cinit__(self):
        if not open_table(&self.table, SEED):
            raise MemoryError("Out of memory while tokenising.")

    def __dealloc__(self):
        close_table(&self.table)

    def __len__(self):
        return self.table.n_words + 1

    cdef int32_t add(self, const uint8_t* text, int64_t size) except 0:
        cdef uint8_t padded[PADDING]
        if size < PADDING:
            text = <const uint8_t*>memcpy(padded, text, size)
        cdef int32_t word = number(&self.table, text, size)
        if word == 0:
            raise MemoryError("Out of memory while tokenising: pass fewer rows at a time.")
        return word

    cdef object merge(self, const WordTable* other):
        """Add a thread's words, and return their numbers."""
        cdef int32_t[::1] numbers = np.zeros(other.n_words + 1, np.int32)
        cdef int32_t w
        cdef int64_t size
        cdef const uint8_t* text
        for w in range(1, numbers.shape[0]):
            text = spelling(other, w, &size)
            numbers[w] = self.add(text, size)
        return numbers.base

    cdef object normalize(self, const uint8_t* kinds):
        """Add each word's normal form, and return their numbers: the cost is per word, not per use."""
        cdef int32_t[::1] numbers = np.arange(len(self), dtype=np.int32)
        cdef int32_t w
        cdef int64_t i, size
        cdef const uint8_t* text
        cdef uint8_t high_bits
        cdef bytes plain
        for w in range(1, numbers.shape[0]):
            text = spelling(&self.table, w, &size)
            high_bits = 0
            for i in range(size):
                high_bits |= text[i]
            if high_bits >= 0x80:
                plain = normal_form(PyUnicode_DecodeUTF8(<const char*>text, size, NULL), kinds).encode()
                numbers[w] = self.add(plain, len(plain))
        return numbers.base

    def add_whole(self, terms):
        """Add each post of `terms` as one word, spaces and all, and return their numbers."""
        cdef Field field = as_field(terms)
        cdef int32_t[::1] ids = np.zeros(len(terms.sizes), np.int32)
        cdef Py_ssize_t term
        for term in range(ids.shape[0]):
            if field.sizes[term]:
                ids[term] = self.add(<const uint8_t*>field.addresses[term], field.sizes[term])
        return ids.base

    def add_terms(self, terms):
        """Add the space-separated words of each post of `terms`; return (ids, each term's first id)."""
        cdef Field field = as_field(terms)
        cdef Py_ssize_t n_terms = len(terms.sizes), term
        # A word takes a byte and a space.
        cdef int32_t[::1] ids = np.empty((terms.sizes.sum() + n_terms) // 2 + 1, np.int32)
        cdef int64_t[::1] starts = np.zeros(n_terms + 1, np.int64)
        cdef int64_t i, start, n_ids = 0
        cdef const uint8_t* text
        for term in range(n_terms):
            text, start = <const uint8_t*>field.addresses[term], 0
            for i in range(field.sizes[term] + 1):
                if i == field.sizes[term] or text[i] <= c' ':
                    if i > start:
                        ids[n_ids] = self.add(text + start, i - start)
                        n_ids += 1
                    start = i + 1
            starts[term + 1] = n_ids
        return ids.base[:n_ids], starts.base

    def numbers_of(self, Words other not None, int n_threads):
        """The number here of each of another's words, or 0."""
        cdef int32_t[::1] numbers = np.zeros(len(other), np.int32)
        cdef int32_t w
        for w in prange(1, other.table.n_words + 1, nogil=True, num_threads=n_threads, schedule="static"):
            numbers[w] = look_up(&self.table, &other.table, w)
        return numbers.base

    def digests(self):
        """64 bits for each word, and 0 for word 0. Model files hold them, so they must never change."""
        cdef uint64_t[::1] out = np.zeros(len(self), np.uint64)
        cdef int32_t w
        cdef int64_t i, size
        cdef const uint8_t* text
        cdef uint64_t code
        for w in range(1, out.shape[0]):
            text, code = spelling(&self.table, w, &size), 1
            for i in range(size):
                code = mix(code + text[i])
            out[w] = code
        return out.base

    def traits(self):
        """For each word, its traits as word_table.pxd numbers them."""
        cdef uint8_t[::1] out = np.zeros(len(self), np.uint8)
        cdef int32_t w
        cdef int64_t size
        cdef const uint8_t* text
        for w in range(1, out.shape[0]):
            text = spelling(&self.table, w, &size)
            if text[0] == c'@' and not count_digits(text, size) == size - 1 >= PHONE_DIGITS:  # chats mention by phone
                out[w] = MENTION
            elif size > 7 and memcmp(text, b"http://", 7) == 0:
                out[w] = LINK
            elif size > 9 and memcmp(text, b"follows:@", 9) == 0:
                out[w] = ACCOUNT
            elif size == 2 and text[0] in b"rmq" and text[1] == c't' or size == 3 and memcmp(text, b"via", 3) == 0:
                out[w] = REPOST
            else:
                out[w] = min(count_digits(text, size), <int>DIGITS)
        return out.base

    def character_ngrams(self, words, int n, bint add):
        """The n-grams of "<word>" for each post of `words`, as (numbers here, each word's first).

        One that is not here is added, or else left out.
        """
        cdef Field field = as_field(words)
        cdef Py_ssize_t n_words = len(words.sizes), word
        cdef int32_t[::1] ids = np.empty(words.sizes.sum() + 2 * n_words + 1, np.int32)
        cdef int64_t[::1] starts = np.zeros(n_words + 1, np.int64)
        cdef uint8_t text[MAX_WORD_BYTES + 2 + PADDING]
        cdef int edges[MAX_WORD_BYTES + 3]
        cdef int i, size, n_characters
        cdef int64_t n_ids = 0
        cdef Slot key
        assert n > 0
        for word in range(n_words):
            if 0 < field.sizes[word] <= MAX_WORD_BYTES:
                size = field.sizes[word] + 2
                memcpy(text + 1, <const uint8_t*>field.addresses[word], size - 2)
                text[0], text[size - 1], n_characters = c'<', c'>', 0
                for i in range(size):
                    edges[n_characters] = i
                    n_characters += text[i] & 0xC0 != 0x80
                edges[n_characters] = size
                for i in range(n_characters - n + 1):
                    size = edges[i + n] - edges[i]
                    if add:
                        ids[n_ids] = self.add(text + edges[i], size)
                    else:
                        ids[n_ids] = find_slot(&self.table, text + edges[i], size, &key).word
                    n_ids += ids[n_ids] != 0
            starts[word + 1] = n_ids
        return ids.base[:n_ids], starts.base

    def to_arrow(self):
        ends, text = self.table.ends.data[:self.table.ends.size], self.table.text.data[:self.table.text.size]
        return pa.LargeStringArray.from_buffers(len(self), pa.py_buffer(ends), pa.py_buffer(text))


cdef inline int32_t look_up(const WordTable* table, const WordTable* other, int32_t word) noexcept nogil:
    cdef int64_t size
    cdef Slot key
    cdef const uint8_t* text = spelling(other, word, &size)
    return find_slot(table, text, size, &key).word


cdef int count_digits(const uint8_t* text, int64_t size) except -1:
    """Of a number, or of a word with a whole phone number in it; otherwise 0."""
    cdef int64_t i, length = size
    cdef int n = 0
    cdef Py_UCS4 character
    for i in range(size):
        if text[i] >= 0x80:
            n = length = 0
            for character in <str>PyUnicode_DecodeUTF8(<const char*>text, size, "replace"):
                n += character.isdecimal()
                length += 1
            break
        n += c'0' <= text[i] <= c'9'
    return n if n == length or n >= PHONE_DIGITS else 0


cdef str normal_form(str word, const uint8_t* kinds):
    if kinds[ord(word[0])] == EMOJI:
        return word
    # Folding Turkish İ leaves a second dot on the i.
    return normalize("NFKC", normalize("NFKC", word).casefold().replace("i\u0307", "i"))


cdef Field as_field(posts) except *:
    cdef const uintptr_t[::1] addresses = posts.addresses
    cdef const int64_t[::1] sizes = posts.sizes, row_starts = posts.row_starts
    cdef const uint8_t[::1] widths = posts.widths
    if sizes.shape[0] == 0:
        return Field(NULL, NULL, NULL, &row_starts[0])
    return Field(&addresses[0], &sizes[0], &widths[0], &row_starts[0])


def read_tokens(posts, accounts, const uint8_t[::1] kinds, const int64_t[::1] cuts):
    """Return (ids, row_starts, words, addresses); thread t reads rows cuts[t]:cuts[t + 1]."""
    assert kinds.shape[0] == N_CODE_POINTS
    cdef int t, n_parts = cuts.shape[0] - 1, n_fields = 1 + (accounts is not None)
    cdef Field fields[2]
    fields[0] = as_field(posts)
    if accounts is not None:
        fields[1] = as_field(accounts)
    cdef int64_t[::1] row_starts = np.zeros(cuts[n_parts] + 1, np.int64)
    cdef int64_t* row_ends = &row_starts[0] + 1
    cdef int32_t[::1] ids, renumbering
    cdef int64_t n_ids = 0
    cdef Words words = Words()
    cdef Part* parts = <Part*>calloc(n_parts, sizeof(Part))
    if parts == NULL:
        raise MemoryError("Out of memory while tokenising.")
    try:
        for t in prange(n_parts, nogil=True, num_threads=n_parts, schedule="static"):
            parts[t].complete = read_rows(
                &parts[t], fields, n_fields, &kinds[0], cuts[t], cuts[t + 1], row_ends
            )
        for t in range(n_parts):
            if not parts[t].complete:
                raise MemoryError("Out of memory while tokenising: pass fewer rows at a time.")
        # The first thread's table becomes the common one. Spellings that normalising changes stay, unused.
        words.table, parts[0].words = parts[0].words, words.table
        numbers = [np.arange(len(words))]
        for t in range(1, n_parts):
            numbers.append(words.merge(&parts[t].words))
        normal = words.normalize(&kinds[0])
        addresses = [np.zeros(0, np.int64)]
        for t in range(n_parts):
            if parts[t].addresses.size:
                addresses.append(np.frombuffer(parts[t].addresses.data[:parts[t].addresses.size], np.int64) + n_ids)
            numbers[t] = normal[numbers[t]]
            renumbering = numbers[t]
            parts[t].renumbering = &renumbering[0]
            parts[t].offset = n_ids
            n_ids += parts[t].ids.size // sizeof(int32_t)
        ids = np.zeros(n_ids + 1, np.int32)
        for t in prange(n_parts, nogil=True, num_threads=n_parts, schedule="static"):
            copy_out(&parts[t], &ids[0], row_ends + cuts[t], cuts[t + 1] - cuts[t])
        return ids.base, row_starts.base, words, np.concatenate(addresses)
    finally:
        for t in range(n_parts):
            close_table(&parts[t].words)
            free(parts[t].ids.data)
            free(parts[t].encoded.data)
            free(parts[t].addresses.data)
        free(parts)


cdef uint64_t post_marks(Reader* r, const uint8_t* singles, const uint64_t* pairs) noexcept nogil:
    cdef uint64_t found = 0
    cdef uint32_t byte, last = 0
    cdef const uint8_t* at = r.at
    cdef const uint8_t* end = r.end
    cdef Character c
    while at < end:
        byte = at[0]
        if byte >= 0x80:
            c = peek(r, at)
            found |= 1ULL << singles[c.code if c.code < 0x10000 else 0]
            at += c.size
            last = 0
        elif byte == c':' and end - at > 2 and at[1] == c'/' and at[2] == c'/':
            while at < end and at[0] > c' ':  # a link is not its writer's punctuation
                at += 1
        else:
            found |= pairs[last << 7 | byte]
            last = byte
            at += 1
    return found


cdef bint mark_rows(
    const Field* field, const uint8_t* kinds, const uint8_t* singles, const uint64_t* pairs, int64_t first,
    int64_t last, uint64_t* out,
) noexcept nogil:
    cdef Reader r
    cdef Buffer encoded = Buffer(NULL, 0, 0)
    cdef int64_t row, post
    r.kinds = kinds
    for row in range(first, last):
        for post in range(field.row_starts[row], field.row_starts[row + 1]):
            if not open_post(&r, field, post, &encoded):
                free(encoded.data)
                return False
            out[row] |= post_marks(&r, singles, pairs)
    free(encoded.data)
    return True


def find_marks(
    posts, const uint8_t[::1] kinds, const uint8_t[::1] singles, const uint64_t[:, ::1] pairs,
    const int64_t[::1] cuts,
):
    """For each row, bit singles[c] for each c past ASCII, and the bits pairs[a, b] for each ASCII b after a."""
    assert kinds.shape[0] == N_CODE_POINTS and singles.shape[0] == 0x10000 and pairs.shape[0] == pairs.shape[1] == 128
    cdef int t, n_failed = 0, n_parts = cuts.shape[0] - 1
    cdef Field field = as_field(posts)
    cdef uint64_t[::1] out = np.zeros(cuts[n_parts] + 1, np.uint64)
    for t in prange(n_parts, nogil=True, num_threads=n_parts, schedule="static"):
        n_failed += not mark_rows(&field, &kinds[0], &singles[0], &pairs[0, 0], cuts[t], cuts[t + 1], &out[0])
    if n_failed:
        raise MemoryError("Out of memory while tokenising: pass fewer rows at a time.")
    return out.base[:cuts[n_parts]]
