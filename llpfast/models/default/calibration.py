"""A direction's scale and threshold, and the stated shares corrected to agree with them."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy import optimize

from llpfast.core.data import Block, Data
from llpfast.models.default.evidence import Evidence
from llpfast.models.default.link import Model, by_class, log_odds, probabilities
from llpfast.models.default.modes import two_modes
from llpfast.models.default.plateaus import share_from_plateaus
from llpfast.models.default.spectrum import Spectrum
from llpfast.models.default.stacking import Stack
from llpfast.models.default.targets import Targets

# The largest standard deviation of the log-odds that bags alone can justify.
MAX_SPREAD = 6.0
# With more than two classes, they count as clear between these shares of their variance explained.
EXPLAINED = 0.15, 0.3
# Held-out bags vouch for a direction between these t statistics.
VOUCHED = 2, 3.5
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
    return replace(block, attached=scores)


def _moments(block: Block, scale: float, intercept: np.ndarray, members: np.ndarray | None) -> np.ndarray:
    scores, found = block.attached, probabilities(scale * block.attached + intercept)
    weights = np.ones(len(scores)) if members is None else block.members.spread(members)
    return np.stack([weights @ values for values in (found, found * (1 - found), scores, scores * found)])


def _bag_sums(block: Block, scale: float, intercept: np.ndarray) -> np.ndarray:
    return block.members.sum(probabilities(scale * block.attached + intercept))


def mean_probability(scored: Data, scale: float, intercept: np.ndarray) -> np.ndarray:
    return scored.total(_moments, scale, intercept, None)[0] / scored.n_rows


def match_shares(
    scored: Data, scale: float, shares: np.ndarray, start: np.ndarray, members: np.ndarray | None = None
) -> tuple[np.ndarray, float]:
    """The intercept at which the mean probability is `shares`, and the scores' covariance with it there.

    `members` weighs each bag's rows, to a total of one; by default all rows count alike.
    """
    intercept = start
    for _ in range(40):
        moments = scored.total(_moments, scale, intercept, members)
        found, slope, scores, products = moments / (scored.n_rows if members is None else 1)
        if np.abs(found - shares).max() < 1e-5:
            break
        step = (shares - found) / (slope + 1e-12) * (1 if len(shares) == 1 else 1 - found)
        intercept = intercept + np.clip(step, -2, 2)
    return intercept, float(np.sum(products - scores * found))


def match_covariance(
    scored: Data, covariance: float, shares: np.ndarray, most: float, members: np.ndarray | None = None
) -> tuple[float, np.ndarray]:
    """Logistic regression from its sufficient statistics: a scale up to `most`, and an intercept."""
    intercept = log_odds(shares)

    # Each try starts from the last one's intercept, so it is remembered rather than repeated.
    @cache
    def fitted(scale: float) -> tuple[np.ndarray, float]:
        nonlocal intercept
        intercept, found = match_shares(scored, scale, shares, intercept, members)
        return intercept, found - covariance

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
        shares[own] = probabilities(unbiased + shift + slope * (log_odds(stated) - log_odds(centre)))
    moves = by_class(shares) - by_class(targets.shares)
    lower, upper = (None if end is None else np.clip(end + moves, 0, 1) for end in (targets.lower, targets.upper))
    return replace(targets, shares=shares, lower=lower, upper=upper)


def calibrate(
    data: Data, spectrum: Spectrum, targets: Targets, evidence: Evidence, stack: Stack, stated: np.ndarray | None
) -> tuple[Model, Targets, float]:
    """The stack as log-odds; the corrected targets; and how clearly its scores split into classes, from 0 to 1."""
    scored = data.map(_attach_fresh_scores, stack, spectrum.mean)
    shares, members = evidence.overall(targets)
    # Clusters that held-out bags do not vouch for may be any clusters, and a chance correlation is no signal.
    vouched = np.interp(stack.significance, VOUCHED, (0, 1))
    covariance = stack.covariance * (1 - 1 / max(stack.significance, 1) ** 2)
    if targets.is_label.any():
        # A few labels cannot prove their signal. Flat scores would leave each prediction to their chance imbalance.
        presumed = PRESUMED_CORRELATION * np.sqrt(evidence.row_variance * len(shares))
        covariance = max(covariance, presumed * PRESUMED_ROWS / (PRESUMED_ROWS + evidence.information(targets).sum()))
    if len(shares) == 1:
        clarity, between_modes = two_modes(scored, spectrum)
        # Modes that merely correlate with the classes, as parties do with sex, covary with the scores too well.
        clarity *= vouched * np.interp(stack.ceiling / (between_modes + 1e-30), REACHED, (0, 1))
        covariance += clarity * (between_modes - covariance)
    else:
        explained = covariance**2 / (evidence.row_variance * len(shares)) - evidence.likeness[targets.sources].min()
        clarity = 0.0 if spectrum.is_table else vouched * np.interp(explained, EXPLAINED, (0, 1))
    scale, by_bags = match_covariance(scored, covariance, shares, MAX_SPREAD * np.sqrt(len(shares)), members)
    implied = mean_probability(scored, scale, by_bags)
    shares = share_from_plateaus(scored, targets, evidence, implied) if stated is None else stated
    intercept = match_shares(scored, scale, shares, by_bags)[0]
    means = scored.total(_bag_sums, scale, intercept)[targets.index] / targets.sizes[:, None]
    corrected = _corrected(targets, evidence, means, log_odds(shares) - log_odds(implied))
    return Model(scale * stack.weights, intercept), corrected, clarity


def finish(
    data: Data, spectrum: Spectrum, model: Model, clarity: float, stated: np.ndarray | None
) -> tuple[Model, np.ndarray]:
    """Undo the shrinkage of a fit to its own posteriors, and meet the `stated` shares. Also gives the rows' shares."""
    scored = replace(model, intercept=np.zeros(1)).attach(data, spectrum.mean)
    shares = mean_probability(scored, 1, model.intercept) if stated is None else stated
    scale = 1.0
    if clarity and len(shares) == 1:
        still_clear, covariance = two_modes(scored, spectrum)
        if still_clear:
            scale += clarity * still_clear * max(match_covariance(scored, covariance, shares, 2)[0] - 1, 0)
    return Model(scale * model.weights, match_shares(scored, scale, shares, scale * model.intercept)[0]), shares
