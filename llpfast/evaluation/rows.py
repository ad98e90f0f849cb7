"""New rows, as a fitted model sees them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from llpfast.evaluation.pipelines import as_matrix, fitted_steps
from llpfast.features import AutoFeatures
from llpfast.models.fingerprint import row_hashes, was_trained_on
from llpfast.models.reference import count_values, reference_of
from llpfast.text import TextFeatures

_MANY_VALUES = 3  # in a sparse row: with fewer, a row of zeros may be a table's first categories


@dataclass(frozen=True)
class Scored:
    """Rows' class probabilities, the matrix that gave them (None if it is out of reach), and which rows are known.

    A row is unknown if it has no term or value that the model learnt from. Its probabilities say nothing about it.
    """

    probabilities: np.ndarray
    matrix: Any
    known: np.ndarray


def score_rows(model: Any, X: Any) -> Scored:
    """Pass rows through a fitted classifier or pipeline."""
    *transformers, classifier = fitted_steps(model)
    for step in transformers:
        X = step.transform(X)
    probabilities = np.asarray(classifier.predict_proba(X), np.float64)
    if isinstance(features := getattr(classifier, "features_", None), AutoFeatures | TextFeatures):
        X, transformers = features.transform(X), [features]
    matrix, known, reference = as_matrix(X), np.full(len(probabilities), True), reference_of(classifier)
    marks_unknown = transformers and isinstance(transformers[-1], AutoFeatures | TextFeatures)
    if sparse.issparse(matrix) and (marks_unknown or (reference and reference.values_per_row >= _MANY_VALUES)):
        known = count_values(matrix) > 0
    return Scored(probabilities, matrix, known)


def refuse_training_labels(model: Any, scored: Scored, labelled: np.ndarray) -> None:
    """Raise if the model was trained on the labels of these rows, which would flatter it."""
    reference = reference_of(fitted_steps(model)[-1])
    if reference is None or reference.labels is None or scored.matrix is None:
        return
    if was_trained_on(reference.labels, row_hashes(scored.matrix[labelled])):
        raise ValueError(
            "The model was trained on these labels, or on many of them, so they would make it look better than it is. "
            "Label other rows, or fit again without these."
        )
