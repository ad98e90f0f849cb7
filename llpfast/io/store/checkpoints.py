"""Resume any estimator's fit, by remembering what its passes over the data returned.

A fit is deterministic, so a rerun asks the same questions in the same order. Each answer is filed under a digest of
its whole question, and a changed input or setting simply finds nothing. A finished run of the solver replaces the
answers that led to it, which keeps the journal small.
"""

import fcntl
import shutil
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from llpfast import __version__
from llpfast.core import solver
from llpfast.core.data import Block, Data, Keyed
from llpfast.io.store.folders import lock_file, make_private, own_path
from llpfast.io.tables.atomic import PathLike
from llpfast.io.tables.scratch import lock, removed_if_stopped

MAX_BYTES = 8 << 30


def digest(*values: Any) -> str:
    return joblib.hash((__version__, values), "sha1")


class Journal:
    """Arrays filed by key. `n_recalled` counts those that an earlier run left."""

    def __init__(self, path: Path, max_bytes: int) -> None:
        make_private(path)
        self.path, self.n_recalled, self.n_solves = path, 0, 0
        # Bytes by key: of entries that this run has used, and of the others.
        self.used: dict[str, int] = {}
        self.unused: dict[str, int] = {}
        for file in path.glob("*.npz"):
            with suppress(FileNotFoundError):  # another run may remove any entry at any time
                self.unused[file.stem] = file.stat().st_size
        self.max_bytes = min(max_bytes, (shutil.disk_usage(path).free + sum(self.unused.values())) // 2)

    def recall(self, key: str) -> list[np.ndarray] | None:
        if key not in self.used and key not in self.unused:
            return None
        # An entry that a kill cut short, or that is damaged in any other way, is computed again.
        with suppress(Exception), self._file(key).open("rb") as file, np.load(file, allow_pickle=False) as archive:
            if archive.zip.testzip() is None:
                arrays = [archive[f"arr_{i}"] for i in range(archive["count"])]
                if key in self.unused:
                    self.used[key] = self.unused.pop(key)
                    self.n_recalled += 1
                return arrays
        self.forget([key])
        return None

    def record(self, key: str, arrays: Sequence[np.ndarray], replaces: Sequence[str] = ()) -> None:
        size = sum(array.nbytes for array in arrays) + 256 * (len(arrays) + 1)
        needed = sum(self.used.values()) + size - sum(self.used.get(old, 0) for old in replaces)
        if needed <= self.max_bytes:
            if needed + sum(self.unused.values()) > self.max_bytes:
                self.forget(list(self.unused))
            try:
                with removed_if_stopped(self._file(key)):
                    np.savez(self._file(key), *arrays, count=len(arrays))
                self.used[key] = size
            except OSError as error:
                self.forget([key])
                self.max_bytes = 0
                warnings.warn(f"The fit goes on without further checkpoints: {error}.", stacklevel=2)
                return
        self.forget(replaces)

    def forget(self, keys: Sequence[str]) -> None:
        for key in keys:
            self.used.pop(key, None)
            self.unused.pop(key, None)
            self._file(key).unlink(missing_ok=True)

    def solve(self, objective: solver.Objective, settings: Any, run: Callable[[], solver.Iterate]) -> solver.Iterate:
        """`run()`, or what it returned last time."""
        self.n_solves += 1
        key, before = digest(self.n_solves, settings), {*self.used}
        if arrays := self.recall(key):
            last = solver.Iterate(arrays[0], float(arrays[1]), float(arrays[2]), int(arrays[3]))
            # An objective has no digest. It is the same one if it gives the same bits at the end point.
            value, gradient = objective(last.x)
            if (value, np.abs(gradient).max(initial=0)) == (last.value, last.steepest):
                self.forget([*self.used.keys() - before - {key}])
                return last
            self.forget([key])
            self.n_recalled -= 1
        last = run()
        arrays = [np.asarray(getattr(last, field.name)) for field in fields(last)]
        self.record(key, arrays, replaces=[*self.used.keys() - before])
        return last

    def _file(self, key: str) -> Path:
        return self.path / f"{key}.npz"


class Journaled(Data):
    """Data whose totals are remembered. `name` is a digest of the blocks."""

    def __init__(self, data: Data, name: str, journal: Journal) -> None:
        self.data, self.name, self.journal = data, name, journal
        self.n_rows, self.n_features, self.n_bags = data.n_rows, data.n_features, data.n_bags
        self._model: tuple[int | None, str] = None, ""

    def total(self, function: Callable[..., Any], *args: Any, merge: np.ufunc = np.add) -> Any:
        if _JOURNAL.get() is not self.journal:
            return self.data.total(function, *args, merge=merge)
        key = digest(self.name, function, list(map(self._describe, args)), merge.__name__)
        arrays = self.journal.recall(key)
        if arrays is None:
            result = self.data.total(function, *args, merge=merge)
            several = isinstance(result, tuple)
            arrays = [np.asarray(value) for value in (several, *(result if several else [result]))]
            self.journal.record(key, arrays)
        values = tuple(array[()] for array in arrays[1:])
        return values if arrays[0] else values[0]

    def map(self, function: Callable[..., Block], *args: Any) -> Data:
        name = digest(self.name, function, list(map(self._describe, args)))
        return Journaled(self.data.map(function, *args), name, self.journal)

    def solve(self, objective: solver.Objective, start: np.ndarray, max_iter: int, tol: Any, n_threads: Any) -> Any:
        run = partial(super().solve, objective, start, max_iter, tol, n_threads)
        return self.journal.solve(objective, (start, max_iter, tol), run) if _JOURNAL.get() is self.journal else run()

    def _describe(self, argument: Any) -> Any:
        """A model's key is random. It is left out, and saves hashing the model for both of its passes."""
        if not isinstance(argument, Keyed):
            return argument
        if self._model[0] != argument.key:
            self._model = argument.key, digest(vars(argument) | {"key": None})
        return self._model[1]


# `checkpoint` is a `with` block, so stored rows look here for it. Past them the journal travels in `Journaled`.
_JOURNAL: ContextVar[Journal | None] = ContextVar("journal", default=None)


def journaled(data: Data, describe: Callable[[], Any]) -> Data:
    """`data`, with checkpoints if they are on. `describe()` returns all that its blocks depend on."""
    journal = _JOURNAL.get()
    return data if journal is None else Journaled(data, digest(describe()), journal)


@contextmanager
def checkpoint(folder: PathLike, max_bytes: int = MAX_BYTES) -> Iterator[Journal]:
    """Keep the progress of the fits in a `with` block, so that running the block again resumes them.

    The result is that of an uninterrupted run. Progress on other data or settings is never used. The
    checkpoints are deleted when the block ends without an error, so save the model inside it.

    Parameters
    ----------
    folder : path-like
        As for `build_store`, and it may be the same.
    max_bytes : int
        The most disk to use; never more than half of what is free. Work past that is redone on a rerun.

    Yields
    ------
    journal
        Its ``n_recalled`` counts the results that came from an earlier run.

    Notes
    -----
    It serves fits on a `FeatureStore` or `ClusterRows`. To resume a fit on a matrix, pass that to `build_store`.
    """
    if not max_bytes >= 0:
        raise ValueError(f"max_bytes must be at least 0; got {max_bytes!r}.")
    journal = Journal(own_path(folder, "checkpoints").absolute(), max_bytes)
    with lock_file(journal.path) as file:
        lock(file, fcntl.LOCK_SH)
        token = _JOURNAL.set(journal)
        try:
            yield journal
        finally:
            _JOURNAL.reset(token)
        journal.forget(list(journal.used))
        with suppress(BlockingIOError):  # the other entries may be those of a run that is still going
            lock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            journal.forget(list(journal.unused))
