import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from llpfast import BagLoss, Bags
from llpfast.core.data import prepare
from llpfast.loss.proportions import Proportions, Stated
from llpfast.models.objective import LinearObjective, Prior
from tests.twins import bag_loss, paper_objective, random_bags, random_matrix

ALPHA = 0.7


def build(X, bags, link, n_threads=None, all_rows=False, alpha=ALPHA, **options):
    data = prepare(X, bags.membership, all_rows, n_threads)
    loss = BagLoss(bags, multi_class="ova" if link == "ova" else "softmax")
    return LinearObjective(data, loss, alpha, n_threads=n_threads, **options)


def twin(objective, X, bags, x):
    model, C = objective.unpack(x), objective.n_outputs
    H = model.factors.shape[1] // C
    F, M = model.weights[:, C:].reshape(X.shape[1], C, H), model.factors.reshape(bags.n_bags, C, H)
    bias = model.bias if model.bias.size else np.zeros((bags.n_bags, C))
    loss = bag_loss(X, bags, model.weights[:, :C], model.intercept, bias, F, M, objective.loss.softmax)
    return loss + ALPHA / 2 * sum((part**2).sum() for part in (model.weights, bias, M))


def assert_slopes(function, x, gradient, parts, step=1e-6):
    """Central differences along a random direction within each group of parameters."""
    for part in parts:
        direction = np.zeros(len(x))
        direction[part] = np.random.default_rng(0).normal(size=len(x))[part]
        slope = (function(x + step * direction) - function(x - step * direction)) / (2 * step)
        assert gradient @ direction == pytest.approx(slope, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("link", ["binary", "softmax", "ova"])
@pytest.mark.parametrize(("bag_bias", "n_factors"), [(False, 0), (True, 0), (False, 2), (True, 3)])
@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("saturated", [False, True])
def test_value_and_gradient_match_the_twin(link, bag_bias, n_factors, overlap, saturated):
    rng = np.random.default_rng(0)
    X = random_matrix(rng, 1500, 30, kind="real")
    bags = random_bags(rng, 1500, 5, 2 if link == "binary" else 3, overlap, rng.uniform(0.5, 2, 5))
    objective = build(X, bags, link, all_rows=bag_bias, bag_bias=bag_bias, n_factors=n_factors)
    x = rng.normal(size=objective.size) / 2
    x[-1] += 2000 * saturated
    value, gradient = objective(x)
    assert value == pytest.approx(twin(objective, X, bags, x), rel=1e-12)
    cuts = [0, objective.n_weights, objective.n_penalised, objective.size]
    assert_slopes(lambda x: twin(objective, X, bags, x), x, gradient, map(slice, cuts, cuts[1:]))


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", ["giant", "ones", "uneven", "overlap"])
def test_gradient_matches_the_papers_equations(n_threads, dtype, shape):
    rng, n = np.random.default_rng(1), 20_000
    X = random_matrix(rng, n, 300).astype(dtype)
    if shape in ("giant", "ones"):
        membership = np.ones((n, 1)) if shape == "giant" else sparse.eye_array(n)
        bags = Bags(sparse.csr_array(membership), rng.random(membership.shape[1]))
    else:
        bags = random_bags(rng, n, 40, overlap=shape == "overlap")
    objective = build(X, bags, "binary", n_threads, bag_bias=True, n_factors=3, fit_intercept=False)

    def in_paper_order(x):
        model = objective.unpack(x)
        return np.concatenate(
            [p.ravel() for p in (model.weights[:, 0], model.bias, model.weights[:, 1:], model.factors)]
        )

    x = rng.normal(size=objective.size) / 4
    value, gradient = objective(x)
    expected = paper_objective(X, bags, ALPHA, True, 3)(in_paper_order(x))
    assert value == pytest.approx(expected[0], rel=1e-11)
    assert_allclose(in_paper_order(gradient), expected[1], rtol=1e-8, atol=1e-10)
    assert objective(x)[1].tobytes() == gradient.tobytes()


@pytest.mark.parametrize("score", [40.0, 800.0, 1e9])
def test_a_saturated_wrong_bag_still_pulls(score):
    bags = Bags(sparse.csr_array(np.kron(np.eye(2), np.ones((3, 1)))), [0.0, 1.0])
    value, gradient = build(np.ones((6, 1)), bags, "binary", alpha=0.0, fit_intercept=False)(np.array([score]))
    assert value == pytest.approx(score)
    assert gradient == pytest.approx([1.0])


@pytest.mark.parametrize("link", ["binary", "softmax", "ova"])
@pytest.mark.parametrize(("n_bags", "overlap"), [(3, False), (4000, False), (30, True), (2000, True)])
@pytest.mark.parametrize("saturated", [False, True])
def test_float32_agrees_with_float64(link, n_bags, overlap, saturated):
    rng = np.random.default_rng(3)
    X, bags = random_matrix(rng, 9000, 200), random_bags(rng, 9000, n_bags, 2 if link == "binary" else 5, overlap)
    objective = build(X, bags, link, all_rows=True, bag_bias=True, n_factors=3 * (link != "softmax"))
    x = rng.standard_normal(objective.size, np.float32) / 4
    x[-1] += 60 * saturated
    (value, gradient), (exact, slopes) = objective(x), objective(x.astype(np.float64))
    assert gradient.dtype == np.float32
    assert value == pytest.approx(exact, rel=1e-6)
    assert_allclose(gradient, slopes, atol=2e-5 * abs(slopes).max())


def test_overlapping_bags_past_the_short_sort_keys():
    n, rng = 2**18 + 5, np.random.default_rng(4)
    rows = np.append(np.arange(n), rng.permutation(n) // 2 * 2)
    bags = Bags(sparse.csr_array((np.ones(2 * n, bool), (rows, np.tile(np.arange(n), 2)))), rng.random(n))
    X, x = rng.normal(size=(n, 2)), np.array([0.5, -1.0])
    value, gradient = build(X, bags, "binary", fit_intercept=False)(x)
    expected = paper_objective(X, bags, ALPHA, False, 0)(np.append(x, np.zeros(n)))
    assert value == pytest.approx(expected[0], rel=1e-11)
    assert_allclose(gradient, expected[1][:2], rtol=1e-8)


def test_the_loss_is_exact_over_the_range_of_sums():
    for total in [*np.logspace(-300, 9, 200), *np.linspace(0.5, 2, 50)]:
        value, slopes = Proportions(Stated(np.ones((1, 1)), np.ones(1), np.ones(1)), np.ones(1), False, 1)(
            np.array([[total]]), None
        )
        assert (value, slopes[0, 0]) == pytest.approx((-np.log(total), -1 / total), rel=1e-15, abs=1e-17)


def test_solver_coordinates_leave_the_objective_alone():
    rng = np.random.default_rng(2)
    X, bags = rng.normal(3, 1, (200, 4)), random_bags(rng, 200, 6, 3)
    plain = build(X, bags, "softmax", bag_bias=True, n_factors=2)
    moved = build(X, bags, "softmax", bag_bias=True, n_factors=2, scale=rng.random(4), centre=rng.normal(size=4))
    x = rng.normal(size=plain.size)
    y = moved.pack(plain.unpack(x))
    assert moved(y)[0] == pytest.approx(plain(x)[0])
    assert_slopes(lambda y: moved(y)[0], y, moved(y)[1], [slice(None)])


@pytest.mark.parametrize("link", ["binary", "softmax"])
def test_a_prior_moves_the_penalty_to_its_own_coordinates(link):
    rng, width = np.random.default_rng(5), 1 if link == "binary" else 3
    X, bags = rng.normal(size=(60, 4)), random_bags(rng, 60, 6, max(width, 2))
    prior = Prior(rng.uniform(0.2, 1, (4, width)), rng.normal(size=(4, width)))
    objective = build(X, bags, link, alpha=1.0, prior=prior, centre=X.mean(axis=0))

    def expected(x):
        u, intercept = np.split(x.reshape(-1, width), [4])
        scores = (X - X.mean(axis=0)) @ (prior.mean + prior.deviations * u) + intercept
        return BagLoss(bags).loss_gradient(scores)[0] + np.vdot(u, u) / 2

    x = rng.normal(size=objective.size) / 3
    assert objective(x)[0] == pytest.approx(expected(x))
    assert_slopes(expected, x, objective(x)[1], [slice(4 * width), slice(-width, None)])
