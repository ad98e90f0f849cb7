"""Find whole-token phrases in rows of text. A vocabulary of n-grams is one such set of phrases."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from llpfast._phrases import Automaton
from llpfast._tokenizer import Words
from llpfast.text.posts import read_columns, read_posts
from llpfast.text.tokens import Tokens, read_tokens

MAX_PHRASE_TOKENS = 500_000_000  # in all phrases together: the automaton numbers its nodes in 32 bits


class Phrases:
    """Phrase p is ids[starts[p]:starts[p + 1]], as numbers of `words`."""

    def __init__(self, words: Words, ids: np.ndarray, starts: np.ndarray) -> None:
        if len(ids) > MAX_PHRASE_TOKENS:
            raise ValueError(
                f"The terms hold {len(ids):,} tokens in all, and the limit is {MAX_PHRASE_TOKENS:,}. "
                "Use fewer phrases, or set max_features."
            )
        self.words = words
        self.lengths = np.diff(starts).astype(np.int64, copy=False)
        self.automaton = Automaton(
            np.ascontiguousarray(ids, np.int32), np.ascontiguousarray(starts, np.int64), len(words)
        )

    @classmethod
    def from_tokens(cls, tokens: Tokens) -> Self:
        """One phrase for each row."""
        return cls(tokens.words, *tokens.without_breaks())

    @classmethod
    def from_terms(cls, terms: pa.Array) -> Self:
        """One phrase for each term: tokens joined by single spaces."""
        words = Words()
        return cls(words, *words.add_terms(read_posts(terms)))

    def _renumbering(self, tokens: Tokens) -> np.ndarray:
        return self.words.numbers_of(tokens.words, tokens.n_threads)

    def search(self, tokens: Tokens, count: bool = False, scales: np.ndarray | None = None) -> sparse.csr_array:
        """Rows by phrases: ones, counts, or float32 `scales` brought to unit length in each row."""
        values, indices, indptr = self.automaton.search(tokens, self._renumbering(tokens), tokens.cuts, count, scales)
        if len(indices) <= np.iinfo(np.int32).max:
            indptr = indptr.astype(np.int32)
        found = sparse.csr_array((values, indices, indptr), shape=(tokens.n_rows, len(self.lengths)))
        found.has_canonical_format = True
        return found

    def longest_ending(self, tokens: Tokens) -> np.ndarray:
        """For each position of the stream, 1 + the longest phrase that ends there, or 0."""
        return self.automaton.longest_ending(tokens, self._renumbering(tokens), tokens.cuts)

    def find(self, tokens: Tokens) -> np.ndarray:
        """For each row, of at most one post, the phrase that is the whole of it, or -1."""
        sizes = np.diff(tokens.row_starts) - 1  # without the break
        found = self.longest_ending(tokens)[np.maximum(tokens.row_starts[1:] - 2, 0)].astype(np.int64) - 1
        return np.where(self.lengths[found] == sizes, found, -1)

    def blank(self, tokens: Tokens) -> Tokens:
        """Turn every token of every match into a break."""
        ids = self.automaton.blank(tokens, self._renumbering(tokens), tokens.cuts, self.lengths)
        return replace(tokens, ids=ids)


def read_phrases(phrases: Iterable[str], n_threads: int | None = 1) -> Tokens:
    """Users' phrases, one to a row."""
    posts = read_posts(phrases)
    crowded = np.flatnonzero(np.diff(posts.row_starts) > 1)
    if len(crowded):
        raise TypeError(f"Phrase {crowded[0]} is a list. Write each phrase as one string, such as 'new york'.")
    return read_tokens(posts, n_threads=n_threads)


def match_phrases(rows: Any, phrases: Iterable[str], n_threads: int | None = None) -> sparse.csr_array:
    """Find which rows contain which phrases.

    A phrase matches a run of whole tokens within one post, whatever the case and punctuation: "new york"
    matches "New-York!" and not "new yorker". The time is linear in the text, the phrases and the result.

    Parameters
    ----------
    rows : list, array or column
        Each row is a text, a list of one user's posts, or missing.
    phrases : list, array or column of str
        Phrases of any length. One that has no token, such as "!!!", matches nothing.
    n_threads : int, optional
        All cores by default.

    Returns
    -------
    scipy.sparse.csr_array of shape (n_rows, n_phrases), float32
        1 where the row contains the phrase.

    Examples
    --------
    >>> from llpfast.text import match_phrases
    >>> match_phrases(["I love New-York!", "a new yorker"], ["new york"]).toarray().tolist()
    [[1.0], [0.0]]
    """
    wanted = Phrases.from_tokens(read_phrases(phrases, n_threads))
    found = wanted.search(read_tokens(*read_columns(rows), n_threads))
    first_equal = wanted.automaton.first_equal
    if np.any(first_equal != np.arange(len(first_equal))):
        found = found[:, first_equal]
        found.sort_indices()
    return found
