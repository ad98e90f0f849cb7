import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit

from llpfast.bags import Bags
from llpfast.datasets import (
    add_noise,
    chi2_bags,
    inject_neutral,
    paper_bags,
    random_bags,
    simulate_population,
)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_population_without_noise_has_exact_proportions(n_classes):
    people = simulate_population(900, 250, n_classes=n_classes, bias=0, noise=0)
    counted = pd.crosstab(people.regions, people.labels, normalize="index")
    assert_allclose(people.bags.proportions, counted.loc[people.bags.names])
    assert people.to_frame().groupby("user", sort=False)["text"].agg(list).tolist() == people.posts


def test_population_is_seeded_and_biased_as_asked():
    exact, biased = (simulate_population(500, 5, bias=bias, noise=0) for bias in (0, 0.5))
    assert exact.posts == biased.posts != simulate_population(500, 5, random_state=1).posts
    assert_allclose(logit(biased.proportions["dog"]) - logit(exact.proportions["dog"]), 0.5)


Y = np.array([0, 1, np.nan] * 100)
# Column 1 gives the class away but is rare, column 2 leans to it, and column 0 says nothing.
X = np.column_stack([np.ones(300), np.arange(300) < 0, (Y == 1) | (np.arange(300) < 60)])
X[1:28:3, 1] = 1


def test_random_bags_have_the_set_shares():
    bags = random_bags(Y, 4, 10, random_state=0)
    assert_allclose(bags.means(Y), [0.3, 0.7, 0.3, 0.7])
    assert_allclose(bags.proportions[:, 1], [0.3, 0.7, 0.3, 0.7])
    with pytest.raises(ValueError, match="needs 140 rows"):
        random_bags(Y, size=200)


def test_chi2_bags_hold_the_most_telling_common_term():
    bags = chi2_bags(X, Y, 1, 20, random_state=0)
    assert bags.names.tolist() == [2]
    assert_allclose(bags.means(X[:, 2]), 1)
    assert_allclose(bags.proportions[:, 1], bags.means(Y))


def test_neutral_rows_share_the_term_and_leave_the_proportions():
    bags = paper_bags(X, Y, 2, 10, random_state=0)
    diluted = inject_neutral(bags, np.isnan(Y), 2.5, X=X, random_state=0)
    # Only 20 neutral rows have the term.
    assert diluted.sizes.tolist() == [30, 35]
    assert diluted.means(X[:, 2])[0] == 1
    assert_allclose(diluted.means(np.isnan(Y)), [20 / 30, 25 / 35])
    assert_array_equal(diluted.proportions, bags.proportions)


@pytest.mark.parametrize(
    ("kind", "mean", "expected"),
    [
        ("sum", None, [0.7, 0.2, 1, 0]),
        ("sum", 1, [0.85, 0.6, 1, 0.5]),
        ("sum", -0.5, [0.4, 0, 1, 0]),
        ("sum", -2, [0, 0, 0, 0]),
        ("log", None, [0.7, 0.2, 1, 0]),
        ("log", 2, [14 / 17, 1 / 3, 1, 0]),
        ("log", -1, [0, 0, 0, 0]),
    ],
)
def test_equations_21_and_22(kind, mean, expected):
    bags = Bags(np.eye(4), [0.7, 0.2, 1, 0])
    assert_allclose(add_noise(bags, kind, 0, mean=mean).proportions[:, 1], expected, atol=1e-12)


def test_scale_is_the_variance():
    bags = Bags.from_groups(np.arange(5000), pd.Series(np.full(5000, 0.5)))
    shares = add_noise(bags, "log", 0.04, label=0, random_state=0).proportions
    draws = shares[:, 0] / shares[:, 1]
    assert (draws.mean(), draws.var()) == pytest.approx((1, 0.04), rel=0.05)
