"""Several cheap estimates of the classes' direction, mixed by how well they predict held-out bags."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from llpfast.core.data import Block, Data
from llpfast.models.stages.clusters import find_clusters
from llpfast.models.stages.evidence import Evidence
from llpfast.models.stages.link import Model
from llpfast.models.stages.plateaus import share_from_plateaus
from llpfast.models.stages.spectrum import BATCH, Spectrum
from llpfast.models.stages.targets import N_FOLDS, Targets

N_GROUPS = 48
# Each term's covariance with the shares, divided by these powers of its variance and of its overdispersion.
TERM_POWERS = ((0, 1), (0.5, 0.5), (1, 0.5))
# The prior precision of a candidate's weight, for scores with the variance of a class indicator.
STIFFNESS = 50.0
INFO={}


@dataclass(frozen=True)
class Stack:
    """The mixed direction, with what calibrating it needs."""

    weights: np.ndarray  # (n_features, outputs)
    # A row's own bags add `own * spread(pulls)` to its score, where own = squared X @ gains.
    gains: np.ndarray
    pulls: np.ndarray
    covariance: float  # of a new row's score with its class, summed over outputs
    mix: np.ndarray


def _group_sums(block: Block, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    members = np.zeros((len(groups), BATCH), np.float32)
    inside = np.flatnonzero((groups >= 0) & (groups < BATCH))
    members[inside, groups[inside]] = weights[inside]
    return block.X.tdot(block.members.spread(members))


def _overdispersion(data: Data, spectrum: Spectrum, targets: Targets) -> np.ndarray:
    """How much more each column's bag means vary than sampling allows. Such a column names bags, not classes."""
    order = np.argsort(targets.draws, kind="stable")
    groups = np.argsort(order) % N_GROUPS if len(order) <= 256 else (targets.draws * N_GROUPS).astype(int)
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
    return Block(block.X, block.members, block.rows, block.X.squared().dot(gains))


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


def stack(data: Data, spectrum: Spectrum, targets: Targets, evidence: Evidence, probe: np.ndarray) -> Stack:
    """Mix the regression on components, the clusters, and for wide data the terms' own covariances."""
    sample, k = evidence.sample, len(spectrum.eigenvalues)
    sizes, folds = targets.sizes[sample], targets.folds
    information = evidence.information(targets, evidence.likeness)
    shares = targets.shares - evidence.biases[targets.sources]
    overall = np.average(shares, axis=0, weights=information)
    gains, scored = np.zeros((data.n_features, 0), np.float32), data
    if not spectrum.is_table:
        variance = spectrum.variance + spectrum.variance.sum() / data.n_features * 1e-2
        overdispersion = _overdispersion(data, spectrum, targets)
        gains = np.column_stack([spectrum.scale**2 * variance**-a * overdispersion**-b for a, b in TERM_POWERS])
        gains = (gains / np.sqrt(spectrum.variance**2 @ (gains / np.maximum(spectrum.scale, 1e-30)[:, None]**2) ** 2)).astype(np.float32)
        scored = data.map(_attach_own, gains)

    # The last run uses every bag; each other one holds a fold out.
    held_out = np.unique(folds[sample])
    runs = [folds != fold if len(held_out) > 1 else folds >= 0 for fold in [*held_out, N_FOLDS]]
    regressions = np.array([evidence.coefficients(used[sample])[:k] for used in runs])
    first = Model(spectrum.weights(regressions[-1]), np.zeros(1)).attach(data, spectrum.mean)
    clusters = find_clusters(data, spectrum, probe, regressions, share_from_plateaus(first, targets, evidence, evidence.overall(targets)[0]))
    INFO['cl']=clusters[-1]

    def candidates(run: int) -> tuple[np.ndarray, np.ndarray]:
        weights = information * runs[run]
        pulls = weights[:, None] * (shares - np.average(shares, axis=0, weights=weights)) / information.sum()
        inside = [regressions[run], clusters[run]]
        inside.append(spectrum.eigenvalues[:, None] / spectrum.eigenvalues[0] * (evidence.means.T @ pulls[sample]))
        pulls = targets.scatter(pulls / targets.sizes[:, None])
        out = np.empty((data.n_features, len(inside) + gains.shape[1], shares.shape[1]), spectrum.vectors.dtype)
        out[:, : len(inside)] = spectrum.weights(np.hstack(inside)).reshape(data.n_features, len(inside), -1)
        if gains.size:
            out[:, len(inside) :] = gains[:, :, None] * data.total(_pull, pulls)[:, None]
        return out, pulls

    full, pulls = candidates(-1)
    means, products = np.zeros((len(sample), *full.shape[1:])), np.zeros((full.shape[1],) * 2)
    for run, fold in enumerate(held_out):
        held = folds[sample] == fold
        directions, own = candidates(run)
        centres = np.tensordot(spectrum.mean, directions, 1).astype(directions.dtype)
        sums, squares = scored.total(_score, directions, centres, own, targets.index[sample[held]])
        means[held] = sums.reshape(-1, *centres.shape) / sizes[held, None, None]
        products += squares * held.mean() / data.n_rows

    weights, residuals = information[sample], shares[sample] - overall
    means -= np.average(means, axis=0, weights=weights)
    units = np.sqrt(products.diagonal()) + 1e-30
    design = (means / units[:, None] * np.sqrt(weights)[:, None, None]).transpose(0, 2, 1).reshape(-1, len(units))
    wanted = (residuals * np.sqrt(weights)[:, None]).ravel()
    correlations = products / np.outer(units, units) + 1e-3 * np.eye(len(units))
    error = np.mean(wanted**2)
    for _ in range(3):
        penalty = linalg.cholesky(correlations * STIFFNESS * error / (evidence.row_variance * shares.shape[1]))
        mix = optimize.nnls(np.vstack([design, penalty]), np.append(wanted, np.zeros(len(units))))[0]
        error = np.mean((wanted - design @ mix) ** 2) + 1e-12
    if not mix.any():
        mix[0] = 1e-3
    mix /= np.sqrt(mix @ correlations @ mix)
    # Where bags were drawn by class, mean scores rise with shares as scores do with classes. Where they were drawn
    # by features, shares rise with mean scores as classes do with scores. In the other case each overstates.
    predicted = design @ mix
    noise = np.maximum(evidence.noise[targets.sources[sample]] - evidence.row_variance / sizes, 0)
    spread = max(wanted @ wanted - shares.shape[1] * weights @ noise, wanted @ wanted / 2)
    by_class = evidence.row_variance * shares.shape[1] / (spread + 1e-30)
    covariance = predicted @ wanted * min(by_class, 1 / (predicted @ predicted + 1e-30))
    scales = mix / units
    return Stack(
        np.tensordot(full, scales, (1, 0)), gains @ scales[len(scales) - gains.shape[1] :], pulls, covariance, mix
    )
