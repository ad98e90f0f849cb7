"""The split of the unlabelled rows into clusters that lies nearest to what the bags suggest."""

from dataclasses import dataclass

import numpy as np

from llpfast.core.data import Block, Data
from llpfast.core.dense import band_dot, band_tdot
from llpfast.core.threads import map_ranges, resolve_threads
from llpfast.loss.link import by_class, log_odds, outputs, probabilities
from llpfast.models.default.spectrum import Spectrum
from llpfast.models.default.targets import draws_from

MAX_ROWS = 50_000
# With fewer rows for each component, noise alone would split into clusters.
ROWS_PER_COMPONENT = 20
N_STEPS = 60
MOMENTUM = 0.7
START_VARIANCE = 8.0
# No direction's variance may lie more than this between the clusters, or one indicator would take over.
MAX_SEPARATION = 0.85
# The cosine above which two runs have found the same clusters.
SAME_CLUSTERS = 0.95


@dataclass(frozen=True)
class SampledBlock(Block):
    points: np.ndarray


def _attach_points(block: Block, spectrum: Spectrum, rate: float, k: int) -> Block:
    """A sample of the rows' components, scaled to one length: a long text is no surer than a short one."""
    chosen = draws_from(block.X.dot(spectrum.probe) - spectrum.mean @ spectrum.probe) < rate
    points = np.ascontiguousarray(spectrum.project(block, lambda rows: rows[chosen])[:, :k], np.float32)
    points /= np.sqrt(np.einsum("ij,ij->i", points, points)[:, None] / k) + 1e-6
    return SampledBlock(block.X, block.members, block.rows, points)


def _moments(block: SampledBlock) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    points = block.points
    return np.array(len(points)), points.sum(axis=0, dtype=np.float64), (points.T @ points).astype(np.float64)


def _assign(block: SampledBlock, weights: np.ndarray, intercepts: np.ndarray) -> tuple[np.ndarray, ...]:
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


def _discriminant(shifts: np.ndarray, shares: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Fisher's, from each cluster's covariance with the components and the precision of all rows together."""
    if len(shares) == 1:
        both = _discriminant(np.vstack([-shifts, shifts]), by_class(shares), precision)
        return np.diff(both, axis=0)
    roots = np.sqrt(np.maximum(shares, 1e-6))[:, None]
    separation, axes = np.linalg.eigh((shifts / roots) @ precision @ (shifts / roots).T)
    each = axes / (1 - np.minimum(separation, MAX_SEPARATION)) @ axes.T @ (shifts / roots) @ precision / roots
    return each - each.mean(axis=0)


def _consensus(weights: np.ndarray) -> np.ndarray:
    """Clusters that most runs reach owe nothing to any one fold, so a run that strayed takes them too."""
    directions = weights.reshape(len(weights), -1)
    directions = directions / (np.linalg.norm(directions, axis=1, keepdims=True) + 1e-30)
    agree = directions @ directions.T > SAME_CLUSTERS
    most = agree[agree.sum(axis=1).argmax()]
    return np.where(most[:, None, None], weights, weights[most].mean(axis=0)) if most.mean() > 0.6 else weights


def find_clusters(data: Data, spectrum: Spectrum, starts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """EM for Gaussian clusters of one covariance and these shares, from each start (components, outputs)."""
    k = min(starts.shape[1], max(data.n_rows // ROWS_PER_COMPONENT, 2))
    points = data.map(_attach_points, spectrum, MAX_ROWS / data.n_rows, k)
    n, sums, products = points.total(_moments)
    out = np.zeros_like(starts)
    if n <= k:
        return out
    mean = sums / n
    covariance = products / n - np.outer(mean, mean) + 1e-4 * np.eye(k)
    precision = np.linalg.inv(covariance)
    weights = starts[:, :k].swapaxes(1, 2)
    variances = np.sum(weights @ covariance * weights, axis=2).mean(axis=1)
    previous = weights = weights * np.sqrt(START_VARIANCE / (variances + 1e-30))[:, None, None]
    intercepts = np.tile(log_odds(shares), (len(starts), 1))
    for _ in range(N_STEPS):
        ahead = weights + MOMENTUM * (weights - previous)
        mass, slope, moments = points.total(_assign, ahead, intercepts - ahead @ mean)
        intercepts += np.clip(0.7 * (n * shares - mass) / (slope + 1), -1, 1)
        shifts = (moments.reshape(weights.shape) - mass[:, :, None] * mean) / n
        runs = zip(shifts, mass / n, strict=True)
        previous, weights = weights, np.array([_discriminant(*run, precision) for run in runs])
    out[:, :k] = _consensus(weights).swapaxes(1, 2)
    return out
