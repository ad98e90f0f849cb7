"""What a model must satisfy to be saved, and to be handed out after loading."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from llpfast.evaluation.calibration import stored_calibration
from llpfast.evaluation.pipelines import steps_of
from llpfast.features import AutoFeatures
from llpfast.models.reference import check_reference
from llpfast.text import TextFeatures


def _estimators(model: Any) -> Iterator[Any]:
    """Yield the steps of `model`, and the fitted estimators that they hold."""
    for step in steps_of(model):
        yield step
        for name, value in vars(step).items():
            if name.endswith("_") and isinstance(value, BaseEstimator):
                yield from _estimators(value)


def count_personal_terms(model: Any) -> int:
    """Count the terms that one training row has, except those that the caller asked to keep."""
    count = 0
    for features in _estimators(model):
        if isinstance(features, TextFeatures):
            rare = np.flatnonzero(features.document_counts_ == 1)
            count += len(np.setdiff1d(rare, [] if features.keep is None else features.find_terms(list(features.keep))))
    return count


def check_model(model: Any) -> None:
    """Raise unless every part is fitted and agrees with the others, up to predicting for one row."""
    steps = steps_of(model)
    check_is_fitted(steps[-1])
    for estimator in _estimators(model):
        if is_classifier(estimator):
            _check_classifier(estimator)
        elif isinstance(estimator, AutoFeatures):
            estimator._check_state()
    # A claim of many features is believed only as far as the arrays in the file bear it out.
    arrays = [value for step in steps for value in vars(step).values() if isinstance(value, np.ndarray)]
    widest = max((array.size for array in arrays), default=0)
    first = steps[0]
    if not hasattr(first, "n_features_in_"):
        row: Any = _some_row(first if isinstance(first, AutoFeatures | TextFeatures) else first.features_)
    else:
        row = np.zeros((1, min(first.n_features_in_, widest)))
    with warnings.catch_warnings(action="ignore"):  # of missing feature names
        if not is_classifier(steps[-1]):
            model.transform(row)
        elif not np.isfinite(model.predict_proba(row)).all():
            raise ValueError("The model's probabilities are not finite.")


def _some_row(features: AutoFeatures | TextFeatures) -> Any:
    if isinstance(features, AutoFeatures):  # an empty row needs no encoder
        return pd.DataFrame({name: [None] for name in features.kinds_})
    columns = {
        name: features.terms_[:1] for name in (features.text_column, features.follows_column) if name is not None
    }
    return pd.DataFrame(columns) if columns else features.terms_[:1]


def _check_classifier(classifier: Any) -> None:
    classes, coef, intercept = classifier.classes_, classifier.coef_, classifier.intercept_
    n_outputs = 1 if len(classes) == 2 else len(classes)
    if classes.ndim != 1 or len(classes) < 2 or coef.ndim != 2 or not (len(coef),) == intercept.shape == (n_outputs,):
        raise ValueError(f"Coefficients of shape {coef.shape} do not fit {len(classes)} classes.")
    per_class = [classifier.class_prior_] if hasattr(classifier, "class_prior_") else []
    mean_score = getattr(classifier, "mean_score_", intercept)
    noise = np.array(list(getattr(classifier, "noise_", {}).values()))
    numbers = [coef, intercept, mean_score, noise]
    if (calibration := stored_calibration(classifier)) is not None:
        per_class += [calibration.neutral, calibration.prior]
        numbers.append(np.array([calibration.slope, calibration.slope_sd, calibration.offset_sd, calibration.bias_sd]))
    if mean_score.shape != intercept.shape or any(values.shape != classes.shape for values in per_class):
        raise ValueError(f"The class shares or mean scores do not fit {len(classes)} classes.")
    if not all(values.dtype.kind == "f" and np.isfinite(values).all() for values in numbers + per_class):
        raise ValueError("The model holds values that are not finite numbers.")
    check_reference(classifier)
