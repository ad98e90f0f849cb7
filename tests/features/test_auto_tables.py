import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from llpfast import AutoFeatures, Bags, load, save
from llpfast.features import levels as levels_module
from llpfast.io.store import build_store


def dense(X):
    return AutoFeatures().fit_transform(X).toarray()


def test_kinds_and_groups(table):
    features = AutoFeatures().fit(table)
    kinds = "unused number number number date category category unused text embedding"
    assert list(features.kinds_.values()) == kinds.split()
    groups = "words,characters,punctuation,embedding: photo,numbers,curves,interactions,categories"
    assert [group.name for group in features.groups] == groups.split(",")
    X = pd.DataFrame(features.transform(table).toarray(), columns=features.get_feature_names_out())
    assert (X["job = cook"] == (table["job"] == "cook")).all()
    assert (X["age is missing"] == table["age"].isna()).all()
    assert (X["job is missing"] == table["job"].isna()).all()
    assert_allclose([X["income"].mean(), X["income"].std(ddof=0)], [0, 1], atol=1e-5)
    assert X["income"].iloc[table["income"].argsort()].is_monotonic_increasing
    assert_allclose(X["age × income"], X["age"] * X["income"], atol=1e-6)
    assert_allclose(X.filter(like="age (curve").sum(axis=1), table["age"].notna(), atol=1e-6)
    photo = X.filter(like="photo")[table["photo"].notna()]
    assert_allclose([*photo.mean(), np.square(photo).sum(axis=1).mean()], [0, 0, 0, 0, 1], atol=1e-5)


def test_every_container_order_and_unit_gives_one_matrix(table):
    polars = pytest.importorskip("polars")
    features, arrow = AutoFeatures().fit(table), pa.Table.from_pandas(table)
    expected = features.transform(table).toarray()
    for X in (arrow, polars.from_arrow(arrow), table.convert_dtypes(), table.assign(age=table["age"] * 1e9 + 5)):
        assert_allclose(dense(X), expected, atol=1e-4)
    as_text = table.assign(age=table["age"].map(repr, "ignore"), joined=table["joined"].dt.strftime("%Y-%m-%d"))
    assert_allclose(dense(as_text), expected, atol=1e-4)
    for X in (table.iloc[:, :0:-1].assign(extra=1), as_text, polars.from_arrow(arrow)):
        assert_allclose(features.transform(X).toarray(), expected, atol=1e-6)
    numbers = table[["age", "income"]]
    assert_allclose(dense(numbers.to_numpy()), dense(numbers))
    assert_allclose(dense(numbers.to_numpy().tolist()), dense(numbers))


def test_a_row_with_nothing_known_is_empty(table):
    features = AutoFeatures().fit(table)
    rows = pd.DataFrame({name: [None, np.nan] for name in table}).assign(job=[None, "astronaut"])
    assert features.transform(rows).nnz == 0
    assert features.transform(table[:0]).shape[0] == 0


def test_whole_number_levels_survive_becoming_floats():
    features = AutoFeatures().fit(pd.DataFrame({"code": pd.Categorical([1, 2] * 5)}))
    assert features.transform(pd.DataFrame({"code": [2, None, 1]})).toarray().tolist() == [[0, 1], [0, 0], [1, 0]]


def test_curves_and_products_make_a_linear_model_bend():
    x = np.random.default_rng(0).normal(size=(3000, 2))
    for y in (abs(x[:, 0]) > 0.7, x[:, 0] * x[:, 1] > 0):
        model = make_pipeline(AutoFeatures(), LogisticRegression()).fit(x[:2000], y[:2000])
        assert model.score(x[2000:], y[2000:]) > 0.93


def test_outliers_and_rare_flags_stay_bounded():
    x = np.column_stack([np.r_[np.arange(997) / 7, np.inf, -np.inf, 1e300], np.arange(1000) < 6])
    X = dense(x)
    assert abs(X).max() <= 8
    assert X[0, 1] > X[-1, 1]


def test_many_levels_get_their_own_group_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(levels_module, "MAX_LEVELS", 150)
    levels = np.repeat(np.arange(200), 5 + (np.arange(200) >= 50))
    features = AutoFeatures().fit(pd.DataFrame({"town": [f"t{i}" for i in levels], "even": levels % 2 == 0}))
    assert features.groups[-1] == ("categories: town", 1, 151)
    assert "town = t49" not in features.get_feature_names_out()


def test_the_file_holds_no_ones_own_cell(table, tmp_path):
    contacts = ["jo@example.org", "+44 20 7946 0958", "rarity", "common", "usual"]
    rows = table.assign(contact=np.repeat(contacts, [20, 20, 2, 179, 179]))
    rows = pd.concat([rows, *[rows[:1].assign(contact="copied")] * 30]).assign(id=np.arange(430))
    features = AutoFeatures().fit(rows)
    save(features, tmp_path / "model.llp")
    content = (tmp_path / "model.llp").read_bytes()
    assert [contact for contact in [*contacts, "copied"] if contact.encode() in content] == ["common", "usual"]
    assert not any(value.tobytes() in content for value in table["income"].to_numpy())
    assert (load(tmp_path / "model.llp").transform(rows) != features.transform(rows)).nnz == 0


def test_the_store_gives_the_same_matrix(table, tmp_path):
    expected = AutoFeatures().fit_transform(table)
    for number, X in enumerate([table, [table[:1].copy, table[1:1].copy, table[1:].copy]]):
        store = build_store(tmp_path / str(number), X, AutoFeatures())
        assert store.features.groups == expected.groups
        assert_allclose(store.dot(np.eye(store.shape[1])), expected.toarray(), atol=1e-5)
    assert build_store(tmp_path / "0", table, AutoFeatures()).reused


def test_readable_terms_and_contributions(table):
    features = AutoFeatures().fit(table)
    X, columns = features.transform(table), features.get_feature_names_out()
    coef = np.random.default_rng(0).normal(size=X.shape[1])
    names, parts = features.contributions(table, coef)
    assert_allclose(parts.sum(axis=1), X @ coef, atol=1e-9)
    of_income = (columns == "income") | np.char.startswith(columns.astype(str), "income (")
    curve = X @ (coef * of_income)
    assert_allclose(parts.toarray()[:, names == "income"].ravel(), curve, atol=1e-9)
    names, weights, spreads = features.readable(coef)
    strengths = dict(zip(names, abs(weights[0]) * spreads, strict=True))
    assert strengths["income"] == pytest.approx(curve.std(), rel=0.05)
    assert strengths["job = cook"] == pytest.approx((X @ (coef * (columns == "job = cook"))).std())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.drop(columns="age"), r"lacks the columns \['age'\]"),
        (lambda X: X.assign(age="old"), "'age' held numbers in training, but here it holds 'old'"),
        (lambda X: X.assign(joined=3), "'joined' held dates"),
        (lambda X: X.assign(photo=[[1.0]] * len(X)), "vectors of 4 numbers"),
        (lambda X: X.assign(photo=[[1.0, np.nan, 0, 0]] * len(X)), "Row 0 of column 'photo'"),
        (lambda X: X[:1].assign(photo=[np.zeros(9000)]), "limit is 8,192"),
        (lambda X: pd.concat([X, X["age"]], axis=1), "two columns named 'age'"),
        (lambda X: np.zeros((2, 3)), "X has 3 columns"),
    ],
)
def test_bad_tables(table, change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        AutoFeatures().fit(table).transform(change(table))


def test_bad_fits(table):
    with pytest.raises(ValueError, match="No column of X tells"):
        AutoFeatures().fit(table[["id", "country"]])
    with pytest.raises(ValueError, match="no column 'about'"):
        AutoFeatures(text_columns=["about"]).fit(table)
    with pytest.raises(ValueError, match="two orders"):
        AutoFeatures().fit(table, Bags.from_groups(table["zone"][::-1], {"n": 0.2, "s": 0.7}))


def test_followed_accounts_join_the_words():
    rows = pd.DataFrame({"bio": ["hi there", "hi"], "follows": [["@NASA", "bbc"], ["nasa"]]})
    features = AutoFeatures(text_columns=["bio"], follows_column="follows").fit(rows)
    assert features.words.terms_ == [
        "follows:@nasa",
        "hi",
    ]
    assert AutoFeatures(follows_column="follows").fit_transform(rows[["follows"]]).toarray().tolist() == [[1], [1]]


@pytest.mark.parametrize(
    ("write", "kind"),
    [
        (lambda i: f"${i * 1234.5:,.2f}", "number as text"),
        (lambda i: f"{i / 3:.1f}%" if i % 20 else "n/a", "number as text"),
        (lambda i: f"0{i % 15}123", "category"),
        (lambda i: pd.Period("2020-01") + i, "date"),
        (lambda i: uuid.UUID(int=i), "unused"),
        (lambda i: f"user{i}", "unused"),
        (lambda i: [1, "other"][i % 2], "category"),
        (lambda i: f"a{i % 7} and b{i % 11}", "text"),
    ],
)
def test_cells_as_people_write_them(write, kind):
    rows = pd.DataFrame({"x": np.sqrt(np.arange(100)), "cells": list(map(write, range(100)))})
    features = AutoFeatures().fit(rows)
    assert features.kinds_["cells"] == kind
    if kind == "number as text":
        assert np.all(np.diff(features.transform(rows.iloc[[11, 55, 91]]).toarray()[:, 1]) > 0)


def test_a_lone_category_keeps_its_common_levels_among_rare_ones():
    rows = pd.DataFrame({"town": ["oslo", "rome"] * 10 + [f"village{i}" for i in range(100)]})
    assert AutoFeatures().fit(rows).get_feature_names_out().tolist() == ["town = oslo", "town = rome"]


def test_the_chunks_of_an_arrow_column_change_nothing(monkeypatch):
    monkeypatch.setattr("llpfast.features.survey.SAMPLE_ROWS", 100)
    values = pa.array(np.random.default_rng(0).lognormal(size=500))
    chunked = pa.chunked_array([values[:0], values[:1], values[1:300], values[300:300], values[300:]])
    expected = AutoFeatures().fit_transform(pa.table({"x": values})).toarray()
    for X in (pa.table({"x": chunked}), pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(chunked)})):
        assert (AutoFeatures().fit_transform(X).toarray() == expected).all()
