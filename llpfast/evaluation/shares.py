"""The class shares of a new group, or of each of its subgroups."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from llpfast.core.terminal import printable
from llpfast.evaluation.calibration import Calibration, is_calibrated, scores_of
from llpfast.evaluation.drift import Drift
from llpfast.evaluation.pipelines import classifier_of
from llpfast.evaluation.recalibration import calibrate
from llpfast.evaluation.rows import Scored, refuse_training_labels, score_rows
from llpfast.evaluation.sampling import corrected_shares
from llpfast.evaluation.shift import unlabelled_shares
from llpfast.evaluation.subgroups import check_level, column_for, label_codes, split_rows
from llpfast.evaluation.tally import Tally

_USUALLY_UNEXPLAINED = 0.55  # of the class's variance, by a model that is 80% right


@dataclass(frozen=True, eq=False)
class ShareEstimate:
    """What `estimate_share` returns. Print it for a summary.

    Attributes
    ----------
    classes, shares, lower, upper : ndarray of shape (n_classes,)
        Each class, its estimated share, and the ends of its interval.
    level : float
        The probability that each interval is meant to hold its share.
    n_rows : int
        The rows that the shares are of.
    assumes : str
        What the intervals rest on.
    n_unknown : int
        Further rows, left out since they hold nothing that the model knows.
    """

    classes: np.ndarray
    shares: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    level: float
    n_rows: int
    assumes: str
    n_unknown: int = 0

    def to_frame(self) -> pd.DataFrame:
        """Return the columns ``share``, ``lower`` and ``upper``, indexed by class."""
        columns = {"share": self.shares, "lower": self.lower, "upper": self.upper}
        return pd.DataFrame(columns, pd.Index(self.classes, name="class"))

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values."""
        classes = self.to_frame().rename(index=str).to_dict("index")
        return {"classes": classes} | {
            name: getattr(self, name) for name in ("level", "n_rows", "n_unknown", "assumes")
        }

    def __str__(self) -> str:
        width = max(len(str(label)) for label in self.classes)
        lines = [
            f"  {label!s:<{width}}  {share:6.1%}  ({lower:.1%} to {upper:.1%})"
            for label, share, lower, upper in self.to_frame().itertuples()
        ]
        head = f"Shares among {self.n_rows:,} row{'s' * (self.n_rows > 1)}, with {self.level * 100:g}% intervals:"
        if self.n_unknown:
            lines.append(f"Left out, with nothing that the model knows: {self.n_unknown:,} more.")
        return printable("\n".join([head, *lines, self.assumes]))


def estimate_share(
    model: Any, X: Any, calibration: Any = None, *, level: float = 0.9, sample: Any = None
) -> ShareEstimate:
    """Estimate the class shares of a new group, with intervals.

    In a group picked by class, such as an audience, mean probability is pulled toward the training shares, and must
    be corrected. In one picked by a feature, such as graduates, it must not be. The group's rows are compared with
    the training rows to tell which holds, and the interval spans what they leave open.

    Parameters
    ----------
    model : fitted classifier or Pipeline
    X : as for ``model.predict_proba``
        The group's rows. Without `sample`, those with nothing that the model knows are left out.
    calibration : (X, labels) or (X, Bags), optional
        Rows from anywhere that the model was not trained on. Labels may come in any mix of classes.
        By default the calibration that `validate` left on its ``model`` is used, or else the model's own.
    level : float
        The intervals' coverage.
    sample : (rows, labels), optional
        Rows drawn at random from `X`, or their positions or pandas index, and their labels. The intervals then hold
        however bad the model is.

    Returns
    -------
    ShareEstimate

    References
    ----------
    Saerens, Latinne and Decaestecker, "Adjusting the outputs of a classifier to new a priori probabilities: a
    simple procedure", 2002.

    Angelopoulos, Bates, Fannjiang, Jordan and Zrnic, "Prediction-powered inference", 2023.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from llpfast import AutoFeatures, LLPClassifier, estimate_share
    >>> from llpfast.datasets import simulate_population
    >>> people, others = simulate_population(), simulate_population(500, random_state=1)
    >>> model = make_pipeline(AutoFeatures(), LLPClassifier()).fit(people.posts, people.bags)
    >>> print(estimate_share(model, others.posts, sample=(range(100), others.labels[:100])))
    Shares among 500 rows, with 90% intervals:
      cat ...
      dog ...
    """
    scored = score_rows(model, X)
    tally = Tally(model).add(scored)
    if sample is not None:
        tally.add_sample(*_labelled_sample(model, X, scored, sample)[1:])
    return share_of(tally, calibration, level)


def share_table(
    model: Any, X: Any, by: Any, calibration: Any = None, *, level: float = 0.9, sample: Any = None
) -> pd.DataFrame:
    """Do `estimate_share` for each subgroup of `X`.

    Parameters
    ----------
    model, X, calibration, level
        As for `estimate_share`.
    by : sequence of shape (n_rows,), or the name of a column of `X`
    sample : (positions, labels), optional
        Positions in `X`, drawn at random from all of it or from each subgroup, and their labels.

    Returns
    -------
    DataFrame
        For each ``group`` and ``class``: ``share``, ``lower`` and ``upper``; the ``rows`` that they are of, the
        ``unknown`` ones left out, and the ``basis`` of the estimate.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from llpfast import AutoFeatures, LLPClassifier, share_table
    >>> from llpfast.datasets import simulate_population
    >>> people, others = simulate_population(), simulate_population(500, random_state=1)
    >>> model = make_pipeline(AutoFeatures(), LLPClassifier()).fit(people.posts, people.bags)
    >>> by = ["busy" if len(posts) > 12 else "quiet" for posts in others.posts]
    >>> share_table(model, others.posts, by)
       group class  share  lower  upper  rows  unknown  basis
    0   busy   cat  ...
    """
    codes, names = split_rows(X, by)
    scored = score_rows(model, X)
    tally = Tally(model).add(scored, codes)
    if sample is not None:
        positions, probabilities, labels = _labelled_sample(model, X, scored, sample)
        if positions is None:
            raise TypeError("With `by`, give the sample as (positions in X, labels), so that it can be split too.")
        tally.add_sample(probabilities, labels, codes[positions])
    return table_of(tally, names, calibration, level)


def share_from_probabilities(
    model: Any, probabilities: Any, calibration: Any = None, *, level: float = 0.9
) -> ShareEstimate:
    """Do `estimate_share` on a group's ``model.predict_proba``, which may have been computed in batches.

    Probabilities do not show how the group was picked. It is taken to be by class, and the interval allows for both.
    """
    probabilities = np.asarray(probabilities, dtype=np.float64)
    scored = Scored(probabilities, None, np.full(probabilities.shape[:1], True))
    return share_of(Tally(model).add(scored), calibration, level)


def share_of(tally: Tally, calibration: Any, level: float) -> ShareEstimate:
    """The estimate for a tally of one group."""
    ((estimate, _),) = _estimates(tally, calibration, level)
    return estimate


def table_of(tally: Tally, names: Any, calibration: Any, level: float) -> pd.DataFrame:
    """The estimates for a tally of the groups that have these `names`."""
    estimates, bases = zip(*_estimates(tally, calibration, level), strict=True)
    n_classes = len(estimates[0].classes)
    return pd.DataFrame(
        {
            "group": pd.Index(names).repeat(n_classes),
            "class": np.tile(estimates[0].classes, len(estimates)),
            "share": np.concatenate([own.shares for own in estimates]),
            "lower": np.concatenate([own.lower for own in estimates]),
            "upper": np.concatenate([own.upper for own in estimates]),
            "rows": np.repeat([own.n_rows for own in estimates], n_classes),
            "unknown": np.repeat([own.n_unknown for own in estimates], n_classes),
            "basis": np.repeat(bases, n_classes),
        }
    )


def _labelled_sample(
    model: Any, X: Any, scored: Scored, sample: Any
) -> tuple[np.ndarray | None, np.ndarray, np.ndarray]:
    """Return the labelled rows' positions (None if the rows themselves were given), probabilities and classes."""
    if not isinstance(sample, tuple | list) or len(sample) != 2:
        raise TypeError(f"sample must be (rows, labels); got a {type(sample).__name__}.")
    (rows, labels), classes = sample, classifier_of(model).classes_
    is_column = isinstance(rows, list | tuple | range) or getattr(rows, "ndim", 0) == 1
    if is_column and isinstance(X, pd.Series | pd.DataFrame) and _is_index(rows, labels, X.index):
        labels, rows = column_for(pd.Series(index=rows, dtype=float), labels, "labels"), X.index.get_indexer_for(rows)
    if not (is_column and isinstance(next(iter(rows), None), int | np.integer | np.bool_)):
        labels, own = label_codes(rows, labels, classes), score_rows(model, rows)
        refuse_training_labels(model, own, labels >= 0)
        return None, own.probabilities[labels >= 0], labels[labels >= 0]
    positions, n_rows = np.asarray(rows), len(scored.known)
    if positions.dtype == bool and len(positions) == n_rows:
        positions = np.flatnonzero(positions)
    if positions.dtype.kind not in "iu" or positions.min(initial=0) < 0 or positions.max(initial=0) >= n_rows:
        raise ValueError(f"The sample's positions must be whole numbers from 0 to {n_rows - 1:,}, or a mask of X.")
    labels = label_codes(positions, labels, classes)
    positions, first = np.unique(positions[labels >= 0], return_index=True)
    refuse_training_labels(model, scored, positions)
    return positions, scored.probabilities[positions], labels[labels >= 0][first]


def _is_index(rows: Any, labels: Any, index: pd.Index) -> bool:
    """Whether `rows` name entries of the pandas `index`. Plain numbers are positions, unless they index the labels."""
    if isinstance(rows, pd.Index):
        return True
    return isinstance(labels, pd.Series) and labels.index.isin(index).all() and labels.index.equals(pd.Index(rows))


def _estimates(tally: Tally, calibration: Any, level: float) -> list[tuple[ShareEstimate, str]]:
    """Each group's estimate, and a name for what it rests on."""
    check_level(level)
    classes, groups = np.array(classifier_of(tally.model).classes_), tally.groups()
    if tally.has_sample:
        if calibration is not None:
            raise ValueError("Pass `sample` or `calibration`, not both: a sample needs no calibration.")
        estimates = []
        for group in groups:
            n_rows, n_labels = len(group.probabilities), len(group.labels)
            if n_labels > n_rows:
                raise ValueError(f"The sample has {n_labels:,} rows, but the group it is drawn from has {n_rows:,}.")
            figures = corrected_shares(group.probabilities, group.sampled, group.labels, level)
            assumes = f"The intervals assume only that the {n_labels:,} labelled rows were drawn at random from these."
            estimates.append((ShareEstimate(classes, *figures, level, n_rows, assumes), f"{n_labels:,} labels"))
        return estimates

    known = [group.probabilities[group.known] for group in groups]
    if not sum(map(len, known)):
        raise ValueError("No row holds a term or value that the model knows. Are these the right column and language?")
    belief, covariance = calibrate(tally.model, scores_of(np.concatenate(known)), calibration)
    unexplained, estimates = _unexplained(tally, belief), []
    for group, own in zip(groups, known, strict=True):
        if len(own):
            ratios = belief.log_ratios(scores_of(own))
            shares, lower, upper = unlabelled_shares(ratios, belief, covariance, group.drift, unexplained, level)
            basis, finding = _finding(group.drift)
        else:
            shares, lower, upper = np.full(len(classes), np.nan), np.zeros(len(classes)), np.ones(len(classes))
            basis, finding = "nothing known", ""
        n_unknown = int((~group.known).sum())
        assumes = f"{finding} They also assume that {belief.assumes}."
        estimates.append((ShareEstimate(classes, shares, lower, upper, level, len(own), assumes, n_unknown), basis))
    return estimates


def _unexplained(tally: Tally, belief: Calibration) -> np.ndarray:
    """The part of each class's variance that the model left in training, as far as no labels have checked it."""
    if belief.from_labels or tally.reference is None or not is_calibrated(classifier_of(tally.model)):
        return np.full(len(belief.prior), 0 if belief.from_labels else _USUALLY_UNEXPLAINED)
    shares = tally.reference.mean_probabilities
    return 1 - min(belief.slope, 1) * tally.reference.covariance.diagonal() / (shares * (1 - shares) + 1e-12)


def _finding(drift: Drift | None) -> tuple[str, str]:
    """A name for the assumption that the rows allow, and a sentence on it."""
    either = "so the intervals allow for a group picked by class and for one picked by a feature."
    if drift is None:
        return "either", f"The rows could not be compared with those in training, {either}"
    if drift.unlike:
        advice = "The intervals are wide for that reason; labels drawn from these rows (`sample`) would narrow them."
        return "unlike training", f"{drift.notice} {advice}"
    if drift.feature_weight < 0.1:
        return "class", (
            "The rows look like a mix of the training classes, so the intervals assume that each class looks the same "
            "in this group as in training."
        )
    if drift.feature_weight > 0.9:
        return "feature", (
            "The group differs from the training rows in more than its classes, so the intervals assume that the "
            "model's probabilities hold in it, give or take a usual error for a subgroup."
        )
    return "either", f"The rows do not settle how the group was picked, {either}"
