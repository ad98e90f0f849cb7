"""What every linear classifier trained from bags shares."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from llpfast.bags import Bags, align_rows, score_bags
from llpfast.bags.scoring import class_prior
from llpfast.core.checks import check_matrix, check_parameter_count
from llpfast.core.data import Data, RowSource, prepare
from llpfast.core.matrix import dot_once
from llpfast.core.settings import Rule, check_settings
from llpfast.core.threads import serial_blas
from llpfast.loss.link import probabilities
from llpfast.models.reference import describe_data


def balanced_weights(bags: Bags) -> np.ndarray:
    """The bags' weights, with a labelled row counted as one member of a bag and not as a whole one.

    A few bags leave the labels most of the work, so they lower the labels' weight only by their number.
    """
    groups = bags.weights * ~bags.is_label
    if not groups.any():
        return bags.weights
    mean_size, n_groups = groups @ bags.sizes / groups.sum(), groups.sum() / min(groups.max(), 1)
    return np.where(bags.is_label, bags.weights / min(mean_size, n_groups), bags.weights)


def score_width(estimator: Any, bags: Bags) -> int:
    """How many scores the estimator gives each row while it trains: C + C H for C outputs and H factors."""
    return (len(bags.classes) if len(bags.classes) > 2 else 1) * (1 + int(getattr(estimator, "n_factors", 0)))


def why_unlearnable(bags: Bags) -> str:
    """Why these bags cannot tell one class from another; empty if they may."""
    if len(bags.classes) < 2:
        return f"y holds one class, {bags.classes[0]!r}; a classifier needs at least two."
    used = bags.proportions if bags.weights.all() else bags.proportions[bags.weights > 0]
    if not len(used):
        return "Every bag has weight zero, so there is nothing to learn."
    # The first few nearly always differ, which spares a pass over all.
    if all(np.abs(part - used[0]).max() < 1e-9 for part in (used[:64], used)):
        return (
            f"All {len(used):,} bags have equal proportions, {np.round(used[0], 4).tolist()}, so there is nothing to "
            "learn: a class shows only in how bags differ. Add bags with other proportions, or labelled rows."
        )
    return ""


class BagClassifierMixin(ClassifierMixin):
    """For a classifier of rows that is fitted to bags: its score, and the calibration of its shares."""

    # Whether its probabilities are meant to be taken at their word.
    is_calibrated = False

    def score(self: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Minus the mean absolute error of whole bags' proportions; for plain labels, accuracy.

        With `sample_weight`, a bag's weight is multiplied by the mean of its rows'.
        """
        y = align_rows(y, X)
        if sample_weight is not None:
            y = y.replace(weights=y.weights * y.means(sample_weight))
        return score_bags(y, self.predict_proba(X), classes=self.classes_)

    def calibrate_shares(self, calibration: dict[str, Any] | None) -> Self:
        """Keep the share calibration of this fit; or with None forget it, as each new fit does."""
        self.__dict__.pop("share_calibration_", None)
        if calibration is not None:
            self.share_calibration_ = calibration
        return self


class BagClassifier(BagClassifierMixin, BaseEstimator):
    """A linear classifier of rows, fitted to bags. Subclasses write `fit_prepared`."""

    rules: ClassVar[dict[str, Rule]] = {}

    classes_: np.ndarray
    class_prior_: np.ndarray
    coef_: np.ndarray
    intercept_: np.ndarray

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to bags, or to plain labels.

        Parameters
        ----------
        X : sparse matrix, array, data frame or feature store of shape (n_rows, n_features)
        y : Bags, or labels of shape (n_rows,)
        """
        return self._fit(X, y)

    def _fit(self, X: Any, y: Any, *args: Any) -> Self:
        with serial_blas():
            data, bags = self.prepare(X, y)
            return self.fit_prepared(data, bags, *args).measure(data, bags)

    def measure(self, data: Data, bags: Bags) -> Self:
        """Note the training rows' mean score and moments. It costs passes, which the folds of a search can skip."""
        self.mean_score_, self.reference_ = describe_data(data, bags, self.coef_, self.intercept_, self._link())
        return self

    def prepare(self, X: Any, y: Any) -> tuple[Data, Bags]:
        """Check the settings and the input, and lay X out for any number of `fit_prepared` calls."""
        check_settings(self)
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        bags = align_rows(y, X)
        if reason := why_unlearnable(bags):
            prepare(X, bags.membership)  # a fault in X is the likelier cause
            raise ValueError(reason)
        data = self._lay_out(X, bags)
        check_parameter_count(data.n_features * (len(bags.classes) if len(bags.classes) > 2 else 1))
        validate_data(self, X, skip_check_array=True)
        return data, bags

    def _lay_out(self, X: Any, bags: Bags) -> Data:
        return prepare(X, bags.membership, False, getattr(self, "n_threads", None))

    @abstractmethod
    def fit_prepared(self, data: Data, bags: Bags) -> Self:
        """Fit to what `prepare` returned. The bags may have new proportions and weights; weight 0 ignores a bag."""

    def fit_fold(self, data: Data, bags: Bags) -> Self:
        """`fit_prepared`, after a fit to the same `data` and bags, of which some now have weight 0."""
        return self.fit_prepared(data, bags)

    def _describe(self, data: Data, bags: Bags) -> None:
        """Set the fitted attributes that depend on the input alone."""
        self.classes_, self.class_prior_ = np.array(bags.classes), class_prior(bags)
        self.n_features_in_ = data.n_features
        self.calibrate_shares(None)

    def _checked(self, X: Any) -> Any:
        checked = X if isinstance(X, RowSource) else check_matrix(X, getattr(self, "n_threads", None))[0]
        validate_data(self, X, skip_check_array=True, reset=False)
        return checked

    def _scores(self, checked: Any) -> np.ndarray:
        W, n_threads = self.coef_.T, getattr(self, "n_threads", None)
        scores = (
            checked.dot(W) if isinstance(checked, RowSource) else dot_once(checked, W, n_threads)
        ) + self.intercept_
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Class probabilities from the output of `decision_function`."""
        return self._link()(scores, n_threads=getattr(self, "n_threads", None))

    def _link(self) -> Callable[..., np.ndarray]:
        """`probabilities` as a function that holds no model, and so can be sent to workers."""
        return partial(probabilities, ova=getattr(self, "multi_class", None) == "ova")

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores of shape (n_rows,) for two classes, positive for `classes_[1]`; else (n_rows, n_classes)."""
        check_is_fitted(self, "coef_")
        return self._scores(self._checked(X))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's most probable class."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (n_rows, n_classes), in the order of `classes_`."""
        return self.probabilities(self.decision_function(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
