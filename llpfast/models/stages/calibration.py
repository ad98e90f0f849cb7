"""A direction's scale and threshold."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from llpfast.core.data import Block, Data
from llpfast.models.stages.evidence import BIAS_PER_NOISE, Evidence
from llpfast.models.stages.link import log_odds, probabilities
from llpfast.models.stages.spectrum import Spectrum
from llpfast.models.stages.stacking import Stack
from llpfast.models.stages.targets import Targets

# Kurtosis less squared skewness: 3 for a bell, 1 for two points. Trust in two modes grows between these.
DOUBTFUL, CLEAR = 2.8, 2.5
# A split that one column explains this much of is that column's, not the classes'.
MAX_COLUMN_SHARE = 0.4
# The standard error of a class share that is read from the modes.
MODE_ERROR = 0.02
MAX_SPREAD = 6.0
INFO={}

@dataclass(frozen=True)
class Model:
    weights: np.ndarray  # (n_features, outputs)
    intercept: np.ndarray  # of rows less their mean


def attach_scores(block: Block, weights: np.ndarray, mean: np.ndarray) -> Block:
    return replace(block, attached=block.X.dot(weights) - mean @ weights)


def _attach_fresh_scores(block: Block, stack: Stack, mean: np.ndarray) -> Block:
    """Scores as new rows would get them: without what each row's own bags put into its terms."""
    scores = attach_scores(block, stack.weights, mean).attached
    if stack.gains.any():
        scores -= block.X.squared().dot(stack.gains)[:, None] * block.members.spread(stack.pulls)
    return replace(block, attached=scores)


def _powers(block: Block) -> tuple[np.ndarray, np.ndarray]:
    scores = block.attached[:, 0]
    return np.vander(scores, 5, increasing=True).sum(axis=0), block.X.tdot(scores)


def _moments(block: Block, scale: float, intercept: np.ndarray, members: np.ndarray | None) -> np.ndarray:
    scores, found = block.attached, probabilities(scale * block.attached + intercept)
    weights = np.ones(len(scores)) if members is None else block.members.spread(members)
    return np.stack([weights @ values for values in (found, found * (1 - found), scores, scores * found)])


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


def mean_probability(scored: Data, scale: float, intercept: np.ndarray) -> np.ndarray:
    return scored.total(_moments, scale, intercept, None)[0] / scored.n_rows


def _two_modes(scored: Data, spectrum: Spectrum) -> tuple[float, float, float]:
    """How far to trust that the scores have two modes; the upper one's share; and their covariance with it."""
    sums, products = scored.total(_powers)
    _, m1, m2, m3, m4 = sums / scored.n_rows
    variance = m2 - m1**2
    if variance < 1e-12:
        return 0.0, 0.5, 0.0
    skewness = (m3 - 3 * m1 * m2 + 2 * m1**3) / variance**1.5
    kurtosis = (m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4) / variance**2
    columns = (products / scored.n_rows - spectrum.mean * m1) * spectrum.scale
    explained = np.max(columns**2 / np.maximum(spectrum.variance, 1e-30)) / variance
    shape = kurtosis - skewness**2 + np.sqrt(24 / scored.n_rows)
    INFO.update(shape=shape,col=explained,skew=skewness)
    trust = float(np.clip((DOUBTFUL - shape) / (DOUBTFUL - CLEAR), 0, 1) * (explained < MAX_COLUMN_SHARE))
    if not trust:
        return 0.0, 0.5, 0.0
    # Two bells of one width, with r of the variance between them, have 2 r^3 + (kurtosis - 3) r = skewness^2.
    between = min(np.roots([2, 0, kurtosis - 3, -(skewness**2)]).real.max(), 1)
    lean = skewness / between**1.5
    share = (1 - lean / np.sqrt(lean**2 + 4)) / 2
    return trust, share, np.sqrt(between * variance * share * (1 - share))


def calibrate(
    data: Data, spectrum: Spectrum, targets: Targets, evidence: Evidence, stack: Stack, stated: np.ndarray | None
) -> tuple[Model, float]:
    """The stack as log-odds, and the trust in its two modes.

    The scale makes probabilities covary with the scores as classes do. Biased shares rank rows well and misplace
    the threshold, so the noisier they are, the more the threshold moves to the gap between two clear modes.
    """
    scored = data.map(_attach_fresh_scores, stack, spectrum.mean)
    information = evidence.information(targets)
    shares = np.average(targets.shares - evidence.biases[targets.sources], axis=0, weights=information)
    shares, covariance = np.clip(shares, 1e-4, 1 - 1e-4), stack.covariance
    shares = shares / (shares.sum() if len(shares) > 1 else 1)
    members = targets.scatter(information / information.sum() / targets.sizes)
    trust, modes_share, modes_covariance = _two_modes(scored, spectrum) if len(shares) == 1 else (0, 0, 0)
    INFO.update(cov=covariance,mcov=modes_covariance,mshare=modes_share)
    covariance += trust * (modes_covariance - covariance)
    if stated is not None:
        shares, members = stated, None
    intercept = log_odds(shares)

    def excess(scale: float) -> float:
        nonlocal intercept
        intercept, found = match_shares(scored, scale, shares, intercept, members)
        return found - covariance

    low, high = 1e-3, MAX_SPREAD * np.sqrt(len(shares))
    scale = low if excess(low) >= 0 else high if excess(high) <= 0 else optimize.brentq(excess, low, high, xtol=1e-3)
    excess(scale)
    if trust and stated is None:
        by_source = np.bincount(targets.sources, information, len(evidence.noise))
        doubt = 1 / np.sum(by_source / (evidence.row_variance + by_source * evidence.noise * BIAS_PER_NOISE**2))
        share = mean_probability(scored, scale, intercept)
        share += trust * doubt / (doubt + MODE_ERROR**2) * (modes_share - share)
        intercept = match_shares(scored, scale, share, intercept)[0]
    INFO.update(scale=scale)
    return Model(scale * stack.weights, intercept), trust
