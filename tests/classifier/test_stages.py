"""Each step of the default model against its formula."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from llpfast import Bags
from llpfast.core.data import prepare
from llpfast.core.groups import Group
from llpfast.models.default import constants
from llpfast.models.default import spectrum as spectra
from llpfast.models.default.calibration import believed_covariance, match_covariance, reconcile, scale_doubt, tempering
from llpfast.models.default.candidates import Candidates
from llpfast.models.default.clusters import find_clusters
from llpfast.models.default.columns import describe_columns
from llpfast.models.default.dispersion import measure_dispersion
from llpfast.models.default.evidence import weigh_evidence
from llpfast.models.default.modes import two_modes
from llpfast.models.default.posteriors import soft_labels
from llpfast.models.default.prevalence import estimate_prevalence
from llpfast.models.default.refinement import prior_deviations
from llpfast.models.default.scores import Model, leave_out
from llpfast.models.default.spectrum import find_spectrum
from llpfast.models.default.stacking import Mix, nonnegative_ridge, stack
from llpfast.models.default.targets import find_targets


class Study:
    """The first steps, on rows in bags of `size` in their order."""

    def __init__(self, X, y=None, size=50, groups=(), shares=None):
        keys = np.arange(X.shape[0]) // size
        y = np.random.default_rng(0).random(len(keys)) if y is None else y
        self.bags = Bags.from_groups(
            keys, dict(enumerate(y.reshape(-1, size).mean(axis=1) if shares is None else shares))
        )
        self.data = prepare(X, self.bags.membership, True)
        self.columns = describe_columns(self.data, groups)[0]
        self.targets = find_targets(self.data, self.bags, self.columns)
        self.overdispersion, self.weights = measure_dispersion(self.data, self.columns, self.targets)
        self.spectrum = find_spectrum(self.data, self.columns, self.overdispersion, 0, None)
        self.projected = self.spectrum.project(self.data, self.targets.index)
        self.evidence = weigh_evidence(self.projected, self.spectrum, self.targets, np.arange(self.bags.n_bags))

    def score(self, weights):
        return Model(np.reshape(weights, (-1, 1)).astype(float)).score(self.data, self.columns.mean)


def clustered(n_rows=10_000, gap=0.7, size=50, spread=0.0):
    """Twenty columns that each lean toward the class; `spread` makes the bags' true shares differ."""
    rng = np.random.default_rng(0)
    y = rng.random(n_rows) < expit(logit(0.3) + rng.normal(0, spread, n_rows // size).repeat(size))
    return rng.normal(size=(n_rows, 20)) + gap * y[:, None], y


def test_groups_get_equal_say_and_measurements_lose_their_unit():
    rng = np.random.default_rng(0)
    X = np.hstack([rng.normal([2000, 0], [3, 1e-4], (500, 2)), rng.random((500, 3)) < [0.5, 0.1, 0.02]])
    plain = Study(X).columns
    assert plain.groups.tolist() == [1, 1, 0, 0, 0]
    assert_allclose(plain.variance[:2], 0.5**0.5)
    assert_allclose(plain.variance[2:], X[:, 2:].var(axis=0) / np.linalg.norm(X[:, 2:].var(axis=0)))
    given = Study(X[:, 2:], groups=(Group("categories", 0, 2), Group("curves", 2, 3))).columns
    assert given.variance[2] == pytest.approx(constants.DERIVED_PRIOR)


def test_overdispersion_is_the_variance_of_bag_means_over_what_sampling_allows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3)) + np.outer(rng.normal(size=40).repeat(50), [0, 0.3, 2])
    expected = 50 * X.reshape(40, 50, 3).mean(axis=1).var(axis=0) / X.var(axis=0)
    assert_allclose(Study(X).overdispersion, np.maximum(expected, 1), rtol=1e-4)


def test_a_group_that_ignores_the_shares_gets_little_weight():
    X, y = clustered(size=10)
    X[:, 10:] = np.random.default_rng(1).normal(size=(len(X), 10))
    weights = Study(X, y, 10, (Group("real", 0, 10), Group("junk", 10, 20))).weights
    assert weights[0] == 1 and weights[1] < 0.05


def test_leading_components_of_wide_data_are_the_exact_ones():
    rng = np.random.default_rng(0)
    rates = expit(rng.normal(size=(1500, 5)) @ rng.normal(0, 0.6, (5, 600)) - 3)
    X = (rng.random(rates.shape) < rates).astype(float)
    spectrum = Study(sparse.csr_array(X)).spectrum
    eigenvalues, vectors = np.linalg.eigh(np.cov((X * spectrum.scale).T, bias=True))
    assert_allclose(spectrum.eigenvalues[:20], eigenvalues[:-21:-1], rtol=1e-3)
    assert_allclose(np.abs(np.sum(spectrum.vectors[:, :5] * vectors[:, :-6:-1], axis=0)), 1, atol=1e-3)


def test_terms_that_name_bags_are_damped_and_measurements_are_not():
    rng = np.random.default_rng(0)
    X = np.hstack([rng.random((2000, 2)) < 0.02, rng.normal(size=(2000, 2))])
    columns, overdispersion = Study(X).columns, np.array([1.0, 49, 1, 49])
    factors, terms = spectra.damping(columns, overdispersion) ** 2, columns.variance[:2]
    assert factors[0] / factors[1] == pytest.approx(7 ** (1 - 1 / np.average([1, 49], weights=terms)))
    assert np.linalg.norm(factors[:2] * terms) == pytest.approx(1)
    assert_allclose(factors[2:], 1)


def test_a_sample_of_the_rows_gives_the_same_leading_components(monkeypatch):
    monkeypatch.setattr(spectra, "MAX_POINTS", 2000)
    rng = np.random.default_rng(0)
    rates = expit(rng.normal(size=(5000, 2)) * [2, 1] @ rng.normal(0, 0.5, (2, 500)) - 3)
    study = Study(X := sparse.csr_array(rng.random(rates.shape) < rates, dtype=float))
    sample, order = spectra.sample_rows(X, study.columns, None), study.data.for_solver(False)[1]
    assert len(sample.block.rows) == pytest.approx(2000, rel=0.1)
    found = find_spectrum(sample, study.columns.reordered(order), study.overdispersion, 0, None, order)
    first = np.eye(160)[:, :1]
    assert abs(np.corrcoef(order.expand(found.weights(first)).T, study.spectrum.weights(first).T)[0, 1]) > 0.98


def test_evidence_finds_the_noise_and_what_a_bag_is_worth():
    X, y = clustered(20_000, spread=0.5)
    noise = np.random.default_rng(1).normal(0, 0.1, 400)
    study = Study(X, y, shares=np.clip(y.reshape(-1, 50).mean(axis=1) + noise, 0, 1))
    assert study.evidence.noise[0] ** 0.5 == pytest.approx(0.1, rel=0.15)
    assert_allclose(study.evidence.information(study.targets), 1 / (1 / 50 + 0.01 / 0.21), rtol=0.25)


def test_term_candidates_are_covariances_and_offsets_leave_a_row_out():
    X, y = clustered(1000)
    study = Study(X, y)
    runs = np.ones((1, 20), bool)
    candidates = Candidates(study.data, study.projected, study.spectrum, study.targets, study.evidence, runs)
    (directions, residuals), gains = candidates(0), candidates.gains[:, 0]
    covariance = np.cov(study.bags.means(X).T, study.bags.proportions[:, 1], bias=True)[-1, :-1]
    assert_allclose(directions[:, -2, 0], gains * covariance, rtol=1e-3)
    by_row = study.bags.membership @ residuals[:, 0]
    without_first = X[0] @ (gains * (X[1:].T @ by_row[1:]))
    offset = leave_out(study.data, gains, residuals).block.offset[0, 0]
    assert X[0] @ directions[:, -2, 0] + offset == pytest.approx(without_first, rel=1e-3)


def test_clusters_are_found_from_a_poor_start():
    X, y = clustered(gap=1.0)
    study = Study(X, y)
    start = np.append(0.3, np.full(19, 0.25))[None, :, None]
    found = study.spectrum.weights(find_clusters(study.projected, start, np.array([0.3]))[0])[:, 0]
    assert abs(np.corrcoef(X @ found, X.sum(axis=1))[0, 1]) > 0.995


def test_the_mix_leaves_out_what_does_not_predict():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(500, 3))
    mix = nonnegative_ridge(design, design @ [1, 0, -1] + rng.normal(size=500), np.eye(3))
    assert_allclose(mix, [1, 0, 0], atol=0.12)
    assert mix[2] == 0


@pytest.mark.parametrize("spread", [0, 1.0])
def test_held_out_bags_give_the_covariance_of_scores_with_classes(spread):
    X, y = clustered(20_000, gap=0.3, size=20, spread=spread)
    study = Study(X, y, 20)
    mix, _, model = stack(study.data, study.projected, study.spectrum, study.targets, study.evidence)
    assert mix.covariance == pytest.approx(np.cov(X @ model.weights[:, 0], y)[0, 1], rel=0.15)


def test_covariance_is_believed_as_far_as_it_is_more_than_chance():
    study, mix = Study(*clustered(1000)), Mix(np.ones(5), 0.3, 0.3, constants.LIKELY_T, 0.0, 0.0)
    found = [believed_covariance(replace(mix, t=t), study.targets, study.evidence) for t in (1, mix.t, 100)]
    assert_allclose(found, [0, 0.15, 0.3], atol=1e-3)


def test_the_scale_is_doubted_for_natural_bags_and_for_luck():
    study, mix = Study(*clustered(1000)), Mix(np.ones(5), 0.3, 0.3, 1e6, 0.0, between=0.25)
    assert replace(study.evidence, likeness=np.array([3 / 50])).naturalness(study.targets) == pytest.approx(0.75)
    assert scale_doubt(mix, natural=0.8) == pytest.approx(0.6)
    assert scale_doubt(replace(mix, t=2 * constants.CHANCE_T), natural=0) == pytest.approx(0.25)
    assert scale_doubt(replace(mix, t=0), natural=1) == 1


def test_tempering_levels_off_large_scales_only():
    assert tempering(5, doubt=0, n_outputs=1) == 1
    assert tempering(0.1, doubt=1, n_outputs=1) > 0.99
    assert 1e3 * tempering(1e3, doubt=0.25, n_outputs=1) == pytest.approx(2 * constants.DOUBTFUL_SPREAD, rel=1e-4)
    assert 1e3 * tempering(1e3, doubt=1, n_outputs=16) == pytest.approx(2 * constants.DOUBTFUL_SPREAD, rel=1e-4)


def test_matching_the_covariance_is_logistic_regression():
    X, y = clustered(gap=0.3)
    scores = X.sum(axis=1) - X.sum(axis=1).mean()
    found = match_covariance(Study(X, y).score(np.ones(20)), np.mean(scores * y), np.array([y.mean()]), 6)
    expected = LogisticRegression(C=1e9, tol=1e-8).fit(scores[:, None], y)
    assert_allclose([found[0], found[1][0]], [expected.coef_[0, 0], expected.intercept_[0]], rtol=0.01)


def test_bag_mates_show_the_prevalence_and_shares_are_moved_to_it():
    X, y = clustered(20_000, spread=1.0)
    biased = expit(logit(y.reshape(-1, 50).mean(axis=1).clip(0.01, 0.99)) + np.random.default_rng(1).normal(1, 1, 400))
    study = Study(X, y, shares=biased)
    found = estimate_prevalence(
        study.score(np.ones(20)), len(X), study.targets, study.evidence, biased.mean(keepdims=True)
    )
    assert abs(found[0] - y.mean()) < 0.03 < 0.15 < biased.mean() - y.mean()
    stated = study.targets.shares
    moved = reconcile(study.targets, study.evidence, np.array([-1.0]), means=stated / 2)
    assert_allclose(logit(moved.shares), logit(stated) - 1, atol=0.02)
    stretched = reconcile(study.targets, study.evidence, np.zeros(1), means=2 * stated)
    assert logit(stretched.shares).std() == pytest.approx(2 * logit(stated).std())


def test_bags_made_by_features_do_not_move_exact_shares():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 20)) + rng.normal(0, 0.12, (40, 20)).repeat(500, axis=0)
    X[:, :4] += rng.normal(0, 0.3, (40, 1)).repeat(500, axis=0)
    y = rng.random(20_000) < expit(0.6 * X[:, :4].sum(axis=1) - 2.5)
    study, stated = Study(X, y, 500), y.mean(keepdims=True)
    given = study.score(np.arange(20) < 4), len(X), study.targets, study.evidence, stated
    assert (
        abs(estimate_prevalence(*given, suspicion=1) - stated) < 0.01 < 0.04 < abs(estimate_prevalence(*given) - stated)
    )


def test_modes_are_found_only_where_many_columns_make_them():
    rng = np.random.default_rng(0)
    y, noise = rng.random(20_000) < 0.4, rng.normal(size=(20_000, 25))

    def modes(X):
        study = Study(X)
        return two_modes(study.score(np.ones(25)), study.spectrum)

    assert modes(noise + 0.6 * y[:, None]) == (1, pytest.approx(15 * 0.4 * 0.6, rel=0.03))
    assert modes(noise)[0] == modes(np.exp(noise))[0] == 0
    assert modes(noise + np.outer(y, np.eye(25)[0] * 15))[0] == 0


def test_posteriors_meet_exact_shares_and_the_prior_has_its_variance():
    X, y = clustered(1000)
    study = Study(X, y)
    labelled, ratios = soft_labels(study.score(np.full(20, 0.2)), study.spectrum, study.targets, np.zeros(20), 1, 0)
    assert_allclose(study.bags.means(labelled.block.soft_labels), study.bags.proportions, atol=2e-3)
    assert (ratios > 0).all()
    for separation, power in ((0, 1), (1, 1.5)):
        variances = prior_deviations(ratios, study.spectrum, separation)[:, 0] ** 2
        expected = ratios[:, 0] ** power / study.overdispersion * study.columns.scale**2
        assert_allclose(variances, expected * constants.RATIO_PRIOR / (X.var(axis=0) @ expected))
