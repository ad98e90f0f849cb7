"""Several cheap estimates of the classes' direction, mixed by how well they predict held-out bags."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, optimize

from llpfast.core.data import Block, Data
from llpfast.models.stages.clusters import find_clusters
from llpfast.models.stages.evidence import Evidence
from llpfast.models.stages.link import Model
from llpfast.models.stages.modes import two_modes
from llpfast.models.stages.plateaus import share_from_plateaus
from llpfast.models.stages.spectrum import BATCH, Spectrum
from llpfast.models.stages.targets import FEW_BAGS, N_FOLDS, Targets

# Overdispersion is measured on this many groups of bags.
N_GROUPS = 48
# Each term's covariance with the shares, divided by these powers of its variance and of its overdispersion.
TERM_POWERS = ((0, 1), (0.5, 0.5), (1, 0.5))
# The prior precision of a candidate's weight, for scores with the variance of a class indicator.
STIFFNESS = 50.0
CLUSTERS = 1  # their place among the candidates
# Clear clusters that correlate this well with the mix are the classes, and its other parts are mostly noise.
AGREEMENT = 0.85, 0.92
RIVALS_STIFFNESS = 5.0


@dataclass(frozen=True)
class Stack:
    """The mixed direction, with what calibrating it needs."""

    weights: np.ndarray  # (n_features, outputs)
    # A row's own bags add `own * spread(pulls)` to its score, where own = squared X @ gains.
    gains: np.ndarray
    pulls: np.ndarray
    covariance: float  # of a new row's score with its class, summed over outputs
    significance: float  # the t statistic of its correlation with held-out shares


def _group_sums(block: Block, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    members = np.zeros((len(groups), BATCH), np.float32)
    inside = np.flatnonzero((groups >= 0) & (groups < BATCH))
    members[inside, groups[inside]] = weights[inside]
    return block.X.tdot(block.members.spread(members))


def _overdispersion(data: Data, spectrum: Spectrum, targets: Targets) -> np.ndarray:
    """How much more each column's bag means vary than sampling allows. Such a column names bags, not classes."""
    order = np.argsort(targets.draws, kind="stable")
    groups = np.argsort(order) % N_GROUPS if len(order) <= FEW_BAGS else (targets.draws * N_GROUPS).astype(int)
    roots = 1 / np.sqrt(targets.sizes)
    lengths, counts = np.bincount(groups, targets.sizes * roots, N_GROUPS), np.bincount(groups, minlength=N_GROUPS)
    mean, centre, squares = spectrum.mean.astype(np.float32), np.zeros(data.n_features), np.zeros(data.n_features)
    for first in range(0, N_GROUPS, BATCH):
        part = lengths[first : first + BATCH].astype(np.float32)
        sums = data.total(_group_sums, targets.scatter(groups - first), targets.scatter(roots))
        sums -= mean[:, None] * part
        squares += np.einsum("ij,ij->i", sums, sums)
        centre += sums @ part
    spread = (squares - centre**2 / (lengths @ lengths)) * spectrum.scale**2 / counts.sum()
    return np.maximum(spread / np.maximum(spectrum.variance, 1e-30), 1)


def _pull(block: Block, pulls: np.ndarray) -> np.ndarray:
    return block.X.tdot(block.members.spread(pulls))


def _attach_own(block: Block, gains: np.ndarray) -> Block:
    return replace(block, attached=block.X.squared().dot(gains))


def _score(
    block: Block, candidates: np.ndarray, centres: np.ndarray, pulls: np.ndarray, index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The candidates' sums in these bags, and their products over all rows; no row sees its own bags' shares."""
    scores = block.X.dot(candidates.reshape(len(candidates), -1)).reshape(-1, *centres.shape)
    scores -= centres
    if block.attached is not None:
        scores[:, -block.attached.shape[1] :] -= block.attached[:, :, None] * block.members.spread(pulls)[:, None]
    sums = block.members.membership[:, index].T @ scores.reshape(len(scores), -1)
    return sums.astype(np.float64), np.tensordot(scores, scores, ([0, 2], [0, 2])).astype(np.float64)


def _term_gains(data: Data, spectrum: Spectrum, targets: Targets) -> np.ndarray:
    """For each candidate that wide data adds, the factors from the terms' covariances to their weights."""
    if spectrum.is_table:
        return np.zeros((data.n_features, 0), np.float32)
    variance, overdispersion = (
        spectrum.variance + spectrum.variance.mean() / 100,
        _overdispersion(data, spectrum, targets),
    )
    gains = np.column_stack([variance**-a * overdispersion**-b for a, b in TERM_POWERS])
    return (gains * spectrum.scale[:, None] ** 2 / np.sqrt(spectrum.variance**2 @ gains**2)).astype(np.float32)


class _Candidates:
    """The candidate directions of each run. The last run uses every bag; each other one holds a fold out."""

    def __init__(self, data: Data, spectrum: Spectrum, targets: Targets, evidence: Evidence) -> None:
        self.data, self.spectrum, self.targets, self.evidence = data, spectrum, targets, evidence
        self.information = evidence.information(targets, 1)
        # Noise in a share only scales the covariance that its bag shows, so here a large noisy bag stays large.
        reliability, likeness = evidence.reliability[targets.sources], evidence.likeness[targets.sources]
        self.weights = targets.weights * reliability / (1 / targets.sizes + likeness)
        self.shares = targets.shares - evidence.biases[targets.sources]
        self.gains = _term_gains(data, spectrum, targets)
        folds = targets.folds
        self.held_out = np.unique(folds[evidence.sample])
        self.runs = [(folds != fold) | (len(self.held_out) == 1) for fold in [*self.held_out, N_FOLDS]]
        k = len(spectrum.eigenvalues)
        self.regressions = np.array([evidence.coefficients(used[evidence.sample])[:k] for used in self.runs])
        scored = Model(spectrum.weights(self.regressions[-1]), np.zeros(1)).attach(data, spectrum.mean)
        overall = share_from_plateaus(scored, targets, evidence, evidence.overall(targets)[0])
        self.clusters = find_clusters(data, spectrum, self.regressions, overall)

    def __call__(self, run: int) -> tuple[np.ndarray, np.ndarray]:
        """Directions (n_features, candidates, outputs), and how each bag's members pulled on the terms."""
        spectrum, weights = self.spectrum, self.weights * self.runs[run]
        pulls = (self.shares - np.average(self.shares, axis=0, weights=weights)) * weights[:, None]
        pulls /= self.weights.sum()
        leading = spectrum.eigenvalues[:, None] / spectrum.eigenvalues[0]
        inside = [
            self.regressions[run],
            self.clusters[run],
            leading * (self.evidence.means.T @ pulls[self.evidence.sample]),
        ]
        pulls = self.targets.scatter(pulls / self.targets.sizes[:, None])
        out = np.empty((len(self.gains), len(inside) + self.gains.shape[1], pulls.shape[1]), spectrum.vectors.dtype)
        for place, coordinates in enumerate(inside):
            out[:, place] = spectrum.weights(coordinates)
        if self.gains.size:
            out[:, len(inside) :] = self.gains[:, :, None] * self.data.total(_pull, pulls)[:, None]
        return out, pulls


def _mix(
    design: np.ndarray, wanted: np.ndarray, correlations: np.ndarray, class_variance: float, clarity: float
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
    return solve(correlations + rivals * RIVALS_STIFFNESS * clarity * agreement)


def stack(data: Data, spectrum: Spectrum, targets: Targets, evidence: Evidence) -> Stack:
    """Mix the regression on components, the clusters, and the components' and terms' covariances with the shares."""
    candidates, sample = _Candidates(data, spectrum, targets, evidence), evidence.sample
    sizes, folds, gains = targets.sizes[sample], targets.folds[sample], candidates.gains
    scored = data.map(_attach_own, gains) if gains.size else data
    full, pulls = candidates(-1)
    means, products = np.zeros((len(sample), *full.shape[1:])), np.zeros((full.shape[1],) * 2)
    for run, fold in enumerate(candidates.held_out):
        held, (directions, own) = folds == fold, candidates(run)
        centres = np.tensordot(spectrum.mean, directions, 1).astype(directions.dtype)
        sums, squares = scored.total(_score, directions, centres, own, targets.index[sample[held]])
        means[held] = sums.reshape(-1, *centres.shape) / sizes[held, None, None]
        products += squares * held.mean() / data.n_rows

    weights, shares, units = (
        candidates.information[sample],
        candidates.shares[sample],
        np.sqrt(products.diagonal()) + 1e-18,
    )
    design, wanted = (
        (values - np.average(values, axis=0, weights=weights)).T * np.sqrt(weights) for values in (means, shares)
    )
    design, wanted = design.swapaxes(1, 2).reshape(-1, len(units)) / units, wanted.ravel()
    clarity = 0.0
    if shares.shape[1] == 1:
        clusters = Model(full[:, CLUSTERS].astype(np.float64), np.zeros(1))
        clarity = two_modes(clusters.attach(data, spectrum.mean), spectrum)[0]
    class_variance = evidence.row_variance * shares.shape[1]
    mix = _mix(design, wanted, products / np.outer(units, units) + 1e-3 * np.eye(len(units)), class_variance, clarity)
    # Where bags were drawn by class, mean scores rise with shares as scores do with classes. Where they were drawn
    # by features, shares rise with mean scores as classes do with scores. In the other case each overstates.
    predicted = design @ mix
    noise = np.maximum(evidence.noise[targets.sources[sample]] - evidence.row_variance / sizes, 0)
    true_spread = max(wanted @ wanted - shares.shape[1] * weights @ noise, wanted @ wanted / 2)
    covariance = predicted @ wanted / (max(true_spread / class_variance, predicted @ predicted) + 1e-30)
    explained = max(predicted @ wanted, 0) ** 2 / (predicted @ predicted * (wanted @ wanted) + 1e-300)
    n_bags = weights.sum() ** 2 / (weights @ weights)
    significance = np.sqrt(explained / max(1 - explained, 1e-6) * n_bags * max(shares.shape[1] - 1, 1))
    scales = mix / units
    return Stack(
        np.tensordot(full, scales, (1, 0)), gains @ scales[len(mix) - gains.shape[1] :], pulls, covariance, significance
    )
