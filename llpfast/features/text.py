"""The columns of a text: words, the characters of rare words, and punctuation."""

from bisect import bisect_left
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.base import BaseEstimator

from llpfast._blocks import unite_rows
from llpfast._ngrams import count_words
from llpfast._tokenizer import Words
from llpfast.features.blocks import Block, idf, is_array, is_strings
from llpfast.features.frame import STRING, Frame
from llpfast.features.punctuation import MARKS, read_marks
from llpfast.features.survey import MIN_ROWS
from llpfast.text import TextFeatures
from llpfast.text.posts import Posts, read_posts
from llpfast.text.tokens import Tokens
from llpfast.text.writers import Reduce

NGRAM = 4
# About the most entries that n-grams add to the training matrix. The rarest words get them first: the more rows
# use a word, the better it is learnt from its own column.
NGRAM_ENTRIES = 2_500_000


class Text(NamedTuple):
    posts: Posts
    tokens: Tokens
    marks: tuple[np.ndarray, np.ndarray]


def _spelt_out(words: pa.Array, wanted: np.ndarray) -> Posts:
    """The wanted words, and empty ones in place of the rest and of links, mentions, accounts and numbers."""
    plain = pc.invert(pc.match_substring_regex(words, r"[ :@]|^\d+$"))
    return read_posts(pc.if_else(pc.and_(plain, pa.array(wanted)), words, pa.scalar("", STRING)))


def _as_matrix(ids: np.ndarray, starts: np.ndarray, width: int) -> sparse.csr_array:
    """Ones, however often a row names a column."""
    X = sparse.csr_array((np.ones(len(ids), np.float32), ids, starts), shape=(len(starts) - 1, width), copy=True)
    X.sum_duplicates()
    X.data[:] = 1
    return X


class TextColumns(BaseEstimator):
    """The columns of one column of text.

    Character n-grams are cut from the words of the vocabulary alone, so they hold nothing that it does not.

    Attributes
    ----------
    ngrams_, ngram_counts_ : list of str, ndarray
        The n-grams of "<word>" that two words share, and about how many rows have each in a rare word.
    common_ : int
        A word that this many training rows use is not rare, and gets no n-grams.
    mark_counts_ : ndarray
        How many rows use each of `MARKS`; 0 for one that gets no weight.
    """

    def __init__(self, words: TextFeatures, column: str, follows: str | None = None) -> None:
        self.words = words
        self.column = column
        self.follows = follows

    @property
    def columns(self) -> list[str]:
        return [self.column] if self.follows in (None, self.column) else [self.column, str(self.follows)]

    def read(self, frame: Frame) -> Text:
        if (self.column, "text") not in frame.cache:
            alone = self.column == self.follows
            posts = read_posts(pa.nulls(frame.n_rows) if alone else frame.columns[self.column])
            accounts = None if self.follows is None else read_posts(frame.columns[self.follows], accounts=True)
            tokens = self.words._tokens_of(posts, accounts)
            frame.cache[self.column, "text"] = Text(posts, tokens, read_marks(posts, tokens.cuts))
        return frame.cache[self.column, "text"]

    def _tokens(self, frame: Frame) -> Tokens:
        return self.read(frame).tokens

    def _count_rows(self, words: pa.Array, frame: Frame) -> np.ndarray:
        """The number of rows, copies included, that use each mark and then each of `words`."""
        _, tokens, marks = self.read(frame)
        counts = count_words(tokens.ids, tokens.row_starts, len(tokens.words), tokens.cuts)
        found = pc.index_in(words, tokens.words.to_arrow()).fill_null(len(counts)).to_numpy()
        return np.append(np.bincount(marks[0], minlength=len(MARKS)), np.append(counts, 0)[found])

    def row_digests(self, frame: Frame) -> np.ndarray:
        tokens = self._tokens(frame)
        return np.diff(np.cumsum(np.append(np.uint64(0), tokens.words.digests()[tokens.unmasked]))[tokens.row_starts])

    def fit(self, reduce: Reduce, whole: Frame | None) -> Self:
        """`whole` is the one part, if there is no other."""
        if whole is None:
            self.words._fit_parts(reduce, self._tokens)
        else:
            self.words._fit_tokens(self._tokens(whole))
        words = self._single_words()
        counts, n_rows = np.split(reduce(sum, partial(self._count_rows, words)), [len(MARKS)])
        self.mark_counts_ = np.where((counts >= MIN_ROWS) & (counts < self.words.n_documents_), counts, 0.0)
        uses = self.words.document_counts_[: len(words)]
        ngrams = Words()
        found = ngrams.character_ngrams(_spelt_out(words, uses > 0), NGRAM, True)
        holders = _as_matrix(*found, len(ngrams)).T
        order = np.argsort(uses)
        beyond = uses[order][np.cumsum((n_rows * np.diff(found[1]))[order]) > NGRAM_ENTRIES]
        self.common_ = int(beyond[0]) if len(beyond) else self.words.n_documents_ + 1
        counts = holders @ np.where(uses < self.common_, uses, 0).astype(float)
        kept = np.flatnonzero((holders.sum(axis=1) >= 2) & (counts > 0))
        self.ngrams_, self.ngram_counts_ = ngrams.to_arrow().take(kept).to_pylist(), counts[kept]
        return self

    def _single_words(self) -> pa.Array:
        """They are the first terms."""
        terms = self.words.terms_
        return pa.array(terms[: bisect_left(terms, True, key=lambda term: " " in term)], STRING)

    def _ngrams_of(self, words: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """The columns of each word's n-grams, as (columns, each word's first). Common words have none."""
        if getattr(self, "_compiled", (None,))[0] is not self.ngrams_:
            ngrams, known = Words(), self._single_words()
            ngrams.add_whole(read_posts(pa.array(self.ngrams_, STRING)))
            self._compiled = (
                self.ngrams_,
                ngrams,
                known.filter(self.words.document_counts_[: len(known)] >= self.common_),
            )
        _, ngrams, common = self._compiled
        rare = ~pc.is_in(words, common).to_numpy(zero_copy_only=False)
        ids, starts = ngrams.character_ngrams(_spelt_out(words, rare), NGRAM, False)
        return ids - 1, starts

    def _scales(self) -> tuple[np.ndarray, np.ndarray]:
        n_rows = self.words.n_documents_
        return idf(self.ngram_counts_, n_rows), idf(self.mark_counts_[self.mark_counts_ > 0], n_rows)

    def blocks(self, frame: Frame) -> list[Block]:
        _, tokens, marks = self.read(frame)
        used, (ngram_scales, mark_scales) = self.mark_counts_ > 0, self._scales()
        ngrams = self._ngrams_of(tokens.words.to_arrow())
        mark_columns = np.arange(len(mark_scales), dtype=np.int32), np.concatenate([[0], np.cumsum(used)])
        return [
            Block.of(self.words._matrix(tokens)),
            Block(*unite_rows(tokens.ids, tokens.row_starts, *ngrams, ngram_scales, tokens.cuts), len(ngram_scales)),
            Block(*unite_rows(*marks, *mark_columns, mark_scales, tokens.cuts), len(mark_scales)),
        ]

    def widths(self) -> list[tuple[str, int]]:
        return [
            ("words", len(self.words.terms_)),
            ("characters", len(self.ngrams_)),
            ("punctuation", len(self._marks())),
        ]

    def _marks(self) -> list[str]:
        return [mark for mark, count in zip(MARKS, self.mark_counts_, strict=True) if count > 0]

    def names(self) -> list[str]:
        return [*self.words.terms_, *(f"[{ngram}]" for ngram in self.ngrams_), *self._marks()]

    def readable(self, coef: np.ndarray) -> tuple[list[str], np.ndarray, np.ndarray]:
        """A word's weight includes its n-grams'. Each block is taken at the length of its typical row."""
        n_rows, term_scales = self.words.n_documents_, self.words.idf_
        ngram_scales, mark_scales = self._scales()
        counts = self.words.document_counts_, self.ngram_counts_, self.mark_counts_[self.mark_counts_ > 0]
        term_values, ngram_values, mark_values = (
            scales / np.sqrt(max(count @ np.square(scales) / n_rows, np.mean(np.square(scales)) if len(scales) else 1))
            for scales, count in zip((term_scales, ngram_scales, mark_scales), counts, strict=True)
        )
        weights, ngram_coef, mark_coef = np.split(coef.copy(), np.cumsum([len(term_scales), len(ngram_scales)]), axis=1)
        words = self._single_words()
        holders = _as_matrix(*self._ngrams_of(words), len(ngram_scales))
        weights[:, : len(words)] += (holders @ (ngram_coef * ngram_values).T).T / term_values[: len(words)]
        shares = (np.concatenate(counts[::2]) + 0.5) / (n_rows + 1)
        spreads = np.sqrt(shares * (1 - shares)) * np.concatenate([term_values, mark_values])
        return self.words.terms_ + self._marks(), np.hstack([weights, mark_coef]), spreads

    def contributions(self, frame: Frame, weighted: sparse.csr_array) -> tuple[list[str], sparse.csr_array]:
        """Share each n-gram's part of the score among the row's words that hold it, known or not."""
        tokens, n_terms, n_ngrams = self._tokens(frame), len(self.words.terms_), len(self.ngrams_)
        words = tokens.words.to_arrow()
        ngrams = _as_matrix(*self._ngrams_of(words), n_ngrams)
        rare = np.flatnonzero((np.diff(ngrams.indptr) > 0)[tokens.ids])
        uses = _as_matrix(tokens.ids[rare], np.searchsorted(rare, tokens.row_starts), len(words)).tocoo()
        held = ngrams[uses.col].tocoo()
        rows, ngrams = uses.row[held.row].astype(np.int64), held.col
        pairs, _ = pd.factorize(rows * n_ngrams + ngrams)
        shares = weighted[rows, n_terms + ngrams] / np.bincount(pairs)[pairs] if len(rows) else np.zeros(0)
        names = self.words.terms_ + self._marks()
        columns = pc.index_in(words, self._single_words()).fill_null(-1).to_numpy().astype(np.int64)
        new = np.intersect1d(np.flatnonzero(columns < 0), uses.col)
        columns[new] = len(names) + np.arange(len(new))
        shape = frame.n_rows, len(names) + len(new)
        own = weighted[:, np.r_[:n_terms, n_terms + n_ngrams : weighted.shape[1]]]
        own.resize(shape)
        by_word = np.bincount(held.row, shares, uses.nnz), (uses.row, columns[uses.col])
        return names + words.take(new).to_pylist(), own + sparse.csr_array(by_word, shape)

    def is_sound(self) -> Any:
        """The fitted state may come from a damaged file."""
        return (
            type(self.words) is TextFeatures
            and isinstance(self.common_, int)
            and is_strings(self.ngrams_)
            and len(set(self.ngrams_) - {""}) == len(self.ngrams_)
            and is_array(self.ngram_counts_, (len(self.ngrams_),))
            and is_array(self.mark_counts_, (len(MARKS),))
            and self.ngram_counts_.min(initial=0) >= 0
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_compiled"}
