import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from llpfast import LabelRegularization, RationaleClassifier, estimate_share, evaluate, load, save, share_table
from llpfast.datasets import simulate_population
from llpfast.models.fingerprint import was_trained_on


class Sigmoid:
    classes_ = np.array(["no", "yes"])

    def __init__(self, slope=1.0):
        self.slope = slope

    def predict_proba(self, X):
        return expit(self.slope * X[:, :1] * [-1, 1])


def people(n, rng, centre=0.0):
    """Rows for which `Sigmoid()` is calibrated, and 80% right."""
    X = rng.normal(centre, 2.3, (n, 1))
    return X, np.where(rng.random(n) < expit(X[:, 0]), "yes", "no")


def test_figures_are_scikit_learns():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=400)
    X, groups = np.eye(3)[y] + rng.normal(size=(400, 3)).round(), rng.choice(["a", "b"], 400)
    model = LogisticRegression().fit(X, y)
    table = evaluate(model, X, y.astype(str), groups).set_index(["group", "metric"])["value"]
    for name, own in {"(all)": slice(None), "b": groups == "b"}.items():
        p = model.predict_proba(X[own])
        expected = [model.score(X[own], y[own]), roc_auc_score(y[own], p, multi_class="ovr"), log_loss(y[own], p)]
        np.testing.assert_allclose(table[name][["accuracy", "auc", "log_loss"]], expected)


def test_intervals_on_labels_cover():
    rng, model = np.random.default_rng(0), Sigmoid(2)
    truth = evaluate(model, *people(50_000, rng))["value"]
    tables = [evaluate(model, *people(100, rng)) for _ in range(100)]
    covered = np.mean([(own["lower"] <= truth) & (truth <= own["upper"]) for own in tables], axis=0)
    assert covered.min() >= 0.8
    assert truth.iloc[-1] > 0.06 > 0.02 > evaluate(Sigmoid(), *people(50_000, rng))["value"].iloc[-1]


def test_missing_unknown_and_one_sided_labels():
    X = np.array([[1.0], [-1], [2]])
    table = evaluate(Sigmoid(), X, ["YES", "", None]).set_index("metric")
    assert table.loc["accuracy", ["value", "rows"]].tolist() == [1, 1] and np.isnan(table.loc["auc", "value"])
    with pytest.raises(ValueError, match="'maybe'"):
        evaluate(Sigmoid(), X, ["yes", "no", "maybe"])


@pytest.mark.parametrize(("slope", "centre", "widest"), [(1, 0, 0.14), (0, 0, 0.163), (-9, 0, 0.15), (3, -6, 0.09)])
def test_a_random_sample_gives_valid_intervals_whatever_the_model(slope, centre, widest):
    rng, covered, widths = np.random.default_rng(0), [], []
    X, y = people(3000, rng, centre)
    for _ in range(200):
        rows = rng.choice(3000, 100, replace=False)
        estimate = estimate_share(Sigmoid(slope), X, sample=(rows, y[rows]))
        covered.append(estimate.lower[1] <= np.mean(y == "yes") <= estimate.upper[1])
        widths.append(estimate.upper[1] - estimate.lower[1])
    assert np.mean(covered) >= 0.86
    assert np.mean(widths) <= widest


def test_a_sample_may_be_rows_positions_or_a_mask():
    X, y = people(500, np.random.default_rng(0))
    forms = X[:60], np.arange(60), list(range(60)), np.arange(500) < 60
    found = [estimate_share(Sigmoid(), X, sample=(rows, y[:60])).upper for rows in forms]
    np.testing.assert_allclose(found, [found[0]] * 4)
    frame = pd.DataFrame(X, np.arange(500)[::-1])
    model, index = make_pipeline(FunctionTransformer(np.asarray), Sigmoid()), frame.index[:60]
    labels = pd.Series(y[:60], index)
    for sample in [(index, y[:60]), (index, labels.sort_index()), (index.tolist(), labels), (range(60), labels)]:
        np.testing.assert_allclose(estimate_share(model, frame, sample=sample).upper, found[0])
    census = estimate_share(Sigmoid(), X, sample=(X, y))
    assert census.lower[1] == census.upper[1] == np.mean(y == "yes")
    table = share_table(Sigmoid(), X, np.arange(500) >= 100, sample=(np.arange(60), y[:60]))
    assert table["basis"].tolist() == ["60 labels"] * 2 + ["0 labels"] * 2
    assert table[["lower", "upper"]].iloc[-1].tolist() == [0, 1]
    with pytest.raises(ValueError, match="from 0 to 499"):
        estimate_share(Sigmoid(), X, sample=([500], ["no"]))


@pytest.mark.parametrize("n_labels", [8, 200])
def test_training_labels_are_refused(n_labels, tmp_path):
    X, y = people(600, np.random.default_rng(0))
    X = np.c_[X, np.random.default_rng(1).normal(size=600)]
    save(LabelRegularization().fit(X, pd.Series(y).where(np.arange(600) < n_labels)), tmp_path / "m.llp")
    model = load(tmp_path / "m.llp")
    for rows in [np.arange(n_labels)[::-1]] + [np.arange(50, 120), np.arange(100, 300)] * (n_labels > 100):
        with pytest.raises(ValueError, match="trained on these labels"):
            evaluate(model, X[rows], y[rows])
        with pytest.raises(ValueError, match="trained on these labels"):
            estimate_share(model, X, (X[rows], y[rows]))
        with pytest.raises(ValueError, match="trained on these labels"):
            estimate_share(model, X, sample=(rows, y[rows]))
    assert evaluate(model, X[200:], y[200:])["rows"].eq(400).all()
    # No single row can be recognised, and many strangers agree with the sketch.
    stored = model.reference_["labels"]
    assert not any(was_trained_on(stored, np.array([number << 16])) for number in range(2 * n_labels))


def test_training_texts_are_refused_but_not_rows_that_repeat_by_nature():
    world = simulate_population()
    model = RationaleClassifier().fit(world.posts[:60], world.labels[:60])
    with pytest.raises(ValueError, match="trained on these labels"):
        evaluate(model, world.posts[:60], world.labels[:60])
    rng = np.random.default_rng(0)
    X, y = 1.0 * (rng.random((4000, 8)) < 0.5), rng.integers(2, size=4000)
    assert len(evaluate(LabelRegularization().fit(X[:2000], y[:2000]), X[2000:], y[2000:]))
