from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, softmax

from llpfast import (
    BagKFold,
    Bags,
    LabelRegularization,
    LLPClassifier,
    crosstab,
    estimate_share,
    evaluate,
    explain,
    validate,
)
from llpfast.evaluation import Validation, ecological
from llpfast.evaluation.margins import exact_bags, rake

RATES = np.array([[0.7, 0.2, 0.1], [0.2, 0.6, 0.2], [0.3, 0.3, 0.4]])


class Given:
    """X holds the probabilities."""

    def __init__(self, classes):
        self.classes_ = np.array(classes)

    def predict_proba(self, X):
        return np.asarray(X)


def precincts(seed, n_bags=60, size=200):
    rng = np.random.default_rng(seed)
    keys = np.arange(n_bags).repeat(size)
    groups = np.concatenate([rng.choice(3, size, p=mix) for mix in rng.dirichlet([1, 1, 1], n_bags)])
    logits = np.log(RATES)[groups] + rng.normal(0, 0.2, (n_bags, 3))[keys]
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return keys, groups, y, Bags.from_groups(keys, pd.crosstab(keys, y, normalize="index"))


def blind(bags, by, **options):
    return crosstab(Given(bags.classes), np.tile(bags.proportions.mean(axis=0), (len(bags), 1)), bags, by, **options)


def test_the_true_table_is_found_and_covered():
    _, groups, y, bags = precincts(0)
    table = crosstab(LLPClassifier().fit(np.eye(3)[groups], bags), np.eye(3)[groups], bags, groups)
    truth = pd.crosstab(groups, y, normalize="index").to_numpy().ravel()
    np.testing.assert_allclose(table["share"], truth, atol=0.05)
    assert (table["lower_bound"] <= table["lower"]).all() and (table["upper"] <= table["upper_bound"]).all()
    assert ((table["lower"] <= truth) & (truth <= table["upper"])).all()
    assert (table["upper"] - table["lower"]).mean() < (table["upper_bound"] - table["lower_bound"]).mean() / 2
    np.testing.assert_allclose((table["share"] * table["rows"]).groupby(table["class"]).sum(), np.bincount(y), atol=0.1)


def test_split_by_bag_it_returns_the_bags_proportions():
    keys, _, _, bags = precincts(1, n_bags=12, size=9)
    table = blind(bags, keys)
    for name in ("share", "lower", "upper", "lower_bound", "upper_bound"):
        np.testing.assert_allclose(table[name], bags.proportions.ravel(), atol=1e-9)


def test_bounds_are_those_of_brute_force():
    keys, groups = np.array([0, 0, 0, 0, 1, 1, 1, 1, 9]), np.array([0, 0, 0, 1, 0, 1, 1, 1, 1])
    with pytest.warns(UserWarning):
        bags = Bags.from_groups(keys, {0: 0.75, 1: 0.25})
    worlds = [y for y in map(np.array, product([0, 1], repeat=9)) if y[:4].sum() == 3 and y[4:8].sum() == 1]
    shares = np.array([[y[groups == group].mean() for group in (0, 1)] for y in worlds])
    table = blind(bags, groups).query("`class` == 1")
    np.testing.assert_allclose(table[["lower_bound", "upper_bound"]].T, [shares.min(axis=0), shares.max(axis=0)])


def test_raking_meets_overlapping_bags():
    rng = np.random.default_rng(0)
    membership, y = sparse.csr_array(1.0 * (rng.random((300, 8)) < 0.3)), np.eye(3)[rng.integers(3, size=300)]
    raked = rake(softmax(rng.normal(size=(300, 3)), axis=1), np.ones(300), membership, membership.T @ y)
    np.testing.assert_allclose(membership.T @ raked, membership.T @ y, atol=0.01)


def test_overlapping_sources_and_labels_keep_the_truth_within_bounds():
    keys, groups, y, bags = precincts(2, n_bags=20, size=50)
    other = np.arange(len(y)) % 7
    parts = [
        bags,
        Bags.from_groups(other, pd.crosstab(other, y)),
        Bags.from_labels(pd.Series(y, dtype="Int64").where(keys == 0)),
    ]
    table, truth = blind(Bags.concat(parts), groups), pd.crosstab(groups, y, normalize="index").to_numpy().ravel()
    assert ((table["lower_bound"] <= truth) & (truth <= table["upper_bound"])).all()
    np.testing.assert_allclose(table["share"], truth, atol=0.12)


def test_a_populations_proportions_give_no_hard_bounds():
    _, groups, _, bags = precincts(3, size=199)
    noise = np.random.default_rng(0).normal(0, 0.1, (60, 3))
    noisy = bags.replace(proportions=softmax(np.log(bags.proportions) + noise, axis=1))
    assert exact_bags(bags.replace(proportions=bags.proportions.round(3))).all() and not exact_bags(noisy).any()
    assert not exact_bags(bags[np.arange(len(bags)) % 2 == 0]).any()
    table = blind(noisy, groups)
    assert (table["lower_bound"] == 0).all() and (table["upper_bound"] == 1).all()
    np.testing.assert_allclose(table["share"], RATES.ravel(), atol=0.08)
    assert (blind(noisy, groups, exact=True)["upper_bound"] < 1).any()


def test_groups_follow_the_index_and_may_be_missing():
    _, groups, _, bags = precincts(4, n_bags=10, size=30)
    X = pd.DataFrame(RATES[groups], index=np.arange(300) + 5)
    by = pd.Series(np.array(["a", "b", None])[groups], X.index)
    table = crosstab(Given([0, 1, 2]), X, bags, by)
    pd.testing.assert_frame_equal(table, crosstab(Given([0, 1, 2]), X, bags, by[::-1]))
    assert table.loc[table["group"].isna(), "rows"].tolist() == [np.sum(groups == 2)] * 3
    swapped = crosstab(Given(["2", "0", "1"]), X[[2, 0, 1]], bags, by)
    np.testing.assert_allclose(swapped.query("`class` == '2'")["share"], table.query("`class` == 2")["share"])


@pytest.mark.parametrize(
    ("by", "message"),
    [(np.arange(1200), "limit is 1,000"), (np.arange(1200) % 600, "may have 500"), ([1, 2], "2 values of by")],
)
def test_bad_groups(by, message):
    with pytest.raises(ValueError, match=message):
        blind(precincts(0, n_bags=6)[3], by)


def test_a_group_tied_to_the_class_alone_is_covered():
    rng = np.random.default_rng(0)
    keys = np.arange(20_000) // 100
    y = rng.random(20_000) < 0.5
    groups = rng.random(20_000) < np.where(y, 0.8, 0.2)
    logits = 3 * (3 * (y - 0.5) + rng.normal(size=20_000))
    bags = Bags.from_groups(keys, pd.crosstab(keys, y))
    table = crosstab(Given(bags.classes), softmax(np.c_[0 * logits, 2 * logits], axis=1), bags, groups)
    truth = pd.crosstab(groups, y, normalize="index").to_numpy().ravel()
    assert ((table["lower"] <= truth) & (truth <= table["upper"])).all()


def test_a_difference_that_belongs_to_the_bags_is_covered():
    rng = np.random.default_rng(0)
    keys, place, x = np.arange(30_000) // 100, rng.normal(0, 1.2, 300), rng.normal(size=30_000)
    groups = rng.random(30_000) < expit(0.5 * place[keys])
    y = rng.random(30_000) < expit(2 * x + 0.5 * groups + place[keys])
    bags, inflated = Bags.from_groups(keys, pd.crosstab(keys, y)), expit(2 * x + 2.5 * (groups - 0.5))
    table = crosstab(Given(bags.classes), np.c_[1 - inflated, inflated], bags, groups)
    truth = pd.crosstab(groups, y, normalize="index").to_numpy().ravel()
    assert ((table["lower"] <= truth) & (truth <= table["upper"])).all()


def test_many_subgroups_in_few_bags_converge(monkeypatch):
    steps, solver = [], ecological._solver
    monkeypatch.setattr(ecological, "_solver", lambda *args: steps.append(args) or solver(*args))
    rng = np.random.default_rng(0)
    x = rng.normal(size=50_000)
    y = rng.random(50_000) < expit(3 * x)
    keys, p = rng.binomial(49, np.where(y, 0.55, 0.45)), expit(3 * x)
    crosstab(
        Given([False, True]), np.c_[1 - p, p], Bags.from_groups(keys, pd.crosstab(keys, y)), np.arange(50_000) % 200
    )
    A, diagonal = steps[-1]
    assert len(steps) < 20 and len(A) < len(diagonal)
    np.testing.assert_allclose(solver(A, diagonal)(A.T @ A + np.diag(diagonal)), np.eye(len(diagonal)), atol=1e-6)


def test_a_validation_in_place_of_its_model_gets_advice():
    _, groups, y, bags = precincts(0, n_bags=6)
    X, result = np.eye(3)[groups], Validation(Given(bags.classes), bags.classes, RATES[0], RATES[0], BagKFold(), ())
    for call, *more in [(crosstab, bags, groups), (estimate_share,), (evaluate, y), (explain,)]:
        with pytest.raises(TypeError, match="Pass its"):
            call(result, X, *more)
    model = validate(LabelRegularization(), X, Bags.from_labels(y)).model
    assert estimate_share(model, X).shares == pytest.approx(np.bincount(y) / len(y), abs=0.05)
