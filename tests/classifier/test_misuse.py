"""Inputs on which a default model can go wrong in silence."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

from llpfast import AutoFeatures, Bags, LLPClassifier, NoSignalWarning, TextFeatures, validate
from llpfast.datasets import simulate_population
from tests.classifier.test_llp_classifier import grouped, table, texts


@pytest.mark.parametrize("width", [200, 257, 1000])
@pytest.mark.parametrize(("centre", "unit"), [(2000, 10), (41, 0.01)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_year_or_a_latitude_counts_at_any_width(width, centre, unit, dtype):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    X = sparse.hstack(
        [
            (centre + unit * (rng.normal(size=2000) + 3 * y))[:, None],
            sparse.csr_array(rng.random((2000, width - 1)) < 0.02),
        ]
    )
    X = X.tocsr().astype(dtype)
    assert LLPClassifier().fit(X, grouped(y, 20)).score(X, y) > 0.9


def test_columns_of_zeros_change_nothing():
    X, y = table(1500)
    padded = np.pad(X, [(0, 0), (0, 500)])
    found, expected = (LLPClassifier().fit(rows, grouped(y, 30)).predict_proba(rows) for rows in (padded, X))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_rounding_exact_shares_changes_little():
    X, y = texts(2100)
    bags = grouped(y, 70)
    found, expected = (
        LLPClassifier().fit(X, own).predict_proba(X)
        for own in (bags.replace(proportions=bags.proportions.round(3)), bags)
    )
    np.testing.assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize("features", [TextFeatures, AutoFeatures])
def test_empty_texts_get_the_prior_and_do_not_steer_the_fit(features):
    people, others = simulate_population(2000), simulate_population(1000, random_state=1)
    kept = np.random.default_rng(0).random(2000) < 0.7
    emptied = [posts if keep else [""] for posts, keep in zip(people.posts, kept, strict=True)]
    model = make_pipeline(features(), LLPClassifier()).fit(emptied, people.bags)
    without = make_pipeline(features(), LLPClassifier()).fit([p for p in emptied if p != [""]], people.bags[kept])
    assert model.score(others.posts, others.labels) > without.score(others.posts, others.labels) - 0.01
    np.testing.assert_allclose(model.predict_proba(["", None]), [model[-1].class_prior_] * 2)
    np.testing.assert_allclose(without.predict_proba(["", "ꙮꙮꙮ"])[0], without[-1].class_prior_)


def test_a_row_of_zeros_in_a_table_is_a_row_like_any_other():
    y = np.random.default_rng(0).random(2000) < 0.3
    X = np.column_stack([~y, np.zeros(2000)]).astype(float)
    assert LLPClassifier().fit(sparse.csr_array(X), grouped(y * 1, 20)).score(sparse.csr_array(X), y * 1) == 1


def test_a_group_of_junk_does_not_hurt():
    (X, y), rng = table(4000), np.random.default_rng(1)
    frame = pd.DataFrame(X[:, :3], columns=list("abc"))
    words = rng.integers(2000, size=(4000, 10)).astype(str)
    junk = frame.assign(
        note=[" ".join(f"w{word}x" for word in row) for row in words], vector=list(rng.normal(size=(4000, 200)))
    )
    plain, padded = (
        make_pipeline(AutoFeatures(), LLPClassifier()).fit(rows[:3000], grouped(y[:3000], 10)) for rows in (frame, junk)
    )
    assert padded.score(junk[3000:], y[3000:]) > plain.score(frame[3000:], y[3000:]) - 0.01
    assert padded[-1].group_weights_["embedding: vector"] < 0.2


def test_bags_drawn_by_class_give_no_false_confidence():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 8))
    y = 1 * (rng.random(20_000) < expit(X.sum(axis=1) * 0.7 - 1))
    found = LLPClassifier().fit(X, grouped(y, 400)).predict_proba(X)
    assert found.max(axis=1).mean() == pytest.approx(np.mean(found.argmax(axis=1) == y), abs=0.03)


def test_ten_bags_that_say_nothing_give_a_warning_and_a_constants_loss():
    (X, y), losses, n_warnings = table(3000, (0.7, 0.3)), [], 0
    for seed in range(12):
        bags = Bags.from_groups(
            np.arange(3000) // 300, dict(enumerate(np.random.default_rng(seed).normal(0.3, 0.03, 10)))
        )
        with warnings.catch_warnings(record=True, action="always", category=NoSignalWarning) as caught:
            losses.append(log_loss(y, LLPClassifier().fit(X, bags).predict_proba(X)))
        n_warnings += len(caught)
    assert n_warnings >= 11
    # Ten bags can agree with their rows by chance, and now and then they do.
    assert np.sort(losses)[-4] < log_loss(y, np.full(3000, 0.3)) + 0.005


def test_two_bags_give_a_warning_and_sensible_shares():
    X, y = table(4000, (0.75, 0.25))
    with pytest.warns(NoSignalWarning, match="under 5 bags"):
        model = LLPClassifier().fit(X, grouped(y, 2000))
    assert model.predict(X).mean() == pytest.approx(0.25, abs=0.05)


def test_rows_and_keys_with_one_index_in_two_orders():
    X, y = table(2000)
    frame, keys = pd.DataFrame(X, [f"row{i}" for i in range(2000)]), np.argsort(np.argsort(X[:, 0] + 3 * y)) // 50
    bags = Bags.from_groups(pd.Series(keys, frame.index), pd.Series(y).groupby(keys).mean())
    assert LLPClassifier().fit(frame.sample(frac=1, random_state=0), bags).score(frame, y) > 0.85


@pytest.mark.filterwarnings("ignore::llpfast.NoSignalWarning")
def test_bags_and_labels_whose_rows_are_all_empty_are_passed_over():
    people = simulate_population(600, 12)
    posts = [
        [""] if region == people.regions[0] else own for own, region in zip(people.posts, people.regions, strict=True)
    ]
    for y in (people.bags, people.labels):
        result = validate(make_pipeline(AutoFeatures(), LLPClassifier()), posts, y)
        assert result.model.score(people.posts, people.labels) > 0.75
    with pytest.raises(ValueError, match="not empty"):
        make_pipeline(AutoFeatures(), LLPClassifier()).fit(["", "", *posts], ["a", "b", *[None] * 600])
