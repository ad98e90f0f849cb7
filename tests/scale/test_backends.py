"""A store and a cluster give what the matrix in memory gives."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from llpfast import BagRidge, CorrectedProportions, LabelRegularization, LLPClassifier, TextFeatures, validate
from llpfast.distributed import distribute
from llpfast.io.store import build_store, parts, shards

SHORT = LabelRegularization(max_iter=8, bag_bias=True, n_factors=2)


@pytest.fixture(params=["store", "cluster"])
def place(request, tmp_path):
    if request.param == "store":
        return partial(build_store, tmp_path)
    return partial(distribute, request.getfixturevalue("client"))


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [(SHORT, 1e-5), (CorrectedProportions(SHORT, n_folds=3), 1e-5), (BagRidge(), 1e-8), (LLPClassifier(), 5e-3)],
    ids=["LRBF", "corrected", "ridge", "default"],
)
def test_estimators_fit_and_predict_as_in_memory(place, task, model, tolerance):
    X = place(task.X, shard_size=10_000)
    expected = clone(model).fit(task.X, task.bags).predict_proba(task.X)
    assert_allclose(clone(model).fit(X, task.bags).predict_proba(X), expected, atol=tolerance)


def test_validate_runs_unchanged(place, task):
    expected, found = (validate(SHORT, X, task.bags, cv=3) for X in (task.X, place(task.X, shard_size=20_000)))
    assert found.status == expected.status
    assert_allclose(found.bags["predicted"], expected.bags["predicted"], atol=1e-5)


@pytest.mark.parametrize("shard_size", [1_000, 7_000, 2**25])
def test_shard_size_changes_nothing(tmp_path, task, shard_size, monkeypatch):
    monkeypatch.setattr(shards, "MEMO_ROWS", 100)
    model = clone(SHORT).set_params(max_iter=3)
    found = clone(model).fit(build_store(tmp_path, task.X, shard_size=shard_size), task.bags)
    assert_allclose(found.coef_, model.fit(task.X, task.bags).coef_, atol=1e-6)


def test_a_table_of_three_classes(place):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 4)) * [1, 10, 100, 1] + 5)
    labels = (table[0] + table[1] / 10).rank().to_numpy() // 101
    model = LabelRegularization(max_iter=10)
    found = clone(model).fit(place(table, shard_size=3_000), labels)
    assert_allclose(found.coef_, model.fit(table, labels).coef_, atol=1e-7)


def test_rows_keep_their_numbers(place, task):
    def numbers(block):
        return np.bincount(block.rows, minlength=600)

    data = SHORT.prepare(place(task.X, shard_size=10_000), task.bags)[0]
    bagged = task.bags.membership.sum(axis=1) > 0
    assert (data.total(numbers) == bagged).all()


@pytest.mark.parametrize("kind", ["list", "arrow", "functions"])
def test_texts_give_the_features_and_model_of_a_pipeline(place, people, kind, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 50_000)
    texts = {
        "list": people.posts,
        "arrow": pa.array(people.posts),
        "functions": [partial(list, people.posts[a:b]) for a, b in [(0, 100), (100, 100), (100, 450), (450, 600)]],
    }[kind]
    features = TextFeatures(mask=["kitten"], keep=["no such words"])
    X = place(texts, features, shard_size=30_000)
    assert not hasattr(features, "terms_")
    matrix = features.fit_transform(people.posts)
    assert X.features.terms_ == features.terms_
    W = np.random.default_rng(0).normal(size=(matrix.shape[1], 2))
    assert_allclose(X.dot(W), matrix @ W)
    model = BagRidge().fit(X, people.bags)
    assert_allclose(make_pipeline(X.features, model).predict_proba(people.posts), model.predict_proba(X))
    assert_allclose(place(people.posts[:50], X.features).dot(W), matrix[:50] @ W)


def test_the_vocabulary_is_bounded(place, people, monkeypatch):
    monkeypatch.setattr("llpfast.text.features.MAX_FEATURES", 500)
    assert place(people.posts, TextFeatures()).shape == (600, 500)
    assert place(people.posts, TextFeatures(max_features=700)).shape == (600, 700)


def test_mistakes_are_named(place, task):
    with pytest.raises(ValueError, match="Pass features=AutoFeatures"):
        place(["some text", "more text"])
    with pytest.raises(TypeError, match="texts"):
        place(task.X, TextFeatures())
    with pytest.raises(ValueError, match="shard_size"):
        place(task.X, shard_size=0)
    with pytest.raises(ValueError, match="3 columns and another 4"):
        place([partial(np.eye, 3), partial(np.eye, 4)], shard_size=1)
    with pytest.raises(ValueError, match="NaN"):
        place([partial(sparse.csr_array, [[np.nan]])])
    with pytest.raises(ValueError, match="no rows"):
        place([list])
    X = place(task.X[:100])
    with pytest.raises(ValueError, match="100 rows but y describes 600"):
        BagRidge().fit(X, task.bags)
    with pytest.raises(TypeError, match="cannot be sliced"):
        X[:10]
