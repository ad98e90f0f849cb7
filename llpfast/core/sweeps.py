"""Folds that share their sweeps over a sparse matrix.

A product with eight columns costs about twice one with a single column, since the time goes on fetching the entries.
So the folds take turns: each runs until it needs a product, and those that need the same one get it together. A thread
holds each fold's place in its code, but only one runs at a time, so the results do not depend on timing.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from queue import SimpleQueue
from threading import get_ident
from typing import Any, NamedTuple, TypeVar

import numpy as np

from llpfast._runtime import openmp_threads, set_openmp_threads
from llpfast.core.columns import ColumnMap
from llpfast.core.data import Data, InMemory
from llpfast.core.matrix import SparseMatrix
from llpfast.core.threads import serial_blas

T = TypeVar("T")
# Wider operands fall out of the cache.
MAX_COLUMNS = 8
# With fewer entries, in all or for each row and column, taking turns costs more than it saves.
MIN_ENTRIES = 2**21
MIN_ENTRIES_PER_LINE = 16
# The waiting folds may hold this much memory, or as much as X takes in CSR form.
SPARE_BYTES = 2**27
BYTES_PER_ENTRY = 8
FOLD_BYTES_PER_LINE = 160  # mostly the solver's basis


class _Abandoned(BaseException):
    """Another fold has failed, or the user has interrupted."""


class _Request(NamedTuple):
    X: SparseMatrix
    operand: np.ndarray
    transposed: bool
    answers: SimpleQueue

    @property
    def product(self) -> tuple:
        X = self.X
        parts = X.tiles, X.columns, X.row_scale, X.column_scale, X.function
        return *map(id, parts), self.transposed, self.operand.dtype


class _Fold(InMemory):
    """One fold's view of the data, whose products wait for their turn."""

    def __init__(self, data: InMemory, requests: SimpleQueue) -> None:
        self.data, self.cache, self.requests, self.thread = data, data.cache, requests, 0
        self.answers: SimpleQueue[np.ndarray | None] = SimpleQueue()
        super().__init__(self._waiting(data), data.n_rows)

    def _waiting(self, data: Any) -> Any:
        return replace(data.block, X=replace(data.block.X, sweep=self._wait))

    def for_solver(self, fewer: bool) -> tuple[Data, ColumnMap]:
        data, columns = self.data.for_solver(fewer)
        return InMemory(self._waiting(data), self.n_rows), columns

    def _wait(self, X: SparseMatrix, operand: np.ndarray, transposed: bool) -> np.ndarray:
        if get_ident() != self.thread:
            return X.multiply(operand, transposed)
        self.requests.put(_Request(X, operand, transposed, self.answers))
        if (answer := self.answers.get()) is None:
            raise _Abandoned
        return answer

    def run(self, fit: Callable[[Data, int], T], fold: int, n_threads: int) -> T:
        set_openmp_threads(n_threads)  # a limit holds only for the thread that set it
        self.thread = get_ident()
        try:
            return fit(self, fold)
        finally:
            self.thread = 0


def _by_turns(data: InMemory, fit: Callable[[Data, int], T], folds: Sequence[int]) -> list[T]:
    requests: SimpleQueue[_Request | Future] = SimpleQueue()
    views, futures, waiting = [_Fold(data, requests) for _ in folds], [], []

    def end_of_turn() -> None:
        if isinstance(message := requests.get(), Future):
            message.result()
        else:
            waiting.append(message)

    with serial_blas(), ThreadPoolExecutor(len(folds)) as pool:
        try:
            for view, fold in zip(views, folds, strict=True):
                futures.append(pool.submit(copy_context().run, view.run, fit, fold, openmp_threads()))
                futures[-1].add_done_callback(requests.put)
                end_of_turn()
            while waiting:
                # The oldest request goes first, which lets folds that fell out of step meet again.
                X, _, transposed, _ = first = waiting[0]
                served = [own for own in waiting if own.product == first.product]
                waiting[:] = [own for own in waiting if own.product != first.product]
                for own, answer in zip(
                    served, X.multiply_all([own.operand for own in served], transposed), strict=True
                ):
                    own.answers.put(answer)
                    end_of_turn()
        finally:
            for view in views:
                view.answers.put(None)
    return [future.result() for future in futures]


def _most_at_once(data: Any, width: int) -> int:
    if type(data) is not InMemory or not isinstance(X := data.block.X, SparseMatrix) or X.sweep is not None:
        return 1
    n_entries, n_lines = len(X.tiles.entries), sum(X.shape)
    if n_entries < max(MIN_ENTRIES, MIN_ENTRIES_PER_LINE * n_lines):
        return 1
    room = max(SPARE_BYTES, BYTES_PER_ENTRY * n_entries)
    return min(MAX_COLUMNS // width, 1 + room // (FOLD_BYTES_PER_LINE * width * n_lines))


def sharing_sweeps(data: Any, fit: Callable[[Any, int], T], n_folds: int, width: int) -> Callable[[int], T]:
    """`fit(data, fold)` as a function of the fold, for `hold_out`. Its products have about `width` columns.

    Where it pays, the following folds are fitted along with the one that is asked for.
    """
    if (at_once := min(_most_at_once(data, width), n_folds)) < 2:
        return lambda fold: fit(data, fold)
    done: dict[int, T] = {}

    def result(fold: int) -> T:
        if fold not in done:
            folds = range(fold, min(fold + at_once, n_folds))
            done.update(zip(folds, _by_turns(data, fit, folds), strict=True))
        return done.pop(fold)

    return result
