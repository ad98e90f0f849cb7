"""How many threads a kernel may use."""

import os
from contextlib import AbstractContextManager
from functools import cache
from numbers import Integral
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from llpfast._runtime import openmp_threads

_IMPORTING_PROCESS = os.getpid()


@cache
def _cores() -> int:
    return cpu_count()  # honours affinity masks and cgroup quotas


def resolve_threads(n_threads: int | None = None, work: float = float("inf")) -> int:
    """Turn a user's `n_threads` into a thread count.

    None and -1 mean every core that `OMP_NUM_THREADS`, threadpoolctl and CPU quotas allow. `work` counts
    the elementary steps of the job: a thread is not worth waking for fewer than 50,000.
    """
    if n_threads is not None and (not isinstance(n_threads, Integral) or (n_threads < 1 and n_threads != -1)):
        raise ValueError(f"n_threads must be a positive integer, or None for all cores; got {n_threads!r}.")
    # libgomp's thread pool does not survive a fork: a child that asks for it hangs.
    if os.getpid() != _IMPORTING_PROCESS:
        return 1
    wanted = openmp_threads() if n_threads in (None, -1) else n_threads
    return int(max(1, min(wanted, _cores(), work // 50_000 if work < 1e18 else wanted)))


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (the controller only sees libraries that are loaded)

    return ThreadpoolController()


def blas_threads(n_threads: int) -> AbstractContextManager[Any]:
    """Limit BLAS to `n_threads` inside a `with` block."""
    return _controller().limit(limits=n_threads, user_api="blas")
