"""Clusters that time out, scale, pause, demand certificates or share no folder with the driver."""

import gc
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from llpfast import LabelRegularization, load
from llpfast.cli import main
from llpfast.distributed import cluster, connect, distribute, heartbeat

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")

MODEL = partial(LabelRegularization, max_iter=8, bag_bias=True)
FIT = "fit posts --text text --user user --bag region --proportions shares.csv --model LR --max-iter 3"


@pytest.fixture(autouse=True)
def quick_heartbeat(monkeypatch):
    monkeypatch.setattr(heartbeat, "INTERVAL_SECONDS", 0.2)


@contextmanager
def local_cluster(n_workers, **options):
    """Workers in this process, which start at once, but reached through real sockets."""
    options = {"protocol": "tcp://", "host": "127.0.0.1", "processes": False, "silence_logs": 50} | options
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "3s"}),  # tidying up dials a closed scheduler
        distributed.LocalCluster(
            n_workers=n_workers, threads_per_worker=1, dashboard_address="127.0.0.1:0", **options
        ) as own,
        distributed.Client(own, set_as_default=False) as client,
    ):
        yield own, client


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def slowly(model):
    time.sleep(0.3)


def test_an_idle_timeout_spares_a_fit_and_closes_the_cluster_after_it(task, monkeypatch):
    monkeypatch.setattr(heartbeat, "LINGER_SECONDS", 1)
    with local_cluster(1) as (own, client):
        with connect(own.scheduler_address):
            own.scheduler.idle_timeout = 0.5
            time.sleep(1.5)  # reading the posts
        X = distribute(client, task.X)
        found = MODEL().fit(X, task.bags, callback=slowly)
        assert_allclose(found.coef_, MODEL().fit(task.X, task.bags).coef_, atol=1e-5)
        wait_until(lambda: client.status != "running")
        with pytest.raises(ValueError, match="is closed"):
            MODEL().fit(X, task.bags)


def test_an_adaptive_cluster_grows_for_a_fit_and_shrinks_only_after_it(task):
    with local_cluster(0) as (own, client):
        own.adapt(minimum=0, maximum=1, interval="100ms", wait_count=5)
        X = distribute(client, task.X)
        workers = client.nthreads()
        MODEL().fit(X, task.bags, callback=slowly)
        assert client.nthreads() == workers
        assert own.scheduler.workers_to_close(target=0) == []
        del X
        gc.collect()
        wait_until(lambda: not client.nthreads())


def test_a_scheduler_that_closes_mid_fit_stops_it(task):
    def close(model):
        own.sync(own.scheduler.close)

    with local_cluster(1) as (own, client), pytest.raises((ConnectionError, ValueError), match="closed"):
        MODEL().fit(distribute(client, task.X), task.bags, callback=close)


def test_paused_workers_are_passed_over_or_named(task, monkeypatch):
    def pause(worker):
        # Its own memory monitor then finds it over the limit.
        worker.memory_manager.memory_pause_fraction = 1e-9
        wait_until(lambda: own.scheduler.workers[worker.address].status.name == "paused")

    with local_cluster(2) as (own, client):
        X = distribute(client, task.X, shard_size=10_000)
        expected = MODEL().fit(X, task.bags).coef_
        pause(own.workers[0])
        assert_array_equal(MODEL().fit(distribute(client, task.X, shard_size=10_000), task.bags).coef_, expected)
        pause(own.workers[1])
        assert_array_equal(MODEL().fit(X, task.bags).coef_, expected)
        monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
        with pytest.raises(ConnectionError, match="paused for lack of memory"):
            distribute(client, task.X)


def test_tls_names_the_settings_that_make_it_work(task, tmp_path):
    pytest.importorskip("cryptography")
    security = distributed.Security.temporary()
    with local_cluster(1, protocol="tls://", security=security) as (own, _):
        with pytest.raises(ValueError, match="needs certificates") as error, connect(own.scheduler_address):
            pass
        settings = {}
        for name in ("ca_file", "client__cert", "client__key"):
            variable = f"DASK_DISTRIBUTED__COMM__TLS__{name.upper()}"
            assert variable in str(error.value)
            (tmp_path / name).write_text(getattr(security, f"tls_{name}".replace("__", "_")))
            settings[variable] = str(tmp_path / name)
        with dask.config.set(as_settings(settings)), connect(own.scheduler_address) as client:
            assert_allclose(distribute(client, task.X).dot(np.ones(task.X.shape[1])), np.ravel(task.X.sum(axis=1)))


def as_settings(variables):
    return {name.removeprefix("DASK_").lower().replace("__", "."): value for name, value in variables.items()}


def test_workers_need_no_folder_of_the_drivers(inputs, tmp_path, monkeypatch):
    """The worker has a mount namespace in which the driver's inputs, work folder and temporary folder are empty."""
    isolated = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && cd "$0" && exec "$@"']
    isolated.append(str(tmp_path))
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("needs mount namespaces")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with local_cluster(0) as (own, client), ExitStack() as stack:
        command = [sys.executable, "-m", "dask", "worker", own.scheduler_address, "--host", "127.0.0.1"]
        command += ["--nthreads", "1", "--no-nanny", "--no-dashboard"]
        worker = stack.enter_context(subprocess.Popen([*isolated, *command], stderr=subprocess.DEVNULL))
        stack.callback(worker.kill)
        client.wait_for_workers(1, timeout=60)
        assert list(client.run(os.path.exists, str(tmp_path / "posts")).values()) == [False]
        assert main(f"{FIT} -o cluster.llp --scheduler {own.scheduler_address} --work-dir work".split()) == 0
    assert main(f"{FIT} -o memory.llp".split()) == 0
    texts = inputs["text"][:50]
    assert_allclose(load("cluster.llp").predict_proba(texts), load("memory.llp").predict_proba(texts), atol=1e-4)
