"""What a model and the bags together say of each row's class."""

import numpy as np

from llpfast.core.data import Block, Data
from llpfast.loss.link import by_class, outputs, probabilities
from llpfast.loss.passes import LabelledBlock
from llpfast.models.default import constants
from llpfast.models.default.columns import Columns
from llpfast.models.default.scores import ScoredBlock
from llpfast.models.default.spectrum import Spectrum
from llpfast.models.default.targets import Targets

NEWTON_STEPS = 8
# Newton steps are shortened, since overlapping bags and rival classes all move at once.
DAMPING = 0.7


def _shifted(block: ScoredBlock, shifts: np.ndarray, used: np.ndarray) -> np.ndarray:
    n_bags = np.maximum(block.members.spread(used), 1)
    return outputs(probabilities(block.scores + block.members.spread(shifts) / n_bags[:, None]))


def _shifted_sums(block: ScoredBlock, shifts: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    found = _shifted(block, shifts, used)
    return block.members.sum(found), block.members.sum(found * (1 - found))


def _label(block: ScoredBlock, shifts: np.ndarray, used: np.ndarray, weight: float, own: float) -> Block:
    offset = None if block.offset is None else own * block.offset
    if not weight:
        return Block(block.X, block.members, block.rows, offset=offset)
    return LabelledBlock(
        block.X, block.members, block.rows, weight * by_class(_shifted(block, shifts, used)), offset=offset
    )


def _class_sums(block: ScoredBlock, shifts: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    posteriors = _shifted(block, shifts, used)
    return posteriors.sum(axis=0), block.X.tdot(posteriors)


def log_count_ratios(columns: Columns, mass: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Each scaled column's, to first order, from the totals of the posteriors p and of X' p."""
    covariance = (sums - np.outer(columns.mean, mass)) * columns.scale[:, None] / columns.n_rows
    typical_value = columns.variance.sum() / columns.level.sum()
    return covariance / (columns.level + constants.SMOOTHING * typical_value / columns.n_rows)[:, None]


def soft_labels(
    scored: Data, spectrum: Spectrum, targets: Targets, errors: np.ndarray, weight: float, own: float
) -> tuple[Data, np.ndarray]:
    """The rows labelled with their posteriors, and each scaled column's log-count ratio under those labels.

    Each bag's scores are shifted toward its shares, as far as the variances of their `errors` allow.
    """
    sizes, shifts = targets.sizes[:, None], np.zeros_like(targets.shares)
    slack, used = sizes**2 * errors[:, None] + 0.02, targets.scatter(np.ones(len(sizes)))
    for _ in range(NEWTON_STEPS):
        sums, slopes = (total[targets.index] for total in scored.total(_shifted_sums, targets.scatter(shifts), used))
        shifts += DAMPING * np.clip((sizes * targets.shares - sums - slack * shifts) / (slopes + slack), -2, 2)
    mass, sums = scored.total(_class_sums, targets.scatter(shifts), used)
    return scored.map(_label, targets.scatter(shifts), used, weight, own), log_count_ratios(spectrum, mass, sums)
