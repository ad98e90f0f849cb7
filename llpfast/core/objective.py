"""The objective of label regularisation, with bag bias, factors and softmax as parts to switch on."""

from dataclasses import dataclass, replace

import numpy as np

from llpfast.core.checks import check_parameter_count
from llpfast.core.data import Block, Data, Keyed
from llpfast.core.kernels import kernels
from llpfast.core.losses import BagLoss
from llpfast.core.precision import MIN_SINGLE_SIZE, MIN_SINGLE_VALUES
from llpfast.core.threads import resolve_threads

# By item size. A sum of probabilities below this is close to the kernel's floor, and is redone as a log-sum-exp.
UNDERFLOW = {4: 1e-11, 8: 1e-250}


@dataclass(frozen=True)
class Parameters(Keyed):
    """A model with C outputs and H factors each, as in Ardehaly and Culotta's Eq. 15."""

    weights: np.ndarray  # (n_features, C + C H): theta and F side by side, so that one product serves both
    intercept: np.ndarray  # (C,)
    per_bag: np.ndarray  # (n_bags, C + C H): b and M; without bag bias, M alone
    softmax: bool

    @property
    def bias(self) -> np.ndarray:
        return self.per_bag[:, : self._n_biases]

    @property
    def factors(self) -> np.ndarray:
        return self.per_bag[:, self._n_biases :]

    @property
    def _n_biases(self) -> int:
        return self.per_bag.shape[1] - self.weights.shape[1] + len(self.intercept)


def _take_scores(block: Block, model: Parameters) -> np.ndarray:
    """The backward pass takes over the forward pass's row scores, if the block still has them."""
    key, scores = block.memo.pop("scores", (None, None))
    if key == model.key:
        return scores
    # Most fits start from zero, and any other weights show it in their first rows.
    if not (model.weights[:64].any() or model.weights.any()):
        return np.zeros((block.X.shape[0], model.weights.shape[1]), model.weights.dtype)
    return block.X.dot(model.weights)


def _bag_pass(block: Block, model: Parameters, scores: np.ndarray) -> kernels.BagPass:
    n_threads = resolve_threads(block.X.n_threads, 8 * len(block.members.row_bags) * scores.shape[1])
    return kernels.BagPass(block.members, scores, model.intercept, model.per_bag, model.softmax, n_threads)


def _forward(block: Block, model: Parameters, shift: np.ndarray | None, peaks: bool) -> np.ndarray:
    scores = _take_scores(block, model)
    sums = _bag_pass(block, model, scores).forward(shift, peaks)
    block.memo["scores"] = model.key, scores
    return sums


def _backward(block: Block, model: Parameters, slopes: np.ndarray, shift: np.ndarray | None) -> tuple[np.ndarray, ...]:
    residuals = _take_scores(block, model)
    by_intercept, by_bag = _bag_pass(block, model, residuals).backward(slopes, shift)
    return block.X.tdot(residuals), by_bag, by_intercept


def _precision(block: Block) -> np.ndarray:
    return np.array([block.X.n_values, not block.X.suits_single])


class BagObjective:
    """loss(bag sums) + alpha / 2 |parameters|^2 (Eq. 9), as a function of one vector x.

    It computes in the precision of x, but for the bags' sums and the loss, which are float64.

    Parameters
    ----------
    data : Data
    loss : BagLoss
    n_outputs : int
        1 for two classes, else the number of classes.
    alpha : float
        The penalty; the intercept has none.
    softmax, fit_intercept, bag_bias, n_factors
        The parts of the model. Without `softmax`, each output is a sigmoid.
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
        n_outputs: int = 1,
        alpha: float = 0.0,
        *,
        softmax: bool = False,
        fit_intercept: bool = True,
        bag_bias: bool = False,
        n_factors: int = 0,
        scale: np.ndarray | None = None,
        centre: np.ndarray | None = None,
        bag_weights: np.ndarray | None = None,
        stiffness: tuple[float, float] = (1.0, 1.0),
        from_zero: bool = False,
        n_threads: int | None = None,
    ) -> None:
        self.loss, self.n_outputs, self.alpha = loss, n_outputs, alpha
        self.softmax, self.fit_intercept = softmax, fit_intercept
        self.width, self.n_features = n_outputs * (1 + n_factors), data.n_features
        by_column = np.repeat(stiffness, [n_outputs * bag_bias, n_outputs * n_factors])
        check_parameter_count(data.n_features * self.width + data.n_bags * len(by_column) + n_outputs * fit_intercept)
        self.data, self.columns = data.for_solver(from_zero)
        if self.columns.weights is not None and scale is not None:
            moved = (scale != 1) | (False if centre is None else centre != 0)
            if (self.columns.weights[moved] != 1).any():  # columns that are merged must be treated alike
                self.data, self.columns = data.for_solver(False)
        self.scale, self.centre = self.columns.restrict(scale), self.columns.restrict(centre if fit_intercept else None)
        self.n_weights = self.data.n_features * self.width
        self.n_penalised = self.n_weights + data.n_bags * len(by_column)
        self.size = self.n_penalised + n_outputs * fit_intercept
        self.n_threads = resolve_threads(n_threads, self.size)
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
        if self.scale is not None:
            weights = np.multiply(weights, self.scale[:, None], dtype=x.dtype)
        if self.centre is not None:
            intercept -= self.centre @ weights[:, : self.n_outputs]
        if self.bag_scale is not None:
            per_bag = np.multiply(per_bag, self.bag_scale, dtype=x.dtype)
        return Parameters(weights, intercept, per_bag, self.softmax)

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

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        model, shift = self._parameters(x), None
        sums = self.data.total(_forward, model, shift, False)
        value, slopes = self.loss(sums, shift)
        if sums.min() < UNDERFLOW[x.itemsize] and slopes[sums < UNDERFLOW[x.itemsize]].any():
            shift = self.data.total(_forward, model, None, True, merge=np.maximum)
            value, slopes = self.loss(self.data.total(_forward, model, shift, False), shift)
        by_weight, by_bag, by_intercept = self.data.total(_backward, model, slopes, shift)

        gradient = np.empty(self.size, x.dtype)
        weights, per_bag, intercept = self._split(gradient)
        value += kernels.add_ridge(
            by_weight.ravel(), model.weights.ravel(), self.alpha, weights.ravel(), self.n_threads
        )
        if per_bag.size:
            if self.bag_scale is not None:
                by_bag = np.multiply(by_bag, self.bag_scale, dtype=x.dtype)
            own = x[self.n_weights : self.n_penalised]
            value += kernels.add_ridge(by_bag.ravel(), own, self.alpha, per_bag.ravel(), self.n_threads)
        if self.fit_intercept:
            intercept[:] = by_intercept
        if self.centre is not None:
            weights[:, : self.n_outputs] -= np.outer(self.centre, intercept)
        if self.scale is not None:
            weights *= self.scale[:, None]
        return value, gradient
