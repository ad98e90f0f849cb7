"""The class shares of a new group."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import null_space
from scipy.optimize import minimize
from scipy.special import log_softmax, ndtri, softmax

from llpfast.bags import Bags, as_bags, match_classes
from llpfast.evaluation.agreement import estimate_noise, spread
from llpfast.evaluation.calibration import (
    Calibration,
    from_bags,
    from_model,
    is_calibrated,
    scores_of,
    stored_calibration,
)
from llpfast.evaluation.pipelines import classifier_of

# The belief that labels update may be wider than it claims: (factor on its deviations, probability).
_DOUBTS = ((1, 0.7), (3, 0.25), (9, 0.05))
_SHARE_VARIANCE = 0.2  # how far groups differ before any evidence; it matters only for weak models
_LEAST_SD = 0.015  # likelihood ratios are never exactly linear in the scores


@dataclass(frozen=True, eq=False)
class ShareEstimate:
    """What `estimate_share` returns. Print it for a summary.

    Attributes
    ----------
    classes, shares, lower, upper : ndarray of shape (n_classes,)
        Each class, its estimated share, and the ends of its interval.
    level : float
        The probability that each interval is meant to hold its share.
    n_rows : int
    assumes : str
        What the intervals rest on.
    """

    classes: np.ndarray
    shares: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    level: float
    n_rows: int
    assumes: str

    def to_frame(self) -> pd.DataFrame:
        """Return the columns ``share``, ``lower`` and ``upper``, indexed by class."""
        columns = {"share": self.shares, "lower": self.lower, "upper": self.upper}
        return pd.DataFrame(columns, pd.Index(self.classes, name="class"))

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values."""
        classes = self.to_frame().rename(index=str).to_dict("index")
        return {"classes": classes, "level": self.level, "n_rows": self.n_rows, "assumes": self.assumes}

    def __str__(self) -> str:
        width = max(len(str(label)) for label in self.classes)
        lines = [
            f"  {label!s:<{width}}  {share:6.1%}  ({lower:.1%} to {upper:.1%})"
            for label, share, lower, upper in self.to_frame().itertuples()
        ]
        head = f"Shares among {self.n_rows:,} row{'s' * (self.n_rows > 1)}, with {self.level * 100:g}% intervals:"
        return "\n".join([head, *lines, self.assumes])


def estimate_share(model: Any, X: Any, calibration: Any = None, *, level: float = 0.9) -> ShareEstimate:
    """Estimate the class shares of a new group, with intervals.

    A group's mean probability is pulled toward the training shares. This finds instead the mix of classes
    under which the group's scores are most likely (Saerens, Latinne and Decaestecker, 2002).

    Parameters
    ----------
    model : fitted classifier or Pipeline
    X : as for ``model.predict_proba``
        The group's rows.
    calibration : (X, labels) or (X, Bags), optional
        Rows that the model was not trained on. Labels may come in any mix of classes, and 50 are useful.
        By default the calibration that `validate` left on its ``model`` is used, or else the model's own.
    level : float
        The intervals' coverage.

    Returns
    -------
    ShareEstimate
    """
    return share_from_probabilities(model, model.predict_proba(X), calibration, level=level)


def share_from_probabilities(
    model: Any, probabilities: Any, calibration: Any = None, *, level: float = 0.9
) -> ShareEstimate:
    """Do `estimate_share` on a group's ``model.predict_proba``, which may have been computed in batches."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.9; got {level!r}.")
    classifier = classifier_of(model)
    classes = np.array(classifier.classes_)
    probabilities = np.asarray(probabilities, dtype=np.float64)
    if probabilities.shape[1:] != classes.shape or not probabilities.size or np.isnan(probabilities).any():
        raise ValueError(
            f"The group needs at least one row, with probabilities of {len(classes)} classes and no NaN; "
            f"got shape {probabilities.shape}."
        )
    scores = scores_of(probabilities)
    belief, covariance = _calibrate(model, classifier, scores, calibration)
    shares, deviations = _estimate(belief.log_ratios(scores), belief.prior, covariance)
    reach = ndtri(0.5 + level / 2) * np.sqrt(deviations**2 + belief.bias_sd**2 + _LEAST_SD**2)
    assumes = f"The intervals assume that each class looks the same in this group as {belief.assumes}."
    lower, upper = np.clip([shares - reach, shares + reach], 0, 1)
    return ShareEstimate(classes, shares, lower, upper, float(level), len(scores), assumes)


def _calibrate(model: Any, classifier: Any, scores: np.ndarray, calibration: Any) -> tuple[Calibration, np.ndarray]:
    """Return the calibration, and the covariance of a factor on its log ratios and of offsets to them."""
    belief = stored_calibration(classifier) or from_model(classifier, scores)
    if calibration is None:
        if not hasattr(classifier, "class_prior_") and stored_calibration(classifier) is None:
            raise ValueError(
                f"A {type(classifier).__name__} does not record the class shares that it was trained on. "
                "Use validate(...).model, or pass calibration=(X, labels) or calibration=(X, bags)."
            )
        return _unlabelled(belief, "in training")
    if not isinstance(calibration, tuple | list) or len(calibration) != 2:
        raise TypeError(f"calibration must be (X, labels) or (X, bags); got a {type(calibration).__name__}.")
    bags = as_bags(calibration[1])
    probabilities = model.predict_proba(calibration[0])
    if len(bags) != len(probabilities):
        raise ValueError(f"calibration has {len(probabilities)} rows, but labels or bags for {len(bags)}.")
    bags = bags.select((bags.weights > 0) & bags.is_whole)
    if not bags.n_bags:
        raise ValueError("calibration has no whole bag. Split the rows with BagKFold, or pass labels.")
    stated = _aligned_proportions(bags, classifier.classes_)
    rows, bag_of_row = bags.membership.nonzero()
    held_out, labelled = scores_of(probabilities)[rows], bags.is_label[bag_of_row]
    if not labelled.all():
        noise = estimate_noise(stated, bags.means(probabilities), bags.sizes, bags.sources, bags.weights)
        sample = held_out[~labelled], bag_of_row[~labelled]
        belief = from_bags(*sample, stated, bags.sources, noise.excess, is_calibrated(classifier))
        if not labelled.any():
            return _unlabelled(belief, "in the calibration bags")
    return _update_with_labels(belief, held_out[labelled], stated[bag_of_row[labelled]])


def _unlabelled(belief: Calibration, where: str) -> tuple[Calibration, np.ndarray]:
    return replace(belief, assumes=f"{where}, and that {belief.assumes}"), np.diag(_variances(belief))


def _variances(belief: Calibration) -> np.ndarray:
    return np.r_[belief.slope_sd, np.full(len(belief.prior), belief.offset_sd)] ** 2


def _aligned_proportions(bags: Bags, classes: np.ndarray) -> np.ndarray:
    """Return the bags' proportions in the model's columns."""
    columns = match_classes(bags.classes, classes, one_to_one=True)
    if (columns < 0).any():
        raise ValueError(
            f"calibration has the classes {bags.classes[columns < 0].tolist()[:5]}, but the model knows "
            f"{classes.tolist()}. Name them alike."
        )
    stated = np.zeros((bags.n_bags, len(classes)))
    stated[:, columns] = bags.proportions
    return stated


def _jacobian(q: np.ndarray, ratios: np.ndarray) -> tuple[np.ndarray, float]:
    """Differentiate the sum of the posteriors `q` by the factor and the offsets; and the factor's curvature."""
    moved = q * (ratios - (q * ratios).sum(axis=1, keepdims=True))
    return np.column_stack([moved.sum(axis=0), np.diag(q.sum(axis=0)) - q.T @ q]), float(np.vdot(moved, ratios))


def _update_with_labels(belief: Calibration, scores: np.ndarray, labels: np.ndarray) -> tuple[Calibration, np.ndarray]:
    """Do Bayesian logistic regression of one-hot `labels`, given their counts, by Laplace's method."""
    counts = labels.sum(axis=0)
    if np.count_nonzero(counts) < 2:
        raise ValueError(f"All {len(labels)} calibration labels are of one class. Add some of another.")
    ratios, base = belief.log_ratios(scores), np.log(counts + 1e-12)
    # Labels can measure a bias in the shares: as offsets, which are larger the less the classes overlap.
    q = softmax(ratios + base, axis=1)
    separation = q.var(axis=0).sum() / spread(q.mean(axis=0))
    shift = belief.bias_sd * separation / max(1 - separation, 0.1) * np.sqrt(len(counts)) / spread(belief.prior)
    belief = replace(belief, offset_sd=float(np.hypot(belief.offset_sd, shift)), bias_sd=0.0)

    def logits(change: np.ndarray) -> np.ndarray:
        return (1 + change[0]) * ratios + change[1:] + base

    def objective(change: np.ndarray, variances: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(logits(change), axis=1)
        errors = np.exp(logs) - labels
        gradient = np.r_[np.vdot(errors, ratios), errors.sum(axis=0)] + change / variances
        return change @ (change / variances) / 2 - np.vdot(logs, labels), gradient

    changes, covariances, evidence = [], [], []
    for factor, probability in _DOUBTS:
        variances = factor**2 * _variances(belief)
        best = minimize(objective, np.zeros(len(variances)), (variances,), jac=True, method="L-BFGS-B")
        jacobian, curvature = _jacobian(softmax(logits(best.x), axis=1), ratios)
        hessian = np.vstack([np.r_[curvature, jacobian[:, 0]], jacobian]) + np.diag(1 / variances)
        changes.append(best.x)
        covariances.append(np.linalg.inv(hessian))
        evidence.append(np.log(probability) - best.fun - np.linalg.slogdet(hessian * variances)[1] / 2)
    weights = softmax(evidence)
    change = weights @ changes
    covariance = np.tensordot(weights, covariances, 1) + np.cov(changes, rowvar=False, aweights=weights, ddof=0)
    units = np.r_[1 / (1 + change[0]), np.ones(len(counts))]  # the factor now applies to the new ratios
    slope = belief.slope * (1 + change[0])
    assumes = f"among the {len(labels):,} labelled rows"
    updated = replace(belief, slope=slope, neutral=belief.neutral - change[1:] / slope, assumes=assumes)
    return updated, covariance * np.outer(units, units)


def _estimate(ratios: np.ndarray, prior: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the most likely shares given rows' log likelihood ratios, and their standard deviations."""
    n_rows, n_classes = ratios.shape
    odds = softmax(ratios, axis=1)

    def objective(logits: np.ndarray) -> tuple[float, np.ndarray]:
        # One imagined row, split as in training, keeps every share above zero.
        shares = softmax(logits)
        totals = odds @ shares + 1e-300
        counts = (1 / totals) @ odds * shares + prior
        return -np.log(totals).sum() - prior @ log_softmax(logits), (n_rows + 1) * shares - counts

    shares = softmax(minimize(objective, np.log(prior), jac=True, method="L-BFGS-B", tol=1e-12).x)
    relative = odds / (odds @ shares)[:, None]
    basis = null_space(np.ones((1, n_classes)))
    information = basis.T @ (relative.T @ relative) @ basis + 1e-9 * np.eye(n_classes - 1)
    inverse = basis @ np.linalg.solve(information, basis.T)
    sensitivity = inverse @ (_jacobian(relative * shares, ratios)[0] / shares[:, None])
    # The shares are those of these very rows: their draw from a population is no error.
    sampling = inverse - (np.diag(shares) - np.outer(shares, shares)) / (n_rows + 1)
    values, vectors = np.linalg.eigh(sampling + sensitivity @ covariance @ sensitivity.T)
    values = values.clip(0)
    trust = vectors * (_SHARE_VARIANCE / (_SHARE_VARIANCE + values)) @ vectors.T
    shares = np.clip(prior + trust @ (shares - prior), 0, 1)
    return shares / shares.sum(), np.sqrt(vectors**2 @ values)
