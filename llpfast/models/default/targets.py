"""The bags that count, with folds that their contents alone decide."""

from dataclasses import dataclass, replace

import numpy as np

from llpfast.bags import Bags
from llpfast.core.data import Block, Data
from llpfast.core.folds import deal
from llpfast.loss.link import by_class, outputs
from llpfast.loss.proportions import Stated
from llpfast.models.default.columns import Columns


@dataclass(frozen=True)
class Targets:
    """Distinct bags of positive weight."""

    index: np.ndarray  # each one's number in the data
    n_bags: int  # in the data
    shares: np.ndarray  # (bags, outputs)
    sizes: np.ndarray
    weights: np.ndarray
    sources: np.ndarray
    is_label: np.ndarray
    draws: np.ndarray  # as if uniform on [0, 1)
    lower: np.ndarray | None  # (bags, classes)
    upper: np.ndarray | None

    def scatter(self, values: np.ndarray) -> np.ndarray:
        """These bags' values under the data's numbers, with zeros for other bags."""
        out = np.zeros((self.n_bags, *values.shape[1:]), values.dtype)
        out[self.index] = values
        return out

    def select(self, kept: np.ndarray) -> "Targets":
        return replace(self, **{name: own[kept] for name, own in vars(self).items() if isinstance(own, np.ndarray)})

    def deal(self, n_folds: int) -> np.ndarray:
        return deal(np.argsort(self.draws, kind="stable"), len(self.draws), n_folds)

    def sample(self, limit: int) -> np.ndarray:
        """The positions of about `limit` bags of each source, or of all that it has."""
        return np.flatnonzero(self.draws < limit / np.bincount(self.sources)[self.sources])

    @property
    def vagueness(self) -> np.ndarray:
        """The variance of a share that may lie anywhere in its range."""
        if self.lower is None or self.upper is None:
            return np.zeros(len(self.index))
        return np.square(self.upper - self.lower).mean(axis=1) / 12

    def stated(self, weights: np.ndarray) -> Stated:
        """These bags for the loss, under the data's numbers."""
        ends = (None if end is None else self.scatter(end) for end in (self.lower, self.upper))
        return Stated(self.scatter(by_class(self.shares)), self.scatter(weights), self.scatter(self.sizes), *ends)


def draws_from(hashes: np.ndarray) -> np.ndarray:
    """Uniform draws from scores on `Columns.probe`. Unlike a true hash, they seldom notice rounding."""
    return (hashes + 0.123) * 37.0 % 1.0 * (1 - 1e-12)


def _hashes(block: Block, probes: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return block.members.sizes, block.members.sum(block.X.dot(probes) - centre)


def find_targets(data: Data, bags: Bags, columns: Columns) -> Targets:
    """Merge repeated bags, so that a weight of two is the same as a bag given twice."""
    # The second tells any two different bags apart, even where symmetry fools the first.
    probes = np.column_stack([columns.probe, np.random.default_rng(0).normal(0, columns.scale)])
    sizes, sums = data.total(_hashes, probes, columns.mean @ probes)
    hashes, contents = sums.T / np.sqrt(np.maximum(sizes, 1))
    index = np.flatnonzero((bags.weights > 0) & (sizes > 0))
    if len(index) < 2:
        raise ValueError("Under two bags have a row with a known term or cell. Check that their rows are not empty.")
    index = index[np.lexsort((*bags.proportions[index].T, contents[index], bags.sources[index]))]
    ranges = [] if bags.lower is None or bags.upper is None else [bags.lower, bags.upper]
    repeats = np.ones(len(index) - 1, bool)
    for values in (contents, sizes, bags.sources, bags.proportions, *ranges):
        values = values[index].reshape(len(index), -1)
        repeats &= (values[1:] == values[:-1]).all(axis=1)
    firsts = np.flatnonzero(np.append(True, ~repeats))
    weights, index = np.add.reduceat(bags.weights[index], firsts), index[firsts]
    # Weights are relative: populations as weights must not count as millions of observations.
    groups = ~bags.is_label[index]
    if groups.any():
        weights[groups] /= max(weights[groups].mean(), 1)
    if 2 * len(np.unique(hashes[index].round(4))) < min(len(index), 256):
        hashes = contents
    draws = draws_from(hashes[index])
    lower, upper = (bound[index] for bound in ranges) if ranges else (None, None)
    return Targets(
        index, data.n_bags, outputs(bags.proportions)[index], sizes[index].astype(np.float64), weights,
        bags.sources[index], bags.is_label[index], draws, lower, upper,
    )  # fmt: skip
