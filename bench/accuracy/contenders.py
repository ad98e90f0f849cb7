"""Each contender's accuracy, AUC and log loss on a problem's test rows."""

import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import lightgbm
import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from bench.accuracy.problems import Problem
from llpfast import LabelRegularization, paper_model

EM_ROUNDS = 10
STOPS = (3, 5, 7, 12, 20, 50)


class Figures(NamedTuple):
    accuracy: float  # percent
    auc: float  # percent: each class against the rest, averaged
    log_loss: float

    def __str__(self) -> str:
        return f"{self.accuracy:.1f} / {self.auc:.1f} / {self.log_loss:.3f}"


def figures(found: np.ndarray, classes: np.ndarray, y: np.ndarray) -> Figures:
    truth = y[:, None] == np.asarray(classes).astype(str)
    auc = np.mean([roc_auc_score(own, found[:, c]) for c, own in enumerate(truth.T) if own.any()])
    right = truth[np.arange(len(y)), found.argmax(axis=1)]
    return Figures(100 * right.mean(), 100 * auc, -np.log(np.maximum(found[truth], 1e-15)).mean())


def tested(model: Any, X: Any, problem: Problem) -> Figures:
    return figures(model.predict_proba(X), model.classes_, problem.test.y)


def _best(results: Iterable[Figures]) -> Figures:
    accuracy, auc, log_loss = zip(*results, strict=True)
    return Figures(max(accuracy), max(auc), min(log_loss))


def constant(problem: Problem) -> Figures:
    """The training rows' true class shares, for every row."""
    classes, counts = np.unique(problem.train.labelled().y, return_counts=True)
    return figures(np.tile(counts / counts.sum(), (len(problem.test.y), 1)), classes, problem.test.y)


def label_regularization(problem: Problem) -> Figures:
    """For each figure the best, on the test labels, of the paper's LR at six stops and `LabelRegularization()`."""
    results = [tested(LabelRegularization().fit(problem.plain[0], problem.bags), problem.plain[1], problem)]

    def test(model: LabelRegularization) -> None:
        if model.n_iter_ in STOPS:
            results.append(tested(model, problem.paper[1], problem))

    paper_model("LR", max_iter=max(STOPS)).fit(problem.paper[0], problem.bags, callback=test)
    return _best(results)


def supervised(problem: Problem) -> Figures:
    """With the true labels, the best of logistic regression at two penalties and, for tables, LightGBM."""
    (X, X_test), known = problem.plain, problem.train.frame["label"].notna().to_numpy()
    models = [LogisticRegression(C=C, max_iter=100, tol=1e-3 / C) for C in (1, 10)]
    models += [] if problem.train.is_text else [lightgbm.LGBMClassifier(verbose=-1)]
    return _best(tested(model.fit(X[known], problem.train.labelled().y), X_test, problem) for model in models)


def llp_learn_em(problem: Problem, python: Path) -> Figures:
    """It takes two classes and one bag per row, so a row in several bags is repeated."""
    rows, bags = problem.bags.membership.nonzero()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part, X in (("train", problem.plain[0][rows]), ("test", problem.plain[1])):
            sparse.save_npz(folder / part, sparse.csr_matrix(X), compressed=False)
        np.save(folder / "bags", bags)
        np.save(folder / "shares", problem.bags.proportions[:, 1])
        script = Path(__file__).with_name("llp_learn_em.py")
        subprocess.run([python, "-W", "ignore", script, folder, str(EM_ROUNDS)], check=True, stdout=subprocess.DEVNULL)
        return figures(np.load(folder / "probabilities.npy"), problem.bags.classes, problem.test.y)
