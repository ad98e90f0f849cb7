"""Leave out of the counts what must not become a term: copies of other rows' posts, and ways to reach a person."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from llpfast._writers import blank_contacts, blank_spans, copy_keys, lowest_of_equals
from llpfast.text.tokens import Tokens

# reduce(merge, function) is merge(function(part) for each part of the rows). Results of `merge` are merged again.
Reduce = Callable[[Callable[[Iterable[Any]], Any], Callable[[Any], Any]], Any]

ADDRESS_TOKENS = 6  # on each side of the @
MAX_CODES = 2**23  # in memory at once; more take further passes
SHORT_POST = 5  # tokens
COMMON_ANSWER = 10  # copies
_MENTION_OR_LINK = np.uint8(16 | 32)  # the traits, in src/word_table.pxd
_PART_BITS = np.uint64(2**24 - 1)
_LAST_CODE = 2**64 - 1


def _keys(tokens: Tokens) -> tuple[np.ndarray, int]:
    """`copy_keys`, whose ranks end in a digest of the part to break ties between equal rows; and that digest."""
    keys = copy_keys(tokens.unmasked, tokens.row_starts, tokens.words.digests(), tokens.words.traits(), tokens.cuts)
    part = keys[:, 1] @ np.arange(1, 2 * len(keys), 2, dtype=np.uint64)
    keys[:, 1] &= ~_PART_BITS
    keys[:, 1] |= part >> np.uint64(40)
    return keys, int(part)


def _copies(keys: np.ndarray, n_threads: int) -> np.ndarray:
    """For the first key with the lowest rank of its code, the number of keys with that code; 0 for the others."""
    return np.bincount(lowest_of_equals(keys[:, 0], keys[:, 1], n_threads), minlength=len(keys))


def _short_posts(tokens: Tokens, keys: np.ndarray) -> np.ndarray:
    """Mark the keys that stand for the whole of a short post, other than a repost."""
    start, stop = keys[:, 2].view(np.int64), keys[:, 3].view(np.int64)
    short = (stop - start <= SHORT_POST) & (keys[:, 1].view(np.int64) >= 0)
    short[short] = (tokens.unmasked[start[short] - 1] == 0) & (tokens.unmasked[stop[short]] == 0)
    return short


def _are_answers(tokens: Tokens, keys: np.ndarray, copies: np.ndarray) -> bool:
    """Whether most posts are short and common, or all short and repeated, as when people pick from a list."""
    lengths = np.diff(np.flatnonzero(tokens.unmasked == 0), prepend=-1) - 1
    common = np.flatnonzero(copies >= COMMON_ANSWER)
    counts = copies[common][_short_posts(tokens, keys[common])]
    most = len(counts) > 1 and 2 * counts.sum() > np.count_nonzero(lengths)
    return most or (1 not in copies and lengths.max() <= SHORT_POST)


@dataclass(frozen=True)
class Originals:
    """The lowest rank of each code up to `last`, the number of parts that have it, and of parts with each digest."""

    codes: np.ndarray
    ranks: np.ndarray
    n_parts: np.ndarray
    twins: Counter[int]
    are_answers: bool
    last: int = _LAST_CODE

    @staticmethod
    def find(reduce: Reduce, read: Callable[[Any], Tokens]) -> "Originals":
        """Of the codes that several parts have, in order."""
        found: list[Originals] = []
        while not found or found[-1].last < _LAST_CODE:
            some = reduce(Originals._merge, partial(Originals._of, read, found[-1].last + 1 if found else 0))
            repeated = np.flatnonzero(some.n_parts > 1)
            found.append(some._take(repeated[np.argsort(some.codes[repeated])], some.last))
        return Originals(*Originals._stack(found), found[0].twins, found[0].are_answers)

    @staticmethod
    def _of(read: Callable[[Any], Tokens], first: int, part: Any) -> "Originals":
        keys, digest = _keys(tokens := read(part))
        copies, twins = _copies(keys, tokens.n_threads), Counter([digest] if len(keys) else [])
        kept = np.flatnonzero((copies > 0) & (keys[:, 0] >= first))
        codes, ranks = keys[kept, 0], keys[kept, 1]
        return Originals(codes, ranks, np.ones(len(codes), np.uint8), twins, _are_answers(tokens, keys, copies))

    @staticmethod
    def _stack(parts: list["Originals"]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        codes, ranks = (
            np.concatenate([np.zeros(0, np.uint64), *(getattr(part, name) for part in parts)])
            for name in ("codes", "ranks")
        )
        return codes, ranks, np.concatenate([np.zeros(0, np.uint8), *(part.n_parts for part in parts)])

    @staticmethod
    def _merge(parts: Iterable["Originals"]) -> "Originals":
        waiting: list[Originals] = []
        for part in parts:
            waiting.append(part)
            if sum(len(own.codes) for own in waiting) > 2 * MAX_CODES:
                waiting = [Originals._joined(waiting)]
        return Originals._joined(waiting)

    @staticmethod
    def _joined(parts: list["Originals"]) -> "Originals":
        codes, ranks, n_parts = Originals._stack(parts)
        totals = np.bincount(lowest_of_equals(codes, ranks, 1), n_parts)
        kept = np.flatnonzero(totals)
        codes, ranks, n_parts = codes[kept], ranks[kept], np.minimum(totals[kept], 2).astype(np.uint8)
        last = min((part.last for part in parts), default=_LAST_CODE)
        if len(codes) > MAX_CODES:
            last = min(last, int(np.partition(codes, MAX_CODES)[MAX_CODES]))
        twins, are_answers = (
            sum((part.twins for part in parts), Counter[int]()),
            all(part.are_answers for part in parts),
        )
        return Originals(codes, ranks, n_parts, twins, are_answers)._take(codes <= last, last)

    def _take(self, index: np.ndarray, last: int) -> "Originals":
        return Originals(self.codes[index], self.ranks[index], self.n_parts[index], self.twins, self.are_answers, last)


def own_words(tokens: Tokens, originals: Originals | None = None) -> tuple[Tokens, int]:
    """Blank e-mail addresses, phone numbers, and all but one copy of each post, whatever the order of the rows.

    `originals` tells of the other parts of the rows. Also returns the number of parts that equal this one, by
    which its counts are to be divided.
    """
    keys, digest = _keys(tokens)
    copies = _copies(keys, tokens.n_threads)
    kept = copies > 0
    if originals is not None and len(originals.codes):
        own = np.flatnonzero(kept)
        own = own[np.argsort(keys[own, 0])]  # searches in order stay in the cache
        codes, ranks = keys[own, 0], keys[own, 1]
        found = np.minimum(np.searchsorted(originals.codes, codes), len(originals.codes) - 1)
        kept[own] = (originals.codes[found] != codes) | (originals.ranks[found] == ranks)
    ids, traits = tokens.ids.copy(), tokens.words.traits()
    if _are_answers(tokens, keys, copies) if originals is None else originals.are_answers:
        short = np.flatnonzero(_short_posts(tokens, keys))
        _, answer, counts = np.unique(keys[short, 0], return_inverse=True, return_counts=True)
        kept[short] |= (counts[answer] >= COMMON_ANSWER) | (
            (1 not in copies) & (10 * counts[answer] > counts.max(initial=0))
        )
        ids[traits[ids] & _MENTION_OR_LINK > 0] = 0
    blank_spans(ids, keys[:, 2].view(np.int64), keys[:, 3].view(np.int64), kept.view(np.uint8))
    blank_contacts(ids, tokens.unmasked, traits, tokens.addresses, ADDRESS_TOKENS)
    return replace(tokens, ids=ids), 1 if originals is None else max(originals.twins[digest], 1)
