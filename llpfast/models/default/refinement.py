"""Logistic regression on every column, fitted to the bags and to the rows' posterior classes."""

import numpy as np

from llpfast.core.data import Data
from llpfast.core.progress import track
from llpfast.loss import BagLoss
from llpfast.loss.counts import countable
from llpfast.models.default import constants
from llpfast.models.default.calibration import Calibrated
from llpfast.models.default.constants import enough
from llpfast.models.default.posteriors import soft_labels
from llpfast.models.default.scores import Model
from llpfast.models.default.spectrum import Spectrum
from llpfast.models.objective import LinearObjective, Prior

N_ROUNDS = 2
N_STEPS = 12


def prior_deviations(log_ratios: np.ndarray, spectrum: Spectrum, separation: float) -> np.ndarray:
    """Each weight's prior standard deviation. Its variance falls with its column's overdispersion.

    Separated classes have surer ratios, which then count for more.
    """
    variances = abs(log_ratios) ** (1 + separation / 2) / spectrum.overdispersion[:, None]
    variances *= constants.RATIO_PRIOR / (spectrum.variance @ variances + 1e-300)
    return np.sqrt(variances) * spectrum.scale[:, None]


def refine(
    data: Data,
    spectrum: Spectrum,
    first: Calibrated,
    count_likelihood: bool,
    n_threads: int | None,
    quick: bool = False,
) -> Model:
    """Improve the first model; if `quick`, for half a round only.

    The better its classes are separated, the more the rows' posteriors are sharpened and weigh, and the more of the
    model is learnt again from them.
    """
    model, targets, separation = first.model, first.targets, first.separation * enough(spectrum.n_rows)
    evidence = first.evidence
    noise = evidence.noise[targets.sources]
    exact, stated = noise < evidence.row_variance / targets.sizes, targets.stated(targets.weights)
    counts = exact & count_likelihood & countable(stated)[targets.index]
    n_outputs = targets.shares.shape[1]
    unexplained = max(1 - first.covariance**2 / (evidence.row_variance * n_outputs), 0.5)
    weights = np.where(counts, targets.weights, evidence.information(targets, constants.MISFIT, unexplained))
    loss = BagLoss(
        stated._replace(weights=targets.scatter(weights)), counts=targets.scatter(counts), n_threads=n_threads
    )
    centre = model.times(constants.KEPT ** (1 + first.separation) * (1 - separation), model.intercept)
    # Shares that are all noise leave nothing to fit.
    freedom = np.sqrt(max(min(2 * evidence.reliability[targets.sources].max(), 1), separation))
    # Given exact counts, each round's posteriors know more than its model.
    counts_per_row = min(np.count_nonzero(exact & ~targets.is_label) * n_outputs / spectrum.n_rows, 1)
    n_rounds = 1 if quick else N_ROUNDS + round(constants.EXTRA_ROUNDS * separation * counts_per_row)
    errors = (noise + targets.vagueness) / targets.weights
    for _ in track(range(n_rounds), "Refining"):
        scored = model.times(1 + separation, (1 + separation) * model.intercept).score(data, spectrum.mean)
        labelled, log_ratios = soft_labels(scored, spectrum, targets, errors, separation, centre.own)
        deviations = freedom * prior_deviations(log_ratios, spectrum, separation)
        prior = Prior(deviations.astype(spectrum.vectors.dtype), centre.weights.astype(spectrum.vectors.dtype))
        objective = LinearObjective(labelled, loss, 1.0, prior=prior, centre=spectrum.mean, n_threads=n_threads)
        start = objective.origin()
        start[objective.n_penalised :] = centre.intercept
        found = objective.unpack(objective.solve(start, N_STEPS // (1 + quick)).x.astype(np.float64))
        model = Model(found.weights, found.intercept + spectrum.mean @ found.weights, centre.own)
    return model
