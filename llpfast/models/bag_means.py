"""Ridge regression on Z, the bags' mean feature vectors (Eq. 1a), which can be too large to hold."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ridge_regression

from llpfast.bags import Bags
from llpfast.core.conditioning import column_coordinates, column_moments
from llpfast.core.data import Block, Data
from llpfast.core.threads import serial_blas

# An exact solve costs a product with X per bag or per feature; past this many, conjugate gradients are cheaper.
MAX_EXACT = 512
MAX_CELLS = 2**25
COLUMNS_PER_SWEEP = 8
COLUMNS_PER_BAND = 4096
TOLERANCE = 1e-10
MAX_STEPS = 2000
# The preconditioner levels this many columns per bag. Levelling all would undo the low rank that few bags give.
LEVELLED_PER_BAG = 0.1


def _bag_sums(block: Block, coefficients: np.ndarray) -> np.ndarray:
    return block.members.sum(block.X.dot(coefficients))


def _feature_sums(block: Block, bag_values: np.ndarray) -> np.ndarray:
    return block.X.tdot(block.members.spread(bag_values))


def _as_matrix(product: Callable[[np.ndarray], np.ndarray], n_columns: int) -> np.ndarray:
    starts = range(0, n_columns, COLUMNS_PER_SWEEP)
    return np.hstack([product(np.eye(n_columns, min(COLUMNS_PER_SWEEP, n_columns - i), -i)) for i in starts])


def _factor_gram(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = linalg.eigh(gram)
    real = values > max(values[-1], 0) * np.finfo(float).eps
    roots = np.sqrt(values[real])
    return vectors[:, real] * roots, vectors[:, real] / roots


def factor_in_memory(data: Data, X: Any, bags: Bags, n_threads: int | None) -> None:
    """For few bags and many sparse columns, get Z Z' from the matrix itself, far sooner than by products."""
    if sparse.issparse(X) and data.n_bags <= MAX_EXACT < data.n_features:
        means = bags.means(X, n_threads).tocsc()
        # A sparse product pays the square of each column's count, so the full columns go to BLAS.
        full = np.diff(means.indptr) > data.n_bags / 16
        common, rare = means[:, full], means[:, ~full]
        gram = (rare @ rare.T).toarray()
        with serial_blas():
            for start in range(0, common.shape[1], COLUMNS_PER_BAND):
                band = common[:, start : start + COLUMNS_PER_BAND].toarray()
                gram += band @ band.T
            data.cache["factor"] = _factor_gram(gram)


class MeansRegression:
    """Minimises ``sum_i w_i (Z_i theta + intercept - p_i)^2 + alpha |theta|^2`` for any weights w.

    With few bags or few features it works on a small dense G with ``G G' = Z Z'``. Its solutions are then
    in G's coordinates, which `coefficients` turns back.
    """

    def __init__(self, data: Data, sizes: np.ndarray, alpha: float, fit_intercept: bool) -> None:
        self.data, self.sizes, self.alpha, self.fit_intercept = data, sizes[:, None], alpha, fit_intercept
        if "factor" not in data.cache:  # it depends on neither proportions nor weights
            data.cache["factor"] = self._factor() or (None, None)
        self.factor, self.back = data.cache["factor"]

    def solve(self, targets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the solution, the intercept, and every bag's fitted targets."""
        if self.factor is None:
            solution = self._iterate(targets, weights)
            fitted = self._dot(solution)
        else:
            solution = self._solve_exactly(self.factor, targets, weights)
            fitted = self.factor @ solution
        intercept = self._centre(targets - fitted, weights)
        return solution, intercept, fitted + intercept

    def coefficients(self, solution: np.ndarray) -> np.ndarray:
        """Return theta, of shape (n_features, n_outputs)."""
        return solution if self.back is None else self._tdot(self.back @ solution)

    def _dot(self, coefficients: np.ndarray) -> np.ndarray:
        return self.data.total(_bag_sums, coefficients) / self.sizes

    def _tdot(self, bag_values: np.ndarray) -> np.ndarray:
        return self.data.total(_feature_sums, bag_values / self.sizes)

    def _centre(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights @ values / weights.sum() if self.fit_intercept else np.zeros(values.shape[1])

    def _factor(self) -> tuple[np.ndarray, np.ndarray | None] | None:
        n_bags, n_features = self.data.n_bags, self.data.n_features
        # Z itself where it is narrow: Z Z' would lose the small columns of an unscaled table.
        if n_features <= MAX_EXACT and n_bags * n_features <= MAX_CELLS:
            return _as_matrix(self._dot, n_features), None
        if n_bags > MAX_EXACT:
            return None
        return _factor_gram(_as_matrix(lambda unit: self._dot(self._tdot(unit)), n_bags))

    def _solve_exactly(self, factor: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if not factor.size:
            return np.zeros((0, targets.shape[1]))
        used = weights > 0
        A, b = ((v[used] - self._centre(v, weights)) * np.sqrt(weights[used, None]) for v in (factor, targets))
        # RANSAC solves hundreds of these, and checking would take longer than solving.
        with config_context(skip_parameter_validation=True):
            solution = ridge_regression(A, b, self.alpha, solver="cholesky", check_input=False)
        return solution.reshape(targets.shape[1], -1).T

    def _levels(self, weights: np.ndarray, scale: np.ndarray | None) -> np.ndarray:
        """Factors that lower the normal equations' largest diagonal entries, or the steps would grow with the bags."""
        sizes = self.sizes[:, 0]
        mean, square = column_moments(self.data, weights / sizes**2)
        diagonal = np.maximum(square - mean**2, 0) * np.sum(weights / sizes) + self.alpha
        diagonal *= 1 if scale is None else scale**2
        rank = max(len(diagonal) - 1 - int(LEVELLED_PER_BAG * np.count_nonzero(weights)), 0)
        return np.minimum(np.partition(diagonal, rank)[rank] / diagonal, 1)

    def _iterate(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        shape = self.data.n_features, targets.shape[1]
        scale, _ = column_coordinates(self.data, weights / self.sizes[:, 0], self.fit_intercept)
        steps = 1.0 if scale is None else scale[:, None]

        def backward(residuals: np.ndarray) -> np.ndarray:
            return self._tdot(weights[:, None] * (residuals - self._centre(residuals, weights)))

        def normal(x: np.ndarray) -> np.ndarray:
            theta = x.reshape(shape) * steps
            return ((backward(self._dot(theta)) + self.alpha * theta) * steps).ravel()

        right = (backward(targets) * steps).ravel()
        operator = LinearOperator((len(right), len(right)), normal, dtype=float)
        preconditioner = sparse.diags_array(np.repeat(self._levels(weights, scale), shape[1]))
        x, unfinished = cg(operator, right, rtol=TOLERANCE, maxiter=MAX_STEPS, M=preconditioner)
        if unfinished:
            message = f"Ridge regression did not converge in {MAX_STEPS} steps. Raise alpha={self.alpha}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return x.reshape(shape) * steps
