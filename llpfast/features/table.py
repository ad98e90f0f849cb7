"""Numbers, their curves and products, and categories."""

from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import ndtri
from sklearn.base import BaseEstimator

from llpfast._blocks import interpolate, table_rows
from llpfast.core.threads import map_ranges, resolve_threads
from llpfast.features.blocks import Block, is_array, is_strings
from llpfast.features.cells import NUMERIC, read_numbers
from llpfast.features.frame import STRING, Frame
from llpfast.features.levels import Digests, find_levels, levels_of
from llpfast.features.survey import MIN_ROWS, Sample
from llpfast.text.writers import Reduce

N_KNOTS = 32
N_HATS = 6
# Products are dense, so a long table gets fewer: about PAIR_ENTRIES in all, from its first MAX_PAIRED numbers.
MAX_PAIRS, PAIR_ENTRIES, MAX_PAIRED = 24, 2_500_000, 200
MANY_LEVELS = 100  # a column with more is a group of its own


def find_knots(values: np.ndarray) -> np.ndarray:
    """Rows of knots, their normal scores and their ranks in [0, 1]; with no knot if the values hardly differ.

    Each knot is the mean of an even number of neighbours in order, more than MIN_ROWS, so it is no row's own value.
    A value that MIN_ROWS rows share is a knot as it stands. The scores have mean 0 and variance 1.
    """
    ordered = np.sort(values[~np.isnan(values)])
    n, width = len(ordered), MIN_ROWS + 1
    if n < width:
        return np.empty((3, 0))
    # Even in normal scores, so that the tails, and rare flags, have knots too.
    grid = np.linspace(-1, 1, N_KNOTS) * ndtri(1 - 0.5 / n)
    starts = np.searchsorted(ndtri((np.arange(n) + 0.5) / n), grid) - width // 2
    windows = ordered[np.clip(starts, 0, n - width)[:, None] + np.arange(width)]
    middles = windows[:, width // 2]
    shared = np.searchsorted(ordered, middles, "right") - np.searchsorted(ordered, middles) >= MIN_ROWS
    knots = np.unique(np.where(shared, middles, np.sum(windows / width, axis=1)))
    ranks = (np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")) / (2 * n)
    if len(knots) < 2 or ranks[0] == ranks[-1] or np.diff(knots).min() < 1e-300:
        return np.empty((3, 0))
    scores = ndtri(np.clip(ranks, 0.5 / n, 1 - 0.5 / n))
    seen = np.interp(ordered, knots, scores)
    # A rare flag would be many standard deviations high.
    scale = max(seen.std(), np.ptp(scores) / 8)
    return np.array([knots, (scores - seen.mean()) / scale, (ranks - ranks[0]) / np.ptp(ranks)])


def _without_copies(numbers: pd.DataFrame) -> np.ndarray:
    """Which rows to take knots from. Where most rows differ, equal ones are one person's, unless they are many."""
    if numbers.empty:
        return np.zeros(0, bool)
    digests = pd.util.hash_pandas_object(numbers, index=False)
    repeats = digests.duplicated().to_numpy()
    return ~repeats | (repeats.mean() > 0.5) | (digests.map(digests.value_counts()).to_numpy() > len(digests) / 10)


def _choose_pairs(numbers: list[tuple[np.ndarray, np.ndarray]], n_pairs: int) -> np.ndarray:
    """The most correlated pairs among numbers of more than two values, each given as (values, knots)."""
    curved = np.array([j for j, (_, knots) in enumerate(numbers) if knots.shape[1] > 2][:MAX_PAIRED], np.int32)
    if len(curved) < 2:
        return np.zeros((0, 2), np.int32)
    scores = np.nan_to_num([np.interp(numbers[j][0], *numbers[j][1][:2]) for j in curved])
    pairs = np.triu_indices(len(curved), 1)
    chosen = np.sort(np.argsort(-abs(scores @ scores.T)[pairs].round(3), kind="stable")[:n_pairs])
    return np.ascontiguousarray(curved[np.transpose(pairs)[chosen]])


class TableColumns(BaseEstimator):
    """The columns of a table's numbers and categories.

    Attributes
    ----------
    numbers_ : dict
        For each column of numbers, its kind and what `find_knots` gave.
    pairs_ : ndarray of shape (n_pairs, 2)
        The numbers that are multiplied, as positions among those that have knots.
    levels_ : dict
        For each column with indicators, the levels and the share of rows at each. The level "" is a missing cell.
    """

    numbers_: dict[str, tuple[str, np.ndarray]]
    levels_: dict[str, tuple[list[str], np.ndarray]]

    def fit(self, kinds: dict[str, str], sample: Sample, reduce: Reduce, texts: Digests) -> Self:
        """`texts` give a digest of each row of the text columns."""
        self.numbers_, levels = {}, {}
        numbers = {name: sample.numbers(name, kind) for name, kind in kinds.items() if kind.startswith(NUMERIC)}
        rows = _without_copies(pd.DataFrame(numbers))
        for name, values in numbers.items():
            if (knots := find_knots(values[rows])).size:
                self.numbers_[name] = kinds[name], knots
            if MIN_ROWS <= np.isnan(values).sum() <= len(values) - MIN_ROWS:
                self.numbers_.setdefault(name, (kinds[name], knots))
                levels[name] = [""], np.isnan(values).mean(keepdims=True)
        varied = [(numbers[name], knots) for name, (_, knots) in self.numbers_.items() if knots.size]
        self.pairs_ = _choose_pairs(varied, min(MAX_PAIRS, PAIR_ENTRIES // sample.n_rows))
        levels |= find_levels(kinds, reduce, texts)
        self.levels_ = dict(sorted(levels.items(), key=lambda item: len(item[1][0]) > MANY_LEVELS))
        return self

    @property
    def columns(self) -> list[str]:
        return list(self.numbers_ | self.levels_)

    def _layout(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        """The numbers that vary, where each one's curves start, and the pairs that are multiplied."""
        names = [name for name, (_, knots) in self.numbers_.items() if knots.size]
        sizes = np.array([self.numbers_[name][1].shape[1] for name in names], np.int32)
        hats = np.where(sizes > 2, np.minimum(sizes, N_HATS), 0)
        return names, np.cumsum([len(names), *hats], dtype=np.int32), self.pairs_

    def widths(self) -> list[tuple[str, int]]:
        names, curves, pairs = self._layout()
        sizes = {name: len(levels) for name, (levels, _) in self.levels_.items()}
        return [
            ("numbers", len(names)),
            ("curves", int(curves[-1]) - len(names)),
            ("interactions", len(pairs)),
            ("categories", sum(size for size in sizes.values() if size <= MANY_LEVELS)),
            *((f"categories: {name}", size) for name, size in sizes.items() if size > MANY_LEVELS),
        ]

    def names(self) -> list[str]:
        names, curves, pairs = self._layout()
        return [
            *names,
            *(f"{name} (curve {k + 1})" for name, n in zip(names, np.diff(curves), strict=True) for k in range(n)),
            *(f"{names[a]} × {names[b]}" for a, b in pairs),
            *(
                f"{name} = {level}" if level else f"{name} is missing"
                for name, (levels, _) in self.levels_.items()
                for level in levels
            ),
        ]

    def block(self, frame: Frame, known: np.ndarray, n_threads: int | None) -> Block:
        """Rows with no known cell stay empty, unless they are `known` from other columns."""
        names, curves, pairs = self._layout()
        scores, ranks = np.empty((2, len(names), frame.n_rows), np.float32)
        codes = np.empty((len(self.levels_), frame.n_rows), np.int32)
        firsts = np.cumsum([curves[-1] + len(pairs), *(len(levels) for levels, _ in self.levels_.values())]).tolist()
        score_rows, code_rows = ({name: j for j, name in enumerate(own)} for own in (names, self.levels_))
        columns = self.columns

        def read(start: int, stop: int) -> np.ndarray:
            filled = known.copy()
            for name in columns[start:stop]:
                j = code_rows.get(name, -1)
                if name in self.numbers_:
                    kind, knots = self.numbers_[name]
                    values = read_numbers(frame.arrow(name), kind, name)
                    if knots.size:
                        interpolate(
                            values, knots[0], knots[1], knots[2], scores[score_rows[name]], ranks[score_rows[name]]
                        )
                    missing = np.isnan(values)
                    filled |= ~missing
                    if j >= 0:
                        codes[j] = np.where(missing, np.int32(firsts[j]), np.int32(-1))
                else:
                    levels, positions = levels_of(frame, name)
                    found = pc.index_in(levels.fill_null(""), pa.array(self.levels_[name][0], STRING))
                    codes[j] = pc.add(found, firsts[j]).fill_null(-1).to_numpy().astype(np.int32)[positions]
                    filled |= pc.and_(found.is_valid(), levels.is_valid()).to_numpy(zero_copy_only=False)[positions]
            return filled

        n_threads = resolve_threads(n_threads, frame.n_rows * len(columns))
        filled = np.logical_or.reduce(map_ranges(read, len(columns), 4 * n_threads - 3, n_threads))
        return Block(*table_rows(scores, ranks, curves, pairs, codes, filled.view(np.uint8), n_threads), firsts[-1])

    def readable(self, coef: np.ndarray) -> tuple[list[str], np.ndarray, np.ndarray]:
        """A number's weight is the standard deviation of its whole curve, with the sign of its slope."""
        names, curves, pairs = self._layout()
        weights = coef[:, : len(names)].copy()
        grid = (np.arange(100) + 0.5) / 100
        for j, name in enumerate(names):
            if n_hats := curves[j + 1] - curves[j]:
                _, scores, ranks = self.numbers_[name][1]
                x = np.interp(grid, ranks, scores)
                hats = np.maximum(0, 1 - abs(grid * (n_hats - 1) - np.arange(n_hats)[:, None]))
                curve = coef[:, [j]] * x + coef[:, curves[j] : curves[j + 1]] @ hats
                weights[:, j] = np.copysign(curve.std(axis=1), curve @ (x - x.mean()))
        shares = np.concatenate([[], *(shares for _, shares in self.levels_.values())])
        spreads = np.concatenate([np.ones(len(names) + len(pairs)), np.sqrt(shares * (1 - shares))])
        return names + self.names()[curves[-1] :], np.hstack([weights, coef[:, curves[-1] :]]), spreads

    def terms(self) -> tuple[list[str], np.ndarray]:
        """The names of `readable`, and the one that each column belongs to."""
        names, curves, _ = self._layout()
        rest, own = self.names()[curves[-1] :], np.arange(len(names))
        return names + rest, np.concatenate([own, own.repeat(np.diff(curves)), len(names) + np.arange(len(rest))])

    def is_sound(self) -> Any:
        """The fitted state may come from a damaged file."""
        return (
            all(
                isinstance(kind, str)
                and is_array(knots, (3, knots.shape[-1]))
                and knots.shape[1] != 1
                and np.all(np.diff(knots[0]) > 0)
                for kind, knots in self.numbers_.values()
            )
            and all(is_strings(levels) and is_array(shares, (len(levels),)) for levels, shares in self.levels_.values())
            and (self.pairs_.dtype, self.pairs_.shape[1:], self.pairs_.flags.c_contiguous) == (np.int32, (2,), True)
            and np.all((self.pairs_ >= 0) & (self.pairs_ < len(self._layout()[0])))
            and all(self.levels_[name][0] == [""] for name in self.numbers_.keys() & self.levels_.keys())
        )
