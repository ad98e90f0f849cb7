from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.special import expit

from llpfast import Bags
from llpfast.core.data import prepare
from llpfast.models.default.counts import CountLoss, log_products
from llpfast.models.default.link import Model, probabilities
from llpfast.models.default.modes import two_modes
from llpfast.models.default.refinement import JointObjective
from llpfast.models.default.spectrum import find_spectrum
from llpfast.models.default.targets import find_targets


def prepared(X, bags):
    data = prepare(X, bags.membership, all_rows=True)
    spectrum = find_spectrum(data, 0)
    return data, spectrum, find_targets(data, bags, spectrum)


def overlapping(rng, n_classes):
    membership = sparse.csr_array(rng.random((30, 8)) < np.linspace(0.1, 0.7, 8), dtype=float)
    counts = membership.T @ np.eye(n_classes)[rng.integers(n_classes, size=30)]
    return Bags(membership, counts / counts.sum(axis=1, keepdims=True), weights=rng.uniform(0.2, 1, 8))


def test_count_likelihood_is_the_sum_over_labellings():
    rng = np.random.default_rng(0)
    data, _, targets = prepared(rng.normal(size=(30, 3)), overlapping(rng, 2))
    loss, members, found = CountLoss(targets, targets.counted), data.block.members, rng.uniform(0.1, 0.9, 30)
    assert 3 < loss.chosen.sum() < 8
    expected = 0
    for bag, share, weight in zip(loss.index, targets.shares[loss.chosen, 0], loss.weights, strict=True):
        own = found[members.membership[:, [bag]].nonzero()[0]]
        labellings = np.array(list(product([False, True], repeat=len(own))))
        chances = np.where(labellings, own, 1 - own).prod(axis=1)
        expected -= weight * np.log(chances[labellings.sum(axis=1) == round(share * len(own))].sum())
    assert loss(log_products(data.block, found, loss.roots, loss.index))[0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("ranges", [False, True])
def test_gradient_matches_finite_differences(n_classes, ranges):
    rng = np.random.default_rng(1)
    bags = overlapping(rng, n_classes)
    if ranges:
        lower, upper = (np.clip(bags.proportions + side, 0, 1) for side in (-0.05, 0.1))
        bags = Bags(bags.membership, lower, upper=upper)
    data, spectrum, targets = prepared(rng.normal(size=(30, 4)), bags)
    width = targets.shares.shape[1]
    posteriors = probabilities(rng.normal(size=(30, width)))
    objective = JointObjective(
        data.map(lambda block: replace(block, attached=posteriors)),
        spectrum.mean,
        targets,
        rng.uniform(1, 5, 8),
        CountLoss(targets, targets.counted),
        0.3,
        Model(rng.normal(0, 0.3, (4, width)), rng.normal(size=width)),
        rng.uniform(0.2, 1, (4, width)),
        rng.normal(0, 0.3, (4, 2)),
        None,
    )
    x = rng.normal(0, 0.3, 7 * width)
    expected = optimize.approx_fprime(x, lambda x: objective(x)[0], 1e-6)
    np.testing.assert_allclose(objective(x)[1], expected, atol=2e-4, rtol=1e-4)


def test_nearest_shares_keep_to_their_ranges():
    lower, upper = np.array([[0.1, 0.1, 0.1], [0.6, 0, 0]]), np.array([[0.6, 0.6, 0.6], [0.9, 0.4, 0.4]])
    *_, targets = prepared(np.eye(4), Bags(sparse.csr_array(np.eye(2)[[0, 0, 1, 1]]), lower, upper=upper))
    nearest = targets.scatter(targets.nearest(np.tile([0.2, 0.2, 0.6], (2, 1))))
    np.testing.assert_allclose(nearest, [[0.2, 0.2, 0.6], [0.6, 0.1, 0.3]], atol=1e-9)


def test_leading_components_of_wide_data_are_the_exact_ones():
    rng = np.random.default_rng(0)
    rates = expit(rng.normal(size=(1500, 5)) @ rng.normal(0, 0.6, (5, 600)) - 3)
    X = (rng.random(rates.shape) < rates).astype(float)
    spectrum = find_spectrum(prepare(sparse.csr_array(X), sparse.csr_array(np.ones((1500, 1)))), 0)
    eigenvalues, vectors = np.linalg.eigh(np.cov(X.T, bias=True))
    np.testing.assert_allclose(spectrum.eigenvalues[:20], eigenvalues[:-21:-1], rtol=1e-3)
    np.testing.assert_allclose(np.abs(np.sum(spectrum.vectors[:, :5] * vectors[:, :-6:-1], axis=0)), 1, atol=1e-3)


def test_modes_are_found_only_where_many_columns_make_them():
    rng = np.random.default_rng(0)
    y, noise = rng.random(20_000) < 0.4, rng.normal(size=(20_000, 25))

    def modes(X):
        data = prepare(X, sparse.csr_array(np.ones((len(X), 1))))
        spectrum = find_spectrum(data, 0)
        return two_modes(Model(np.ones((25, 1)), np.zeros(1)).attach(data, spectrum.mean), spectrum)

    assert modes(noise + 0.6 * y[:, None]) == (1, pytest.approx(15 * 0.4 * 0.6, rel=0.03))
    assert modes(noise)[0] == modes(np.exp(noise))[0] == 0
    assert modes(noise + np.outer(y, np.eye(25)[0] * 15))[0] == 0
