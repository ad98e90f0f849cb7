"""How the columns' means vary between bags: which columns merely name bags, and which groups follow the shares."""

import numpy as np

from llpfast.core.data import Block, Data
from llpfast.models.default import constants
from llpfast.models.default.columns import BATCH, Columns
from llpfast.models.default.targets import Targets

# The bags are pooled into this many sets, which bounds the passes over the rows.
N_SETS = 3 * BATCH


def column_sums(block: Block, by_member: np.ndarray) -> np.ndarray:
    """X' M v, for M the membership and v some values for one member of each bag."""
    return block.X.tdot(block.members.spread(by_member))


def _set_sums(block: Block, sets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    by_member = np.zeros((len(sets), BATCH), weights.dtype)
    inside = np.flatnonzero((sets >= 0) & (sets < BATCH))
    by_member[inside, sets[inside]] = weights[inside]
    return column_sums(block, by_member)


def measure_dispersion(data: Data, columns: Columns, targets: Targets) -> tuple[np.ndarray, np.ndarray]:
    """Each column's overdispersion, and each group's weight.

    With u_b = sqrt(n_b) (bag mean - overall mean), overdispersion is mean_b(u_b^2) / variance, and at least 1. A
    group's alignment is |sum_b r_b u_b|^2 over its columns, for r the standardised shares at unit length. Shares that
    say nothing would align as any one u_b does, which gives each group a t statistic.
    """
    sets, roots = targets.deal(N_SETS), np.sqrt(targets.weights / targets.sizes)
    lengths, masses = np.bincount(sets, targets.sizes * roots, N_SETS), np.bincount(sets, targets.weights, N_SETS)
    n_groups, n_sets = len(columns.names), np.count_nonzero(masses)
    dtype = columns.dtype
    mean, scale = columns.mean.astype(dtype), columns.scale.astype(dtype)
    by_group = (columns.groups == np.arange(n_groups)[:, None]).astype(dtype)
    squares, centre, norms = np.zeros(data.n_features), np.zeros(data.n_features), []
    for first in range(0, n_sets, BATCH):
        part = lengths[first : first + BATCH].astype(dtype)
        sums = data.total(_set_sums, targets.scatter(sets - first), targets.scatter(roots.astype(dtype)))
        sums -= mean[:, None] * part
        sums *= scale[:, None]
        centre += sums @ part
        np.square(sums, out=sums)
        squares += np.einsum("ij->i", sums)
        norms.append(by_group @ sums)
    spread = (squares - centre**2 / (lengths @ lengths)) / masses.sum()
    overdispersion = np.maximum(spread / np.maximum(columns.variance, 1e-30), 1)

    null = np.hstack(norms)[:, :n_sets] / masses[:n_sets]
    weights = targets.weights * targets.sizes
    means = np.stack([np.bincount(targets.sources, weights * share) for share in targets.shares.T], axis=1)
    deviations = targets.shares - means[targets.sources] / np.bincount(targets.sources, weights)[targets.sources, None]
    covariance = data.total(column_sums, targets.scatter(deviations * targets.weights[:, None]))
    alignment = by_group @ np.square(covariance * columns.scale[:, None]).sum(axis=1)
    alignment /= (weights @ deviations**2).sum() + 1e-300
    t = np.maximum(alignment - null.mean(axis=1), 0) / (null.std(axis=1) + null.mean(axis=1) / n_sets + 1e-30)
    t = constants.GROUP_T + t * np.sqrt(max(deviations.shape[1] - 1, 1))
    return overdispersion, t / t.max()
