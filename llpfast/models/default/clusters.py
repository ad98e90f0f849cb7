"""The split of the unlabelled rows into clusters that lies nearest to what the bags suggest."""

import numpy as np

from llpfast.core.data import Data
from llpfast.core.dense import band_dot, band_tdot
from llpfast.core.threads import map_ranges, resolve_threads
from llpfast.loss.link import by_class, log_odds, outputs, probabilities
from llpfast.models.default import constants
from llpfast.models.default.spectrum import ProjectedBlock

N_STEPS = 40
MOMENTUM = 0.7


def _moments(block: ProjectedBlock) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    points = block.points
    return np.array(len(points)), points.sum(axis=0, dtype=np.float64), (points.T @ points).astype(np.float64)


def _assign(block: ProjectedBlock, weights: np.ndarray, intercepts: np.ndarray) -> tuple[np.ndarray, ...]:
    """The E step for several runs at once: `weights` is (runs, outputs, components)."""
    directions, offsets = (part.reshape(intercepts.size, -1).astype(np.float32) for part in (weights, intercepts))

    def sums(start: int, stop: int) -> np.ndarray:
        points = block.points[start:stop]
        scores = band_dot(points, directions.T, np.empty((len(points), len(directions)), np.float32))
        scores += offsets.T
        assigned = outputs(probabilities(scores.reshape(-1, intercepts.shape[1]), n_threads=1))
        assigned = np.ascontiguousarray(assigned.reshape(scores.shape).T)
        moments = band_tdot(points, assigned.T).T
        return np.column_stack([assigned.sum(axis=1), np.einsum("ij,ij->i", assigned, assigned), moments])

    n_threads = resolve_threads(block.X.n_threads, block.points.size // 4)
    totals = np.sum(map_ranges(sums, len(block.points), n_threads, n_threads), axis=0)
    mass, squares = totals[:, :2].T.reshape(2, *intercepts.shape)
    return mass, mass - squares, totals[:, 2:]


def _discriminant(shifts: np.ndarray, shares: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    """Fisher's, from each cluster's covariance with the components. `whitening` gives all rows unit covariance."""
    if len(shares) == 1:
        return np.diff(_discriminant(np.vstack([-shifts, shifts]), by_class(shares), whitening), axis=0)
    roots = np.sqrt(np.maximum(shares, 1e-6))[:, None]
    left, values, right = np.linalg.svd(shifts / roots @ whitening, full_matrices=False)
    each = left * (values / (1 - np.minimum(values**2, constants.MAX_BETWEEN))) @ right @ whitening.T / roots
    return each - each.mean(axis=0)


def _consensus(weights: np.ndarray) -> np.ndarray:
    """Clusters that most runs reach owe nothing to any one fold, so a run that strayed takes them too."""
    directions = weights.reshape(len(weights), -1)
    directions = directions / (np.linalg.norm(directions, axis=1, keepdims=True) + 1e-30)
    agree = directions @ directions.T > constants.SAME_CLUSTERS
    most = agree[agree.sum(axis=1).argmax()]
    return np.where(most[:, None, None], weights, weights[most].mean(axis=0)) if most.mean() > 0.5 else weights


def find_clusters(points: Data, starts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """EM for Gaussian clusters of one covariance and these shares, from each start (components, outputs)."""
    n, sums, products = points.total(_moments)
    k = len(sums)
    out = np.zeros_like(starts)
    if n <= k:
        return out
    mean = sums / n
    covariance = products / n - np.outer(mean, mean) + 1e-4 * np.eye(k)
    whitening = np.linalg.cholesky(np.linalg.inv(covariance))
    weights = starts[:, :k].swapaxes(1, 2)
    variances = np.sum(weights @ covariance * weights, axis=2).mean(axis=1)
    previous = weights = weights * (constants.MAX_SPREAD / 2 / np.sqrt(variances + 1e-30))[:, None, None]
    intercepts = np.tile(log_odds(shares), (len(starts), 1))
    for _ in range(N_STEPS):
        ahead = weights + MOMENTUM * (weights - previous)
        mass, slope, moments = points.total(_assign, ahead, intercepts - ahead @ mean)
        intercepts += np.clip(0.7 * (n * shares - mass) / (slope + 1), -1, 1)
        shifts = (moments.reshape(weights.shape) - mass[:, :, None] * mean) / n
        runs = zip(shifts, mass / n, strict=True)
        previous, weights = weights, np.array([_discriminant(*run, whitening) for run in runs])
    out[:, :k] = _consensus(weights).swapaxes(1, 2)
    return out
