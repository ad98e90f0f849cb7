"""The arguments of `RationaleClassifier.fit`, checked and laid out over one set of rows."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from llpfast.bags import Bags, align_rows, match_classes
from llpfast.bags.checks import as_table, check_class_shares, check_labels, plain_array
from llpfast.bags.keys import as_series, examples
from llpfast.rationales.annotations import Annotations, gather_annotations, place_annotations
from llpfast.rationales.posts import read_users
from llpfast.rationales.table import Rationales, class_codes
from llpfast.text import match_phrases

MAX_CLASSES = 200
MOSTLY = 2 / 3  # of the labels; beside two other classes, a real one is seldom so common


@dataclass(frozen=True)
class Corpus:
    """The rows of `texts`, then those of `unlabeled`."""

    users: list[Any]
    classes: np.ndarray
    shares: np.ndarray | None  # as the caller states them
    labels: np.ndarray  # each row's class code, or -1
    weights: np.ndarray  # of each row's label, 1 on average; 0 where there is none
    population: Bags | None  # all the bags, unless they are only labels
    annotations: Annotations
    keywords: list[str]
    unmatched: list[str]
    n_elsewhere: int  # left out, because their text_id names no training text

    @property
    def labelled(self) -> np.ndarray:
        return np.flatnonzero(self.labels >= 0)

    def labelled_shares(self) -> np.ndarray:
        """The classes' shares of the labelled rows, with half a row added to each so that none is 0."""
        rows = self.labelled
        counts = np.bincount(self.labels[rows], self.weights[rows], len(self.classes)) + 0.5
        return counts / counts.sum()


def read_corpus(
    texts: Any,
    y: Any,
    rationales: Rationales,
    unlabeled: Any,
    class_shares: Any,
    text_column: Hashable,
    n_threads: int | None,
) -> Corpus:
    parts = [read_users([] if rows is None else rows, text_column) for rows in (texts, unlabeled)]
    if class_shares is None and not (rationales.table["label"] == -1).any():
        _refuse_unlabelled_code(y)
    users, bags = parts[0] + parts[1], _read_target(y, texts)
    if y is not None and len(y) != len(parts[0]):
        raise ValueError(
            f"Got {len(parts[0]):,} texts but y describes {len(y):,}. Pass texts without a label as unlabeled=."
        )
    table = place_annotations(rationales.table, None if bags is None else texts)
    table = table[table["row"] != -1]
    classes, shares = _read_classes(bags, table["label"], class_shares)
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"There are {len(classes):,} classes ({examples(classes)}), and the limit is {MAX_CLASSES}. "
            "Check that the labels are not ids, or merge rare classes."
        )
    votes, population = _split_target(bags, classes, len(users))
    labels, weights = np.where(votes.any(axis=1), votes.argmax(axis=1), -1), votes.max(axis=1)
    if weights.any():
        weights /= weights[weights > 0].mean()

    phrases = table.drop_duplicates("term")["phrase"]
    found = match_phrases(users, phrases.tolist(), n_threads)
    unmatched = phrases[np.bincount(found.indices, minlength=len(phrases)) == 0] if len(users) else phrases[:0]
    claimed, hidden = _hidden_labels(bags, classes, labels)
    annotations = gather_annotations(table, found, claimed, classes).without(hidden)
    keywords = table[table["keyword"] & (table["words"] > 0)].drop_duplicates("term")["phrase"]
    report = keywords.tolist(), unmatched.tolist(), len(rationales.table) - len(table)
    return Corpus(users, classes, shares, labels, weights, population, annotations, *report)


def _read_target(y: Any, texts: Any) -> Bags | None:
    if y is None or (not isinstance(y, Bags) and np.ndim(y) == 1 and as_series(y, "y").isna().all()):
        return None
    return align_rows(y, texts)


def _refuse_unlabelled_code(y: Any) -> None:
    """-1 is a class here, but scikit-learn's semi-supervised estimators take it for a missing label."""
    if isinstance(y, Bags) or np.ndim(y) != 1:
        return
    labels = as_series(y, "y").dropna()
    others = labels[labels != -1]
    named = len(others) and isinstance(others.iloc[0], str)
    if len(others) < len(labels) and (named or (others.nunique() > 1 and len(others) < (1 - MOSTLY) * len(labels))):
        raise ValueError(
            f"y is -1 for {len(labels) - len(others):,} of {len(labels):,} rows. If these have no label, write None "
            "or NaN in its place. If -1 is a class, pass y=Bags.from_labels(y), with labels all of one type."
        )


def _read_classes(bags: Bags | None, claimed: pd.Series, stated: Any) -> tuple[np.ndarray, np.ndarray | None]:
    if stated is None:
        if bags is None and not len(claimed):
            raise ValueError("There is nothing to learn from: pass labels or bags as y, or rationales=.")
        return check_labels(claimed)[1] if bags is None else np.array(bags.classes), None
    column = as_table(stated, "class_shares")
    if column.ndim != 1 or len(column) < 2:
        raise ValueError(f"class_shares must give one share for each of two or more classes; got {stated!r}.")
    classes = np.sort(plain_array(column.index))
    shares = check_class_shares(stated, classes)
    if bags is None:
        return classes, shares
    columns = match_classes(bags.classes, classes, one_to_one=True)
    if (columns < 0).any() or (len(columns) < len(classes) and not bags.is_label.all()):
        raise ValueError(f"class_shares names {classes.tolist()}, but y has {bags.classes.tolist()}.")
    return (np.array(bags.classes), shares[columns]) if len(columns) == len(classes) else (classes, shares)


def _split_target(bags: Bags | None, classes: np.ndarray, n_rows: int) -> tuple[np.ndarray, Bags | None]:
    """The weight of each row's labels, by class; and if there are groups too, the bags over all `n_rows` rows."""
    votes = np.zeros((n_rows, len(classes)))
    if bags is None:
        return votes, None
    columns = class_codes(pd.Series(bags.classes), classes)
    votes[: len(bags), columns] = bags.membership @ (bags.proportions * (bags.weights * bags.is_label)[:, None])
    if not bags.weights[~bags.is_label].any():
        return votes, None
    rest = sparse.csr_array((n_rows - len(bags), bags.n_bags))
    return votes, bags.replace(membership=sparse.vstack([bags.membership, rest]))


def _hidden_labels(bags: Bags | None, classes: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`labels` with those of weight 0 too, and their rows. Validation holds rows out that way, annotations and all."""
    if bags is None:
        return labels, np.zeros(0, np.intp)
    votes, _ = _split_target(bags.replace(weights=1.0 * bags.is_label), classes, len(labels))
    hidden = np.flatnonzero(votes.any(axis=1) & (labels < 0))
    claimed = labels.copy()
    claimed[hidden] = votes[hidden].argmax(axis=1)
    return claimed, hidden
