"""The noise in stated proportions, by the marginal likelihood of a Bayesian regression on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize


@dataclass(frozen=True)
class Regression:
    """outcomes = design @ beta + error, where beta and the errors are independent and normal.

    Both variances are linear in some unknown components v: the errors' are ``to_errors @ v + fixed_errors``, and
    beta's ``to_prior @ v + fixed_prior``. The columns of `outcomes` count as `n_free` independent ones.
    """

    design: np.ndarray
    outcomes: np.ndarray
    to_errors: np.ndarray
    fixed_errors: np.ndarray
    to_prior: np.ndarray
    fixed_prior: np.ndarray
    n_free: int = 1

    def variances(self, components: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.to_errors @ components + self.fixed_errors, self.to_prior @ components + self.fixed_prior

    def deviance(self, components: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus twice the log marginal likelihood, up to a constant, and its gradient."""
        (errors, prior), design, n_free = self.variances(components), self.design, self.n_free
        whitened = design / np.sqrt(errors)[:, None]
        factor = linalg.cholesky(whitened.T @ whitened + np.diag(1 / prior), lower=True)
        root = linalg.lapack.dtrtri(factor, lower=1)[0]
        mean = root.T @ (root @ (design.T @ (self.outcomes / errors[:, None])))
        residuals, norms = np.square(self.outcomes - design @ mean).sum(axis=1), np.square(mean).sum(axis=1)
        value = n_free * (2 * np.log(factor.diagonal()).sum() + np.log(prior).sum() + np.log(errors).sum())
        by_error = (n_free * (1 - np.square(whitened @ root.T).sum(axis=1)) - residuals / errors) / errors
        by_prior = (n_free - (n_free * np.square(root).sum(axis=0) + norms) / prior) / prior
        return value + residuals @ (1 / errors) + norms @ (
            1 / prior
        ), by_error @ self.to_errors + by_prior @ self.to_prior

    def fit(self, start: np.ndarray, stiffness: np.ndarray, bounds: Sequence[tuple[float, float]]) -> np.ndarray:
        """The most probable components, if their logarithms are normal about `start` with precision `stiffness`."""

        def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
            value, slopes = self.deviance(np.exp(logs))
            return value + stiffness @ (logs - start) ** 2, slopes * np.exp(logs) + 2 * stiffness * (logs - start)

        options = {"ftol": 1e-9, "gtol": 1e-2, "maxiter": 60}
        return np.exp(
            optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
        )
