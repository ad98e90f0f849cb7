"""The parts of a model that may be a pipeline."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from llpfast.bags import as_bags
from llpfast.models.base import BagClassifierMixin


def steps_of(model: Any) -> list[Any]:
    """Return the estimators that rows pass through, in order, however pipelines are nested."""
    if not isinstance(model, Pipeline):
        return [model]
    return [inner for _, step in model.steps if step not in (None, "passthrough") for inner in steps_of(step)]


def classifier_of(model: Any) -> Any:
    """Return the estimator that gives a fitted model's probabilities: its last step, or a search's winner."""
    last = steps_of(model)[-1]
    searched = hasattr(last, "best_estimator_") and not isinstance(last, Wrapped)
    return classifier_of(last.best_estimator_) if searched else last


class Wrapped(BagClassifierMixin, BaseEstimator):
    """Another library's classifier, with room for a share calibration. Other attributes are the classifier's."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        self.estimator.fit(X, y, **fit_params)
        self.classes_ = np.array(getattr(self.estimator, "classes_", as_bags(y).classes))
        return self.calibrate_shares(None)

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
