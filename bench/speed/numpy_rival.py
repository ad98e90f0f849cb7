"""The paper's models in vectorised NumPy and SciPy, with SciPy's L-BFGS-B.

It uses the tricks open to it: only bagged rows, in bag order; one product for theta and F; one BLAS thread,
except for dense products.
"""

from typing import Any

import numpy as np
from scipy import optimize, sparse
from scipy.special import expit, logit
from threadpoolctl import ThreadpoolController

BLAS = ThreadpoolController().select(user_api="blas")
# Wheels of NumPy and SciPy each bring a BLAS, and two threaded ones spin against each other.
SCIPY_BLAS = BLAS.select(filepath=[lib.filepath for lib in BLAS.lib_controllers if "scipy.libs" in lib.filepath])


class Objective:
    """LR, LRBF (with `factors`, M's start) or softmax. x holds [theta F] by feature, then [b M] by bag."""

    def __init__(self, X: Any, membership: Any, proportions: np.ndarray, alpha: float, factors: np.ndarray | None):
        by_bag = membership.tocsc()
        self.overlap = np.diff(membership.tocsr().indptr).max() > 1
        rows, pair_rows = np.unique(by_bag.indices, return_inverse=True) if self.overlap else (by_bag.indices, None)
        self.X, self.pair_rows = X[rows], pair_rows
        self.starts, self.sizes = by_bag.indptr[:-1], np.diff(by_bag.indptr)
        if self.overlap:
            n_pairs = len(pair_rows)
            self.to_rows = sparse.csc_array((np.ones(n_pairs), pair_rows, np.arange(n_pairs + 1))).tocsr()
        self.softmax, self.alpha, self.factored = proportions.shape[1] > 2, alpha, factors is not None
        self.stated = proportions if self.softmax else proportions[:, 1]
        self.width = proportions.shape[1] if self.softmax else 1 + factors.shape[1] if self.factored else 1
        self.n_weights = X.shape[1] * self.width
        self.start = np.zeros(self.n_weights)
        if self.factored:
            self.start = np.append(self.start, np.column_stack([np.zeros(len(factors)), factors]))

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        weights = x[: self.n_weights]
        z = self.X @ (weights.reshape(-1, self.width) if self.width > 1 else weights)
        z = z.take(self.pair_rows, axis=0) if self.overlap else z
        value, errors, rest = self._softmax(z) if self.softmax else self._sigmoid(z, x[self.n_weights :])
        gradient = (self.X.T @ (self.to_rows @ errors if self.overlap else errors)).ravel()
        return value + self.alpha / 2 * x @ x, np.append(gradient, rest) + self.alpha * x

    def _sigmoid(self, z: np.ndarray, per_bag: np.ndarray) -> tuple[float, np.ndarray, Any]:
        scores = z
        if self.factored:
            own = np.repeat(per_bag.reshape(-1, self.width), self.sizes, axis=0)
            bias = own[:, 0].copy()
            own[:, 0] = 1
            scores = np.einsum("ij,ij->i", z, own) + bias
        h = 1 / (1 + np.exp(-scores.clip(-700)))  # NumPy's exp is vectorised and SciPy's expit is not
        mean = (np.add.reduceat(h, self.starts) / self.sizes).clip(1e-15, 1 - 1e-15)
        value = -(self.stated @ np.log(mean) + (1 - self.stated) @ np.log1p(-mean))
        e = h * (1 - h) * np.repeat((mean - self.stated) / (mean * (1 - mean) * self.sizes), self.sizes)
        if not self.factored:
            return value, e, ()
        z[:, 0] = 1
        return value, own * e[:, None], np.add.reduceat(z * e[:, None], self.starts)

    def _softmax(self, z: np.ndarray) -> tuple[float, np.ndarray, Any]:
        h = np.ascontiguousarray(z.T)  # reductions over a short last axis are slow
        np.exp(h - h.max(axis=0), out=h)
        h /= h.sum(axis=0)
        sums = np.add.reduceat(h, self.starts, axis=1).clip(1e-300)
        pull = h * np.repeat(-self.stated.T / sums, self.sizes, axis=1)
        return -np.vdot(self.stated.T, np.log(sums / self.sizes)), (pull - h * pull.sum(axis=0)).T, ()


def fit(X: Any, membership: Any, proportions: np.ndarray, alpha: float, factors: Any, n_iter: int) -> tuple[Any, float]:
    """theta and the loss reached."""
    objective = Objective(X, membership, proportions, alpha, factors)
    options = {"maxiter": n_iter, "ftol": 0, "gtol": 0}
    with (BLAS if sparse.issparse(X) else SCIPY_BLAS).limit(limits=1):
        result = optimize.minimize(objective, objective.start, jac=True, method="L-BFGS-B", options=options)
    return result.x[: objective.n_weights : objective.width].copy(), result.fun


def fit_corrected(
    fit_one: Any, X: Any, bags: Any, folds: np.ndarray, gamma: float, alpha: float, factors: Any, n_iter: int
) -> Any:
    """Eq. 17-18 around a rival's `fit`."""
    membership, posterior = bags.membership.tocsc(), np.empty(bags.n_bags)
    for fold in np.unique(folds):
        kept, held_out = folds != fold, membership[:, folds == fold]
        theta = fit_one(X, membership[:, kept], bags.proportions[kept], alpha, factors[kept], n_iter)[0]
        posterior[~kept] = np.add.reduceat(X[held_out.indices] @ theta >= 0, held_out.indptr[:-1], dtype=float)
    edge = 0.5 / bags.sizes
    stated, found = (logit(p.clip(edge, 1 - edge)) for p in (bags.proportions[:, 1], posterior / bags.sizes))
    corrected = expit((1 - gamma) * stated + gamma * found)
    return fit_one(X, membership, np.column_stack([1 - corrected, corrected]), alpha, factors, n_iter)
