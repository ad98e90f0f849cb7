"""The split of the unlabelled rows into clusters that lies nearest to what the bags suggest."""

from dataclasses import replace

import numpy as np

from llpfast.core.data import Block, Data
from llpfast.models.stages.link import by_class, log_odds, outputs, probabilities
from llpfast.models.stages.spectrum import Spectrum
from llpfast.models.stages.targets import draws_from

MAX_ROWS = 50_000
# With fewer rows for each component, noise alone would split into clusters.
ROWS_PER_COMPONENT = 20
N_STEPS = 40
MOMENTUM = 0.5
# No direction's variance may lie more than this between the clusters, or one indicator would take over.
MAX_SEPARATION = 0.85


def _attach_points(block: Block, spectrum: Spectrum, probe: np.ndarray, rate: float, k: int) -> Block:
    """A sample of the rows' components, scaled to one length: a long text is no surer than a short one."""
    chosen = draws_from(block.X.dot(probe) - spectrum.mean @ probe) < rate
    points = np.hstack([part[chosen] for part in spectrum.project(block)])[:, :k].astype(np.float32)
    points /= np.sqrt(np.square(points).mean(axis=1, keepdims=True)) + 1e-6
    return replace(block, attached=points)


def _moments(block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    points = block.attached
    return np.array(len(points)), points.sum(axis=0, dtype=np.float64), (points.T @ points).astype(np.float64)


def _assign(block: Block, weights: np.ndarray, intercept: np.ndarray) -> tuple[np.ndarray, ...]:
    assigned = probabilities(block.attached @ weights.astype(np.float32) + intercept.astype(np.float32))
    mass, slope = (values.sum(axis=0, dtype=np.float64) for values in (assigned, assigned * (1 - assigned)))
    return mass, slope, (block.attached.T @ assigned).astype(np.float64)


def find_clusters(
    data: Data, spectrum: Spectrum, probe: np.ndarray, start: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """EM for Gaussian clusters of one covariance and these shares; it starts and ends on the components."""
    k = min(len(start), max(data.n_rows // ROWS_PER_COMPONENT, 2))
    points = data.map(_attach_points, spectrum, probe, MAX_ROWS / data.n_rows, k)
    n, sums, products = points.total(_moments)
    if n <= k:
        return np.zeros_like(start)
    mean = sums / n
    covariance = products / n - np.outer(mean, mean) + 1e-4 * np.eye(k)
    precision = np.linalg.inv(covariance)
    weights = start[:k] * np.sqrt(8 * start.shape[1] / (np.sum(start[:k] * (covariance @ start[:k])) + 1e-30))
    intercept, previous = log_odds(shares), weights
    for _ in range(N_STEPS):
        ahead = weights + MOMENTUM * (weights - previous)
        mass, slope, moments = points.total(_assign, ahead, intercept - mean @ ahead)
        intercept = intercept + np.clip((n * shares - mass) / (slope + 1) * 0.7, -1, 1)
        # Fisher's discriminant, from the covariance of all rows and the clusters' centres.
        found = np.maximum(by_class(mass / n), 1e-6)
        shifts = (moments - np.outer(mean, mass)) / n
        scaled = (np.hstack([-shifts, shifts]) if len(found) == 2 else shifts) / np.sqrt(found)
        separation, axes = np.linalg.eigh(scaled.T @ precision @ scaled)
        each = precision @ scaled @ (axes / (1 - np.minimum(separation, MAX_SEPARATION))) @ axes.T / np.sqrt(found)
        previous, weights = weights, outputs(each - (each[:, :1] if len(found) == 2 else each.mean(1, keepdims=True)))
    return np.vstack([weights, np.zeros((len(start) - k, weights.shape[1]))])
