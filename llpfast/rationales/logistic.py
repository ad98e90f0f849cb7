"""Linear scores, and the small softmax regressions inside the default."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from llpfast.core.data import prepare
from llpfast.core.solver import minimize
from llpfast.loss import BagLoss
from llpfast.loss.proportions import Stated
from llpfast.models.objective import LinearObjective, Prior

MAX_ITER = 40
INTERCEPT_SPREAD = 3.0
# How far held-out labels may move the mix: the prior's standard deviations, on the log scale.
MIXTURE_SPREAD = 0.7
SHIFT_SPREAD = 0.5


class Linear(NamedTuple):
    weights: np.ndarray  # (n_terms, n_scores)
    intercept: np.ndarray

    def scores(self, X: Any) -> np.ndarray:
        return X.dot(self.weights) + self.intercept


def _label_loss(codes: np.ndarray, weights: np.ndarray, n_classes: int) -> BagLoss:
    bags = Stated(
        np.eye(n_classes)[codes], weights, np.ones(len(codes)), membership=sparse.eye_array(len(codes), format="csr")
    )
    return BagLoss(bags)


def fit_weights(
    X: sparse.csr_array, codes: np.ndarray, weights: np.ndarray, n_classes: int, spreads: np.ndarray
) -> np.ndarray:
    """The most probable weights of each class, given each term's prior standard deviation."""
    used, loss = np.flatnonzero(np.bincount(X.indices, minlength=X.shape[1])), _label_loss(codes, weights, n_classes)
    design = sparse.hstack([X[:, used], np.ones((X.shape[0], 1))], format="csr")
    # One output is the difference of two classes' weights.
    prior = Prior(np.append(spreads[used], INTERCEPT_SPREAD)[:, None] * np.sqrt(1 + (n_classes == 2)))
    objective = LinearObjective(prepare(design, loss.bags.membership), loss, 1.0, fit_intercept=False, prior=prior)
    out = np.zeros((X.shape[1], n_classes))
    out[used, -loss.n_outputs :] = objective.unpack(objective.solve(objective.origin(), MAX_ITER, 1e-3).x).weights[:-1]
    return out


def fit_mixture(
    scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, expected: np.ndarray, expected_intercept: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Positive weights for `scores` of shape (n_rows, n_classes, n_parts), and an intercept."""
    n_parts, n_classes = len(expected), scores.shape[1]
    label_loss = _label_loss(codes, weights, n_classes)
    to_outputs = np.array([[-1.0], [1.0]]) if n_classes == 2 else np.eye(n_classes)

    def unpack(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return expected * np.exp(MIXTURE_SPREAD * x[:n_parts]), expected_intercept + SHIFT_SPREAD * x[n_parts:]

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        mixture, intercept = unpack(x)
        loss, residuals = label_loss.loss_gradient((scores @ mixture + intercept) @ to_outputs)
        residuals = residuals @ to_outputs.T
        slopes = MIXTURE_SPREAD * mixture * np.tensordot(residuals, scores, 2)
        return loss + x @ x / 2, np.append(slopes, SHIFT_SPREAD * residuals.sum(axis=0)) + x

    return unpack(minimize(objective, np.zeros(n_parts + n_classes), MAX_ITER, tol=1e-3).x)
