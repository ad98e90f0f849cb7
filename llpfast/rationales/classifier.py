"""The estimator that learns from labels, rationales, unlabelled text and population bags."""

import warnings
from collections.abc import Hashable
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from llpfast.bags.keys import examples
from llpfast.core.matrix import nonzero_rows
from llpfast.features import AutoFeatures
from llpfast.loss.link import log_odds, outputs, probabilities
from llpfast.models.base import BagClassifierMixin
from llpfast.models.reference import describe_matrix
from llpfast.rationales import paper
from llpfast.rationales.corpus import Corpus, read_corpus
from llpfast.rationales.default import DefaultFit
from llpfast.rationales.schemes import MAX_XI, SCHEMES
from llpfast.rationales.table import as_rationales
from llpfast.text import TextFeatures
from llpfast.text.word_lists import check_word_list

CHOICES = {"method": ("auto", "direct", "transitive"), "scheme": SCHEMES, "train_on": paper.TRAINING_SETS}
RANGES = {"xi": (1 / MAX_XI, MAX_XI), "C": (1e-6, 1e6), "mix": (0, 1)}


class RationaleWarning(UserWarning):
    """Some phrases match nothing, are claimed by two classes, or were marked in other texts."""


class RationaleClassifier(BagClassifierMixin, BaseEstimator):
    """Classify texts, or users by their posts, from a few labels and the phrases behind them.

    It takes raw rows, as `TextFeatures` does, so it needs no pipeline.

    Parameters
    ----------
    method : {"auto", "direct", "transitive"}, default="auto"
        "auto" is `LLPClassifier`, with further candidate directions from the rationales and the unlabelled rows.
        The others are the models of Volkova and Yarowsky.
    class_shares : dict, optional
        Each class's share of the people to classify. By default it is taken from `y`; with keywords alone
        it is required. For "auto" only.
    features : AutoFeatures or TextFeatures, optional
        A copy is fitted to all the training rows. By default "auto" has `AutoFeatures`; pass one with an `encoder`
        to add embeddings. The paper's models take only `TextFeatures`, and set its `weighting` to "count".
    scheme : {"I", "II", "III"}, default="I"
        How the paper's models add rationales; see `augment`.
    train_on : {"T", "R", "T+R", "T'+R"}, default="T+R"
        What the paper's models learn from: texts, rationales, both, or filtered posts and rationales.
    xi, C, mix : float or list of float, optional
        For the paper's models: the weight of the rationales, LIBLINEAR's inverse regularisation, and the
        direct model's weight in Eq. 3 (lambda). Each is tuned, over a wide grid by default.
    dev_size : float, default=0.2
        The share of the labelled rows that the paper's models tune on, before they are fitted to all.
    n_threads : int, optional
        All cores by default.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    classes_, class_prior_ : ndarray of shape (n_classes,)
    features_ : AutoFeatures or TextFeatures
    coef_, intercept_ : ndarray
        Shaped as in `LogisticRegression`. For "auto", they apply to ``features_.transform(texts)``, but a row
        of which nothing is known gets `class_prior_`.
    transitive_coef_, transitive_intercept_ : ndarray or None
        The second model of "transitive"; `coef_` is its direct model.
    best_params_ : dict
        The `xi`, `C` and `mix` of the paper's models. Empty for "auto".
    tuning_ : list of dict
        Each setting that was tried, with its ``accuracy`` and ``log_loss`` on the development split.
    unmatched_phrases_, contested_phrases_ : list of str
        The phrases that no training row contains, and those that several classes claim. They may quote
        people, so they are neither saved nor pickled.

    References
    ----------
    Volkova and Yarowsky, "Improving gender prediction of social media users via weighted annotator rationales".

    Examples
    --------
    >>> from llpfast import RationaleClassifier
    >>> from llpfast.datasets import simulate_population
    >>> people = simulate_population(1000)
    >>> keywords = {"cat": ["kitten", "purring"], "dog": ["puppy", "leash"]}
    >>> model = RationaleClassifier().fit(people.posts[:30], people.labels[:30], keywords, unlabeled=people.posts[30:])
    >>> model.predict(["Walkies with the beagle"]).tolist()
    ['dog']
    """

    _not_saved: ClassVar = ("unmatched_phrases_", "contested_phrases_")
    transitive_coef_: np.ndarray | None
    transitive_intercept_: np.ndarray | None
    best_params_: dict[str, float]
    tuning_: list[dict[str, float]]

    def __init__(
        self,
        method: str = "auto",
        *,
        class_shares: Any = None,
        features: AutoFeatures | TextFeatures | None = None,
        scheme: str = "I",
        train_on: str = "T+R",
        xi: Any = None,
        C: Any = None,
        mix: Any = None,
        dev_size: float = 0.2,
        n_threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.class_shares = class_shares
        self.features = features
        self.scheme = scheme
        self.train_on = train_on
        self.xi = xi
        self.C = C
        self.mix = mix
        self.dev_size = dev_size
        self.n_threads = n_threads
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, rationales: Any = None, unlabeled: Any = None) -> Self:
        """Learn from whichever of these there are.

        Parameters
        ----------
        X : sequence or None
            Each row is a text, or a list of one user's posts.
        y : labels, Bags or None
            A missing label marks an unlabelled row. `Bags` may hold population bags, labels or both.
        rationales : Rationales, DataFrame or dict, optional
            A table with the columns ``phrase`` and ``label`` (see `Rationales`), or ``{label: [keywords]}``.
        unlabeled : sequence, optional
            More rows like those of `X`.
        """
        grids, features = self._check_parameters(), self._new_features()
        rationales = as_rationales(rationales)
        column = _text_column(features)
        corpus = read_corpus(X, y, rationales, unlabeled, self.class_shares, column, features.n_threads)
        self._check_sources(corpus)
        if corpus.keywords:
            features.keep = [*([] if features.keep is None else features.keep), *corpus.keywords]
        texts: Any = corpus.users or corpus.keywords
        if isinstance(features, AutoFeatures) and column is not None:  # it finds columns by their names in training
            texts = pd.DataFrame({column: pd.Series(texts, dtype=object)})
        matrix = features.fit_transform(texts)
        matrix = matrix if corpus.users else matrix[:0]
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        if self.method == "auto":
            self._fit_default(DefaultFit(corpus, matrix, features, seed))
        else:
            assert isinstance(features, TextFeatures)
            self._fit_paper(paper.PaperFit(corpus, matrix, features, self.scheme, self.train_on, seed), grids)
        self.classes_, self.features_ = corpus.classes, features
        self.unmatched_phrases_, self.contested_phrases_ = corpus.unmatched, rationales.contested()
        self._report(corpus.n_elsewhere)
        self.reference_ = (
            describe_matrix(matrix, self._probabilities(matrix), corpus.labelled) if corpus.users else None
        )
        return self.calibrate_shares(None)

    def _fit_default(self, fit: DefaultFit) -> None:
        coef, intercept, shares = fit.fit()
        if not coef.any():
            raise ValueError(
                "No term tells the classes apart: the rationales are masked, cancel out, or hold only words that "
                "one person uses. Add labelled texts or other keywords."
            )
        self.coef_, self.intercept_, self.class_prior_ = np.ascontiguousarray(coef), intercept, shares
        self.blank_scores_ = log_odds(outputs(shares))
        self.transitive_coef_ = self.transitive_intercept_ = None
        self.best_params_, self.tuning_ = {}, []

    def _fit_paper(self, fit: paper.PaperFit, grids: dict[str, Any]) -> None:
        corpus, transitive = fit.corpus, self.method == "transitive"
        self.best_params_, self.tuning_ = fit.tune(grids, self.dev_size, transitive)
        direct, *second = fit.fit(self.best_params_, transitive)
        self.coef_, self.intercept_ = direct.weights.T.copy(), direct.intercept
        self.transitive_coef_ = second[0].weights.T.copy() if second else None
        self.transitive_intercept_ = second[0].intercept if second else None
        self.class_prior_ = corpus.labelled_shares()

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (n_rows, n_classes), in the order of `classes_`."""
        check_is_fitted(self, "coef_")
        return self._probabilities(self.features_.transform(X))

    def _probabilities(self, matrix: Any) -> np.ndarray:
        model = paper.Linear(self.coef_.T, self.intercept_)
        if not self.best_params_:
            scores = model.scores(matrix)
            if hasattr(self, "blank_scores_"):  # release 0.1 had none
                scores[~nonzero_rows(matrix)] = self.blank_scores_
            return probabilities(scores)
        assert isinstance(self.features_, TextFeatures)
        matrix = paper.weigh(matrix, self.features_.idf_)
        direct = paper.paper_probabilities(model.scores(matrix))
        if self.transitive_coef_ is None:
            return direct
        second = paper.paper_probabilities(matrix @ self.transitive_coef_.T + self.transitive_intercept_)
        return paper.mix_models(direct, second, self.best_params_["mix"])

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithms of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """The log-odds of `classes_[1]`; for more than two classes, each class's log-probability."""
        logs = self.predict_log_proba(X)
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs

    def predict(self, X: Any) -> np.ndarray:
        """Each row's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the name of each column of `coef_`. `input_features` is ignored."""
        check_is_fitted(self, "coef_")
        return self.features_.get_feature_names_out()

    def _check_parameters(self) -> dict[str, list[float] | None]:
        """Return the values to try for each tuned setting, or None where the caller gave none."""
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}; got {getattr(self, name)!r}.")
        if not (isinstance(self.dev_size, Real) and 0 <= self.dev_size <= 0.5):
            raise ValueError(f"dev_size must be a share from 0 to 0.5; got {self.dev_size!r}.")
        usual = RationaleClassifier().get_params()
        unused = ["scheme", "train_on", "dev_size", *RANGES] if self.method == "auto" else ["class_shares"]
        for name in unused + ["mix"] * (self.method == "direct"):
            if not np.array_equal(getattr(self, name), usual[name]):
                raise ValueError(f"{name} has no effect with method={self.method!r}. Change one of the two.")
        return {name: _grid(name, getattr(self, name)) for name in RANGES}

    def _new_features(self) -> AutoFeatures | TextFeatures:
        kinds = (AutoFeatures, TextFeatures) if self.method == "auto" else (TextFeatures,)
        features: Any = kinds[0]() if self.features is None else self.features
        if not isinstance(features, kinds):
            raise TypeError(
                f"With method={self.method!r}, features must be {' or '.join(kind.__name__ for kind in kinds)}; "
                f"got {type(features).__name__}."
            )
        features = clone(features)
        check_word_list("keep", features.keep)
        if features.follows_column is not None:
            raise ValueError("features has a follows_column, but rationales are text. Use follow_bags as y.")
        if self.n_threads is not None:
            features.n_threads = self.n_threads
        if self.method != "auto":
            if features.ngram_range == "auto" and features.weighting == "tfidf":
                features.ngram_range = (1, 2)
            features.weighting = "count"
        return features

    def _check_sources(self, corpus: Corpus) -> None:
        """Refuse what the method cannot learn from."""
        has_bags, seen = corpus.population is not None, np.unique(corpus.labels[corpus.labelled])
        if self.method == "auto" and not has_bags and corpus.shares is None and len(seen) < 2:
            found = f"labels of one class, {corpus.classes[seen].tolist()}" if len(seen) else "no labels"
            raise ValueError(
                f"y has {found}, so the class shares are unknown. State them, for every class, as in "
                "class_shares={'male': 0.45, 'female': 0.55}."
            )
        if len(corpus.classes) < 2:
            raise ValueError(f"There is one class, {corpus.classes.tolist()}; the paper's models need two.")
        if not (corpus.users or corpus.keywords):
            raise ValueError(
                "There are no texts and no keywords. Pass texts, or give the phrases as {label: [phrase, ...]}."
            )
        n_terms = len(set(corpus.annotations.phrases) - set(corpus.unmatched))
        if not (has_bags or len(seen) > 1 or n_terms):
            raise ValueError(
                "There is nothing to learn from: y does not tell classes apart, and no rationale occurs in "
                f"the texts. Unmatched: {examples(corpus.unmatched) or 'none'}."
            )
        if self.method != "auto" and has_bags:
            raise ValueError(f"method={self.method!r} learns from labels, not from bags. Use method='auto'.")
        if self.method == "transitive" and len(corpus.labelled) == len(corpus.users):
            raise ValueError("method='transitive' needs texts without a label. Pass them as unlabeled=.")

    def _report(self, n_elsewhere: int) -> None:
        lists = {
            "occur in no training text (unmatched_phrases_)": self.unmatched_phrases_,
            "are claimed by more than one class (contested_phrases_)": self.contested_phrases_,
        }
        notes = [f"{len(found):,} phrases {what}: {examples(found)}." for what, found in lists.items() if found]
        if n_elsewhere:
            notes.append(
                f"{n_elsewhere:,} marks were left out, as their text_id is not among the training texts; "
                "drop that column to use them."
            )
        if notes:
            warnings.warn(" ".join(notes), RationaleWarning, stacklevel=3)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in self._not_saved}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.target_tags.required = False
        return tags


def _text_column(features: AutoFeatures | TextFeatures) -> Hashable:
    if isinstance(features, TextFeatures):
        return features.text_column
    names = features.text_columns
    if names is not None and (isinstance(names, str) or len(names) != 1):
        raise ValueError(f"Rationales apply to one text, so text_columns must be a list of one name; got {names!r}.")
    return None if names is None else next(iter(names))


def _grid(name: str, values: Any) -> list[float] | None:
    if values is None:
        return None
    grid, (low, high) = np.ravel(values), RANGES[name]
    if grid.dtype.kind not in "iuf" or not len(grid) or not ((low <= grid) & (grid <= high)).all():
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, or a list of them; got {values!r}.")
    return grid.tolist()
