import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from llpfast.core.solver import DIRECT_SIZE, minimize

SIZE = 3 * DIRECT_SIZE


def quadratic(curvature):
    return lambda x: (curvature @ (x - 1) ** 2 / 2, curvature * (x - 1))


@pytest.mark.parametrize("n_iter", [1, 8, 70])
def test_the_subspace_takes_scipys_steps(n_iter):
    objective = quadratic(np.linspace(0.001, 1, SIZE))
    options = {"maxiter": n_iter, "ftol": 0, "gtol": 0}
    expected = optimize.minimize(objective, np.zeros(SIZE), jac=True, method="L-BFGS-B", options=options)
    found = minimize(objective, np.zeros(SIZE), n_iter)
    assert found.n_iter == n_iter
    assert_allclose(found.x, expected.x, atol=1e-5)


@pytest.mark.parametrize("size", [10, SIZE])
@pytest.mark.parametrize("scale", [1e-3, 1.0, 1e40])
def test_gradients_of_low_rank_converge(size, scale):
    curvature = scale * np.resize([1, 1e-2, 1e-5], size)
    assert_allclose(minimize(quadratic(curvature), np.zeros(size), 200).x, 1, atol=1e-7)


def test_a_curved_valley_converges():
    def objective(x):
        a, b = x[::2], x[1::2]
        gradient = np.column_stack([-400 * a * (b - a**2) - 2 * (1 - a), 200 * (b - a**2)])
        return np.sum(100 * (b - a**2) ** 2 + (1 - a) ** 2), gradient.ravel()

    found = minimize(objective, np.random.default_rng(0).normal(-1, 0.1, SIZE), 2000, tol=1e-7)
    assert found.steepest <= 1e-7
    assert_allclose(found.x, 1, atol=1e-5)


def test_the_callback_sees_each_iterate_and_can_stop():
    seen = []
    last = minimize(quadratic(np.arange(1.0, 50)), np.zeros(49), 30, callback=lambda i: seen.append(i) or i.n_iter == 4)
    assert [iterate.n_iter for iterate in seen] == [1, 2, 3, 4]
    assert last is seen[-1]


@pytest.mark.parametrize("size", [50, SIZE])
def test_a_float32_start_ends_in_float64_at_the_optimum(size):
    exact, dtypes, seen = quadratic(np.linspace(0.1, 1, size)), [], []

    def objective(x):
        dtypes.append(x.dtype)
        return exact(x + x.dtype.type(0.1))

    found = minimize(objective, np.zeros(size, np.float32), 100, 1e-11, seen.append)
    assert dtypes[:5] == [np.float32] * 5
    assert [iterate.n_iter for iterate in seen] == list(range(1, found.n_iter + 1))
    assert_allclose(found.x, 0.9, rtol=0, atol=1e-10)


def test_going_on_in_float64_keeps_scipys_steps():
    exact = quadratic(np.linspace(0.001, 1, SIZE))

    def objective(x):
        value, gradient = exact(x)
        return value + 1e7, gradient  # so that progress looks slow long before the optimum

    options = {"maxiter": 25, "ftol": 0, "gtol": 0}
    expected = optimize.minimize(objective, np.zeros(SIZE), jac=True, method="L-BFGS-B", options=options)
    found = minimize(objective, np.zeros(SIZE, np.float32), 25)
    assert found.x.dtype == np.float64
    assert_allclose(found.x, expected.x, atol=1e-4)


def test_no_evaluations_are_spent_on_rounding_noise():
    exact, rng, calls = quadratic(np.linspace(0.5, 1, 50)), np.random.default_rng(0), []

    def objective(x):
        calls.append(x)
        value, gradient = exact(x)
        return 1 + value + 1e-15 * rng.random(), gradient

    found = minimize(objective, np.zeros(50), 100)
    assert_allclose(found.x, 1, atol=1e-6)
    assert len(calls) < found.n_iter + 6


def test_what_overflows_float32_is_left_to_float64():
    assert_allclose(minimize(quadratic(np.full(10, 1e40)), np.zeros(10, np.float32), 20).x, 1)


def test_each_entry_may_have_its_own_tolerance():
    objective, tol = quadratic(np.linspace(0.01, 1, 50)), np.append(1e-9, np.ones(49))
    assert abs(objective(minimize(objective, np.zeros(50), 200, tol).x)[1][0]) <= 1e-9


def test_an_infinite_loss_is_no_success():
    with pytest.raises(ValueError, match="objective is inf"):
        minimize(lambda x: (np.inf, x), np.ones(3), 5)
