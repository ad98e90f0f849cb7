"""The sparse layout that the product kernels read.

Rows are cut into blocks, and columns, most frequent first, into panels of 65,536. A block and a panel make a tile,
whose inputs and outputs stay in the cache and take 16-bit indices. A row's entries in a tile are a line, and a tile's
lines are sorted by length. Both products read this one layout: a stored transpose costs more to build than it saves.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from llpfast._layout import TileWriter
from llpfast.core.threads import map_ranges

PANEL = 2**16
BLOCK_ROWS = 2**14
BLOCK_ENTRIES = 2**18
MERGE_OUTPUTS = 2**12
# Starting a line costs about as much as this many entries.
LINE_COST = 4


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
    lines: np.ndarray  # (row within the block, length - 1)
    entries: np.ndarray  # columns within the panel
    values: np.ndarray  # empty if all are one
    forward: Schedule
    backward: Schedule


def frequent_first(indices: np.ndarray, n_columns: int) -> np.ndarray:
    """Columns roughly by falling frequency. A sample is enough, since the order only affects speed."""
    step = len(indices) // max(100_000, 2 * n_columns) | 1
    counts = np.bincount(indices[::step], minlength=n_columns).astype(np.float32)
    # Columns of one octave keep their order, so that reordering an operand reads it in a few sweeps.
    octave = (counts.view(np.uint32) >> 23).astype(np.uint8)
    return np.argsort(~octave, kind="stable").astype(np.int32)


def _block_bounds(ends: np.ndarray, n_threads: int) -> np.ndarray:
    """Blocks of near-equal work, in a number that the threads can share evenly."""
    n_rows = len(ends) - 1
    load = ends / BLOCK_ENTRIES + np.arange(n_rows + 1) / BLOCK_ROWS
    n_blocks = n_threads * int(load[-1] // n_threads + 1)
    return np.unique(np.append(np.searchsorted(load, np.arange(n_blocks) * (load[-1] / n_blocks)), n_rows))


def _schedule(grid: np.ndarray, bounds: np.ndarray, n_threads: int) -> Schedule:
    """Make a task of each band of outputs, or several where one band is more than a thread's share.

    `grid` is (bands, tiles of a band, 7): a tile's six fields and its cost. `bounds` delimits the bands' outputs.
    """
    costs = np.cumsum(grid[..., 6], axis=1)
    share = max(costs[:, -1].sum(), 1) / n_threads
    per_band = grid.shape[1]
    tasks, merges, n_slots = [], [], 0
    for band, cost in enumerate(costs):
        first, size = bounds[band], bounds[band + 1] - bounds[band]
        n_parts = min(int(np.ceil(cost[-1] / share - 0.05)), per_band)
        if n_parts <= 1:
            tasks.append((band * per_band, per_band, first, size, -1))
            continue
        middles = cost - grid[band, :, 6] / 2
        cuts = [*np.searchsorted(middles, np.arange(n_parts) * cost[-1] / n_parts), per_band]
        tasks += [(band * per_band + cuts[i], cuts[i + 1] - cuts[i], first, size, n_slots + i) for i in range(n_parts)]
        merges += [
            (first + i, min(MERGE_OUTPUTS, size - i), i, n_slots, n_parts) for i in range(0, size, MERGE_OUTPUTS)
        ]
        n_slots += n_parts
    return Schedule(
        tiles=np.ascontiguousarray(grid[..., :6]).reshape(-1, 6),
        tasks=np.array(tasks, np.int64).reshape(-1, 5),
        merges=np.array(merges, np.int64).reshape(-1, 5),
        per_band=per_band,
        n_slots=n_slots,
        max_outputs=int(np.diff(bounds).max()),
    )


def build_tiles(X: Any, values: np.ndarray, rows: np.ndarray, order: np.ndarray, n_threads: int) -> Tiles | None:
    """Lay out `X[rows][:, order]`; None if a row names a column twice.

    `values` replaces `X.data`, and is empty for ones.
    """
    firsts = X.indptr.take(rows).astype(np.int64, copy=False)
    lengths = X.indptr[1:].take(rows) - firsts
    ends = np.zeros(len(rows) + 1, np.int64)
    np.cumsum(lengths, out=ends[1:])
    if lengths.max() > len(order):
        return None
    bounds = _block_bounds(ends, n_threads)
    offsets = ends[bounds]
    panels = np.append(np.arange(0, len(order), PANEL), len(order))
    rank = np.empty(len(order), np.uint32)
    rank[order] = np.arange(len(order), dtype=np.uint32)
    entries, tile_values = np.empty(ends[-1], np.uint16), np.empty(ends[-1] if len(values) else 0, values.dtype)
    lines = bytearray()  # its size is not known ahead, and a bytearray grows in place
    indices = np.ascontiguousarray(X.indices)

    def write(start: int, stop: int) -> list[np.ndarray | None]:
        writer, starts = TileWriter(rank, np.diff(offsets).max()), []
        for block in range(start, stop):
            own, span = slice(*bounds[block : block + 2]), slice(*offsets[block : block + 2])
            starts.append(
                writer.write(indices, values, firsts[own], lengths[own], entries[span], tile_values[span], lines)
            )
        return starts

    blocks = [block for part in map_ranges(write, len(bounds) - 1, n_threads, n_threads) for block in part]
    if any(block is None for block in blocks):
        return None
    first_line, first_entry = np.moveaxis(np.array(blocks), 2, 0)
    n_lines, n_entries = np.diff(first_line), np.diff(first_entry)

    def grid(first_input: np.ndarray, n_inputs: np.ndarray) -> np.ndarray:
        place = first_line[:, :-1], n_lines, first_entry[:, :-1] + offsets[:-1, None], n_entries
        return np.stack(np.broadcast_arrays(*place, first_input, n_inputs, n_entries + LINE_COST * n_lines), axis=2)

    return Tiles(
        np.frombuffer(lines, np.uint16).reshape(-1, 2),
        entries,
        tile_values,
        forward=_schedule(grid(panels[:-1], np.diff(panels)), bounds, n_threads),
        backward=_schedule(grid(bounds[:-1, None], np.diff(bounds)[:, None]).swapaxes(0, 1), panels, n_threads),
    )
