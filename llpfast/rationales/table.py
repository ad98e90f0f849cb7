"""The table of phrases that speak for a class."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.utils import check_scalar

from llpfast.bags import match_classes
from llpfast.bags.checks import as_numbers, plain_array
from llpfast.bags.keys import as_series, examples
from llpfast.text.word_lists import check_word_list, spell

# Volkova and Yarowsky's annotators marked n-grams of at most this many words.
MAX_WORDS = 3
MAX_COUNT = 1e12
COLUMNS = ("phrase", "label", "count", "confidence", "annotator", "text_id", "start")


class Rationales:
    """Phrases that speak for a class, with how often and how surely they were marked.

    Phrases are the same if their tokens are: case and punctuation do not count.

    Parameters
    ----------
    table : DataFrame
        The columns ``phrase`` and ``label``, and optionally ``count`` (1 by default), ``confidence``,
        ``annotator`` and ``text_id``. The last names the training text that a phrase was marked in: its
        index label if the texts are a pandas object, and otherwise its position. A ``start`` shows that a
        phrase is a marked span. Other columns are ignored.

    Attributes
    ----------
    table : DataFrame
        A checked copy, with four more columns: ``term``, the phrase's tokens joined by spaces; ``words``,
        their number; ``listed``, true for phrases that come from `from_words`; and ``keyword``, true for
        those and for phrases of up to three words that are not spans. A model may store a keyword however
        few people use it.
    """

    def __init__(self, table: pd.DataFrame) -> None:
        table = _take_columns(table, "rationales", ("phrase", "label"), COLUMNS)
        if len(table) and pd.api.types.infer_dtype(table["phrase"].astype(object)) != "string":
            other = [phrase for phrase in table["phrase"] if not isinstance(phrase, str)]
            raise TypeError(f"Each phrase must be one string, got {examples(other)}. Read them as text.")
        plain_array(table["label"].unique())
        table["count"] = as_numbers(table["count"], "count") if "count" in table else 1.0
        wrong = table[~table["count"].between(0, MAX_COUNT)]
        if len(wrong):
            raise ValueError(
                f"count must be a number from 0 to {MAX_COUNT:g}, but {wrong['phrase'].iloc[0]!r:.80} has "
                f"{wrong['count'].iloc[0]}. Use 1 for a phrase that was marked once."
            )
        if "confidence" in table:
            table["confidence"] = as_numbers(table["confidence"], "confidence")
        terms = spell(table["phrase"].tolist())
        table["term"] = pd.array(terms.to_numpy(zero_copy_only=False), dtype="string")
        table["words"] = pc.count_substring(terms, " ").to_numpy() + (table["term"] != "").to_numpy(bool)
        # A span is somebody's own words, and so may be a longer phrase.
        is_span = table.filter(["text_id", "start"]).notna().any(axis=1)
        table["keyword"], table["listed"] = ~is_span & (table["words"] <= MAX_WORDS), False
        self.table = table[table["count"] > 0].reset_index(drop=True)

    @classmethod
    def from_words(cls, words: Mapping[Any, Any]) -> "Rationales":
        """Make a table from an outside resource: ``{label: [word or phrase, ...]}``."""
        for label, entries in words.items():
            check_word_list(f"The entry for the class {label!r}", entries)
        pairs = [(phrase, label) for label, entries in words.items() for phrase in entries]
        table = cls(pd.DataFrame(pairs, columns=["phrase", "label"])).table
        return cls._of(table.drop_duplicates(["term", "label"]).assign(keyword=True, listed=True))

    @classmethod
    def from_spans(cls, texts: Any, spans: pd.DataFrame, labels: Any = None) -> "Rationales":
        """Make a table from the stretches of text that annotators marked.

        Parameters
        ----------
        texts : sequence
            Each is a text, or a list of one user's posts.
        spans : DataFrame
            The columns ``text_id``, ``start`` and ``end``, which count characters as a slice does; ``post``,
            a position in the list, if texts are lists; and optionally ``label``, ``confidence`` and
            ``annotator``.
        labels : sequence, optional
            The class of each text. Needed if `spans` has no ``label``.
        """
        required = ("text_id", "start", "end", *(["label"] if labels is None else []))
        spans = _take_columns(spans, "spans", required, (*COLUMNS, "end", "post"))
        rows = locate(spans["text_id"], texts)
        if (rows < 0).any():
            raise ValueError(
                f"Spans have the text_id {examples(spans['text_id'][rows < 0].unique())}, which no text has. "
                "Use positions, or pass the texts as a pandas Series indexed by id."
            )
        if "label" not in spans:
            if len(labels) != len(texts):
                raise ValueError(f"Got {len(labels):,} labels for {len(texts):,} texts; give one for each.")
            spans["label"] = as_series(labels, "labels").iloc[rows].to_numpy()
        marked = as_series(texts, "texts").iloc[rows]
        posts = spans["post"] if "post" in spans else [None] * len(spans)
        spans["phrase"] = list(map(_cut_out, marked, spans["text_id"], posts, spans["start"], spans["end"]))
        return cls(spans)

    def confident(self, at_least: float = 3) -> "Rationales":
        """Return the marks of at least this confidence: the paper's R'."""
        if "confidence" not in self.table:
            raise ValueError("These rationales have no confidence column. Add one, or use them all.")
        return self._of(self.table[self.table["confidence"] >= at_least])

    def cut(self, max_words: int = MAX_WORDS) -> "Rationales":
        """Return the table with each longer phrase cut into consecutive pieces of `max_words` tokens."""
        check_scalar(max_words, "max_words", Integral, min_val=1)
        tokens = pc.split_pattern(pa.array(self.table["term"].tolist(), pa.string()), " ")
        owners, offsets = pc.list_parent_indices(tokens).to_numpy(), tokens.offsets.to_numpy()
        starts = np.flatnonzero((np.arange(len(owners)) - offsets[owners]) % max_words == 0)
        ends = np.append(starts, len(owners))
        pieces = pc.binary_join(pa.ListArray.from_arrays(ends, tokens.flatten()), " ").to_pylist()
        table = self.table.iloc[owners[starts]]
        words = np.minimum(np.diff(ends), table["words"])
        return self._of(table.assign(phrase=pieces, term=pieces, words=words))

    def frequencies(self) -> pd.DataFrame:
        """Return ``phrase``, ``label`` and total ``count`` for each distinct pair, most frequent first."""
        groups = self.table.groupby(["term", "label"], sort=False, observed=True, as_index=False)
        totals = groups.agg(phrase=("phrase", "first"), count=("count", "sum"))[["phrase", "label", "count"]]
        return totals.sort_values("count", ascending=False, kind="stable", ignore_index=True)

    def contested(self) -> list[str]:
        """Return the phrases that more than one class claims."""
        groups = self.table[self.table["words"] > 0].groupby("term", sort=False)
        return groups["phrase"].first()[groups["label"].nunique() > 1].tolist()

    def statistics(self) -> pd.DataFrame:
        """Describe the rationales of each length in words, as Section 2 of the paper does.

        Returns
        -------
        DataFrame
            ``marks``, their total count; ``phrases``, the distinct pairs of phrase and class; and
            ``overlap``, the share of those that several annotators marked (NaN if none is named).
        """
        table = self.table if "annotator" in self.table else self.table.assign(annotator=np.nan)
        groups = table.groupby(["words", "term", "label"], observed=True)
        annotators = groups["annotator"].nunique()
        marks, shared = groups["count"].sum().groupby("words"), (annotators > 1).where(annotators > 0)
        overlap = shared.astype(float).groupby("words").mean()
        return pd.DataFrame({"marks": marks.sum(), "phrases": marks.size(), "overlap": overlap})

    def __repr__(self) -> str:
        return f"Rationales({len(self.table):,} rows, classes={self.table['label'].unique().tolist()})"

    @classmethod
    def _of(cls, checked: pd.DataFrame) -> "Rationales":
        rationales = cls.__new__(cls)
        rationales.table = checked.reset_index(drop=True)
        return rationales


def as_rationales(rationales: Any) -> Rationales:
    """Accept a table, word lists by class, or None."""
    if isinstance(rationales, Rationales):
        return rationales
    if rationales is None:
        return Rationales.from_words({})
    if isinstance(rationales, Mapping) and not {"phrase", "label"} <= rationales.keys():
        return Rationales.from_words(rationales)
    return Rationales(rationales)


def class_codes(labels: pd.Series, classes: np.ndarray) -> np.ndarray:
    """Each label's position in `classes`. A file's "1" names the class 1."""
    codes, distinct = pd.factorize(labels)
    found = match_classes(distinct, classes)
    if (found < 0).any():
        raise ValueError(
            f"Rationales have the label {examples(distinct[found < 0])}, but the classes are "
            f"{classes.tolist()}. Name them alike, or state every class in class_shares."
        )
    return found[codes]


def locate(text_ids: pd.Series, texts: Any) -> np.ndarray:
    """The position in `texts` of each id, or -1."""
    index = texts.index if isinstance(texts, pd.Series | pd.DataFrame) else pd.RangeIndex(len(texts))
    if index.has_duplicates:
        raise ValueError(
            f"text_id refers to the index of the texts, which repeats {examples(index[index.duplicated()])}. "
            "Give each text an id of its own."
        )
    return index.get_indexer(text_ids)


def _take_columns(table: Any, name: str, required: tuple[str, ...], known: tuple[str, ...]) -> pd.DataFrame:
    if not (isinstance(table, Mapping) or hasattr(table, "columns")):
        raise TypeError(
            f"{name} must be a data frame with the columns {list(required)}, not a {type(table).__name__}. "
            "Keywords may also be a dict, {label: [word, ...]}."
        )
    found = list(table if isinstance(table, Mapping) else getattr(table, "column_names", table.columns))
    if any(found.count(column) != 1 for column in required):
        raise ValueError(f"{name} needs one each of the columns {list(required)}; it has {found[:20]}.")
    taken = pd.DataFrame({c: as_series(table[c], c).reset_index(drop=True) for c in known if c in found})
    for column in required:
        missing = np.flatnonzero(taken[column].isna())
        if len(missing):
            raise ValueError(f"{name} has no {column} in row {examples(missing)}. Fill in or drop those rows.")
    return taken


def _cut_out(text: Any, text_id: Any, post: Any, start: Any, end: Any) -> str:
    if pd.api.types.is_list_like(text):
        if pd.isna(post) or post not in range(len(text)):
            raise ValueError(
                f"Text {text_id!r} is a list of {len(text)} posts, and a span in it has post={post!r}. "
                "Give the post's position in a column named post."
            )
        text = text[int(post)]
    length = len(text) if isinstance(text, str) else 0
    if start not in range(length) or end not in range(int(start) + 1, length + 1):
        raise ValueError(
            f"A span in text {text_id!r} runs from {start!r} to {end!r}, but the text has {length} "
            "characters. Give whole numbers with 0 <= start < end <= length."
        )
    return text[int(start) : int(end)]
