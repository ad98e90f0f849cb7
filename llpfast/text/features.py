"""The transformer from texts to a sparse matrix."""

from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from llpfast.text.counts import TermCounts, in_column_order, most_frequent
from llpfast.text.ngrams import count_ngrams
from llpfast.text.phrases import Phrases, read_phrases
from llpfast.text.posts import Posts, read_columns
from llpfast.text.tokens import Tokens, read_tokens
from llpfast.text.word_lists import apply_mask, as_terms, check_word_list, count_also, hide_mask
from llpfast.text.writers import Originals, Reduce, own_words

MAX_NGRAM = 10
# For rows that come in parts: the most terms by default, and how many candidates are counted for each.
MAX_FEATURES = 1_000_000
CANDIDATES = 4
WEIGHTINGS = ("tfidf", "binary", "count")


class NoTermsError(ValueError):
    """The rows have no term in common."""


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and 1 <= int(value) < 2**63


class TextFeatures(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turn texts, or lists of each user's posts, into a sparse matrix of terms.

    `X` is a list, array, column or data frame. Each row is a text, a list of posts, or missing, which
    counts as empty. Terms are runs of the tokens that `tokenize` gives, and never cross from one post to
    the next. The result is a float32 `scipy.sparse.csr_array`.

    Parameters
    ----------
    ngram_range : (int, int) or "auto", default="auto"
        The fewest and the most tokens in a term. "auto" is (1, 2) for tf-idf, and otherwise (1, 1).
    min_df : int, float or "auto", default="auto"
        Keep the terms that at least this many rows use; a float is a share of the rows. "auto" is one row
        in 5,000, but at least 2 and at most 5. Unless it is 1, copies of a post count once, and e-mail
        addresses and phone numbers not at all.
    max_features : int, optional
        Keep at most this many terms, those that the most rows use.
    weighting : {"tfidf", "binary", "count"}, default="tfidf"
        "tfidf" gives each term that a row uses, however often, its `idf_`, and scales the row to unit
        length. "binary" gives it 1: the features of Ardehaly and Culotta. "count" gives its number of uses.
    mask : collection of str, optional
        Words, phrases and accounts to blank out of every row, such as the names that define the bags.
        A plain word also masks its hashtag, its mention and its account.
    keep : collection of str, optional
        Words and phrases of any length that get a column whatever the other settings say, even if no
        training row uses them.
    text_column : str, optional
        The column of a data frame that holds the text. Needed only if there is a choice.
    follows_column : str, optional
        The column of a data frame that holds the accounts each row follows: a list of handles or ids, or
        a string of them between spaces or commas. Each account is a term, named "follows:@account".
    n_threads : int, optional
        All cores by default. The result does not depend on it.

    Attributes
    ----------
    terms_ : list of str
        The term of each column, its tokens joined by spaces: shortest first, then by code point.
    document_counts_ : ndarray of shape (n_terms,)
        The number of training rows that use each term.
    n_documents_ : int
        The number of training rows.

    Examples
    --------
    >>> from llpfast import TextFeatures
    >>> TextFeatures().fit(["Good morning, Ohio!", ["good morning", "more coffee"]]).terms_
    ['good', 'morning', 'good morning']
    """

    terms_: list[str]
    document_counts_: np.ndarray
    n_documents_: int

    def __init__(
        self,
        ngram_range: tuple[int, int] | str = "auto",
        min_df: float | str = "auto",
        *,
        max_features: int | None = None,
        weighting: str = "tfidf",
        mask: Collection[str] | None = None,
        keep: Collection[str] | None = None,
        text_column: Hashable = None,
        follows_column: Hashable = None,
        n_threads: int | None = None,
    ) -> None:
        self.ngram_range = ngram_range
        self.min_df = min_df
        self.max_features = max_features
        self.weighting = weighting
        self.mask = mask
        self.keep = keep
        self.text_column = text_column
        self.follows_column = follows_column
        self.n_threads = n_threads

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the terms of `X`. `y` is ignored."""
        self._fit_tokens(self._tokens(X))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> sparse.csr_array:
        """Learn the terms of `X` and return its matrix, reading the text once. `y` is ignored."""
        tokens = self._tokens(X)
        self._fit_tokens(tokens)
        return self._matrix(tokens)

    def transform(self, X: Any) -> sparse.csr_array:
        """Return the matrix of `X`, of shape (n_rows, n_terms). Unknown terms are left out."""
        check_is_fitted(self)
        return self._matrix(self._tokens(X))

    def count_terms(self, X: Any) -> TermCounts:
        """Count every term of one chunk of rows, for `TermCounts.merge` and `fit_counts`.

        All the posts of one user must be in the same row, and so in the same chunk. Copies of a post are
        found only within the chunk; `build_store` and `distribute` find them across chunks.
        """
        return self._count(self._tokens(X), 1)

    def fit_counts(self, counts: TermCounts) -> Self:
        """Learn the terms from the merged counts of chunks, as `fit` would from all their rows."""
        self._check_parameters()
        frequent = pc.greater_equal(counts.table["count"], self._min_rows(counts.n_documents))
        wanted = pc.or_(frequent, pc.is_in(counts.table["term"], as_terms(self.keep)))
        self._set_terms(in_column_order(counts.table.filter(wanted)), counts.n_documents)
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return `terms_` as an array. `input_features` is ignored."""
        check_is_fitted(self)
        return np.array(self.terms_, dtype=object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing: the result stays sparse, while a pipeline's later steps may give data frames."""
        return self

    @property
    def idf_(self) -> np.ndarray:
        """``1 + log((1 + n_documents_) / (1 + document_counts_))``, as in scikit-learn."""
        return 1 + np.log((1 + self.n_documents_) / (1 + np.asarray(self.document_counts_)))

    def phrase_columns(self, phrases: Iterable[str]) -> sparse.csr_array:
        """Return ones, of shape (n_phrases, n_terms), for the terms that occur within each phrase."""
        check_is_fitted(self)
        tokens = read_phrases(phrases, self.n_threads)
        return self._vocabulary().search(apply_mask(tokens, self.mask))

    def find_terms(self, phrases: Iterable[str]) -> np.ndarray:
        """Return the column of the term that each phrase, once tokenised, is as a whole; or -1."""
        check_is_fitted(self)
        return self._vocabulary().find(read_phrases(phrases, self.n_threads))

    def _tokens(self, X: Any) -> Tokens:
        self._check_parameters()
        return self._tokens_of(*read_columns(X, self.text_column, self.follows_column))

    def _tokens_of(self, posts: Posts, accounts: Posts | None) -> Tokens:
        return apply_mask(read_tokens(posts, accounts, self.n_threads), self.mask)

    @property
    def _keeps_everything(self) -> bool:
        return _is_count(self.min_df) and self.min_df == 1

    def _count(self, tokens: Tokens, min_rows: int, originals: Originals | None = None) -> TermCounts:
        tokens, n_twins = (tokens, 1) if self._keeps_everything else own_words(tokens, originals)
        counts = count_ngrams(tokens, self._ngram_range(), min_rows)
        counts = counts if self.keep is None else count_also(counts, as_terms(self.keep), tokens)
        if n_twins == 1:
            return counts
        return replace(counts, table=counts.table.set_column(1, "count", pc.divide(counts.table["count"], n_twins)))

    def _count_part(self, read: Callable[[Any], Tokens], originals: Originals | None, part: Any) -> TermCounts:
        return self._count(read(part), 1, originals)

    def _fit_parts(self, reduce: Reduce, read: Callable[[Any], Tokens]) -> Self:
        """Fit, with a bounded vocabulary, to rows in parts whose tokens `read` gives."""
        self._check_parameters()
        limit = self.max_features or MAX_FEATURES
        originals = None if self._keeps_everything else Originals.find(reduce, read)
        merge = partial(TermCounts.merge, max_terms=CANDIDATES * max(limit, MAX_FEATURES))
        counts = reduce(merge, partial(self._count_part, read, originals))
        return self.set_params(max_features=limit).fit_counts(counts)

    def _fit_tokens(self, tokens: Tokens) -> None:
        self._set_terms(self._count(tokens, self._min_rows(tokens.n_rows)).table, tokens.n_rows)

    def _set_terms(self, table: pa.Table, n_rows: int) -> None:
        if len(table) == 0:
            raise NoTermsError(
                f"No term is used by at least {self._min_rows(n_rows)} of the {n_rows:,} rows. "
                "Copies of a post count once. Check that the rows hold text, pass more of them, or in Python use "
                "TextFeatures(min_df=1)."
            )
        if self.max_features is not None and len(table) > self.max_features:
            required = as_terms(self.keep)
            ranking = pc.if_else(pc.is_in(table["term"], required), n_rows + 1, table["count"]).to_numpy()
            table = table.filter(most_frequent(ranking, max(self.max_features, len(required))))
        terms = table["term"].combine_chunks()
        vocabulary = Phrases.from_terms(terms)
        self.terms_ = terms.to_numpy(zero_copy_only=False).tolist()
        self.document_counts_ = table["count"].to_numpy().copy()
        self.n_documents_ = n_rows
        self._compiled = self.terms_, vocabulary

    def _vocabulary(self) -> Phrases:
        """The compiled terms, rebuilt after loading."""
        compiled = getattr(self, "_compiled", None)
        if compiled is None or compiled[0] is not self.terms_:
            compiled = self._compiled = self.terms_, Phrases.from_terms(self._checked_terms())
        return compiled[1]

    def _checked_terms(self) -> pa.Array:
        """The fitted state may come from a damaged file."""
        counts = np.asarray(self.document_counts_)
        if not (
            isinstance(self.terms_, list)
            and set(map(type, self.terms_)) == {str}
            and counts.shape == (len(self.terms_),)
            and counts.dtype.kind in "iu"
            and isinstance(self.n_documents_, Integral)
            and 0 <= counts.min() <= counts.max() <= self.n_documents_ < 2**62
        ):
            raise ValueError("The terms and document counts of this TextFeatures do not agree. Fit it again.")
        return pa.array(self.terms_, pa.large_string())

    def _matrix(self, tokens: Tokens) -> sparse.csr_array:
        vocabulary = self._vocabulary()
        scales = self.idf_.astype(np.float32) if self.weighting == "tfidf" else None
        return vocabulary.search(tokens, self.weighting == "count", scales)

    def _ngram_range(self) -> tuple[int, int]:
        pair: Any = self.ngram_range
        if isinstance(pair, str) and pair == "auto":
            return 1, 2 if self.weighting == "tfidf" else 1
        if np.shape(pair) == (2,) and all(map(_is_count, pair)) and pair[0] <= pair[1] <= MAX_NGRAM:
            return int(pair[0]), int(pair[1])
        raise ValueError(
            f"ngram_range must be 'auto' or a pair with 1 <= shortest <= longest <= {MAX_NGRAM}, "
            f"such as (1, 2); got {self.ngram_range!r}."
        )

    def _min_rows(self, n_rows: int) -> int:
        if self.min_df == "auto":
            return min(max(n_rows // 5000, 2), 5)
        if _is_count(self.min_df):
            return int(self.min_df)
        if isinstance(self.min_df, float | np.floating) and 0 < self.min_df <= 1:
            return max(1, int(np.ceil(round(float(self.min_df) * n_rows, 6))))
        raise ValueError(f"min_df must be 'auto', a number of rows from 1, or a share in (0, 1]; got {self.min_df!r}.")

    def _check_parameters(self) -> None:
        if self.weighting not in WEIGHTINGS:
            raise ValueError(f"weighting must be one of {WEIGHTINGS}; got {self.weighting!r}.")
        if self.max_features is not None and not _is_count(self.max_features):
            raise ValueError(f"max_features must be a positive integer or None; got {self.max_features!r}.")
        check_word_list("mask", self.mask)
        check_word_list("keep", self.keep)
        self._ngram_range()
        self._min_rows(0)

    def _saved_params(self) -> dict[str, Any]:
        return {"mask": hide_mask(self.mask)}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_compiled"}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags
