"""Each column's mean and scale: measurements lose their unit, and every group of columns gets the same say."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from llpfast.core.columns import ColumnMap
from llpfast.core.data import Block, Data
from llpfast.core.groups import Group
from llpfast.models.default import constants

# One product takes this many directions: it fills a vector register, and bounds the memory per row.
BATCH = 16


@dataclass(frozen=True)
class Columns:
    """Statistics of all rows. `variance` and `level` are those of the columns times `scale`."""

    n_rows: int
    mean: np.ndarray
    scale: np.ndarray
    variance: np.ndarray
    level: np.ndarray  # about half the mean absolute deviation: for a rare term, its mean
    groups: np.ndarray  # each column's place in `names`
    names: tuple[str, ...]
    are_terms: bool  # whether most columns are rare, so that a row of zeros says nothing

    @property
    def probe(self) -> np.ndarray:
        """Arbitrary weights on X that ignore the columns' order. Their scores stand in for a hash of a row."""
        return (1 + self.variance / self.variance.max()) * self.scale / np.sqrt(self.variance.sum())

    @property
    def dtype(self) -> Any:
        """Float32 would blur a column of small differences on a large offset."""
        return np.float32 if (np.square(self.mean * self.scale) <= 100 * self.variance).all() else np.float64

    def reordered(self, order: ColumnMap) -> "Columns":
        by_column = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **{name: order.restrict(value) for name, value in by_column.items()})

    def weighted(self, by_group: np.ndarray) -> "Columns":
        """The same with each group's variances multiplied by its weight."""
        roots = np.sqrt(by_group)[self.groups]
        return replace(self, scale=self.scale * roots, variance=self.variance * roots**2, level=self.level * roots)


def _sums(block: Block) -> tuple[np.ndarray, ...]:
    ones, sizes = np.ones(block.X.shape[0]), block.X.absolute()
    n_blank = np.count_nonzero(sizes.dot(np.ones(sizes.shape[1])) == 0)
    return np.array([len(ones), n_blank]), np.stack([X.tdot(ones) for X in (block.X, sizes, block.X.squared())])


def _deviations(block: Block, columns: np.ndarray, mean: np.ndarray) -> np.ndarray:
    chosen = np.zeros((block.X.shape[1], len(columns)))
    chosen[columns, np.arange(len(columns))] = 1
    deviations = block.X.dot(chosen) - mean
    return np.stack([deviations.sum(axis=0), np.square(deviations).sum(axis=0)])


def _measurements(signed: np.ndarray, typical: np.ndarray, fill: np.ndarray) -> np.ndarray:
    """Which columns have a unit: all but indicators, unless most of those are rare, as weighted terms are."""
    graded = (typical > 0) & (abs(typical - 1) > 1e-4)
    if not graded.any() or np.median(fill[graded]) >= constants.RARE:
        return signed | graded
    return signed | (graded & ((typical > max(10 * np.median(typical[graded]), 1)) | (fill > 0.99)))


def describe_columns(data: Data, groups: tuple[Group, ...]) -> tuple[Columns, int]:
    """The columns, and the number of rows that are all zeros. A plain matrix has two groups, found from its values.

    Each group is scaled so that its columns' variances, as a vector, have length 1, or `DERIVED_PRIOR`. Equal sums
    would let a group of a few columns drown one of many.
    """
    (n_rows, n_blank), sums = data.total(_sums)
    mean, size, square = sums / max(n_rows, 1)
    variance, used = np.maximum(square - mean**2, 0), square > 0
    # Squares lose the variance of a year or a latitude to rounding, so it is summed again from deviations.
    offset = np.flatnonzero(variance < 1e-3 * square)
    for first in range(0, len(offset), BATCH):
        part = offset[first : first + BATCH]
        error, second = data.total(_deviations, part, mean[part]) / n_rows
        mean[part], variance[part] = mean[part] + error, second - error**2
    variance[variance <= 1e-13 * square] = 0
    if not variance.any():
        raise ValueError("Every column of X is constant, so there is nothing to tell the rows apart by.")
    # A column of one value v on a share f of the rows has typical = v and fill = f.
    typical = square / np.where(used, size, 1)
    fill = size / np.where(used, typical, 1)
    are_terms = bool(np.median(fill[used]) < constants.RARE and fill.sum() > 1)
    scale, names = 1.0 * (variance > 0), tuple(group.name for group in groups)
    if groups:
        places = np.repeat(np.arange(len(groups)), [group.stop - group.start for group in groups])
    else:
        measured = _measurements(mean < 0.999 * size, typical * used, fill)
        np.divide(scale, np.sqrt(variance), out=scale, where=measured & (variance > 0))
        places, names = 1 * measured, ("terms", "measurements")
    level = np.minimum(size, 0.4 * np.sqrt(variance)) * scale
    columns = Columns(int(n_rows), mean, scale, variance * scale**2, level, places, names, are_terms or bool(groups))
    norms = np.sqrt(np.bincount(places, columns.variance**2, len(names)))
    priors = np.where([name.split(":")[0] in constants.DERIVED for name in names], constants.DERIVED_PRIOR, 1)
    return columns.weighted(priors / np.where(norms > 0, norms, 1)), int(n_blank)
