import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from llpfast import BagRidge, Bags, CorrectedProportions, LabelRegularization, paper_model
from llpfast.models import correction
from llpfast.models.correction import mix_proportions
from llpfast.models.paper import PAPER_MODELS
from llpfast.models.tuning import tune
from tests.twins import random_bags, random_matrix


@pytest.mark.parametrize(
    ("stated", "posterior", "size", "gamma", "expected"),
    [
        (0.8, 0.5, 100, 0.5, 2 / 3),  # odds: sqrt(4 * 1) = 2
        (0.8, 0.5, 100, -1, 16 / 17),  # 4^2 / 1
        (0.5, 1, 5, 0.5, 3 / 4),  # the posterior is bounded at 0.9: sqrt(1 * 9)
        (0.5, 0, 5, 0.5, 1 / 4),
        (1, 0, 5, 0.25, 3 / 4),  # 9^0.75 / 9^0.25
        (1, 0, 5, 0, 1),
        (0.3, np.nan, 5, 0.5, 0.3),
    ],
)
def test_equation_18(stated, posterior, size, gamma, expected):
    pairs = [np.array([[1 - share, share]]) for share in (stated, posterior)]
    assert_allclose(mix_proportions(*pairs, np.array([size]), gamma), [[1 - expected, expected]])


def test_equation_18_for_three_classes():
    # Odds of sqrt(1 * 1/4) are a share of 1/3; the third class stays at 0.3.
    mixed = mix_proportions(np.array([[0.5, 0.2, 0.3]]), np.array([[0.2, 0.5, 0.3]]), np.array([100]), 0.5)
    assert_allclose(mixed, np.array([[1 / 3, 1 / 3, 0.3]]) / (2 / 3 + 0.3))


def test_absent_classes_share_half_a_row():
    pure = np.eye(21)[:1]
    assert_allclose(mix_proportions(pure, pure, np.array([5]), 0.2), [[0.9] + [0.005] * 20])


def test_equation_20_by_hand_with_fewer_bags_than_folds():
    # The bags' means are 0.1, 0.5 and 0.9. Lines through two of the three points reach one half at
    # x = 0.63 without the first, 0.5 without the second, and 0.9 without the third.
    X = np.array([[-0.6], [0.8], [0.45], [0.45], [0.6], [0.85], [0.85], [0.8], [1.1]])
    bags = Bags.from_groups(list("aabbbcccc"), {"a": 0.3, "b": 0.4, "c": 0.7})
    model = CorrectedProportions(BagRidge(1e-9), gamma=1).fit(X, bags)
    assert_allclose(model.posteriors_[:, 1], [1 / 2, 1 / 3, 1 / 4])
    assert_allclose(model.corrected_proportions_, model.posteriors_)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_equation_17_and_the_refit_against_separate_fits(n_classes):
    rng = np.random.default_rng(0)
    X, bags = random_matrix(rng, 400, 50), random_bags(rng, 400, 6, n_classes, overlap=True)
    model = paper_model("LRBFC", gamma=-0.2).fit(X, bags)
    for bag, member in enumerate(bags.membership.toarray().T > 0):
        scores = clone(model.estimator).fit(X, bags.select(np.arange(6) != bag)).decision_function(X[member])
        predicted = (scores >= 0).astype(int) if n_classes == 2 else scores.argmax(axis=1)
        assert_allclose(model.posteriors_[bag], np.bincount(predicted, minlength=n_classes) / member.sum())
    final = clone(model.estimator).fit(X, bags.replace(proportions=model.corrected_proportions_))
    assert_allclose(model.predict_proba(X), final.predict_proba(X))


def test_gamma_zero_labels_and_lone_bags_are_left_alone():
    rng = np.random.default_rng(0)
    X, bags = random_matrix(rng, 300, 30), random_bags(rng, 300, 12)
    plain = LabelRegularization(max_iter=5)
    assert_array_equal(CorrectedProportions(plain, 0).fit(X, bags).coef_, clone(plain).fit(X, bags).coef_)
    mixed = Bags.concat([bags, Bags.from_labels([0, 1] + [None] * 298)])
    assert CorrectedProportions(plain).fit(X, mixed).corrected_proportions_[12:].tolist() == [[1, 0], [0, 1]]
    two = bags.select([0, 1])
    assert_array_equal(CorrectedProportions(plain).fit(X, two).corrected_proportions_, two.proportions)


@pytest.fixture(scope="module")
def task():
    rng = np.random.default_rng(0)
    keys = np.arange(1200) % 24
    y = np.where(rng.random(1200) < (keys + 4) / 32, "yes", "no")
    X = pd.DataFrame(rng.normal(size=(1200, 4)) + np.outer(y == "yes", [2, -2, 1, 0]), columns=list("abcd"))
    return X.assign(one=1.0), y, Bags.from_groups(keys, pd.crosstab(keys, y, normalize="index"))


@pytest.mark.parametrize("name", PAPER_MODELS)
def test_tuning_gives_the_model_that_a_fit_of_its_own_would(name, task):
    X, y, bags = task
    result = tune(paper_model(name), X, bags, (X[:300], y[:300]))
    assert_allclose(result.model.coef_, clone(result.model).fit(X, bags).coef_)
    assert result.model.score(X[:300], y[:300]) == result.scores["accuracy"].max() > 0.85


def test_a_search_over_gamma_runs_the_folds_once(task, monkeypatch):
    X, y, bags = task
    calls, original = [], correction.held_out_posteriors
    monkeypatch.setattr(correction, "held_out_posteriors", lambda *args: calls.append(1) or original(*args))
    assert len(tune(paper_model("LRC"), X, bags, (X, y)).scores) == 10
    assert len(calls) == 1


def test_ties_are_broken_by_f1():
    # A huge penalty calls every row 0. A small one finds the 1 but mistakes a 0: as accurate, with better F1.
    X, bags = np.array([[0.0], [1.0]]), Bags(np.eye(2), [0, 0.8])
    result = tune(BagRidge(), X, bags, ([[0], [0], [1], [1]], [0, 0, 0, 1]), values=[1e6, 1e-6])
    assert result.scores["accuracy"].tolist() == [0.75, 0.75]
    assert_allclose(result.scores["f1"], [(6 / 7 + 0) / 2, (4 / 5 + 2 / 3) / 2])
    assert result.model.alpha == 1e-6


def test_paper_names():
    assert (paper_model("lrf").bag_bias, paper_model("lrf").n_factors) == (False, 3)
    with pytest.raises(ValueError, match="Choose from LR, LRB"):
        paper_model("LRX")
