"""The share of a class, from the rows rather than from the stated proportions.

Fits E[bag-mates' score | own score s] = a + b sigmoid(k (s - m)), and returns the mean of that sigmoid over the rows.
The higher a row scores, the likelier its class, and so the higher its bag-mates score. That rise levels off at both
ends, where the class is certain. The mean lies between the two plateaus as the class's share lies between 0 and 1,
and no bias in the stated proportions enters.
"""

import numpy as np
from scipy.special import expit, softmax

from llpfast.core.data import Data
from llpfast.models.default import constants
from llpfast.models.default.evidence import Evidence, mate_weights
from llpfast.models.default.scores import ScoredBlock
from llpfast.models.default.targets import Targets

N_BINS = 40
# The curves tried, for scores of variance one.
SLOPES = np.geomspace(1, 5, 9)
MIDPOINTS = np.linspace(-2.5, 2.5, 126)


def sum_of_squares(block: ScoredBlock) -> np.ndarray:
    return np.square(block.scores).sum()


def _mate_sums(block: ScoredBlock, unit: float) -> np.ndarray:
    return block.members.sum(np.tanh(block.scores[:, 0] / unit))


def _bins(block: ScoredBlock, unit: float, by_bag: np.ndarray) -> np.ndarray:
    scores = block.scores[:, 0] / unit
    weights, sums, own = block.members.spread(by_bag).T
    bins = np.minimum(expit(1.7 * scores) * N_BINS, N_BINS - 1).astype(np.intp)
    return np.stack([np.bincount(bins, v, N_BINS) for v in (None, scores, weights, sums - own * np.tanh(scores))])


def estimate_prevalence(
    scored: Data, n_rows: int, targets: Targets, evidence: Evidence, stated: np.ndarray, suspicion: float = 0.0
) -> np.ndarray:
    """The posterior share of the second of two classes, given centred scores and the share that the bags state.

    Bag-mates who are alike in more than class can put the estimate anywhere. So its error's variance grows by
    `suspicion` times the square of its distance from `stated`, and a wild estimate moves the share little.
    """
    unit = np.sqrt(scored.total(sum_of_squares) / n_rows)
    mates = np.maximum(targets.sizes - 1, 1)
    weights = targets.weights * mate_weights(targets.sizes)
    errors = (
        constants.PREVALENCE_ERROR**2
        + (constants.PREVALENCE_ERROR_PER_LIKENESS * evidence.likeness[targets.sources]) ** 2
    )
    if len(stated) > 1 or not unit or not weights.any():
        return stated
    weights *= errors[weights > 0].min() / errors
    sums = scored.total(_mate_sums, unit)[targets.index]
    variance = float(np.cov(sums / targets.sizes, aweights=weights * targets.sizes, bias=True))
    by_bag = targets.scatter(np.column_stack([weights, weights * sums / mates, weights / mates]))
    bins = scored.total(_bins, unit, by_bag)
    counts, scores, mass, mate_scores = bins[:, bins[2] > 0]
    if len(mass) < N_BINS / 2 or variance < 1e-12:
        return stated
    mate_scores = mate_scores / mass - mate_scores.sum() / mass.sum()
    curves = expit(SLOPES[:, None, None] * (scores / counts - MIDPOINTS[:, None])).reshape(-1, len(mass))
    shares = curves @ counts / counts.sum()
    curves -= (curves @ mass / mass.sum())[:, None]
    misfits = (
        mass @ mate_scores**2 - np.maximum(curves @ (mass * mate_scores), 0) ** 2 / (curves**2 @ mass)
    ) / variance
    # Where no curve fits to within sampling error, the error is taken to be that much larger.
    misfits /= max(misfits.min() / len(mass), 1)
    doubt = evidence.doubt(targets)
    spread = doubt + np.average(errors, weights=weights * targets.sizes)
    distance = softmax(-(misfits + (shares - stated) ** 2 / spread) / 2) @ shares - stated
    return stated + doubt / (spread + suspicion * distance**2) * distance
