import errno
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from llpfast import BagRidge, CorrectedProportions, LabelRegularization, LLPClassifier
from llpfast.distributed import distribute
from llpfast.io.store import build_store, checkpoint, feature_store

SHORT = LabelRegularization(max_iter=8, bag_bias=True, n_factors=1)
CORRECTED = CorrectedProportions(SHORT, n_folds=3)


@pytest.fixture
def store(tmp_path, task):
    return build_store(tmp_path, task.X, shard_size=30_000)


@pytest.fixture
def passes(monkeypatch):
    """Counts the passes over a store, and interrupts the one numbered `stop`."""

    def total(*args, **kwargs):
        total.count += 1
        if total.count == total.stop:
            raise KeyboardInterrupt
        return real(*args, **kwargs)

    real, total.count, total.stop = feature_store.OnDisk.total, 0, None
    monkeypatch.setattr(feature_store.OnDisk, "total", total)
    return total


def entries(folder):
    return sorted((folder / "_llpfast_checkpoints").iterdir())


def abandon(folder, fit, **options):
    """Leave the checkpoints of a fit whose model was never saved."""
    with pytest.raises(KeyboardInterrupt), checkpoint(folder, **options):
        fit()
        raise KeyboardInterrupt


@pytest.mark.parametrize("model", [SHORT, CORRECTED, BagRidge(), LLPClassifier()], ids=lambda m: type(m).__name__)
def test_a_rerun_does_only_what_is_left_and_ends_the_same(tmp_path, store, task, passes, model):
    expected = clone(model).fit(store, task.bags)
    whole, passes.count, passes.stop = passes.count, 0, passes.count * 2 // 3
    abandon(tmp_path, partial(clone(model).fit, store, task.bags))
    passes.count, passes.stop = 0, None
    with checkpoint(tmp_path) as journal:
        found = clone(model).fit(store, task.bags)
    assert_array_equal(found.coef_, expected.coef_)
    assert journal.n_recalled
    assert passes.count <= whole * 0.55
    assert not entries(tmp_path)


def test_a_cluster_resumes_on_new_actors(tmp_path, client, task):
    fit = partial(clone(SHORT).fit, y=task.bags)
    abandon(tmp_path, lambda: fit(distribute(client, task.X), callback=lambda model: None))
    kept = len(entries(tmp_path))
    X = distribute(client, task.X)
    with checkpoint(tmp_path) as journal:
        found = fit(X).coef_
    assert journal.n_recalled == kept > 16
    assert_array_equal(found, fit(X).coef_)


@pytest.mark.parametrize("change", ["alpha", "max_iter", "proportions", "members", "rows"])
def test_progress_on_anything_else_is_not_used(tmp_path, store, task, change):
    model, bags = clone(SHORT).set_params(alpha=1), task.bags
    abandon(tmp_path, lambda: [model.fit(store, bags), model.fit(store, bags, callback=lambda model: None)])
    if change in ("alpha", "max_iter"):
        model.set_params(**{change: 2})
    elif change == "proportions":
        bags = bags.replace(proportions=bags.proportions[:, ::-1])
    elif change == "members":
        bags = bags.replace(membership=bags.membership[::-1])
    else:
        store = build_store(tmp_path, task.X[::-1], shard_size=30_000)
    with checkpoint(tmp_path):
        found = model.fit(store, bags).coef_
    assert_array_equal(found, model.fit(store, bags).coef_)


def test_damaged_entries_are_computed_again(tmp_path, store, task):
    fit, rng = partial(clone(SHORT).fit, store, task.bags, callback=lambda model: None), np.random.default_rng(0)
    abandon(tmp_path, fit)
    for number, file in enumerate(entries(tmp_path)):
        content = bytearray(file.read_bytes())
        at = rng.integers(len(content))
        content[at] ^= 0x55
        file.write_bytes(content[:at] if number % 2 else content)
    with checkpoint(tmp_path):
        found = fit().coef_
    assert_array_equal(found, fit().coef_)


def test_disk_use_is_bounded(tmp_path, store, task):
    gradient = 2 * 8 * store.shape[1]
    abandon(tmp_path, partial(clone(CORRECTED).fit, store, task.bags))
    assert sum(file.stat().st_size for file in entries(tmp_path)) < 14 * gradient  # of over 36 in four fits
    fit = partial(clone(SHORT).fit, store, task.bags, callback=lambda model: None)
    abandon(tmp_path, fit, max_bytes=5 * gradient)
    assert 3 * gradient < sum(file.stat().st_size for file in entries(tmp_path)) <= 5 * gradient


def test_a_full_disk_ends_the_checkpoints_and_not_the_fit(tmp_path, store, task, monkeypatch):
    expected, savez = clone(CORRECTED).fit(store, task.bags).coef_, np.savez

    def limited(file, *arrays, **named):
        if len(entries(tmp_path)) >= 8:
            file.write_bytes(b"PK")
            raise OSError(errno.ENOSPC, "No space left on device")
        savez(file, *arrays, **named)

    model = clone(CORRECTED)
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="without further checkpoints"):
        patch.setattr(np, "savez", limited)
        abandon(tmp_path, partial(model.fit, store, task.bags))
    assert_array_equal(model.coef_, expected)
    with checkpoint(tmp_path):
        assert_array_equal(model.fit(store, task.bags).coef_, expected)
