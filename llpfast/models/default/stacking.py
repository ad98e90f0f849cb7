"""The candidates, mixed by how well they predict held-out bags; and what those bags say of the mix."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, optimize

from llpfast.core.data import Block, Data
from llpfast.core.folds import hold_out
from llpfast.models.default import constants
from llpfast.models.default.candidates import CLUSTERS, Candidates
from llpfast.models.default.constants import belief, enough, ramp
from llpfast.models.default.evidence import Evidence
from llpfast.models.default.modes import two_modes
from llpfast.models.default.scores import Model, leave_out
from llpfast.models.default.spectrum import Spectrum
from llpfast.models.default.targets import Targets

N_FOLDS = 5


@dataclass(frozen=True)
class Mix:
    """The candidates' weights in a score of variance one, and that score's record on held-out bags."""

    weights: np.ndarray
    covariance: float  # of a new row's score with its class, summed over outputs
    ceiling: float  # the most that it can plausibly be
    t: float  # its correlation with held-out shares, in standard errors on Fisher's scale
    agreement: float  # its correlation with the clusters' score
    between: float  # the part of its variance that lies between bags

    @property
    def trust(self) -> float:
        """Rises from 0 to 1 as t passes what chance gives."""
        return belief(self.t, constants.CHANCE_T)

    def apply(self, candidates: Candidates, directions: np.ndarray, residuals: np.ndarray) -> tuple[Data, Model]:
        """The mix of one run's candidates, and the data with its `leave_out` offsets."""
        gains = candidates.recall @ self.weights[-candidates.gains.shape[1] :]
        model = Model(np.einsum("fco,c->fo", directions, self.weights), own=1.0)
        return leave_out(candidates.data, gains, residuals), model


@dataclass(frozen=True)
class LeveragedBlock(Block):
    leverage: np.ndarray  # (rows, term candidates): squared X @ gains


def _with_leverage(block: Block, gains: np.ndarray) -> Block:
    return LeveragedBlock(block.X, block.members, block.rows, block.X.squared().dot(gains))


def _score(
    block: LeveragedBlock, candidates: np.ndarray, centres: np.ndarray, residuals: np.ndarray, index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The candidates' sums in these bags, and their products over all rows; no row sees its own bags' shares."""
    scores = block.X.dot(candidates.reshape(len(candidates), -1)).reshape(-1, *centres.shape)
    scores -= centres
    scores[:, -block.leverage.shape[1] :] -= block.leverage[:, :, None] * block.members.spread(residuals)[:, None]
    sums = block.members.membership[:, index].T @ scores.reshape(len(scores), centres.size)
    return sums.astype(np.float64), np.tensordot(scores, scores, ([0, 2], [0, 2])).astype(np.float64)


def _held_out_means(candidates: Candidates, folds: np.ndarray, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sampled bag's mean scores (bags, candidates, outputs) from its own fold's run, and the rows' covariances."""
    leveraged, targets, spectrum = (
        candidates.data.map(_with_leverage, candidates.recall),
        candidates.targets,
        candidates.spectrum,
    )
    places, means, covariances = [], [], []
    for own, (directions, residuals) in hold_out(folds[sample], candidates, "Mixing directions"):
        centres, held = np.tensordot(spectrum.mean.astype(directions.dtype), directions, 1), sample[own]
        sums, products = leveraged.total(_score, directions, centres, residuals, targets.index[held])
        places.append(held)
        means.append(sums.reshape(-1, *centres.shape) / targets.sizes[held, None, None])
        covariances.append(products * len(held) / len(sample) / spectrum.n_rows)
    return np.concatenate(means)[np.argsort(np.concatenate(places))], np.sum(covariances, axis=0)


def nonnegative_ridge(
    design: np.ndarray, wanted: np.ndarray, penalty: np.ndarray, centre: np.ndarray | float = 0.0
) -> np.ndarray:
    """The m >= 0 that minimises |wanted - design m|^2 / s^2 + d' penalty d.

    d is m - `centre`, and s^2 is the fit's own mean squared error.
    """
    error = np.mean(wanted**2)
    for _ in range(3):
        root = linalg.cholesky(penalty * (error + 1e-12))
        mix = optimize.nnls(np.vstack([design, root]), np.append(wanted, (root * centre).sum(axis=1)))[0]
        error = np.mean((wanted - design @ mix) ** 2)
    return mix


def stack(
    data: Data,
    projected: Data,
    spectrum: Spectrum,
    targets: Targets,
    evidence: Evidence,
    propose: Callable[..., Candidates] = Candidates,
) -> tuple[Mix, Data, Model]:
    """The mix, and what `Mix.apply` gives for all the bags. Under five bags, none is held out."""
    sample, tested = evidence.sample, len(targets.index) >= N_FOLDS
    folds = targets.deal(N_FOLDS if tested else 1)
    runs = folds != np.array([*range(N_FOLDS * tested), -1])[:, None]
    candidates = propose(data, projected, spectrum, targets, evidence, runs)
    (means, products), (full, residuals) = _held_out_means(candidates, folds, sample), candidates(-1)
    weights, shares = evidence.information(targets, misfit=1)[sample], candidates.shares[sample]
    units = np.sqrt(products.diagonal()) + 1e-18
    design, wanted = (
        (values - np.average(values, axis=0, weights=weights)).T * np.sqrt(weights) for values in (means, shares)
    )
    design, wanted = design.swapaxes(1, 2).reshape(-1, len(units)) / units, wanted.ravel()
    correlations = products / np.outer(units, units) + 1e-3 * np.eye(len(units))
    class_variance, others = evidence.row_variance * shares.shape[1], 1.0 * (np.arange(len(units)) != CLUSTERS)

    def fit(rivals: float) -> np.ndarray:
        penalty = (correlations + rivals * np.diag(others)) * constants.MIX_PRECISION / class_variance
        mix = nonnegative_ridge(design, wanted, penalty, candidates.expected * np.sqrt(class_variance))
        mix = mix if mix.any() else others  # nothing predicts held-out bags; calibration will flatten it
        return mix / np.sqrt(mix @ correlations @ mix)

    mix = fit(0)
    agreement = correlations[CLUSTERS] @ mix
    if shares.shape[1] == 1:
        # Clear clusters that agree with the mix are the classes, and its other parts are mostly noise.
        clear = two_modes(Model(full[:, CLUSTERS].astype(np.float64)).score(data, spectrum.mean), spectrum)[0]
        mix = fit(constants.RIVALS_PRECISION * clear * enough(spectrum.n_rows) * ramp(agreement, constants.AGREEMENT))
    # Where bags were drawn by class, mean scores rise with shares as scores do with classes. Where they were drawn
    # by features, shares rise with mean scores as classes do with scores. In the other case each overstates.
    predicted, spread = design @ mix, wanted @ wanted + 1e-30
    noise = evidence.noise[targets.sources[sample]] - evidence.row_variance / targets.sizes[sample]
    true_spread = max(spread - shares.shape[1] * weights @ np.maximum(noise, 0), spread / 8)
    product = max(predicted @ wanted, 0)
    covariance = product / max(max(true_spread, spread / 2) / class_variance, predicted @ predicted)
    correlation = min(product / np.sqrt(predicted @ predicted * spread + 1e-300), 0.9999)
    n_bags = weights.sum() ** 2 / (weights @ weights)
    t = np.arctanh(correlation) * np.sqrt(max(n_bags - 3, 1) * max(shares.shape[1] - 1, 1))
    ceiling = product / true_spread * class_variance * (1 + 2 / max(t, 1))
    found = Mix(mix / units, covariance, ceiling, t, agreement, min(predicted @ predicted / weights.sum(), 1))
    # A mix that chance could have chosen gives way to the prior's. It would carry that chance into `validate` too.
    prior = np.asarray(candidates.expected) if np.any(candidates.expected) else others
    mix = found.trust * mix + (1 - found.trust) * prior / np.sqrt(prior @ correlations @ prior)
    found = replace(found, weights=mix / np.sqrt(mix @ correlations @ mix) / units)
    return found, *found.apply(candidates, full, residuals)
