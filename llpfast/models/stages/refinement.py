"""Logistic regression on every column, fitted to the bags and to the rows' probable classes."""

from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import numpy as np
from scipy.special import xlogy

from llpfast.core.data import Block, Data
from llpfast.core.solver import minimize
from llpfast.models.stages.counts import CountLoss, log_products, row_slopes
from llpfast.models.stages.evidence import Evidence
from llpfast.models.stages.link import Model, by_class, probabilities
from llpfast.models.stages.posteriors import attach_posteriors, leanings
from llpfast.models.stages.spectrum import Spectrum
from llpfast.models.stages.targets import Targets

C=dict(S=3,St=8,beta0=.1,floor=.1,floort=.7,n0=3000,sh=2,rounds=1,R=4,count=1,pw=2,it=20,itr=10,keep=1)


def _found(block: Block, key: int, weights: np.ndarray, intercept: np.ndarray) -> np.ndarray:
    """The backward pass reuses the forward pass's probabilities, if the block still has them."""
    known, found = block.memo.get("probabilities", (None, None))
    if known != key:
        found = probabilities(block.X.dot(weights) + intercept)
        block.memo["probabilities"] = key, found
    return found


def _forward(block: Block, model: Any, roots: np.ndarray, counted: np.ndarray) -> tuple[np.ndarray, ...]:
    found = _found(block, *model)
    entropy = -np.vdot(block.attached, np.log(found))
    if found.shape[1] == 1:
        entropy -= np.vdot(1 - block.attached, np.log1p(-found))
    return block.members.sum(found), log_products(block.members, found[:, 0], roots, counted), np.array(entropy)


def _backward(
    block: Block, model: Any, anchor: float, slopes: np.ndarray, counts: Any
) -> tuple[np.ndarray, np.ndarray]:
    found = _found(block, *model)
    pulls = block.members.spread(slopes)
    pulls[:, 0] += row_slopes(block.members, found[:, 0], *counts)
    pulls *= found
    residuals = pulls - found * pulls.sum(axis=1, keepdims=True) + anchor * (found - block.attached)
    return residuals.sum(axis=0), block.X.tdot(residuals)


@dataclass(frozen=True)
class JointObjective:
    """The bags' loss + anchor * the cross-entropy of the rows' posteriors + a Gaussian prior.

    Its vector holds the intercept, then the weights in the prior's standard deviations from the prior's centre.
    """

    labelled: Data  # with posteriors attached
    mean: np.ndarray
    targets: Targets
    information: np.ndarray
    counts: CountLoss
    anchor: float
    centre: Model
    deviations: np.ndarray

    def model(self, x: np.ndarray) -> Model:
        width = self.deviations.shape[1]
        weights = self.centre.weights + self.deviations * x[width:].reshape(-1, width)
        return Model(weights, self.centre.intercept + x[:width])

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        targets, counts, trial = self.targets, self.counts, self.model(x)
        model = uuid4().int, trial.weights, trial.intercept - self.mean @ trial.weights
        sums, logs, entropy = self.labelled.total(_forward, model, counts.roots, counts.index)
        means = by_class(sums[targets.index] / targets.sizes[:, None])
        wanted = targets.nearest(means) * (self.information * ~counts.chosen)[:, None]
        value, count_slopes = counts(logs)
        # The divergence from the nearest allowed shares: Ardehaly and Culotta's Eq. 8, less its minimum.
        value += xlogy(wanted, wanted / (means * np.maximum(wanted.sum(axis=1, keepdims=True), 1e-300))).sum()
        slopes = -wanted / means / targets.sizes[:, None]
        slopes = targets.scatter(np.diff(slopes) if sums.shape[1] == 1 else slopes)
        total, by_weight = self.labelled.total(
            _backward, model, self.anchor, slopes, (counts.roots, counts.index, count_slopes)
        )
        own = x[len(total) :]
        gradient = self.deviations * (by_weight - np.outer(self.mean, total))
        return value + self.anchor * entropy + own @ own / 2, np.append(total, gradient.ravel() + own)


def refine(
    data: Data, spectrum: Spectrum, targets: Targets, evidence: Evidence, model: Model, clarity: float, n_threads: Any
) -> Model:
    table=spectrum.is_table
    errors = evidence.noise[targets.sources] + targets.vagueness + ~targets.counted * evidence.row_variance / targets.sizes
    exact = targets.counted & (evidence.noise[targets.sources] * targets.sizes < evidence.row_variance)
    counts = CountLoss(targets, exact & bool(C['count']))
    base=0 if table else C['beta0']
    anchor = base + (1 - base) * clarity
    kept = (1 - clarity * data.n_rows / (data.n_rows + C['n0']))*C['keep']
    centre = Model(model.weights * kept, model.intercept)
    constraints = np.count_nonzero(exact & ~targets.is_label) * targets.shares.shape[1]
    n_rounds = C['R'] if clarity and constraints > data.n_rows / 20 else 1
    for _ in range(n_rounds):
        scored = model.times(1 + (C['sh']-1)*clarity).attach(data, spectrum.mean)
        labelled = attach_posteriors(scored, targets, errors / targets.weights)
        lean = np.abs(leanings(labelled, spectrum))**C['pw']
        prior = lean / (spectrum.variance @ lean + 1e-300) + C['floort' if table else 'floor'] / spectrum.variance.sum()
        deviations = np.sqrt(C['St' if table else 'S'] * prior) * spectrum.scale[:, None]
        objective = JointObjective(
            labelled, spectrum.mean, targets, evidence.information(targets), counts, anchor, centre, deviations
        )
        n_steps = (C['it'] if n_rounds == 1 else C['itr']) * (3 if table else 1)
        start = np.zeros(deviations.size + deviations.shape[1])
        model = objective.model(minimize(objective, start, n_steps, n_threads=n_threads).x)
    return model
