"""The candidate directions, mixed by how well they predict held-out bags."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from llpfast.core.data import Block, Data
from llpfast.core.folds import hold_out
from llpfast.models.default.candidates import CLUSTERS, Candidates
from llpfast.models.default.evidence import Evidence
from llpfast.models.default.modes import two_modes
from llpfast.models.default.scores import Model
from llpfast.models.default.spectrum import Spectrum
from llpfast.models.default.targets import Targets

# The prior precision of a candidate's weight, for scores with the variance of a class indicator.
STIFFNESS = 50.0
# Clear clusters that correlate this well with the mix are the classes, and its other parts are mostly noise.
AGREEMENT = 0.85, 0.92
RIVALS_STIFFNESS = 5.0
# Clusters of fewer rows than about this are noisy themselves, and gain from the mix.
FEW_ROWS = 5000


@dataclass(frozen=True)
class Stack:
    """The mixed direction, with what calibrating it needs."""

    weights: np.ndarray  # (n_features, outputs)
    # A row's own bags add `own * spread(pulls)` to its score, where own = squared X @ gains.
    gains: np.ndarray
    pulls: np.ndarray
    covariance: float  # of a new row's score with its class, summed over outputs
    ceiling: float  # the most that it can plausibly be
    significance: float  # the t statistic of its correlation with held-out shares


@dataclass(frozen=True)
class LeveragedBlock(Block):
    leverage: np.ndarray  # (rows, term candidates): squared X @ gains


def _attach_own(block: Block, gains: np.ndarray) -> Block:
    return LeveragedBlock(block.X, block.members, block.rows, block.X.squared().dot(gains))


def _score(
    block: Block, candidates: np.ndarray, centres: np.ndarray, pulls: np.ndarray, index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The candidates' sums in these bags, and their products over all rows; no row sees its own bags' shares."""
    scores = block.X.dot(candidates.reshape(len(candidates), -1)).reshape(-1, *centres.shape)
    scores -= centres
    if isinstance(block, LeveragedBlock):
        scores[:, -block.leverage.shape[1] :] -= block.leverage[:, :, None] * block.members.spread(pulls)[:, None]
    sums = block.members.membership[:, index].T @ scores.reshape(len(scores), -1)
    return sums.astype(np.float64), np.tensordot(scores, scores, ([0, 2], [0, 2])).astype(np.float64)


def _mix(
    design: np.ndarray, wanted: np.ndarray, correlations: np.ndarray, class_variance: float, separation: float
) -> np.ndarray:
    """Non-negative ridge regression, scaled so that the mixed score has variance one."""

    def solve(stiffness: np.ndarray) -> np.ndarray:
        error = np.mean(wanted**2)
        for _ in range(3):
            penalty = linalg.cholesky(stiffness * STIFFNESS * (error + 1e-12) / class_variance)
            mix = optimize.nnls(np.vstack([design, penalty]), np.append(wanted, np.zeros(len(penalty))))[0]
            error = np.mean((wanted - design @ mix) ** 2)
        # Where nothing predicts held-out bags, the regression remains; calibration will flatten it.
        mix = mix if mix.any() else np.eye(len(mix))[0]
        return mix / np.sqrt(mix @ correlations @ mix)

    agreement = np.interp(correlations[CLUSTERS] @ solve(correlations), AGREEMENT, (0, 1))
    rivals = np.diag(np.arange(len(correlations)) != CLUSTERS)
    return solve(correlations + rivals * RIVALS_STIFFNESS * separation * agreement)


def _hold_out(candidates: Candidates) -> tuple[np.ndarray, np.ndarray]:
    """Each sampled bag's mean scores (bags, candidates, outputs) from its own run, and the rows' covariances."""
    data, targets, sample = candidates.data, candidates.targets, candidates.evidence.sample
    scored = data.map(_attach_own, candidates.gains) if candidates.gains.size else data
    folds, places, means, covariances = targets.folds[sample], [], [], []
    runs = candidates.held_out.tolist()
    for own, (directions, pulls) in hold_out(folds, lambda fold: candidates(runs.index(fold)), "Mixing directions"):
        held = sample[own]
        centres = np.tensordot(candidates.spectrum.mean.astype(directions.dtype), directions, 1)
        sums, products = scored.total(_score, directions, centres, pulls, targets.index[held])
        places.append(held)
        means.append(sums.reshape(-1, *centres.shape) / targets.sizes[held, None, None])
        covariances.append(products * len(held) / len(sample) / data.n_rows)
    return np.concatenate(means)[np.argsort(np.concatenate(places))], np.sum(covariances, axis=0)


def stack(data: Data, spectrum: Spectrum, targets: Targets, evidence: Evidence) -> Stack:
    """Mix the candidates, and measure the mix on the same held-out bags."""
    candidates, sample = Candidates(data, spectrum, targets, evidence), evidence.sample
    means, products = _hold_out(candidates)
    (full, pulls), gains, sizes = candidates(-1), candidates.gains, targets.sizes[sample]
    weights, shares = evidence.information(targets, misfit=1)[sample], candidates.shares[sample]
    units = np.sqrt(products.diagonal()) + 1e-18
    design, wanted = (
        (values - np.average(values, axis=0, weights=weights)).T * np.sqrt(weights) for values in (means, shares)
    )
    design, wanted = design.swapaxes(1, 2).reshape(-1, len(units)) / units, wanted.ravel()
    separation = 0.0
    if shares.shape[1] == 1:
        clusters = Model(full[:, CLUSTERS].astype(np.float64), np.zeros(1))
        separation = two_modes(clusters.score(data, spectrum.mean), spectrum)[0]
        separation *= data.n_rows**2 / (data.n_rows**2 + FEW_ROWS**2)
    class_variance = evidence.row_variance * shares.shape[1]
    mix = _mix(
        design, wanted, products / np.outer(units, units) + 1e-3 * np.eye(len(units)), class_variance, separation
    )
    # Where bags were drawn by class, mean scores rise with shares as scores do with classes. Where they were drawn
    # by features, shares rise with mean scores as classes do with scores. In the other case each overstates.
    predicted = design @ mix
    noise = np.maximum(evidence.noise[targets.sources[sample]] - evidence.row_variance / sizes, 0)
    true_spread = max(wanted @ wanted - shares.shape[1] * weights @ noise, wanted @ wanted / 8) + 1e-30
    covariance = predicted @ wanted / max(max(true_spread, wanted @ wanted / 2) / class_variance, predicted @ predicted)
    explained = max(predicted @ wanted, 0) ** 2 / (predicted @ predicted * (wanted @ wanted) + 1e-300)
    n_bags = weights.sum() ** 2 / (weights @ weights)
    significance = np.sqrt(explained / max(1 - explained, 1e-6) * n_bags * max(shares.shape[1] - 1, 1))
    ceiling = predicted @ wanted / true_spread * class_variance * (1 + 2 / max(significance, 1))
    scales = mix / units
    return Stack(
        np.einsum("fco,c->fo", full, scales),
        gains @ scales[len(mix) - gains.shape[1] :],
        pulls,
        covariance,
        ceiling,
        significance,
    )
