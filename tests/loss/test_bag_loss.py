from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from scipy.special import expit, log_softmax, softmax

from llpfast import BagLoss, Bags
from llpfast.loss.link import match_shares, probabilities, probability_moments
from llpfast.loss.proportions import nearest_shares
from tests.twins import bag_loss, random_bags


def overlapping(rng, n_classes):
    membership = sparse.csr_array(rng.random((30, 8)) < np.linspace(0.1, 0.7, 8), dtype=float)
    counts = membership.T @ np.eye(n_classes)[rng.integers(n_classes, size=30)]
    return Bags(membership, counts / counts.sum(axis=1, keepdims=True), weights=rng.uniform(0.2, 1, 8))


def draw_scores(rng, n_rows, n_classes):
    return rng.normal(size=n_rows if n_classes == 2 else (n_rows, n_classes))


@pytest.mark.parametrize("n_classes", [2, 3, 7])
@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("scale", [1, 3000])
def test_the_default_is_equation_8(n_classes, overlap, scale):
    rng = np.random.default_rng(0)
    bags, scores = random_bags(rng, 1200, 30, n_classes, overlap, rng.random(30)), draw_scores(rng, 1200, n_classes)
    z, C = scale * scores.reshape(1200, -1), scores[0].size
    nothing = np.zeros(C), np.zeros((30, C)), np.zeros((C, C, 1)), np.zeros((30, C, 1))
    expected = bag_loss(z, bags, np.eye(C), *nothing, n_classes > 2)
    value, gradient = BagLoss(bags).loss_gradient(scale * scores)
    assert value == pytest.approx(expected)
    assert gradient.shape == scores.shape
    assert not gradient[bags.membership.sum(axis=1) == 0].any()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("size", [1, 3, 2000])
@pytest.mark.parametrize("layout", ["by bag", "shuffled", "with gaps", "overlapping"])
def test_rows_in_any_order_give_numpys_gradient_and_the_same_bits_on_any_threads(n_classes, size, layout):
    rng, n_rows = np.random.default_rng(3), 42_000
    owner = np.arange(n_rows) // size if layout == "by bag" else rng.permutation(n_rows) // size
    membership = sparse.csr_array((np.ones(n_rows), (np.arange(n_rows), owner)))
    if layout == "overlapping":
        membership = sparse.hstack([membership, membership[rng.permutation(n_rows)]], "csr")
    if layout == "with gaps":
        nothing = sparse.csr_array((9000, membership.shape[1]))
        membership = sparse.vstack([nothing, membership[:777], nothing, membership[777:], nothing], "csr")
    bags = Bags(membership, rng.dirichlet(np.ones(n_classes), membership.shape[1]))
    scores = draw_scores(rng, membership.shape[0], n_classes)
    given, p = scores.copy(), softmax(np.c_[0 * scores, scores] if n_classes == 2 else scores, axis=1)
    sums = membership.T @ p
    pulls = membership @ (-bags.proportions / sums) * p
    expected = (pulls - p * pulls.sum(axis=1, keepdims=True))[:, -scores[0].size :].reshape(scores.shape)
    (value, gradient), again = (BagLoss(bags, n_threads=n).loss_gradient(scores) for n in (1, 2))
    assert value == pytest.approx(-np.vdot(bags.proportions, np.log(sums / size)))
    assert_allclose(gradient, expected, atol=1e-13)
    assert value == again[0] and (gradient == again[1]).all() and (scores == given).all()
    assert_allclose(BagLoss(bags).loss_gradient(scores.astype(np.float32))[1], expected, atol=1e-6)


@pytest.mark.parametrize(("n_classes", "ranges", "counts", "soft"), list(product([2, 3], *[[False, True]] * 3)))
def test_gradient_matches_finite_differences(n_classes, ranges, counts, soft):
    rng = np.random.default_rng(1)
    bags = overlapping(rng, n_classes)
    if ranges:
        lower, upper = (np.clip(bags.proportions + side * (np.arange(8) % 2)[:, None], 0, 1) for side in (-0.05, 0.1))
        bags = Bags(bags.membership, lower, upper=upper)
    loss = BagLoss(bags, counts=counts, soft_labels=rng.random((30, n_classes)) if soft else None)
    scores = draw_scores(rng, 30, n_classes)
    expected = optimize.approx_fprime(scores.ravel(), lambda x: loss.loss_gradient(x.reshape(scores.shape))[0], 1e-6)
    value, gradient = loss.loss_gradient(scores)
    assert_allclose(gradient.ravel(), expected, atol=2e-5)
    single = loss.loss_gradient(scores.astype(np.float32))
    assert single[0] == pytest.approx(value, rel=1e-5) and single[1].dtype == np.float32
    assert_allclose(single[1], gradient, atol=1e-5)
    assert (loss.gradient_hessian(scores)[1] > 0).all()


def test_count_likelihood_is_the_sum_over_labellings():
    rng = np.random.default_rng(0)
    bags, scores = overlapping(rng, 2), rng.normal(size=30)
    bags, expected = bags.select(bags.sizes <= 12), 0
    assert bags.n_bags > 3
    for member, share, weight in zip(
        bags.membership.toarray().T > 0, bags.proportions[:, 1], bags.weights, strict=True
    ):
        own = expit(scores[member])
        labellings = np.array(list(product([False, True], repeat=len(own))))
        chances = np.where(labellings, own, 1 - own).prod(axis=1)
        expected -= weight * np.log(chances[labellings.sum(axis=1) == round(share * len(own))].sum())
    assert BagLoss(bags, counts=True).loss_gradient(scores)[0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_soft_labels_add_their_cross_entropy_however_wrong_the_scores(n_classes):
    rng = np.random.default_rng(2)
    bags, scores = random_bags(rng, 1000, 4, n_classes), draw_scores(rng, 1000, n_classes) * 400
    labels, logits = rng.random((1000, n_classes)), np.c_[0 * scores, scores] if n_classes == 2 else scores
    added = BagLoss(bags, soft_labels=labels).loss_gradient(scores)[0] - BagLoss(bags).loss_gradient(scores)[0]
    assert added == pytest.approx(-np.vdot(labels, log_softmax(logits, axis=1)))


def test_a_range_pulls_only_from_outside():
    loss = BagLoss(Bags(np.ones((4, 1)), [0.4], upper=[0.9]))
    signs = [np.sign(loss.loss_gradient(np.full(4, score))[1].round(12)[0]) for score in (-800, -1, 0, 2, 3)]
    assert signs == [-1, -1, 0, 0, 1]
    lower, upper = np.array([[0.1, 0.1, 0.1], [0.6, 0, 0]]), np.array([[0.6, 0.6, 0.6], [0.9, 0.4, 0.4]])
    assert_allclose(nearest_shares(np.tile([0.2, 0.2, 0.6], (2, 1)), lower, upper), [[0.2, 0.2, 0.6], [0.6, 0.1, 0.3]])


@pytest.mark.parametrize("scores", [np.zeros(5), np.zeros((4, 2)), np.array(list("abcd")), [0, 1, np.nan, 0]])
def test_bad_scores_are_refused(scores):
    with pytest.raises(ValueError, match="scores"):
        BagLoss([0, 1, 0, 1]).loss_gradient(scores)


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.999, 0.001], [0.7, 0.29, 0.01]])
@pytest.mark.parametrize("scale", [0, 1, 60])
def test_the_intercept_meets_the_shares(shares, scale):
    scores = scale * np.random.default_rng(0).normal(1, 1, (3000, len(shares) if len(shares) > 2 else 1))
    scores += match_shares(scores, np.array(shares))
    expected = softmax(np.c_[0 * scores, scores] if len(shares) == 2 else scores, axis=1)
    assert_allclose(probabilities(scores), expected, atol=1e-14)
    assert_allclose(expected.mean(axis=0), shares, atol=1e-5)


@pytest.mark.parametrize("n_outputs", [1, 3, 4, 11])
@pytest.mark.parametrize("n_rows", [0, 5, 40_001])
def test_the_moments_of_probabilities_are_numpys(n_outputs, n_rows):
    rng = np.random.default_rng(0)
    scores, intercept, weights = rng.normal(size=(n_rows, n_outputs)), rng.normal(size=n_outputs), rng.random(n_rows)
    p = softmax(np.c_[0 * scores, scores + intercept] if n_outputs == 1 else scores + intercept, axis=1)
    assert_allclose(probability_moments(scores, intercept), p.T @ p, rtol=1e-12)
    assert_allclose(probability_moments(scores, intercept, weights), p.T * weights @ p, rtol=1e-12)
    with pytest.raises(ValueError, match="a weight for each"):
        probability_moments(scores, intercept, np.ones(n_rows + 1))
