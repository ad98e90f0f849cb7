"""Cheap estimates of the classes' direction: a regression, clusters, and covariances with the shares."""

import numpy as np

from llpfast.core.data import Block, Data
from llpfast.models.default.clusters import find_clusters
from llpfast.models.default.evidence import Evidence
from llpfast.models.default.prevalence import estimate_prevalence
from llpfast.models.default.scores import Model
from llpfast.models.default.spectrum import BATCH, Spectrum
from llpfast.models.default.targets import FEW_BAGS, N_FOLDS, Targets

# Overdispersion is measured on this many groups of bags.
N_GROUPS = 48
# Each term's covariance with the shares, divided by these powers of its variance and of its overdispersion.
TERM_POWERS = ((0, 1), (0.5, 0.5), (1, 0.5))
CLUSTERS = 1  # their place among the candidates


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
    lengths = np.bincount(groups, targets.sizes * roots, N_GROUPS)
    mean, centre, squares = spectrum.mean.astype(np.float32), np.zeros(data.n_features), np.zeros(data.n_features)
    for first in range(0, N_GROUPS, BATCH):
        part = lengths[first : first + BATCH].astype(np.float32)
        sums = data.total(_group_sums, targets.scatter(groups - first), targets.scatter(roots))
        sums -= mean[:, None] * part
        squares += np.einsum("ij,ij->i", sums, sums)
        centre += sums @ part
    spread = (squares - centre**2 / (lengths @ lengths)) * spectrum.scale**2 / len(groups)
    return np.maximum(spread / np.maximum(spectrum.variance, 1e-30), 1)


def _pull(block: Block, pulls: np.ndarray) -> np.ndarray:
    return block.X.tdot(block.members.spread(pulls))


def _term_gains(data: Data, spectrum: Spectrum, targets: Targets) -> np.ndarray:
    """For each candidate that wide data adds, the factors from the terms' covariances to their weights."""
    if spectrum.is_table:
        return np.zeros((data.n_features, 0), np.float32)
    variance = spectrum.variance + spectrum.variance.mean() / 100
    overdispersion = _overdispersion(data, spectrum, targets)
    gains = np.column_stack([variance**-a * overdispersion**-b for a, b in TERM_POWERS])
    return (gains * spectrum.scale[:, None] ** 2 / np.sqrt(spectrum.variance**2 @ gains**2)).astype(np.float32)


class Candidates:
    """The candidate directions of each run. The last run uses every bag; each other one holds a fold out."""

    def __init__(self, data: Data, spectrum: Spectrum, targets: Targets, evidence: Evidence) -> None:
        self.data, self.spectrum, self.targets, self.evidence = data, spectrum, targets, evidence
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
        pulls = np.array([self._pulls(used)[evidence.sample] for used in self.runs])
        self.covariances = evidence.means.T @ pulls * (spectrum.eigenvalues / spectrum.eigenvalues[0])[:, None]
        # Under heavy noise the covariances are the better start, and with bags of like rows the regression is.
        starts = np.stack([self.regressions, self.covariances])
        starts = np.sum(starts / (np.linalg.norm(starts, axis=(2, 3), keepdims=True) + 1e-30), axis=0)
        scored = Model(spectrum.weights(starts[-1]), np.zeros(1)).score(data, spectrum.mean)
        overall = estimate_prevalence(scored, targets, evidence, evidence.overall(targets)[0])
        self.clusters = find_clusters(data, spectrum, starts, overall)

    def _pulls(self, used: np.ndarray) -> np.ndarray:
        weights = self.weights * used
        deviations = self.shares - np.average(self.shares, axis=0, weights=weights)
        # A fold may leave one bag, or equal ones. Stacking would scale their rounding up into a direction.
        return deviations * (abs(deviations) > 1e-12) * weights[:, None] / self.weights.sum()

    def __call__(self, run: int) -> tuple[np.ndarray, np.ndarray]:
        """Directions (n_features, candidates, outputs), and how each bag's members pulled on the terms."""
        spectrum, inside = self.spectrum, [self.regressions[run], self.clusters[run], self.covariances[run]]
        pulls = self.targets.scatter(self._pulls(self.runs[run]) / self.targets.sizes[:, None])
        out = np.zeros((len(self.gains), len(inside) + self.gains.shape[1], pulls.shape[1]), spectrum.vectors.dtype)
        for place, coordinates in enumerate(inside):
            out[spectrum.columns, place] = spectrum.leading_weights(coordinates)
        if self.gains.size:
            covariances = self.data.total(_pull, pulls.astype(out.dtype))
            np.multiply(self.gains[:, :, None], covariances[:, None], out=out[:, len(inside) :])
        return out, pulls
