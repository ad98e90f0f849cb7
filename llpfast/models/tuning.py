"""Ardehaly and Culotta's tuning (section 4.5): one setting, chosen on labelled validation rows."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import check_consistent_length

from llpfast.bags import Bags, match_classes
from llpfast.bags.checks import check_labels
from llpfast.core.data import Data
from llpfast.core.progress import track
from llpfast.core.settings import check_settings
from llpfast.models.base import BagClassifier
from llpfast.models.correction import CorrectedProportions
from llpfast.models.label_regularization import LabelRegularization
from llpfast.models.ridge import BagRidge

# Ten values each, as in the paper, which does not list its own. Of equals, the earliest wins.
GRIDS: dict[str, tuple[float, ...]] = {
    "max_iter": (3, 4, 5, 6, 7, 9, 12, 16, 22, 30),
    "gamma": (0, 0.1, -0.1, 0.2, -0.2, 0.3, -0.3, 0.4, 0.5, 0.7),
    "alpha": (100, 30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01, 0.001),
}


@dataclass(frozen=True, eq=False)
class Tuning:
    """The result of `tune`.

    Attributes
    ----------
    model : classifier
        The winner, fitted.
    scores : DataFrame
        The validation accuracy and F1 for each value of the setting.
    """

    model: BagClassifier
    scores: pd.DataFrame


def tune(
    model: BagClassifier,
    X: Any,
    y: Any,
    validation: tuple[Any, Any],
    *,
    parameter: str | None = None,
    values: Sequence[Any] | None = None,
) -> Tuning:
    """Choose one setting by accuracy on labelled rows, breaking ties by F1.

    Without labelled rows, use `GridSearchCV` with `BagKFold`, or `LLPClassifier`.

    Parameters
    ----------
    model : llpfast classifier
        It is left unchanged.
    X, y
        As for its `fit`.
    validation : (X, labels)
        Rows with a missing label are left out.
    parameter : str, optional
        By default the paper's: `max_iter` for label regularisation, `gamma` if its proportions are
        corrected, and `alpha` for all the linear models.
    values : sequence, optional
        By default ten values of one of those three.

    References
    ----------
    Ardehaly and Culotta, "Learning from noisy label proportions for classifying online social data", 2017, section
    4.5.

    Examples
    --------
    >>> from llpfast import TextFeatures, paper_model, tune
    >>> from llpfast.datasets import simulate_population
    >>> people = simulate_population(1000)
    >>> X = TextFeatures(weighting="binary").fit_transform(people.posts)
    >>> labelled = X[:100], people.labels[:100]
    >>> tune(paper_model("LR"), X, people.bags, labelled, values=[4, 8]).model.max_iter in (4, 8)
    True
    """
    parameter, values = grid_for(model, parameter, values)
    codes, classes = check_labels(validation[1])
    model = clone(model)
    data, bags = model.prepare(X, y)
    columns = match_classes(classes, bags.classes)
    if (columns < 0).any():
        raise ValueError(
            f"The validation labels {classes.tolist()} are not all among the classes {bags.classes.tolist()}. "
            "Name them alike."
        )
    labels = columns[codes[codes >= 0]]
    scores, best = [], model
    for candidate in fit_grid(model, data, bags, parameter, values):
        predicted = np.searchsorted(bags.classes, candidate.predict(validation[0]))
        check_consistent_length(predicted, codes)
        scores.append(accuracy_and_f1(labels, predicted[codes >= 0]))
        if scores.index(max(scores)) == len(scores) - 1:
            best = candidate
    return Tuning(best.measure(data, bags), pd.DataFrame(scores, pd.Index(values, name=parameter), ["accuracy", "f1"]))


def accuracy_and_f1(labels: np.ndarray, predicted: np.ndarray) -> tuple[float, float]:
    """Score class codes. F1 is averaged over the classes, so it does not matter which is called positive."""
    occurrences = np.bincount(np.append(labels, predicted))
    right = np.bincount(labels[labels == predicted], minlength=len(occurrences))
    seen = occurrences > 0
    return float(right.sum() / len(labels)), float(np.mean(2 * right[seen] / occurrences[seen]))


def _paper_parameter(model: BagClassifier) -> str:
    if isinstance(model, CorrectedProportions):
        return "estimator__alpha" if isinstance(model.estimator, BagRidge) else "gamma"
    return "alpha" if isinstance(model, BagRidge) else "max_iter" if isinstance(model, LabelRegularization) else ""


def grid_for(
    model: BagClassifier, parameter: str | None = None, values: Sequence[Any] | None = None
) -> tuple[str, list[Any]]:
    """Fill in the paper's choice of setting, and of values for it."""
    if not isinstance(model, BagClassifier):
        raise TypeError(f"tune takes one of llpfast's classifiers and a matrix, not a {type(model).__name__}.")
    parameter = parameter or _paper_parameter(model)
    values = list(GRIDS.get(parameter.rpartition("__")[2], ()) if values is None else values)
    if not parameter or not values:
        raise ValueError(f"There is no grid for {model!r} and parameter={parameter!r}: pass parameter and values.")
    for value in values:
        check_settings(clone(model).set_params(**{parameter: value}))
    return parameter, values


def fit_grid(
    model: BagClassifier, data: Data, bags: Bags, parameter: str, values: list[Any]
) -> Iterator[BagClassifier]:
    """Yield the fitted model for each value, sharing whatever work they have in common.

    `model` is the one that prepared the data.
    """

    def variant(value: Any) -> Any:
        fresh = clone(model).set_params(**{parameter: value})
        if hasattr(model, "feature_names_in_"):
            fresh.feature_names_in_ = model.feature_names_in_
        return fresh

    if isinstance(model, LabelRegularization) and parameter == "max_iter":
        wanted, iterates = set(values), {}

        def keep(iterate: LabelRegularization) -> None:
            if iterate.n_iter_ in wanted:
                iterates[iterate.n_iter_] = iterate

        # A run that converges early would have ended in the same place under every larger count.
        last = variant(max(values)).fit_prepared(data, bags, callback=keep)
        for value in values:
            yield copy(iterates.get(value, last)).set_params(max_iter=value)
    elif isinstance(model, CorrectedProportions) and parameter == "gamma":
        posteriors = None
        for value in values:
            fitted = variant(value).fit_prepared(data, bags, posteriors)
            posteriors = fitted.posteriors_
            yield fitted
    else:
        for value in track(values, "Tuning"):
            yield variant(value).fit_prepared(data, bags)
