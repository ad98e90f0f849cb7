"""Each contender's percent right on a problem's test rows, and the CPU seconds of its fit."""

import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from bench.accuracy.problems import Problem
from llpfast import LLPClassifier, paper_model
from llpfast.models.tuning import tune

EM_ROUNDS = 10
# The paper tunes on a fifth of the test rows.
VALIDATION_STEP = 5


def _timed(fit: Callable[[], Any]) -> tuple[Any, float]:
    began = time.process_time()
    return fit(), time.process_time() - began


def percent(model: Any, X: Any, y: np.ndarray) -> float:
    return 100 * np.mean(model.predict(X).astype(str) == y)


def calibration_error(found: np.ndarray, right: np.ndarray) -> float:
    """The mean gap, in points, between confidence and accuracy over ten equally full bins."""
    bins = np.array_split(np.argsort(found), 10)
    return 100 * sum(abs(np.sum(found[rows] - right[rows])) for rows in bins) / len(found)


def ours(problem: Problem, **settings: Any) -> tuple[float, float, float]:
    """Also gives the calibration error."""
    model, seconds = _timed(lambda: LLPClassifier(**settings).fit(problem.train.X, problem.bags))
    found = model.predict_proba(problem.test.X)
    right = model.classes_[found.argmax(axis=1)].astype(str) == problem.test.y
    return 100 * right.mean(), seconds, calibration_error(found.max(axis=1), right)


def paper(problem: Problem, name: str, **settings: Any) -> tuple[float, float, Any]:
    """Tuned with labels, as the paper tunes. Also gives the model."""
    X, y = problem.test.paper_X, problem.test.y
    validation = X[::VALIDATION_STEP], y[::VALIDATION_STEP]
    tuned, seconds = _timed(
        lambda: tune(paper_model(name, **settings), problem.train.paper_X, problem.bags, validation)
    )
    return percent(tuned.model, X, y), seconds, tuned.model


def supervised(problem: Problem) -> tuple[float, float]:
    """Logistic regression on the true labels, with the better of two penalties."""
    train, results = problem.train[np.flatnonzero(problem.train.frame["label"].notna())], []
    for C in (1, 10):
        model, seconds = _timed(partial(LogisticRegression(C=C, max_iter=300).fit, train.X, train.y))
        results.append((percent(model, problem.test.X, problem.test.y), seconds))
    return max(results)


def llp_learn_em(problem: Problem, python: Path) -> tuple[float, float]:
    """It takes two classes and one bag per row, so a row in several bags is repeated."""
    rows, bags = problem.bags.membership.nonzero()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part, X in (("train", problem.train.X[rows]), ("test", problem.test.X)):
            sparse.save_npz(folder / part, sparse.csr_matrix(X), compressed=False)
        np.save(folder / "bags", bags)
        np.save(folder / "shares", problem.bags.proportions[:, 1])
        script = Path(__file__).with_name("llp_learn_em.py")
        subprocess.run([python, "-W", "ignore", script, folder, str(EM_ROUNDS)], check=True, stdout=subprocess.DEVNULL)
        with np.load(folder / "result.npz") as result:
            predicted, seconds = problem.bags.classes[result["positive"].astype(int)], float(result["seconds"])
    return 100 * np.mean(predicted.astype(str) == problem.test.y), seconds
