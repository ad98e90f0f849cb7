"""The transformer from any rows to one matrix."""

import os
from collections.abc import Collection, Hashable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from llpfast.bags import check_row_order
from llpfast.core.groups import Group, GroupedMatrix
from llpfast.features.blocks import is_strings, side_by_side
from llpfast.features.embeddings import EmbeddingColumns, Vectors, read_vectors
from llpfast.features.encoder import Encoder
from llpfast.features.frame import Frame
from llpfast.features.survey import MIN_ROWS, Sample
from llpfast.features.table import TableColumns
from llpfast.features.text import TextColumns
from llpfast.text import TextFeatures
from llpfast.text.features import NoTermsError
from llpfast.text.word_lists import check_word_list, hide_mask, masked_posts
from llpfast.text.writers import Reduce


class AutoFeatures(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turn texts, lists of each user's posts, or a table of any columns into a sparse matrix.

    `X` is a list, array or column of texts, a pandas, Polars or Arrow table, or a 2-D array. The result is a float32
    `csr_array` whose columns are in `groups`, which `LLPClassifier` weighs by their evidence. A row of which nothing
    is known is all zeros. docs/reference/features.md describes the groups.

    Parameters
    ----------
    encoder : str or path-like, optional
        The name or folder of a sentence-transformers model, whose embeddings of the texts are added. `fit`
        downloads it if need be. It needs the extra ``llpfast[embed]``.
    mask : collection of str, optional
        Words, phrases and accounts to blank out of every text, such as the names that define the bags.
    keep : collection of str, optional
        Words and phrases that get a column among the first text's words, however rare they are.
    text_columns : list of str, optional
        Columns to read as text. Other columns of strings are text if they are several words long and seldom repeat.
    follows_column : str, optional
        The column of accounts that each row follows, as for `TextFeatures`. They join the first text's words.
    cache : path-like, optional
        A folder in which to keep the encoder's embeddings between runs. Otherwise they last as long as this object.
    n_threads : int, optional
        All cores by default. The result does not depend on it.

    Attributes
    ----------
    kinds_ : dict
        How each column is read: "text", "accounts", "number", "date", "number as text", "date as text", "category",
        "embedding", or "unused" for ids and columns that hardly vary.
    fingerprint_ : str or None
        SHA-256 of the encoder's weights. Other weights are refused.

    Examples
    --------
    >>> import pandas as pd
    >>> from llpfast import AutoFeatures
    >>> table = pd.DataFrame({"age": [25, 40, None, 61] * 10, "job": ["nurse", "cook", "cook", None] * 10})
    >>> AutoFeatures().fit(table).kinds_
    {'age': 'number', 'job': 'category'}
    """

    kinds_: dict[str, str]
    fingerprint_: str | None

    def __init__(
        self,
        encoder: str | os.PathLike[str] | None = None,
        mask: Collection[str] | None = None,
        *,
        keep: Collection[str] | None = None,
        text_columns: Collection[Hashable] | None = None,
        follows_column: Hashable = None,
        cache: str | os.PathLike[str] | None = None,
        n_threads: int | None = None,
    ) -> None:
        self.encoder = encoder
        self.mask = mask
        self.keep = keep
        self.text_columns = text_columns
        self.follows_column = follows_column
        self.cache = cache
        self.n_threads = n_threads

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the columns of `X`. `y` is only checked to be in the same order."""
        self._fit_whole(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> GroupedMatrix:
        """Learn the columns of `X` and return its matrix, reading the text once."""
        return self._matrix(self._fit_whole(X, y))

    def transform(self, X: Any) -> GroupedMatrix:
        """Return the matrix of `X`, whose columns are found by name. Unknown words and levels are left out."""
        return self._matrix(self._frame(X))

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing: the result stays sparse, while a pipeline's later steps may give data frames."""
        return self

    @property
    def groups(self) -> tuple[Group, ...]:
        """The name and range of each group of the matrix's columns."""
        widths = [
            (kind if len(self.texts_) == 1 else f"{kind}: {text.column}", width)
            for text in self.texts_
            for kind, width in text.widths()
        ]
        widths += [(self._embedding_name(own), len(own.mean_)) for own in self.embeddings_] + self.table_.widths()
        stops = np.cumsum([width for _, width in widths]).tolist()
        return tuple(Group(name, stop - n, stop) for (name, n), stop in zip(widths, stops, strict=True) if n)

    @property
    def words(self) -> TextFeatures | None:
        """The fitted `TextFeatures` of the first text, whose terms are the matrix's first columns."""
        return self.texts_[0].words if self.texts_ else None

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the name of each column of the matrix. `input_features` is ignored."""
        check_is_fitted(self)
        names = [name for text in self.texts_ for name in self._qualified(text, text.names())]
        names += [f"{self._embedding_name(own)} [{j}]" for own in self.embeddings_ for j in range(len(own.mean_))]
        return np.array(names + self.table_.names(), dtype=object)

    def readable(self, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Restate a linear model's coefficients for whole words, punctuation, and a table's columns and levels.

        Embeddings are left out, since they speak for no class as a whole.

        Parameters
        ----------
        coef : ndarray of shape (k, n_columns)

        Returns
        -------
        names : ndarray of shape (m,)
        weights : ndarray of shape (k, m)
            A word's includes its character n-grams, and a number's its curves.
        spreads : ndarray of shape (m,)
            About each one's standard deviation over the training rows. Rank by ``weights * spreads``.
        """
        names, weights, spreads = [], [], []
        for part, columns in self._parts():
            if not isinstance(part, EmbeddingColumns):
                own = part.readable(np.atleast_2d(np.asarray(coef, float))[:, columns])
                names += self._qualified(part, own[0])
                weights.append(own[1])
                spreads.append(own[2])
        return np.array(names, dtype=object), np.hstack(weights), np.concatenate(spreads)

    def contributions(self, X: Any, coef: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
        """Split each row's score among its whole words, punctuation, embeddings, and columns by name.

        Parameters
        ----------
        X : rows, as for `transform`
        coef : ndarray of shape (n_columns,)

        Returns
        -------
        names : ndarray of shape (m,)
            They include words of `X` that are known only by their characters.
        parts : csr_array of shape (n_rows, m)
            Its rows add up to ``transform(X) @ coef``.
        """
        weighted = sparse.csr_array(self.transform(X), dtype=float)
        weighted.data *= np.asarray(coef)[weighted.indices]
        return self._by_name(X, weighted)

    def _by_name(self, X: Any, weighted: sparse.csr_array) -> tuple[np.ndarray, sparse.csr_array]:
        """`contributions`, from the matrix of `X` with each entry multiplied by its coefficient."""
        frame, names, blocks = self._frame(X), [], []
        for part, columns in self._parts():
            if columns.start == columns.stop:
                continue
            block = weighted if columns.stop - columns.start == weighted.shape[1] else weighted[:, columns]
            if isinstance(part, TextColumns):
                own, block = part.contributions(frame, block)
            else:
                is_table = isinstance(part, TableColumns)
                own, owners = (
                    part.terms() if is_table else ([self._embedding_name(part)], np.zeros(block.shape[1], int))
                )
                block = sparse.csr_array((block.data, owners[block.indices], block.indptr), (frame.n_rows, len(own)))
                block.sum_duplicates()
            names += self._qualified(part, own)
            blocks.append(block)
        return np.array(names, dtype=object), blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csr")

    def _parts(self) -> Iterator[tuple[Any, slice]]:
        check_is_fitted(self)
        start = 0
        parts: list[Any] = [*self.texts_, *self.embeddings_, self.table_]
        for part in parts:
            width = len(part.mean_) if isinstance(part, EmbeddingColumns) else sum(n for _, n in part.widths())
            yield part, slice(start, start + width)
            start += width

    def _qualified(self, part: Any, names: list[str]) -> list[str]:
        several = isinstance(part, TextColumns) and len(self.texts_) > 1
        return [f"{part.column}: {name}" for name in names] if several else names

    def _embedding_name(self, embedding: EmbeddingColumns) -> str:
        return f"embedding: {embedding.column}" if self.named_ else "embedding"

    def _fit_whole(self, X: Any, y: Any) -> Frame:
        check_row_order(y, X)
        frame = Frame(X)
        self._fit(lambda merge, function: merge([function(frame)]), frame)
        return frame

    def _fit(self, reduce: Reduce, whole: Frame | None = None) -> Self:
        """Fit from sums over parts of the rows. `whole` is the one part, if there is no other."""
        self._check_parameters()
        follows = None if self.follows_column is None else str(self.follows_column)
        texts = [] if self.text_columns is None else list(map(str, self.text_columns))
        named = [*texts, *filter(None, [follows])]
        sample = reduce(Sample.merge, partial(Sample.draw, frozenset(named)))
        if sample is None or not sample.n_rows:
            raise ValueError("X has no rows.")
        if sample.is_plain and follows is None:
            named = texts = []
        if absent := [name for name in named if name not in sample.pieces]:
            raise ValueError(f"X has no column {absent[0]!r}; it has {list(sample.pieces)[:20]}.")
        kinds = {name: "accounts" if name == follows else sample.kind(name) for name in sample.pieces}
        texts = list(dict.fromkeys([*texts, *(name for name, kind in kinds.items() if kind == "text")]))
        encoder = None if self.encoder is None else self._shared_encoder(download=True)
        if encoder is not None and not texts:
            raise ValueError("An `encoder` needs text, but X has no column of it. Name one in `text_columns`.")
        # Before any text is embedded, so that a worker with other weights is refused.
        self.fingerprint_ = None if encoder is None else encoder.identify()

        self.texts_, self.embeddings_, no_terms = [], [], None
        for position, name in enumerate(texts or filter(None, [follows])):
            words = TextFeatures(mask=self.mask, keep=None if position else self.keep, n_threads=self.n_threads)
            try:
                self.texts_.append(TextColumns(words, name, None if position else follows).fit(reduce, whole))
            except NoTermsError as error:
                no_terms = error
        for name, kind in kinds.items():
            if kind == "embedding" or (kind == "text" and encoder is not None):
                read = (
                    partial(read_vectors, name) if kind == "embedding" else partial(_encode, encoder, self.mask, name)
                )
                if len((embedding := EmbeddingColumns(name).fit(reduce, read)).mean_):
                    self.embeddings_.append(embedding)
        self.table_ = TableColumns().fit(kinds, sample, reduce, [text.row_digests for text in self.texts_])
        used = {name for text in self.texts_ for name in text.columns}
        used.update(self.table_.columns, (embedding.column for embedding in self.embeddings_))
        if not used:
            raise no_terms or ValueError(
                f"No column of X tells its {sample.n_rows:,} rows apart: {list(kinds)[:20]} are ids, constant, or "
                f"in fewer than {MIN_ROWS} rows a level. Pass other columns or more rows, or name `text_columns`."
            )
        self.named_ = sample.named
        self.kinds_ = {name: kind if name in used else "unused" for name, kind in kinds.items()}
        return self

    def _frame(self, X: Any) -> Frame:
        check_is_fitted(self)
        frame = Frame(X)
        frame.match([name for name, kind in self.kinds_.items() if kind != "unused"], list(self.kinds_), self.named_)
        return frame

    def _matrix(self, frame: Frame) -> GroupedMatrix:
        blocks = []
        for text in self.texts_:
            text.words.n_threads = self.n_threads
            blocks += text.blocks(frame)
        for embedding in self.embeddings_:
            name = embedding.column
            if self.kinds_[name] == "text":
                blocks.append(embedding.block(*_encode(self._fitted_encoder(), self.mask, name, frame)))
            else:
                blocks.append(embedding.block(*read_vectors(name, frame)))
        if self.table_.columns:
            known = np.zeros(frame.n_rows, bool)
            for block in blocks:
                known |= np.diff(block.indptr) > 0
            blocks.append(self.table_.block(frame, known, self.n_threads))
        frame.cache.clear()
        X = side_by_side(blocks, self.n_threads).matrix()
        X.groups = self.groups
        return X

    def _shared_encoder(self, download: bool = False) -> Encoder:
        """Clones share it, and so do the folds of a validation."""
        settings = os.fspath(self.encoder or ""), None if self.cache is None else os.fspath(self.cache)
        encoder = getattr(self, "_encoder", None)
        # A new fit takes the weights that are there now.
        if encoder is None or (encoder.name, encoder.cache) != settings or (download and encoder.is_unverified):
            encoder = self._encoder = Encoder(*settings)
        encoder.download |= download
        return encoder

    def _fitted_encoder(self) -> Encoder:
        encoder = self._shared_encoder()
        if encoder.fingerprint != self.fingerprint_:
            encoder = self._encoder = Encoder(encoder.name, encoder.cache, self.fingerprint_)
        return encoder

    def _check_parameters(self) -> None:
        for name in ("encoder", "cache"):
            if not isinstance(value := getattr(self, name), str | os.PathLike | None) or value == "":
                raise TypeError(f"{name} must be a name or a folder, or None; got {value!r:.80}.")
        if isinstance(self.text_columns, str) or not isinstance(self.text_columns, Collection | None):
            raise TypeError(f"text_columns must be a list of names, such as ['bio']; got {self.text_columns!r:.80}.")
        check_word_list("mask", self.mask)
        check_word_list("keep", self.keep)

    def _check_state(self) -> None:
        """The fitted state may come from a damaged file, and the kernels trust it."""
        self._check_parameters()
        kinds: Any = [(self.texts_, TextColumns), (self.embeddings_, EmbeddingColumns), ([self.table_], TableColumns)]
        if not (
            all(type(part) is kind and part.is_sound() for parts, kind in kinds for part in parts)
            and is_strings([*self.kinds_, *self.kinds_.values()])
            and (self.encoder is None or isinstance(self.fingerprint_, str))
            and (self.encoder is not None or all(self.kinds_[own.column] != "text" for own in self.embeddings_))
        ):
            raise ValueError("The parts of this AutoFeatures do not agree. Fit it again.")

    def _saved_params(self) -> dict[str, Any]:
        return {"mask": hide_mask(self.mask), "encoder": self.encoder and os.fspath(self.encoder), "cache": None}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "kinds_")

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        if isinstance(self.encoder, str | os.PathLike):
            twin._encoder = self._shared_encoder()
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.categorical = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def _encode(encoder: Any, mask: Collection[str] | None, name: str, frame: Frame) -> Vectors:
    if (name, "vectors") not in frame.cache:
        frame.cache[name, "vectors"] = encoder.pool(*masked_posts(frame.columns[name], mask))
    return frame.cache[name, "vectors"]
