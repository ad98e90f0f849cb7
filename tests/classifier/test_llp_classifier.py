import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, logit
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from llpfast import Bags, LLPClassifier
from llpfast.core.data import Block, Data
from llpfast.models.default.columns import describe_columns


def texts(n_rows, shares=(0.5, 0.5), seed=0, n_terms=400):
    """Binary rows from a naive Bayes language that no seed changes, and their classes."""
    language, rng = np.random.default_rng(99), np.random.default_rng(seed)
    leanings = language.normal(0, 0.5, (len(shares), n_terms))
    rates = expit(logit(language.uniform(0.02, 0.12, n_terms)) + leanings)
    y = rng.choice(len(shares), n_rows, p=shares)
    return sparse.csr_array((rng.random((n_rows, n_terms)) < rates[y]).astype(float)), y


def tfidf(n_rows, shares):
    X, y = texts(n_rows, shares)
    return TfidfTransformer().fit_transform(X).astype(np.float32), y


def table(n_rows, shares=(0.5, 0.5), seed=0):
    centres, rng = np.random.default_rng(99).normal(0, 0.7, (len(shares), 12)), np.random.default_rng(seed)
    y = rng.choice(len(shares), n_rows, p=shares)
    return centres[y] + rng.normal(size=(n_rows, 12)), y


def grouped(y, size, noise=0.0, bias=0.0, seed=0, source="groups"):
    """Bags whose true shares vary, stated with noise and bias in their log-odds."""
    rng = np.random.default_rng(seed)
    keys = np.argsort(np.argsort(y + rng.normal(0, 1.2, len(y)))) // size
    membership = sparse.csr_array((np.ones(len(y)), (np.arange(len(y)), keys)))
    shares = membership.T @ np.eye(y.max() + 1)[y]
    shares[:, -1] *= np.exp(rng.normal(bias, noise, len(shares)))
    return Bags(membership, shares / shares.sum(axis=1, keepdims=True), source=source)


def assert_same(one, other, X):
    np.testing.assert_allclose(one.predict_proba(X), other.predict_proba(X), atol=5e-3)


@parametrize_with_checks([LLPClassifier()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("make", [texts, table])
@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.85, 0.15), (0.5, 0.3, 0.2)])
@pytest.mark.parametrize("size", [2, 300])
def test_nears_the_model_that_sees_labels(make, shares, size):
    (X, y), test = make(3000, shares), make(3000, shares, seed=1)
    model = LLPClassifier().fit(X, grouped(y, size))
    assert model.score(*test) > LogisticRegression().fit(X, y).score(*test) - 0.06
    np.testing.assert_allclose(model.class_prior_, shares, atol=0.04)


@pytest.mark.parametrize("bias", [-1.0, 1.0])
def test_biased_shares_do_not_misplace_the_threshold(bias):
    X, y = texts(6000, (0.7, 0.3))
    bags = grouped(y, 60, noise=0.7, bias=bias)
    assert abs(bags.proportions[:, 1].mean() - 0.3) > 0.1
    assert LLPClassifier().fit(X, bags).class_prior_[1] == pytest.approx(0.3, abs=0.04)


def test_probabilities_are_calibrated():
    (X, y), (X_test, y_test) = table(6000, (0.7, 0.3)), table(6000, (0.7, 0.3), seed=1)
    shuffled = Bags.from_groups(np.arange(6000) // 20, dict(enumerate(y.reshape(-1, 20).mean(axis=1))))
    found = LLPClassifier().fit(X, shuffled).predict_proba(X_test)
    assert found.max(axis=1).mean() == pytest.approx(np.mean(found.argmax(axis=1) == y_test), abs=0.03)


def test_noise_is_estimated_for_each_source():
    X, y = table(8000)
    exact, noisy = grouped(y, 100), grouped(y, 100, noise=0.8, seed=1)
    truth = np.std(noisy.proportions[:, 1] - noisy.means(y))
    noise = LLPClassifier().fit(X, Bags.concat({"census": exact, "poll": noisy})).noise_
    assert noise["census"] < 0.03
    assert noise["poll"] == pytest.approx(truth, rel=0.25)


def test_a_worthless_source_does_not_hurt_labelled_rows():
    (X, y), test = texts(3000), texts(3000, seed=1)
    labels = Bags.from_labels(np.where(np.arange(3000) < 200, y, np.nan))
    junk = grouped(np.random.default_rng(3).permutation(y), 30, noise=1.0, bias=1.0)
    alone, both = (LLPClassifier().fit(X, bags).score(*test) for bags in (labels, Bags.concat([labels, junk])))
    assert both > alone - 0.015


def test_rows_in_no_bag_help():
    (X, y), test = texts(4000), texts(3000, seed=1)
    labels = np.where(np.arange(4000) < 30, y, np.nan)
    few = LLPClassifier().fit(X[:30], y[:30]).score(*test)
    assert LLPClassifier().fit(X, labels).score(*test) > few + 0.04


def test_shares_that_say_nothing_give_flat_probabilities():
    X, y = table(3000, (0.8, 0.2))
    model = LLPClassifier().fit(X, grouped(np.random.default_rng(3).permutation(y), 50))
    assert np.mean(model.predict(X) == 0) > 0.95


def test_clusters_that_only_correlate_with_the_classes_give_no_confidence():
    X, party = texts(1500)
    y = np.random.default_rng(5).random(1500) < np.where(party, 0.15, 0.45)
    # The best possible confidence is 0.85 in one cluster and 0.55 in the other.
    assert LLPClassifier().fit(X, y).predict_proba(texts(1500, seed=1)[0]).max(axis=1).mean() < 0.76


@pytest.mark.parametrize("stated", [{0: 0.8, 1: 0.2}, {"1": 0.2, "0": 0.8}, [0.8, 0.2]])
def test_stated_class_shares_are_met(stated):
    X, y = table(2000, (0.8, 0.2))
    model = LLPClassifier(class_shares=stated).fit(X, grouped(y, 100, bias=1.5))
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.2, abs=1e-3)
    assert model.score(X, y) > LogisticRegression().fit(X, y).score(X, y) - 0.03


@pytest.mark.parametrize("stated", [{0: 1.0}, {0: 0.5, 2: 0.5}, [80, 20], [1, 0], [0.2, 0.3, 0.5], [np.nan, 1]])
def test_bad_class_shares_are_refused(stated):
    with pytest.raises(ValueError, match="class_shares"):
        LLPClassifier(class_shares=stated).fit(*table(50))


def test_constant_columns_are_ignored_or_refused():
    X, y = table(300)
    model = LLPClassifier().fit(np.column_stack([X, np.full(300, 0.3)]).astype(np.float32), y)
    assert model.coef_[0, -1] == 0
    with pytest.raises(ValueError, match="constant"):
        LLPClassifier().fit(np.ones((300, 4)), y)


def test_ranges_alone_teach_the_classes():
    (X, y), test = table(3000), table(3000, seed=1)
    exact = grouped(y, 50)
    lower = (exact.proportions[:, 1] > 0.5) * 0.5
    model = LLPClassifier().fit(X, Bags(exact.membership, lower, upper=lower + 0.5))
    assert model.score(*test) > LogisticRegression().fit(X, y).score(*test) - 0.04


def test_units_of_a_table_have_no_effect():
    X, y = table(1500)
    bags, raw = grouped(y, 30), X * np.geomspace(1e-4, 1e6, 12) + np.linspace(0, 2000, 12)
    expected = LLPClassifier().fit(X, bags).predict_proba(X)
    np.testing.assert_allclose(LLPClassifier().fit(raw, bags).predict_proba(raw), expected, atol=5e-3)


class Shards(Data):
    """Rows cut into blocks, across their bags."""

    def __init__(self, blocks):
        self.blocks, self.n_rows = blocks, sum(len(block.rows) for block in blocks)
        self.n_features, self.n_bags = blocks[0].X.shape[1], blocks[0].members.n_bags

    def total(self, function, *args, merge=np.add):
        parts = [function(block, *args) for block in self.blocks]
        if isinstance(parts[0], tuple):
            return tuple(merge.reduce(column) for column in zip(*parts, strict=True))
        return merge.reduce(parts)

    def map(self, function, *args):
        return Shards([function(block, *args) for block in self.blocks])


@pytest.fixture(
    scope="module",
    params=[(texts, (0.6, 0.4), 4), (texts, (0.5, 0.3, 0.2), 40), (tfidf, (0.6, 0.4), 24), (table, (0.6, 0.4), 40)],
    ids=["small bags", "three classes", "tf-idf", "table"],
)
def fitted(request):
    make, shares, size = request.param
    X, y = make(1200, shares)
    bags = grouped(y, size, noise=0.3 * (size > 4))
    return X, bags, LLPClassifier().fit(X, bags)


def test_blocks_have_no_effect(fitted):
    X, bags, model = fitted
    blocks = [Block.build(X[part], bags.membership[part], True) for part in np.split(np.arange(1200), [100, 777])]
    data = Shards(blocks)
    data.cache["columns"] = describe_columns(data, ())[0]
    assert_same(LLPClassifier().fit_prepared(data, bags), model, X)


def test_order_has_no_effect(fitted):
    X, bags, model = fitted
    rows, columns, order = (np.random.default_rng(0).permutation(n) for n in (*X.shape, bags.n_bags))
    shuffled = Bags(bags.membership[rows][:, order], bags.proportions[order, ::-1])
    found = LLPClassifier().fit(X[rows][:, columns], shuffled).predict_proba(X[:, columns])
    np.testing.assert_allclose(found[:, ::-1], model.predict_proba(X), atol=5e-3)


def test_weights_count_bags(fitted):
    X, bags, _ = fitted
    weights = np.arange(bags.n_bags) % 3
    copies = np.repeat(np.arange(bags.n_bags), weights)
    repeated = Bags(bags.membership[:, copies], bags.proportions[copies])
    assert_same(LLPClassifier().fit(X, bags.replace(weights=weights)), LLPClassifier().fit(X, repeated), X)


def test_rounding_in_a_fold_of_one_bag_is_no_direction():
    for seed in range(20, 30):
        rng = np.random.default_rng(seed)
        X, bags = rng.normal(size=(300, 10)), Bags(np.eye(2)[rng.integers(2, size=300)], rng.random(2))
        assert abs(LLPClassifier().fit(X, bags).coef_).max() < 100
