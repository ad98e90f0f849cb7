import json

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from llpfast import Bags, LabelRegularization, estimate_share, validate


def draw(counts, rng):
    """Rows of unit variance, 1.5 higher in their class's feature: log likelihood ratios are 1.5 X."""
    y = np.repeat(np.arange(len(counts)), counts)
    return 1.5 * np.eye(len(counts))[y] + rng.normal(size=(len(y), len(counts))), y


def bagged(rng, n_classes=2, n_bags=60):
    counts = rng.multinomial(60, rng.dirichlet(np.arange(n_classes) + 2.0, n_bags))
    X = np.vstack([draw(own, rng)[0] for own in counts])
    return X, Bags(sparse.csr_array(np.eye(n_bags).repeat(60, axis=0)), counts / 60)


class Oracle:
    """The true posterior, with its logits multiplied by `sharpness` and then shifted."""

    is_calibrated = True

    def __init__(self, prior, sharpness=1.0, shift=0.0):
        self.classes_, self.class_prior_ = np.arange(len(prior)), np.array(prior)
        self.sharpness, self.shift = sharpness, shift

    def predict_proba(self, X):
        return softmax(1.5 * self.sharpness * X + np.log(self.class_prior_) + self.shift, axis=1)


@pytest.mark.parametrize("counts", [(500, 4500), (4000, 1000), (0, 5000), (3500, 500, 1000, 0)])
def test_a_calibrated_model_needs_nothing_else(counts):
    prior = np.arange(1, len(counts) + 1)
    estimate = estimate_share(Oracle(prior / prior.sum()), draw(counts, np.random.default_rng(0))[0])
    truth = np.array(counts) / 5000
    np.testing.assert_allclose(estimate.shares, truth, atol=0.025)
    assert ((estimate.lower <= truth) & (truth <= estimate.upper)).all()
    assert estimate.shares.sum() == pytest.approx(1)
    assert "calibrated" in json.loads(json.dumps(estimate.to_dict()))["assumes"]


@pytest.mark.parametrize(("sharpness", "shift"), [(1, 0), (0.4, np.array([0, 0.5]))])
def test_intervals_from_fifty_labels_cover(sharpness, shift):
    rng, model, covered, widths = np.random.default_rng(0), Oracle([0.5, 0.5], sharpness, shift), [], []
    for count in np.tile([50, 150, 250, 350, 450], 16):
        estimate = estimate_share(model, draw((500 - count, count), rng)[0], draw((30, 20), rng))
        covered.append(estimate.lower[1] <= count / 500 <= estimate.upper[1])
        widths.append(estimate.upper[1] - estimate.lower[1])
    assert np.mean(covered) >= 0.85
    assert np.mean(widths) < 0.45


def test_many_labels_overrule_a_reversed_model():
    rng = np.random.default_rng(0)
    estimate = estimate_share(Oracle([0.5, 0.5], -1), draw((800, 3200), rng)[0], draw((2000, 2000), rng))
    assert estimate.shares[1] == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("counts", [(2700, 300), (300, 300, 2400)])
@pytest.mark.parametrize("way", ["fit", "validate", "bags"])
def test_a_timid_model_beats_its_mean_probability(way, counts):
    rng = np.random.default_rng(0)
    X, bags = bagged(rng, len(counts))
    model = LabelRegularization(alpha=30)
    model = validate(model, X, bags).model if way == "validate" else model.fit(X, bags)
    audience, truth = draw(counts, rng)[0], np.array(counts) / 3000
    estimate = estimate_share(model, audience, bagged(rng, len(counts)) if way == "bags" else None)
    naive = np.abs(model.predict_proba(audience).mean(axis=0) - truth).max()
    assert np.abs(estimate.shares - truth).max() < (naive / 3 if way == "fit" else 0.07)
    assert ("held-out bags" in estimate.assumes) == (way != "fit")


def test_a_refit_drops_the_stored_calibration():
    rng = np.random.default_rng(0)
    X, bags = bagged(rng)
    model = validate(LabelRegularization(), X, bags).model.fit(*bagged(rng))
    assert "held-out" not in estimate_share(model, X).assumes


@pytest.mark.parametrize(("sharpness", "counts"), [(0, (100, 900)), (1, (0, 1))])
def test_no_information_gives_a_wide_interval(sharpness, counts):
    estimate = estimate_share(Oracle([0.7, 0.3], sharpness), draw(counts, np.random.default_rng(0))[0])
    assert estimate.upper[1] - estimate.lower[1] > 0.6


def test_any_classifier_works_with_labels():
    rng = np.random.default_rng(0)
    model, audience = LogisticRegression().fit(*draw((900, 100), rng)), draw((600, 1400), rng)[0]
    X, y = draw((200, 200), rng)
    assert estimate_share(model, audience, (X, y.astype(str))).shares[1] == pytest.approx(0.7, abs=0.05)
    with pytest.raises(ValueError, match="Pass calibration"):
        estimate_share(model, audience)


@pytest.mark.parametrize(
    ("labels", "level", "message"),
    [
        ([0, 0, 0], 0.9, "one class"),
        ([0, 1, 2], 0.9, r"classes \[2\]"),
        ([0, 1], 0.9, "3 rows"),
        ([0, 1, 1], 90, "level"),
    ],
)
def test_bad_input(labels, level, message):
    with pytest.raises(ValueError, match=message):
        estimate_share(Oracle([0.5, 0.5]), np.ones((3, 2)), (np.ones((3, 2)), labels), level=level)
