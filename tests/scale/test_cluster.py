import asyncio
import gc
import os
import signal
import time
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from llpfast import LabelRegularization, TextFeatures
from llpfast.core.data import Keyed
from llpfast.distributed import actor, cluster, connect, distribute
from llpfast.io.store import build_store

MODEL = partial(LabelRegularization, max_iter=8, bag_bias=True, n_factors=1)


def holdings(client):
    def count(dask_worker):
        return sum(len(actor.held) for actor in dask_worker.state.actors.values())

    return sorted(client.run(count).values())


def wait_until(condition):
    for _ in range(100):
        gc.collect()
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("The condition never held.")


@pytest.mark.parametrize("n", [1, 4, 5, 21, 100])
def test_the_tree_is_shallow_and_keeps_the_order(n):
    def walk(branches, depth):
        assert len(branches) <= 4
        return [pair for branch in branches for pair in [(branch.actor, depth), *walk(branch.children, depth + 1)]]

    keys, depths = zip(*walk(actor.grow_tree([actor.Branch(str(i)) for i in range(n)], 4), 1), strict=True)
    assert keys == tuple(map(str, range(n)))
    assert max(depths) == {1: 1, 4: 1, 5: 2, 21: 3, 100: 4}[n]


def test_workers_pass_jobs_on_and_the_scheduler_can_relay(client, task, tmp_path, monkeypatch):
    X = distribute(client, build_store(tmp_path, task.X, shard_size=10_000))
    direct = MODEL().fit(X, task.bags)
    monkeypatch.setattr(cluster, "FAN_OUT", 1)
    monkeypatch.setattr(client, "direct_to_workers", False)
    assert_array_equal(MODEL().fit(X, task.bags).coef_, direct.coef_)
    assert_allclose(direct.coef_, MODEL().fit(task.X, task.bags).coef_, atol=1e-5)


def test_each_model_is_sent_once_and_no_rows_return(client, task, monkeypatch):
    model = MODEL()
    prepared = model.prepare(distribute(client, task.X), task.bags)
    sent, sizes, broadcast = [], set(), cluster.Cluster._broadcast

    def spy(self, job, places):
        sent.extend(argument.key for argument in job.args if isinstance(argument, Keyed))
        results = broadcast(self, job, places)
        sizes.update(len(a) for r in results for a in (r if isinstance(r, tuple) else [r]) if np.ndim(a))
        return results

    monkeypatch.setattr(cluster.Cluster, "_broadcast", spy)
    model.fit_prepared(*prepared)
    assert 8 < len(sent) == len(set(sent))
    assert sizes == {task.X.shape[1], task.bags.n_bags, 1, 2}


def test_workers_keep_only_what_is_in_use(client, task):
    X = distribute(client, task.X)
    for _ in range(3):
        MODEL(max_iter=1).fit(X, task.bags)
    gc.collect()
    X.dot(np.ones(X.shape[1]))
    wait_until(lambda: holdings(client) == [1, 1])
    del X
    wait_until(lambda: holdings(client) == [0, 0])


def test_a_workers_error_reaches_the_caller(client, tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match="absent"):
        distribute(client, [partial(np.load, tmp_path / "absent.npy")])
    (tmp_path / "only_here.py").write_text("def read(): pass")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ModuleNotFoundError, match="only_here"):
        distribute(client, [import_module("only_here").read])


def test_a_closed_client_is_named(client, task):
    with connect(client.scheduler.address) as own:
        X = distribute(own, task.X)
    with pytest.raises(ValueError, match="is closed"):
        X.dot(np.ones(X.shape[1]))


@pytest.mark.parametrize(("fan_out", "patience"), [(4, 30), (1, 0)], ids=["restarted", "taken over"])
def test_a_worker_killed_mid_fit_changes_nothing(client, people, monkeypatch, fan_out, patience):
    monkeypatch.setattr(cluster, "FAN_OUT", fan_out)
    monkeypatch.setattr(cluster, "RESTART_SECONDS", patience)
    X = distribute(client, people.posts, TextFeatures(weighting="binary"))
    expected = MODEL().fit(X, people.bags)
    pids = client.run(os.getpid)
    victim = max(pids)

    def kill(model):
        if model.n_iter_ == 3:
            os.kill(pids[victim], signal.SIGKILL)

    found = MODEL().fit(X, people.bags, callback=kill)
    assert victim not in client.nthreads()
    assert_array_equal(found.coef_, expected.coef_)
    assert_array_equal(found.predict_proba(X), expected.predict_proba(X))
    client.wait_for_workers(2)


@pytest.mark.parametrize("answers", [True, False], ids=["connection reset", "unreachable"])
def test_a_call_between_workers_that_dask_never_answers_counts_as_lost(monkeypatch, answers):
    monkeypatch.setattr(actor, "CHILD_SECONDS", 0.01)
    child = SimpleNamespace(
        run=lambda *args: asyncio.Future(), is_busy=lambda: asyncio.sleep(0, False) if answers else asyncio.Future()
    )
    with pytest.raises(actor.ActorLostError, match="cannot reach another"):
        asyncio.run(actor._pass_on(actor.Branch(child), None))
