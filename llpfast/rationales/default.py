"""The default: a mix of linear scores from the annotations, the labels, the unlabelled rows and population bags."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from llpfast.bags import Bags, assign_folds
from llpfast.core.checks import check_parameter_count
from llpfast.core.folds import hold_out
from llpfast.core.matrix import Matrix, prepare_matrix
from llpfast.loss.link import match_shares, probabilities
from llpfast.models.default.classifier import LLPClassifier
from llpfast.rationales.annotations import Annotations
from llpfast.rationales.corpus import Corpus
from llpfast.rationales.logistic import Linear, fit_mixture, fit_weights
from llpfast.text import TextFeatures

# A term's relevance is the share of its uses that were marked, plus one of these.
UNMARKED_RELEVANCE = 0.005  # annotators passed it over
UNREAD_RELEVANCE = 0.1  # nobody judged it, as with a word list
EXTRA_USES = 2  # so that one mark in one use is not certainty
MARK_SMOOTHING = 0.5
PRIOR_VARIANCE = 50

FEWEST_UNLABELLED = 30
SAMPLE_SIZE = 20_000
N_ROUNDS = 3
SHARPNESS = 2  # of the soft labels: the standard deviation of their scores
TERM_SMOOTHING = 10
BAYES_WEIGHT = 2  # against the anchor's 1

# The mix, before held-out labels adjust it. Each part's scores have a standard deviation of 1.
N_FOLDS = 5
TOTAL_WEIGHT = 1.5
WEIGHT_WITH_BAGS = 0.7
ANCHOR = np.array([0.4, 0.6])  # annotations, labels
BAYES_PART = 0.6
FULL_AGREEMENT = 0.5  # the correlation with the bags' scores at which annotations keep all their weight


@dataclass(frozen=True)
class DefaultFit:
    """What the folds share. Every model here has a column of weights for each class."""

    corpus: Corpus
    X: sparse.csr_array
    features: TextFeatures
    seed: int

    @cached_property
    def rows(self) -> Matrix:
        """The rows over which scores are standardised: with no text at all, the phrases themselves."""
        X = self.X if self.X.shape[0] else self.features.transform(self.corpus.annotations.phrases)
        return prepare_matrix(X, n_threads=self.features.n_threads)

    @cached_property
    def mean_squares(self) -> np.ndarray:
        return self.rows.squared().tdot(np.ones(self.rows.shape[0])) / self.rows.shape[0]

    @cached_property
    def pool(self) -> np.ndarray:
        """The unlabelled rows, if they are enough to learn from."""
        rows = np.flatnonzero(self.corpus.labels < 0)
        return rows if len(rows) >= FEWEST_UNLABELLED else rows[:0]

    @cached_property
    def sample(self) -> np.ndarray:
        """The rows of the pool on which class shares are matched."""
        return np.random.default_rng(0).permutation(self.pool)[:SAMPLE_SIZE]

    @cached_property
    def marked_terms(self) -> sparse.csr_array:
        """How much of a mark falls on each term, of shape (n_entries, n_terms).

        A marked span spreads its mark over its words. An entry of a word list means just what it says.
        """
        annotations = self.corpus.annotations
        whole = self.features.find_terms(annotations.phrases)
        entries = np.flatnonzero(whole >= 0)
        parts = self.features.phrase_columns(annotations.phrases)
        exact = sparse.csr_array((np.ones(len(entries)), (entries, whole[entries])), parts.shape)
        return exact.maximum(sparse.diags_array(~annotations.listed / np.maximum(annotations.words, 1)) @ parts)

    @cached_property
    def bag_model(self) -> LLPClassifier | None:
        if self.corpus.population is None:
            return None
        model = LLPClassifier(self.corpus.shares, n_threads=self.features.n_threads, random_state=self.seed)
        return model.fit(self.X, self.corpus.population)

    @cached_property
    def bag_parts(self) -> list[tuple[Linear, np.ndarray]]:
        """The bags' model keeps its own scale, which says how sure it is."""
        if self.bag_model is None:
            return []
        weights = self.bag_model.coef_.T
        return [self.centre(np.hstack([0 * weights, weights]) if weights.shape[1] == 1 else weights)]

    @cached_property
    def shares(self) -> np.ndarray:
        if self.corpus.shares is not None:
            return self.corpus.shares
        return self.corpus.labelled_shares() if self.bag_model is None else self.bag_model.class_prior_

    def fit(self) -> Linear:
        corpus, labelled, has_bags = self.corpus, self.corpus.labelled, self.corpus.population is not None
        check_parameter_count(self.X.shape[1] * len(corpus.classes))
        mixture = ANCHOR
        if len(self.pool):
            bayes = BAYES_PART * len(self.pool) / self.X.shape[0]
            mixture = np.append((1 - bayes) * ANCHOR, bayes)
        # The parts overlap, so that their plain sum with the bags' model would be too sure.
        mixture = WEIGHT_WITH_BAGS * np.append(mixture, 1) if has_bags else TOTAL_WEIGHT * mixture
        cross_fitted = len(labelled) >= N_FOLDS and not has_bags  # the bags' model has seen every label
        if cross_fitted:
            parts, mixture, intercept = self.cross_fit(mixture)
        else:
            parts, intercept = self.parts(labelled, corpus.annotations), np.log(self.shares)
        model = Linear(*(np.tensordot(mixture, field, 1) for field in zip(*parts, strict=True)))
        if has_bags:
            intercept = match_shares(model.scores(self.rows), self.shares)
        elif len(self.pool) and (corpus.shares is not None or not cross_fitted):
            intercept = match_shares(model.scores(self.rows)[self.sample], self.shares)
        elif not len(labelled):
            return Linear(model.weights, intercept)  # a text with no keyword gets the class shares
        return Linear(model.weights, model.intercept + intercept)

    def cross_fit(self, expected: np.ndarray) -> tuple[list[Linear], np.ndarray, np.ndarray]:
        """The parts, averaged over folds; and their weights and intercept, fitted to held-out labels.

        A text that was marked always looks easy, so its annotations are held out with it.
        """
        corpus, labelled = self.corpus, self.corpus.labelled
        folds = assign_folds(Bags.from_labels(corpus.labels[labelled]), N_FOLDS, True, self.seed)
        shape = len(expected), self.X.shape[1], len(corpus.classes)
        weights, intercepts = np.zeros(shape), np.zeros(shape[::2])
        held_out = np.empty((len(labelled), len(corpus.classes), len(expected)))

        def fit_without(fold: int) -> list[Linear]:
            return self.parts(labelled[folds != fold], corpus.annotations.without(labelled[folds == fold]))

        for own, parts in hold_out(folds, fit_without, "Weighing rationales"):
            for i, part in enumerate(parts):
                held_out[own, :, i] = part.scores(self.X[labelled[own]])
                weights[i] += part.weights / N_FOLDS
                intercepts[i] += part.intercept / N_FOLDS
        seen = corpus.labelled_shares()
        mixture, intercept = fit_mixture(held_out, *self.targets(labelled), expected, np.log(seen))
        return list(map(Linear, weights, intercepts)), mixture, intercept + np.log(self.shares / seen)

    def parts(self, labelled: np.ndarray, annotations: Annotations) -> list[Linear]:
        X = self.X[labelled]
        scales, log_ratios = self.read_annotations(X, annotations)
        parts = [self.temper(*self.standardise(scales[:, None] * log_ratios))] * 2
        if len(labelled):
            parts[1] = self.standardise(
                fit_weights(X, *self.targets(labelled), len(self.shares), np.sqrt(PRIOR_VARIANCE) * scales)
            )
        if len(self.pool):
            anchor = ANCHOR[0] * parts[0][1] + ANCHOR[1] * parts[1][1] + sum(scores for _, scores in self.bag_parts)
            parts.append(self.self_train(labelled, anchor / (anchor.std() or 1)))
        return [model for model, _ in parts + self.bag_parts]

    def temper(self, model: Linear, scores: np.ndarray) -> tuple[Linear, np.ndarray]:
        """Shrink the annotations' model so far as it disagrees with bags that are sure of themselves."""
        if not self.bag_parts:
            return model, scores
        other = self.bag_parts[0][1]
        correlation = np.mean(scores * other) / (other.std() or 1)
        trust = np.clip(max(correlation / FULL_AGREEMENT, 1 - other.std()), 0, 1)
        return Linear(trust * model.weights, trust * model.intercept), trust * scores

    def read_annotations(self, X: sparse.csr_array, annotations: Annotations) -> tuple[np.ndarray, np.ndarray]:
        """Each term's prior scale, and its log-count ratio for each class. `X` holds the labelled rows."""
        marked = self.marked_terms.T @ (np.eye(len(self.shares))[annotations.codes] * annotations.counts[:, None])
        # That one class was marked more than another says nothing about a term.
        mass = marked.sum(axis=0)
        marked[:, mass > 0] *= mass.sum() / np.count_nonzero(mass) / mass[mass > 0] if mass.any() else 1
        total, read = marked.sum(axis=1), min(annotations.counts[~annotations.listed].sum() / max(X.shape[0], 1), 1)
        uses = np.maximum(total, read * np.bincount(X.indices, minlength=X.shape[1]))
        relevance = total / (uses + EXTRA_USES) + UNMARKED_RELEVANCE + (1 - read) * UNREAD_RELEVANCE
        return np.sqrt(relevance / (self.mean_squares @ relevance or 1)), np.log1p(marked / MARK_SMOOTHING)

    def self_train(self, labelled: np.ndarray, anchor: np.ndarray) -> tuple[Linear, np.ndarray]:
        """Naive Bayes on soft labels. They stay tied to the `anchor` scores, or they would drift to topics."""
        scores, known = anchor, np.eye(len(self.shares))[self.corpus.labels[labelled]]
        for _ in range(N_ROUNDS):
            scores = scores * (SHARPNESS / (scores.std() or 1))
            soft = probabilities(scores, match_shares(scores[self.sample], self.shares))
            soft[labelled] = known
            # Each term's number of rows, were all the rows like those of one class.
            usage = self.rows.tdot(soft)
            usage *= (self.features.document_counts_ / np.maximum(usage.sum(axis=1), 1e-30))[:, None]
            usage *= usage.sum() / np.maximum(usage.sum(axis=0), 1e-30)
            model, own = self.standardise(np.log1p(usage / TERM_SMOOTHING))
            scores = anchor + BAYES_WEIGHT * own
        return model, own

    def centre(self, weights: np.ndarray) -> tuple[Linear, np.ndarray]:
        """The model whose scores have a mean of 0 over the classes and over the rows, and those scores."""
        weights = weights - weights.mean(axis=1, keepdims=True)
        scores = np.asfortranarray(self.rows.dot(weights))  # NumPy is slow along a short last axis
        mean = scores.mean(axis=0)
        return Linear(weights, -mean), scores - mean

    def standardise(self, weights: np.ndarray) -> tuple[Linear, np.ndarray]:
        """As `centre`, with a standard deviation of 1."""
        model, scores = self.centre(weights)
        spread = scores.std()
        if spread < 1e-9:  # only rounding
            return model, 0 * scores
        return Linear(model.weights / spread, model.intercept / spread), scores / spread

    def targets(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.corpus.labels[rows], self.corpus.weights[rows]
