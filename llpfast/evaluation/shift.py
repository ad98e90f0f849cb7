"""A group's shares without labels from it, under either of two assumptions.

Picked by class, as an audience is: each class looks as it did in training (label shift), and the shares are the mix
under which the scores are most likely (Saerens, Latinne and Decaestecker, 2002). Picked by a feature, as graduates
are: a row's probabilities hold as they are (covariate shift), and the shares are their mean. The interval is that of
the two together, weighed by what the rows say.
"""

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit, ndtr, ndtri, softmax

from llpfast.evaluation.calibration import Calibration
from llpfast.evaluation.drift import Drift
from llpfast.evaluation.recalibration import share_jacobian

_SHARE_VARIANCE = 0.2  # how far groups differ before any evidence; it matters only for weak models
_LEAST_SD = 0.015  # likelihood ratios are never exactly linear in the scores
_UNTESTED_WEIGHT = 0.3  # of "picked by a feature", where the rows cannot be compared
# A model's error for a subgroup, in logits: always, for each standard deviation of drift, and on unlike rows.
_SUBGROUP_SD, _SD_PER_DRIFT, _UNLIKE_SD = 0.15, 0.25, 2.5
# A weak model overrates how much of a change in shares it sees; of a rare class it may see nothing.
_OVERRATING, _BLINDNESS, _RARE = 1.3, 0.8, 0.15

Estimate = tuple[np.ndarray, np.ndarray, np.ndarray]  # shares, and the lower and upper ends of their intervals


def unlabelled_shares(
    ratios: np.ndarray,
    belief: Calibration,
    covariance: np.ndarray,
    drift: Drift | None,
    unexplained: np.ndarray,
    level: float,
) -> Estimate:
    """Estimate shares from rows' log likelihood `ratios`.

    `covariance` is that of a factor on the ratios and of offsets to them. `unexplained` is the part of each class's
    variance that the model left in training, or zeros if labels have shown what it sees.
    """
    z = ndtri(0.5 + level / 2)
    missed = z / ndtri(0.95) * (np.ones_like(unexplained) if drift and drift.unlike else unexplained) ** 2
    by_class = _by_class(ratios, belief, covariance, missed, z)
    by_feature = _by_feature(ratios, belief, covariance, drift, z)
    weight = 0.0 if drift is None else drift.feature_weight
    shares = (1 - weight) * by_class[0] + weight * by_feature[0]
    if drift is None or drift.unlike:
        weight = _UNTESTED_WEIGHT if drift is None else max(weight, 0.9)
    grid = np.linspace(0, 1, 2001)
    below = (1 - weight) * _cdf(grid, by_class, z) + weight * _cdf(grid, by_feature, z)
    lower, upper = (np.array([np.interp(tail, own, grid) for own in below.T]) for tail in ndtr([-z, z]))
    unseen = _BLINDNESS * missed * (1 - belief.prior * len(shares) / 2 / _RARE).clip(0)
    lower, upper = lower - (unseen.sum() - unseen) * shares, upper + unseen
    return shares, lower.clip(0, shares), upper.clip(shares, 1)


def _cdf(grid: np.ndarray, estimate: Estimate, z: float) -> np.ndarray:
    """The distribution that is normal on each side of the shares, and has these intervals."""
    shares, lower, upper = estimate
    gaps = grid[:, None] - shares
    return ndtr(z * gaps / np.where(gaps < 0, shares - lower, upper - shares).clip(1e-9))


def _by_class(
    ratios: np.ndarray, belief: Calibration, covariance: np.ndarray, missed: np.ndarray, z: float
) -> Estimate:
    shares, deviations = _mixture_shares(ratios, belief.prior, covariance)
    reach = z * np.sqrt(deviations**2 + belief.bias_sd**2 + _LEAST_SD**2)
    further = _OVERRATING * missed * (shares - belief.prior)
    return shares, shares - np.maximum(reach, -further), shares + np.maximum(reach, further)


def _by_feature(
    ratios: np.ndarray, belief: Calibration, covariance: np.ndarray, drift: Drift | None, z: float
) -> Estimate:
    q = softmax(ratios + np.log(belief.prior), axis=1)
    shares, n_rows = q.mean(axis=0), len(q)
    sensitivity = share_jacobian(q, ratios)[0] / n_rows
    variances = ((sensitivity @ covariance) * sensitivity).sum(axis=1) + (q * (1 - q)).mean(axis=0) / n_rows
    reach = z * np.sqrt(variances + belief.bias_sd**2 + _LEAST_SD**2)
    error_sd = np.hypot(_SUBGROUP_SD, _SD_PER_DRIFT * (1 if drift is None else min(drift.by_feature, 1.5)))
    error_sd = _UNLIKE_SD if drift and drift.unlike else error_sd
    down, up = (expit(logit(shares) + step) - shares for step in (-z * error_sd, z * error_sd))
    return shares, shares - np.hypot(down, reach), shares + np.hypot(up, reach)


def _mixture_shares(ratios: np.ndarray, prior: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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
    sensitivity = inverse @ (share_jacobian(relative * shares, ratios)[0] / shares[:, None])
    # The shares are those of these very rows: their draw from a population is no error.
    sampling = inverse - (np.diag(shares) - np.outer(shares, shares)) / (n_rows + 1)
    values, vectors = np.linalg.eigh(sampling + sensitivity @ covariance @ sensitivity.T)
    values = values.clip(0)
    trust = vectors * (_SHARE_VARIANCE / (_SHARE_VARIANCE + values)) @ vectors.T
    shares = np.clip(prior + trust @ (shares - prior), 0, 1)
    return shares / shares.sum(), np.sqrt(vectors**2 @ values)
