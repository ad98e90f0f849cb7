"""Subgroups, rows with nothing known, rows of another kind, and explanations."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.pipeline import make_pipeline

from llpfast import AutoFeatures, Bags, LLPClassifier, TextFeatures, estimate_share, explain, share_table, validate
from llpfast.evaluation import drift_notice, share_from_probabilities


def survey(n, rng):
    X = pd.DataFrame(
        {"graduate": 1.0 * (rng.random(n) < 0.4), "views": rng.normal(size=n), "age": rng.normal(50, 9, n)}
    )
    return X, 1 * (rng.random(n) < expit(1.2 * X["views"] - X["graduate"] + 0.4)).to_numpy()


@pytest.fixture(scope="module")
def voters():
    rng = np.random.default_rng(0)
    (X, y), keys = survey(8000, rng), np.arange(8000) // 8
    return LLPClassifier().fit(X, Bags.from_groups(keys, pd.crosstab(keys, y))), *survey(6000, rng)


@pytest.fixture(scope="module")
def writers():
    """People of thirty posts, who lean toward one half of the vocabulary."""
    rng = np.random.default_rng(0)
    y = rng.random(600) < np.linspace(0.1, 0.9, 20).repeat(30)
    words = rng.integers(200, size=(600, 30, 4)) + 200 * (rng.random((600, 30, 4)) < 0.4 + 0.2 * y[:, None, None])
    posts, keys = [[" ".join(f"w{word}" for word in post) for post in own] for own in words], np.arange(600) // 30
    model = make_pipeline(TextFeatures(), LLPClassifier()).fit(posts, Bags.from_groups(keys, pd.crosstab(keys, y)))
    return model, posts, y


def test_a_group_picked_by_a_feature_keeps_its_probabilities(voters):
    model, X, y = voters
    table = share_table(model, X, "graduate").query("`class` == 1")
    truth = pd.Series(y).groupby(X["graduate"]).mean().to_numpy()
    np.testing.assert_allclose(table["share"], truth, atol=0.05)
    assert ((table["lower"] < truth) & (truth < table["upper"])).all() and (table["basis"] == "feature").all()
    graduates = X[X["graduate"] == 1]
    assert estimate_share(model, graduates).shares[1] == pytest.approx(table["share"].iloc[1])
    # Probabilities alone cannot show it: the estimate is far off, and the interval must allow for that.
    blind = share_from_probabilities(model, model.predict_proba(graduates))
    assert blind.shares[1] < truth[1] - 0.15 and blind.lower[1] < truth[1] < blind.upper[1]


def test_a_group_picked_by_class_is_corrected(voters):
    model, X, y = voters
    audience = X.iloc[np.r_[np.flatnonzero(y)[:2000], np.flatnonzero(1 - y)[:500]]]
    estimate = estimate_share(model, audience)
    assert model.predict_proba(audience)[:, 1].mean() < 0.62
    assert estimate.shares[1] == pytest.approx(0.8, abs=0.1) and "mix of the training classes" in estimate.assumes


def test_a_changed_unit_is_noticed_but_not_a_subgroup(voters):
    model, X, _ = voters
    assert "unit" in drift_notice(model, X.assign(age=12 * X["age"]))
    assert drift_notice(model, X) == drift_notice(model, X[X["graduate"] == 1]) == ""


def test_calling_everyone_one_class_is_noticed(voters):
    model, X, _ = voters
    assert "100% are called '1'" in drift_notice(model, X.assign(views=X["views"] / 4 + 2))


def test_single_posts_against_a_model_of_people(writers):
    model, posts, y = writers
    rows = np.r_[np.flatnonzero(y)[:25], np.flatnonzero(~y)[:225]]
    single = [posts[row][0] for row in rows]
    estimate = estimate_share(model, single)
    assert estimate.lower[1] < 0.1 < estimate.upper[1]
    assert "pooled" in estimate.assumes and "pooled" in drift_notice(model, single)
    assert drift_notice(model, [posts[row] for row in rows]) == ""


def test_rows_with_nothing_known_are_counted_and_left_out(writers):
    model, posts, _ = writers
    plain, padded = (estimate_share(model, posts[:100] + [["zzz"]] * n) for n in (0, 50))
    np.testing.assert_allclose(padded.to_frame(), plain.to_frame())
    assert (padded.n_rows, padded.n_unknown) == (100, 50) and "50 more" in str(padded)
    table = share_table(model, [posts[0], ["zzz"]], ["a", "b"]).query("group == 'b'")
    assert table["share"].isna().all() and (table["unknown"] == 1).all()
    with pytest.raises(ValueError, match="No row holds"):
        estimate_share(model, ["zzz"])


@pytest.mark.filterwarnings("ignore:The model has learnt nothing")
def test_a_model_of_a_rare_class_may_be_blind():
    rng = np.random.default_rng(0)
    y, keys = rng.random(4000) < 0.03, np.arange(4000) // 20
    model = LLPClassifier().fit(rng.normal(size=(4000, 40)), Bags.from_groups(keys, pd.crosstab(keys, y)))
    assert estimate_share(model, rng.normal(size=(1000, 40))).upper[1] > 0.3


def test_explanations_are_the_largest_products(writers):
    model, posts, _ = writers
    rows = [posts[0], ["zzz"], posts[-1]]
    table = explain(model, rows, 3)
    assert table["row"].tolist() == [0, 0, 0, 1, 2, 2, 2] and table.iloc[3][["class", "term"]].isna().all()
    for row in (0, 2):
        sign = 1 if model.predict([rows[row]])[0] else -1
        products = pd.Series(sign * model[0].transform([rows[row]]).toarray()[0] * model[-1].coef_[0])
        best = products.set_axis(model[0].get_feature_names_out()).nlargest(3)
        assert table.query("row == @row")["term"].tolist() == best.index.tolist()
        np.testing.assert_allclose(table.query("row == @row")["contribution"], best, rtol=1e-6)


def test_a_column_counts_from_its_mean(voters):
    row = pd.DataFrame({"graduate": [0.0], "views": [0.1], "age": [50.0]})
    table = explain(voters[0], row, 1)
    assert table[["class", "term"]].to_numpy().tolist() == [[1, "graduate"]]
    assert table["contribution"][0] == pytest.approx(0.4, abs=0.1)


def bagged_world(rng, signal, place):
    """Forty bags, with a feature that marks the class, and one that only marks the bag's share."""
    rates, keys = rng.uniform(0.3, 0.7, 40), np.arange(40).repeat(150)
    y = rng.random(len(keys)) < rates[keys]
    X = np.c_[signal * y + rng.normal(size=len(y)), place * (rng.random(len(y)) < 2.4 * rates[keys] - 0.7)]
    return X, y, Bags.from_groups(keys, pd.crosstab(keys, y))


def test_expected_accuracy_is_near_the_truth_where_the_assumption_holds():
    errors = []
    for seed in range(5):
        X, y, bags = bagged_world(np.random.default_rng(seed), 2, 0)
        result = validate(LLPClassifier(), X, bags)
        found, truth = result.individuals, result.model.score(X, y)
        assert found.lowest < truth < found.highest
        assert (result.status, found.status, result.light) == ("signal", "unconfirmed", "amber")
        errors.append(found.expected - truth)
    assert np.abs(errors).mean() < 0.04 and abs(np.mean(errors)) < 0.02


def test_a_word_that_only_marks_the_place_is_flagged():
    result = validate(LLPClassifier(), *bagged_world(np.random.default_rng(0), 0, 1)[::2])
    assert (result.status, result.light) == ("signal", "red")


def test_auto_features_are_explained_by_words_and_columns():
    X, y = survey(1500, np.random.default_rng(0))
    X = X.assign(graduate=X["graduate"].map({0: "no", 1: "yes"}))
    model = make_pipeline(AutoFeatures(), LLPClassifier()).fit(X, y)
    rows = pd.DataFrame({"graduate": ["no", "yes", None], "views": [2.5, 0, np.nan], "age": [50, 50, np.nan]})
    assert explain(model, rows, 1)["term"].fillna("").tolist() == ["views", "graduate = yes", ""]
    assert estimate_share(model, rows).n_unknown == 1
