"""The one objective of every linear model, with bag bias, factors and a Gaussian prior as parts to switch on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from llpfast.core.checks import check_parameter_count
from llpfast.core.columns import ColumnMap
from llpfast.core.data import Block, Data
from llpfast.core.kernels import kernels
from llpfast.core.precision import MIN_SINGLE_SIZE, MIN_SINGLE_VALUES
from llpfast.core.solver import Iterate, minimize
from llpfast.core.threads import resolve_threads
from llpfast.loss import BagLoss
from llpfast.loss.passes import Scorer


@dataclass(frozen=True)
class Parameters(Scorer):
    """A model with C outputs and H factors each, as in Ardehaly and Culotta's Eq. 15."""

    weights: np.ndarray  # (n_features, C + C H): theta and F side by side, so that one product serves both

    def scores(self, block: Block) -> np.ndarray:
        # Most fits start from zero, and any other weights show it in their first rows.
        if self.weights[:64].any() or self.weights.any():
            scores = block.X.dot(self.weights)
        else:
            scores = np.zeros((block.X.shape[0], self.weights.shape[1]), self.weights.dtype)
        if block.offset is not None:
            scores += block.offset
        return scores

    def backward(self, block: Block, gradient: np.ndarray) -> np.ndarray:
        return block.X.tdot(gradient)

    @property
    def bias(self) -> np.ndarray:
        return self.per_bag[:, : self._n_biases]

    @property
    def factors(self) -> np.ndarray:
        return self.per_bag[:, self._n_biases :]

    @property
    def _n_biases(self) -> int:
        return self.per_bag.shape[1] - self.weights.shape[1] + len(self.intercept)


@dataclass(frozen=True)
class Prior:
    """theta = mean + deviations * u, where the penalty falls on u in place of theta."""

    deviations: np.ndarray  # (n_features, C) or (n_features, 1)
    mean: np.ndarray | float = 0.0


def _precision(block: Block) -> np.ndarray:
    return np.array([block.X.n_values, not block.X.suits_single])


class LinearObjective:
    """loss(scores) + alpha / 2 |parameters|^2 (Eq. 9), as a function of one vector x.

    It computes in the precision of x, but for the bags' sums and the loss, which are float64.

    Parameters
    ----------
    data : Data
    loss : BagLoss
    alpha : float
        The penalty; the intercept has none.
    fit_intercept, bag_bias, n_factors
        The parts of the model.
    prior : Prior, optional
        For a model without bag bias or factors, in place of `scale`. The columns then keep their order.
    scale, centre : ndarray of shape (n_features,), optional
        Coordinates for the solver: x holds theta / scale, and the intercept of columns less their `centre`.
        They change the solver's path and not the objective.
    bag_weights : ndarray of shape (n_bags,), optional
        How many bags each bag's parameters stand for, in the penalty and along the solver's path. Zero fixes
        them at zero.
    stiffness : (float, float)
        Multiplies `bag_weights`, for the biases and for M.
    from_zero : bool
        Promises that theta and F start at zero. x then has fewer entries, and `pack` is of no use.
    n_threads : int, optional
    """

    def __init__(
        self,
        data: Data,
        loss: BagLoss,
        alpha: float = 0.0,
        *,
        fit_intercept: bool = True,
        bag_bias: bool = False,
        n_factors: int = 0,
        prior: Prior | None = None,
        scale: np.ndarray | None = None,
        centre: np.ndarray | None = None,
        bag_weights: np.ndarray | None = None,
        stiffness: tuple[float, float] = (1.0, 1.0),
        from_zero: bool = False,
        n_threads: int | None = None,
    ) -> None:
        self.loss, self.alpha, self.fit_intercept, self.prior = loss, alpha, fit_intercept, prior
        self.n_outputs = n_outputs = loss.n_outputs
        self.width, self.n_features = n_outputs * (1 + n_factors), data.n_features
        by_column = np.repeat(stiffness, [n_outputs * bag_bias, n_outputs * n_factors])
        check_parameter_count(data.n_features * self.width + data.n_bags * len(by_column) + n_outputs * fit_intercept)
        self.data, self.columns = (data, ColumnMap()) if prior else data.for_solver(from_zero)
        if self.columns.weights is not None and scale is not None:
            moved = (scale != 1) | (False if centre is None else centre != 0)
            if (self.columns.weights[moved] != 1).any():  # columns that are merged must be treated alike
                self.data, self.columns = data.for_solver(False)
        self.scale, self.centre = self.columns.restrict(scale), self.columns.restrict(centre if fit_intercept else None)
        self.n_weights = self.data.n_features * self.width
        self.n_penalised = self.n_weights + data.n_bags * len(by_column)
        self.size = self.n_penalised + n_outputs * fit_intercept
        self.requested_threads, self.n_threads = n_threads, resolve_threads(n_threads, self.size)
        n_values, n_unsuited = data.total(_precision)
        large = n_values >= MIN_SINGLE_VALUES or (data.n_rows + data.n_features) * self.width >= MIN_SINGLE_SIZE
        self.dtype = np.float32 if large and not n_unsuited else np.float64
        self.bag_scale = None
        if len(by_column) and not ((by_column == 1).all() and (bag_weights is None or (bag_weights == 1).all())):
            roots = np.sqrt((np.ones(data.n_bags) if bag_weights is None else bag_weights)[:, None] * by_column)
            self.bag_scale = np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)

    def _split(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return (
            x[: self.n_weights].reshape(-1, self.width),
            x[self.n_weights : self.n_penalised].reshape(self.data.n_bags, -1),
            x[self.n_penalised :],
        )

    def unpack(self, x: np.ndarray) -> Parameters:
        """The model at x, in float64 and for X's columns."""
        model = self._parameters(x)
        return replace(model, weights=self.columns.expand(model.weights), per_bag=model.per_bag.astype(np.float64))

    def _parameters(self, x: np.ndarray) -> Parameters:
        weights, per_bag, own = self._split(x)
        intercept = own.astype(np.float64) if self.fit_intercept else np.zeros(self.n_outputs)
        if self.prior is not None:
            weights = np.multiply(weights, self.prior.deviations, dtype=x.dtype)
            weights += self.prior.mean
        if self.scale is not None:
            weights = np.multiply(weights, self.scale[:, None], dtype=x.dtype)
        if self.centre is not None:
            intercept -= self.centre @ weights[:, : self.n_outputs]
        if self.bag_scale is not None:
            per_bag = np.multiply(per_bag, self.bag_scale, dtype=x.dtype)
        return Parameters(intercept, per_bag, weights)

    def _unscale_bags(self, x: np.ndarray) -> np.ndarray:
        if self.bag_scale is not None:
            per_bag = self._split(x)[1]
            per_bag /= np.where(self.bag_scale > 0, self.bag_scale, np.inf)
        return x

    def origin(self, factors: np.ndarray | None = None) -> np.ndarray:
        """The x at which all is zero but M, in the precision that suits the data."""
        x = np.zeros(self.size, self.dtype)
        if factors is not None:
            self._split(x)[1][:, -factors.shape[1] :] = factors
        return self._unscale_bags(x)

    def pack(self, model: Parameters) -> np.ndarray:
        x = np.empty(self.size)
        weights, per_bag, intercept = self._split(x)
        weights[:], per_bag[:] = self.columns.restrict(model.weights), model.per_bag
        if self.fit_intercept:
            intercept[:] = model.intercept
        if self.centre is not None:
            intercept += self.centre @ weights[:, : self.n_outputs]
        if self.scale is not None:
            weights /= self.scale[:, None]
        return self._unscale_bags(x)

    def tolerances(self, tol: float) -> float | np.ndarray:
        """Bounds on the entries of the gradient in x that hold those of X's columns to `tol`."""
        if not tol or (largest := self.columns.largest_weights()) is None:
            return tol
        bounds = np.full(self.size, tol)
        self._split(bounds)[0][:] /= largest[:, None]
        return bounds

    def solve(
        self, start: np.ndarray, max_iter: int, tol: float = 0.0, callback: Callable[[Iterate], Any] | None = None
    ) -> Iterate:
        """Minimise, as `minimize` does. A callback must see every iterate, so then no checkpoint skips the search."""
        if callback is None:
            return self.data.solve(self, start, max_iter, self.tolerances(tol), self.requested_threads)
        return minimize(self, start, max_iter, self.tolerances(tol), callback, self.requested_threads)

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        model = self._parameters(x)
        value, by_weight, by_bag, by_intercept = self.loss.evaluate(self.data.total, model)
        gradient = np.empty(self.size, x.dtype)
        weights, per_bag, intercept = self._split(gradient)
        if self.centre is not None:
            by_weight = by_weight.copy()
            by_weight[:, : self.n_outputs] -= np.multiply.outer(self.centre, by_intercept, dtype=x.dtype)
        penalised = model.weights
        if self.prior is not None:
            by_weight, penalised = np.multiply(by_weight, self.prior.deviations, out=weights), x[: self.n_weights]
        value += kernels.add_ridge(by_weight.ravel(), penalised.ravel(), self.alpha, weights.ravel(), self.n_threads)
        if per_bag.size:
            if self.bag_scale is not None:
                by_bag = np.multiply(by_bag, self.bag_scale, dtype=x.dtype)
            own = x[self.n_weights : self.n_penalised]
            value += kernels.add_ridge(by_bag.ravel(), own, self.alpha, per_bag.ravel(), self.n_threads)
        if self.fit_intercept:
            intercept[:] = by_intercept
        if self.scale is not None:
            weights *= self.scale[:, None]
        return value, gradient
