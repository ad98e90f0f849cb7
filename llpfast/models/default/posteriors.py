"""What a model and the bags together say of each row's class."""

from dataclasses import replace

import numpy as np

from llpfast.core.data import Block, Data
from llpfast.models.default.link import probabilities
from llpfast.models.default.spectrum import Spectrum
from llpfast.models.default.targets import Targets

N_STEPS = 8
# Newton steps are shortened, since overlapping bags and rival classes all move at once.
DAMPING = 0.7
# A term's lean is judged as if it had occurred in this many more rows, of no class in particular.
SMOOTHING = 3


def _shifted(block: Block, offsets: np.ndarray, used: np.ndarray) -> np.ndarray:
    n_bags = np.maximum(block.members.spread(used), 1)
    return probabilities(block.attached + block.members.spread(offsets) / n_bags[:, None])


def _shifted_sums(block: Block, offsets: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    found = _shifted(block, offsets, used)
    return block.members.sum(found), block.members.sum(found * (1 - found))


def _attach_shifted(block: Block, offsets: np.ndarray, used: np.ndarray) -> Block:
    return replace(block, attached=_shifted(block, offsets, used))


def attach_posteriors(scored: Data, targets: Targets, errors: np.ndarray) -> Data:
    """Shift each bag's scores toward its shares, as far as the variances of their `errors` allow."""
    sizes, offsets = targets.sizes[:, None], np.zeros_like(targets.shares)
    slack, used = sizes**2 * errors[:, None] + 0.02, targets.scatter(np.ones(len(sizes)))
    for _ in range(N_STEPS):
        sums, slopes = (total[targets.index] for total in scored.total(_shifted_sums, targets.scatter(offsets), used))
        offsets += DAMPING * np.clip((sizes * targets.shares - sums - slack * offsets) / (slopes + slack), -2, 2)
    return scored.map(_attach_shifted, targets.scatter(offsets), used)


def _class_sums(block: Block) -> tuple[np.ndarray, np.ndarray]:
    return block.attached.sum(axis=0), block.X.tdot(block.attached)


def leanings(labelled: Data, spectrum: Spectrum) -> np.ndarray:
    """How far each scaled column leans toward each output; for a term, about its naive Bayes log-ratio."""
    mass, sums = labelled.total(_class_sums)
    covariance = (sums - np.outer(spectrum.mean, mass)) * spectrum.scale[:, None] / labelled.n_rows
    typical_value = spectrum.variance.sum() / spectrum.level.sum()
    return covariance / (spectrum.level + SMOOTHING * typical_value / labelled.n_rows)[:, None]
