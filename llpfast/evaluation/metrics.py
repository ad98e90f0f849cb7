"""A model's scores on labelled rows."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from llpfast.evaluation.pipelines import classifier_of
from llpfast.evaluation.rows import refuse_training_labels, score_rows
from llpfast.evaluation.sampling import wilson
from llpfast.evaluation.subgroups import check_level, label_codes, split_rows

OVERALL = "(all)"
_ROWS_PER_BIN, _MOST_BINS = 40, 10
Figure = tuple[Any, Any, Any]  # a value, and the ends of its interval


def evaluate(model: Any, X: Any, labels: Any, by: Any = None, *, level: float = 0.9) -> pd.DataFrame:
    """Score a model on labelled rows that it was not trained on, overall and by subgroup.

    The intervals take the rows to be independent draws: give each person one row.

    Parameters
    ----------
    model : fitted classifier or Pipeline
    X : as for ``model.predict_proba``
    labels : sequence of shape (n_rows,)
        Rows whose label is missing are left out.
    by : sequence of shape (n_rows,), or the name of a column of `X`, optional
    level : float
        The intervals' coverage.

    Returns
    -------
    DataFrame
        For each ``group``, starting with "(all)", and each ``metric``: its ``value``, its interval from ``lower`` to
        ``upper``, and the number of labelled ``rows``. The metrics are ``accuracy``; ``majority``, the accuracy of
        guessing the group's largest class; ``auc``, each class against the rest, averaged, and NaN for a group of one
        class; ``log_loss``; and ``calibration_error``, the mean gap between probabilities and observed shares.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from llpfast import AutoFeatures, LLPClassifier, evaluate
    >>> from llpfast.datasets import simulate_population
    >>> people, others = simulate_population(), simulate_population(200, random_state=1)
    >>> model = make_pipeline(AutoFeatures(), LLPClassifier()).fit(people.posts, people.bags)
    >>> scores = evaluate(model, others.posts, others.labels).set_index("metric")
    >>> print(scores.loc["accuracy", "lower"] > scores.loc["majority", "upper"])
    True
    """
    check_level(level)
    codes = label_codes(X, labels, classifier_of(model).classes_)
    labelled = np.flatnonzero(codes >= 0)
    parts = [(OVERALL, labelled)]
    if by is not None:
        groups, names = split_rows(X, by)
        parts += [(names[code], rows.to_numpy()) for code, rows in pd.Series(labelled).groupby(groups[labelled])]
    scored = score_rows(model, X)
    refuse_training_labels(model, scored, labelled)
    records = [
        (name, metric, *map(float, figure), len(rows))
        for name, rows in parts
        for metric, figure in _figures(scored.probabilities[rows], codes[rows], level).items()
    ]
    return pd.DataFrame(records, columns=["group", "metric", "value", "lower", "upper", "rows"])


def _figures(probabilities: np.ndarray, labels: np.ndarray, level: float) -> dict[str, Figure]:
    n, z = len(labels), ndtri(0.5 + level / 2)
    accuracy, majority = np.mean(probabilities.argmax(axis=1) == labels), np.bincount(labels).max() / n
    return {
        "accuracy": (accuracy, *wilson(accuracy, n, level)),
        "majority": (majority, *wilson(majority, n, level)),
        "auc": _auc(probabilities, labels, level),
        "log_loss": _log_loss(probabilities, labels, z),
        "calibration_error": _calibration_error(probabilities, labels, z),
    }


def _auc(probabilities: np.ndarray, labels: np.ndarray, level: float) -> Figure:
    """Mann and Whitney's statistic, with DeLong's variance turned into a number of rows for Wilson's interval."""
    classes, counts = np.unique(labels, return_counts=True)
    if len(classes) < 2:
        return np.nan, np.nan, np.nan
    aucs, influence = [], np.zeros(len(labels))
    for code in classes:
        own, ranks = labels == code, rankdata(probabilities[:, code])
        # The share of the other side that each row is rightly ordered against.
        wins = (ranks[own] - rankdata(ranks[own])) / (~own).sum()
        losses = 1 - (ranks[~own] - rankdata(ranks[~own])) / own.sum()
        aucs.append(wins.mean())
        influence[own] += (wins - aucs[-1]) / len(wins)
        influence[~own] += (losses - aucs[-1]) / len(losses)
    auc, variance = np.mean(aucs), influence @ influence / len(classes) ** 2
    # With few rows of a class the variance is itself unsure, and can be 0: it is given one row's worth more.
    least = 1 / (1 / counts).sum() * len(classes) ** 2 / 4
    n_effective = (auc * (1 - auc) + 0.25 / least) / (variance + 0.125 / least**2)
    return auc, *wilson(auc, n_effective, level)


def _log_loss(probabilities: np.ndarray, labels: np.ndarray, z: float) -> Figure:
    """A few confident mistakes make most of it, so its interval is taken on the log scale."""
    losses = -np.log(probabilities[np.arange(len(labels)), labels].clip(1e-15, 1))
    mean = max(losses.mean(), 1e-15)
    factor = np.exp(z * np.sqrt(losses.var() / mean**2 / len(losses) + 4 / len(losses) ** 2))
    return losses.mean(), mean / factor, mean * factor


def _calibration_error(probabilities: np.ndarray, labels: np.ndarray, z: float) -> Figure:
    """Half the sum over classes of the mean |observed - predicted| share, in bins of equal counts.

    Chance alone makes it positive, and the interval's lower end takes that part off.
    """
    n, figures = len(labels), np.zeros(3)
    n_bins = int(np.clip(n // _ROWS_PER_BIN, 1, _MOST_BINS))
    for code, p in enumerate(probabilities.T):
        bins = ((rankdata(p, "min") - 1) * n_bins // n).astype(np.intp)
        errors = (labels == code) - p
        value = np.abs(np.bincount(bins, errors)).sum() / n
        deviations = np.sqrt(np.maximum(np.bincount(bins, errors**2), np.bincount(bins, p * (1 - p)))) / n
        reach, chance = z * np.linalg.norm(deviations), np.sqrt(2 / np.pi) * deviations.sum()
        figures += value, value - max(reach, chance + reach * np.sqrt(1 - 2 / np.pi)), value + reach
    value, lower, upper = (figures / 2).clip(0, 1)
    return value, lower, upper
