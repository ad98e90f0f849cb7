"""The classifier that tunes itself without labels."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from llpfast.bags import Bags
from llpfast.bags.checks import check_class_shares
from llpfast.core.columns import ColumnMap
from llpfast.core.data import NONZERO_ROWS, Data, prepare
from llpfast.core.groups import groups_of
from llpfast.core.progress import task
from llpfast.core.settings import BOOLEAN, SEED
from llpfast.core.threads import serial_blas
from llpfast.loss.link import by_class, log_odds, outputs
from llpfast.models.base import BagClassifier
from llpfast.models.default import constants
from llpfast.models.default.calibration import Calibrated, calibrate, rescale
from llpfast.models.default.candidates import Candidates
from llpfast.models.default.columns import describe_columns
from llpfast.models.default.dispersion import measure_dispersion
from llpfast.models.default.evidence import Evidence, weigh_evidence
from llpfast.models.default.refinement import refine
from llpfast.models.default.scores import Model
from llpfast.models.default.spectrum import Spectrum, find_spectrum, sample_rows
from llpfast.models.default.stacking import N_FOLDS, Mix, stack
from llpfast.models.default.targets import Targets, find_targets

# More bags of one source than this add little to a regression on so few components.
MAX_BAGS = 3000


class NoSignalWarning(UserWarning):
    """The bags do not show that the model has learnt the classes."""


class LLPClassifier(BagClassifier):
    """A linear classifier of rows, learnt from the class proportions of bags, with nothing to tune.

    It estimates how noisy each source of proportions is, learns from the unlabelled rows in and outside the bags,
    and settles its own regularisation by evidence and on held-out bags. Labelled rows may be among the bags, or be
    all of `y`. A row of terms or of `AutoFeatures` that is all zeros gets the class shares, and is left out of the
    fit. docs/reference/method.md gives the formulas.

    Parameters
    ----------
    class_shares : mapping of class to share, or array of shape (n_classes,), optional
        The classes' shares among the training rows, if known. They place the threshold, which biased proportions
        would misplace. By default they are estimated, and never assumed equal.
    n_threads : int, optional
        By default, all available cores.
    random_state : int, RandomState or None, default=0
        Seeds the search for components.
    count_likelihood : bool, default=True
        Use the exact probability of the count for two-class bags of up to 12 rows whose proportion is a whole count,
        where their source shows little noise. Other bags use the cross-entropy of their mean probability.

    Attributes
    ----------
    classes_, coef_, intercept_
        As in `LogisticRegression`: one output for two classes, else one per class.
    class_prior_ : ndarray of shape (n_classes,)
        The classes' estimated shares among the training rows.
    noise_ : dict of source name to float
        The estimated standard deviation of a stated proportion around the bag's true one. It includes whatever
        differences between bags the features cannot explain. Labelled rows are taken as exact.
    group_weights_ : dict of group name to float
        The weight that the evidence gave each group of columns, up to 1.
    signal_ : float or None
        The t statistic of its predictions for held-out bags; None with under five bags.
    separation_ : float
        How surely the classes are clusters of the rows, from 0 to 1. Unlabelled rows weigh that much.

    Warns
    -----
    NoSignalWarning
        If it has learnt nothing that held-out bags confirm, or the bags are too few to tell.

    References
    ----------
    Ardehaly and Culotta, "Learning from noisy label proportions for classifying online social data", 2017.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from llpfast import AutoFeatures, LLPClassifier
    >>> from llpfast.datasets import simulate_population
    >>> people = simulate_population()
    >>> model = make_pipeline(AutoFeatures(), LLPClassifier()).fit(people.posts, people.bags)
    >>> model.score(people.posts, people.labels) > 0.85
    True
    """

    is_calibrated = True
    rules: ClassVar = {"count_likelihood": BOOLEAN, "random_state": SEED}

    def __init__(
        self,
        class_shares: Any = None,
        n_threads: int | None = None,
        random_state: Any = 0,
        *,
        count_likelihood: bool = True,
    ) -> None:
        self.class_shares = class_shares
        self.n_threads = n_threads
        self.random_state = random_state
        self.count_likelihood = count_likelihood

    def _lay_out(self, X: Any, bags: Bags) -> Data:
        """Rows of terms that are all zeros say nothing, and are left out."""
        groups = groups_of(X)
        data = prepare(X, bags.membership, NONZERO_ROWS if groups else True, self.n_threads)
        columns, n_blank = describe_columns(data, groups)
        if n_blank and columns.are_terms:
            data = prepare(X, bags.membership, NONZERO_ROWS, self.n_threads)
            columns = replace(describe_columns(data, groups)[0], are_terms=True)
        data.cache["columns"], data.cache["sample"] = columns, sample_rows(X, columns, self.n_threads)
        return data

    def fit_prepared(self, data: Data, bags: Bags) -> Self:
        """As `fit`, on what `prepare` returned."""
        cache, (data, order) = data.cache, data.for_solver(fewer=False)
        columns = cache["columns"].reordered(order)
        targets = find_targets(data, bags, columns)
        sample = targets.sample(MAX_BAGS)
        with serial_blas(), task("Studying the rows", 3) as step:
            if "spectrum" not in cache:
                seed = int(check_random_state(self.random_state).randint(2**31))
                overdispersion, weights = measure_dispersion(data, columns, targets)
                cache["group weights"] = dict(zip(columns.names, weights.tolist(), strict=True))
                rows, to_rows = (few, order) if (few := cache.pop("sample", None)) else (data, None)
                weighted = columns.weighted(weights)
                cache["spectrum"] = find_spectrum(rows, weighted, overdispersion, seed, self.n_threads, to_rows)
            spectrum = cache["spectrum"]
            step()
            projected = spectrum.project(data, targets.index[sample])
            evidence = weigh_evidence(projected, spectrum, targets, sample)
            step()
            mix, data, model = self._stack(data, projected, spectrum, targets, evidence)
        cache["study"] = projected, targets, evidence, mix
        self.group_weights_ = cache["group weights"]
        return self._finish(data, order, bags, spectrum, targets, evidence, mix, model, quick=False)

    def fit_fold(self, data: Data, bags: Bags) -> Self:
        """Keep the noise and the mix that the fit to all bags chose, and refine briefly."""
        spectrum, (projected, targets, evidence, mix) = data.cache["spectrum"], data.cache["study"]
        kept, (data, order) = bags.weights[targets.index] > 0, data.for_solver(fewer=False)
        targets, evidence = targets.select(kept), evidence.select(kept)
        with serial_blas():
            candidates = Candidates(data, projected, spectrum, targets, evidence, np.ones((1, kept.sum()), bool))
            data, model = mix.apply(candidates, *candidates(0))
        return self._finish(data, order, bags, spectrum, targets, evidence, mix, model, quick=True)

    def _stack(self, *study: Any) -> tuple[Mix, Data, Model]:
        """A subclass may offer more candidates."""
        return stack(*study)

    def _refine(self, data: Data, spectrum: Spectrum, first: Calibrated, quick: bool) -> Model:
        return refine(data, spectrum, first, self.count_likelihood, self.n_threads, quick)

    def _finish(
        self,
        data: Data,
        order: ColumnMap,
        bags: Bags,
        spectrum: Spectrum,
        targets: Targets,
        evidence: Evidence,
        mix: Mix,
        model: Model,
        quick: bool,
    ) -> Self:
        stated = None if self.class_shares is None else outputs(check_class_shares(self.class_shares, bags.classes))
        with serial_blas():
            first = calibrate(data, spectrum, targets, evidence, mix, model, stated)
            model = self._refine(data, spectrum, first, quick)
            model, shares = rescale(data, spectrum, model, first, stated)
        self._describe(data, bags)
        self.coef_ = order.expand(model.weights).T.copy()
        self.intercept_ = model.intercept - spectrum.mean @ model.weights
        self.class_prior_ = by_class(shares)
        self.blank_scores_ = log_odds(shares) if spectrum.are_terms else None
        self.signal_ = float(mix.t) if len(targets.index) >= N_FOLDS else None
        self.separation_ = float(first.separation)
        names = bags.source_names
        self.noise_ = {str(names[own]): float(np.sqrt(evidence.noise[own])) for own in np.unique(targets.sources)}
        return self

    def measure(self, data: Data, bags: Bags) -> Self:
        """Also warn if the fit shows no signal."""
        advice = "Add bags, bags whose proportions differ more, or labelled rows."
        if self.signal_ is None:
            problem = f"With under {N_FOLDS} bags, the model may have learnt what else differs between them"
        elif self.signal_ < constants.CHANCE_T:
            problem = f"The model has learnt nothing that held-out bags confirm (t = {self.signal_:.1f})"
        else:
            return super().measure(data, bags)
        warnings.warn(f"{problem}. Do not rely on it. {advice}", NoSignalWarning, stacklevel=4)
        return super().measure(data, bags)

    def _scores(self, checked: Any) -> np.ndarray:
        scores = super()._scores(checked)
        if (blank := getattr(self, "blank_scores_", None)) is not None:
            # These are the rows of zeros, and those whose columns all have weight 0.
            rows = np.flatnonzero((scores.reshape(len(scores), -1) == self.intercept_).all(axis=1))
            scores[rows] = blank
        return scores
