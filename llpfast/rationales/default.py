"""The default: `LLPClassifier`, with the directions that annotations give among its candidates."""

from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from llpfast.bags import Bags
from llpfast.core.columns import ColumnMap
from llpfast.core.data import NONZERO_ROWS, Block, Data, InMemory, prepare
from llpfast.core.groups import groups_of
from llpfast.core.matrix import nonzero_rows
from llpfast.core.threads import serial_blas
from llpfast.features import AutoFeatures
from llpfast.loss.link import by_class, log_odds, outputs
from llpfast.models.default import constants
from llpfast.models.default.calibration import Calibrated, match_covariance
from llpfast.models.default.candidates import Candidates
from llpfast.models.default.classifier import LLPClassifier
from llpfast.models.default.columns import Columns, describe_columns
from llpfast.models.default.prevalence import sum_of_squares
from llpfast.models.default.scores import Model, with_scores
from llpfast.models.default.spectrum import Spectrum
from llpfast.models.default.stacking import N_FOLDS, Mix, stack
from llpfast.rationales.corpus import Corpus
from llpfast.rationales.directions import (
    CORRELATION,
    FEW_ROWS,
    REFINING_LABELS,
    Directions,
    contrast,
    marked_terms,
    trust,
)
from llpfast.text import TextFeatures


@dataclass(frozen=True)
class DefaultFit:
    corpus: Corpus
    X: sparse.csr_array
    features: AutoFeatures | TextFeatures
    seed: int

    @cached_property
    def phrases(self) -> sparse.csr_array:
        return self.features.transform(self.corpus.annotations.phrases)

    @cached_property
    def labelled(self) -> np.ndarray:
        """The labelled rows of which something is known."""
        return np.flatnonzero((self.corpus.labels >= 0) & nonzero_rows(self.X))

    def fit(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The coefficients, the intercept and the class shares."""
        corpus, rows, bags = self.corpus, self.labelled, self.corpus.population
        with serial_blas():
            if bags is None:
                if len(rows) < N_FOLDS or len(np.unique(corpus.labels[rows])) < 2:
                    return self.fit_untested()
                # A label for each class is added and then dropped, so that a class with none keeps its place.
                codes = np.append(corpus.labels[rows], np.arange(len(corpus.classes)))
                membership = sparse.eye_array(self.X.shape[0], format="csc")[:, rows]
                bags = Bags.from_labels(codes).select(np.arange(len(rows)))
                bags = bags.replace(membership=membership, weights=corpus.weights[rows])
            model = AnnotatedClassifier(self, bags)
            data, _ = model.prepare(self.X, bags)
            model.order = data.for_solver(fewer=False)[1]
            model.fit_prepared(data, bags)
            if corpus.population is not None:
                model.measure(data, bags)  # warns if they show no signal
        return model.coef_, model.intercept_, model.class_prior_

    def fit_untested(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """With no bags to hold out, the directions get the weights and the confidence that are expected of them."""
        corpus, X, rows = self.corpus, self.X, self.labelled
        shares = corpus.labelled_shares() if corpus.shares is None else corpus.shares
        few = int(nonzero_rows(X).sum()) < FEW_ROWS
        if few:  # too few to set a scale, so the phrases and a blank text stand in
            X = sparse.vstack([X, self.phrases, sparse.csr_array((1, X.shape[1]))], format="csr")
        data = prepare(X, sparse.csr_array(np.ones((X.shape[0], 1))), few or NONZERO_ROWS, self.features.n_threads)
        columns = describe_columns(data, groups_of(self.X))[0]
        labels = contrast(np.eye(len(shares))[corpus.labels[rows]])
        covariances = X[rows].T @ labels - np.outer(columns.mean, labels.sum(axis=0))
        directions = self.directions(data, columns, ColumnMap(), shares, len(rows))
        by_labels, unseen = covariances * columns.scale[:, None] ** 2, np.zeros(columns.n_rows, bool)
        found, offset = directions(corpus.annotations, rows, by_labels, unseen)
        weights, plain = np.einsum("fco,c->fo", found, directions.weights), log_odds(outputs(shares))
        scores = directions.scores(weights) + directions.weights[-1] * offset
        if (spread := scores.std()) < 1e-9:
            return 0 * weights.T, plain, shares
        covariance = CORRELATION * outputs(np.sqrt(shares - shares**2)).sum() * spread
        scored = data.map(with_scores, scores)
        scale, matched = match_covariance(scored, covariance, outputs(shares), constants.MAX_SPREAD / spread)
        # A few texts need not have the class shares. Then one with no keyword gets them.
        matched = matched - scale * columns.mean @ weights
        return scale * weights.T, plain + trust(self.X.shape[0]) * (matched - plain), shares

    def directions(
        self, data: Data, columns: Columns, order: ColumnMap, shares: np.ndarray, n_labels: float
    ) -> Directions:
        words = self.features.words if isinstance(self.features, AutoFeatures) else self.features
        terms = marked_terms(self.corpus.annotations, words, self.X.shape[1])
        n_unlabelled = int(np.count_nonzero((self.corpus.labels < 0) & nonzero_rows(self.X)))
        annotated = bool(self.corpus.annotations.counts @ nonzero_rows(self.phrases))
        return Directions(
            self.X, terms, self.phrases, annotated, n_labels, n_unlabelled, shares, _block(data).X, columns, order
        )


class AnnotatedCandidates(Candidates):
    """The usual ones, and the `Directions` after those among the components.

    A text that was marked always looks easy, so its annotations are held out with its label.
    """

    def add(self, fit: DefaultFit, bags: Bags, directions: Directions) -> None:
        self.fit, self.bags, self.directions = fit, bags, directions
        first, weights = self.coordinates.shape[1], directions.weights
        self.added = slice(first, first + len(weights))
        self.expected = np.pad(CORRELATION * weights / weights.sum(), (first, self.gains.shape[1]))
        # A labelled row's offsets are its scores in the run that held it out, less those in the last run.
        self.tested = np.zeros(self.spectrum.n_rows, bool)
        self.offsets = np.zeros((len(self.tested), len(weights), self.shares.shape[1]), np.float32)

    def __call__(self, run: int) -> tuple[np.ndarray, np.ndarray]:
        usual, residuals = super().__call__(run)
        used = self.bags.membership @ self.targets.scatter(self.runs[run] & self.targets.is_label) > 0
        # Copies of a labelled row are one target, whose annotations no fold may keep by way of another copy.
        hidden = (self.fit.corpus.labels >= 0) & ~used & ~self.runs[run].all()
        read = self.fit.labelled[~hidden[self.fit.labelled]]
        annotations = self.fit.corpus.annotations.without(np.flatnonzero(hidden))
        block, by_bags = _block(self.data), usual[:, self.added.start].astype(np.float64)
        unseen = block.members.spread(self.targets.scatter(1.0 * ~self.runs[run])) > 0
        added, offset = self.directions(annotations, read, by_bags, unseen)
        scores = self.directions.scores(added.reshape(len(added), -1)).reshape(-1, *added.shape[1:])
        if run == -1:
            self.offsets[self.tested] -= scores[self.tested]
            self.offsets[~self.tested, -1] = offset[~self.tested]
        else:
            self.offsets[hidden[block.rows]] = scores[hidden[block.rows]]
            self.tested |= hidden[block.rows]
        before, after = np.split(usual, [self.added.start], axis=1)
        return np.concatenate([before, added, after], axis=1, dtype=usual.dtype), residuals

    def hold_out(self, block: Block, mix: Mix) -> Block:
        """Add the offsets with which the training rows score as new ones do."""
        offset = block.offset + np.einsum("rco,c->ro", self.offsets, mix.weights[self.added])
        return replace(block, offset=offset.astype(np.float32))


class AnnotatedClassifier(LLPClassifier):
    """For one fit. `order` is that of the columns in the solver's layout."""

    order: ColumnMap

    def __init__(self, source: DefaultFit, bags: Bags) -> None:
        super().__init__(source.corpus.shares, source.features.n_threads, source.seed)
        self.source, self.bags = source, bags

    def _stack(self, *study: Any) -> tuple[Mix, Data, Model]:
        data, projected, spectrum, targets, evidence = study
        shares = by_class(evidence.overall(targets)[0]) if self.class_shares is None else self.class_shares
        n_labels = self.n_labels = evidence.information(targets).sum()
        directions, made = self.source.directions(data, spectrum, self.order, shares, n_labels), []

        def propose(*args: Any) -> Candidates:
            made.append(AnnotatedCandidates(*args))
            made[0].add(self.source, self.bags, directions)
            return made[0]

        mix, data, model = stack(data, projected, spectrum, targets, evidence, propose)
        data = data.map(made[0].hold_out, mix)
        spread = np.sqrt(model.score(data, spectrum.mean).total(sum_of_squares) / spectrum.n_rows) or 1
        mix = replace(mix, covariance=mix.covariance / spread, ceiling=mix.ceiling / spread)
        if directions.annotated:
            # A few labels can neither confirm nor refute annotations, which keep what is expected of them.
            doubt = 1 - trust(n_labels)
            expected = CORRELATION * np.sqrt(evidence.row_variance * targets.shares.shape[1])
            covariance = mix.covariance + doubt * (expected - mix.covariance)
            mix = replace(mix, covariance=covariance, t=mix.t + doubt * 2 * constants.CHANCE_T)
        return mix, data, model.times(1 / spread, model.intercept)

    def _refine(self, data: Data, spectrum: Spectrum, first: Calibrated, quick: bool) -> Model:
        """Refinement sees no annotations, so on a few labels it would unlearn them."""
        start, end = first.model, super()._refine(data, spectrum, first, quick)
        step = self.n_labels / (self.n_labels + REFINING_LABELS)
        return Model(*(old + step * (new - old) for old, new in zip(astuple(start), astuple(end), strict=True)))


def _block(data: Data) -> Block:
    assert isinstance(data, InMemory)
    return data.block
