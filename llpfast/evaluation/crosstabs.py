"""Class shares by subgroup of the training population: ecological inference."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit, ndtri

from llpfast.bags import Bags, align_rows, match_classes
from llpfast.bags.keys import examples
from llpfast.evaluation.agreement import estimate_noise
from llpfast.evaluation.calibration import BIAS_PER_NOISE
from llpfast.evaluation.ecological import Regression, Strata
from llpfast.evaluation.margins import count_bounds, exact_bags, rake
from llpfast.evaluation.pipelines import classifier_of
from llpfast.evaluation.subgroups import MAX_SUBGROUPS, check_level, count_rows, split_rows

_CONFIDENCE_BINS = 12
_SEPARATION_RANGE = 0.6, 0.75  # a model's own claim is believed within this


def crosstab(model: Any, X: Any, bags: Any, by: Any, level: float = 0.9, *, exact: bool | None = None) -> pd.DataFrame:
    """Estimate the class shares of each subgroup of the training rows.

    The model's probabilities are corrected by an ecological regression on the subgroups, and then scaled to agree
    with every bag whose proportions are exact.

    Parameters
    ----------
    model : fitted classifier or Pipeline
    X, bags : as in ``model.fit``
    by : sequence of shape (n_rows,), or the name of a column of `X`
        Each row's subgroup. The model need not have seen it.
    level : float
        The intervals' coverage.
    exact : bool, optional
        Whether the proportions were counted on these very rows, and not on a population that they are drawn from.
        By default, those of a source are if they are whole counts of its bags' rows.

    Returns
    -------
    DataFrame
        For each ``group`` and ``class``: the ``share`` of the group that is in the class, its interval from ``lower``
        to ``upper``, the hard bounds ``lower_bound`` and ``upper_bound``, and the group's number of ``rows``.
        Only exact proportions narrow the bounds from 0 and 1.

    References
    ----------
    Duncan and Davis, "An alternative to ecological correlation", 1953.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from llpfast import AutoFeatures, LLPClassifier, crosstab
    >>> from llpfast.datasets import simulate_population
    >>> people = simulate_population()
    >>> model = make_pipeline(AutoFeatures(), LLPClassifier()).fit(people.posts, people.bags)
    >>> by = ["busy" if len(posts) > 12 else "quiet" for posts in people.posts]
    >>> crosstab(model, people.posts, people.bags, by)
       group class  share  lower  upper  lower_bound  upper_bound  rows
    0   busy   cat  ...
    """
    check_level(level)
    bags, classes = align_rows(bags, X), classifier_of(model).classes_
    if len(bags) != count_rows(X):
        raise ValueError(f"X has {count_rows(X):,} rows, but the bags describe {len(bags):,}. Pass the training rows.")
    groups, names = split_rows(X, by)
    check_table_size(len(names), len(bags.classes))
    columns = match_classes(bags.classes, classes, one_to_one=True)
    if len(columns) != len(classes) or (columns < 0).any():
        raise ValueError(
            f"The bags have the classes {examples(bags.classes)}, but the model knows {examples(classes)}. "
            "Pass the bags that it was trained on."
        )
    if not bags.weights.all():
        bags = bags.select(bags.weights > 0)
    is_exact = exact_bags(bags) if exact is None else np.full(bags.n_bags, exact) | bags.is_label
    strata = _stratify(np.asarray(model.predict_proba(X))[:, columns], groups, bags)
    shares, deviations, dispersion = _estimate(strata, bags, is_exact)

    rows = np.bincount(groups)
    least, most = np.array(count_bounds(bags.select(is_exact), groups, len(names))) / rows[:, None]
    shares = shares.clip(least, most)
    lower, upper = _interval(shares, ndtri(0.5 + level / 2) * deviations, least, most)
    # If a group is tied to the class by more than its features show, the model sees only a part of its difference.
    # If bags differ by much that no feature shows, the model has credited some of that to the groups in them.
    separation, trust = strata.separation()
    differences = trust * ndtri(0.5 + level / 2) / ndtri(0.95) * (shares - rows @ shares / rows.sum())
    for factor in (1 / np.clip(separation, *_SEPARATION_RANGE), 1 / max(dispersion, 1)):
        other = (shares + (factor - 1) * differences).clip(least, most)
        lower, upper = np.minimum(lower, other), np.maximum(upper, other)
    figures = {"share": shares, "lower": lower, "upper": upper, "lower_bound": least, "upper_bound": most}
    return pd.DataFrame(
        {
            "group": names.repeat(len(columns)),
            "class": np.tile(classes, len(names)),
            **{name: values[:, np.argsort(columns)].ravel() for name, values in figures.items()},
            "rows": rows.repeat(len(columns)),
        }
    )


def check_table_size(n_groups: int, n_classes: int) -> None:
    if n_groups * (n_classes - 1) > MAX_SUBGROUPS:
        raise ValueError(
            f"A cross-table of {n_classes:,} classes may have {MAX_SUBGROUPS // (n_classes - 1):,} subgroups, and "
            f"there are {n_groups:,}. Put numbers into ranges, or merge the rare values."
        )


def _stratify(probabilities: np.ndarray, groups: np.ndarray, bags: Bags) -> Strata:
    """Merge rows of one group, set of bags, likeliest class and about one confidence."""
    likeliest = probabilities.argmax(axis=1)
    doubt = np.sqrt((1 - probabilities[np.arange(len(groups)), likeliest]).clip(0))
    kind = (groups * probabilities.shape[1] + likeliest) * _CONFIDENCE_BINS + (doubt * _CONFIDENCE_BINS).astype(int)
    # A sum of random numbers, one for each bag, identifies a set of bags.
    bag_set = pd.factorize(bags.membership @ np.random.default_rng(0).random(bags.n_bags))[0]
    codes = pd.factorize(bag_set * (kind.max() + 1) + kind)[0]
    sizes = np.bincount(codes).astype(float)
    member = np.empty(len(sizes), np.intp)
    member[codes] = np.arange(len(codes))
    means = np.column_stack([np.bincount(codes, column) / sizes for column in probabilities.T])
    return Strata(sizes, groups[member], means, sparse.csr_array(bags.membership[member], dtype=float))


def _estimate(strata: Strata, bags: Bags, exact: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the groups' shares, their standard deviations, and the regression's dispersion."""
    stated, sizes, n_classes = bags.proportions.copy(), bags.sizes[:, None], len(bags.classes)
    noise, probabilities = np.zeros(bags.n_bags), strata.probabilities

    def bag_means(values: np.ndarray) -> np.ndarray:
        return strata.membership.T @ (strata.sizes[:, None] * values) / sizes

    # The model has already weighed the overall shares of inexact sources: only their differences are used.
    for source in np.unique(bags.sources[~exact]):
        own = ~exact & (bags.sources == source)
        stated[own] += np.average((bag_means(probabilities) - stated)[own], axis=0, weights=bags.sizes[own])
    counts = stated * sizes
    # Their noise is measured twice, since at first it includes what the groups explain.
    for _ in range(1 if exact.all() else 2):
        if not exact.all():
            noise = estimate_noise(stated, bag_means(probabilities), bags.sizes, bags.sources, bags.weights).excess
        regression = Regression(strata, counts, ~exact * noise * bags.sizes**2 / (n_classes - 1))
        probabilities = regression.probabilities
    raked = rake(probabilities, strata.sizes, strata.membership[:, exact], counts[exact])
    rows = np.bincount(strata.groups, strata.sizes)[:, None]
    variances = regression.count_variances(exact) / rows**2
    if not exact.all():
        loose = strata.by_group(1.0 * (strata.membership @ exact == 0))[:, None] / rows
        variances += (BIAS_PER_NOISE * loose) ** 2 * np.average(noise[~exact], weights=bags.sizes[~exact]) / n_classes
    return strata.by_group(raked) / rows, np.sqrt(variances), regression.dispersion


def _interval(shares: np.ndarray, reach: np.ndarray, least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Return shares ± reach on the logit scale, within the hard bounds."""
    inner = shares.clip(1e-6, 1 - 1e-6)
    step = reach / (inner * (1 - inner))
    return expit(logit(inner) + np.array([-step, step])).clip([least, shares], [shares, most])
