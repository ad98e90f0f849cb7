"""Find phrases in a stream of word numbers: an Aho-Corasick automaton whose letters are words."""

cimport cython
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport calloc, free

from found_rows cimport Found, close_found, collect_row, mark, open_found, write_rows
from word_table cimport mix, prefetch

import secrets

import numpy as np

cdef uint64_t SEED = secrets.randbits(64)
cdef enum:
    LOOKAHEAD = 12


# A node is a run of words that starts some phrase. Node 0 is the empty run, node w the word w alone, and
# the nodes from n_words on are the slots of a hash table keyed by (parent, word).
cdef struct Node:
    int32_t parent  # 0 in a free slot
    int32_t word
    int32_t resume  # the longest suffix of the run, itself included, that some phrase continues
    int32_t phrase  # the longest phrase that ends the run, or -1


cdef struct Trie:
    Node* nodes
    int32_t* fallback  # per node: the longest proper suffix that is a node
    int32_t* shorter  # per phrase: the longest phrase that is a proper suffix of it, or -1
    int32_t n_words
    int32_t n_slots
    int32_t n_phrases
    int32_t depth  # words in the longest phrase
    uint64_t seed


cdef struct Stream:
    const int32_t* ids
    const int32_t* renumbering  # from the stream's word numbers to the trie's
    const int64_t* row_starts
    int64_t size


cdef inline int32_t home(const Trie* trie, int32_t parent, int32_t word) noexcept nogil:
    cdef uint64_t code = mix((<uint64_t>parent << 32 | word) ^ trie.seed) >> 32
    return trie.n_words + (code * trie.n_slots >> 32)


cdef inline int32_t slot_of(const Trie* trie, int32_t parent, int32_t word) noexcept nogil:
    """The child of `parent` by `word`, or the free slot where it would go."""
    cdef int32_t slot = home(trie, parent, word)
    while trie.nodes[slot].parent and (trie.nodes[slot].parent != parent or trie.nodes[slot].word != word):
        slot = slot + 1 if slot + 1 < trie.n_words + trie.n_slots else trie.n_words
    return slot


cdef inline int32_t step(const Trie* trie, int32_t node, int32_t word) noexcept nogil:
    """The longest suffix of `node` followed by `word` that is a node."""
    cdef int32_t slot
    node = trie.nodes[node].resume
    while node and word:
        slot = slot_of(trie, node, word)
        if trie.nodes[slot].parent:
            return slot
        node = trie.nodes[trie.fallback[node]].resume if node >= trie.n_words else 0
    return word


cdef inline int32_t advance(const Trie* trie, const Stream* s, int32_t node, int64_t i) noexcept nogil:
    if trie.n_slots > 4096 and i + LOOKAHEAD + 1 < s.size:
        prefetch(trie.nodes + home(
            trie, s.renumbering[s.ids[i + LOOKAHEAD]], s.renumbering[s.ids[i + LOOKAHEAD + 1]]
        ))
    return step(trie, node, s.renumbering[s.ids[i]])


cdef int64_t mark_row(const Trie* trie, const Stream* s, int64_t row, Found* found) noexcept nogil:
    """Set the bits of a row's phrases, and return how many there are."""
    cdef int64_t i, n_new = 0
    cdef int32_t node = 0, phrase
    cdef bint is_new
    for i in range(s.row_starts[row], s.row_starts[row + 1]):
        node = advance(trie, s, node, i)
        phrase = trie.nodes[node].phrase
        while phrase >= 0:
            is_new = mark(found.bits, phrase)
            n_new += is_new
            if found.tally:
                found.tally[phrase] += 1
            phrase = trie.shorter[phrase]
            if trie.depth > 3 and not is_new and not found.tally:
                break  # nor are its suffixes: this keeps the time linear when many phrases nest
    return n_new


cdef bint search_rows(
    const Trie* trie, const Stream* s, int64_t first, int64_t last, bint count, Found* found, int64_t* sizes
) noexcept nogil:
    cdef int64_t row
    if not open_found(found, trie.n_phrases, count):
        return False
    for row in range(first, last):
        sizes[row] = mark_row(trie, s, row, found)
        if sizes[row] and not collect_row(found, trie.n_phrases, sizes[row]):
            return False
    return True


cdef Stream as_stream(tokens, const int32_t[::1] renumbering) except *:
    cdef const int32_t[::1] ids = tokens.ids
    cdef const int64_t[::1] row_starts = tokens.row_starts
    return Stream(&ids[0], &renumbering[0], &row_starts[0], ids.shape[0])


@cython.auto_pickle(False)
cdef class Automaton:
    """Phrase p is words[starts[p]:starts[p + 1]], each in 1..n_words - 1. An empty phrase matches nothing.

    Equal phrases are reported as the first of them, which `first_equal` gives for each phrase.
    """

    cdef Trie trie
    cdef object arrays
    cdef readonly object first_equal

    def __init__(self, const int32_t[::1] words, const int64_t[::1] starts, int32_t n_words):
        lengths = np.diff(starts)
        cdef Trie* trie = &self.trie
        trie.n_phrases = len(lengths)
        trie.n_words = n_words
        trie.n_slots = 2 * (words.shape[0] - np.count_nonzero(lengths)) + 1
        trie.depth = lengths.max(initial=0)
        trie.seed = SEED
        cdef int32_t[:, ::1] nodes = np.zeros((n_words + trie.n_slots, 4), np.int32)
        cdef int32_t[::1] fallback = np.zeros(nodes.shape[0], np.int32)
        cdef int32_t[::1] shorter = np.full(trie.n_phrases + 1, -1, np.int32)
        self.arrays = nodes, fallback, shorter
        trie.nodes, trie.fallback, trie.shorter = <Node*>&nodes[0, 0], &fallback[0], &shorter[0]
        self.first_equal = np.arange(trie.n_phrases, dtype=np.int32)
        self.grow(words, starts, np.flatnonzero(lengths).astype(np.int32))

    cdef int grow(self, const int32_t[::1] words, const int64_t[::1] starts, int32_t[::1] active) except -1:
        """Add the phrases one depth at a time, so that every suffix is complete before it is needed."""
        cdef Trie* trie = &self.trie
        cdef int32_t[::1] tips = np.zeros(active.shape[0], np.int32), first_equal = self.first_equal
        cdef int64_t k, depth = 0, n_kept, n_active = active.shape[0]
        cdef int32_t p, word, tip, suffix
        cdef Node* node
        with nogil:
            for word in range(trie.n_words):
                trie.nodes[word].phrase = -1
            while n_active:
                n_kept = 0
                for k in range(n_active):
                    if depth and k + LOOKAHEAD < n_active:
                        tip = home(trie, tips[k + LOOKAHEAD], words[starts[active[k + LOOKAHEAD]] + depth])
                        prefetch(trie.nodes + tip)
                        prefetch(trie.fallback + tip)
                    p = active[k]
                    word = words[starts[p] + depth]
                    tip = slot_of(trie, tips[k], word) if depth else word
                    node = trie.nodes + tip
                    if depth and not node.parent:
                        suffix = step(trie, trie.fallback[tips[k]], word)
                        trie.fallback[tip] = suffix
                        node[0] = Node(tips[k], word, trie.nodes[suffix].resume, trie.nodes[suffix].phrase)
                    if starts[p] + depth + 1 < starts[p + 1]:
                        node.resume = tip
                        active[n_kept], tips[n_kept] = p, tip
                        n_kept += 1
                    elif node.phrase >= 0 and starts[node.phrase + 1] - starts[node.phrase] == depth + 1:
                        first_equal[p] = node.phrase
                    else:
                        trie.shorter[p] = node.phrase
                        node.phrase = p
                n_active = n_kept
                depth += 1
        return 0

    def longest_ending(self, tokens, const int32_t[::1] renumbering, const int64_t[::1] cuts):
        """For each position of the stream, 1 + the longest phrase that ends there, or 0."""
        cdef Stream s = as_stream(tokens, renumbering)
        cdef int32_t[::1] out = np.zeros(s.size, np.int32)
        cdef int t, n_parts = cuts.shape[0] - 1
        cdef int32_t node
        cdef int64_t i
        for t in prange(n_parts, nogil=True, num_threads=n_parts, schedule="static"):
            node = 0
            for i in range(s.row_starts[cuts[t]], s.row_starts[cuts[t + 1]]):
                node = advance(&self.trie, &s, node, i)
                out[i] = self.trie.nodes[node].phrase + 1
        return out.base

    def blank(self, tokens, const int32_t[::1] renumbering, const int64_t[::1] cuts, const int64_t[::1] lengths):
        """The stream, with 0 for every word of every match. `lengths` are the phrases'."""
        cdef Stream s = as_stream(tokens, renumbering)
        cdef int32_t[::1] out = self.longest_ending(tokens, renumbering, cuts)
        cdef int t, n_parts = cuts.shape[0] - 1
        cdef int64_t i, start
        assert lengths.shape[0] == self.trie.n_phrases
        for t in prange(n_parts, nogil=True, num_threads=n_parts, schedule="static"):
            start = s.size  # of the matches that end here or later
            for i in range(s.row_starts[cuts[t + 1]] - 1, s.row_starts[cuts[t]] - 1, -1):
                if out[i]:
                    start = min(start, i + 1 - lengths[out[i] - 1])
                out[i] = s.ids[i] if i < start else 0
        return out.base

    def search(
        self, tokens, const int32_t[::1] renumbering, const int64_t[::1] cuts, bint count,
        const float[::1] scales,
    ):
        """CSR arrays, rows by phrases: ones, counts, or `scales` brought to unit length in each row."""
        cdef Stream s = as_stream(tokens, renumbering)
        cdef int t, n_parts = cuts.shape[0] - 1
        cdef int64_t[::1] indptr = np.zeros(cuts[n_parts] + 1, np.int64)
        cdef int32_t[::1] indices
        cdef float[::1] values
        cdef const float* scale = NULL
        if scales is not None:
            assert scales.shape[0] == self.trie.n_phrases
            scale = &scales[0]
        cdef Found* found = <Found*>calloc(n_parts, sizeof(Found))
        if found == NULL:
            raise MemoryError("Out of memory while matching terms.")
        try:
            for t in prange(n_parts, nogil=True, num_threads=n_parts, schedule="static"):
                found[t].complete = search_rows(
                    &self.trie, &s, cuts[t], cuts[t + 1], count, &found[t], &indptr[0] + 1
                )
            for t in range(n_parts):
                if not found[t].complete:
                    raise MemoryError("Out of memory while matching terms: pass fewer rows at a time.")
            size = np.cumsum(indptr.base, out=indptr.base).item(cuts[n_parts])
            indices, values = np.empty(size, np.int32), np.empty(size, np.float32)
            if size:
                for t in prange(n_parts, nogil=True, num_threads=n_parts, schedule="static"):
                    write_rows(
                        &found[t], &indptr[cuts[t]], cuts[t + 1] - cuts[t], scale, &indices[0], &values[0]
                    )
            return values.base, indices.base, indptr.base
        finally:
            for t in range(n_parts):
                close_found(&found[t])
            free(found)
