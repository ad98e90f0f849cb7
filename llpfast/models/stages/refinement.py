"""Logistic regression on every column, fitted to the bags and to the rows' probable classes."""

from dataclasses import replace
from uuid import uuid4

import numpy as np

from llpfast.core.data import Block, Data
from llpfast.core.solver import minimize
from llpfast.models.stages.calibration import Model, attach_scores
from llpfast.models.stages.evidence import Evidence
from llpfast.models.stages.link import MAX_SCORE, by_class, log_odds, probabilities
from llpfast.models.stages.spectrum import Spectrum
from llpfast.models.stages.targets import Targets

C=dict(S=10,St=10,it=20,beta0=.1,betat=.0,rounds=1,floor=.1,keep=1,ro=0,beta1=1)


def _tilted(block: Block, offsets: np.ndarray) -> np.ndarray:
    bags_per_row = np.maximum(block.members.spread((offsets != 0).any(axis=1).astype(np.float64)), 1)
    return probabilities(block.attached[0] + block.members.spread(offsets) / bags_per_row[:, None]**.5)


def _tilted_sums(block: Block, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    found = _tilted(block, offsets)
    return block.members.sum(found), block.members.sum(found * (1 - found))


def _attach_start(block: Block, model: Model, mean: np.ndarray) -> Block:
    return replace(block, attached=(attach_scores(block, model.weights, mean).attached + model.intercept,))


def _attach_posterior(block: Block, offsets: np.ndarray) -> Block:
    return replace(block, attached=_tilted(block, offsets))


def _posterior(data: Data, spectrum: Spectrum, targets: Targets, noise: np.ndarray, model: Model) -> Data:
    """Each row's class probabilities once its bags' scores are shifted toward their shares, as far as noise allows."""
    scored = data.map(_attach_start, model, spectrum.mean)
    sizes, offsets = targets.sizes[:, None], np.zeros_like(targets.shares)
    slack = sizes**2 * noise[:, None] + 0.02
    for _ in range(8):
        sums, slopes = (total[targets.index] for total in scored.total(_tilted_sums, targets.scatter(offsets)))
        offsets += 0.7 * np.clip((sizes * targets.shares - sums - slack * offsets) / (slopes + slack), -2, 2)
    return scored.map(_attach_posterior, targets.scatter(offsets))


def _class_sums(block: Block) -> tuple[np.ndarray, np.ndarray]:
    return block.attached.sum(axis=0), block.X.tdot(block.attached)


def _relevance(labelled: Data, spectrum: Spectrum) -> np.ndarray:
    """The prior variance of each weight, up to a factor: large for a term that leans far toward a class."""
    mass, sums = labelled.total(_class_sums)
    n, scale = labelled.n_rows, spectrum.scale[:, None]
    covariance = (sums - np.outer(spectrum.mean, mass)) * scale / n
    level = np.abs(spectrum.mean) * spectrum.scale
    typical = spectrum.variance.sum() / max(level.sum(), 1e-30)
    lean = np.square(covariance / (level + 3 * typical / n + 1e-30)[:, None])
    if spectrum.is_table:
        lean = np.ones_like(lean)
    lean = lean / (spectrum.variance @ lean + 1e-300) + C['floor'] / spectrum.variance.sum()
    return lean * scale**2


def _probabilities(block: Block, key: int, weights: np.ndarray, intercept: np.ndarray) -> np.ndarray:
    if block.memo.get("key") != key:
        block.memo.update(key=key, found=probabilities(block.X.dot(weights) + intercept))
    return block.memo["found"]


def _forward(block: Block, *model) -> tuple[np.ndarray, np.ndarray]:
    found = _probabilities(block, *model)
    return block.members.sum(found), np.array(-np.vdot(by_class(block.attached), np.log(by_class(found))))


def _backward(block: Block, slopes: np.ndarray, anchor: float, *model) -> tuple[np.ndarray, np.ndarray]:
    found = _probabilities(block, *model)
    pulls = block.members.spread(slopes) * found
    residuals = pulls - found * pulls.sum(axis=1, keepdims=True) + anchor * (found - block.attached)
    return residuals.sum(axis=0), block.X.tdot(residuals)


def refine(
    data: Data, spectrum: Spectrum, targets: Targets, evidence: Evidence, model: Model, trust: float, n_threads
) -> Model:
    information = evidence.information(targets)
    stated = by_class(np.clip(targets.shares - evidence.biases[targets.sources],0,1))
    stated /= stated.sum(axis=1, keepdims=True)
    labelled = _posterior(data, spectrum, targets, (evidence.noise[targets.sources] + targets.vagueness)/targets.weights, model)
    base = C['betat'] if spectrum.is_table else C['beta0']
    anchor = base + (C['beta1'] - base) * trust
    roots = np.sqrt(C['St' if spectrum.is_table else 'S'] * _relevance(labelled, spectrum))
    centre = model.weights * (1 - trust) * (C['keep'] if not spectrum.is_table else C.get('keept',1))
    width = centre.shape[1]
    step = 0.3

    def unpack(x):
        return Model(centre + roots * x[width:].reshape(-1, width), model.intercept + step * x[:width])

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        trial = unpack(x)
        arguments = uuid4().int, trial.weights, trial.intercept - spectrum.mean @ trial.weights
        sums, entropy = labelled.total(_forward, *arguments)
        means = by_class(sums[targets.index] / targets.sizes[:, None])
        value = -information @ (stated * np.log(means)).sum(axis=1)
        slopes = -(information / targets.sizes)[:, None] * stated / means
        slopes = np.diff(slopes) if width == 1 else slopes
        total, by_weight = labelled.total(_backward, targets.scatter(slopes), anchor, *arguments)
        gradient = roots * (by_weight - np.outer(spectrum.mean, total))
        own = x[width:]
        return value + anchor * entropy + own @ own / 2, np.append(step * total, gradient.ravel() + own)

    return unpack(minimize(objective, np.zeros(width + centre.size), C['it'] * (3 if spectrum.is_table else 1), n_threads=n_threads).x)
