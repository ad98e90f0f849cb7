"""Logistic regression on every column, fitted to the bags and to the rows' probable classes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import xlogy

from llpfast.core.data import Block, Data
from llpfast.core.kernels import kernels
from llpfast.core.precision import MIN_SINGLE_SIZE
from llpfast.core.solver import minimize
from llpfast.core.threads import resolve_threads
from llpfast.models.default.counts import CountLoss, log_products, row_slopes
from llpfast.models.default.evidence import Evidence
from llpfast.models.default.link import Model, by_class, probabilities
from llpfast.models.default.posteriors import attach_posteriors, leanings
from llpfast.models.default.spectrum import Spectrum
from llpfast.models.default.targets import Targets


@dataclass(frozen=True)
class Recipe:
    """The three priors are variances that they give the log-odds."""

    leaning_prior: float  # shared among the columns by how far they lean toward a class
    even_prior: float  # shared evenly
    component_prior: float  # shared among the components by their squared eigenvalues
    kept: float  # the part of the first model at the prior's centre
    least_anchor: float
    n_rounds: int
    n_steps: int


# A table's first model is linear in the shares, and its few weights are better left to the bags.
TABLE = Recipe(4.0, 0.8, 6.0, kept=0.5, least_anchor=0.0, n_rounds=2, n_steps=50)
WIDE = Recipe(3.0, 0.3, 0.0, kept=1.0, least_anchor=0.1, n_rounds=1, n_steps=20)
LEANING_POWER = 2.6
# Posteriors of this many rows are worth as much as the model that they came from.
ROWS_TO_RELEARN = 3000
# With an exact count for every so many rows, each round's posteriors know more than its model: go on.
ROWS_PER_COUNT = 20
COUNTED_ROUNDS = 3, 6  # for two classes, and for more
COUNTED_STEPS = 10
# Bags of like rows ask more of a linear model than it can give; this much of their likeness counts as noise.
MISFIT_PER_LIKENESS = 0.03


def _found(block: Block, weights: np.ndarray, intercept: np.ndarray, key: tuple[float, ...]) -> np.ndarray:
    """The backward pass takes over the forward pass's probabilities, if the block still has them."""
    known, found = block.memo.pop("probabilities", (None, None))
    return found if known == key else probabilities(block.X.dot(weights) + intercept)


def _forward(block: Block, model: Any, roots: np.ndarray, counted: np.ndarray) -> tuple[np.ndarray, ...]:
    found = _found(block, *model)
    block.memo["probabilities"] = model[2], found
    entropy = -np.vdot(block.attached, np.log(found))
    if found.shape[1] == 1:
        entropy -= np.vdot(1 - block.attached, np.log1p(-found))
    return block.members.sum(found), log_products(block, found[:, 0], roots, counted), np.array(entropy)


def _backward(
    block: Block, model: Any, anchor: float, slopes: np.ndarray, counts: Any
) -> tuple[np.ndarray, np.ndarray]:
    found = _found(block, *model)
    pulls = block.members.spread(slopes)
    pulls[:, 0] += row_slopes(block, found[:, 0], *counts)
    pulls *= found
    residuals = pulls - found * pulls.sum(axis=1, keepdims=True) + anchor * (found - block.attached)
    return residuals.sum(axis=0), block.X.tdot(residuals.astype(model[0].dtype, copy=False))


@dataclass(frozen=True)
class JointObjective:
    """The bags' loss + anchor * the cross-entropy of the rows' posteriors + a Gaussian prior.

    Its vector holds the intercept, then each weight's and each loading's distance from the prior's centre, in
    standard deviations.
    """

    labelled: Data  # with posteriors attached
    mean: np.ndarray
    targets: Targets
    information: np.ndarray
    counts: CountLoss
    anchor: float
    centre: Model
    deviations: np.ndarray
    loadings: np.ndarray
    n_threads: int | None

    def model(self, x: np.ndarray) -> Model:
        width = self.deviations.shape[1]
        own, shared = np.split(x[width:].reshape(-1, width), [len(self.deviations)])
        weights = self.deviations * own
        weights += self.centre.weights
        if shared.size:
            weights += self.loadings @ shared
        return Model(weights, self.centre.intercept + x[:width])

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        targets, counts, trial = self.targets, self.counts, self.model(x)
        intercept = trial.intercept - self.mean @ trial.weights
        model = trial.weights, intercept, (float(x @ x), *intercept)
        sums, logs, entropy = self.labelled.total(_forward, model, counts.roots, counts.index)
        means = by_class(sums[targets.index] / targets.sizes[:, None])
        wanted, weights = targets.nearest(means), self.information * ~counts.chosen
        value, count_slopes = counts(logs)
        # The divergence from the nearest allowed shares: Ardehaly and Culotta's Eq. 8, less its minimum.
        value += weights @ xlogy(wanted, wanted / means).sum(axis=1)
        slopes = -wanted / means * (weights / targets.sizes)[:, None]
        slopes = targets.scatter(np.diff(slopes) if sums.shape[1] == 1 else slopes)
        total, by_weight = self.labelled.total(
            _backward, model, self.anchor, slopes, (counts.roots, counts.index, count_slopes)
        )
        gradient = np.empty_like(x).reshape(-1, len(total))
        by_own, by_shared = np.split(gradient[1:], [len(by_weight)])
        np.matmul(self.mean[:, None], -total[None].astype(self.mean.dtype), out=by_own)
        by_own += by_weight
        gradient[0], by_shared[:] = total, self.loadings.T @ by_own
        by_own *= self.deviations
        rest, n_threads = gradient[1:].ravel(), resolve_threads(self.n_threads, len(x))
        value += kernels.add_ridge(rest, x[len(total) :], 1.0, rest, n_threads)
        return value + self.anchor * entropy, gradient.ravel()


def _prior(labelled: Data, spectrum: Spectrum, recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    """The standard deviation of each weight, and the loadings of the directions in which weights vary together."""
    lean = np.abs(leanings(labelled, spectrum)) ** LEANING_POWER
    variances = recipe.leaning_prior * lean / (spectrum.variance @ lean + 1e-300)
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
    clarity: float,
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
    counts = CountLoss(targets, exact & count_likelihood)
    information = evidence.information(targets, MISFIT_PER_LIKENESS)
    anchor = recipe.least_anchor + (1 - recipe.least_anchor) * clarity
    relearnt = clarity * data.n_rows / (data.n_rows + ROWS_TO_RELEARN)
    dtype = np.float32 if model.weights.size >= MIN_SINGLE_SIZE else np.float64
    centre = Model(np.multiply(model.weights, recipe.kept * (1 - relearnt), dtype=dtype), model.intercept)
    # Shares that are all noise leave nothing to fit.
    freedom = np.sqrt(max(min(2 * evidence.reliability[targets.sources].max(), 1), clarity))
    n_counts = np.count_nonzero(exact & ~targets.is_label) * targets.shares.shape[1]
    if clarity and not spectrum.is_table and n_counts * ROWS_PER_COUNT > data.n_rows:
        recipe = replace(recipe, n_rounds=COUNTED_ROUNDS[model.intercept.size > 1], n_steps=COUNTED_STEPS)
    mean = spectrum.mean.astype(dtype)
    for _ in range(recipe.n_rounds):
        labelled = attach_posteriors(model.times(1 + clarity).attach(data, spectrum.mean), targets, errors)
        deviations, loadings = (np.multiply(freedom, part, dtype=dtype) for part in _prior(labelled, spectrum, recipe))
        objective = JointObjective(
            labelled, mean, targets, information, counts, anchor, centre, deviations, loadings, n_threads
        )
        start = np.zeros((1 + sum(loadings.shape)) * deviations.shape[1], dtype)
        model = objective.model(minimize(objective, start, recipe.n_steps, n_threads=n_threads).x.astype(np.float64))
    return model
