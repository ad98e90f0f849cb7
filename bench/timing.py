"""Timing on a noisy machine: contenders take turns, and medians are compared."""

import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterable, Sequence
from typing import Any

# OpenMP and BLAS threads spin for a moment after their work, and would slow whoever runs next.
SETTLE_SECONDS = 0.15


def race(contenders: dict[str, Callable[[], Any]], repeats: int) -> tuple[dict[str, float], dict[str, Any]]:
    """Each contender's median seconds, and its last result."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    results = {}
    for _ in range(repeats):
        for name, run in contenders.items():
            time.sleep(SETTLE_SECONDS)
            start = time.perf_counter()
            results[name] = run()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}, results


def peak_bytes(run: Callable[[], Any]) -> int:
    """The most memory that Python and NumPy reserved at once during `run`."""
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A Markdown table, each row as soon as it is ready."""
    for row in (header, ["---"] * len(header)):
        print("|", " | ".join(row), "|")
    for cells in rows:
        print("|", " | ".join(map(str, cells)), "|", flush=True)
