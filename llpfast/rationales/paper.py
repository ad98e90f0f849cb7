"""Volkova and Yarowsky's direct and transitive models, tuned on a development split."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from llpfast.core.folds import deal
from llpfast.loss.link import probabilities
from llpfast.rationales.annotations import Annotations
from llpfast.rationales.corpus import Corpus
from llpfast.rationales.posts import posts_with
from llpfast.rationales.schemes import Examples, apply_scheme, join
from llpfast.text import TextFeatures

TRAINING_SETS: tuple[str, ...] = ("T", "R", "T+R", "T'+R")
GRIDS = {"xi": (0.1, 0.3, 1, 3, 10, 50, 200), "C": (1, 10, 100), "mix": (1, 0.75, 0.5, 0.25, 0)}
# For when there is no development split.
UNTUNED = {"xi": 1, "C": 10, "mix": 0.5}


def weigh(counts: sparse.csr_array, idf: np.ndarray) -> sparse.csr_array:
    """Tf-idf rows of unit length. The square root damps counts, and unlike 1 + log allows those below 1."""
    values = np.sqrt(counts.data, dtype=np.float64) * idf[counts.indices]
    rows = sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)
    return normalize(rows, copy=False) if rows.shape[0] else rows


def mix_models(direct: np.ndarray, transitive: np.ndarray, mix: float) -> np.ndarray:
    """Eq. 3, on probabilities."""
    return mix * direct + (1 - mix) * transitive


def paper_probabilities(scores: np.ndarray) -> np.ndarray:
    """Eq. 1, and for more classes LIBLINEAR's rule: each against the rest, normalised."""
    return probabilities(scores, ova=True)


class Linear(NamedTuple):
    weights: np.ndarray  # (n_terms, n_scores)
    intercept: np.ndarray

    def scores(self, X: Any) -> np.ndarray:
        return X.dot(self.weights) + self.intercept


@dataclass(frozen=True)
class PaperFit:
    """What the models share while they are tuned."""

    corpus: Corpus
    counts: sparse.csr_array
    features: TextFeatures
    scheme: str
    train_on: str
    seed: int

    def tune(self, given: dict[str, Any], dev_size: float, transitive: bool) -> tuple[dict[str, float], list]:
        """The best settings among those `given` (None means the usual grid), and each trial's result."""
        grids = {name: GRIDS[name] if values is None else values for name, values in given.items()}
        if self.train_on == "T":
            grids["xi"] = grids["xi"][:1]
        labelled = self.corpus.labelled
        dev = labelled[_development_split(self.corpus.labels[labelled], dev_size, self.seed)]
        if not len(dev) or all(len(grids[name]) == 1 for name in ("xi", "C", "mix")[: 2 + transitive]):
            if any(values is not None and len(values) > 1 for values in given.values()):
                raise ValueError(
                    f"{len(labelled)} labelled texts leave no development split at dev_size={dev_size}. "
                    "Label more, or give one value each for xi, C and mix."
                )
            return {name: UNTUNED[name] if given[name] is None else given[name][0] for name in given}, []
        rows, annotations = np.setdiff1d(labelled, dev), self.corpus.annotations.without(dev)
        X, truth = weigh(self.counts[dev], self.features.idf_), self.corpus.labels[dev]

        def trial(settings: dict[str, float], found: np.ndarray) -> dict[str, float]:
            right, loss = found.argmax(axis=1) == truth, -np.log(found[np.arange(len(dev)), truth])
            return settings | {"accuracy": float(right.mean()), "log_loss": float(loss.mean())}

        # One setting at a time: xi at the middle C, then C, then the mix.
        build, models, trials = self.training_set(rows, annotations), {}, []
        best = {"xi": grids["xi"][0], "C": grids["C"][len(grids["C"]) // 2], "mix": 1}
        for name in ("xi", "C"):
            for settings in (best | {name: value} for value in grids[name]):
                if (key := (settings["xi"], settings["C"])) not in models:
                    models[key] = self.fit_one(build(settings["xi"]), settings["C"])
                    trials.append(trial(settings, paper_probabilities(models[key].scores(X))))
            best = _best(trials)
        if transitive:
            first = models[best["xi"], best["C"]]
            direct, second = (paper_probabilities(m.scores(X)) for m in (first, self.follow(first, rows, best["C"])))
            trials += [trial(best | {"mix": mix}, mix_models(direct, second, mix)) for mix in grids["mix"]]
            best = _best(trials[-len(grids["mix"]) :])
        return best, trials

    def fit(self, settings: dict[str, float], transitive: bool) -> list[Linear]:
        """The direct model on all labelled rows, and if `transitive` the second one."""
        rows = self.corpus.labelled
        direct = self.fit_one(self.training_set(rows, self.corpus.annotations)(settings["xi"]), settings["C"])
        return [direct, self.follow(direct, rows, settings["C"])] if transitive else [direct]

    def follow(self, direct: Linear, rows: np.ndarray, C: float) -> Linear:
        """Learn from the labels that `direct` gives to the unlabelled rows, beside the labelled `rows`."""
        pool = self.counts[self.corpus.labels < 0]
        guesses = paper_probabilities(direct.scores(weigh(pool, self.features.idf_))).argmax(axis=1)
        return self.fit_one(join(self.examples(rows), (pool, guesses, np.ones(len(guesses)))), C)

    def examples(self, rows: np.ndarray) -> Examples:
        return self.counts[rows], self.corpus.labels[rows], self.corpus.weights[rows]

    def training_set(self, rows: np.ndarray, annotations: Annotations) -> Callable[[float], Examples]:
        """T, R, T+R or T'+R for the labelled `rows`, as a function of xi."""
        counts, codes, weights = self.examples(rows)
        if self.train_on == "T'+R":
            users, marked = (
                [self.corpus.users[row] for row in rows],
                list(compress(annotations.phrases, annotations.counts)),
            )
            counts = self.features.transform(posts_with(users, marked, self.features.n_threads))
        elif self.train_on == "R":
            counts = sparse.csr_array(counts.shape)
            if self.scheme != "III":  # which needs users, if silent ones, to give the phrases to
                counts, codes, weights = counts[:0], codes[:0], weights[:0]
        texts, phrases = (counts, codes, weights), self.features.transform(annotations.phrases)
        if self.train_on == "T":
            return lambda xi: texts
        return lambda xi: apply_scheme(
            texts, (phrases, annotations.codes, annotations.counts), self.scheme, xi, self.seed
        )

    def fit_one(self, examples: Examples, C: float) -> Linear:
        """LIBLINEAR, on the columns that the examples use."""
        counts, codes, weights = examples
        classes = self.corpus.classes
        absent = np.setdiff1d(np.arange(len(classes)), codes)
        used = np.flatnonzero(np.bincount(counts.indices, minlength=counts.shape[1]))
        if len(absent) or not len(used):
            lacking = f"example of the class {classes[absent].tolist()}" if len(absent) else "known term"
            raise ValueError(
                f"Training on {self.train_on} with scheme {self.scheme} leaves no {lacking}. Add labelled "
                "texts or rationales; with rationales alone, use scheme 'I' or 'II'."
            )
        X = weigh(counts, self.features.idf_)[:, used]
        targets = [1] if len(classes) == 2 else range(len(classes))
        model = Linear(np.zeros((counts.shape[1], len(targets))), np.zeros(len(targets)))
        for column, target in enumerate(targets):
            solver = LogisticRegression(C=C, solver="liblinear", max_iter=1000, random_state=self.seed)
            solver.fit(X, codes == target, sample_weight=weights)
            model.weights[used, column], model.intercept[column] = solver.coef_[0], solver.intercept_[0]
        return model


def _development_split(codes: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A mask of about this share of each class's rows. A class's only row stays out."""
    order = np.lexsort([np.random.default_rng(seed).random(len(codes)), codes])
    a, b = Fraction(share).limit_denominator(100).as_integer_ratio()
    folds = deal(order[np.bincount(codes)[codes[order]] > 1], len(codes), b)
    return (folds >= 0) & ((folds * a + b // 2) % b >= b - a)  # a of the b folds, evenly spaced


def _best(trials: list[dict[str, float]]) -> dict[str, float]:
    """A small development split gives many ties."""
    best = min(trials, key=lambda trial: (-trial["accuracy"], trial["log_loss"]))
    return {name: best[name] for name in GRIDS}
