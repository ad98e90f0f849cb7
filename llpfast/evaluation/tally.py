"""Gather what shares need from rows that arrive in batches: their probabilities, and their groups' column sums."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from llpfast.evaluation.drift import ENOUGH_ROWS, Drift, Moments, measure_drift
from llpfast.evaluation.pipelines import classifier_of
from llpfast.evaluation.rows import Scored, score_rows
from llpfast.models.reference import reference_of

# Calling this many rows by one class is suspect, if the class was at most that common in training.
_ONE_SIDED, _USUALLY_MIXED = 0.98, 0.7


@dataclass(frozen=True)
class Group:
    probabilities: np.ndarray
    known: np.ndarray
    drift: Drift | None  # of the known rows; None if they cannot be compared with the training rows
    sampled: np.ndarray  # the probabilities of the rows that have `labels`
    labels: np.ndarray


class Tally:
    """Rows in groups, which are numbered from 0."""

    def __init__(self, model: Any) -> None:
        classifier = classifier_of(model)
        self.model, self.reference, self._n_classes = model, reference_of(classifier), len(classifier.classes_)
        self._batches: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._moments: Moments | None = None
        self._sample = np.empty((0, self._n_classes)), np.empty(0, np.intp), np.empty(0, np.intp)

    @property
    def has_sample(self) -> bool:
        return bool(len(self._sample[0]))

    def add(self, scored: Scored, groups: np.ndarray | None = None) -> Self:
        probabilities, known = scored.probabilities, scored.known
        if probabilities.shape[1:] != (self._n_classes,) or not probabilities.size or np.isnan(probabilities).any():
            raise ValueError(
                f"The group needs at least one row, with probabilities of {self._n_classes} classes and no NaN; "
                f"got shape {probabilities.shape}."
            )
        groups = np.zeros(len(known), np.int16) if groups is None else groups.astype(np.int16)
        self._batches.append((probabilities, known, groups))
        if self.reference is not None and scored.matrix is not None:
            members = sparse.csr_array((1.0 * known, (groups, np.arange(len(known)))))
            moments = Moments.of(scored.matrix, members, self.reference)
            self._moments = moments if self._moments is None else self._moments + moments
        return self

    def add_sample(self, probabilities: np.ndarray, labels: np.ndarray, groups: np.ndarray | None = None) -> None:
        """Note labelled rows that were drawn at random from those added."""
        self._sample = probabilities, labels, np.zeros(len(labels), np.intp) if groups is None else groups

    def groups(self) -> list[Group]:
        probabilities, known, groups = map(np.concatenate, zip(*self._batches, strict=True))
        sampled, labels, sample_groups = self._sample
        found = []
        for number, rows in enumerate(np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])):
            own, drift, drawn = probabilities[rows], None, sample_groups == number
            if self.reference is not None and self._moments is not None and known[rows].any():
                drift = measure_drift(self.reference, own[known[rows]], self._moments, number)
            found.append(Group(own, known[rows], drift, sampled[drawn], labels[drawn]))
        return found

    def notice(self) -> str:
        """Say why the first group looks unlike the training rows; empty if there is no such sign."""
        group = self.groups()[0]
        if self.reference is None or group.drift is None:
            return ""
        called = np.bincount(group.probabilities[group.known].argmax(axis=1))
        share, usual = called.max() / called.sum(), self.reference.mean_probabilities[called.argmax()]
        if group.drift.unlike or called.sum() < ENOUGH_ROWS or share < _ONE_SIDED or usual > _USUALLY_MIXED:
            return group.drift.notice
        name = classifier_of(self.model).classes_[called.argmax()]
        return (
            f"These rows look unlike the training rows: {share:.0%} are called '{name}', which was {usual:.0%} of "
            "those. Unless you picked them so, the model does not carry over."
        )


def drift_notice(model: Any, X: Any) -> str:
    """Say why the rows of `X` look unlike those that the model was trained on; empty if there is no such sign."""
    return Tally(model).add(score_rows(model, X)).notice()
