"""The objective of label regularisation, with bag bias, factors and softmax as parts to switch on."""

from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

import numpy as np

from llpfast.core.checks import check_parameter_count
from llpfast.core.data import Block, Data
from llpfast.core.kernels import kernels
from llpfast.core.losses import BagLoss
from llpfast.core.threads import resolve_threads

# Below this a sum of probabilities is close to the kernel's floor, and is redone as a log-sum-exp.
UNDERFLOW = 1e-250


@dataclass(frozen=True)
class Parameters:
    """A model with C outputs and H factors each, as in Ardehaly and Culotta's Eq. 15."""

    weights: np.ndarray  # (n_features, C + C H): theta and F side by side, so that one product serves both
    intercept: np.ndarray  # (C,)
    bias: np.ndarray  # (n_bags, C), or (n_bags, 0) without bag bias
    factors: np.ndarray  # (n_bags, C H): M
    softmax: bool
    key: int = field(default_factory=lambda: uuid4().int, init=False)


def _take_scores(block: Block, model: Parameters) -> np.ndarray:
    """The backward pass takes over the forward pass's row scores, if the block still has them."""
    key, scores = block.memo.pop("scores", (None, None))
    if key == model.key:
        return scores
    # Most fits start from zero, and any other weights show it in their first rows.
    if not (model.weights[:64].any() or model.weights.any()):
        return np.zeros((block.X.shape[0], model.weights.shape[1]))
    return block.X.dot(model.weights)


def _bag_pass(block: Block, model: Parameters, scores: np.ndarray) -> kernels.BagPass:
    n_threads = resolve_threads(block.X.n_threads, 4 * len(block.members.row_bags) * scores.shape[1])
    parts = model.intercept, model.bias, model.factors
    return kernels.BagPass(block.members, scores, *parts, model.softmax, n_threads)


def _forward(block: Block, model: Parameters, shift: np.ndarray | None, peaks: bool) -> np.ndarray:
    scores = _take_scores(block, model)
    sums = _bag_pass(block, model, scores).forward(shift, peaks)
    block.memo["scores"] = model.key, scores
    return sums


def _backward(
    block: Block, model: Parameters, slopes: np.ndarray, shift: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    residuals = _take_scores(block, model)
    per_bag = _bag_pass(block, model, residuals).backward(slopes, shift)
    return block.X.tdot(residuals), per_bag


def _sizes(block: Block) -> np.ndarray:
    return np.diff(block.members.bag_starts)


class BagObjective:
    """loss(log bag means) + alpha / 2 |parameters|^2 (Eq. 9), as a function of one vector x.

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
        n_threads: int | None = None,
    ) -> None:
        # x holds the features in the layout's order, which saves two shuffles per evaluation.
        self.data, self.order = data.in_layout_order()
        self.loss, self.n_outputs, self.alpha = loss, n_outputs, alpha
        self.softmax, self.fit_intercept = softmax, fit_intercept
        self.scale, self.centre = self._in_order(scale), self._in_order(centre) if fit_intercept else None
        self.width = n_outputs * (1 + n_factors)
        # Of the per-bag columns (bias, then factors), those before this one are switched off.
        self.first_free = 0 if bag_bias else n_outputs
        self.n_weights = data.n_features * self.width
        self.n_penalised = self.n_weights + data.n_bags * (self.width - self.first_free)
        self.size = self.n_penalised + n_outputs * fit_intercept
        check_parameter_count(self.size)
        self.n_threads = resolve_threads(n_threads, self.size)
        # At full shape, since broadcasting along a short axis is slow.
        self.inverse_sizes = np.outer(1 / np.maximum(data.total(_sizes), 1), np.ones(n_outputs * (1 if softmax else 2)))
        by_column = np.repeat(stiffness, [n_outputs * bag_bias, n_outputs * n_factors])
        self.bag_roots = np.sqrt(np.outer(np.ones(data.n_bags) if bag_weights is None else bag_weights, by_column))
        self.bag_scale = np.divide(1, self.bag_roots, out=np.zeros_like(self.bag_roots), where=self.bag_roots > 0)

    def _in_order(self, by_feature: Any) -> Any:
        return by_feature if self.order is None or by_feature is None else by_feature.take(self.order, axis=0)

    def _split(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return (
            x[: self.n_weights].reshape(-1, self.width),
            x[self.n_weights : self.n_penalised].reshape(self.data.n_bags, -1),
            x[self.n_penalised :],
        )

    def unpack(self, x: np.ndarray) -> Parameters:
        model = self._parameters(x)
        if self.order is None:
            return model
        rank = np.empty_like(self.order)
        rank[self.order] = np.arange(len(rank), dtype=rank.dtype)
        return replace(model, weights=model.weights.take(rank, axis=0))

    def _parameters(self, x: np.ndarray) -> Parameters:
        weights, per_bag, intercept = self._split(x)
        if self.scale is not None:
            weights = weights * self.scale[:, None]
        if self.centre is not None:
            intercept = intercept - self.centre @ weights[:, : self.n_outputs]
        n_biases = self.n_outputs - self.first_free
        return Parameters(
            weights,
            intercept if self.fit_intercept else np.zeros(self.n_outputs),
            per_bag[:, :n_biases] * self.bag_scale[:, :n_biases],
            per_bag[:, n_biases:] * self.bag_scale[:, n_biases:],
            self.softmax,
        )

    def origin(self, factors: np.ndarray | None = None) -> np.ndarray:
        """The x at which all is zero but M."""
        x = np.zeros(self.size)
        if factors is not None:
            n_biases = self.n_outputs - self.first_free
            self._split(x)[1][:, n_biases:] = factors * self.bag_roots[:, n_biases:]
        return x

    def pack(self, model: Parameters) -> np.ndarray:
        x = np.empty(self.size)
        weights, per_bag, intercept = self._split(x)
        weights[:] = self._in_order(model.weights)
        per_bag[:] = np.hstack([model.bias, model.factors]) * self.bag_roots
        if self.fit_intercept:
            intercept[:] = model.intercept
        if self.centre is not None:
            intercept += self.centre @ weights[:, : self.n_outputs]
        if self.scale is not None:
            weights /= self.scale[:, None]
        return x

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        model, shift = self._parameters(x), None
        sums = self.data.total(_forward, model, shift, False)
        if sums.min() < UNDERFLOW:
            shift = np.nan_to_num(self.data.total(_forward, model, None, True, merge=np.maximum), neginf=0)
            # Shifted sums are at least 1, but for a bag with no rows.
            sums = np.maximum(self.data.total(_forward, model, shift, False), 1)
        log_means = sums * self.inverse_sizes
        np.log(log_means, out=log_means)
        value, slopes = self.loss(log_means if shift is None else log_means + shift)
        by_weight, by_bag = self.data.total(_backward, model, np.divide(slopes, sums, order="C"), shift)

        gradient = np.empty(self.size)
        weights, per_bag, intercept = self._split(gradient)
        value += kernels.add_ridge(
            by_weight.ravel(), model.weights.ravel(), self.alpha, weights.ravel(), self.n_threads
        )
        if per_bag.size:
            scaled, own = by_bag[:, self.first_free :] * self.bag_scale, x[self.n_weights : self.n_penalised]
            value += kernels.add_ridge(scaled.ravel(), own, self.alpha, per_bag.ravel(), self.n_threads)
        if self.fit_intercept:
            intercept[:] = by_bag[:, : self.n_outputs].sum(axis=0)
        if self.centre is not None:
            weights[:, : self.n_outputs] -= np.outer(self.centre, intercept)
        if self.scale is not None:
            weights *= self.scale[:, None]
        return value, gradient
