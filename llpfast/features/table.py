"""Numbers, their curves and products, and categories."""

from collections.abc import Iterable
from functools import partial
from itertools import combinations
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import ndtri
from sklearn.base import BaseEstimator

from llpfast._blocks import interpolate, table_rows
from llpfast.core.threads import map_ranges, resolve_threads
from llpfast.features.blocks import Block, is_array, is_strings
from llpfast.features.cells import ISO_DATE, read_levels, read_numbers
from llpfast.features.frame import STRING, Frame
from llpfast.features.survey import MIN_ROWS, Sample
from llpfast.text.counts import TermCounts, most_frequent
from llpfast.text.writers import Reduce

N_KNOTS = 32
N_HATS = 6
MAX_PAIRS = 45
MAX_LEVELS = 100_000  # in one column
MANY_LEVELS = 100  # a column with more is a group of its own
_CONTACT = r"[^\s@]@[^\s@]+\.[^\s@]|(\d[-\s./()]{0,3}){7}"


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
    if len(knots) < 2 or ranks[0] == ranks[-1]:
        return np.empty((3, 0))
    scores = ndtri(np.clip(ranks, 0.5 / n, 1 - 0.5 / n))
    seen = np.interp(ordered, knots, scores)
    # A rare flag would be many standard deviations high.
    scale = max(seen.std(), np.ptp(scores) / 8)
    return np.array([knots, (scores - seen.mean()) / scale, (ranks - ranks[0]) / np.ptp(ranks)])


def _count_levels(names: list[str], frame: Frame) -> list[TermCounts]:
    """The empty string stands for a missing cell."""
    counts = []
    for name in names:
        levels, positions = frame.cache[name, "levels"] = read_levels(frame.arrow(name), name)
        table = pa.table({"term": levels.fill_null(""), "count": np.bincount(positions, minlength=len(levels))})
        counts.append(TermCounts(table.filter(pc.not_equal(table["term"], "")), frame.n_rows))
    return counts


def _merge_levels(parts: Iterable[list[TermCounts]]) -> list[TermCounts]:
    total: list[TermCounts] = []
    for part in parts:
        total = [
            TermCounts.merge(both, 20 * MAX_LEVELS) for both in zip(*filter(None, [total, part]), strict=True)
        ] or total
    return total


def _common_levels(counts: TermCounts) -> pa.Table:
    table = counts.table.filter(pc.greater_equal(counts.table["count"], MIN_ROWS))
    contact = pc.and_not(*(pc.match_substring_regex(table["term"], pattern) for pattern in (_CONTACT, ISO_DATE)))
    table = table.filter(pc.and_not(pc.less(table["count"], counts.n_documents), contact)).sort_by("term")
    return table.filter(most_frequent(table["count"].to_numpy(), MAX_LEVELS)) if len(table) > MAX_LEVELS else table


class TableColumns(BaseEstimator):
    """The columns of a table's numbers and categories.

    Attributes
    ----------
    numbers_ : dict
        For each column of numbers, its kind and what `find_knots` gave.
    levels_ : dict
        For each column with indicators, the levels and the share of rows at each. The level "" is a missing cell.
    """

    numbers_: dict[str, tuple[str, np.ndarray]]
    levels_: dict[str, tuple[list[str], np.ndarray]]

    def fit(self, kinds: dict[str, str], sample: Sample, reduce: Reduce) -> Self:
        self.numbers_, levels = {}, {}
        for name, kind in kinds.items():
            if kind.startswith(("number", "date")):
                values = sample.numbers(name, kind)
                if (knots := find_knots(values)).size:
                    self.numbers_[name] = kind, knots
                if MIN_ROWS <= np.isnan(values).sum() <= len(values) - MIN_ROWS:
                    self.numbers_.setdefault(name, (kind, knots))
                    levels[name] = [""], np.isnan(values).mean(keepdims=True)
        names = [name for name, kind in kinds.items() if kind == "category"]
        for name, counts in zip(
            names, reduce(_merge_levels, partial(_count_levels, names)) if names else [], strict=True
        ):
            table = _common_levels(counts)
            own, sizes = table["term"].to_pylist(), table["count"].to_pylist()
            n_missing = counts.n_documents - (pc.sum(counts.table["count"]).as_py() or 0)
            if own and n_missing >= MIN_ROWS:
                own, sizes = [*own, ""], [*sizes, n_missing]
            if own:
                levels[name] = own, np.array(sizes) / counts.n_documents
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
        curved = np.flatnonzero(hats).tolist()
        pairs = list(combinations(curved, 2)) if len(curved) * (len(curved) - 1) <= 2 * MAX_PAIRS else []
        return names, np.cumsum([len(names), *hats], dtype=np.int32), np.array(pairs, np.int32).reshape(-1, 2)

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
                    levels, positions = frame.cache.get((name, "levels")) or read_levels(frame.arrow(name), name)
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
            and all(self.levels_[name][0] == [""] for name in self.numbers_.keys() & self.levels_.keys())
        )
