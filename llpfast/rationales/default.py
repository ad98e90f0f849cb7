"""The default: marks as a prior, naive Bayes over the unlabelled rows, and a cross-fitted mix of the two."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from llpfast.bags import Bags, assign_folds
from llpfast.core.checks import check_parameter_count
from llpfast.core.matrix import Matrix, prepare_matrix
from llpfast.rationales.corpus import Corpus
from llpfast.rationales.logistic import Linear, fit_mixture, fit_weights, match_shares
from llpfast.rationales.marks import Marks
from llpfast.text import TextFeatures

# The prior. Scores are in units of their standard deviation over the rows.
UNMARKED_VARIANCE = 0.01  # of a term that nobody marked, against 1 for a term that is always marked
UNMARKED_USES = 2  # added to each term's uses, so that one mark in one use is not certainty
MARK_SMOOTHING = 0.5
PRIOR_SPREAD = 1.5
PRIOR_VARIANCE = 50
# Self-training.
FEWEST_UNLABELLED = 30
N_ROUNDS = 3
SHARPNESS = 3
TERM_SMOOTHING = 10
BAYES_WEIGHT = 2
# The mix.
N_FOLDS = 5
TOTAL_WEIGHT = 1.25
BAYES_PART = 0.6


@dataclass(frozen=True)
class DefaultFit:
    corpus: Corpus
    X: sparse.csr_array
    features: TextFeatures
    shares: np.ndarray
    population: Linear | None  # fitted to the population bags alone
    seed: int

    @cached_property
    def rows(self) -> Matrix:
        """The rows over which scores are standardised: with no text at all, the phrases themselves."""
        X = self.X if self.X.shape[0] else self.features.transform(self.corpus.marks.phrases)
        return prepare_matrix(X, n_threads=self.features.n_threads)

    @cached_property
    def energy(self) -> np.ndarray:
        """Each term's mean square."""
        return self.rows.squared().tdot(np.ones(self.rows.shape[0])) / self.rows.shape[0]

    @cached_property
    def pool(self) -> np.ndarray:
        """The unlabelled rows, if they are enough to learn from."""
        rows = np.flatnonzero(self.corpus.labels < 0)
        return rows if len(rows) >= FEWEST_UNLABELLED else rows[:0]

    @cached_property
    def marked_terms(self) -> sparse.csr_array:
        """How much of a mark falls on each term, of shape (n_entries, n_terms).

        A marked span spreads its mark over its words. An entry of a word list means just what it says.
        """
        marks = self.corpus.marks
        whole = self.features.find_terms(marks.phrases)
        entries = np.flatnonzero(whole >= 0)
        parts = self.features.phrase_columns(marks.phrases)
        exact = sparse.csr_array((np.ones(len(entries)), (entries, whole[entries])), parts.shape)
        return exact.maximum(sparse.diags_array(~marks.listed / np.maximum(marks.words, 1)) @ parts)

    def fit(self) -> Linear:
        """One linear model, with a column of weights for each class."""
        corpus, labelled = self.corpus, self.corpus.labelled
        check_parameter_count(self.X.shape[1] * len(corpus.classes))
        bayes = BAYES_PART * len(self.pool) / max(len(self.pool) + len(labelled), 1)
        mixture = TOTAL_WEIGHT * np.array([1 - bayes, bayes] if bayes else [1.0])
        if self.population:
            mixture = np.append(mixture * WITH_BAGS, 1)
        if len(labelled) < N_FOLDS:
            parts, intercept = self.parts(labelled, corpus.marks), np.log(self.shares)
        else:
            parts, mixture, intercept = self.cross_fit(mixture)
        model = Linear(*(np.tensordot(mixture, field, 1) for field in zip(*parts, strict=True)))
        if len(self.pool) and (corpus.shares is not None or len(labelled) < N_FOLDS or self.population):
            intercept = match_shares(model.scores(self.rows)[self.pool], self.shares)
        elif not len(labelled):
            return Linear(model.weights, intercept)  # a text with no keyword gets the class shares
        return Linear(model.weights, model.intercept + intercept)

    def cross_fit(self, expected: np.ndarray) -> tuple[list[Linear], np.ndarray, np.ndarray]:
        """The parts, averaged over folds; and their weights and intercept, fitted to held-out labels.

        A text that was marked always looks easy, so its marks are held out with it.
        """
        corpus, labelled = self.corpus, self.corpus.labelled
        codes = corpus.labels[labelled]
        folds = assign_folds(Bags.from_labels(codes), N_FOLDS, shuffle=True, random_state=self.seed)
        shape = len(expected), self.X.shape[1], len(corpus.classes)
        weights, intercepts = np.zeros(shape), np.zeros(shape[::2])
        held_out = np.empty((len(labelled), len(corpus.classes), len(expected)))
        for fold in range(N_FOLDS):
            test = labelled[folds == fold]
            for i, part in enumerate(self.parts(labelled[folds != fold], corpus.marks.without(test))):
                held_out[folds == fold, :, i] = part.scores(self.X[test])
                weights[i] += part.weights / N_FOLDS
                intercepts[i] += part.intercept / N_FOLDS
        seen = labelled_shares(corpus)
        mixture, intercept = fit_mixture(held_out, self.targets(labelled), expected, np.log(seen))
        return list(map(Linear, weights, intercepts)), mixture, intercept + np.log(self.shares / seen)

    def parts(self, labelled: np.ndarray, marks: Marks) -> list[Linear]:
        first, scores = self.standardise(self.learn_from_marks(labelled, marks))
        parts = [first, self.learn_from_pool(labelled, scores)] if len(self.pool) else [first]
        return [*parts, self.population] if self.population else parts

    def learn_from_marks(self, labelled: np.ndarray, marks: Marks) -> np.ndarray:
        """Logistic regression whose prior frees the marked terms, and leans each toward its class."""
        by_class = np.eye(len(self.shares))[marks.codes] * marks.counts[:, None]
        marked = self.marked_terms.T @ by_class
        # That one class was marked more than another says nothing about a term.
        mass = marked.sum(axis=0)
        marked *= np.divide(mass.sum() / max(np.count_nonzero(mass), 1), mass, out=mass * 0, where=mass > 0)
        X, total = self.X[labelled], marked.sum(axis=1)
        uses = np.bincount(X.indices, minlength=X.shape[1]) * (not marks.listed.any())
        scales = np.sqrt(total / (np.maximum(uses, total) + UNMARKED_USES) + UNMARKED_VARIANCE)
        scales /= np.sqrt(self.energy @ scales**2) or 1
        prior, scores = self.standardise(scales[:, None] * np.log1p(marked / MARK_SMOOTHING))
        if not len(labelled):
            return prior.weights
        offsets, spreads = PRIOR_SPREAD * scores[labelled], np.sqrt(PRIOR_VARIANCE) * scales
        return PRIOR_SPREAD * prior.weights + fit_weights(X, self.targets(labelled), offsets, spreads)

    def learn_from_pool(self, labelled: np.ndarray, anchor: np.ndarray) -> Linear:
        """Naive Bayes on soft labels. They stay tied to the `anchor` scores, or they would drift to topics."""
        scores, known = anchor, np.eye(len(self.shares))[self.corpus.labels[labelled]]
        for _ in range(N_ROUNDS):
            scores = scores * (SHARPNESS / (scores.std() or 1))
            soft = softmax(scores + match_shares(scores[self.pool], self.shares), axis=1)
            soft[labelled] = known
            usage = self.rows.tdot(soft)
            usage *= (self.features.document_counts_ / np.maximum(usage.sum(axis=1), 1e-30))[:, None]
            usage *= usage.sum() / np.maximum(usage.sum(axis=0), 1e-30)
            model, scores = self.standardise(np.log1p(usage / TERM_SMOOTHING))
            scores = anchor + BAYES_WEIGHT * scores
        return model

    def standardise(self, weights: np.ndarray) -> tuple[Linear, np.ndarray]:
        """Scale `weights` to give scores of mean 0 and variance 1, and return those too."""
        weights = weights - weights.mean(axis=1, keepdims=True)
        scores = self.rows.dot(weights)
        centre = scores.mean(axis=0)
        scores -= centre
        spread = scores.std()
        spread = spread if spread > 1e-9 else 1  # below that it is rounding
        return Linear(weights / spread, -centre / spread), scores / spread

    def targets(self, rows: np.ndarray) -> np.ndarray:
        return np.eye(len(self.shares))[self.corpus.labels[rows]] * self.corpus.weights[rows, None]


WITH_BAGS = 0.5


def labelled_shares(corpus: Corpus) -> Any:
    """The classes' shares of the labelled rows, with half a row added so that none is 0."""
    rows = corpus.labelled
    weights = corpus.weights[rows]
    counts = np.bincount(corpus.labels[rows], weights, len(corpus.classes)) + weights.mean() / 2
    return counts / counts.sum()
