"""Label regularisation with bag bias and factors: Ardehaly and Culotta's LR, LRB and LRBF."""

from collections.abc import Callable
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from llpfast.bags import Bags, score_bags
from llpfast.core.conditioning import column_coordinates, column_moments, value_unit
from llpfast.core.data import Data
from llpfast.core.settings import BOOLEAN, SEED, number, one_of, whole
from llpfast.core.solver import Iterate
from llpfast.loss import BagLoss
from llpfast.loss.proportions import Stated
from llpfast.models.base import BagClassifier, balanced_weights
from llpfast.models.objective import LinearObjective, Parameters

# From a larger start the factors fit the bags before theta can.
FACTOR_START = 0.01
# alpha="auto", per unit of a row's squared length.
AUTO_ALPHA = 0.003
# Its penalties on a bag's bias, and on M for each bag that shares F. Under theta's own, they would explain the
# proportions and leave theta nothing to learn.
AUTO_BIAS_PENALTY = 1.0
AUTO_FACTOR_PENALTY = 4.0
# alpha="paper", on binary features.
PAPER_ALPHA = 0.01


class LabelRegularization(BagClassifier):
    """Logistic regression whose mean prediction in each bag should match the bag's proportions.

    It minimises ``sum_i w_i H(p_i, mean_u h_ui) + alpha / 2 |parameters|^2``, the bags' weighted cross-entropy
    (Eq. 9), where ``h_ui = sigmoid(x_u theta + intercept + b_i + x_u F M_i)`` (Eq. 15). Prediction uses theta and
    the intercept alone. Labelled rows are bags of one, without bias or factors.

    Parameters
    ----------
    alpha : float, "auto" or "paper", default="auto"
        The paper's lambda. The intercept is not penalised. "auto" follows the rows' mean squared length, so that
        it suits binary, tf-idf and table features alike, penalises b and M more than theta, and weighs a labelled
        row less than a whole bag. "paper" is 0.01 on binary features; smaller values, such as tf-idf, are in effect
        first scaled up to that size.
    max_iter : int, default=100
        L-BFGS-B iterations. Stopping early regularises, so reaching this is no fault.
    tol : float, default=1e-4
        Stop once no entry of the gradient is larger; 0 runs until the line search can go no further.
    bag_bias : bool, default=False
        Give each bag a bias b_i, which absorbs error in its proportions.
    n_factors : int, default=0
        The number of hidden concepts that bags and rows share.
    fit_intercept : bool, default=True
    multi_class : {"softmax", "ova"}, default="softmax"
        For more than two classes: one softmax, or a sigmoid for each class against all others.
    scale_columns : bool, default=True
        Search in standardised coordinates where columns are large. The objective stays the same.
    warm_start : bool, default=False
        Start from the last fit's parameters.
    patience : int, default=10
        With a validation set, stop after this many iterations without a better score.
    n_threads : int, optional
        By default, all available cores.
    random_state : int, RandomState or None, default=0
        Seeds the factors' start.

    Attributes
    ----------
    classes_, coef_, intercept_
        As in `LogisticRegression`: one output for two classes, else one per class.
    class_prior_ : ndarray of shape (n_classes,)
        The class shares that the bags state for the training rows.
    mean_score_ : ndarray of shape (n_outputs,)
        Those rows' mean score, which `estimate_share` sets against `class_prior_`.
    bag_bias_ : ndarray of shape (n_outputs, n_bags), or None
    bag_factors_ : ndarray of shape (n_outputs, n_bags, n_factors), or None
        M.
    feature_factors_ : ndarray of shape (n_outputs, n_features, n_factors), or None
        F.
    alpha_ : float
        The penalty on theta that was used.
    n_iter_ : int
    loss_ : float
        The objective's value.
    validation_scores_ : list of float, or None
        The score after each iteration.

    References
    ----------
    Ardehaly and Culotta, "Learning from noisy label proportions for classifying online social data", 2017, Eq. 6 to
    16.

    Examples
    --------
    >>> from llpfast import Bags, LabelRegularization
    >>> X = [[-2.0], [-1.0], [1.0], [-1.0], [1.0], [2.0]]
    >>> bags = Bags.from_groups(["a", "a", "a", "b", "b", "b"], {"a": 0.3, "b": 0.7})
    >>> LabelRegularization(bag_bias=True).fit(X, bags).predict([[-3.0], [3.0]]).tolist()
    [0, 1]
    """

    rules: ClassVar = {
        "alpha": number(0) | one_of("auto", "paper"),
        "max_iter": whole(1),
        "tol": number(0),
        "bag_bias": BOOLEAN,
        "n_factors": whole(0),
        "fit_intercept": BOOLEAN,
        "multi_class": one_of("softmax", "ova"),
        "scale_columns": BOOLEAN,
        "warm_start": BOOLEAN,
        "patience": whole(1),
        "random_state": SEED,
    }

    def __init__(
        self,
        alpha: float | str = "auto",
        max_iter: int = 100,
        tol: float = 1e-4,
        bag_bias: bool = False,
        n_factors: int = 0,
        fit_intercept: bool = True,
        n_threads: int | None = None,
        random_state: Any = 0,
        *,
        multi_class: str = "softmax",
        scale_columns: bool = True,
        warm_start: bool = False,
        patience: int = 10,
    ) -> None:
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.bag_bias = bag_bias
        self.n_factors = n_factors
        self.fit_intercept = fit_intercept
        self.n_threads = n_threads
        self.random_state = random_state
        self.multi_class = multi_class
        self.scale_columns = scale_columns
        self.warm_start = warm_start
        self.patience = patience

    def fit(
        self,
        X: Any,
        y: Any,
        validation: tuple[Any, Any] | None = None,
        callback: Callable[[Self], Any] | None = None,
    ) -> Self:
        """Fit to bags, or to plain labels.

        Parameters
        ----------
        X : sparse matrix, array, data frame or feature store of shape (n_rows, n_features)
        y : Bags, or labels of shape (n_rows,)
        validation : (X, y), optional
            Labelled rows, or held-out bags. The iteration that scores best on them is kept.
        callback : callable, optional
            Gets each iteration's model, a fitted copy that it may keep. Returning True stops the fit.
        """
        return self._fit(X, y, validation, callback)

    def fit_prepared(
        self,
        data: Data,
        bags: Bags,
        validation: tuple[Any, Any] | None = None,
        callback: Callable[[Self], Any] | None = None,
    ) -> Self:
        """As `fit`, on what `prepare` returned."""
        objective = self._objective(data, bags)
        start = self._start(objective, bags)
        model = copy(self)  # an interrupted fit leaves self as it was
        model._describe(data, bags)
        held_out = None if validation is None else (model._checked(validation[0]), validation[1])
        scores: list[float] = []
        best: Iterate | None = None

        def on_iterate(iterate: Iterate) -> bool:
            nonlocal best
            model._keep(objective, iterate)
            if held_out:
                probabilities = model.probabilities(model._scores(held_out[0]))
                scores.append(score_bags(held_out[1], probabilities, classes=model.classes_))
                best = iterate if np.argmax(scores) == len(scores) - 1 else best
            stale = best is not None and iterate.n_iter - best.n_iter >= self.patience
            return bool(callback and callback(copy(model))) or stale

        watcher = on_iterate if held_out or callback else None
        last = objective.solve(start, self.max_iter, self.tol, watcher)
        self._describe(data, bags)
        self._keep(objective, best or last)
        self.validation_scores_ = scores if held_out else None
        return self

    def _objective(self, data: Data, bags: Bags) -> LinearObjective:
        alpha, stiffness = self._penalties(data, bags)
        weights = balanced_weights(bags) if self.alpha == "auto" else bags.weights
        scale = centre = None
        if self.scale_columns:
            scale, centre = column_coordinates(data, bags.weights / bags.sizes, self.fit_intercept)
        return LinearObjective(
            data,
            BagLoss(
                Stated(bags.proportions, weights, bags.sizes), multi_class=self.multi_class, n_threads=self.n_threads
            ),
            alpha,
            fit_intercept=self.fit_intercept,
            bag_bias=self.bag_bias,
            n_factors=int(self.n_factors),
            scale=scale,
            centre=centre,
            bag_weights=bags.weights * ~bags.is_label,
            stiffness=stiffness,
            from_zero=not self._resumes(),
            n_threads=self.n_threads,
        )

    def _penalties(self, data: Data, bags: Bags) -> tuple[float, tuple[float, float]]:
        """Alpha, and the multiples of it that fall on b and on M."""
        member_weights = bags.weights / bags.sizes
        if self.alpha == "auto":
            # A table's large column counts as one term that every row has.
            alpha = AUTO_ALPHA * float(np.minimum(column_moments(data, member_weights)[1], 1).sum() or 1)
            # Weights that are all below 1, as when they sum to 1, only rank the bags.
            unit = min(float(bags.weights.max()), 1.0)
            n_bags = float(bags.weights @ ~bags.is_label) / unit
            return alpha * unit, (AUTO_BIAS_PENALTY / alpha / unit, AUTO_FACTOR_PENALTY * n_bags / alpha / unit)
        if self.alpha == "paper":
            square = value_unit(data, member_weights) ** 2
            return PAPER_ALPHA * square, (1 / square, 1 / square)
        return float(self.alpha), (1.0, 1.0)

    def _resumes(self) -> bool:
        return self.warm_start and hasattr(self, "coef_")

    def _start(self, objective: LinearObjective, bags: Bags) -> np.ndarray:
        n_outputs = objective.n_outputs
        origin = objective.origin(self._random_factors(bags, n_outputs) if self.n_factors else None)
        if not self._resumes():
            return origin
        if self.coef_.shape != (n_outputs, objective.n_features) or list(self.classes_) != list(bags.classes):
            raise ValueError("warm_start needs the features and classes of the last fit. Set warm_start=False.")
        start = objective.unpack(origin)
        start.weights[:, :n_outputs], start.intercept[:] = self.coef_.T, self.intercept_
        # Other parts carry over where their shapes do, so that LRBF can start from LR, or on new bags.
        for name, part in self._parts(start).items():
            if part is not None and np.shape(getattr(self, name, ())) == part.shape:
                part[:] = getattr(self, name)
        return objective.pack(start).astype(objective.dtype)

    def _random_factors(self, bags: Bags, n_outputs: int) -> np.ndarray:
        """A small M takes the start off the saddle at F = M = 0; F follows it in the first step.

        It is a random function of each bag's size and proportions, so the order of bags and classes has no effect.
        """
        waves = check_random_state(self.random_state).uniform(10, 1000, (3, self.n_factors))
        shares = bags.proportions[:, -n_outputs:, None]
        phases = np.log(bags.sizes)[:, None, None] * waves[0] + shares * (1 - shares) * waves[1] + waves[2]
        return FACTOR_START * np.cos(phases).reshape(bags.n_bags, -1)

    def _parts(self, model: Parameters) -> dict[str, np.ndarray | None]:
        """Views of the optional parameters, by attribute name."""
        n_outputs = len(model.intercept)

        def by_output(factors: np.ndarray) -> np.ndarray | None:
            return factors.reshape(len(factors), n_outputs, -1).swapaxes(0, 1) if self.n_factors else None

        return {
            "bag_bias_": model.bias.T if self.bag_bias else None,
            "bag_factors_": by_output(model.factors),
            "feature_factors_": by_output(model.weights[:, n_outputs:]),
        }

    def _keep(self, objective: LinearObjective, iterate: Iterate) -> None:
        model = objective.unpack(iterate.x)
        self.coef_, self.intercept_ = model.weights[:, : objective.n_outputs].T.copy(), model.intercept.copy()
        for name, part in self._parts(model).items():
            setattr(self, name, part)
        self.alpha_, self.n_iter_, self.loss_ = objective.alpha, iterate.n_iter, iterate.value
