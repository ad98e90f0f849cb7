"""The cost of a job, in a process of its own."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from bench.scaling_measure import SAMPLE_SECONDS, private_bytes


class Job(NamedTuple):
    """Arguments of Python."""

    name: str
    arguments: tuple[object, ...]
    threads: int | None = None


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: float


def run(job: Job, folder: Path) -> Cost:
    """The seconds are the whole process's, unless it prints those of one call. The memory is always the process's."""
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    if job.threads:
        env |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(job.threads))
    command, peaks, done = [sys.executable, *map(str, job.arguments)], [0], threading.Event()
    start, before = time.perf_counter(), os.times()
    process = psutil.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            while not done.wait(SAMPLE_SECONDS):
                peaks.append(private_bytes(process))

    threading.Thread(target=watch).start()
    out, errors = process.communicate()
    done.set()
    seconds, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])
    if process.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{errors}")
    if out.startswith("call "):
        seconds, cpu = map(float, out.split()[1:])
    return Cost(seconds, cpu, max(peaks))
