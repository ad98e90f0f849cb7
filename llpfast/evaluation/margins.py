"""What bags' own counts imply about their rows, whatever the model."""

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import ndtr

from llpfast.bags import Bags


def exact_bags(bags: Bags) -> np.ndarray:
    """Mark the bags whose proportions were counted on these very rows.

    A source qualifies if its shares are whole counts of its bags' rows; or, if they were rounded, much nearer to
    whole counts than chance allows.
    """
    counts = bags.proportions * bags.sizes[:, None]
    gaps = np.abs(counts - counts.round()).max(axis=1)
    candidates = bags.is_whole & (True if bags.upper is None else (bags.upper == bags.lower).all(axis=1))
    exact = np.zeros(bags.n_bags, bool)
    for source in np.unique(bags.sources[candidates]):
        own = candidates & (bags.sources == source)
        # By chance a gap is at least uniform on [0, 1/2], of mean 1/4 and variance 1/48.
        chance = ndtr((gaps[own].mean() - 0.25) * np.sqrt(48 * own.sum()))
        rounded = chance < 1e-4 and gaps[own].mean() < 0.15 and (gaps / bags.sizes)[own].max() < 0.0051
        exact[own] = rounded or gaps[own].max() < 1e-3
    return exact


def count_limits(bags: Bags) -> tuple[np.ndarray, np.ndarray]:
    """Return the fewest and the most rows of each class that each bag can hold, given its proportions."""
    low, high = (bags.proportions if end is None else end for end in (bags.lower, bags.upper))
    return np.floor(low * bags.sizes[:, None] + 1e-3), np.ceil(high * bags.sizes[:, None] - 1e-3)


def count_bounds(bags: Bags, groups: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the fewest and the most rows of each group that can be in each class (Duncan and Davis, 1953).

    Of a group's n rows in a bag of N with c in the class, between n + c - N and min(n, c) are in it. A row of several
    bags counts in its smallest, and a row of none may be in any class.
    """
    fewest, most = count_limits(bags)
    by_size, starts = np.argsort(bags.sizes, kind="stable"), bags.membership.indptr
    bagged = np.diff(starts) > 0
    ranks = np.argsort(by_size)[bags.membership.indices]
    homes = by_size[np.minimum.reduceat(ranks, starts[:-1][bagged])] if bagged.any() else ranks
    cells = sparse.coo_array((np.ones(len(homes)), (groups[bagged], homes)), (n_groups, bags.n_bags)).tocsr().tocoo()
    lower, upper = np.zeros((2, n_groups, len(bags.classes)))
    np.add.at(lower, cells.row, (cells.data[:, None] + (fewest - bags.sizes[:, None])[cells.col]).clip(0))
    np.add.at(upper, cells.row, np.minimum(cells.data[:, None], most[cells.col]))
    return lower, upper + np.bincount(groups[~bagged], minlength=n_groups)[:, None]


def rake(probabilities: np.ndarray, sizes: np.ndarray, membership: sparse.csr_array, counts: np.ndarray) -> np.ndarray:
    """Scale the class odds in each bag until its rows' probabilities add up to its `counts`.

    Each row of `probabilities` stands for `sizes` rows. The result is the nearest in Kullback-Leibler divergence
    (Deming and Stephan, 1940). The dual problem is solved, so that bags may overlap.
    """
    if not len(counts):
        return probabilities
    by_bag = membership.T.tocsr()
    variances = by_bag @ (sizes[:, None] * probabilities * (1 - probabilities))
    units = 1 / np.sqrt(variances + 0.1)
    # A class that a bag lacks would need an infinite shift.
    logs = np.log(probabilities + 1e-12) - 50 * (membership @ (counts < 1e-3))

    def tilted(shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits = np.asfortranarray(logs + membership @ (units * shifts.reshape(counts.shape)))  # for short rows' sums
        top = logits.max(axis=1, keepdims=True)
        odds = np.exp(logits - top)
        totals = odds.sum(axis=1, keepdims=True)
        return odds / totals, (top + np.log(totals))[:, 0]

    def dual(shifts: np.ndarray) -> tuple[float, np.ndarray]:
        q, normalizers = tilted(shifts)
        gradient = units * (by_bag @ (sizes[:, None] * q) - counts)
        return sizes @ normalizers - (units * counts).ravel() @ shifts, gradient.ravel()

    options = {"maxiter": 300, "gtol": 1e-4, "ftol": 0}
    return tilted(minimize(dual, np.zeros(counts.size), jac=True, method="L-BFGS-B", options=options).x)[0]
