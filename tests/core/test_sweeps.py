import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

from llpfast import Bags, CorrectedProportions, LabelRegularization, LLPClassifier, validate
from llpfast.core import sweeps
from llpfast.core.data import prepare
from llpfast.core.matrix import SparseMatrix
from llpfast.core.threads import resolve_threads
from tests.twins import random_matrix


@pytest.fixture
def task():
    rng = np.random.default_rng(0)
    X = abs(random_matrix(rng, 1200, 300, 30, "real"))
    scores = X @ rng.normal(size=300)
    labels, owner = scores > np.median(scores), np.argsort(np.argsort(scores + 3 * rng.normal(size=1200))) // 60
    return X, Bags.from_groups(owner, dict(enumerate(np.bincount(owner, labels) / 60)))


@pytest.fixture
def batches(monkeypatch):
    """Small inputs share their sweeps too. Lists how many operands each sweep had."""
    sizes, multiply_all = [], SparseMatrix.multiply_all

    def counted(X, operands, transposed):
        sizes.append(len(operands))
        return multiply_all(X, operands, transposed)

    monkeypatch.setattr(sweeps, "MIN_ENTRIES", 0)
    monkeypatch.setattr(sweeps, "MIN_ENTRIES_PER_LINE", 0)
    monkeypatch.setattr(SparseMatrix, "multiply_all", counted)
    return sizes


@pytest.mark.parametrize(
    "model",
    [
        LLPClassifier(),
        LabelRegularization(max_iter=8, bag_bias=True, n_factors=1),
        CorrectedProportions(LabelRegularization(max_iter=5), n_folds=3),
    ],
)
def test_folds_give_together_what_they_give_apart(model, task, batches, monkeypatch):
    together = validate(model, *task)
    assert np.mean(batches) > 2
    monkeypatch.setattr(sweeps, "MAX_COLUMNS", 1)
    apart = validate(model, *task)
    assert_allclose(together.bags["predicted"], apart.bags["predicted"], atol=1e-5)
    assert_allclose(together.model.coef_, apart.model.coef_, atol=1e-5)


def test_folds_that_fall_out_of_step_meet_again_and_keep_the_thread_limit(task, batches):
    X, bags = task
    data = prepare(X, bags.membership)

    def fit(data, fold):
        values = data.block.X.tdot(np.ones(1200)) if fold % 2 else np.full(300, fold + 1.0)
        return data.block.X.tdot(data.block.X.dot(values)), resolve_threads()

    result = sweeps.sharing_sweeps(data, fit, 10, 1)
    with threadpool_limits(1):
        for fold in range(10):
            values, n_threads = result(fold)
            assert_allclose(values, X.T @ (X @ (X.sum(axis=0) if fold % 2 else np.full(300, fold + 1.0))))
            assert n_threads == 1
    assert max(batches) == 8


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_fold_that_fails_ends_the_others(error, task, batches):
    def fit(data, fold):
        for step in range(1000):
            data.block.X.dot(np.ones(300))
            if fold == step == 2:
                raise error

    before = threading.active_count()
    with pytest.raises(error):
        sweeps.sharing_sweeps(prepare(task[0], task[1].membership), fit, 5, 1)(0)
    assert batches == [5, 5, 5] and threading.active_count() == before
