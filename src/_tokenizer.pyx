"""Turn UTF-8 posts into a stream of word numbers, with one range of rows per thread."""

from cpython.unicode cimport PyUnicode_DecodeUTF8
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free

from token_rules cimport EMOJI, N_CODE_POINTS, Reader, next_account, next_token
from word_table cimport Buffer, WordTable, close_table, number, open_table, reserve, spelling

import secrets
from unicodedata import normalize

import numpy as np

# Keeps crafted words from colliding in the hash table. No result depends on it.
cdef uint64_t SEED = secrets.randbits(64)


cdef struct Field:
    const uint8_t* text
    const int64_t* post_starts
    const int64_t* row_starts


cdef struct Part:
    WordTable words
    Buffer ids  # int32
    bint complete
    const int32_t* renumbering
    int64_t offset
    char padding[128]  # threads do not share a cache line


cdef bint read_post(Part* part, Reader* r, bint accounts) noexcept nogil:
    # A token takes at least a byte, and an account, with its break, a byte and a separator.
    if not reserve(&part.ids, (r.end - r.at + 2) * sizeof(int32_t)):
        return False
    cdef int32_t* out = <int32_t*>(part.ids.data + part.ids.size)
    while next_account(r) if accounts else next_token(r):
        out[0] = number(&part.words, r.token, r.size)
        if out[0] == 0:
            return False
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
                r.at = fields[f].text + fields[f].post_starts[post]
                r.end = fields[f].text + fields[f].post_starts[post + 1]
                r.word_end = NULL
                if not read_post(part, &r, f == 1):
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


cdef object merge_words(const WordTable* table, dict numbers, const uint8_t* kinds):
    """Add a thread's words to `numbers`. Normalising here costs once per word, not once per use."""
    renumbering = np.zeros(table.n_words + 1, np.int32)
    cdef int32_t[::1] out = renumbering
    cdef int32_t w
    cdef int64_t size
    cdef const uint8_t* text
    cdef str word
    for w in range(1, table.n_words + 1):
        text = spelling(table, w, &size)
        word = PyUnicode_DecodeUTF8(<const char*>text, size, NULL)
        if len(word) != size and kinds[ord(word[0])] != EMOJI:
            # Folding Turkish İ leaves a second dot on the i.
            word = normalize("NFKC", normalize("NFKC", word).casefold().replace("i\u0307", "i"))
        out[w] = numbers.setdefault(word, len(numbers))
    return renumbering


cdef Field as_field(posts) except *:
    cdef const uint8_t[::1] text = posts.text
    cdef const int64_t[::1] post_starts = posts.post_starts, row_starts = posts.row_starts
    cdef const uint8_t* first = b""
    if text.shape[0]:
        first = &text[0]
    return Field(first, &post_starts[0], &row_starts[0])


def read_tokens(posts, accounts, const uint8_t[::1] kinds, const int64_t[::1] cuts):
    """Return (ids, row_starts, words); thread t reads rows cuts[t]:cuts[t + 1]."""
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
    cdef Part* parts = <Part*>calloc(n_parts, sizeof(Part))
    if parts == NULL:
        raise MemoryError("Out of memory while tokenising.")
    try:
        for t in prange(n_parts, nogil=True, num_threads=n_parts, schedule="static"):
            parts[t].complete = read_rows(
                &parts[t], fields, n_fields, &kinds[0], cuts[t], cuts[t + 1], row_ends
            )
        numbers = {"": 0}
        alive = []
        for t in range(n_parts):
            if not parts[t].complete:
                raise MemoryError("Out of memory while tokenising: pass fewer rows at a time.")
            renumbering = merge_words(&parts[t].words, numbers, &kinds[0])
            alive.append(renumbering)
            parts[t].renumbering = &renumbering[0]
            parts[t].offset = n_ids
            n_ids += parts[t].ids.size // sizeof(int32_t)
        ids = np.zeros(n_ids + 1, np.int32)
        for t in prange(n_parts, nogil=True, num_threads=n_parts, schedule="static"):
            copy_out(&parts[t], &ids[0], row_ends + cuts[t], cuts[t + 1] - cuts[t])
        return ids.base, row_starts.base, list(numbers)
    finally:
        for t in range(n_parts):
            close_table(&parts[t].words)
            free(parts[t].ids.data)
        free(parts)
