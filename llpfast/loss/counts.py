"""The term for exact counts: minus the log-probability that k of a small bag's n rows are of the second class.

The count's generating function is G(t) = prod_i (1 - p_i + p_i t), so log G adds up over blocks of rows. With t_r the
R > n roots of unity, P(k) = sum_r G(t_r) t_r^-k / R.
"""

from typing import Any, NamedTuple

import numpy as np

from llpfast.core.kernels import kernels
from llpfast.core.members import Members

MAX_SIZE = 12
# Well above the transform's rounding; it also caps the harm of a wrong count.
FLOOR = 1e-9


def countable(bags: Any) -> np.ndarray:
    """Which bags are small and of two classes, and state a whole count of their rows up to rounding."""
    counts = bags.proportions[:, -1] * bags.sizes
    whole = np.abs(counts - counts.round()) <= 0.005 * bags.sizes
    exact = True if bags.lower is None else (bags.lower == bags.upper).all(axis=1)
    return whole & exact & (bags.sizes > 1) & (bags.sizes <= MAX_SIZE) & (bags.proportions.shape[1] == 2)


class Transform(NamedTuple):
    """The part of the term that blocks need."""

    places: np.ndarray  # of each bag among the counted ones, or -1
    roots: np.ndarray

    def logs(self, members: Members, p: np.ndarray, n_threads: int) -> np.ndarray:
        """log G(t_r), of shape (roots, counted bags), over these rows."""
        products = np.ones((len(self.roots), self.places.max() + 1), complex)
        kernels.count_products(p, members.row_starts, members.row_bags, *self, products, n_threads)
        return np.log(np.abs(products)) + 1j * np.angle(products)

    def gradient(self, members: Members, p: np.ndarray, slopes: np.ndarray, n_threads: int) -> np.ndarray:
        """The gradient in these rows' scores, from that in `logs`."""
        out = np.empty(len(p))
        kernels.count_gradient(p, members.row_starts, members.row_bags, *self, slopes, out, n_threads)
        return out


class Counts:
    def __init__(self, bags: Any, chosen: np.ndarray) -> None:
        sizes, self.weights = bags.sizes[chosen], bags.weights[chosen]
        # An odd R leaves out t = -1, where a factor can vanish. Half the roots are the others' conjugates.
        self.n_roots = int(sizes.max() + 1) | 1
        roots = np.exp(2j * np.pi * np.arange(1, self.n_roots // 2 + 1) / self.n_roots)
        self.transform = Transform(np.where(chosen, np.cumsum(chosen) - 1, -1).astype(np.int32), roots)
        self.phases = roots[:, None] ** -np.round(sizes * bags.proportions[chosen, 1])

    def __call__(self, logs: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss and its gradient in `logs`."""
        terms = 2 * np.exp(logs) * self.phases / self.n_roots
        likelihoods = 1 / self.n_roots + terms.real.sum(axis=0) + FLOOR
        return -self.weights @ np.log(likelihoods), terms * -(self.weights / likelihoods)
