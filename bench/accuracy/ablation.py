"""LLPClassifier with one step switched off at a time, corpus by corpus."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np

from bench.accuracy.contenders import tested
from bench.accuracy.problems import Problem
from llpfast import AutoFeatures, LLPClassifier
from llpfast.loss import counts
from llpfast.models.default import (
    calibration,
    candidates,
    classifier,
    constants,
    dispersion,
    evidence,
    posteriors,
    spectrum,
    stacking,
)


def _without_noise(*args: Any) -> evidence.Evidence:
    found = evidence.weigh_evidence(*args)
    return replace(found, noise=0 * found.noise)


def _without_overdispersion(*args: Any) -> tuple[np.ndarray, np.ndarray]:
    overdispersion, weights = dispersion.measure_dispersion(*args)
    return np.ones_like(overdispersion), weights


# For each step, the names to replace.
SWITCHES: dict[str, list[tuple[Any, str, Any]]] = {
    "group weights": [(constants, "GROUP_T", 1e9)],
    "overdispersion": [(classifier, "measure_dispersion", _without_overdispersion)],
    "damping": [(spectrum, "damping", lambda columns, overdispersion: np.ones_like(overdispersion))],
    "noise": [(classifier, "weigh_evidence", _without_noise)],
    "clusters": [(candidates, "find_clusters", lambda points, starts, shares: starts)],
    "separation": [(module, "ramp", lambda *args: 0.0) for module in (calibration, stacking)],
    "prevalence": [(module, "estimate_prevalence", lambda *args: args[4]) for module in (candidates, calibration)],
    "tempering": [(constants, "DOUBTFUL_SPREAD", 1e9)],
    "refinement": [(classifier, "refine", lambda *args: args[2].model)],
    "ratio prior": [(posteriors, "log_count_ratios", lambda columns, mass, sums: np.ones_like(sums))],
    "count likelihood": [(counts, "MAX_SIZE", 0)],
}


def ablation_rows(problems: Iterable[Problem]) -> Iterator[list[str]]:
    """What each step adds, as a mean over corpora, and the least that it adds with any one corpus left out."""
    gains = defaultdict(list)
    for problem in problems:
        (X, X_test), results = problem.matrices(AutoFeatures()), []
        for switches in [[], *SWITCHES.values()]:
            with ExitStack() as patches:
                for switch in switches:
                    patches.enter_context(patch.object(*switch))
                results.append(tested(LLPClassifier().fit(X, problem.bags), X_test, problem))
        gains[problem.corpus].append((results[0] - np.array(results[1:])) * [1, 1, -1])
    by_corpus = np.array([np.mean(own, axis=0) for own in gains.values()])
    least = (by_corpus.sum(axis=0) - by_corpus.max(axis=0)) / max(len(by_corpus) - 1, 1)
    for name, means, lows in zip(SWITCHES, by_corpus.mean(axis=0), least, strict=True):
        yield [name, *(f"{a:+.{n}f} ({b:+.{n}f})" for a, b, n in zip(means, lows, (2, 2, 3), strict=True))]
