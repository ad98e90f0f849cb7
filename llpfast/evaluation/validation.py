"""Judge a model without labels."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from llpfast.bags import BagKFold, Bags, WithinBagKFold, align_rows
from llpfast.bags.scoring import class_prior
from llpfast.evaluation.agreement import correlation, estimate_noise, group_means, permutation_test
from llpfast.evaluation.calibration import from_bags, is_calibrated
from llpfast.evaluation.folds import Fitter, HeldOut, Progress, plan_folds, predict_held_out, refit_test
from llpfast.evaluation.individuals import judge_individuals
from llpfast.evaluation.pipelines import Wrapped, calibratable, steps_of
from llpfast.evaluation.result import Validation
from llpfast.models.base import why_unlearnable

_FEWEST_BAGS_TO_HOLD_OUT = 8
_BIAS_SD_WITHOUT_SIGNAL = 0.3  # as wide as not knowing the share
_FEWEST_BAGS_TO_SWAP = 5  # four bags have 24 orders, and the reverse of the true one may fit as well


def validate(
    model: Any,
    X: Any,
    bags: Any,
    *,
    cv: int | BagKFold | WithinBagKFold | None = None,
    random_state: int | None = 0,
    progress: Progress | None = None,
    **fit_params: Any,
) -> Validation:
    """Fit a model, and test on held-out bags whether it has learnt anything. No labels are needed.

    Parameters
    ----------
    model : estimator or Pipeline
        Anything with ``fit(X, bags)`` and ``predict_proba``. It is cloned, and not changed.
        A pipeline's transformers are fitted once, on all rows.
    X : as for ``model.fit``
    bags : Bags
    cv : int, BagKFold or WithinBagKFold, optional
        A number of folds, 5 by default, holds out whole bags if there are at least 8, and otherwise a part
        of each bag.
    random_state : int or None
        Seeds the folds and the permutations.
    progress : callable, optional
        Wraps the loop over fits, as ``tqdm`` does. `show_progress` shows the steps within fits too.
    **fit_params
        Passed to the classifier's ``fit``.

    Returns
    -------
    Validation
        Its ``model`` is fitted on all the bags, and calibrated for `estimate_share`.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from llpfast import AutoFeatures, LLPClassifier, validate
    >>> from llpfast.datasets import simulate_population
    >>> people = simulate_population()
    >>> result = validate(make_pipeline(AutoFeatures(), LLPClassifier()), people.posts, people.bags)
    >>> result.status, result.individuals.status
    ('signal', 'unconfirmed')
    """
    bags, rng = align_rows(bags, X), np.random.default_rng(random_state)
    splitter = _splitter(cv, int(np.count_nonzero(bags.weights)), random_state)
    if not hasattr(last := steps_of(model)[-1], "predict_proba"):
        raise TypeError(f"model must be a classifier with predict_proba; got a {type(last).__name__}.")
    model = calibratable(clone(model, safe=False))
    *transformers, classifier = steps_of(model)
    for transformer in transformers:
        X = transformer.fit_transform(X, bags)
    if bags.weights.any() and not bags.weights.all():
        bags = bags.select(bags.weights > 0)
    fitter = Fitter(classifier, X, bags, fit_params)
    full = fitter.full()
    if isinstance(classifier, Wrapped):
        classifier.measure(X, bags, full)

    mass = bags.membership @ bags.weights
    result = Validation(
        model,
        bags.classes,
        stated_shares=class_prior(bags),
        predicted_shares=np.bincount(full.argmax(axis=1), mass, len(bags.classes)) / mass.sum(),
        splitter=splitter,
        joins=bags.joins,
    )
    if result.within_bags and np.count_nonzero(mass) < splitter.n_splits:
        return replace(result, untested_because=f"There are fewer rows in bags than the {splitter.n_splits} folds.")
    folds = plan_folds(bags, splitter, rng)
    for fold in range(folds.count):
        if reason := why_unlearnable(bags.replace(weights=folds.weights_without(fold, bags))):
            return replace(result, untested_because=f"Too little is left without a fold. {reason}")
    progress = progress or iter
    held_out = predict_held_out(fitter, folds, full, rng, progress)

    result, excess, weights = _compare(replace(result, n_folds=folds.count), bags, held_out)
    seen = held_out.sizes > 0
    if seen.sum() < _FEWEST_BAGS_TO_SWAP:
        reason = f"A test against chance needs {_FEWEST_BAGS_TO_SWAP} bags, and there are {seen.sum()}."
        result = replace(result, untested_because=reason)
    else:
        columns = [bags.proportions, held_out.deviations, held_out.sizes, bags.sources, weights]
        observed, null = (
            refit_test(fitter, folds, rng)
            if result.within_bags
            else permutation_test(rng, *(column[seen] for column in columns))
        )
        result = replace(result, correlation=observed, null_correlations=null)

    calibrated = is_calibrated(classifier)
    prior = classifier.class_prior_ if calibrated else result.stated_shares
    calibration = from_bags(held_out.scores, held_out.homes, bags.proportions, bags.sources, excess, calibrated, prior)
    if result.status == "no signal":
        doubt = "the model has learnt something, although validation found no signal"
        calibration = replace(calibration, bias_sd=_BIAS_SD_WITHOUT_SIGNAL, assumes=doubt)
    classifier.calibrate_shares(asdict(calibration))
    return replace(result, individuals=judge_individuals(bags, held_out, excess, calibration))


def _splitter(cv: Any, n_bags: int, random_state: int | None) -> BagKFold | WithinBagKFold:
    splitter = cv
    if not isinstance(cv, BagKFold | WithinBagKFold):
        n_splits = 5 if cv is None else cv
        splitter = BagKFold(n_splits, shuffle=True, random_state=random_state)
        if n_bags < _FEWEST_BAGS_TO_HOLD_OUT:
            splitter = WithinBagKFold(n_splits, random_state=random_state)
    if not isinstance(splitter.n_splits, int | np.integer) or splitter.n_splits < 2:
        raise ValueError(f"cv must be a number of folds from 2, a BagKFold or a WithinBagKFold; got {cv!r}.")
    return splitter


def _compare(result: Validation, bags: Bags, held_out: HeldOut) -> tuple[Validation, np.ndarray, np.ndarray]:
    """Add errors and noise to `result`. Also return each bag's excess variance, and its weight as evidence."""
    seen = held_out.sizes > 0
    excess, weights = np.zeros((2, bags.n_bags))
    bags, predicted, deviations = bags.select(seen), held_out.predicted[seen], held_out.deviations[seen]
    stated, n_classes = bags.proportions, len(bags.classes)
    noise = estimate_noise(stated, deviations, held_out.sizes[seen], bags.sources, bags.weights)
    excess[seen], weights[seen] = noise.excess, bags.weights / (noise.sampling + noise.excess)
    low, high = (stated if end is None else end for end in (bags.lower, bags.upper))
    constant = group_means(stated, bags.sources, bags.weights)
    guesses = {"error": predicted, "rescaled_error": noise.expected.clip(0, 1), "constant_error": constant}
    errors = {name: np.abs(guess - guess.clip(low, high)).mean(axis=1) for name, guess in guesses.items()}
    centred = [values - group_means(values, bags.sources, weights[seen]) for values in (stated, deviations)]

    def summary(own: np.ndarray) -> dict[str, float]:
        return {
            **{name: float(np.average(values[own], weights=bags.weights[own])) for name, values in errors.items()},
            "correlation": correlation(centred[0][own], centred[1][own], weights[seen][own]),
            "noise": float(np.sqrt(np.average(noise.excess[own], weights=bags.weights[own]) / n_classes)),
        }

    by_source = {code: bags.sources == code for code in np.unique(bags.sources)}
    sources = pd.DataFrame(
        [{"bags": own.sum(), **summary(own)} for own in by_source.values()],
        pd.Index(bags.source_names[list(by_source)], name="source"),
    )
    # A labelled row is no group: it is left out of the errors and the table, unless there is nothing else.
    groups = ~bags.is_label | bags.is_label.all()
    gaps = noise.expected.clip(low, high) - noise.expected
    shown = (
        np.arange(bags.n_bags),
        np.abs(gaps).argmax(axis=1) if n_classes > 2 else np.ones(bags.n_bags, int),
    )
    table = pd.DataFrame(
        {
            "bag": bags.names,
            "source": bags.source_names[bags.sources],
            "rows": bags.sizes,
            "class": bags.classes[shown[1]],
            "stated": stated[shown],
            "predicted": predicted[shown],
            "expected": noise.expected[shown].clip(0, 1),
            "surprise": np.sign(gaps[shown]) * np.sqrt((gaps**2).sum(axis=1) / (noise.sampling + noise.excess)),
        }
    )
    figures: dict[str, Any] = summary(groups)
    if bags.is_label.all():
        figures["accuracy"] = float(np.average(predicted.argmax(axis=1) == stated.argmax(axis=1), weights=bags.weights))
    result = replace(result, sources=sources, bags=table[groups].reset_index(drop=True), **figures)
    return result, excess, weights
