"""What a model has learnt, in words."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_scalar

from llpfast.evaluation.pipelines import fitted_steps
from llpfast.features import AutoFeatures
from llpfast.models.reference import reference_of
from llpfast.text import TextFeatures


def strongest_terms(model: Any, n: int = 20) -> pd.DataFrame:
    """List the features that speak most for each class.

    Parameters
    ----------
    model : fitted linear classifier or Pipeline
    n : int
        The most terms to list for each class.

    Returns
    -------
    DataFrame
        Columns ``class``, ``term``, ``weight`` and ``strength``, strongest first within each class. The weight
        is the coefficient. Strength is the weight times the feature's spread over the training rows, so that
        rare terms and categories do not lead, and units do not matter.
        Unnamed features are called x0, x1, ...
    """
    check_scalar(n, "n", Integral, min_val=1)
    *transformers, classifier = fitted_steps(model)
    weights, names = class_weights(classifier), None
    features = transformers[-1] if transformers else getattr(classifier, "features_", None)
    if isinstance(features, AutoFeatures):
        names, weights, spreads = features.readable(weights)
    else:
        spreads = _spreads(features, classifier)
    strengths = weights * spreads
    columns = [np.argsort(-row, kind="stable")[: min(n, np.count_nonzero(row > 0))] for row in strengths]
    classes = np.repeat(np.arange(len(weights)), [len(best) for best in columns])
    chosen = np.concatenate(columns)
    terms = column_names(transformers, classifier, chosen) if names is None else names[chosen]
    figures = {"weight": weights[classes, chosen], "strength": strengths[classes, chosen]}
    return pd.DataFrame({"class": classifier.classes_[classes], "term": terms, **figures})


def is_linear(model: Any) -> bool:
    return hasattr(fitted_steps(model)[-1], "coef_")


def class_weights(classifier: Any) -> np.ndarray:
    """Return the coefficients for each class against the others, of shape (n_classes, n_features)."""
    if not hasattr(classifier, "coef_"):
        raise TypeError(
            f"Terms are read from the coef_ of a fitted linear model, and this {type(classifier).__name__} has none."
        )
    coef = classifier.coef_
    return np.vstack([-coef, coef]) if len(coef) == 1 else coef - coef.mean(axis=0)


def _spreads(features: Any, classifier: Any) -> Any:
    """Return each column's standard deviation over the training rows; for terms, up to the rows' lengths."""
    if isinstance(features, TextFeatures):
        used = (features.document_counts_ + 0.5) / (features.n_documents_ + 1)
        return np.sqrt(used * (1 - used)) * (features.idf_ if features.weighting == "tfidf" else 1)
    if (reference := reference_of(classifier)) is None:
        return 1
    spreads = np.full(classifier.coef_.shape[1], reference.deviations.min())
    spreads[reference.columns] = reference.deviations
    return spreads


def column_names(transformers: list[Any], classifier: Any, columns: np.ndarray) -> list[str]:
    """Name these columns of the classifier's input."""
    names = None
    for step in transformers:
        names = step.get_feature_names_out(names) if hasattr(step, "get_feature_names_out") else None
    if hasattr(classifier, "get_feature_names_out"):
        names = classifier.get_feature_names_out()
    names = getattr(classifier, "feature_names_in_", names)
    return [f"x{column}" if names is None else str(names[column]) for column in columns]
