"""SciPy's L-BFGS-B, for any smooth function of one vector."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from llpfast.core.checks import check_parameter_count
from llpfast.core.kernels import kernels
from llpfast.core.subspace import DIMENSION, MEMORY, Subspace
from llpfast.core.threads import resolve_threads, serial_blas

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
# Up to here, SciPy's own work on the vectors costs less than keeping a subspace.
DIRECT_SIZE = 2_000


@dataclass(frozen=True)
class Iterate:
    x: np.ndarray
    value: float
    steepest: float  # the largest entry of the gradient
    n_iter: int


# Checkpoints set this to a function of (objective, settings, solve), which may know the result of `solve()` already.
shortcut: ContextVar[Callable[[Objective, Any, Callable[[], Iterate]], Iterate] | None] = ContextVar(
    "shortcut", default=None
)


class _Run:
    """What SciPy calls. It accepts the point that it evaluated last, so only that one is remembered."""

    def __init__(self, objective: Objective, start: np.ndarray, n_threads: int) -> None:
        self.objective, self.n_threads, self.n_iter = objective, n_threads, 0
        self.subspace = Subspace(start, n_threads) if len(start) > DIRECT_SIZE else None
        self.origin = np.zeros(DIMENSION) if self.subspace else start
        self._evaluate(self.origin)
        self.accept()

    def __call__(self, coordinates: np.ndarray) -> tuple[float, np.ndarray]:
        if not np.array_equal(coordinates, self.coordinates):
            self._evaluate(coordinates)
        return self.trial.value, self.slope.copy()

    def _evaluate(self, coordinates: np.ndarray) -> None:
        self.coordinates: np.ndarray = coordinates.copy()
        x = self.subspace.point(self.coordinates) if self.subspace else self.coordinates
        value, gradient = self.objective(x)
        gradient = np.ascontiguousarray(gradient, np.float64)
        steepest = kernels.largest(gradient, self.n_threads)
        # SciPy would report success.
        if not np.isfinite(value + steepest):
            raise ValueError(f"The objective is {value} and its gradient {steepest}. Rescale the features or weights.")
        self.trial = Iterate(x, float(value), steepest, self.n_iter)
        self.slope = self.subspace.coordinates(gradient, steepest) if self.subspace else gradient

    def accept(self) -> None:
        self.best = self.trial
        self.n_iter += 1
        if self.subspace:
            self.subspace.accept(self.coordinates, self.best.x, self.slope)


def minimize(
    objective: Objective,
    start: np.ndarray,
    max_iter: int,
    tol: float = 0.0,
    callback: Callable[[Iterate], Any] | None = None,
    n_threads: int | None = None,
) -> Iterate:
    """Minimise `objective(x) -> (value, gradient)`, and return the last iterate.

    Stops after `max_iter` iterations, once no entry of the gradient exceeds `tol`, where the line search can go no
    further, or when `callback`, which sees every iterate, returns True.
    """
    check_parameter_count(len(start))
    solve = partial(_solve, objective, start, max_iter, tol, callback, n_threads)
    known = shortcut.get()
    return known(objective, (start, max_iter, tol), solve) if known and not callback else solve()


def _solve(
    objective: Objective,
    start: np.ndarray,
    max_iter: int,
    tol: float,
    callback: Callable[[Iterate], Any] | None,
    n_threads: int | None,
) -> Iterate:
    def on_iterate(_: np.ndarray) -> None:
        run.accept()
        if (callback and callback(run.best)) or run.best.steepest <= tol:
            raise StopIteration

    with serial_blas():
        run = _Run(objective, np.ascontiguousarray(start, np.float64), resolve_threads(n_threads, 2 * len(start)))
        if max_iter > 0 and run.best.steepest > tol:
            # SciPy's gradient test is not rotation-invariant, so `on_iterate` makes it instead.
            options = {"maxiter": max_iter, "maxfun": np.inf, "maxcor": MEMORY, "ftol": 0, "gtol": 0}
            optimize.minimize(run, run.origin, jac=True, method="L-BFGS-B", callback=on_iterate, options=options)
    if run.subspace:
        run.subspace.release()
    return run.best
