"""From a model's scores to likelihood ratios, which hold for a group of any class mix.

A row's log likelihood ratio for each class is ``slope * (log probability - neutral)``. A `Calibration` is a
belief about those numbers. The model itself gives a first one, which held-out bags can sharpen.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from llpfast.evaluation.agreement import group_means, spread
from llpfast.loss.link import match_shares, probabilities

# Beliefs before any evidence, as standard deviations. Slopes are on a log scale.
_CALIBRATED_SLOPE_SD = 0.3
_GUESSED_SLOPE_SD = 0.6
_LEAST_SLOPE_SD = 0.15
_OFFSET_SD = 0.15
_DRIFT_SD = 0.15  # of new rows' scores from held-out ones, in units of their spread
BIAS_PER_NOISE = 0.45  # proportions that are off one by one may be off on average too
_BAG_EFFECT_SD = 0.07  # bags differ in more than class, which makes them look more or less separated
_UNKNOWN_CENTRE_SD = 0.1  # a model's mean probability in training need not be the stated share


@dataclass(frozen=True)
class Calibration:
    slope: float
    neutral: np.ndarray  # (n_classes,): the scores of a row that favours no class
    prior: np.ndarray  # (n_classes,): the class shares of the rows that were calibrated on
    slope_sd: float
    offset_sd: float  # of each class's log ratio
    bias_sd: float  # of the stated proportions' common error, which shifts every share
    assumes: str
    from_labels: bool = False

    def variances(self) -> np.ndarray:
        """Of a factor on the log ratios, and of each class's offset."""
        return np.r_[self.slope_sd, np.full(len(self.prior), self.offset_sd)] ** 2

    def log_ratios(self, scores: np.ndarray) -> np.ndarray:
        return self.slope * (scores - self.neutral)


def scores_of(probabilities: np.ndarray) -> np.ndarray:
    """Return centred log probabilities."""
    logs = np.log(np.clip(probabilities, 1e-7, 1), dtype=np.float64)
    return logs - logs.mean(axis=1, keepdims=True)


def score_sd(scores: np.ndarray) -> float:
    """Return the root of the variance of `scores`, summed over classes."""
    return float(np.sqrt(scores.var(axis=0).sum()))


def is_calibrated(classifier: Any) -> bool:
    return getattr(classifier, "is_calibrated", False)


def stored_calibration(classifier: Any) -> Calibration | None:
    """Return the calibration that the classifier keeps for its present fit, if any."""
    fields = dict(getattr(classifier, "share_calibration_", {}))
    # Files of format 1 keep a calibration past a refit, with the sum of |coef| that it was made for.
    if "fit" in fields and not np.isclose(fields.pop("fit"), np.abs(classifier.coef_).sum(dtype=np.float64), 1e-9):
        return None
    return Calibration(**fields) if fields else None


def from_model(classifier: Any, scores: np.ndarray) -> Calibration:
    """Calibrate on nothing but what `classifier` noted in training, and the `scores` of the new group."""
    prior = _positive(getattr(classifier, "class_prior_", np.ones(scores.shape[1])))
    stated = "the training proportions were right on average"
    as_given = scores_of(prior[None])[0]
    if is_calibrated(classifier):
        bias_sd = BIAS_PER_NOISE * float(np.mean([*getattr(classifier, "noise_", {}).values()] or 0))
        assumes = f"the model's probabilities are about calibrated, and {stated}"
        return Calibration(1.0, as_given, prior, _CALIBRATED_SLOPE_SD, _OFFSET_SD, bias_sd, assumes)
    # Regularisation squeezes scores toward their mean. They are stretched about it to a usual spread;
    # the less they need that, the more the model is taken at its word.
    slope, gap, centre = max(_usual_slope(scores, prior), 1), _usual_gap(len(prior)), as_given
    offset_sd = 2 * _OFFSET_SD * np.sqrt(gap / _usual_gap(2))
    if hasattr(classifier, "mean_score_"):
        mean = classifier.mean_score_ if len(prior) == 2 else classifier.mean_score_[None]
        centre = scores_of(classifier.probabilities(mean))[0]
    else:
        offset_sd += _UNKNOWN_CENTRE_SD * slope if hasattr(classifier, "class_prior_") else 1 + slope
    stretched = centre - gap * prior / slope
    neutral = stretched + (as_given - stretched) / slope**2
    assumes = f"the model is about as accurate as a usual one (unchecked: see validate), and {stated}"
    return Calibration(slope, neutral, prior, _GUESSED_SLOPE_SD, offset_sd, 0.0, assumes)


def from_bags(
    scores: np.ndarray,
    bag_of_row: np.ndarray,
    stated: np.ndarray,
    sources: np.ndarray,
    excess: np.ndarray,
    calibrated: bool,
    prior: np.ndarray | None = None,
) -> Calibration:
    """Calibrate on rows of held-out bags.

    The right slope makes a bag's mean probability rise with its true share at the rate Var(probability) /
    Var(class). Noise in the stated shares, of variance up to `excess`, flattens the rate that is seen. So the
    bags give a range of slopes, and within it the first belief decides.

    `prior` is given if these are the training bags. A calibrated model has already placed its threshold on them.
    """
    own_threshold = calibrated and prior is not None
    prior = _positive(stated[bag_of_row].mean(axis=0) if prior is None else prior)
    present, bag_of_row, sizes = np.unique(bag_of_row, return_inverse=True, return_counts=True)
    stated, sources, excess = stated[present], sources[present], excess[present]
    averaging = sparse.csr_array((1 / sizes[bag_of_row], (bag_of_row, np.arange(len(scores)))))
    weights = 1 / (spread(prior) / sizes + excess)
    stated = stated - group_means(stated, sources, weights)
    reliability = np.clip(1 - weights @ excess / max((weights @ stated**2).sum(), 1e-12), 0.05, 1)

    first, first_sd = (1.0, _CALIBRATED_SLOPE_SD) if calibrated else (_usual_slope(scores, prior), _GUESSED_SLOPE_SD)
    grid = np.linspace(-3, 2, 16)
    seen, errors = np.empty((2, len(grid)))
    for i, slope in enumerate(first * np.exp(grid)):
        q = probabilities(slope * scores, match_shares(slope * scores, prior))
        means = averaging @ q
        means -= group_means(means, sources, weights)
        covariance = np.cov(q.T, bias=True)
        predicted = (stated / prior) @ covariance
        scale = max((weights @ (stated * predicted)).sum(), 1e-300)
        seen[i] = (weights @ (stated * means)).sum() / scale
        terms = weights * (stated * (means - seen[i] * predicted)).sum(axis=1)
        # Few bags can agree by luck, so the error is at least that of drawing their rows.
        drawing = (weights**2 / sizes) @ ((stated @ covariance) * stated).sum(axis=1)
        errors[i] = np.sqrt(max(terms @ terms, drawing * (1 - covariance.trace() / spread(prior)))) / scale
    fine = np.linspace(grid[0], grid[-1], 401)
    seen, errors = np.interp(fine, grid, seen), np.interp(fine, grid, errors)
    # Whatever else goes with a bag's share steepens the rate, so that is no case against a calibrated model.
    gaps = seen - seen.clip(reliability, np.inf if calibrated else 1)
    # If no slope fits, the bags differ in ways that we do not model, and count for less.
    misfit = gaps / np.hypot(errors, _BAG_EFFECT_SD + 2 * np.abs(gaps).min())
    # Heavy tails let clear evidence overrule the first belief.
    belief = softmax(-(misfit**2) / 2 - 2.5 * np.log1p((fine / first_sd) ** 2 / 4))
    centre = belief @ fine
    slope = first * float(np.exp(centre))
    slope_sd = float(np.hypot(np.sqrt(belief @ (fine - centre) ** 2), _LEAST_SLOPE_SD))

    bias_sd = BIAS_PER_NOISE * float(np.sqrt(np.average(excess, weights=weights) / len(prior)))
    assumes = "the stated proportions of held-out bags were right on average, give or take half their noise"
    drift = _DRIFT_SD * slope * score_sd(scores) / np.sqrt(len(prior))
    offset_sd = float(max(_OFFSET_SD, drift))
    neutral = scores_of(prior[None])[0] if own_threshold else _neutral(scores, slope, prior)
    return Calibration(slope, neutral, prior, slope_sd, offset_sd, bias_sd, assumes)


def _positive(shares: np.ndarray) -> np.ndarray:
    shares = np.clip(np.asarray(shares, dtype=np.float64), 1e-6, 1)
    return shares / shares.sum()


def _usual_gap(n_classes: int) -> float:
    """Return the g at which a classifier is about 80% right, if log ratios are normal of variance g.

    The ratio of a row's own class is then higher than the others by g, on average.
    """
    return 1.8 + 2 * np.log(n_classes - 1)


def _usual_slope(scores: np.ndarray, prior: np.ndarray) -> float:
    """Return the factor that gives `scores` the variance of that classifier's log ratios."""
    gap, seen = _usual_gap(len(prior)), score_sd(scores)
    return float(np.sqrt(gap * (len(prior) - 1) + gap**2 * spread(prior)) / seen) if seen > 1e-9 else 1.0


def _neutral(pool: np.ndarray, slope: float, prior: np.ndarray) -> np.ndarray:
    return (np.log(prior) - match_shares(slope * pool, prior)) / slope
