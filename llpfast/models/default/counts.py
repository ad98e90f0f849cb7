"""The exact likelihood of a small bag's count of the second class.

The count's characteristic function is a product over the bag's rows. Its logarithm is therefore a sum, which adds up
over blocks of rows, and a discrete Fourier transform turns it into the count's probability.
"""

from collections.abc import Callable

import numpy as np

from llpfast.core.data import Block
from llpfast.core.threads import map_ranges, resolve_threads
from llpfast.models.default.targets import Targets

MAX_SIZE = 12
# Well above the transform's rounding; it also caps the harm of a wrong count.
FLOOR = 1e-9


def _factors(found: np.ndarray, root: complex) -> np.ndarray:
    return 1 + found * (root - 1)


def _for_roots(function: Callable[[int], np.ndarray], block: Block, n_roots: int) -> list[np.ndarray]:
    n_threads = resolve_threads(block.X.n_threads, 8 * n_roots * block.X.shape[0])
    return map_ranges(lambda column, _: function(column), n_roots, n_roots, n_threads)


def log_products(block: Block, found: np.ndarray, roots: np.ndarray, index: np.ndarray) -> np.ndarray:
    """The logarithm of these bags' characteristic function at each root, as far as these rows go."""

    def logs(column: int) -> np.ndarray:
        factors = _factors(found, roots[column])
        return block.members.sum(np.log(np.abs(factors)))[index] + 1j * block.members.sum(np.angle(factors))[index]

    return np.array(_for_roots(logs, block, len(roots)), complex).reshape(len(roots), len(index)).T


def row_slopes(block: Block, found: np.ndarray, roots: np.ndarray, index: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The loss's derivative in each row's probability, from those in `log_products`."""

    def part(column: int) -> np.ndarray:
        by_bag = np.zeros(block.members.n_bags, complex)
        by_bag[index] = slopes[:, column] * (roots[column] - 1)
        return (block.members.spread(by_bag) / _factors(found, roots[column])).real.copy()

    return sum(_for_roots(part, block, len(roots)), np.zeros(len(found)))


class CountLoss:
    """Minus the log-probability of the counts of the bags that are small, exact and of two classes."""

    def __init__(self, targets: Targets, exact: np.ndarray) -> None:
        self.chosen = exact & (targets.sizes > 1) & (targets.sizes <= MAX_SIZE) & (targets.shares.shape[1] == 1)
        self.index, self.weights = targets.index[self.chosen], targets.weights[self.chosen]
        sizes = targets.sizes[self.chosen]
        # An odd number of roots of unity leaves out -1, where a factor can vanish. Half are the others' conjugates.
        self.n_roots = int(sizes.max(initial=0) + 1) | 1
        self.roots = np.exp(2j * np.pi * np.arange(1, self.n_roots // 2 + 1) / self.n_roots)
        self.phases = self.roots ** -np.round(sizes * targets.shares[self.chosen, 0])[:, None]

    def __call__(self, logs: np.ndarray) -> tuple[float, np.ndarray]:
        terms = 2 * np.exp(logs) * self.phases / self.n_roots
        likelihoods = 1 / self.n_roots + terms.real.sum(axis=1) + FLOOR
        return -self.weights @ np.log(likelihoods), terms * -(self.weights / likelihoods)[:, None]
