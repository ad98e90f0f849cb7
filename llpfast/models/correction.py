"""Ardehaly and Culotta's correction of noisy proportions (section 3.2.3)."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_expit, logit, softmax
from sklearn.base import clone
from sklearn.utils.validation import validate_data

from llpfast.bags import Bags, assign_folds
from llpfast.core.data import Block, Data
from llpfast.core.folds import hold_out
from llpfast.core.settings import Rule, check_settings, number, one_of, whole
from llpfast.core.sweeps import sharing_sweeps
from llpfast.loss.link import by_class
from llpfast.models.base import BagClassifier, score_width, why_unlearnable
from llpfast.models.label_regularization import LabelRegularization


def _sizes(block: Block) -> np.ndarray:
    return block.members.sizes


def _predicted_counts(block: Block, coefficients: np.ndarray, intercept: np.ndarray) -> np.ndarray:
    scores = block.X.dot(coefficients) + intercept
    if scores.shape[1] == 1:
        return block.members.sum(scores >= 0)
    return block.members.sum(scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1]))


def held_out_posteriors(estimator: BagClassifier, data: Data, bags: Bags, n_folds: int) -> np.ndarray:
    """The share of each bag's rows put in each class by a model that was not given that bag (Eq. 17 and 20).

    NaN for labelled rows, bags of weight 0, and bags without which there is nothing to learn.
    """
    folds = assign_folds(bags.replace(weights=bags.weights * ~bags.is_label), n_folds)
    posteriors = np.full(bags.proportions.shape, np.nan)
    sizes = data.total(_sizes)  # the estimator may have left out rows that say nothing
    sizes[sizes == 0] = np.nan

    def fit_without(data: Data, fold: int) -> np.ndarray | None:
        others = bags.replace(weights=bags.weights * (folds != fold))
        if why_unlearnable(others):
            return None
        model = clone(estimator).fit_prepared(data, others)
        return data.total(_predicted_counts, model.coef_.T, model.intercept_)

    # Another estimator's first fold may fill `data.cache` for the rest, and must then finish before they start.
    n_shared = int(folds.max()) + 1 if isinstance(estimator, LabelRegularization) else 1
    fits = sharing_sweeps(data, fit_without, n_shared, score_width(estimator, bags))
    for held_out, counts in hold_out(folds, fits, "Correcting proportions"):
        if counts is not None:
            posteriors[held_out] = by_class(counts[held_out] / sizes[held_out, None])
    return posteriors


def mix_proportions(stated: np.ndarray, posteriors: np.ndarray, sizes: np.ndarray, gamma: float) -> np.ndarray:
    """Eq. 18 for each class against the rest, rescaled to sum to 1. A NaN posterior changes nothing."""
    # The logit of 0 or 1 is infinite, so both stay half a row away. The other classes divide that half row:
    # given one each, many absent classes would swamp a small bag.
    half_row = 0.5 / np.maximum(sizes, 2)[:, None]
    bounds = half_row / (stated.shape[1] - 1), 1 - half_row
    prior, posterior = (logit(shares.clip(*bounds)) for shares in (stated, posteriors))
    mixed = softmax(log_expit((1 - gamma) * prior + gamma * posterior), axis=1)
    return np.where(np.isnan(mixed) | (gamma == 0), stated, mixed)


class CorrectedProportions(BagClassifier):
    """Move each bag's proportions toward, or away from, what the other bags predict for it; then fit again.

    The bags are dealt into folds, and a model fitted to the other folds classifies each bag's rows. The shares
    that it predicts are mixed with the stated ones on the logit scale. Labelled rows are left as they are.

    Parameters
    ----------
    estimator : llpfast classifier, optional
        By default `LabelRegularization()`.
    gamma : float, default=0.2
        The weight of the predicted shares. Zero changes nothing, and a negative value moves away from them.
    n_folds : int, default=10
        With fewer bags than this, each bag is a fold.

    Attributes
    ----------
    estimator_ : classifier
        The final model, whose `classes_`, `class_prior_`, `coef_` and `intercept_` these are.
    posteriors_ : ndarray of shape (n_bags, n_classes)
        The predicted shares; NaN for a bag that could not be held out.
    corrected_proportions_ : ndarray of shape (n_bags, n_classes)

    References
    ----------
    Ardehaly and Culotta, "Learning from noisy label proportions for classifying online social data", 2017, Eq. 17
    to 20.

    Examples
    --------
    >>> from llpfast import CorrectedProportions, TextFeatures
    >>> from llpfast.datasets import simulate_population
    >>> people = simulate_population(1000)
    >>> X = TextFeatures(weighting="binary").fit_transform(people.posts)
    >>> CorrectedProportions(gamma=0.2).fit(X, people.bags).corrected_proportions_.shape
    (40, 2)
    """

    _not_saved = ("posteriors_", "corrected_proportions_")
    rules: ClassVar = {
        "estimator": Rule("one of llpfast's classifiers", lambda value: isinstance(value, BagClassifier))
        | one_of(None),
        "gamma": number(),
        "n_folds": whole(2),
    }

    def __init__(self, estimator: BagClassifier | None = None, gamma: float = 0.2, n_folds: int = 10) -> None:
        self.estimator = estimator
        self.gamma = gamma
        self.n_folds = n_folds

    def fit(self, X: Any, y: Any, posteriors: np.ndarray | None = None) -> Self:
        """Fit to bags, or to plain labels.

        Parameters
        ----------
        X : sparse matrix, array, data frame or feature store of shape (n_rows, n_features)
        y : Bags, or labels of shape (n_rows,)
        posteriors : ndarray of shape (n_bags, n_classes), optional
            The `posteriors_` of a fit that differed only in `gamma`. The folds are then skipped.
        """
        return self._fit(X, y, posteriors)

    def prepare(self, X: Any, y: Any) -> tuple[Data, Bags]:
        """Check the settings and the input, and lay X out as the wrapped estimator needs it."""
        check_settings(self)
        prepared = self._unfitted().prepare(X, y)
        validate_data(self, X, skip_check_array=True)
        return prepared

    def fit_prepared(self, data: Data, bags: Bags, posteriors: np.ndarray | None = None) -> Self:
        """As `fit`, on what `prepare` returned."""
        if posteriors is None:
            posteriors = held_out_posteriors(self._unfitted(), data, bags, self.n_folds)
        posteriors = np.array(posteriors, dtype=float)
        if posteriors.shape != bags.proportions.shape:
            raise ValueError(
                f"posteriors has shape {posteriors.shape}, but the proportions have {bags.proportions.shape}. "
                "Pass the posteriors_ of a fit to the same bags."
            )
        corrected = mix_proportions(bags.proportions, posteriors, bags.sizes, self.gamma)
        changed = not np.array_equal(corrected, bags.proportions)
        model = self._unfitted().fit_prepared(data, bags.replace(proportions=corrected) if changed else bags)
        self._describe(data, bags)
        self.estimator_, self.posteriors_, self.corrected_proportions_ = model, posteriors, corrected
        self.coef_, self.intercept_, self.class_prior_ = model.coef_, model.intercept_, model.class_prior_
        return self

    @property
    def n_threads(self) -> int | None:
        """The estimator's."""
        return getattr(self.estimator, "n_threads", None)

    @property
    def is_calibrated(self) -> bool:  # type: ignore[override]
        """Whether the estimator is."""
        return getattr(self.estimator, "is_calibrated", False)

    @property
    def noise_(self) -> dict[str, float]:
        """The final model's, if it has one."""
        return self.estimator_.noise_  # type: ignore[attr-defined]

    def _link(self) -> Callable[..., np.ndarray]:
        return self.estimator_._link()

    def _unfitted(self) -> BagClassifier:
        return LabelRegularization() if self.estimator is None else clone(self.estimator)
