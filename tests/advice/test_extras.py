"""Advice on what is installed, and from the optional parts: clusters, encoders, plots and PyTorch."""

import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from importlib.metadata import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from packaging.requirements import Requirement

import llpfast
from llpfast import AutoFeatures, Bags, LabelRegularization, TextFeatures, load, save
from llpfast.distributed import actor, cluster, connect, distribute
from llpfast.evaluation import plot_terms
from llpfast.io.store import build_store
from tests.advice.cases import assert_advises, follow_calls, refuses

X, TEXTS = np.arange(12.0).reshape(6, 2), ["my kitten", "my puppy"] * 3

MISSING = {
    "dask": ("distributed", "distributed", lambda: connect("tcp://127.0.0.1:0").__enter__()),
    "embed": ("sentence_transformers", "sentence-transformers", lambda: AutoFeatures("./encoder").fit(TEXTS)),
    "plot": ("matplotlib", "matplotlib", lambda: plot_terms(LabelRegularization().fit(X, [0, 1] * 3))),
}


@pytest.mark.parametrize("extra", MISSING)
def test_the_extra_that_is_named_installs_what_is_missing(extra, monkeypatch):
    module, package, call = MISSING[extra]
    for name in [module, *(name for name in sys.modules if name.startswith(f"{module}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    refuses(call, f"pip install 'llpfast[{extra}]'")
    wanted = [Requirement(line) for line in metadata("llpfast").get_all("Requires-Dist")]
    brought = [{own.name, *own.extras} for own in wanted if own.marker and own.marker.evaluate({"extra": extra})]
    assert package in set().union(*brought)


def test_a_checkout_that_is_not_built(tmp_path):
    package = Path(llpfast.__file__).parent
    (tmp_path / "llpfast").mkdir()
    shutil.copy(package / "__init__.py", tmp_path / "llpfast")
    (tmp_path / "outside").mkdir()
    # Without `site`, an editable install cannot lend its extensions to the copy.
    python = [sys.executable, "-S", "-c", "import llpfast; print(llpfast.__file__)"]
    options = {
        "env": os.environ | {"PYTHONPATH": os.pathsep.join([str(package.parent), *sys.path])},
        "capture_output": True,
        "text": True,
    }
    assert_advises(subprocess.run(python, cwd=tmp_path, **options).stderr, "Run Python from outside the checkout")
    assert subprocess.run(python, cwd=tmp_path / "outside", **options).stdout.strip() == llpfast.__file__


def test_a_batch_that_holds_no_bag():
    torch = pytest.importorskip("torch")
    from llpfast.loss.torch import BagSampler, TorchBagLoss

    bags = Bags.from_groups(list("xxyy"), {"x": 0.5, "y": 0.5})
    refuses(lambda: TorchBagLoss(bags)(torch.zeros(2), [0, 2]), "Draw batches with BagSampler")
    losses = [TorchBagLoss(bags)(torch.zeros(2), batch).item() for batch in BagSampler(bags, 1)]
    assert sum(losses) == pytest.approx(TorchBagLoss(bags)(torch.zeros(4)).item())


@pytest.fixture
def encoder(tmp_path, monkeypatch):
    """Write an encoder of two words into a folder."""
    library = pytest.importorskip("sentence_transformers")
    from sentence_transformers.models import BoW, Dense

    monkeypatch.chdir(tmp_path)

    def encoder(folder, weight=1):
        layer = Dense(2, 2, bias=False)
        layer.linear.weight.data[:] = weight * layer.linear.weight.new_tensor([[1, 0], [0, 1]])
        library.SentenceTransformer(modules=[BoW(["kitten", "puppy"]), layer]).save(folder, create_model_card=False)
        return folder

    return encoder


def embeds_pets(features, rows=TEXTS):
    [start] = [group.start for group in features.groups if "embedding" in group.name]
    return features.transform(rows)[:, start : start + 2].toarray().argmax(axis=1).tolist() == [0, 1] * 3


def test_advice_on_an_encoder(encoder):
    folder, levels = encoder("./in/here"), pd.DataFrame({"x": ["kitten", "puppy"] * 3})
    follow_calls(
        lambda: AutoFeatures("./not/here").fit(TEXTS),
        {"or its folder": lambda: AutoFeatures(folder).fit(TEXTS)},
        embeds_pets,
    )
    refuses(lambda: AutoFeatures(folder).fit(levels), "Name one in `text_columns`")
    assert embeds_pets(AutoFeatures(folder, text_columns=["x"]).fit(levels), levels)

    save(AutoFeatures(folder).fit(TEXTS), "m.llp")
    moved = shutil.move(folder, "./moved")
    refuses(lambda: load("m.llp").transform(TEXTS), "set `encoder` to its folder")
    assert embeds_pets(load("m.llp").set_params(encoder=moved))
    encoder(folder, weight=2)
    ways = {
        "a folder with the original ones": lambda: load("m.llp").set_params(encoder=moved),
        "fit again": lambda: refused.fit(TEXTS),
    }
    refused = load("m.llp")
    follow_calls(lambda: refused.transform(TEXTS), ways, embeds_pets)


def test_an_encoder_by_its_name():
    pytest.importorskip("sentence_transformers")
    refuses(lambda: AutoFeatures("./not/here").fit(TEXTS), "the name of a sentence-transformers model")
    assert "embedding" in AutoFeatures("sentence-transformers/all-MiniLM-L6-v2").fit(TEXTS).groups[-1].name


def test_a_model_of_the_paper_with_an_encoder(shell, encoder):
    pd.DataFrame({"text": TEXTS * 3, "label": ["cat", "dog"] * 9}).to_csv("p.csv", index=False)
    fit = f"fit p.csv --text text --label label -o m.llp --encoder {encoder('./in/here')}"
    assert_advises(shell(f"{fit} --model LR", 2).err, "Leave --model out")
    shell(fit)
    assert load("m.llp").predict(TEXTS[:2]).tolist() == ["cat", "dog"]


@pytest.fixture
def local(monkeypatch):
    """A scheduler and one worker in this process, and their client."""
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    options = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as own,
        distributed.Client(own, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def works(monkeypatch):
    """Whether a client's cluster multiplies rightly, given the usual time to answer."""

    def works(client, rows=X):
        with monkeypatch.context() as patient:
            patient.setattr(cluster, "CONNECT_SECONDS", 30)
            return np.allclose(distribute(client, rows).dot(np.ones(2)), X.sum(axis=1))

    return works


def test_advice_on_reaching_a_cluster(local, works, tmp_path, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        refuses(connect(f"tcp://127.0.0.1:{deaf.getsockname()[1]}").__enter__, "pass the address that it prints")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 30)
    with connect(local.scheduler.address) as client:
        held = distribute(client, X)
        assert np.allclose(held.dot(np.ones(2)), X.sum(axis=1))
    refuses(lambda: held.dot(np.ones(2)), "inside its `with` block")
    refuses(lambda: distribute(client, X), "Start it again, and rerun")
    store = build_store(tmp_path, X)
    refuses(lambda: distribute(local, store, TextFeatures()), "Leave features out")
    assert works(local, store)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("advice", ["Add workers", "raise their memory limit"])
def test_workers_that_are_paused(local, works, advice):
    [worker] = local.cluster.workers.values()
    usual, worker.memory_manager.memory_limit = worker.memory_manager.memory_limit, 1
    wait_until(lambda: not local.cluster.scheduler.running)
    refuses(lambda: distribute(local, X), advice)
    if advice == "Add workers":
        local.cluster.scale(2)
    else:
        worker.memory_manager.memory_limit = usual
    assert works(local)


def test_workers_that_are_busy(local, works):
    done = pytest.importorskip("distributed").Event(client=local)
    other = local.submit(lambda event: event.wait(30), done)
    wait_until(lambda: any(local.processing().values()))
    refuses(lambda: distribute(local, X), "free what they hold")
    done.set()
    assert other.result()
    assert works(local)


def test_a_cluster_without_workers(local, works):
    local.cluster.scale(0)
    wait_until(lambda: not local.nthreads())
    refuses(lambda: distribute(local, X), "Start some")
    local.cluster.scale(1)
    assert works(local)


def test_workers_that_only_the_scheduler_can_reach(local, works, monkeypatch):
    def behind_a_firewall(*call):
        if local.direct_to_workers:
            raise actor.ActorLostError("connection refused")
        return actor.send(*call)

    monkeypatch.setattr(cluster, "send", behind_a_firewall)
    refuses(lambda: works(local), "Client(direct_to_workers=False)")
    local.direct_to_workers = False
    assert works(local)


class OtherRelease:
    """Stands in for the package, whose version differs in the workers' threads."""

    @property
    def __version__(self):
        return "1" if threading.current_thread() is threading.main_thread() else "2"


def not_installed(workers):
    raise ModuleNotFoundError("llpfast")


@pytest.mark.parametrize(("name", "other"), [("rows.llpfast", OtherRelease()), ("cluster.Actor", not_installed)])
def test_workers_with_another_installation(local, works, monkeypatch, name, other):
    with monkeypatch.context() as before:
        before.setattr(f"llpfast.distributed.{name}", other)
        refuses(lambda: works(local), "Install the same")
    assert works(local)
