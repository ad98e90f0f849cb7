"""Fits beside other fits, in other processes and on other builds of the kernels."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from llpfast import LabelRegularization
from llpfast._runtime import instruction_sets
from llpfast.core import threads
from llpfast.core.kernels import INSTRUCTIONS
from tests.twins import random_bags, random_matrix

RNG = np.random.default_rng(0)
X, BAGS = random_matrix(RNG, 12_000, 3000, 15), random_bags(RNG, 12_000, 30)
MODEL = {"max_iter": 5, "bag_bias": True, "n_factors": 3}


def fit(_=None):
    return LabelRegularization(**MODEL).fit(X, BAGS).coef_


def test_fits_in_threads_agree_and_restore_blas():
    before = threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        for coef in pool.map(fit, range(6)):
            assert_array_equal(coef, fit())
    assert threadpool_info()[: len(before)] == before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_hang():
    expected, context = fit(), multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(fit()), daemon=True)
    child.start()
    assert_allclose(results.get(timeout=60), expected, atol=1e-6)


def test_joblib_workers_share_the_cores():
    jobs = [joblib.delayed(LabelRegularization(**MODEL).fit)(X, BAGS), joblib.delayed(threads.resolve_threads)()]
    model, n_threads = joblib.Parallel(2, max_nbytes=1000)(jobs)
    assert_allclose(model.coef_, fit(), atol=1e-6)
    assert n_threads <= max(1, joblib.cpu_count() // 2, int(os.environ.get("OMP_NUM_THREADS", 1)))


def test_limits_on_cores_and_threads_hold(monkeypatch):
    with threadpool_limits(1, "openmp"):
        assert threads.resolve_threads() == 1
    monkeypatch.setattr(threads, "_cores", lambda: 1)
    assert threads.resolve_threads() == threads.resolve_threads(64) == 1


def test_ctrl_c_stops_a_fit():
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            for _ in range(10_000):
                fit()
    finally:
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("instructions", [name for name in instruction_sets() if name != INSTRUCTIONS])
def test_the_other_builds_pass_the_kernel_tests(instructions):
    files = [os.path.join(os.path.dirname(__file__), f"test_{name}.py") for name in ("matrix", "objective", "solver")]
    environment = {**os.environ, "LLPFAST_INSTRUCTIONS": instructions}
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", *files], env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout


# The parent runs an empty parallel region on the libgomp that the extensions are linked to.
FORK_THEN_IMPORT = """
import ctypes, os, signal, sys
if sys.argv[1]:
    ctypes.CDLL(sys.argv[1]).GOMP_parallel(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None), None, 2, 0)
if not (child := os.fork()):
    signal.alarm(20)
    from llpfast.core.threads import map_ranges, resolve_threads
    map_ranges(max, 8, 8, resolve_threads(2))
    os._exit(resolve_threads(2))
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="libgomp")
@pytest.mark.parametrize("library", ["libgomp.so.1", ""])
def test_a_child_that_is_first_to_import_has_threads_only_if_they_work(library):
    run = subprocess.run([sys.executable, "-c", FORK_THEN_IMPORT, library])
    assert run.returncode == (1 if library else threads.resolve_threads(2))
