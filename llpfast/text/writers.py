"""Leave out of the counts what must not become a term: copies of other rows' posts, and ways to reach a person."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from llpfast._writers import blank_contacts, blank_spans, copy_keys
from llpfast.text.tokens import Tokens

# reduce(merge, function) is merge(function(part) for each part of the rows). Results of `merge` are merged again.
Reduce = Callable[[Callable[[Iterable[Any]], Any], Callable[[Any], Any]], Any]

ADDRESS_TOKENS = 6  # on each side of the @
MAX_CODES = 2**23  # in memory at once; more take further passes
_PART_BITS = np.uint64(2**24 - 1)
_LAST_CODE = 2**64 - 1


def _keys(tokens: Tokens) -> tuple[np.ndarray, int]:
    """`copy_keys`, whose ranks end in a digest of the part to break ties between equal rows; and that digest."""
    keys = copy_keys(tokens.unmasked, tokens.row_starts, tokens.words.digests(), tokens.words.traits(), tokens.cuts)
    part = keys[:, 1] @ np.arange(1, 2 * len(keys), 2, dtype=np.uint64)
    keys[:, 1] = keys[:, 1] & ~_PART_BITS | part >> np.uint64(40)
    return keys, int(part)


def _lowest(codes: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each code's place among the distinct ones, those, and their lowest ranks."""
    places, distinct = pd.factorize(codes)
    lowest = np.full(len(distinct), _LAST_CODE, np.uint64)
    np.minimum.at(lowest, places, ranks)
    return places, distinct, lowest


@dataclass(frozen=True)
class Originals:
    """The lowest rank of each code up to `last`, the number of parts that have it, and of parts with each digest."""

    codes: np.ndarray
    ranks: np.ndarray
    n_parts: np.ndarray
    twins: Counter[int]
    last: int = _LAST_CODE

    @staticmethod
    def find(reduce: Reduce, read: Callable[[Any], Tokens]) -> "Originals":
        """Of the codes that several parts have, in order."""
        found: list[Originals] = []
        while not found or found[-1].last < _LAST_CODE:
            some = reduce(Originals._merge, partial(Originals._of, read, found[-1].last + 1 if found else 0))
            repeated = np.flatnonzero(some.n_parts > 1)
            found.append(some._take(repeated[np.argsort(some.codes[repeated])], some.last))
        return Originals(*Originals._stack(found), found[0].twins)

    @staticmethod
    def _of(read: Callable[[Any], Tokens], first: int, part: Any) -> "Originals":
        keys, digest = _keys(read(part))
        _, codes, ranks = _lowest(*keys[keys[:, 0] >= first, :2].T)
        return Originals(codes, ranks, np.ones(len(codes), np.uint8), Counter([digest] if len(keys) else []))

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
        places, codes, ranks = _lowest(codes, ranks)
        n_parts = np.minimum(np.bincount(places, n_parts), 2).astype(np.uint8)
        last = min((part.last for part in parts), default=_LAST_CODE)
        if len(codes) > MAX_CODES:
            last = min(last, int(np.partition(codes, MAX_CODES)[MAX_CODES]))
        return Originals(codes, ranks, n_parts, sum((part.twins for part in parts), Counter()))._take(
            codes <= last, last
        )

    def _take(self, index: np.ndarray, last: int) -> "Originals":
        return Originals(self.codes[index], self.ranks[index], self.n_parts[index], self.twins, last)


def own_words(tokens: Tokens, originals: Originals | None = None) -> tuple[Tokens, int]:
    """Blank e-mail addresses, phone numbers, and all but one copy of each post, whatever the order of the rows.

    `originals` tells of the other parts of the rows. Also returns the number of parts that equal this one, by
    which its counts are to be divided.
    """
    keys, digest = _keys(tokens)
    places, codes, lowest = _lowest(keys[:, 0], keys[:, 1])
    if originals is not None and len(originals.codes):
        found = np.minimum(np.searchsorted(originals.codes, codes), len(originals.codes) - 1)
        lowest = np.where(originals.codes[found] == codes, originals.ranks[found], lowest)
    candidates = np.flatnonzero(keys[:, 1] == lowest[places])[::-1]
    first = np.full(len(codes), -1)
    first[places[candidates]] = candidates
    copies = keys[first[places] != np.arange(len(keys))].view(np.int64)
    ids = tokens.ids.copy()
    blank_spans(ids, copies[:, 2], copies[:, 3])
    blank_contacts(ids, tokens.unmasked, tokens.words.traits(), tokens.addresses, ADDRESS_TOKENS)
    return replace(tokens, ids=ids), 1 if originals is None else max(originals.twins[digest], 1)
