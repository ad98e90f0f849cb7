"""Rows that workers tokenise and keep, and the engine's view of them."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

import llpfast
from llpfast.core.data import Block, Data
from llpfast.distributed.cluster import Cluster, Held
from llpfast.io.store import FeatureStore, parts, shards
from llpfast.io.store.checkpoints import digest
from llpfast.text import TextFeatures

# Larger than a store's: each shard costs a pass over the model, and these are in memory anyway.
SHARD_SIZE = 2**27


class ClusterRows(shards.ShardedRows):
    """A feature matrix in the memory of Dask workers, which estimators accept as X. `distribute` makes one.

    The workers free it when the last reference to it goes, or when the client closes.

    Attributes
    ----------
    shape : (int, int)
    features : TextFeatures or None
        ``make_pipeline(rows.features, model)`` predicts from raw text.
    """

    def __init__(self, held: Held, bounds: np.ndarray, n_features: int, features: TextFeatures | None) -> None:
        self._held, self._bounds = held, bounds
        self.shape, self.features = (int(bounds[-1]), n_features), features

    def fingerprint(self) -> str:
        return digest(self._bounds, self._held.total(_joined, _digests))

    def lay_out(self, membership: Any, all_rows: int, n_threads: int | None) -> Data:
        n_actors, bounds = len(self._held.cluster.places), self._bounds

        def own(actor: int) -> tuple[Any]:
            members = membership[_rows_of(bounds, actor, n_actors)]
            return (sparse.csr_array((np.ones(members.nnz, bool), members.indices, members.indptr), members.shape),)

        return OnWorkers(self._held.then(_lay_out, all_rows, own=own), self.shape[0])

    def dot(self, W: np.ndarray) -> np.ndarray:
        return shards.assemble(self._held.total(_joined, _products, W), self.shape[0])


class OnWorkers(Data):
    def __init__(self, held: Held, n_rows: int) -> None:
        self.held, self.n_rows = held, n_rows
        self.n_features, self.n_bags = map(int, self.total(_dimensions, merge=np.maximum))

    def total(self, function: Callable[..., Any], *args: Any, merge: np.ufunc = np.add) -> Any:
        return self.held.total(partial(shards.merged, merge), _total, merge, function, *args)

    def map(self, function: Callable[..., Block], *args: Any) -> Data:
        return OnWorkers(self.held.then(_map, function, *args), self.n_rows)


def distribute(
    client: Any, X: Any, features: TextFeatures | None = None, *, shard_size: int = SHARD_SIZE
) -> ClusterRows:
    """Deal X out to a cluster's workers, which tokenise and keep it.

    Workers that join later are used only to replace lost ones. A lost worker's rows are made again from X,
    so leave X unchanged while the result is in use.

    Parameters
    ----------
    client : distributed.Client
    X : texts, a matrix, a FeatureStore, or a list of functions
        As for `build_store`. Functions are called on the workers, so their rows never pass through this process.
    features : TextFeatures, optional
        As for `build_store`.
    shard_size : int
        As for `build_store`.

    Returns
    -------
    ClusterRows
    """
    if not hasattr(client, "nthreads") or client.asynchronous:
        raise TypeError(f"client must be a synchronous distributed.Client; got {client!r:.80}.")
    stored = isinstance(X, FeatureStore)
    if stored and features is not None:
        raise ValueError("A FeatureStore is tokenised already. Leave features out.")
    cluster = Cluster(client)
    pieces = X.matrices if stored else parts.split(X, features, shard_size, len(cluster.places))
    del cluster.places[len(pieces) :]
    n_actors = len(cluster.places)

    held = Held(cluster).then(_start, llpfast.__version__)
    for first in range(0, len(pieces), n_actors):
        held = held.then(_receive, own=partial(_deal, pieces, first))
    if features is not None:
        held = held.then(parts.remembering, features)
        features = parts.fit_features(features, held.total)
    held = held.then(_make_shards, features, shard_size)

    lengths, widths = np.zeros(len(pieces), np.int64), []
    for actor, (own_lengths, own_widths) in enumerate(held.total(_joined, _measure)):
        lengths[actor::n_actors] = own_lengths
        widths += own_widths
    if not widths:
        raise ValueError("X has no rows.")
    parts.check_widths(widths)
    bounds = np.append(0, np.cumsum(lengths))
    held = held.then(_number_rows, bounds, n_actors, own=lambda actor: (actor,))
    return ClusterRows(held, bounds, widths[0], X.features if stored else features)


def _deal(pieces: Sequence[Any], first: int, actor: int) -> tuple[Any, ...]:
    return (pieces[first + actor],) if first + actor < len(pieces) else ()


def _rows_of(bounds: np.ndarray, actor: int, n_actors: int) -> np.ndarray:
    return np.concatenate([np.arange(*bounds[i : i + 2]) for i in range(actor, len(bounds) - 1, n_actors)])


def _joined(lists: Iterable[list[Any]]) -> list[Any]:
    return list(chain.from_iterable(lists))


# The rest runs on the workers. The first argument is what the actor holds.


def _start(_: None, version: str) -> list[Any]:
    if version != llpfast.__version__:
        raise ValueError(f"A worker has llpfast {llpfast.__version__}, and the driver {version}. Install the same.")
    return []


def _receive(held: list[Any], *pieces: Any) -> list[Any]:
    return [*held, *map(parts.load, pieces)]


def _make_shards(held: list[Any], features: TextFeatures | None, shard_size: int) -> list[tuple[Any, list[int]]]:
    return list(parts.make_shards(held, features, shard_size))


def _measure(held: list[tuple[Any, list[int]]]) -> list[tuple[list[int], list[int]]]:
    return [(_joined(lengths for _, lengths in held), [X.shape[1] for X, _ in held if X is not None])]


def _number_rows(
    held: list[tuple[Any, list[int]]], bounds: np.ndarray, n_actors: int, actor: int
) -> list[shards.Shard]:
    matrices = [X for X, _ in held if X is not None]
    rows = np.split(_rows_of(bounds, actor, n_actors), np.cumsum([X.shape[0] for X in matrices], dtype=int))
    return list(map(shards.Shard, rows, matrices))


def _digests(held: list[shards.Shard]) -> list[str]:
    return [digest(shard.rows, parts.part_digest(shard.X, None)) for shard in held]


def _products(held: list[shards.Shard], W: np.ndarray) -> list[shards.Piece]:
    return list(shards.products(held, W))


def _lay_out(held: list[shards.Shard], all_rows: int, membership: Any) -> list[Block]:
    return list(shards.build_blocks(held, membership, all_rows, None))


def _dimensions(block: Block) -> np.ndarray:
    return np.array([block.X.shape[1], block.members.n_bags])


def _total(held: list[Block], merge: np.ufunc, function: Callable[..., Any], *args: Any) -> Any:
    return shards.merged(merge, shards.apply(held, function, args))


def _map(held: list[Block], function: Callable[..., Block], *args: Any) -> list[Block]:
    return list(shards.apply(held, function, args))
