"""The calibration that a group's shares rest on: the model's own, or one from rows that it was not trained on."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from llpfast.bags import Bags, align_rows, match_classes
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
from llpfast.evaluation.rows import refuse_training_labels, score_rows

# The belief that labels update may be wider than it claims: (factor on its deviations, probability).
_DOUBTS = ((1, 0.7), (3, 0.25), (9, 0.05))


def calibrate(model: Any, scores: np.ndarray, calibration: Any) -> tuple[Calibration, np.ndarray]:
    """Return the calibration, and the covariance of a factor on its log ratios and of offsets to them."""
    classifier = classifier_of(model)
    belief = stored_calibration(classifier) or from_model(classifier, scores)
    if calibration is None:
        if not hasattr(classifier, "class_prior_") and stored_calibration(classifier) is None:
            raise ValueError(
                f"A {type(classifier).__name__} does not record the class shares that it was trained on. "
                "Pass calibration=(X, labels) or (X, bags), or sample=(rows, labels). If it fits on Bags, "
                "use validate(...).model."
            )
        return belief, np.diag(belief.variances())
    if not isinstance(calibration, tuple | list) or len(calibration) != 2:
        raise TypeError(f"calibration must be (X, labels) or (X, bags); got a {type(calibration).__name__}.")
    bags, scored = align_rows(calibration[1], calibration[0]), score_rows(model, calibration[0])
    probabilities = scored.probabilities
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
            return belief, np.diag(belief.variances())
    refuse_training_labels(model, scored, rows[labelled])
    return update_with_labels(belief, held_out[labelled], stated[bag_of_row[labelled]])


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


def share_jacobian(q: np.ndarray, ratios: np.ndarray) -> tuple[np.ndarray, float]:
    """Differentiate the sum of the posteriors `q` by the factor and the offsets; and the factor's curvature."""
    moved = q * (ratios - (q * ratios).sum(axis=1, keepdims=True))
    return np.column_stack([moved.sum(axis=0), np.diag(q.sum(axis=0)) - q.T @ q]), float(np.vdot(moved, ratios))


def update_with_labels(belief: Calibration, scores: np.ndarray, labels: np.ndarray) -> tuple[Calibration, np.ndarray]:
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
        variances = factor**2 * belief.variances()
        best = minimize(objective, np.zeros(len(variances)), (variances,), jac=True, method="L-BFGS-B")
        jacobian, curvature = share_jacobian(softmax(logits(best.x), axis=1), ratios)
        hessian = np.vstack([np.r_[curvature, jacobian[:, 0]], jacobian]) + np.diag(1 / variances)
        changes.append(best.x)
        covariances.append(np.linalg.inv(hessian))
        evidence.append(np.log(probability) - best.fun - np.linalg.slogdet(hessian * variances)[1] / 2)
    weights = softmax(evidence)
    change = weights @ changes
    covariance = np.tensordot(weights, covariances, 1) + np.cov(changes, rowvar=False, aweights=weights, ddof=0)
    units = np.r_[1 / (1 + change[0]), np.ones(len(counts))]  # the factor now applies to the new ratios
    slope = belief.slope * (1 + change[0])
    assumes = f"the {len(labels):,} labelled rows are typical of their classes"
    updated = replace(
        belief, slope=slope, neutral=belief.neutral - change[1:] / slope, assumes=assumes, from_labels=True
    )
    return updated, covariance * np.outer(units, units)
