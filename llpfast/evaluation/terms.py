"""What a model has learnt, in words."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted, check_scalar

from llpfast.evaluation.pipelines import steps_of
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
        is the coefficient. For text, strength is the weight times the term's spread over rows, so that terms
        of a few rows do not lead; for other features it is the weight, which depends on their units.
        Unnamed features are called x0, x1, ...
    """
    check_scalar(n, "n", Integral, min_val=1)
    *transformers, classifier = steps_of(model)
    check_is_fitted(classifier, "coef_")
    coef = classifier.coef_
    weights = np.vstack([-coef, coef]) if len(coef) == 1 else coef - coef.mean(axis=0)
    strengths = weights * _spreads(transformers[-1] if transformers else getattr(classifier, "features_", None))
    columns = [np.argsort(-row, kind="stable")[: min(n, np.count_nonzero(row > 0))] for row in strengths]
    classes = np.repeat(np.arange(len(weights)), [len(best) for best in columns])
    chosen = np.concatenate(columns)
    names = _feature_names(transformers, classifier)
    terms = [f"x{column}" if names is None else str(names[column]) for column in chosen]
    figures = {"weight": weights[classes, chosen], "strength": strengths[classes, chosen]}
    return pd.DataFrame({"class": classifier.classes_[classes], "term": terms, **figures})


def _spreads(features: Any) -> Any:
    """Return each term's standard deviation over the training rows, up to their lengths."""
    if not isinstance(features, TextFeatures):
        return 1
    used = (features.document_counts_ + 0.5) / (features.n_documents_ + 1)
    return np.sqrt(used * (1 - used)) * (features.idf_ if features.weighting == "tfidf" else 1)


def _feature_names(transformers: list[Any], classifier: Any) -> Any:
    if hasattr(classifier, "get_feature_names_out"):
        return classifier.get_feature_names_out()
    names = None
    for step in transformers:
        names = step.get_feature_names_out(names) if hasattr(step, "get_feature_names_out") else None
    return getattr(classifier, "feature_names_in_", names)
