"""Predictions for rows and bags that the model was not trained on."""

import copy
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
from scipy import sparse

from llpfast.bags import BagKFold, Bags, WithinBagKFold, assign_folds
from llpfast.core.data import Data
from llpfast.core.folds import hold_out
from llpfast.core.progress import track
from llpfast.core.sweeps import sharing_sweeps
from llpfast.evaluation.agreement import correlation, group_means
from llpfast.evaluation.calibration import score_sd, scores_of
from llpfast.models.base import BagClassifier, score_width, why_unlearnable
from llpfast.models.default.classifier import NoSignalWarning

Progress = Callable[[Iterable[int]], Iterable[int]]
_MOST_SAMPLED_SCORES = 400_000
_REFITS = 39


@dataclass(frozen=True)
class Folds:
    """No fold trains on its own rows or bags. The bags have weights above 0."""

    of_row: np.ndarray  # -1 for a row in no bag
    of_bag: np.ndarray | None  # None if every bag is split between the folds
    tested: sparse.csr_array  # the memberships that count toward a bag's held-out mean
    home: np.ndarray  # each row's own bag, among those tested

    @property
    def count(self) -> int:
        return int(self.of_row.max()) + 1

    def weights_without(self, fold: int, bags: Bags) -> np.ndarray:
        """The bags' weights, with zeros for those that are held out or have no row left."""
        kept = bags.membership.T @ (self.of_row != fold) > 0
        return bags.weights * (kept if self.of_bag is None else kept & (self.of_bag != fold))

    def hidden_by_weights(self, fold: int, bags: Bags) -> bool:
        """Whether no training bag loses a row, so that weights of 0 are enough to hide the fold."""
        return not (bags.membership @ self.weights_without(fold, bags))[self.of_row == fold].any()


def plan_folds(bags: Bags, cv: BagKFold | WithinBagKFold, rng: np.random.Generator) -> Folds:
    """Give each row one fold.

    Where bags overlap, testing on every row of the held-out bags could leave none to train on, and training
    on them would leak. So a row follows one of its bags, most likely the smallest.
    """
    rows, columns = bags.membership.nonzero()
    draws = rng.exponential(size=len(rows)) * bags.sizes[columns]
    least = np.full(len(bags), np.inf)
    np.minimum.at(least, rows, draws)
    home, won = np.full(len(bags), -1), draws == least[rows]
    home[rows[won]] = columns[won]
    if isinstance(cv, WithinBagKFold):
        of_row = np.full(len(bags), -1)
        for fold, (_, test) in enumerate(cv.split(home, bags)):
            of_row[test] = fold
        return Folds(of_row, None, bags.membership, home)
    of_bag = assign_folds(bags, cv.n_splits, cv.shuffle, cv.random_state)
    of_row = np.where(home < 0, -1, of_bag[home])
    same = of_row[rows] == of_bag[columns]
    tested = sparse.csr_array((np.ones(same.sum()), (rows[same], columns[same])), bags.membership.shape)
    return Folds(of_row, of_bag, tested, home)


class Fitter:
    """Fits a classifier to all bags, and copies of it to folds. Both return probabilities for every row."""

    def __init__(self, classifier: Any, X: Any, bags: Bags, fit_params: dict[str, Any]) -> None:
        self.classifier, self.X, self.bags, self.fit_params = classifier, X, bags, fit_params
        shares_data = isinstance(classifier, BagClassifier) and not fit_params
        self.data = classifier.prepare(X, bags)[0] if shares_data else None
        self.blank = copy.deepcopy(classifier)

    def full(self) -> np.ndarray:
        if self.data is None:
            self.classifier.fit(self.X, self.bags, **self.fit_params)
        else:
            self.classifier.fit_prepared(self.data, self.bags).measure(self.data, self.bags)
        return self.classifier.predict_proba(self.X)

    def without(self, folds: Folds, bags: Bags, data: Data | None, fold: int) -> np.ndarray:
        model = copy.deepcopy(self.blank)
        weights = folds.weights_without(fold, bags)
        if why_unlearnable(bags.replace(weights=weights)):  # as swapped proportions can be
            return np.full((len(bags), len(bags.classes)), 1 / len(bags.classes))
        if data is not None and folds.hidden_by_weights(fold, bags):
            fit = model.fit_fold if bags is self.bags else model.fit_prepared
            return fit(data, bags.replace(weights=weights)).predict_proba(self.X)
        trained, leaving = weights > 0, folds.of_row == fold
        membership = sparse.diags_array(1.0 - leaving) @ bags.membership @ sparse.diags_array(1.0 * trained)
        # Held-out labels stay, with weight 0: that tells a model of rationales whose annotations to leave out.
        hidden = bags.is_label & ~trained
        membership = membership + bags.membership @ sparse.diags_array(1.0 * hidden)
        kept = np.flatnonzero(trained | hidden)
        rest = bags.select(kept).replace(membership=membership[:, kept], weights=weights[kept])
        with warnings.catch_warnings(action="ignore", category=NoSignalWarning):
            return model.fit(self.X, rest, **self.fit_params).predict_proba(self.X)


@dataclass(frozen=True)
class HeldOut:
    sizes: np.ndarray  # how many of each bag's rows were tested
    predicted: np.ndarray  # their mean probabilities
    deviations: np.ndarray  # the same, less what each fold's model predicts for the source as a whole
    scores: np.ndarray  # of a sample of the rows, on the scale of the full model
    homes: np.ndarray  # the bag of each of those


def predict_held_out(
    fitter: Fitter, folds: Folds, full: np.ndarray, rng: np.random.Generator, progress: Progress
) -> HeldOut:
    """Cross-validate. `full` holds the probabilities from the model that was trained on everything."""
    bags = fitter.bags
    bagged = np.flatnonzero(folds.home >= 0)
    sample = rng.choice(bagged, min(len(bagged), max(_MOST_SAMPLED_SCORES // full.shape[1], 5000)), False)

    def sampled_scores(probabilities: np.ndarray) -> np.ndarray:
        # NumPy reduces a few long columns many times faster than many short rows.
        return scores_of(np.asfortranarray(probabilities.take(sample, axis=0)))

    target = sampled_scores(full)
    scores, (sums, baselines) = np.empty_like(target), np.zeros((2, *bags.proportions.shape))
    n_shared = folds.count if all(folds.hidden_by_weights(fold, bags) for fold in range(folds.count)) else 1
    width = score_width(fitter.classifier, bags)
    fit_without = sharing_sweeps(fitter.data, partial(fitter.without, folds, bags), n_shared, width)
    fits = hold_out(folds.of_row, fit_without, "Testing on held-out bags")
    for _, (own, probabilities) in zip_longest(progress(range(len(np.unique(folds.of_row[bagged])))), fits):
        tested = folds.tested[own]
        sums += tested.T @ probabilities[own]
        overall = group_means(bags.means(probabilities), bags.sources, bags.sizes * bags.weights)
        baselines += tested.sum(axis=0)[:, None] * overall
        seen = sampled_scores(probabilities)
        scale = score_sd(target) / max(score_sd(seen), 1e-9)
        np.copyto(scores, (seen - seen.mean(axis=0)) * scale + target.mean(axis=0), where=own[sample, None])
    sizes = folds.tested.sum(axis=0)
    divisor = np.maximum(sizes, 1)[:, None]
    return HeldOut(sizes, sums / divisor, (sums - baselines) / divisor, scores, folds.home[sample])


def refit_test(fitter: Fitter, folds: Folds, rng: np.random.Generator) -> tuple[float, np.ndarray]:
    """Return the correlation on the first fold within bags, and the same after refits on swapped proportions.

    A model that merely recognises the bags fits any proportions, which only refitting can show. It stops
    at the fourth tie or defeat, when no further result could be significant (Besag and Clifford, 1991).
    """
    bags, own = fitter.bags, folds.of_row == 0
    tested = bags.membership[own]
    sizes = tested.sum(axis=0)
    weights = np.maximum(bags.weights * sizes, 1e-12)

    def agreement(stated: np.ndarray) -> float:
        probabilities = fitter.without(folds, bags.replace(proportions=stated), fitter.data, 0)
        means = tested.T @ probabilities[own] / np.maximum(sizes, 1)[:, None]
        a, b = (values - group_means(values, bags.sources, weights) for values in (stated, means))
        return correlation(a, b, weights)

    observed, null = agreement(bags.proportions), []
    by_source = np.argsort(bags.sources, kind="stable")
    for _ in track(range(_REFITS), "Refitting on swapped proportions"):
        swapped = np.empty_like(bags.proportions)
        swapped[by_source] = bags.proportions[np.argsort(bags.sources + rng.random(bags.n_bags))]
        null.append(agreement(swapped))
        if np.count_nonzero(np.array(null) >= observed - 1e-9) == 4:
            break
    return observed, np.array(null)
