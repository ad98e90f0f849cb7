"""SciPy's L-BFGS-B, for any smooth function of one vector."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import optimize

from llpfast.core.checks import check_parameter_count
from llpfast.core.kernels import kernels
from llpfast.core.progress import task
from llpfast.core.subspace import DIMENSION, MEMORY, Subspace, Workspace
from llpfast.core.threads import resolve_threads, serial_blas

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
# Up to here, SciPy's own work on the vectors costs less than keeping a subspace.
DIRECT_SIZE = 2_000
# An iteration that lowers the objective by a smaller share nears the noise of float32.
SINGLE_PROGRESS = 1e-7
# By item size, the share of the objective that rounding blurs.
NOISE = {4: 1e-8, 8: 1e-15}
# A direction is promising if its first trial should gain this many times the noise.
PROMISING = 1000


@dataclass(frozen=True)
class Iterate:
    x: np.ndarray
    value: float
    steepest: float  # the largest entry of the gradient
    n_iter: int


class _NotFinite(ValueError):
    pass


class _Stalled(Exception):
    """The line search is backing off to steps that gain less than rounding hides. SciPy would try 40 more."""


class _Run:
    """What SciPy calls. It accepts the point that it evaluated last, so only that one is remembered."""

    def __init__(
        self, objective: Objective, start: np.ndarray, tol: Any, n_iter: int, n_threads: int, workspace: Workspace
    ) -> None:
        self.objective, self.dtype, self.n_iter, self.n_threads = objective, start.dtype, n_iter, n_threads
        self.tol, self.loosest, self.first_iter = tol, np.max(tol), n_iter
        self.offset = 0.0  # what `widen` changed in the value, which SciPy must not see
        self.best: Iterate
        self.subspace = Subspace(start, n_threads, workspace) if len(start) > DIRECT_SIZE else None
        self.origin = np.zeros(DIMENSION) if self.subspace else start.astype(np.float64)
        self._evaluate(self.origin)
        self.accept()

    def __call__(self, coordinates: np.ndarray) -> tuple[float, np.ndarray]:
        if (coordinates != self.coordinates).any():
            self._check_gain(self.best_slope @ (self.best_coordinates - coordinates))
            self._evaluate(coordinates)
        return self.trial.value + self.offset, self.slope.copy()

    def _check_gain(self, gain: float) -> None:
        noise = NOISE[self.dtype.itemsize] * abs(self.best.value)
        self.gains.append(gain)
        # If a promising direction fails, the memory may be at fault, and SciPy recovers by clearing it.
        recoverable = self.gains[0] >= PROMISING * noise and self.best.n_iter > self.first_iter
        if gain < min(noise, self.gains[0]) and not recoverable:
            raise _Stalled

    def _evaluate(self, coordinates: np.ndarray) -> None:
        self.coordinates: np.ndarray = coordinates.copy()
        x = self.subspace.point(self.coordinates) if self.subspace else coordinates.astype(self.dtype)
        gradient = self._measure(x, self.n_iter)
        steepest = self.trial.steepest
        self.slope = self.subspace.coordinates(gradient, steepest) if self.subspace else gradient.astype(np.float64)

    def _measure(self, x: np.ndarray, n_iter: int) -> np.ndarray:
        value, gradient = self.objective(x)
        gradient = np.ascontiguousarray(gradient, self.dtype)
        steepest = kernels.largest(gradient, self.n_threads)
        # SciPy would report success.
        if not isfinite(value + steepest):
            raise _NotFinite(f"The objective is {value} and its gradient {steepest}. Rescale the weights.")
        self.trial = Iterate(x, float(value), steepest, n_iter)
        self.flat = steepest <= self.loosest and bool((abs(gradient) <= self.tol).all())
        return gradient

    def widen(self) -> None:
        """Go on in float64 from the last iterate. SciPy keeps its memory, and so its path."""
        self.dtype = np.dtype(np.float64)
        self._measure(self.best.x.astype(self.dtype), self.best.n_iter)
        self.offset, self.best = self.best.value - self.trial.value, self.trial
        if self.subspace:
            self.subspace.anchor = self.best.x

    def accept(self) -> None:
        self.best, self.best_coordinates, self.best_slope = self.trial, self.coordinates, self.slope
        self.gains: list[float] = []  # what the slope promises for each trial of this line search
        self.n_iter += 1
        if self.subspace:
            self.subspace.accept(self.coordinates, self.best.x, self.slope)


def minimize(
    objective: Objective,
    start: np.ndarray,
    max_iter: int,
    tol: float | np.ndarray = 0.0,
    callback: Callable[[Iterate], Any] | None = None,
    n_threads: int | None = None,
    workspace: Workspace | None = None,
) -> Iterate:
    """Minimise `objective(x) -> (value, gradient)`, and return the last iterate.

    Stops after `max_iter` iterations, once no entry of the gradient exceeds `tol`, where the line search can go no
    further, or when `callback`, which sees every iterate, returns True. `tol` may have a bound for each entry.

    From a float32 `start` the objective gets float32 points for as long as they make good progress, and then
    float64 ones, so the search ends as close to the optimum.
    """
    check_parameter_count(len(start))
    n_threads, lender = resolve_threads(n_threads, 6 * len(start)), workspace or Workspace()
    last, stopped = Iterate(start, np.nan, np.nan, 0), False

    def search(dtype: DTypeLike) -> None:
        nonlocal last

        def on_iterate(_: np.ndarray) -> None:
            nonlocal last, stopped
            run.accept()
            slow = last.value - run.best.value < SINGLE_PROGRESS * abs(last.value)
            if slow and run.dtype == np.float32 and run.best.n_iter < max_iter:
                run.widen()
            last = run.best
            step()
            stopped = bool(callback and callback(last))
            if stopped or run.flat:
                raise StopIteration

        run = _Run(objective, np.ascontiguousarray(last.x, dtype), tol, last.n_iter, n_threads, lender)
        last = run.best
        if max_iter > last.n_iter and not run.flat:
            # SciPy's gradient test is not rotation-invariant, so `on_iterate` makes it instead.
            options = {"maxiter": max_iter - last.n_iter, "maxfun": np.inf, "maxcor": MEMORY, "ftol": 0, "gtol": 0}
            with suppress(_Stalled):
                optimize.minimize(run, run.origin, jac=True, method="L-BFGS-B", callback=on_iterate, options=options)
        if run.subspace:
            lender.give_back(run.subspace.vectors)

    with serial_blas(), task("Minimising", max_iter) as step:
        if start.dtype == np.float32:
            with suppress(_NotFinite), np.errstate(over="ignore", invalid="ignore"):
                search(np.float32)
            # Where float32 failed before it was left behind, the search starts afresh.
            if stopped or 0 < last.n_iter == max_iter or last.x.dtype == np.float64:
                return last
        search(np.float64)
    return last
