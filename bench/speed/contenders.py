"""One call per implementation, each fitting the same model from the same start."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from bench.speed import numpy_rival
from bench.speed.cases import ALPHA, GAMMA, ITERATIONS, our_model
from llpfast import Bags
from llpfast.bags import assign_folds

RIVALS: dict[str, Any] = {"NumPy": numpy_rival}
if find_spec("torch"):
    from bench.speed import torch_rival

    RIVALS["PyTorch"] = torch_rival


def _factors(model: str, bags: Bags) -> np.ndarray | None:
    return our_model("LRBF")._random_factors(bags, 1) if "F" in model else None


def fits(model: str, X: Any, bags: Bags) -> dict[str, Callable[[], float]]:
    """Whole fits, which return the loss that they reach."""

    def ours(n_threads: int | None) -> float:
        fitted = our_model(model, n_threads).fit(X, bags)
        return getattr(fitted, "estimator_", fitted).loss_

    def theirs(rival: Any) -> float:
        settings = ALPHA, factors, ITERATIONS
        if model == "LRBFC":
            return numpy_rival.fit_corrected(rival.fit, X, bags, assign_folds(bags, 10), GAMMA, *settings)[1]
        return rival.fit(X, bags.membership, bags.proportions, *settings)[1]

    factors = _factors(model, bags)
    calls = {"llpfast": partial(ours, None), "one thread": partial(ours, 1)}
    return calls | {name: partial(theirs, rival) for name, rival in RIVALS.items()}


def evaluations(model: str, X: Any, bags: Bags) -> dict[str, Callable[[], Any]]:
    """One loss and gradient on prepared data."""
    estimator = our_model(model)
    ours = estimator._objective(*estimator.prepare(X, bags))
    calls = {"llpfast": partial(ours, estimator._start(ours, bags) + 0.01)}
    if "PyTorch" in RIVALS:
        theirs = RIVALS["PyTorch"].Objective(X, bags.membership, bags.proportions, ALPHA, _factors(model, bags))
        calls["PyTorch"] = partial(theirs, theirs.start + 0.01)
    return calls
