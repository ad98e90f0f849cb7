"""What must not change a fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from llpfast import BagRidge, Bags, LabelRegularization, LLPClassifier, TextFeatures, load, paper_model, save
from llpfast.datasets import simulate_population

MODELS = {
    "LR": LabelRegularization(max_iter=10),
    "LRBF": LabelRegularization(max_iter=10, bag_bias=True, n_factors=3),
    "one against all": LabelRegularization(max_iter=10, bag_bias=True, multi_class="ova"),
    "ridge": BagRidge(),
    "LRBFC": paper_model("LRBFC", max_iter=5),
    "default": LLPClassifier(),
}


@pytest.fixture(scope="module", params=[(0, 2), (1, 3)], ids=["two classes", "three classes"])
def problem(request):
    """Regions, and random halves of the people as a second, overlapping set of bags."""
    seed, n_classes = request.param
    people = simulate_population(800, 16, n_classes=n_classes, random_state=seed)
    X = TextFeatures(min_df=3).fit_transform(people.posts).astype(np.float64)
    extra = np.random.default_rng(seed).random((800, 4)) < 0.1
    truth = (
        extra.T.astype(float) @ (np.asarray(people.labels)[:, None] == people.bags.classes) / extra.sum(axis=0)[:, None]
    )
    membership = sparse.hstack([people.bags.membership, sparse.csr_array(extra)], format="csr")
    return X, membership, np.vstack([people.bags.proportions, truth])


@pytest.fixture(scope="module", params=MODELS)
def fitted(request, problem):
    X, membership, proportions = problem
    return clone(MODELS[request.param]).fit(X, Bags(membership, proportions))


def refit(model, X, *bags, **options):
    return clone(model).fit(X, Bags(*bags, **options))


def assert_same(found, expected):
    assert_allclose(found, expected, atol=1e-3 * np.ptp(expected))


def shuffled(n):
    return np.random.default_rng(n).permutation(n)


def test_the_same_input_gives_the_same_bits(fitted, problem):
    assert_array_equal(refit(fitted, *problem).coef_, fitted.coef_)


def test_order_of_rows(fitted, problem):
    X, membership, proportions = problem
    order = shuffled(X.shape[0])
    assert_same(refit(fitted, X[order], membership[order], proportions).coef_, fitted.coef_)


def test_order_of_bags(fitted, problem):
    X, membership, proportions = problem
    order = shuffled(len(proportions))
    assert_same(refit(fitted, X, membership[:, order], proportions[order]).coef_, fitted.coef_)


def test_order_of_columns(fitted, problem):
    X, *bags = problem
    order = shuffled(X.shape[1])
    assert_same(refit(fitted, X[:, order], *bags).coef_, fitted.coef_[:, order])


@pytest.mark.parametrize(
    "convert",
    [lambda X: X.tocsc(), lambda X: X.toarray(), lambda X: X.astype(np.float32)],
    ids=["csc", "dense", "float32"],
)
def test_matrix_format(fitted, problem, convert):
    X, *bags = problem
    assert_same(refit(fitted, convert(X), *bags).coef_, fitted.coef_)


def test_thread_count(fitted, problem, monkeypatch):
    monkeypatch.setattr("llpfast.core.threads.STEPS_PER_THREAD", 1)
    monkeypatch.setattr("llpfast.core.threads._cores", lambda: 3)
    threads = {name: 3 for name in fitted.get_params() if name.endswith("n_threads")}
    assert_same(refit(clone(fitted).set_params(**threads), *problem).coef_, fitted.coef_)


def test_swapping_the_classes_mirrors_the_fit(fitted, problem):
    X, membership, proportions = problem
    swapped = refit(fitted, X, membership, proportions[:, ::-1])
    assert_same(swapped.predict_proba(X)[:, ::-1], fitted.predict_proba(X))


def test_a_bag_of_weight_two_is_that_bag_twice(fitted, problem):
    if hasattr(fitted, "n_folds"):
        pytest.skip("the two copies fall in different folds")
    X, membership, proportions = problem
    twice = np.append(np.arange(len(proportions)), [0, 5])
    weighted = refit(fitted, X, membership, proportions, weights=np.bincount(twice))
    assert_same(refit(fitted, X, membership[:, twice], proportions[twice]).coef_, weighted.coef_)


def test_save_and_load(fitted, problem, tmp_path):
    save(fitted, tmp_path / "model.llp")
    assert_array_equal(load(tmp_path / "model.llp").predict_proba(problem[0]), fitted.predict_proba(problem[0]))
