"""How annotations become directions of the classes. Every tuned number of the default is here."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from llpfast.core.columns import ColumnMap
from llpfast.core.matrix import Matrix
from llpfast.loss.link import match_shares, outputs, probabilities
from llpfast.models.default.columns import Columns
from llpfast.models.default.posteriors import log_count_ratios
from llpfast.rationales.annotations import Annotations
from llpfast.text import TextFeatures

# A term's relevance is the share of its uses that were marked, plus one of these.
UNMARKED_RELEVANCE = 0.005  # annotators passed it over
UNREAD_RELEVANCE = 0.1  # nobody judged it, as with a word list
PSEUDO_COUNT = 2  # so that one mark in one use is not certainty
SHARPNESS = 2.0  # the standard deviation of the log-odds that give the rows' posteriors
POSTERIOR_WEIGHT = 2.0  # of their direction, against 1 for the others together
FEW_ROWS = 30  # rows, with labels or without, at which they are trusted by half
CORRELATION = 0.6  # of the directions' sum with the class, before any label tests it
REFINING_LABELS = 150  # labels at which the refined model counts as much as the mix

N_ROUNDS = 3
MAX_MATCHED = 20_000  # rows on which the class shares are matched


def trust(n_rows: float) -> float:
    return n_rows**2 / (n_rows**2 + FEW_ROWS**2)


def contrast(by_class: np.ndarray) -> np.ndarray:
    """Each output's value less the mean over the classes."""
    return outputs(by_class - by_class.mean(axis=1, keepdims=True))


def marked_terms(annotations: Annotations, words: TextFeatures | None, n_columns: int) -> sparse.csr_array:
    """How much of a mark falls on each column, of shape (n_entries, n_columns). The terms are the first columns.

    A marked span spreads its mark over its words. An entry of a word list means just what it says.
    """
    if words is None:
        return sparse.csr_array((len(annotations.phrases), n_columns))
    whole, parts = words.find_terms(annotations.phrases), words.phrase_columns(annotations.phrases)
    entries = np.flatnonzero(whole >= 0)
    exact = sparse.csr_array((np.ones(len(entries)), (entries, whole[entries])), parts.shape)
    marks = exact.maximum(sparse.diags_array(~annotations.listed / np.maximum(annotations.words, 1)) @ parts)
    marks.resize(len(whole), n_columns)
    return marks


@dataclass(frozen=True)
class Directions:
    """Four directions: the marked terms, the mean phrase, the relevant columns, and the rows' posteriors.

    `rows`, `columns` and the results have their columns in `order`; the other matrices have them as X does.
    """

    X: sparse.csr_array
    terms: sparse.csr_array  # see `marked_terms`
    phrases: sparse.csr_array  # each entry as if it were a row
    annotated: bool  # whether any annotation falls on a column
    n_labels: float  # that the labels and bags are worth
    n_unlabelled: int
    shares: np.ndarray
    rows: Matrix
    columns: Columns
    order: ColumnMap

    @property
    def weights(self) -> np.ndarray:
        """What each is expected to be worth."""
        anchor = np.array([self.annotated / 2, self.annotated / 2, self.n_labels / (self.n_labels + FEW_ROWS)])
        unlabelled = trust(self.n_unlabelled) * self.n_unlabelled / self.columns.n_rows
        return np.append(anchor / (anchor.sum() or 1), POSTERIOR_WEIGHT * unlabelled)

    def __call__(
        self, annotations: Annotations, read: np.ndarray, by_bags: np.ndarray, unseen: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Weights (n_columns, 4, outputs), whose scores have a variance of 1 or 0; and the last one's offsets.

        The offsets take each row's own posterior out of its score, so that it scores as a new row does.
        `read` are the rows of X that annotators saw, `by_bags` is a direction that labels and bags give, and
        `unseen` is a mask of the `rows` that are held out.
        """
        counts = np.eye(len(self.shares))[annotations.codes] * annotations.counts[:, None]
        # That one class was marked more than another says nothing about a term.
        mass = counts.sum(axis=0)
        counts[:, mass > 0] *= mass.sum() / max(np.count_nonzero(mass), 1) / mass[mass > 0]
        marks = self.order.restrict(self.terms.T @ counts)
        coverage = min(annotations.counts[~annotations.listed].sum() / max(len(read), 1), 1)
        uses = self.order.restrict(np.bincount(self.X[read].indices, minlength=self.X.shape[1]))
        total = marks.sum(axis=1)
        relevance = total / (np.maximum(total, coverage * uses) + PSEUDO_COUNT)
        relevance = (relevance + UNMARKED_RELEVANCE + (1 - coverage) * UNREAD_RELEVANCE)[:, None]
        found = [
            np.sqrt(relevance) * contrast(np.log1p(PSEUDO_COUNT * marks)),
            self.order.restrict(self.phrases.T @ contrast(counts)) * self.columns.scale[:, None] ** 2,
            relevance * by_bags,
        ]
        weights, scores = zip(*map(self.standardise, found), strict=True)
        ratios, offset = self.self_train(np.tensordot(self.weights[:-1], scores, 1), unseen)
        return np.stack([*weights, ratios], axis=1), offset

    def self_train(self, anchor: np.ndarray, unseen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Log-count ratios under the rows' posteriors. These stay tied to `anchor`, or they would drift to topics."""
        scores, weights, offset = anchor, np.zeros((self.X.shape[1], anchor.shape[1])), 0 * anchor
        for _ in range(N_ROUNDS if anchor.any() and self.n_unlabelled else 0):
            scores = scores * (SHARPNESS / scores.std())
            posteriors = outputs(probabilities(scores, match_shares(scores[self._matched], self.shares)))
            residuals = (posteriors - outputs(self.shares)) * ~unseen[:, None]
            weights = self._ratios(residuals.sum(axis=0), self.rows.tdot(residuals))
            offset = -self._leverage * residuals
            own = self.scores(weights) + offset
            weights, offset, own = (values / (own.std() or 1) for values in (weights, offset, own))
            scores = anchor / anchor.std() + POSTERIOR_WEIGHT * own
        return weights, offset

    def _ratios(self, mass: np.ndarray, sums: np.ndarray) -> np.ndarray:
        return log_count_ratios(self.columns, mass, sums) * self.columns.scale[:, None]

    @cached_property
    def _leverage(self) -> np.ndarray:
        """How much of a row's own residual comes back in its score."""
        return self.rows.squared().dot(self._ratios(np.zeros(1), np.ones((self.X.shape[1], 1))))

    @cached_property
    def _matched(self) -> np.ndarray:
        return np.random.default_rng(0).permutation(self.rows.shape[0])[:MAX_MATCHED]

    def scores(self, weights: np.ndarray) -> np.ndarray:
        """The rows' scores less their mean."""
        return self.rows.dot(weights) - self.columns.mean @ weights

    def standardise(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights scaled so that their scores have a variance of 1, or zeros; and those scores."""
        scores = self.scores(weights)
        spread = scores.std()
        factor = 1 / spread if spread > 1e-9 * np.sqrt(self.columns.mean**2 @ weights**2).sum() else 0
        return factor * weights, factor * scores
