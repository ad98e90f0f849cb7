"""The parts of a model that may be a pipeline."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from llpfast.bags import Bags, as_bags
from llpfast.models.base import BagClassifierMixin
from llpfast.models.reference import describe_matrix


def steps_of(model: Any) -> list[Any]:
    """Return the estimators that rows pass through, in order, however pipelines are nested."""
    if not isinstance(model, Pipeline):
        return [model]
    return [inner for _, step in model.steps if step not in (None, "passthrough") for inner in steps_of(step)]


def fitted_steps(model: Any) -> list[Any]:
    """Return the steps of a fitted model, with a search's winner in place of the search."""
    *first, last = steps_of(model)
    if hasattr(last, "model") and not hasattr(last, "fit") and not hasattr(last, "predict_proba"):
        raise TypeError(f"model must be a fitted classifier; got a {type(last).__name__}. Pass its `.model`.")
    searched = hasattr(last, "best_estimator_") and not isinstance(last, Wrapped)
    return [*first, *(fitted_steps(last.best_estimator_) if searched else [last])]


def classifier_of(model: Any) -> Any:
    """Return the estimator that gives a fitted model's probabilities."""
    return fitted_steps(model)[-1]


def as_matrix(X: Any) -> Any:
    """Return rows of numbers as a CSR matrix or an array, with 0 for a missing value; other rows give None."""
    if sparse.issparse(X):
        return X.tocsr()
    if isinstance(X, list) and not (X and np.asarray(X[0]).dtype.kind in "biuf" and np.ndim(X[0]) == 1):
        return None
    if isinstance(X, pd.DataFrame) and all(map(pd.api.types.is_numeric_dtype, X.dtypes)):
        X = X.to_numpy(np.float64, na_value=np.nan)
    X = np.asarray(X) if isinstance(X, list) or hasattr(X, "__array__") else np.empty(0)
    if X.ndim != 2 or X.dtype.kind not in "biuf":
        return None
    return X if np.isfinite(X.sum()) else np.nan_to_num(X, posinf=0, neginf=0)


class Wrapped(BagClassifierMixin, BaseEstimator):
    """Another library's classifier, with room for a share calibration. Other attributes are the classifier's."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        self.estimator.fit(X, y, **fit_params)
        self.classes_ = np.array(getattr(self.estimator, "classes_", as_bags(y).classes))
        self.reference_: dict[str, Any] | None = None
        return self.calibrate_shares(None)

    def measure(self, X: Any, bags: Bags, probabilities: np.ndarray) -> None:
        """Note the moments of the training rows, if they are numbers."""
        if (matrix := as_matrix(X)) is not None:
            self.reference_ = describe_matrix(matrix, probabilities, np.flatnonzero(bags.membership @ bags.is_label))

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.asarray(self.estimator.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("estimator", "share_calibration_"):
            raise AttributeError(name)
        return getattr(self.estimator, name)


def calibratable(model: Any) -> Any:
    """Return the model with its last step `Wrapped`, unless that keeps a share calibration itself."""
    if not isinstance(model, Pipeline):
        return model if isinstance(model, BagClassifierMixin) else Wrapped(model)
    name, last = model.steps[-1]
    return model.set_params(**{name: calibratable(last)})
