"""Logistic regression on every column, fitted to the bags and to the rows' probable classes."""

from dataclasses import dataclass, replace

import numpy as np

from llpfast.core.data import Data
from llpfast.core.precision import MIN_SINGLE_SIZE
from llpfast.loss import BagLoss
from llpfast.loss.counts import countable
from llpfast.models.default.evidence import Evidence
from llpfast.models.default.posteriors import soft_labels
from llpfast.models.default.scores import Model
from llpfast.models.default.spectrum import Spectrum
from llpfast.models.default.targets import Targets
from llpfast.models.objective import LinearObjective, Prior


@dataclass(frozen=True)
class Recipe:
    """The three priors are variances that they give the log-odds."""

    ratio_prior: float  # shared among the columns by how far they lean toward a class
    even_prior: float  # shared evenly
    component_prior: float  # shared among the components by their squared eigenvalues
    kept: float  # the part of the first model at the prior's centre
    least_anchor: float
    n_rounds: int
    n_steps: int


# A table's first model is linear in the shares, and its few weights are better left to the bags.
TABLE = Recipe(4.0, 0.8, 6.0, kept=0.5, least_anchor=0.0, n_rounds=2, n_steps=50)
WIDE = Recipe(3.0, 0.3, 0.0, kept=1.0, least_anchor=0.1, n_rounds=1, n_steps=20)
RATIO_POWER = 2.6
# Posteriors of this many rows are worth as much as the model that they came from.
ROWS_TO_RELEARN = 3000
# With an exact count for every so many rows, each round's posteriors know more than its model: go on.
ROWS_PER_COUNT = 20
COUNTED_ROUNDS = 3, 6  # for two classes, and for more
COUNTED_STEPS = 10
# Bags of like rows ask more of a linear model than it can give; this much of their likeness counts as noise.
MISFIT_PER_LIKENESS = 0.03


def _prior(log_ratios: np.ndarray, spectrum: Spectrum, recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    """The standard deviation of each weight, and the loadings of the directions in which weights vary together."""
    lean = np.abs(log_ratios) ** RATIO_POWER
    variances = recipe.ratio_prior * lean / (spectrum.variance @ lean + 1e-300)
    variances += recipe.even_prior / spectrum.variance.sum()
    loadings = np.zeros((len(lean), 0))
    if recipe.component_prior:
        shares = spectrum.eigenvalues**2 / np.sum(spectrum.eigenvalues**2)
        loadings = spectrum.weights(np.diag(np.sqrt(recipe.component_prior * shares)))
    return np.sqrt(variances) * spectrum.scale[:, None], loadings


def refine(
    data: Data,
    spectrum: Spectrum,
    targets: Targets,
    evidence: Evidence,
    model: Model,
    separation: float,
    count_likelihood: bool,
    n_threads: int | None,
) -> Model:
    """Improve a calibrated model.

    The clearer its classes, the more the rows' posteriors are sharpened and weigh, and the more of the model is
    learnt again from them, under a prior that silences the columns that lean nowhere.
    """
    recipe = TABLE if spectrum.is_table else WIDE
    noise, sampling = evidence.noise[targets.sources], evidence.row_variance / targets.sizes
    errors = (noise + targets.vagueness + ~targets.counted * sampling) / targets.weights
    exact = targets.counted & (noise < sampling)
    counts = exact & count_likelihood & countable(stated := targets.stated(targets.weights))[targets.index]
    weights = np.where(counts, targets.weights, evidence.information(targets, MISFIT_PER_LIKENESS))
    loss = BagLoss(
        stated._replace(weights=targets.scatter(weights)), counts=targets.scatter(counts), n_threads=n_threads
    )
    anchor = recipe.least_anchor + (1 - recipe.least_anchor) * separation
    relearnt = separation * data.n_rows / (data.n_rows + ROWS_TO_RELEARN)
    dtype = np.float32 if model.weights.size >= MIN_SINGLE_SIZE else np.float64
    centre = Model(np.multiply(model.weights, recipe.kept * (1 - relearnt), dtype=dtype), model.intercept)
    # Shares that are all noise leave nothing to fit.
    freedom = np.sqrt(max(min(2 * evidence.reliability[targets.sources].max(), 1), separation))
    n_counts = np.count_nonzero(exact & ~targets.is_label) * targets.shares.shape[1]
    if separation and not spectrum.is_table and n_counts * ROWS_PER_COUNT > data.n_rows:
        recipe = replace(recipe, n_rounds=COUNTED_ROUNDS[model.intercept.size > 1], n_steps=COUNTED_STEPS)
    for _ in range(recipe.n_rounds):
        scored = model.times(1 + separation).score(data, spectrum.mean)
        labelled, log_ratios = soft_labels(scored, spectrum, targets, errors, anchor)
        deviations, loadings = (
            np.multiply(freedom, part, dtype=dtype) for part in _prior(log_ratios, spectrum, recipe)
        )
        prior = Prior(deviations, centre.weights, loadings if loadings.size else None)
        objective = LinearObjective(labelled, loss, 1.0, prior=prior, centre=spectrum.mean, n_threads=n_threads)
        start = np.zeros(objective.size, dtype)
        start[objective.n_penalised :] = centre.intercept
        found = objective.unpack(objective.solve(start, recipe.n_steps).x.astype(np.float64))
        model = Model(found.weights, found.intercept + spectrum.mean @ found.weights)
    return model
