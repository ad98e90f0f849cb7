"""What the rows say without any bag: the columns' scales, and the principal components."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from llpfast.core.conditioning import largest_value
from llpfast.core.data import Block, Data
from llpfast.core.dense import DenseMatrix
from llpfast.core.matrix import Matrix

# Up to this many columns make a table, whose components are all kept.
TABLE_COLUMNS = 256
N_COMPONENTS = 160
KRYLOV_SIZE = 384
# Components are built from this many columns, those of greatest variance.
LEADING_COLUMNS = 2**14
# One product takes this many directions: it fills a vector register, and bounds the memory per row.
BATCH = 16


@dataclass(frozen=True)
class Spectrum:
    """Statistics of all rows. `variance`, `level` and `vectors` are those of the columns times `scale`."""

    mean: np.ndarray
    scale: np.ndarray
    variance: np.ndarray
    level: np.ndarray  # half the mean absolute deviation: for a rare term, its mean
    columns: np.ndarray  # the leading ones
    vectors: np.ndarray  # (leading columns, components), orthonormal
    eigenvalues: np.ndarray
    probe: np.ndarray  # arbitrary weights on X, whose scores stand in for a hash of a row's contents

    @property
    def is_table(self) -> bool:
        return len(self.mean) <= TABLE_COLUMNS

    def weights(self, coordinates: np.ndarray) -> np.ndarray:
        """The weights on X that score as `coordinates` do on the components, each of which has variance one."""
        out = np.zeros((len(self.mean), coordinates.shape[1]))
        out[self.columns] = self.leading_weights(coordinates)
        return out

    def leading_weights(self, coordinates: np.ndarray) -> np.ndarray:
        """The rows of `weights` that are not zero."""
        scaled = (coordinates / np.sqrt(self.eigenvalues)[:, None]).astype(self.vectors.dtype)
        return self.scale[self.columns, None] * (self.vectors @ scaled)

    def project(self, block: Block, reduce: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`reduce` of the block's rows on the components; it sees a batch of components at a time."""
        (X, places), loadings, mean = block.X.holding(self.columns), self.vectors.copy(), self.mean[self.columns]
        loadings *= self.scale[self.columns, None]
        loadings /= np.sqrt(self.eigenvalues)
        parts = batches(len(self.eigenvalues))
        return np.hstack([reduce(_centred(X, places, loadings[:, part], mean)) for part in parts])


def batches(n: int) -> list[slice]:
    return [slice(first, first + BATCH) for first in range(0, n, BATCH)]


def _centred(X: Matrix, columns: np.ndarray, loadings: np.ndarray, mean: np.ndarray) -> np.ndarray:
    weights = np.zeros((X.shape[1], loadings.shape[1]), loadings.dtype)
    weights[columns] = loadings
    scores, centre = X.dot(weights), (mean @ loadings).astype(loadings.dtype)
    # Many rows at a time, since broadcasting along a short axis is slow.
    bulk, rest = np.split(scores, [len(scores) // 256 * 256])
    bulk = bulk.reshape(-1, 256 * len(centre))
    bulk -= np.tile(centre, 256)
    rest -= centre
    return scores


def _sums(block: Block) -> tuple[np.ndarray, np.ndarray]:
    ones = np.ones(block.X.shape[0])
    return block.X.tdot(ones), block.X.squared().tdot(ones)


def _deviations(block: Block, mean: np.ndarray) -> np.ndarray:
    """Sums of deviations, their squares and their sizes. Raw squares would lose a year's or a latitude's variance."""
    columns, identity, sums = np.arange(len(mean)), np.eye(len(mean)), np.empty((3, len(mean)))
    for part in batches(len(mean)):
        deviations = _centred(block.X, columns, identity[:, part], mean)
        sums[:, part] = deviations.sum(axis=0), np.square(deviations).sum(axis=0), np.abs(deviations).sum(axis=0)
    return sums


def _scatter(block: Block, columns: np.ndarray, loadings: np.ndarray, mean: np.ndarray) -> np.ndarray:
    X, places = block.X.holding(columns)
    scores = _centred(X, places, loadings, mean)
    return X.tdot(scores).take(places, axis=0) - np.outer(mean, np.ones(len(scores), scores.dtype) @ scores)


def _waves(block: Block, weights: np.ndarray, centre: float, waves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values = np.outer((block.X.dot(weights) - centre).astype(waves.dtype), waves[0])
    values += waves[1]
    np.sin(values, out=values)
    return values.sum(axis=0, dtype=np.float64), block.X.tdot(values)


def _arbitrary(data: Data, mean: np.ndarray, columns: np.ndarray, probe: np.ndarray, seed: int) -> np.ndarray:
    """A batch of arbitrary directions. They come from the columns' contents, so the columns' order has no effect."""
    waves = (np.arange(1, BATCH + 1) + np.random.default_rng(seed).random((2, BATCH))) * 2
    totals, sums = data.total(_waves, probe, mean @ probe, waves.astype(np.float32))
    return sums[columns] - np.outer(mean[columns], totals)


def _column_scales(data: Data) -> tuple[np.ndarray, ...]:
    """Means, scales, variances and levels. Indicators and terms keep their scale; measurements lose their unit."""
    mean, square = (total / data.n_rows for total in data.total(_sums))
    if data.n_features <= TABLE_COLUMNS:
        error, variance, deviation = data.total(_deviations, mean) / data.n_rows
        mean, variance, level = mean + error, np.maximum(variance - error**2, 0), deviation / 2
        varies, measured = variance > 1e-13 * square, np.abs(square - mean) > 1e-4 * square
    else:
        variance = np.maximum(square - mean**2, 0)
        # Only a column of both signs can have so small a mean; it is taken for a bell.
        signed = np.abs(mean) * largest_value(data) < 0.99 * square
        level = np.minimum(np.where(signed, np.inf, np.abs(mean)), 0.4 * np.sqrt(variance))
        varies, measured = variance > 1e-6 * square, variance > 1
    scale = np.where(measured, np.where(varies, variance, 1) ** -0.5, 1) * varies
    return mean, scale, variance * scale**2, level * scale


def _orthonormal(vectors: np.ndarray, basis: np.ndarray, n_threads: int | None) -> np.ndarray:
    """An orthonormal basis of what `vectors` add to `basis`."""
    floor = 1e-9 * np.square(vectors).sum(axis=0).max()
    # A Lanczos step overlaps the last two batches; the second pass clears what rounding left along all.
    for part in (basis[:, -2 * BATCH :], basis):
        known = DenseMatrix(part, n_threads=n_threads)
        vectors = vectors - known.dot(known.tdot(vectors))
        wide = vectors.astype(np.float64)
        squares, rotation = np.linalg.eigh(wide.T @ wide)
        vectors = (wide @ (rotation[:, squares > floor] / np.sqrt(squares[squares > floor]))).astype(basis.dtype)
        floor = 0.25
    return vectors


def _lanczos(
    times_covariance: Callable[[np.ndarray], np.ndarray], start: np.ndarray, seed: int, n_threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """A basis of the block Krylov space, and the lower triangle of the covariance in it."""
    basis = np.empty((len(start), KRYLOV_SIZE), np.float32, order="F")
    covariance, size, image = np.zeros((KRYLOV_SIZE, KRYLOV_SIZE)), 0, start.astype(np.float32)
    random = np.random.default_rng(seed)
    while size + BATCH <= KRYLOV_SIZE and size < len(start):
        fresh = _orthonormal(image, basis[:, :size], n_threads)
        # Symmetries of the data can close the space early.
        if fresh.shape[1] < BATCH // 2:
            spare = random.standard_normal((len(start), BATCH - fresh.shape[1]), np.float32)
            spare = (spare - basis[:, :size] @ (spare.T @ basis[:, :size]).T) / len(start) ** 0.5
            fresh = _orthonormal(np.hstack([fresh, spare]), basis[:, :size], n_threads)
        if not fresh.size:
            break
        part = slice(size, size := size + fresh.shape[1])
        basis[:, part], image = fresh, times_covariance(fresh).astype(np.float32)
        covariance[part, :size] = DenseMatrix(basis[:, :size], n_threads=n_threads).tdot(image).T
    return basis[:, :size], covariance[:size, :size]


def find_spectrum(data: Data, seed: int, n_threads: int | None = None) -> Spectrum:
    """Exact components for a table; else the leading ones, by block Lanczos iteration."""
    mean, scale, variance, level = _column_scales(data)
    if not variance.any():
        raise ValueError("Every column of X is constant, so there is nothing to tell the rows apart by.")
    # The margin keeps columns of equal variance together, whatever their rounding.
    least = np.sort(variance)[-LEADING_COLUMNS - 1] * 1.0001 if len(variance) > LEADING_COLUMNS else 0
    columns = np.flatnonzero(variance > least)
    if len(columns) < min(int(np.count_nonzero(variance)), TABLE_COLUMNS):
        columns = np.flatnonzero(variance > least / 1.001)[:LEADING_COLUMNS]
    scales = scale[columns, None]
    probe = (1 + variance / variance.max()) * scale / np.sqrt(variance.sum())

    def times_covariance(vectors: np.ndarray) -> np.ndarray:
        loadings = (scales * vectors).astype(vectors.dtype)
        return data.total(_scatter, columns, loadings, mean[columns]) * (scales / data.n_rows)

    if data.n_features <= TABLE_COLUMNS:
        basis, limit = np.eye(len(columns)), TABLE_COLUMNS
        covariance = np.hstack([times_covariance(basis[:, part]) for part in batches(len(columns))])
    else:
        start = _arbitrary(data, mean, columns, probe, seed) * scales / np.sqrt(variance[columns, None])
        (basis, covariance), limit = _lanczos(times_covariance, start / data.n_rows, seed, n_threads), N_COMPONENTS
    eigenvalues, rotation = np.linalg.eigh(covariance)
    kept = np.flatnonzero(eigenvalues > 1e-5 * eigenvalues[-1])[::-1][:limit]
    return Spectrum(
        mean, scale, variance, level, columns, basis @ rotation[:, kept].astype(basis.dtype), eigenvalues[kept], probe
    )
