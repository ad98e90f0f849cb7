"""The sparse layout that the product kernels read.

Rows are cut into blocks, and columns, most frequent first, into panels of 65,536. A block and a panel make a tile,
whose inputs and outputs stay in the cache and take 16-bit indices. A row's entries in a tile are a line, and a tile's
lines are sorted by length. Both products read this one layout: a stored transpose costs more to build than it saves.
"""

from dataclasses import dataclass, field, replace
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from llpfast._layout import TileWriter
from llpfast.core.columns import ColumnOrder
from llpfast.core.threads import map_ranges

PANEL = 2**16
BLOCK_ROWS = 2**13
BLOCK_ENTRIES = 2**18
MERGE_OUTPUTS = 2**12
# Starting a line costs about as much as this many entries.
LINE_COST = 3


@dataclass(frozen=True)
class Schedule:
    """How threads share a product. The rows of `tiles`, `tasks` and `merges` are the structs in src/products.pxi."""

    tiles: np.ndarray
    tasks: np.ndarray
    merges: np.ndarray
    per_band: int  # tiles that add into the same outputs
    n_slots: int
    max_outputs: int


@dataclass(frozen=True)
class Tiles:
    headers: np.ndarray  # for each run of lines: their length less one, their number, and their rows within the block
    entries: np.ndarray  # columns within the panel
    values: np.ndarray  # empty if all are one
    grid: np.ndarray  # (blocks, panels, 4): each tile's first header, headers, first entry and entries
    blocks: np.ndarray  # their first rows, and the end
    panels: np.ndarray  # their first columns, and the end
    n_threads: int
    forward: Schedule = field(init=False)
    backward: Schedule = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "forward", _schedule(self.grid, self.blocks, self.panels, self.n_threads))
        object.__setattr__(
            self, "backward", _schedule(self.grid.swapaxes(0, 1), self.panels, self.blocks, self.n_threads)
        )

    def leading(self, n_columns: int) -> "Tiles":
        """The first panels, as many as hold this many columns."""
        n_panels = np.searchsorted(self.panels, n_columns)
        return replace(self, grid=self.grid[:, :n_panels], panels=self.panels[: n_panels + 1])


def _block_bounds(ends: np.ndarray, n_threads: int) -> np.ndarray:
    """Blocks of near-equal work, in a number that the threads can share evenly."""
    n_rows = len(ends) - 1
    candidates = np.append(np.arange(0, n_rows, min(1 + n_rows // 4096, 16)), n_rows)
    load = ends.take(candidates) / BLOCK_ENTRIES + candidates / BLOCK_ROWS
    n_blocks = n_threads * int(load[-1] // n_threads + 1)
    firsts = candidates[np.searchsorted(load, np.arange(n_blocks) * (load[-1] / n_blocks))]
    return np.unique(np.append(firsts, n_rows))


def _schedule(grid: np.ndarray, bounds: np.ndarray, inputs: np.ndarray, n_threads: int) -> Schedule:
    """Make a task of each band of outputs, or several where one band is more than a thread's share.

    `grid` is (bands, tiles of a band, 4). `bounds` delimits the bands' outputs, and `inputs` the tiles' inputs.
    """
    tiles = np.empty((*grid.shape[:2], 6), np.int64)
    tiles[..., :4], tiles[..., 4], tiles[..., 5] = grid, inputs[:-1], np.diff(inputs)
    own_costs = grid[..., 3] + LINE_COST * grid[..., 1]
    costs = np.cumsum(own_costs, axis=1)
    share = max(costs[:, -1].sum(), 1) / n_threads
    per_band = grid.shape[1]
    tasks, merges, n_slots = [], [], 0
    for band, cost in enumerate(costs):
        first, size = bounds[band], bounds[band + 1] - bounds[band]
        n_parts = min(ceil(cost[-1] / share - 0.05), per_band)
        if n_parts <= 1:
            tasks.append((band * per_band, per_band, first, size, -1))
            continue
        middles = cost - own_costs[band] / 2
        cuts = [*np.searchsorted(middles, np.arange(n_parts) * cost[-1] / n_parts), per_band]
        tasks += [(band * per_band + cuts[i], cuts[i + 1] - cuts[i], first, size, n_slots + i) for i in range(n_parts)]
        merges += [
            (first + i, min(MERGE_OUTPUTS, size - i), i, n_slots, n_parts) for i in range(0, size, MERGE_OUTPUTS)
        ]
        n_slots += n_parts
    return Schedule(
        tiles=tiles.reshape(-1, 6),
        tasks=np.array(tasks, np.int64).reshape(-1, 5),
        merges=np.array(merges, np.int64).reshape(-1, 5),
        per_band=per_band,
        n_slots=n_slots,
        max_outputs=int(np.diff(bounds).max()),
    )


def build_tiles(
    X: Any,
    indptr: np.ndarray,
    values: np.ndarray,
    dtype: DTypeLike,
    rows: np.ndarray,
    columns: ColumnOrder,
    n_threads: int,
) -> Tiles:
    """Lay out `X[rows]`, none of which names a column twice.

    `values` replaces `X.data`, and is empty for ones. They are stored as `dtype`.
    """
    ends = np.zeros(len(rows) + 1, np.int64)
    np.cumsum(np.diff(X.indptr).take(rows), out=ends[1:])
    bounds = _block_bounds(ends, n_threads)
    offsets = ends[bounds]
    n_kept, n_columns = columns.n_kept, X.shape[1]
    panels = np.array([*range(0, n_kept, PANEL), *range(n_kept, n_columns, PANEL), n_columns])
    codes = columns.places
    if len(columns.leaders):
        codes = codes + (codes >= n_kept) * np.uint32(-n_kept % PANEL)
    entries, tile_values = np.empty(ends[-1], np.uint16), np.empty(ends[-1] if len(values) else 0, dtype)
    headers = bytearray()  # its size is not known ahead, and a bytearray grows in place
    indices = np.ascontiguousarray(X.indices)

    def write(start: int, stop: int) -> list[np.ndarray]:
        writer, starts = TileWriter(codes, len(panels) - 1, np.diff(offsets).max()), []
        for block in range(start, stop):
            (first, last), span = bounds[block : block + 2], slice(*offsets[block : block + 2])
            own = indptr.take(rows[first:last]), ends[first : last + 1], entries[span], tile_values[span]
            starts.append(writer.write(indices, values, *own, headers))
        return starts

    starts = np.array([block for part in map_ranges(write, len(bounds) - 1, n_threads, n_threads) for block in part])
    starts[..., 1] += offsets[:-1, None]
    grid = np.stack([starts[:, :-1], np.diff(starts, axis=1)], axis=3).reshape(len(starts), -1, 4)
    return Tiles(np.frombuffer(headers, np.uint16), entries, tile_values, grid, bounds, panels, n_threads)
