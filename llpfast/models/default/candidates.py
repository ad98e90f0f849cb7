"""Cheap estimates of the classes' direction, from any subset of the bags.

Three lie among the components: the clusters, the evidence's regression, and a discriminant. Two weigh every column by
its covariance with the shares, c: as c / overdispersion, and as c / (variance sqrt(overdispersion)).
"""

import numpy as np

from llpfast.core.data import Data
from llpfast.models.default import constants
from llpfast.models.default.clusters import find_clusters
from llpfast.models.default.dispersion import column_sums
from llpfast.models.default.evidence import Evidence
from llpfast.models.default.prevalence import estimate_prevalence
from llpfast.models.default.scores import Model
from llpfast.models.default.spectrum import Spectrum
from llpfast.models.default.targets import Targets

CLUSTERS = 0  # their place among the candidates


def term_gains(spectrum: Spectrum) -> np.ndarray:
    """For each of the last two candidates, the factors from the columns' covariances to their weights."""
    variance = spectrum.variance + spectrum.variance.mean() / 100
    gains = np.column_stack([1 / spectrum.overdispersion, 1 / (variance * np.sqrt(spectrum.overdispersion))])
    return (gains * spectrum.scale[:, None] ** 2 / np.sqrt(spectrum.variance**2 @ gains**2)).astype(np.float32)


class Candidates:
    """The candidates of each run, which is a mask of the bags that it may use. The last run uses all."""

    # The prior mean of each one's weight in the mix, for scores and classes of variance one.
    expected: np.ndarray | float = 0.0

    def __init__(
        self, data: Data, projected: Data, spectrum: Spectrum, targets: Targets, evidence: Evidence, runs: np.ndarray
    ) -> None:
        self.data, self.spectrum, self.targets, self.runs = data, spectrum, targets, runs
        # Noise in a share only scales the covariance that its bag shows, so here a large noisy bag stays large.
        reliability, likeness = evidence.reliability[targets.sources], evidence.likeness[targets.sources]
        self.weights = targets.weights * reliability / (1 / targets.sizes + likeness)
        self.shares = targets.shares - evidence.biases[targets.sources]
        self.gains, eigenvalues = term_gains(spectrum), spectrum.eigenvalues
        # Only rare columns can recall a row's own bag, and only for them is the mean too small to matter.
        self.recall = self.gains * (np.square(spectrum.mean * spectrum.scale) < spectrum.variance)[:, None]
        regressions = np.array([evidence.coefficients(used[evidence.sample])[: len(eigenvalues)] for used in runs])
        residuals = np.array([self._residuals(used) for used in runs])
        covariances = evidence.means.T @ residuals[:, evidence.sample]
        n_labels = (
            np.vdot(residuals[-1], self.shares) / self.shares.shape[1] * self.weights.sum() / evidence.row_variance
        )
        ridge = constants.DISCRIMINANT_RIDGE * spectrum.variance.sum() / (abs(n_labels) + 1e-9)
        # Under heavy noise the covariances are the better start, and with bags of like rows the regression is.
        starts = np.stack([regressions, covariances * (eigenvalues / eigenvalues[0])[:, None]])
        starts = np.sum(starts / (np.linalg.norm(starts, axis=(2, 3), keepdims=True) + 1e-30), axis=0)
        scored = Model(spectrum.weights(starts[-1])).score(data, spectrum.mean)
        overall = estimate_prevalence(scored, spectrum.n_rows, targets, evidence, evidence.overall(targets)[0])
        discriminants = covariances * (eigenvalues / (eigenvalues + ridge))[:, None]
        self.coordinates = np.stack([find_clusters(projected, starts, overall), regressions, discriminants], axis=1)

    def _residuals(self, used: np.ndarray) -> np.ndarray:
        weights = self.weights * used
        deviations = self.shares - np.average(self.shares, axis=0, weights=weights)
        # A fold may leave one bag, or equal ones. Stacking would scale their rounding up into a direction.
        return deviations * (abs(deviations) > 1e-12) * weights[:, None] / self.weights.sum()

    def __call__(self, run: int) -> tuple[np.ndarray, np.ndarray]:
        """Directions (n_features, candidates, outputs), and the residual that each bag's members put into c."""
        spectrum, inside = self.spectrum, self.coordinates[run]
        residuals = self.targets.scatter(self._residuals(self.runs[run]) / self.targets.sizes[:, None])
        out = np.zeros((len(self.gains), len(inside) + self.gains.shape[1], residuals.shape[1]), spectrum.vectors.dtype)
        for place, coordinates in enumerate(inside):
            out[spectrum.columns, place] = spectrum.leading_weights(coordinates)
        covariances = self.data.total(column_sums, residuals.astype(out.dtype))
        covariances -= np.multiply.outer(spectrum.mean, self.targets.sizes @ residuals[self.targets.index])
        np.multiply(self.gains[:, :, None], covariances[:, None], out=out[:, len(inside) :])
        return out, residuals
