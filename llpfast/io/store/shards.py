"""What a store on disk and a worker in a cluster both do with their shards."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple, NoReturn

import numpy as np

from llpfast.core.data import Block, Data, RowSource
from llpfast.io.store.checkpoints import journaled
from llpfast.text import TextFeatures

# Rows whose blocks may keep results between calls. Later ones compute them again, which bounds memory.
MEMO_ROWS = 2**22

# Row numbers, and a value for each.
Piece = tuple[np.ndarray, np.ndarray]


class Shard(NamedTuple):
    rows: np.ndarray  # their numbers in the whole
    X: Any  # has passed `check_matrix`


class ShardedRows(RowSource):
    """Rows in shards, with the `TextFeatures` that made them, if any."""

    features: TextFeatures | None

    @abstractmethod
    def fingerprint(self) -> str:
        """A digest of the shards' content."""

    @abstractmethod
    def lay_out(self, membership: Any, all_rows: int, n_threads: int | None) -> Data:
        """As `prepare`, without checkpoints."""

    def prepare(self, membership: Any, all_rows: int, n_threads: int | None) -> Data:
        data = self.lay_out(membership, all_rows, n_threads)
        return journaled(
            data, lambda: (self.fingerprint(), membership.shape, membership.indptr, membership.indices, all_rows)
        )

    def __getitem__(self, rows: Any) -> NoReturn:
        raise TypeError(
            f"A {type(self).__name__} cannot be sliced. Use llpfast.validate to test on held-out bags, "
            "or leave bags out by giving them weight 0."
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.shape[0]:,} rows, {self.shape[1]:,} features>"


def build_blocks(shards: Iterable[Shard], membership: Any, all_rows: int, n_threads: int | None) -> Iterator[Block]:
    """A block of each shard. `membership` has the shards' rows, in their order; `Block.rows` count in the whole."""

    def build(shard: Shard, first: int) -> Block:
        block = Block.build(shard.X, membership[first : first + len(shard.rows)], all_rows, n_threads)
        return replace(block, rows=shard.rows[block.rows])

    first = 0
    for shard in shards:
        if all_rows or membership.indptr[first] < membership.indptr[first + len(shard.rows)]:
            yield build(shard, first)
        first += len(shard.rows)


def apply(blocks: Sequence[Block], function: Callable[..., Any], args: tuple[Any, ...]) -> Iterator[Any]:
    """`function(block, *args)` for one block after another."""
    n_rows = 0
    for block in blocks:
        n_rows += len(block.rows)
        keeps = n_rows <= MEMO_ROWS or len(blocks) == 1
        yield function(block if keeps else replace(block, members=replace(block.members)), *args)


def merged(merge: np.ufunc, results: Iterable[Any]) -> Any:
    """Arrays, or tuples of them, merged in order. None stands for no blocks."""

    def pair(a: Any, b: Any) -> Any:
        if a is None or b is None:
            return b if a is None else a
        return tuple(map(merge, a, b)) if isinstance(a, tuple) else merge(a, b)

    return reduce(pair, results, None)


def products(shards: Iterable[Shard], W: np.ndarray) -> Iterator[Piece]:
    W = np.ascontiguousarray(W)
    return ((shard.rows, shard.X @ W) for shard in shards)


def assemble(pieces: Iterable[Piece], n_rows: int) -> np.ndarray:
    """Every row's value, and zeros for rows in no piece."""
    out = None
    for rows, values in pieces:
        if out is None:
            out = np.zeros((n_rows, *values.shape[1:]), values.dtype)
        out[rows] = values
    return np.zeros(n_rows) if out is None else out
