from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from llpfast import BagKFold, Bags, LabelRegularization, paper_model
from tests.twins import paper_objective, random_bags, random_matrix


def problem(n_classes=2):
    """Rows, their labels, and 60 bags with exact, varied proportions."""
    X, y = make_classification(
        1200, 8, n_informative=5, n_classes=n_classes, n_clusters_per_class=1, class_sep=2, random_state=0
    )
    rng = np.random.default_rng(0)
    keys = np.where(
        rng.random(len(y)) < 0.5,
        y * (60 // n_classes) + rng.integers(60 // n_classes, size=len(y)),
        rng.integers(60, size=len(y)),
    )
    return X, y, Bags.from_groups(keys, pd.crosstab(keys, y, normalize="index"))


@parametrize_with_checks([LabelRegularization(), LabelRegularization(bag_bias=True, n_factors=2, multi_class="ova")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("n_classes", "multi_class"), [(2, "softmax"), (3, "softmax"), (3, "ova")])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_bags_of_one_are_logistic_regression(n_classes, multi_class, form):
    X, y, _ = problem(n_classes)
    ours = LabelRegularization(2.0, 500, 1e-8, multi_class=multi_class).fit(form(X), y)
    theirs = LogisticRegression(C=0.5, tol=1e-12, solver="newton-cg")
    theirs = (OneVsRestClassifier(theirs) if multi_class == "ova" else theirs).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("name", ["LR", "LRB", "LRBF"])
@pytest.mark.parametrize("n_features", [200, 6000])
def test_paper_model_takes_plain_scipys_steps(name, n_features):
    rng = np.random.default_rng(0)
    X, bags = random_matrix(rng, 2000, n_features, 20), random_bags(rng, 2000, 30, overlap=True)
    model = paper_model(name, alpha=0.1, max_iter=8, tol=0).fit(X, bags)
    H = model.n_factors
    start = np.zeros((n_features + 30) * (1 + H))
    if H:
        start[-30 * H :] = model._random_factors(bags, 1).ravel()
    objective = paper_objective(X, bags, 0.1, name != "LR", H)
    options = {"maxiter": 8, "ftol": 0, "gtol": 0}
    expected = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    assert (model.n_iter_, model.intercept_) == (8, 0)
    assert model.loss_ == pytest.approx(expected.fun)
    assert_allclose(model.coef_[0], expected.x[:n_features], atol=1e-5)
    if name != "LR":
        assert_allclose(model.bag_bias_[0], expected.x[n_features : n_features + 30], atol=1e-5)
    if H:
        assert abs(model.feature_factors_).max() > 1e-3
        assert_allclose(model.bag_factors_.ravel(), expected.x[-30 * H :], atol=1e-5)


@pytest.mark.parametrize("multi_class", ["softmax", "ova"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_option_learns_individuals(multi_class, n_classes):
    X, y, bags = problem(n_classes)
    model = LabelRegularization(bag_bias=True, n_factors=2, multi_class=multi_class).fit(X, bags)
    n_outputs = 1 if n_classes == 2 else 3
    assert model.score(X, y) > 0.9
    assert model.bag_bias_.shape == (n_outputs, 60)
    assert (model.bag_factors_.shape, model.feature_factors_.shape) == ((n_outputs, 60, 2), (n_outputs, 8, 2))


def test_labelled_rows_train_beside_one_bag_and_get_no_bias():
    X, y, _ = problem()
    labels = Bags.from_labels(pd.Series(y).where(np.arange(len(y)) < 20).astype("Int64"))
    pool = Bags(sparse.csr_array(np.ones((len(y), 1))), [0.2], weights=[1000.0])
    assert LabelRegularization().fit(X, Bags.concat([labels, pool])).predict_proba(X)[:, 1].mean() < 0.25
    bags = Bags.concat([labels, pool])
    assert_array_equal(LabelRegularization(bag_bias=True).fit(X, bags).bag_bias_[0] == 0, bags.is_label)


def test_unscaled_columns_do_not_stall():
    X, y, bags = problem()
    raw = X * np.logspace(0, 5, 8) + 2000
    assert LabelRegularization().fit(raw, bags).score(raw, y) > 0.9


def test_validation_keeps_the_best_iteration_and_stops():
    X, y, bags = problem()
    path = []
    model = LabelRegularization(1e-3, tol=0, patience=3).fit(X, bags, (X[:300], y[:300]), path.append)
    assert model.validation_scores_ == [step.score(X[:300], y[:300]) for step in path]
    assert model.n_iter_ == np.argmax(model.validation_scores_) + 1 == len(path) - 3
    assert_array_equal(model.coef_, LabelRegularization(1e-3, model.n_iter_, 0).fit(X, bags).coef_)


def test_warm_start_goes_on_from_the_last_fit():
    X, _, bags = problem(3)
    model = LabelRegularization(max_iter=2000, tol=1e-6, bag_bias=True, n_factors=1, warm_start=True).fit(X, bags)
    converged = deepcopy(model)
    assert model.set_params(tol=1e-4).fit(X, bags).n_iter_ == 0
    assert_allclose(model.coef_, converged.coef_)
    with pytest.raises(ValueError, match="warm_start needs"):
        model.fit(X[:, :3], bags)


def test_an_interrupt_leaves_the_last_fit():
    X, _, bags = problem()
    model = LabelRegularization().fit(X, bags)
    before = model.coef_.copy()

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.fit(X, bags, callback=interrupt)
    assert_array_equal(model.coef_, before)


def test_grid_search_over_a_pipeline():
    X, y, bags = problem()
    pipeline, grid = (
        make_pipeline(StandardScaler(), LabelRegularization()),
        {"labelregularization__alpha": [1e5, 0.1]},
    )
    search = GridSearchCV(pipeline, grid, cv=BagKFold(3)).fit(X, bags)
    assert search.best_params_ == {"labelregularization__alpha": 0.1}
    assert search.score(X, y) > 0.9
    with pytest.raises((ValueError, TypeError), match="BagKFold"):
        clone(search).set_params(cv=5).fit(X, bags)


def test_bad_input_names_its_cause():
    X, _, bags = problem()
    with pytest.raises(ValueError, match="nothing to learn"):
        LabelRegularization().fit(X, bags.replace(proportions=np.tile([0.3, 0.7], (60, 1))))
    with pytest.raises(ValueError, match="X has 10 rows but y describes 1,200"):
        LabelRegularization().fit(X[:10], bags)
    with pytest.raises(ValueError, match="L-BFGS-B is limited"):
        LabelRegularization(n_factors=10**7).fit(X, bags)
    with pytest.raises(ValueError, match="n_threads"):
        LabelRegularization(n_threads=0).fit(X, bags)
