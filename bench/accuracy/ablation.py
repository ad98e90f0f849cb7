"""LLPClassifier with one step switched off at a time."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from bench.accuracy.contenders import percent
from bench.accuracy.problems import given_problem
from llpfast import LLPClassifier
from llpfast.loss import counts
from llpfast.models.default import calibration, candidates, classifier, evidence, refinement

TASKS = (
    "imdb-paper-sum-1-2",
    "imdb-random-512",
    "imdb-films",
    "congress-states",
    "newsgroups-random-32",
    "adult-random-128",
)


def _without_noise(*args: Any) -> evidence.Evidence:
    found = evidence.weigh_evidence(*args)
    return replace(found, noise=0 * found.noise)


def _switches() -> dict[str, list[tuple[Any, str, Any]]]:
    """For each step, the names to replace."""
    return {
        "nothing": [],
        "noise per source": [(classifier, "weigh_evidence", _without_noise)],
        "clusters": [(candidates, "find_clusters", lambda data, spectrum, starts, shares: starts)],
        "term covariances": [(candidates, "_term_gains", lambda data, *_: np.zeros((data.n_features, 0), np.float32))],
        "overdispersion": [(candidates, "_overdispersion", lambda data, *_: np.ones(data.n_features))],
        "plateaus": [(module, "estimate_prevalence", lambda *args: args[-1]) for module in (candidates, calibration)],
        "separation": [(calibration, "CONFIRMED", (1e9, 2e9))],
        "refinement": [(classifier, "refine", lambda *args: args[4])],
        "leaning prior": [(refinement, "RATIO_POWER", 0)],
        "further rounds": [
            (refinement, "ROWS_PER_COUNT", 0),
            (refinement, "TABLE", replace(refinement.TABLE, n_rounds=1)),
        ],
        "count likelihood": [(counts, "MAX_SIZE", 0)],
    }


def ablation_rows(folder: Path) -> Iterator[list[str]]:
    scores: dict[str, list[str]] = {name: [] for name in _switches()}
    for task in TASKS:
        problem, model = given_problem(folder, task), LLPClassifier()
        prepared = model.prepare(problem.train.X, problem.bags)
        for name, switches in _switches().items():
            with ExitStack() as patches:
                for switch in switches:
                    patches.enter_context(patch.object(*switch))
                scores[name].append(f"{percent(model.fit_prepared(*prepared), problem.test.X, problem.test.y):.1f}")
    return ([name, *row] for name, row in scores.items())
