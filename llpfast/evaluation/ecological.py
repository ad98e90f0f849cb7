"""Ecological regression that starts from a model's probabilities.

The class logits of a row of group g in bag b are

    (1 + slope) * its own logits + intercept + effect[g] + composition[b] @ context + a random effect of the bag,

where composition[b] holds the groups' shares of the bag. The last two terms are how the
ecological fallacy arises. The bags barely tell `context` from `effect`, so its prior is what widens the intervals.
A bag's class counts are taken as Student-t about their expectation, with Brown and Payne's (1986) overdispersed
multinomial covariance. The posterior is Laplace's approximation.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve, null_space

from llpfast.loss.link import probabilities

# Prior standard deviations, in logits.
_EFFECT_SD = 1.2  # of a group, if nothing is known of it
_RESIDUAL_EFFECT_SD = 0.5  # of a group, beyond what a model of its rows predicts
_HIDDEN_SD = 0.4  # of a group's effect that the bags' totals do not show
_CONTEXT_SD = 0.3
_BAG_SD = 0.3
_SLOPE_SD = 0.3
_CELL_CORRELATION = 0.005  # between two rows of one group and bag
_DEGREES_OF_FREEDOM = 4
_TRUSTED_SEPARATION = 0.02  # the part of the class's variance within groups that a half-trusted model explains
_UNKNOWN = 1e30  # the variance of counts that nobody stated
_MOST_ENTRIES = 10_000_000  # in the Jacobian: further bags add time, and next to no precision


@dataclass(frozen=True)
class Strata:
    """Rows that share their group, their bags and about their probabilities."""

    sizes: np.ndarray
    groups: np.ndarray
    probabilities: np.ndarray
    membership: sparse.csr_array

    def by_group(self, values: np.ndarray) -> np.ndarray:
        """Sum `values`, which hold for each row of a stratum, over each group's rows."""
        return _indicator(self.groups, self.sizes) @ values

    def separation(self) -> tuple[float, float]:
        """The part of the class's variance within groups that the probabilities explain, and the trust it earns."""
        p, means = self.probabilities, self.means()[self.groups]
        explained = (self.sizes @ (p - means) ** 2).sum() / max((self.sizes @ (means * (1 - means))).sum(), 1e-9)
        return explained, explained / (explained + _TRUSTED_SEPARATION)

    def means(self) -> np.ndarray:
        """Each group's mean probabilities."""
        return self.by_group(self.probabilities) / np.bincount(self.groups, self.sizes)[:, None]


class Regression:
    """The posterior, given the bags' class `counts`, each stated with an error of variance `noise`.

    Logits and counts are held in a basis of k = n_classes - 1 contrasts. A cell is one group in one bag.
    `dispersion` is above 1 if the bags' random effects, or `context`, are larger than their priors allow.
    """

    def __init__(self, strata: Strata, counts: np.ndarray, noise: np.ndarray) -> None:
        self.strata, self.n_groups = strata, int(strata.groups.max()) + 1
        self.basis = null_space(np.ones((1, counts.shape[1])))
        self.k = self.basis.shape[1]
        logits, effect_sd = _starting_logits(strata)
        self.logits = logits @ self.basis
        self.spread = self.logits - np.average(self.logits, axis=0, weights=strata.sizes)
        sds = np.r_[np.full(self.n_groups, effect_sd), np.full(self.n_groups, _CONTEXT_SD), 1.0]
        self.precision = np.r_[sds.repeat(self.k), _SLOPE_SD] ** -2

        # Rows of no bag make one more, whose counts are unknown.
        unbagged = sparse.csr_array(1.0 * (strata.membership.sum(axis=1) == 0)[:, None])
        self.membership = sparse.hstack([strata.membership, unbagged], format="csr")
        self.counts, self.noise = np.vstack([counts @ self.basis, np.zeros(self.k)]), np.r_[noise, _UNKNOWN]
        self.degrees = self.membership.sum(axis=1)
        stratum, bag = self.membership.nonzero()
        keys, cell = np.unique(bag.astype(np.int64) * self.n_groups + strata.groups[stratum], return_inverse=True)
        self.bag, self.group = np.divmod(keys, self.n_groups)
        self.to_cells = sparse.csr_array((strata.sizes[stratum], (cell, stratum)))
        self.to_bags = _indicator(self.bag, np.ones(len(keys)), len(self.counts))
        self.sizes = self.to_cells.sum(axis=1)
        bag_sizes = self.to_bags @ self.sizes
        self.shares = self.sizes / bag_sizes[self.bag]
        self.composition = sparse.csr_array((self.shares, (self.bag, self.group)), (len(bag_sizes), self.n_groups))
        self._fit(np.argsort(-bag_sizes, kind="stable")[: _MOST_ENTRIES // (len(self.precision) * self.k)])

    def _fit(self, used: np.ndarray) -> None:
        """Fisher scoring on the bags `used`. It leaves `probabilities`, and their linearisation, at the mode."""
        (theta, step), rate, decrement = np.zeros((2, len(self.precision))), 0.8, 0.0
        for _ in range(30):
            residuals = self._linearize(theta)[used]
            distances = np.einsum("bk,bkl,bl->b", residuals, self.inverses[used], residuals)
            weights = (_DEGREES_OF_FREEDOM + self.k) / (_DEGREES_OF_FREEDOM + distances)
            roots = np.linalg.cholesky(weights[:, None, None] * self.inverses[used]).swapaxes(1, 2)
            jacobian = self.jacobian[(used[:, None] * self.k + np.arange(self.k)).ravel()].toarray()
            whitened = np.einsum("bkl,blp->bkp", roots, jacobian.reshape(len(used), self.k, -1)).reshape(jacobian.shape)
            gradient = np.einsum("bkl,bl->bk", roots, residuals).ravel() @ whitened - self.precision * theta
            self.solve = _solver(whitened, self.precision)
            if gradient @ step < -0.5 * decrement:  # it overshot, and would swing to and fro
                rate *= 0.7
            step = self.solve(gradient[None])[0]
            if (decrement := step @ gradient) < 0.01:
                break
            theta += rate * step / max(1, np.abs(step).max())
        pearson = distances.sum() / max(np.count_nonzero(self.noise[used] < _UNKNOWN), 1) / self.k
        context = theta[self.n_groups * self.k : 2 * self.n_groups * self.k]
        self.dispersion = max(pearson, np.sqrt(np.mean(context**2)) / _CONTEXT_SD)

    def _linearize(self, theta: np.ndarray) -> np.ndarray:
        """Set the moments of cells' and bags' counts, and return the stated counts less the expected ones."""
        basis, k = self.basis, self.k
        effect, context, intercept = np.split(theta[:-1].reshape(-1, k), [self.n_groups, 2 * self.n_groups])
        shift = self.membership @ (self.composition @ context) / self.degrees[:, None]
        logits = self.logits + theta[-1] * self.spread + intercept + effect[self.strata.groups] + shift
        self.probabilities = probabilities(logits @ basis.T, n_threads=1)
        means = self.probabilities @ basis
        # The covariance of a row's class is also the derivative of its mean by its logits.
        squares = self.probabilities @ (basis[:, :, None] * basis[:, None]).reshape(-1, k * k)
        of_row = squares.reshape(-1, k, k) - means[:, :, None] * means[:, None]
        self.slopes = self.to_cells @ np.einsum("skl,sl->sk", of_row, self.spread)
        self.of_cell = _sum(self.to_cells, of_row)
        self.of_bag = _sum(self.to_bags, self.of_cell)
        self.dispersed = self.of_cell * (1 + (self.sizes - 1) * _CELL_CORRELATION)[:, None, None]
        covariance = _sum(self.to_bags, self.dispersed) + _BAG_SD**2 * self.of_bag @ self.of_bag
        self.inverses = np.linalg.inv(covariance + (0.5 + self.noise)[:, None, None] * np.eye(k))
        shape = len(self.counts), self.n_groups
        self.jacobian = sparse.hstack(
            [
                _blocks(self.of_cell, self.bag, self.group, shape),
                _blocks(self.of_bag[self.bag] * self.shares[:, None, None], self.bag, self.group, shape),
                sparse.csr_array(np.c_[self.of_bag.reshape(-1, k), (self.to_bags @ self.slopes).ravel()]),
            ],
            format="csr",
        )
        return self.counts - self.to_bags @ (self.to_cells @ means)

    def count_variances(self, exact: np.ndarray) -> np.ndarray:
        """The posterior variance of each group's count of each class, once the `exact` bags have been raked."""
        k, groups, shape = self.k, np.arange(self.n_groups), (self.n_groups, len(self.counts))
        # A row of several bags is shared among them, so that cells add up to groups.
        parts = self.to_cells @ (1 / self.degrees) / self.sizes
        to_groups = _indicator(self.group, parts)
        own = self.of_cell * parts[:, None, None]
        # Raking hands each cell a part of its bag's residual: the regression of its counts on the bag's.
        with_bag = self.dispersed + _BAG_SD**2 * self.of_cell @ self.of_bag[self.bag]
        gains = with_bag @ (self.inverses * np.r_[exact, False][:, None, None])[self.bag]
        left = self.dispersed + _BAG_SD**2 * self.of_cell @ self.of_cell - gains @ with_bag.swapaxes(1, 2)

        totals = _sum(to_groups, self.of_cell)
        direct = np.c_[
            _blocks(totals, groups, groups, (self.n_groups,) * 2).toarray(),
            (_blocks(own, self.group, self.bag, shape) @ sparse.kron(self.composition, np.eye(k))).toarray(),
            totals.reshape(-1, k),
            (to_groups @ self.slopes).ravel(),
        ]
        moved = direct - (_blocks(gains * parts[:, None, None], self.group, self.bag, shape) @ self.jacobian).toarray()
        solved = self.solve(moved)
        solved[:, : self.n_groups * k] += _HIDDEN_SD**2 * moved[:, : self.n_groups * k]
        solved = solved.reshape(self.n_groups, k, -1)
        covariances = solved @ moved.reshape(solved.shape).swapaxes(1, 2) + _sum(to_groups, left)
        return np.einsum("ck,gkl,cl->gc", self.basis, covariances, self.basis).clip(0)


def _solver(A: np.ndarray, diagonal: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Multiplication of rows by the inverse of A'A + diag(diagonal); by Woodbury's identity if A is wide."""
    if len(A) >= len(diagonal):
        factor = cho_factor(A.T @ A + np.diag(diagonal))
        return lambda rows: cho_solve(factor, rows.T).T
    scaled = A / diagonal
    factor = cho_factor(scaled @ A.T + np.eye(len(A)))
    return lambda rows: rows / diagonal - cho_solve(factor, scaled @ rows.T).T @ scaled


def _starting_logits(strata: Strata) -> tuple[np.ndarray, float]:
    """Return the model's logits, and the prior standard deviation of the groups' effects on top of them.

    A model that cannot tell a group's rows apart has only the bags to go by, as this regression has. Its
    differences between groups are then removed, so that the bags do not count twice.
    """
    p, means, (_, trust) = strata.probabilities, strata.means(), strata.separation()
    overall = np.average(p, axis=0, weights=strata.sizes)
    logits = np.log(p + 1e-9) - (1 - trust) * (np.log(means + 1e-9) - np.log(overall + 1e-9))[strata.groups]
    return logits, trust * _RESIDUAL_EFFECT_SD + (1 - trust) * _EFFECT_SD


def _indicator(owners: np.ndarray, weights: np.ndarray, count: int = 0) -> sparse.csr_array:
    """The matrix that sums weighted items by their owners."""
    shape = max(count, owners.max() + 1), len(owners)
    return sparse.csr_array((weights, (owners, np.arange(len(owners)))), shape)


def _sum(matrix: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    return (matrix @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


def _blocks(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """The matrix of `shape` square blocks that has `values` at these places."""
    k, order = values.shape[1], np.argsort(rows, kind="stable")
    starts = np.searchsorted(rows[order], np.arange(shape[0] + 1))
    return sparse.bsr_array((values[order], columns[order], starts), (shape[0] * k, shape[1] * k)).tocsr()
