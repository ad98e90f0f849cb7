"""Time and private memory of one piece of work, in a process of its own."""

import multiprocessing
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import psutil

SAMPLE_SECONDS = 0.02


@dataclass
class Cost:
    seconds: float = 0.0
    before: int = 0  # private bytes
    peak: int = 0


def private_bytes(process: psutil.Process) -> int:
    """Resident memory less mapped files, which the system can take back. Linux only."""
    memory = process.memory_info()
    return memory.rss - memory.shared


@contextmanager
def measured(pids: Sequence[int | None] = (None,)) -> Iterator[Cost]:
    """The cost of a `with` block, to this process or to the listed ones together."""
    processes, done = list(map(psutil.Process, pids)), threading.Event()
    before = sum(map(private_bytes, processes))
    cost = Cost(before=before, peak=before)

    def watch() -> None:
        while not done.wait(SAMPLE_SECONDS):
            cost.peak = max(cost.peak, sum(map(private_bytes, processes)))

    watcher, start = threading.Thread(target=watch), time.perf_counter()
    watcher.start()
    try:
        yield cost
    finally:
        cost.seconds = time.perf_counter() - start
        done.set()
        watcher.join()


def apart(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)` in a new process, whose heap earlier work has not grown."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def megabytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e6:,.0f}"
