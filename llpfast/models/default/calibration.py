"""A direction's scale and threshold, and the stated shares corrected to agree with them."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy import optimize

from llpfast.core.data import Block, Data
from llpfast.loss.link import by_class, log_odds, match_shares, outputs, probabilities, probability_moments
from llpfast.models.default.evidence import Evidence
from llpfast.models.default.modes import two_modes
from llpfast.models.default.prevalence import estimate_prevalence
from llpfast.models.default.scores import Model, ScoredBlock, with_scores
from llpfast.models.default.spectrum import Spectrum
from llpfast.models.default.stacking import Stack
from llpfast.models.default.targets import Targets

# The largest standard deviation of the log-odds that bags alone can justify.
MAX_SPREAD = 6.0
# With more than two classes, they count as clear between these shares of their variance explained.
EXPLAINED = 0.15, 0.3
# Held-out bags confirm a direction between these t statistics.
CONFIRMED = 2, 3.5
# Modes are the classes if the bags allow between these parts of their covariance.
REACHED = 0.6, 0.8
# Labels are presumed to correlate so well with the scores, until more rows than this say otherwise.
PRESUMED_CORRELATION, PRESUMED_ROWS = 0.35, 200
MAX_SLOPE = 3.0


def _attach_fresh_scores(block: Block, stack: Stack, mean: np.ndarray) -> Block:
    """Scores as new rows would get them: without what each row's own bags put into its terms."""
    scores = block.X.dot(stack.weights) - mean @ stack.weights
    if stack.gains.any():
        scores -= block.X.squared().dot(stack.gains)[:, None] * block.members.spread(stack.pulls)
    return with_scores(block, scores)


def _moments(block: ScoredBlock, scale: float, members: np.ndarray | None, intercept: np.ndarray) -> np.ndarray:
    return probability_moments(
        scale * block.scores, intercept, None if members is None else block.members.spread(members)
    )


def _products(block: ScoredBlock, scale: float, members: np.ndarray | None, intercept: np.ndarray) -> np.ndarray:
    scores, found = block.scores, outputs(probabilities(scale * block.scores, intercept))
    weights = np.ones(len(scores)) if members is None else block.members.spread(members)
    return np.stack([weights @ values for values in (found, scores, scores * found)])


def _bag_sums(block: ScoredBlock, scale: float, intercept: np.ndarray) -> np.ndarray:
    return block.members.sum(outputs(probabilities(scale * block.scores, intercept)))


def mean_probability(scored: Data, scale: float, intercept: np.ndarray) -> np.ndarray:
    return scored.total(_products, scale, None, intercept)[0] / scored.n_rows


def intercept_for(
    scored: Data, scale: float, shares: np.ndarray, start: np.ndarray, members: np.ndarray | None = None
) -> np.ndarray:
    """`members` weighs each bag's rows, to a total of one; by default all rows count alike."""
    return match_shares(partial(scored.total, _moments, scale, members), by_class(shares), start)


def match_covariance(
    scored: Data, covariance: float, shares: np.ndarray, most: float, members: np.ndarray | None = None
) -> tuple[float, np.ndarray]:
    """Logistic regression from its sufficient statistics: a scale up to `most`, and an intercept."""
    intercept = log_odds(shares)

    # Each try starts from the last one's intercept, so it is remembered rather than repeated.
    @cache
    def fitted(scale: float) -> tuple[np.ndarray, float]:
        nonlocal intercept
        intercept = intercept_for(scored, scale, shares, intercept, members)
        found, scores, products = scored.total(_products, scale, members, intercept) / (
            scored.n_rows if members is None else 1
        )
        return intercept, np.sum(products - scores * found) - covariance

    low, high = (most / 4, most) if fitted(most / 4)[1] < 0 else (most / 1000, most / 4)
    if fitted(low)[1] >= 0 or fitted(high)[1] <= 0:
        scale = low if fitted(low)[1] >= 0 else high
    else:
        scale = optimize.brentq(lambda scale: fitted(scale)[1], low, high, xtol=most * 1e-4)
    return scale, fitted(scale)[0]


def _corrected(targets: Targets, evidence: Evidence, means: np.ndarray, shift: np.ndarray) -> Targets:
    """Take each source's bias out of its shares, and stretch them where the rows differ more than they state."""
    shares, information = targets.shares.copy(), evidence.information(targets)
    for source, bias in enumerate(evidence.biases):
        own = (targets.sources == source) & ~targets.counted
        if not own.any():
            continue
        stated, weights = shares[own], information[own] / information[own].sum()
        centre = weights @ stated
        pulls = weights[:, None] * (stated - centre)
        # As if five more bags had shown a slope of one.
        excess = np.vdot(pulls, means[own] - stated) / (np.vdot(pulls, stated) + 1e-12) * own.sum() / (own.sum() + 5)
        slope = np.clip(1 + excess, 1, MAX_SLOPE)
        unbiased = log_odds(np.clip(centre - bias, centre / 2, (1 + centre) / 2))
        shares[own] = outputs(probabilities(unbiased + shift + slope * (log_odds(stated) - log_odds(centre))))
    moves = by_class(shares) - by_class(targets.shares)
    lower, upper = (None if end is None else np.clip(end + moves, 0, 1) for end in (targets.lower, targets.upper))
    return replace(targets, shares=shares, lower=lower, upper=upper)


def calibrate(
    data: Data, spectrum: Spectrum, targets: Targets, evidence: Evidence, stack: Stack, stated: np.ndarray | None
) -> tuple[Model, Targets, float]:
    """The stack as log-odds; the corrected targets; and how clearly its scores split into classes, from 0 to 1."""
    scored = data.map(_attach_fresh_scores, stack, spectrum.mean)
    shares, members = evidence.overall(targets)
    # Clusters that held-out bags do not confirm may be any clusters, and a chance correlation is no signal.
    confirmed = np.interp(stack.significance, CONFIRMED, (0, 1))
    covariance = stack.covariance * (1 - 1 / max(stack.significance, 1) ** 2)
    if targets.is_label.any():
        # A few labels cannot prove their signal. Flat scores would leave each prediction to their chance imbalance.
        presumed = PRESUMED_CORRELATION * np.sqrt(evidence.row_variance * len(shares))
        covariance = max(covariance, presumed * PRESUMED_ROWS / (PRESUMED_ROWS + evidence.information(targets).sum()))
    if len(shares) == 1:
        separation, between_modes = two_modes(scored, spectrum)
        # Modes that merely correlate with the classes, as parties do with sex, covary with the scores too well.
        separation *= confirmed * np.interp(stack.ceiling / (between_modes + 1e-30), REACHED, (0, 1))
        covariance += separation * (between_modes - covariance)
    else:
        explained = covariance**2 / (evidence.row_variance * len(shares)) - evidence.likeness[targets.sources].min()
        separation = 0.0 if spectrum.is_table else confirmed * np.interp(explained, EXPLAINED, (0, 1))
    scale, by_bags = match_covariance(scored, covariance, shares, MAX_SPREAD * np.sqrt(len(shares)), members)
    implied = mean_probability(scored, scale, by_bags)
    shares = estimate_prevalence(scored, targets, evidence, implied) if stated is None else stated
    intercept = intercept_for(scored, scale, shares, by_bags)
    means = scored.total(_bag_sums, scale, intercept)[targets.index] / targets.sizes[:, None]
    corrected = _corrected(targets, evidence, means, log_odds(shares) - log_odds(implied))
    return Model(scale * stack.weights, intercept), corrected, separation


def finish(
    data: Data, spectrum: Spectrum, model: Model, separation: float, stated: np.ndarray | None
) -> tuple[Model, np.ndarray]:
    """Undo the shrinkage of a fit to its own posteriors, and meet the `stated` shares. Also gives the rows' shares."""
    scored = replace(model, intercept=np.zeros(1)).score(data, spectrum.mean)
    shares = mean_probability(scored, 1, model.intercept) if stated is None else stated
    scale = 1.0
    if separation and len(shares) == 1:
        still_clear, covariance = two_modes(scored, spectrum)
        if still_clear:
            scale += separation * still_clear * max(match_covariance(scored, covariance, shares, 2)[0] - 1, 0)
    return Model(scale * model.weights, intercept_for(scored, scale, shares, scale * model.intercept)), shares
