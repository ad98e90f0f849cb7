"""Ardehaly and Culotta's linear baselines: ridge regression on bag means, with and without RANSAC."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from llpfast.bags import Bags
from llpfast.core.conditioning import value_unit
from llpfast.core.data import Data
from llpfast.core.progress import track
from llpfast.core.settings import BOOLEAN, SEED, number, one_of, whole
from llpfast.core.threads import serial_blas
from llpfast.models.bag_means import MeansRegression, factor_in_memory
from llpfast.models.base import BagClassifier


def _nearest_shares(scores: np.ndarray, n_threads: int | None = None) -> np.ndarray:
    """The valid shares that are nearest to the regression's output."""
    if scores.ndim == 1:
        return np.column_stack([0.5 - scores, 0.5 + scores]).clip(0, 1)
    excess = (np.sort(scores)[:, ::-1].cumsum(axis=1) - 1) / np.arange(1, scores.shape[1] + 1)
    return (scores - excess.max(axis=1, keepdims=True)).clip(0, 1)


class BagRidge(BagClassifier):
    """Ridge regression of the bags' proportions on their mean feature vectors (Eq. 4).

    A row is of the second class where the regression gives it more than one half (Eq. 5); with more classes,
    of the class that gets the most.

    Parameters
    ----------
    alpha : float or "paper", default=0.01
        The paper's lambda. The intercept is not penalised. "paper" is 1 on binary features; smaller values, such as
        tf-idf, are in effect first scaled up to that size.
    fit_intercept : bool, default=True
    n_threads : int, optional
        By default, all available cores.

    Attributes
    ----------
    classes_, coef_, intercept_
        As in `LogisticRegression`. For two classes the intercept has the one half taken off.
    class_prior_ : ndarray of shape (n_classes,)
        The class shares that the bags state for the training rows.

    References
    ----------
    Ardehaly and Culotta, "Learning from noisy label proportions for classifying online social data", 2017, Eq. 3 to
    5.

    Examples
    --------
    >>> from llpfast import BagRidge, Bags
    >>> X = [[-2.0], [-1.0], [1.0], [-1.0], [1.0], [2.0]]
    >>> bags = Bags.from_groups(["a", "a", "a", "b", "b", "b"], {"a": 0.3, "b": 0.7})
    >>> BagRidge().fit(X, bags).predict([[-3.0], [3.0]]).tolist()
    [0, 1]
    """

    rules: ClassVar = {
        "alpha": number(0, above=True) | one_of("paper"),
        "fit_intercept": BOOLEAN,
    }

    def __init__(self, alpha: float | str = 0.01, *, fit_intercept: bool = True, n_threads: int | None = None) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.n_threads = n_threads

    def prepare(self, X: Any, y: Any) -> tuple[Data, Bags]:
        """Check the settings and the input, and do the work that fits to the same rows share."""
        data, bags = super().prepare(X, y)
        factor_in_memory(data, X, bags, self.n_threads)
        return data, bags

    def fit_prepared(self, data: Data, bags: Bags) -> Self:
        """As `fit`, on what `prepare` returned."""
        binary = len(bags.classes) == 2
        targets = bags.proportions[:, 1:] if binary else bags.proportions
        with serial_blas():
            alpha = value_unit(data, bags.weights / bags.sizes) ** 2 if self.alpha == "paper" else float(self.alpha)
            regression = MeansRegression(data, bags.sizes, alpha, self.fit_intercept)
            solution, intercept, _ = regression.solve(targets, self._weights(regression, targets, bags))
            self.coef_ = regression.coefficients(solution).T.copy()
        self.intercept_ = intercept - 0.5 * binary
        self._describe(data, bags)
        return self

    def _link(self) -> Callable[..., np.ndarray]:
        return _nearest_shares

    def _weights(self, regression: MeansRegression, targets: np.ndarray, bags: Bags) -> np.ndarray:
        return bags.weights


class BagRANSAC(BagRidge):
    """`BagRidge` on the bags that agree with each other, found by random sample consensus.

    Each trial fits a random sample of the bags. The one that fits the most weight of bags wins, and those bags
    are fitted again. Labelled rows are always kept.

    Parameters
    ----------
    alpha, fit_intercept, n_threads
        As for `BagRidge`.
    min_samples : float, default=0.5
        The part of the bags in each sample.
    residual_threshold : float, optional
        The error in its proportion up to which a bag agrees; for more than two classes, the largest of its
        errors. By default the median error of a constant, as in `RANSACRegressor`.
    max_trials : int, default=100
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    inlier_mask_ : ndarray of shape (n_bags,)
        The bags that were kept: all of them, if no trial found agreeing bags of different proportions.

    References
    ----------
    Ardehaly and Culotta, "Learning from noisy label proportions for classifying online social data", 2017.

    Examples
    --------
    >>> from llpfast import BagRANSAC, TextFeatures
    >>> from llpfast.datasets import simulate_population
    >>> people = simulate_population(1000)
    >>> X = TextFeatures(weighting="binary").fit_transform(people.posts)
    >>> BagRANSAC().fit(X, people.bags).inlier_mask_.shape
    (40,)
    """

    _not_saved = ("inlier_mask_",)
    rules: ClassVar = {
        **BagRidge.rules,
        "min_samples": number(0, 1, above=True),
        "residual_threshold": number(0, above=True) | one_of(None),
        "max_trials": whole(1),
        "random_state": SEED,
    }

    def __init__(
        self,
        alpha: float | str = 0.01,
        *,
        min_samples: float = 0.5,
        residual_threshold: float | None = None,
        max_trials: int = 100,
        fit_intercept: bool = True,
        n_threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        super().__init__(alpha, fit_intercept=fit_intercept, n_threads=n_threads)
        self.min_samples = min_samples
        self.residual_threshold = residual_threshold
        self.max_trials = max_trials
        self.random_state = random_state

    def _weights(self, regression: MeansRegression, targets: np.ndarray, bags: Bags) -> np.ndarray:
        # RANSACRegressor needs the bag means as one matrix, which may not fit in memory.
        used = bags.weights > 0
        doubted = np.flatnonzero(used & ~bags.is_label)
        self.inlier_mask_ = used
        if not len(doubted):
            return bags.weights
        stated = targets[doubted]
        threshold = self.residual_threshold or np.median(np.abs(stated - np.median(stated, axis=0)).max(axis=1))
        n_sampled = max(2, int(np.ceil(self.min_samples * len(doubted))))
        random, best = check_random_state(self.random_state), (0.0, 0.0)
        for _ in track(range(self.max_trials), "Sampling bags"):
            weights = bags.weights.copy()
            weights[random.permutation(doubted)[n_sampled:]] = 0
            errors = np.abs(regression.solve(targets, weights)[2] - targets).max(axis=1)
            agree = used & ((errors <= threshold) | bags.is_label)
            merit = bags.weights @ agree, -(bags.weights @ (agree * errors**2))
            if merit > best and np.ptp(targets[agree], axis=0).any():
                best, self.inlier_mask_ = merit, agree
        return bags.weights * self.inlier_mask_
