"""A feature matrix on disk, in memory-mapped shards."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from llpfast.core.checks import check_matrix
from llpfast.core.data import Block, Data
from llpfast.core.progress import show_progress, track
from llpfast.io.model_file import load, save
from llpfast.io.model_file.codec import encode
from llpfast.io.store import parts, shards
from llpfast.io.store.checkpoints import digest
from llpfast.io.store.folders import Manifest, opened, own_path, reuse_or_build, write_manifest
from llpfast.io.store.mapping import Mapped, Place, append_array, move_to_disk
from llpfast.io.store.parts import Features
from llpfast.io.tables.atomic import PathLike

SHARD_SIZE = 2**24
_MATRIX, _FEATURES = "matrix", "features"


class FeatureStore(shards.ShardedRows):
    """A feature matrix on disk, which estimators accept as X. `build_store` makes one.

    Opening reads the store once, to verify its checksums and indices. No code from it is run.

    Parameters
    ----------
    folder : path-like
        As given to `build_store`.
    scratch : path-like, optional
        Where fits keep their nameless working files; `folder` by default.

    Attributes
    ----------
    shape : (int, int)
    features : AutoFeatures, TextFeatures or None
        ``make_pipeline(store.features, model)`` predicts from raw text.
    reused : bool
        Whether `build_store` found this store already built.

    Raises
    ------
    ValueError
        If the folder holds no finished store, or a damaged one.
    """

    def __init__(self, folder: PathLike, scratch: PathLike | None = None) -> None:
        path = own_path(folder, "store").absolute()
        self.scratch, self.reused = path.parent if scratch is None else Path(scratch), False
        with opened(path, [_MATRIX, _FEATURES]) as (manifest, contents):
            self.matrices = list(_read_shards(manifest["shards"], contents[_MATRIX]))
            widths = [X.shape[1] for X in self.matrices]
            self.features = load(path / _FEATURES) if _FEATURES in contents else None
            parts.check_widths(widths if self.features is None else [*widths, parts.width(self.features)])
            self.shape = sum(X.shape[0] for X in self.matrices), widths[0]
            self._fingerprint = digest(manifest)

    def fingerprint(self) -> str:
        return self._fingerprint

    def lay_out(self, membership: Any, all_rows: int, n_threads: int | None) -> Data:
        blocks = shards.build_blocks(self._shards(), membership, all_rows, n_threads)
        return OnDisk(blocks, self.scratch, self.shape[0])

    def dot(self, W: np.ndarray) -> np.ndarray:
        return shards.assemble(shards.products(self._shards(), W), self.shape[0])

    def _shards(self) -> Iterator[shards.Shard]:
        first = 0
        for X in self.matrices:
            yield shards.Shard(np.arange(first, first + X.shape[0]), X)
            first += X.shape[0]


class OnDisk(Data):
    """Blocks that were laid out once and are mapped from a scratch file, so the system may page them out."""

    def __init__(self, blocks: Iterable[Block], scratch: Path, n_rows: int) -> None:
        self.blocks, self.scratch = move_to_disk(blocks, scratch), scratch
        self.n_rows, self.n_features, self.n_bags = n_rows, self.blocks[0].X.shape[1], self.blocks[0].members.n_bags

    def total(self, function: Callable[..., Any], *args: Any, merge: np.ufunc = np.add) -> Any:
        return shards.merged(merge, shards.apply(self.blocks, function, args))

    def map(self, function: Callable[..., Block], *args: Any) -> Data:
        return OnDisk(shards.apply(self.blocks, function, args), self.scratch, self.n_rows)


def build_store(
    folder: PathLike,
    X: Any,
    features: Features | None = None,
    *,
    shard_size: int = SHARD_SIZE,
    progress: bool = False,
) -> FeatureStore:
    """Write a feature store, a part of X at a time, or reuse the one that the same X and settings made.

    An interrupted build goes on from its last shard. Another store in `folder` is replaced once the new one
    is complete.

    Parameters
    ----------
    folder : path-like
        Created if need be. Only names that start with ``_llpfast_`` are touched there.
    X : texts, a table, a matrix, or a list of functions
        Rows as `features` takes them, such as the ``X`` of `spool_posts`. Each function takes no
        argument and returns some of the rows, the same at every call.
    features : AutoFeatures or TextFeatures, optional
        Needed for texts and tables. A fitted one is used as it is. Otherwise a copy is fitted, with at most a million
        terms unless it sets `max_features`.
    shard_size : int
        About how many stored values a shard has. Memory grows with it; the fit does not depend on it.
    progress : bool
        Show progress bars, if standard error is a terminal.

    Returns
    -------
    FeatureStore

    Examples
    --------
    >>> from llpfast import TextFeatures
    >>> from llpfast.io.store import build_store
    >>> build_store("work", ["good morning", "good night", "night"], TextFeatures()).shape
    (3, 2)
    """
    pieces = parts.split(X, features, shard_size)
    contents = [parts.part_digest(parts.load(piece), features) for piece in pieces]
    key = digest(contents, shard_size, features and _settings(features))
    build = partial(_write_store, pieces, features, shard_size)
    with show_progress(disable=None) if progress else nullcontext():
        store, reused = reuse_or_build(own_path(folder, "store"), key, build, partial(FeatureStore, folder))
    store.reused = reused
    return store


def _settings(features: Features) -> tuple[Any, ...]:
    """The settings that change the matrix, and the fitted state if there is any."""
    arrays: list[np.ndarray] = []
    tree = encode(copy(features).set_params(n_threads=None), arrays)
    return json.dumps(tree), arrays


def _write_store(
    pieces: Sequence[Any],
    features: Features | None,
    shard_size: int,
    draft: Path,
    manifest: Manifest,
) -> None:
    if "shards" not in manifest:
        if features is not None:
            features = parts.fit_features(
                features, lambda _, count, *args: count(track(pieces, "Learning features"), *args)
            )
            save(features, draft / _FEATURES)
        (draft / _MATRIX).touch()
        manifest |= {"shards": [], "n_parts": 0, "n_bytes": 0}
        write_manifest(draft, manifest)
    elif features is not None:
        unsaved = {name: value for name, value in features.get_params().items() if name in ("n_threads", "cache")}
        features = load(draft / _FEATURES).set_params(**unsaved)
    left = (pieces[index] for index in track(range(manifest["n_parts"], len(pieces)), "Writing shards"))
    with (draft / _MATRIX).open("r+b") as file:
        file.truncate(file.seek(manifest["n_bytes"]))
        for X, lengths in parts.make_shards(left, features, shard_size):
            if X is not None:
                parts.check_widths([*(shard["shape"][1] for shard in manifest["shards"][:1]), X.shape[1]])
                places = [append_array(file, array) for array in parts.matrix_arrays(X)]
                manifest["shards"].append({"shape": X.shape, "arrays": places})
            del X  # or two shards are in memory
            file.flush()
            os.fsync(file.fileno())
            manifest |= {"n_parts": manifest["n_parts"] + len(lengths), "n_bytes": file.tell()}
            write_manifest(draft, manifest)
    if not manifest["shards"]:
        raise ValueError("X has no rows.")


def _read_shards(listed: list[dict[str, Any]], content: Mapped) -> Iterator[Any]:
    """The kernels trust indices, and so does SciPy: a checksum does not show that the writer was llpfast."""
    end = 0
    for shard in listed:
        arrays, dense = [], len(shard["arrays"]) == 1
        for fields, kinds in zip(shard["arrays"], ["f"] if dense else ["biuf", "i", "i"], strict=True):
            place = Place(*fields)
            dtype = np.dtype(str(place.dtype))
            if dtype.kind not in kinds or not dtype.isnative or place.offset % dtype.itemsize or place.offset < end:
                raise ValueError(f"it holds an array that is not allowed: {place}")
            arrays.append(place.view(content))
            end = place.offset + arrays[-1].nbytes
        yield check_matrix(arrays[0] if dense else sparse.csr_array(tuple(arrays), tuple(shard["shape"])))[0]
