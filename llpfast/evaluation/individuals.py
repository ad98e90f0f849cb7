"""What held-out bags can say about a model's accuracy on individuals."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from llpfast.bags import Bags
from llpfast.evaluation.agreement import group_means, spread
from llpfast.evaluation.calibration import Calibration
from llpfast.evaluation.folds import HeldOut
from llpfast.evaluation.margins import exact_bags
from llpfast.evaluation.sampling import wilson

_LEAST_GAIN = 0.1  # the part of the majority class's errors that a useful model avoids
_LEAST_RELIABILITY = 0.7  # the part of exact bags' differences that the rows must explain
_IMPOSSIBLE = 1.15  # an accuracy implied by the bags, beyond which they must differ in more than class


@dataclass(frozen=True)
class Individuals:
    """Evidence on a model's accuracy for single rows. Figures that could not be measured are NaN.

    Attributes
    ----------
    majority : float
        The accuracy of always guessing the largest class.
    lowest, highest : float
        The range of held-out accuracy that the bags' proportions allow.
    expected : float
        The accuracy if each class looks the same in every bag.
    contradicted : bool
        Whether the bags speak against that assumption.
    n_labels : int
    measured, measured_lower, measured_upper, label_majority : float
        The accuracy on held-out labelled rows, its 90% interval, and that of their own largest class.
    """

    majority: float = np.nan
    lowest: float = np.nan
    highest: float = np.nan
    expected: float = np.nan
    contradicted: bool = False
    n_labels: int = 0
    measured: float = np.nan
    measured_lower: float = np.nan
    measured_upper: float = np.nan
    label_majority: float = np.nan

    @property
    def status(self) -> str:
        """One of "confirmed" (by labels), "unconfirmed", "doubtful" and "no better" (than the majority class)."""
        if self.measured_lower > self.label_majority:
            return "confirmed"
        if self.measured_upper < _useful(self.label_majority) or self.expected < _useful(self.majority):
            return "no better"
        return "doubtful" if self.contradicted else "unconfirmed"

    def __str__(self) -> str:
        parts = [
            {
                "confirmed": "Labels confirm that it classifies individuals.",
                "unconfirmed": "It is not confirmed that it classifies individuals.",
                "doubtful": "It may only recognise the bags: they differ in more than their classes.",
                "no better": "On individuals it looks little or no better than guessing the largest class.",
            }[self.status]
        ]
        if self.n_labels:
            parts.append(
                f"Held-out accuracy is {self.measured:.1%} ({self.measured_lower:.0%} to {self.measured_upper:.0%}) on "
                f"{self.n_labels:,} labels, against {self.label_majority:.0%} for their largest class."
            )
        if not np.isnan(self.expected) and self.status != "confirmed":
            parts.append(
                f"The bags allow an accuracy from {self.lowest:.0%} to {self.highest:.0%}. If each class looked the "
                f"same in every bag it would be about {self.expected:.0%}; the largest class alone gives "
                f"{self.majority:.0%}."
            )
        return " ".join(parts)


def _useful(majority: float) -> float:
    return majority + _LEAST_GAIN * (1 - majority)


def judge_individuals(bags: Bags, held_out: HeldOut, excess: np.ndarray, calibration: Calibration) -> Individuals:
    """`excess` is the variance of each bag's stated proportions beyond sampling error."""
    found, labels = Individuals(), bags.is_label & (held_out.sizes > 0)
    if not bags.is_label[held_out.homes].all():
        found = _from_groups(bags, held_out, excess, calibration)
    if not labels.any():
        return found
    truth, n = bags.proportions[labels].argmax(axis=1), int(labels.sum())
    accuracy = np.mean(held_out.predicted[labels].argmax(axis=1) == truth)
    lower, upper = map(float, wilson(accuracy, n, 0.9))
    majority = float(np.bincount(truth).max() / n)
    return replace(
        found, n_labels=n, measured=float(accuracy), measured_lower=lower, measured_upper=upper, label_majority=majority
    )


def _from_groups(bags: Bags, held_out: HeldOut, excess: np.ndarray, calibration: Calibration) -> Individuals:
    grouped = ~bags.is_label[held_out.homes]
    scores, n_classes = held_out.scores[grouped], len(bags.classes)
    present, homes, sizes = np.unique(held_out.homes[grouped], return_inverse=True, return_counts=True)
    exact, bags, excess = exact_bags(bags)[present], bags.select(present), excess[present]
    stated, called = bags.proportions, scores.argmax(axis=1)
    shares = np.bincount(homes * n_classes + called, minlength=stated.size).reshape(stated.shape) / sizes[:, None]
    prior, called_overall = sizes @ stated / len(called), sizes @ shares / len(called)

    # Frechet's bounds in each bag. The tested rows' true shares may stray from the stated ones by noise and sampling.
    sampled = np.where(exact, 1 - sizes / bags.sizes, 1) / sizes
    slack = np.sqrt(stated * (1 - stated) * sampled[:, None] + (~exact * excess / n_classes)[:, None])
    low, high = (stated if end is None else end for end in (bags.lower, bags.upper))
    lowest = sizes @ (shares + (low - slack).clip(0) - 1).max(axis=1).clip(0) / len(called)
    highest = sizes @ np.minimum(shares, high + slack).sum(axis=1) / len(called)

    # The calibrated probabilities claim an accuracy, and with it a rate at which the calls follow the bags' shares.
    q = softmax(calibration.log_ratios(scores) + np.log(calibration.prior), axis=1)
    claimed, by_chance = q[np.arange(len(q)), called].mean(), prior @ called_overall
    weights = 1 / (spread(prior) / sizes + excess)
    x, y = (values - group_means(values, bags.sources, weights) for values in (stated, shares))
    covariance = np.array([np.bincount(called, own, n_classes) for own in (q - q.mean(axis=0)).T]) / len(q)
    predicted = (x / prior.clip(1e-9)) @ covariance
    scale = max((weights @ (x * predicted)).sum(), 1e-12)
    rate = (weights @ (x * y)).sum() / scale
    error = np.linalg.norm(weights * (x * (y - rate * predicted)).sum(axis=1)) / scale
    # Noise in the stated shares flattens that rate. Exact ones have none, so there it is the bags' other differences.
    total = max((weights @ x**2).sum(), 1e-12)
    reliability = np.clip(1 - weights @ (excess * ~exact) / total, 0.05, 1)
    expected = by_chance + np.clip((rate + error) / reliability, 0, 1) * (claimed - by_chance)
    unexplained = weights @ (excess * exact) / total > 1 - _LEAST_RELIABILITY
    impossible = exact.all() and by_chance + (rate - 2 * error) * (claimed - by_chance) > _IMPOSSIBLE
    expected = float(np.clip(expected, lowest, highest))
    return Individuals(float(prior.max()), float(lowest), float(highest), expected, bool(unexplained or impossible))
