import json

import numpy as np
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline

from llpfast import BagKFold, Bags, LabelRegularization, TextFeatures, WithinBagKFold, estimate_share, validate
from llpfast.datasets import simulate_population
from llpfast.evaluation import render_report
from llpfast.evaluation.agreement import estimate_noise, permutation_test

QUICK = LabelRegularization(alpha=0.01, max_iter=10)


def world(n_bags=40, size=50, noise=0.0, n_classes=2, seed=0):
    """Rows whose first features tell their class, in bags of varied true shares."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(n_bags), size)
    shares = rng.dirichlet(np.full(n_classes, 3), n_bags)
    y = np.eye(n_classes)[(rng.random((len(groups), 1)) > shares.cumsum(axis=1)[groups]).sum(axis=1)]
    X = np.hstack([3 * y, np.zeros((len(y), 3))]) + rng.normal(size=(len(y), n_classes + 3))
    stated = y.reshape(n_bags, size, -1).mean(axis=1)
    if noise:
        stated = np.clip(stated[:, 1] + rng.normal(0, noise, n_bags), 0, 1)
    return X, Bags(sparse.csr_array(np.eye(n_bags)[groups]), stated)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_signal_is_found(n_classes):
    result = validate(QUICK, *world(n_classes=n_classes))
    assert (result.status, result.p_value) == ("signal", 0.001)
    assert result.error < result.constant_error / 2
    assert result.noise == 0
    assert not hasattr(QUICK, "coef_")
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["status"] == "signal"


def test_held_out_means_equal_those_of_separate_fits():
    X, bags = world(n_bags=12)
    result = validate(QUICK, X, bags, cv=BagKFold(3))
    expected = np.empty(len(X))
    for train, test in BagKFold(3).split(X, bags):
        expected[test] = (
            LabelRegularization(**QUICK.get_params()).fit(X[train], bags[train]).predict_proba(X[test])[:, 1]
        )
    np.testing.assert_allclose(result.bags["predicted"], bags.means(expected), atol=1e-6)
    assert result.error == pytest.approx(np.abs(bags.means(expected) - bags.proportions[:, 1]).mean(), abs=1e-6)
    np.testing.assert_allclose(result.model.coef_, LabelRegularization(**QUICK.get_params()).fit(X, bags).coef_)


def test_the_null_is_calibrated_for_a_cross_validated_smoother():
    rng, p_values = np.random.default_rng(0), []
    folds, ones = np.arange(30) % 5, np.ones(30)
    for _ in range(300):
        features, stated = rng.normal(size=(30, 60)), rng.normal(size=(30, 1))
        features -= features.mean(axis=0)
        others = folds[:, None] != folds
        centred = others * (stated.T - others @ stated / 24)
        predicted = (features @ features.T * centred).sum(axis=1, keepdims=True)
        observed, null = permutation_test(rng, stated, predicted, ones, np.zeros(30, int), ones)
        p_values.append(np.mean(null >= observed))
    assert np.mean(np.array(p_values) <= 0.05) == pytest.approx(0.05, abs=0.03)
    assert np.mean(np.array(p_values) <= 0.3) == pytest.approx(0.3, abs=0.07)


def test_overlap_does_not_leak():
    # Each row has a feature of its own, so only memory of a row could predict its other bags.
    rng = np.random.default_rng(0)
    membership = sparse.csr_array(rng.random((300, 200)) < 0.03, dtype=float)
    bags = Bags(membership, membership.T @ (rng.random(300) < 0.5) / membership.sum(axis=0))
    assert validate(QUICK, sparse.eye_array(300, format="csr"), bags).status == "no signal"


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_labels_alone_are_judged_by_accuracy():
    X, y = np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) % 2
    noise = validate(QUICK, np.zeros_like(X) + 1, y)
    X[:, 0] += np.where(y, 9, -9)
    X[:4, 0] *= -1  # four rows look like the other class
    result = validate(LabelRegularization(alpha=10), X, y)
    assert result.to_dict()["accuracy"] == pytest.approx(0.9)
    assert "40 held-out labels" in str(result) and "90.0% (80% to 95%) on 40 labels, against 50%" in str(result)
    assert (result.light, noise.light) == ("green", "red")
    assert noise.status == "no signal" and "label more rows" in str(noise)
    assert "Held-out accuracy is 90.0%" in render_report(result)


def test_overlapping_sources_and_labels():
    X, bags = world()
    labels = np.where(np.arange(len(X)) % 50 == 0, X[:, 1] > X[:, 0], np.nan)
    pool = Bags(np.ones((len(X), 1)), [0.5])
    result = validate(QUICK, X, Bags.concat({"regions": bags, "labels": Bags.from_labels(labels), "pool": pool}))
    assert result.status == "signal"
    assert result.sources.loc["regions", "bags"] == 40
    assert "labels" not in set(result.bags["source"])


def test_sources_that_differ_only_in_their_level_are_no_signal():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(800, 5)) + np.repeat([0, 3], 400)[:, None]
    membership = np.eye(40).repeat(20, axis=0)
    parts = [Bags(membership[:, :20], rng.uniform(0.1, 0.3, 20)), Bags(membership[:, 20:], rng.uniform(0.7, 0.9, 20))]
    result = validate(QUICK, X, Bags.concat(parts))
    assert result.status == "no signal"
    assert "No signal" in str(result)
    estimate = estimate_share(result.model, X)
    assert "no signal" in estimate.assumes
    assert estimate.upper[1] - estimate.lower[1] > 0.9


def test_noise_is_recovered():
    assert validate(QUICK, *world(n_bags=150, size=100, noise=0.12)).noise == pytest.approx(0.11, abs=0.02)
    rng = np.random.default_rng(0)
    truth, sizes = rng.uniform(0.4, 0.6, 4000), rng.integers(10, 200, 4000)
    share = rng.binomial(sizes, truth) / sizes + rng.normal(0, 0.05, 4000)
    stated, predicted = np.c_[1 - share, share], np.c_[-truth, truth] / 3
    noise = estimate_noise(stated, predicted, sizes, np.zeros(4000, int), np.ones(4000))
    assert np.sqrt(noise.excess[0] / 2) == pytest.approx(0.05, abs=0.005)


def test_a_mirrored_bag_is_the_first_suspect():
    X, bags = world()
    stated = bags.proportions.copy()
    wrong = stated[:, 1].argmax()
    stated[wrong] = stated[wrong, ::-1]
    result = validate(QUICK, X, bags.replace(proportions=stated))
    first = result.suspects(1).iloc[0]
    assert first["bag"] == wrong
    assert first["surprise"] < -3
    assert f"Suspect bag {wrong}" in str(result)


def test_collapse_is_named():
    X, bags = world()
    result = validate(LabelRegularization(alpha=1e4), X, bags.replace(proportions=bags.proportions[:, 1] / 2))
    assert result.status == "collapsed"
    assert "100.0% of the rows are called '0'" in result.verdict


def test_few_large_bags_are_split_within():
    X, bags = world(n_bags=7, size=600)
    result = validate(QUICK, X, bags)
    assert result.within_bags
    assert result.status == "signal"


def test_recognising_the_bags_is_no_signal():
    _, bags = world(n_bags=10)
    result = validate(QUICK, bags.membership, bags, cv=WithinBagKFold())
    assert result.error < result.constant_error / 2
    assert result.status == "no signal"


@pytest.mark.parametrize("size", [1, 200])
def test_two_bags_are_untested(size):
    X = np.random.default_rng(0).normal(size=(2 * size, 2)) + np.repeat([-1, 1], size)[:, None]
    result = validate(QUICK, X, Bags(np.eye(2).repeat(size, axis=0), [0.1, 0.9]))
    assert result.status == "untested"
    assert result.to_dict()["p_value"] is None


def test_bags_of_weight_zero_change_nothing():
    X, bags = world()
    kept = np.arange(40) >= 5
    assert str(validate(QUICK, X, bags.replace(weights=kept * 1.0))) == str(validate(QUICK, X, bags.select(kept)))


def test_a_text_pipeline_comes_back_fitted():
    people = simulate_population(n_people=1000)
    model = make_pipeline(TextFeatures(weighting="binary"), LabelRegularization())
    result = validate(model, people.posts, people.bags)
    assert result.p_value < 0.01
    expected = model.fit(people.posts, people.bags).predict_proba(people.posts)
    np.testing.assert_allclose(result.model.predict_proba(people.posts), expected)


@pytest.mark.parametrize("cv", [1, "bags", 2.5])
def test_bad_cv(cv):
    with pytest.raises(ValueError, match="cv must be"):
        validate(QUICK, *world(), cv=cv)


def test_noise_a_little_beyond_sampling_is_found():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        true = rng.uniform(0.2, 0.8, 300)
        stated = true + rng.normal(0, np.hypot(0.05, 0.04), 300)
        noise = estimate_noise(np.c_[1 - stated, stated], np.c_[1 - true, true], np.full(300, 100), *np.ones((2, 300)))
        assert np.sqrt(noise.excess[0] / 2) == pytest.approx(0.04, abs=0.015)
