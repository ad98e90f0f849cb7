from types import SimpleNamespace

import numpy as np
import pytest

from llpfast import Bags, TextFeatures
from llpfast.datasets import simulate_population


@pytest.fixture(scope="session")
def people():
    return simulate_population(600, 12, posts_per_person=8)


@pytest.fixture(scope="session")
def task(people):
    """Overlapping bags that span the shards, labelled rows, and a run of rows in no bag."""
    rows = np.arange(600)
    bagged = (rows < 200) | (rows >= 400)
    regions = Bags(people.bags.membership.multiply(bagged[:, None]), people.bags.proportions, people.bags.classes)
    labels = Bags.from_labels(np.where(bagged & (rows % 20 == 0), people.labels, None))
    X = TextFeatures((1, 2), 2, weighting="binary").fit_transform(people.posts)
    return SimpleNamespace(X=X, bags=Bags.concat([regions, labels]))


@pytest.fixture(scope="session")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def inputs(tmp_path, people, monkeypatch):
    """The working folder has posts/, over whose three files each person's posts are spread, and shares.csv."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "posts").mkdir()
    frame = people.to_frame().drop(columns="label")
    for i in range(3):
        frame[i::3].to_csv(f"posts/{i}.csv", index=False)
    people.proportions.to_csv("shares.csv")
    return frame
