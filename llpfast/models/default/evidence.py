"""Bayesian regression of the bags' shares on their mean components, which tells noise from signal."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from llpfast.core.data import Data
from llpfast.loss.link import by_class, outputs
from llpfast.models.default import constants
from llpfast.models.default.spectrum import ProjectedBlock, Spectrum
from llpfast.models.default.targets import Targets
from llpfast.models.noise import Regression

# The components on which bag-mates' likeness is measured.
N_LEADING = 20


@dataclass(frozen=True)
class Evidence:
    """share = mean components @ coordinates + the source's bias + sampling error + the source's noise."""

    sample: np.ndarray  # positions in the targets
    means: np.ndarray  # (sample, components)
    design: np.ndarray  # the means, a constant, and an indicator for each source
    centred: np.ndarray  # the sample's shares less their mean
    errors: np.ndarray  # the variance of each one's residual
    prior: np.ndarray  # the variance of each coefficient
    noise: np.ndarray  # the variance of each source's noise
    reliability: np.ndarray  # the part of each source's variance in shares that is not noise
    likeness: np.ndarray  # each source's correlation of bag-mates on the leading components, apart from class
    row_variance: float  # of one row's class indicator

    def coefficients(self, used: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The posterior mean, given these bags of the sample."""
        weighted = self.design[used].T / self.errors[used]
        precision = weighted @ self.design[used] + np.diag(1 / self.prior)
        return linalg.cho_solve(linalg.cho_factor(precision), weighted @ self.centred[used])

    def select(self, kept: np.ndarray) -> "Evidence":
        """The same variances, for `targets.select(kept)`."""
        own = kept[self.sample]
        by_bag = {name: getattr(self, name)[own] for name in ("means", "design", "centred", "errors")}
        return replace(self, sample=(np.cumsum(kept) - 1)[self.sample[own]], **by_bag)

    @cached_property
    def biases(self) -> np.ndarray:
        return self.coefficients()[-len(self.noise) :]

    def information(self, targets: Targets, misfit: float = 0.0, unexplained: float = 1.0) -> np.ndarray:
        """How many labelled rows each bag is worth; `misfit` of its source's likeness counts as noise too."""
        noise = (self.noise[targets.sources] + targets.vagueness) / self.row_variance
        return targets.weights / (unexplained / targets.sizes + noise + misfit * self.likeness[targets.sources])

    def naturalness(self, targets: Targets) -> float:
        """The part of the variance of bag means that is likeness: 0 for random bags, and near 1 for large places."""
        likeness = self.likeness[targets.sources]
        return np.average(likeness / (likeness + 1 / targets.sizes), weights=self.information(targets, misfit=1))

    def overall(self, targets: Targets) -> tuple[np.ndarray, np.ndarray]:
        """The shares that the bags state for their rows, and the weight in them of one member of each bag."""
        members = targets.weights * targets.sizes
        by_source = (
            np.bincount(targets.sources, values)[targets.sources] for values in (self.information(targets), members)
        )
        members = members * np.divide(*by_source)
        members /= members.sum()
        shares = np.maximum(by_class(members @ (targets.shares - self.biases[targets.sources])), 1e-4)
        return outputs(shares / shares.sum()), targets.scatter(members / targets.sizes)

    def doubt(self, targets: Targets) -> float:
        """The variance of the overall share that the bags state: more bags do not average a source's bias away."""
        by_source = np.bincount(targets.sources, self.information(targets), len(self.noise))
        of_others = np.bincount(targets.sources, ~targets.is_label, len(self.noise)) > 0
        bias = (
            self.noise * constants.BIAS_PER_NOISE**2 + of_others * (constants.POPULATION_BIAS * self.row_variance) ** 2
        )
        return 1 / np.sum(by_source / (self.row_variance + by_source * bias))


def _component_sums(block: ProjectedBlock) -> np.ndarray:
    return block.sums


def mate_weights(sizes: np.ndarray) -> np.ndarray:
    """How much a bag says of bag-mates: nothing with one row, and little more past a few dozen."""
    return (sizes - 1) / (sizes + 10)


def _likeness(means: np.ndarray, sizes: np.ndarray, n_class_directions: int) -> float:
    """The variance of bag means beyond 1 / n, averaged over the leading directions but those of the classes."""
    leading, weights = means[:, :N_LEADING], mate_weights(sizes)
    if not weights.any() or leading.shape[1] <= n_class_directions:
        return 0.0
    spreads = np.linalg.eigvalsh(leading.T * weights @ leading / weights.sum())
    return max(spreads[:-n_class_directions].mean() - np.average(1 / sizes, weights=weights), 0.0)


def weigh_evidence(projected: Data, spectrum: Spectrum, targets: Targets, sample: np.ndarray) -> Evidence:
    """Choose the prior and each source's noise by the marginal likelihood of the shares."""
    sizes, weights, sources = targets.sizes[sample], targets.weights[sample], targets.sources[sample]
    means = projected.total(_component_sums) / sizes[:, None]
    shares, vagueness = targets.shares[sample], targets.vagueness[sample]
    overall = np.average(shares, axis=0, weights=weights)
    unit = max(float(np.mean(overall * (1 - overall))), 1e-4)
    n_sources = targets.sources.max() + 1
    indicators = (sources[:, None] == np.arange(n_sources)) & ~targets.is_label[sample, None]
    design = np.column_stack([means, np.ones(len(sample)), indicators])
    centred = shares - overall
    n_free, k = by_class(shares).shape[1] - 1, means.shape[1]
    scatter = centred * np.sqrt(n_free / shares.shape[1])

    # Both variances are linear in: the share of sampling error left unexplained, two priors, and the noises.
    to_errors = np.column_stack([1 / sizes, np.zeros((len(sample), 2)), indicators]) / weights[:, None]
    to_prior = np.zeros((design.shape[1], 3 + n_sources))
    for column, power in ((1, 1), (2, 2)):
        to_prior[:k, column] = spectrum.eigenvalues**power / np.sum(spectrum.eigenvalues**power)
    to_prior[k + 1 :, 3:] = np.eye(n_sources) * constants.BIAS_PER_NOISE**2
    fixed_prior = unit * (np.arange(design.shape[1]) == k)
    n_bags = np.maximum(np.bincount(sources, minlength=n_sources), 1)
    spreads = np.bincount(sources, np.square(centred).mean(axis=1), n_sources) / n_bags
    # Ten bags cannot settle these alone, so their logarithms are drawn toward a start at which the features explain
    # half of a row's variance. That part cannot be far off; the others can.
    start = np.log(np.append([0.5, 0.25, 0.25], constants.NOISE_PRIOR * spreads / unit + 1e-6))
    stiffness = np.append(4, np.full(2 + n_sources, constants.PRIOR_PRECISION))
    bounds = [(-3, 0.5), (-10, 5), (-10, 5), *[(-14, 2)] * n_sources]
    regression = Regression(
        design, scatter, unit * to_errors, vagueness / weights, unit * to_prior, fixed_prior, n_free
    )
    components = regression.fit(start, stiffness, bounds)
    noise = unit * components[3:] * indicators.any(axis=0)
    likeness = np.array([_likeness(means[own], sizes[own], n_free) for own in indicators.T])
    reliability = np.maximum(1 - noise / (spreads + 1e-12), 1e-3)
    return Evidence(
        sample, means, design, centred, *regression.variances(components), noise, reliability, likeness, unit
    )
