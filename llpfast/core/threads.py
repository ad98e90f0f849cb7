"""How many threads a kernel may use."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from numbers import Integral
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from llpfast import _OPENMP_PROCESS
from llpfast._runtime import openmp_threads, parallel_for

T = TypeVar("T")

# A thread is not worth waking for fewer elementary steps than this.
STEPS_PER_THREAD = 125_000
_LIMITING = threading.Lock()
os.register_at_fork(before=_LIMITING.acquire, after_in_parent=_LIMITING.release, after_in_child=_LIMITING.release)


@cache
def _cores() -> int:
    return cpu_count()  # honours affinity masks and cgroup quotas


def resolve_threads(n_threads: int | None = None, work: int | None = None) -> int:
    """Turn a user's `n_threads` into a thread count for a job of `work` elementary steps.

    None and -1 mean every core that `OMP_NUM_THREADS`, threadpoolctl and CPU quotas allow.
    """
    if n_threads is not None and (not isinstance(n_threads, Integral) or (n_threads < 1 and n_threads != -1)):
        raise ValueError(f"n_threads must be a positive integer, or None for all cores; got {n_threads!r}.")
    if os.getpid() != _OPENMP_PROCESS:
        return 1
    wanted = min(openmp_threads() if n_threads is None or n_threads == -1 else int(n_threads), _cores())
    return wanted if work is None else max(1, min(wanted, int(work // STEPS_PER_THREAD)))


def map_ranges(function: Callable[[int, int], T], n: int, n_parts: int, n_threads: int) -> list[T]:
    """`function(start, stop)` over `n_parts` equal parts of range(n), on OpenMP's threads and in order."""
    results: dict[int, T] = {}

    def run(part: int) -> None:
        results[part] = function(n * part // n_parts, n * (part + 1) // n_parts)

    parallel_for(run, n_parts, n_threads)
    return [results[part] for part in range(n_parts)]


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (the controller only sees libraries that are loaded)

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread inside a `with` block: its pool and OpenMP's would spin against each other."""
    restore = ExitStack()
    # The limit may be process-wide. A fit that finds another's in place must not restore it later.
    with _LIMITING:
        if any(library.num_threads > 1 for library in _blas().lib_controllers):
            restore.enter_context(_blas().limit(limits=1))
    try:
        yield
    finally:
        with _LIMITING:
            restore.close()
