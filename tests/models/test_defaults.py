"""No default may let the bags' own parameters, or the penalty, take the signal from the weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from llpfast import Bags, LabelRegularization, TextFeatures, paper_model
from llpfast.datasets import simulate_population
from llpfast.models.base import balanced_weights

PEOPLE = simulate_population()
MATRICES = {
    weighting: TextFeatures(weighting=weighting).fit_transform(PEOPLE.posts) for weighting in ("binary", "tfidf")
}
MODELS = {name: paper_model(name) for name in ("LR", "LRB", "LRBF", "Ridge", "RANSAC")} | {
    "bias": LabelRegularization(bag_bias=True),
    "factors": LabelRegularization(bag_bias=True, n_factors=3),
}


@pytest.mark.parametrize("weighting", MATRICES)
@pytest.mark.parametrize("name", MODELS)
def test_defaults_classify_people(name, weighting):
    X = MATRICES[weighting]
    assert MODELS[name].fit(X, PEOPLE.bags).score(X, PEOPLE.labels) > 0.75


@pytest.mark.parametrize(("name", "alpha"), [("LRBF", 0.01), ("Ridge", 1.0)])
def test_binary_features_get_the_stated_alpha(name, alpha):
    default, stated = (paper_model(name, alpha=value).fit(MATRICES["binary"], PEOPLE.bags) for value in (None, alpha))
    assert_array_equal(default.coef_, stated.coef_)


def test_weights_may_sum_to_one():
    X, bags = MATRICES["binary"], PEOPLE.bags
    scaled = bags.replace(weights=bags.sizes / bags.sizes.sum() / 25)
    assert LabelRegularization(bag_bias=True).fit(X, scaled).score(X, PEOPLE.labels) > 0.8


def test_a_sparse_data_frame_is_a_matrix():
    frames = [pd.get_dummies(PEOPLE.regions, sparse=sparse) for sparse in (True, False)]
    first, second = (LabelRegularization(max_iter=5).fit(X, PEOPLE.bags).predict_proba(X) for X in frames)
    assert first == pytest.approx(second)


@pytest.mark.parametrize(("n_bags", "weight"), [(1, 1.0), (4, 1 / 4), (40, 1 / 10)])
def test_a_label_counts_as_one_member_unless_bags_are_few(n_bags, weight):
    groups = Bags.from_groups(np.arange(400) % n_bags, dict.fromkeys(range(n_bags), 0.3))
    bags = Bags.concat([groups, Bags.from_labels([0, 1] + [None] * 398)])
    assert balanced_weights(bags) == pytest.approx([1] * n_bags + [weight] * 2)
