"""Fits that are large enough for float32, or have rare enough terms to merge."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse

from llpfast import LabelRegularization, paper_model
from llpfast.io.store import build_store
from llpfast.models import objective
from tests.twins import paper_objective, random_bags, random_matrix


@pytest.fixture
def float32(monkeypatch):
    monkeypatch.setattr(objective, "MIN_SINGLE_SIZE", 0)


def task(kind="binary", n_classes=2):
    rng = np.random.default_rng(0)
    return random_matrix(rng, 600, 20_000, 40, kind), random_bags(rng, 600, 25, n_classes, overlap=True)


@pytest.mark.parametrize("kind", ["binary", "tfidf", "real"])
def test_float32_on_merged_columns_takes_plain_scipys_steps(kind, float32):
    X, bags = task(kind)
    plain = paper_objective(X, bags, 0.01, False, 0)
    options = {"maxiter": 8, "ftol": 0, "gtol": 0}
    expected = optimize.minimize(plain, np.zeros(X.shape[1] + 25), jac=True, method="L-BFGS-B", options=options)
    model = paper_model("LR", alpha=0.01, max_iter=8).fit(X, bags)
    assert model.coef_.dtype == np.float64
    assert_allclose(model.coef_[0], expected.x[:-25], atol=1e-4 * abs(expected.x).max())


def test_a_float32_fit_reaches_a_float64_tolerance(float32):
    X, bags = task()
    model = paper_model("LR", alpha=0.1, max_iter=500, tol=1e-6).fit(X, bags)
    assert abs(paper_objective(X, bags, 0.1, False, 0)(np.append(model.coef_, np.zeros(25)))[1]).max() <= 1e-6


@pytest.mark.parametrize("large_column", [None, "common", "rare"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_merging_changes_neither_the_model_nor_where_it_stops(large_column, n_classes, tmp_path):
    X, bags = task("real", n_classes)
    counts = np.bincount(X.indices)
    if large_column:
        X.data[X.indices == (counts.argmax() if large_column == "common" else np.argmax(counts == 1))] *= 500
    model = LabelRegularization(1.0, bag_bias=True, n_factors=1, tol=1e-3)
    merged = model.fit(X, bags).coef_, model.feature_factors_, model.n_iter_
    model.fit(build_store(tmp_path, X), bags)  # a store keeps every column
    assert merged[2] == model.n_iter_ < 100
    assert_allclose(merged[0], model.coef_, atol=1e-5)
    assert_allclose(merged[1], model.feature_factors_, atol=1e-5)


def test_a_warm_start_keeps_weights_on_columns_that_the_new_rows_lack(float32):
    X, bags = task()
    model = LabelRegularization(0.0, max_iter=3, warm_start=True).fit(X, bags)
    column, before = abs(model.coef_).argmax(), model.coef_.copy()
    without = X @ sparse.diags_array(1.0 * (np.arange(X.shape[1]) != column))
    assert model.fit(without, bags).coef_[0, column] == pytest.approx(before[0, column], rel=1e-6)


def test_weights_beyond_float32_still_converge(float32):
    X, bags = task()
    expected = paper_model("LR", alpha=1.0, max_iter=60).fit(X, bags)
    model = paper_model("LR", alpha=1e45, max_iter=60).fit(X, bags.replace(weights=np.full(25, 1e45)))
    assert_allclose(model.coef_, expected.coef_, atol=1e-5)


def test_a_column_on_an_offset_keeps_plain_scipys_steps(float32):
    rng = np.random.default_rng(1)
    X, bags = rng.normal(size=(3000, 40)), random_bags(rng, 3000, 25)
    X[:, 0] += 300
    plain, options = paper_objective(X, bags, 0.01, False, 0), {"maxiter": 8, "ftol": 0, "gtol": 0}
    expected = optimize.minimize(plain, np.zeros(65), jac=True, method="L-BFGS-B", options=options)
    assert_allclose(paper_model("LR", alpha=0.01, max_iter=8).fit(X, bags).coef_[0], expected.x[:40], atol=1e-6)
