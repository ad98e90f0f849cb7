"""The principal components of the scaled columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from llpfast.core.checks import check_matrix
from llpfast.core.columns import ColumnMap
from llpfast.core.data import Block, Data, RowSource, prepare
from llpfast.core.dense import DenseMatrix
from llpfast.core.matrix import Matrix, dot_once
from llpfast.models.default import constants
from llpfast.models.default.columns import BATCH, Columns
from llpfast.models.default.targets import draws_from

# Up to this many columns the components are exact.
KRYLOV_SIZE = 384
# Components are built from this many columns, those of greatest variance.
LEADING_COLUMNS = 2**14
# Components and clusters are sought among about this many rows.
MAX_POINTS = 50_000


@dataclass(frozen=True)
class Spectrum(Columns):
    overdispersion: np.ndarray
    columns: np.ndarray  # the leading ones
    vectors: np.ndarray  # (leading columns, components): orthonormal, times the columns' `damping`
    eigenvalues: np.ndarray

    def weights(self, coordinates: np.ndarray) -> np.ndarray:
        """The weights on X that score as `coordinates` do on the components, each of which has variance one."""
        out = np.zeros((len(self.mean), coordinates.shape[1]))
        out[self.columns] = self.leading_weights(coordinates)
        return out

    def leading_weights(self, coordinates: np.ndarray) -> np.ndarray:
        """The rows of `weights` that are not zero."""
        scaled = (coordinates / np.sqrt(self.eigenvalues)[:, None]).astype(self.vectors.dtype)
        return self.scale[self.columns, None] * (self.vectors @ scaled)

    def project(self, data: Data, index: np.ndarray) -> Data:
        """The data in `ProjectedBlock`s, with the sums of the bags in `index`."""
        loadings = self.vectors * (self.scale[self.columns, None] / np.sqrt(self.eigenvalues)).astype(
            self.vectors.dtype
        )
        k = min(len(self.eigenvalues), max(self.n_rows // constants.ROWS_PER_COMPONENT, 2))
        sample = (self.probe, self.mean @ self.probe, MAX_POINTS / self.n_rows) if self.n_rows > MAX_POINTS else None
        return data.map(_project, self.columns, loadings, self.mean[self.columns], index, sample, k)


@dataclass(frozen=True)
class ProjectedBlock(Block):
    sums: np.ndarray  # (chosen bags, components)
    # A sample of the rows' first components, at one length: a long text is no surer than a short one.
    points: np.ndarray


def _project(
    block: Block, columns: np.ndarray, loadings: np.ndarray, mean: np.ndarray, index: np.ndarray, sample: Any, k: int
) -> Block:
    (X, places), members = block.X.holding(columns), block.members.membership[:, index].T.tocsr()
    chosen = (
        slice(None) if sample is None else np.flatnonzero(draws_from(block.X.dot(sample[0]) - sample[1]) < sample[2])
    )
    sums, parts = [], []
    for part in batches(loadings.shape[1]):
        scores = _centred(X, places, loadings[:, part], mean)
        sums.append(members @ scores)
        parts.append(scores[chosen, : max(k - part.start, 0)])
    points = np.hstack(parts, dtype=np.float32)
    points /= np.sqrt(np.einsum("ij,ij->i", points, points)[:, None] / k) + 1e-6
    return ProjectedBlock(block.X, block.members, block.rows, np.hstack(sums, dtype=np.float64), points)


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


def _count(block: Block) -> np.ndarray:
    return np.array(len(block.rows))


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
    totals, sums = data.total(_waves, probe, mean @ probe[columns], waves.astype(np.float32))
    return sums[columns] - np.outer(mean, totals)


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


def sample_rows(X: Any, described: Columns, n_threads: int | None) -> Data | None:
    """About MAX_POINTS rows of X, chosen by their contents; None if that would spare little."""
    if described.n_rows < 2 * MAX_POINTS or np.count_nonzero(described.variance) <= KRYLOV_SIZE:
        return None
    X, probe = X if isinstance(X, RowSource) else check_matrix(X, n_threads)[0], described.probe[:, None]
    hashes = (X.dot(probe) if isinstance(X, RowSource) else dot_once(X, probe, n_threads))[:, 0]
    chosen = (draws_from(hashes - described.mean @ described.probe) < MAX_POINTS / described.n_rows) & (hashes != 0)
    # Rows that repeat are chosen or passed over together.
    if not MAX_POINTS / 1.1 < chosen.sum() < MAX_POINTS * 1.1:
        return None
    return prepare(X, sparse.csr_array(chosen[:, None], dtype=float), False, n_threads)


def damping(described: Columns, overdispersion: np.ndarray) -> np.ndarray:
    """Factors on the columns, without which the components of a text would be its bags' topics.

    A variance is divided by overdispersion^(p / 2). Here p is the part of its group's variance that is in rare columns,
    times 1 - 1 / the group's mean overdispersion. Each group then gets its say back.
    """
    variance, groups = described.variance, described.groups

    def in_group(values: np.ndarray) -> np.ndarray:
        return np.bincount(groups, values) + 1e-300

    rarity = in_group(variance * (described.level**2 < constants.RARE * variance)) / in_group(variance)
    # Where few columns are overdispersed, they are the ones that follow the classes.
    excess = 1 - in_group(variance) / in_group(variance * overdispersion)
    factors = overdispersion ** (-rarity * excess / 2)[groups]
    return np.sqrt(factors * np.sqrt(in_group(variance**2) / in_group(np.square(factors * variance)))[groups])


def find_spectrum(
    data: Data,
    described: Columns,
    overdispersion: np.ndarray,
    seed: int,
    n_threads: int | None,
    order: ColumnMap | None = None,
) -> Spectrum:
    """The leading components, by block Lanczos iteration.

    With `order`, `data` is a sample of the rows whose columns are X's, and `order` maps the described ones to them.
    """
    factors = damping(described, overdispersion)
    mean, variance, dtype = described.mean, described.variance * factors**2, described.dtype
    # The margin keeps columns of equal variance together, whatever their rounding.
    least = np.partition(variance, -LEADING_COLUMNS - 1)[-LEADING_COLUMNS - 1] if len(variance) > LEADING_COLUMNS else 0
    columns = np.flatnonzero(variance > least * 1.0001)
    if len(columns) < min(int(np.count_nonzero(variance)), KRYLOV_SIZE):
        columns = np.flatnonzero(variance > least / 1.001)[:LEADING_COLUMNS]
    scales, n_rows = (described.scale * factors)[columns, None], data.total(_count)
    places = columns if order is None or order.order is None else order.order[columns]

    def times_covariance(vectors: np.ndarray) -> np.ndarray:
        return data.total(_scatter, places, (scales * vectors).astype(dtype), mean[columns]) * (scales / n_rows)

    if len(columns) <= KRYLOV_SIZE:
        basis = np.eye(len(columns))
        covariance = np.hstack([times_covariance(basis[:, part]) for part in batches(len(columns))])
    else:
        probe = np.zeros(data.n_features)
        probe[places] = described.probe[columns]
        start = _arbitrary(data, mean[columns], places, probe, seed) * scales / np.sqrt(variance[columns, None])
        basis, covariance = _lanczos(times_covariance, start / n_rows, seed, n_threads)
    eigenvalues, rotation = np.linalg.eigh(covariance)
    kept = np.flatnonzero(eigenvalues > 1e-5 * eigenvalues[-1])[::-1][: constants.N_COMPONENTS]
    vectors = (basis @ rotation[:, kept].astype(basis.dtype) * factors[columns, None]).astype(dtype)
    return Spectrum(
        **vars(described),
        overdispersion=overdispersion,
        columns=columns,
        vectors=vectors,
        eigenvalues=eigenvalues[kept],
    )
