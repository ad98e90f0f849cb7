import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from llpfast import BagRANSAC, BagRidge, Bags, CorrectedProportions
from llpfast.core.data import prepare
from tests.twins import random_bags, random_matrix


@parametrize_with_checks([BagRidge(), BagRANSAC(), CorrectedProportions(), CorrectedProportions(BagRidge())])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("n_bags", "n_features"), [(40, 21), (21, 2000), (520, 600)], ids=["Z", "ZZ", "CG"])
@pytest.mark.parametrize(("n_classes", "fit_intercept"), [(2, False), (2, True), (3, True)])
def test_ridge_is_ridge_regression_on_the_bag_means(n_bags, n_features, n_classes, fit_intercept):
    rng = np.random.default_rng(0)
    X = 3 * random_matrix(rng, 1500, n_features, kind="real")
    bags = random_bags(rng, 1500, n_bags, n_classes, overlap=True, weights=rng.integers(0, 3, n_bags))
    means = np.array([X[member].mean(axis=0) for member in bags.membership.toarray().T > 0])
    expected = Ridge(2, fit_intercept=fit_intercept).fit(means, bags.proportions, bags.weights).predict(X)
    model = BagRidge(2, fit_intercept=fit_intercept).fit(X, bags)
    assert_allclose(model.decision_function(X), expected[:, 1] - 0.5 if n_classes == 2 else expected, atol=1e-4)


def test_products_alone_give_the_same_model_as_a_matrix_in_memory():
    rng = np.random.default_rng(0)
    X, bags = random_matrix(rng, 500, 2000), random_bags(rng, 500, 21, overlap=True)
    model = BagRidge().fit_prepared(prepare(X, bags.membership), bags)
    assert_allclose(model.coef_, BagRidge().fit(X, bags).coef_, atol=1e-9)


def test_many_bags_take_few_steps(monkeypatch):
    monkeypatch.setattr("llpfast.models.bag_means.MAX_STEPS", 60)
    rng = np.random.default_rng(0)
    X = random_matrix(rng, 20_000, 2000, 20)
    bags = Bags(sparse.csr_array((np.ones(20_000), np.arange(20_000) // 4, np.arange(20_001))), rng.random(5000))
    expected = Ridge(0.01).fit(bags.means(X).toarray(), bags.proportions[:, 1])
    assert_allclose(BagRidge().fit(X, bags).coef_[0], expected.coef_, atol=1e-4)


def test_probabilities_are_the_nearest_valid_shares():
    scores = np.array([[0.2, 0.3, 0.5], [0.9, 0.5, -0.4], [-1, -1, -1]])
    assert_allclose(BagRidge().probabilities(scores), [[0.2, 0.3, 0.5], [0.7, 0.3, 0], [1 / 3] * 3])


def test_ransac_drops_the_wrong_bags_and_keeps_labels():
    x = np.linspace(0, 1, 20)
    stated = np.where(np.isin(np.arange(20), [1, 18]), 1 - x, x)
    bags = Bags(np.eye(20), stated)
    model = BagRANSAC(1e-9, residual_threshold=0.05).fit(x[:, None], bags)
    assert np.flatnonzero(~model.inlier_mask_).tolist() == [1, 18]
    assert (model.coef_[0, 0], model.intercept_[0]) == pytest.approx((1, -0.5))
    label = Bags.from_labels([1] + [None] * 19)
    assert model.fit(x[:, None], Bags.concat([bags, label])).inlier_mask_[-1]
