"""A direction's scale and threshold, and the stated shares corrected to agree with them."""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from scipy import optimize

from llpfast.core.data import Data
from llpfast.loss.link import by_class, log_odds, match_shares, outputs, probabilities, probability_moments
from llpfast.models.default import constants
from llpfast.models.default.constants import belief, enough, ramp
from llpfast.models.default.evidence import Evidence
from llpfast.models.default.modes import two_modes
from llpfast.models.default.prevalence import estimate_prevalence, sum_of_squares
from llpfast.models.default.scores import Model, ScoredBlock
from llpfast.models.default.spectrum import Spectrum
from llpfast.models.default.stacking import Mix
from llpfast.models.default.targets import Targets


@dataclass(frozen=True)
class Calibrated:
    model: Model  # in log-odds
    targets: Targets  # as `reconcile` gives them
    evidence: Evidence
    shares: np.ndarray  # of the classes among the rows
    separation: float  # how surely the classes are clusters of the rows, from 0 to 1
    covariance: float  # with the class, that a final score of variance one may claim
    doubt: float  # of that covariance, as `scale_doubt` gives it


def _row_weights(block: ScoredBlock, members: np.ndarray | None) -> np.ndarray:
    return np.ones(len(block.scores)) if members is None else block.members.spread(members)


def _moments(block: ScoredBlock, scale: float, members: np.ndarray | None, intercept: np.ndarray) -> np.ndarray:
    return probability_moments(scale * block.scores, intercept, _row_weights(block, members))


def _sums(block: ScoredBlock, scale: float, members: np.ndarray | None, intercept: np.ndarray) -> tuple:
    scores, found = block.scores, outputs(probabilities(scale * block.scores, intercept))
    weights = _row_weights(block, members)
    return np.array(weights.sum()), np.stack([weights @ values for values in (found, scores, scores * found)])


def _means(scored: Data, scale: float, intercept: np.ndarray, members: np.ndarray | None = None) -> np.ndarray:
    """The means of p, s and s p. `members` weighs each bag's rows; by default all rows count alike."""
    total, sums = scored.total(_sums, scale, members, intercept)
    return sums / total


def _intercept(
    scored: Data, scale: float, shares: np.ndarray, start: np.ndarray, members: np.ndarray | None = None
) -> np.ndarray:
    return match_shares(partial(scored.total, _moments, scale, members), by_class(shares), start)


def match_covariance(
    scored: Data, covariance: float, shares: np.ndarray, most: float, members: np.ndarray | None = None
) -> tuple[float, np.ndarray]:
    """Logistic regression from its sufficient statistics: a scale up to `most`, and an intercept.

    They are those at which the mean probability is `shares`, and Cov(score, probability) is `covariance`.
    """
    intercept = log_odds(shares)

    # Each try starts from the last one's intercept, so it is remembered rather than repeated.
    @cache
    def fitted(scale: float) -> tuple[np.ndarray, float]:
        nonlocal intercept
        intercept = _intercept(scored, scale, shares, intercept, members)
        found, scores, products = _means(scored, scale, intercept, members)
        return intercept, np.sum(products - scores * found) - covariance

    low, high = (most / 4, most) if fitted(most / 4)[1] < 0 else (most / 1000, most / 4)
    if fitted(low)[1] >= 0 or fitted(high)[1] <= 0:
        scale = low if fitted(low)[1] >= 0 else high
    else:
        scale = optimize.brentq(lambda scale: fitted(scale)[1], low, high, xtol=most * 1e-4, rtol=1e-3)
    return scale, fitted(scale)[0]


def _bag_sums(block: ScoredBlock, scale: float, intercept: np.ndarray) -> np.ndarray:
    return block.members.sum(outputs(probabilities(scale * block.scores, intercept)))


def reconcile(targets: Targets, evidence: Evidence, shift: np.ndarray, means: np.ndarray) -> Targets:
    """Correct each source's shares, given the bags' mean probabilities.

    The log-odds lose the source's bias and move by `shift`. Where the rows differ more than the shares state, as a
    state's representatives differ more than its voters, they are stretched by the slope of means on shares.
    """
    shares, information = targets.shares.copy(), evidence.information(targets)
    for source, bias in enumerate(evidence.biases):
        if (own := (targets.sources == source) & ~targets.is_label).any():
            stated, weights = shares[own], information[own] / information[own].sum()
            centre = weights @ stated
            deviations = weights[:, None] * (stated - centre)
            slope = np.clip(
                np.vdot(deviations, means[own]) / (np.vdot(deviations, stated) + 1e-12), 1, constants.MAX_STRETCH
            )
            middle = log_odds(np.clip(centre - bias, centre / 2, (1 + centre) / 2)) + shift
            shares[own] = outputs(probabilities(slope * (log_odds(stated) - log_odds(centre)), middle))
    moves = by_class(shares) - by_class(targets.shares)
    lower, upper = (None if end is None else np.clip(end + moves, 0, 1) for end in (targets.lower, targets.upper))
    return replace(targets, shares=shares, lower=lower, upper=upper)


def believed_covariance(mix: Mix, targets: Targets, evidence: Evidence) -> float:
    """The held-out covariance, as far as it is likely to be more than chance."""
    covariance = belief(mix.t, constants.LIKELY_T) * mix.covariance
    if not targets.is_label.any():
        return covariance
    # A few labels cannot prove their signal at all, so they are granted two standard errors.
    granted = min(2 / np.sqrt(evidence.information(targets, misfit=1).sum()), 1 / 3)
    return max(covariance, granted * np.sqrt(evidence.row_variance * targets.shares.shape[1]))


def scale_doubt(mix: Mix, natural: float) -> float:
    """How far the held-out covariance may overstate, from 0 to 1: by the ecological fallacy, or by luck.

    The more of the scores' variance lies within natural bags, the less their means say of individuals.
    """
    return min(natural * (1 - mix.between) + (constants.CHANCE_T / max(mix.t, 1)) ** 2, 1)


def tempering(spread: float, doubt: float, n_outputs: int) -> float:
    """The factor for log-odds of this standard deviation. Small ones keep their scale, and large ones level off."""
    most = constants.DOUBTFUL_SPREAD * np.sqrt(np.log2(max(n_outputs, 2)))
    return 1 / np.sqrt(1 + doubt * (spread / most) ** 2)


def calibrate(
    data: Data,
    spectrum: Spectrum,
    targets: Targets,
    evidence: Evidence,
    mix: Mix,
    model: Model,
    stated: np.ndarray | None,
) -> Calibrated:
    """Turn the mix's `model` into log-odds. `stated` are the class shares, if the caller knows them."""
    scored, (shares, members) = model.score(data, spectrum.mean), evidence.overall(targets)
    covariance = believed_covariance(mix, targets, evidence)
    natural = evidence.naturalness(targets)
    doubt = scale_doubt(mix, natural)
    # Clusters that held-out bags do not confirm may be any clusters.
    separation = ramp(mix.t / constants.CHANCE_T - 1, constants.RAMP / 2)
    if len(shares) > 1:
        separation *= ramp(mix.agreement, constants.AGREEMENT)
    else:
        clear, between_modes = two_modes(scored, spectrum)
        # Modes that merely correlate with the classes, as parties do with sex, covary with the scores too well.
        separation *= clear * ramp(mix.ceiling / (between_modes + 1e-30), constants.REACH)
        # The ceiling is two standard errors above the bags' estimate; the modes may claim one.
        t = max(mix.t, 1)
        covariance += separation * (min(between_modes, mix.ceiling * (t + 1) / (t + 2)) - covariance)
        doubt *= 1 - separation
    scale, by_bags = match_covariance(scored, covariance, shares, constants.MAX_SPREAD * np.sqrt(len(shares)), members)
    if doubt:
        scale *= tempering(scale, doubt, len(shares))
        by_bags = _intercept(scored, scale, shares, by_bags, members)
    implied = _means(scored, scale, by_bags)[0]
    if stated is not None:
        shares = stated
    else:
        shown = estimate_prevalence(scored, spectrum.n_rows, targets, evidence, implied, natural * (1 - separation))
        shares = implied + mix.trust * (shown - implied)
    model = model.times(scale, _intercept(scored, scale, shares, by_bags))
    means = scored.total(_bag_sums, scale, model.intercept)[targets.index] / targets.sizes[:, None]
    corrected = reconcile(targets, evidence, log_odds(shares) - log_odds(implied), means)
    # Refinement should do better than the mix, and the more so the less the bags have settled: by a standard error.
    unexplained = max(1 - covariance**2 / (evidence.row_variance * len(shares)), 0)
    covariance *= 1 + unexplained / max(mix.t, 1)
    return Calibrated(model, corrected, evidence, shares, separation, covariance, doubt)


def rescale(
    data: Data, spectrum: Spectrum, model: Model, first: Calibrated, stated: np.ndarray | None
) -> tuple[Model, np.ndarray]:
    """Give the refined model the confidence that held-out bags support. Also gives the shares."""
    scored = replace(model, intercept=np.zeros(1)).score(data, spectrum.mean)
    # Only a model of separated classes knows their shares better than the bags do.
    shares = first.shares + (stated is None) * first.separation * (_means(scored, 1, model.intercept)[0] - first.shares)
    spread = np.sqrt(scored.total(sum_of_squares) / spectrum.n_rows)
    scale = match_covariance(scored, first.covariance * spread, shares, 2)[0]
    scale = min(scale, np.sqrt(scale))  # near certainty, a little more covariance asks for much more scale
    scale *= tempering(scale * spread, first.doubt, len(shares))
    # A model that was learnt again from separated classes knows more than the held-out bags saw.
    scale += first.separation * enough(spectrum.n_rows) * max(1 - scale, 0)
    return model.times(scale, _intercept(scored, scale, shares, scale * model.intercept)), shares
