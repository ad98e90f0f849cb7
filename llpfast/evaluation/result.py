"""What `validate` found, and what it means."""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from llpfast.bags import BagKFold, WithinBagKFold

SIGNIFICANCE = 0.05
_BAG_COLUMNS = ["bag", "source", "rows", "class", "stated", "predicted", "expected", "surprise"]


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """What `validate` returns. Print it for a summary. Figures that could not be measured are NaN.

    Attributes
    ----------
    model : estimator or Pipeline
        Fitted on all the bags, and calibrated for `estimate_share`.
    classes, stated_shares, predicted_shares : ndarray of shape (n_classes,)
        Each class, its share of the bagged rows by the bags' proportions, and by the model's predictions.
    splitter : BagKFold or WithinBagKFold
    joins : tuple of JoinReport
        As the bags recorded them.
    n_folds : int
    error, rescaled_error, constant_error : float
        The mean absolute error of held-out proportions: of the ``predicted`` ones, of the ``expected`` ones
        (see `bags`), and of each source's mean.
    accuracy : float
        On held-out labelled rows, if there are labels and no groups.
    correlation : float
        Of stated and held-out proportions within sources, with bags weighted by their precision.
    null_correlations : ndarray
        The same with proportions swapped between bags.
    noise : float
        The standard deviation of stated proportions about the expected ones, beyond sampling error. It
        includes what the model gets wrong for whole bags.
    sources : DataFrame
        Those figures for each source.
    bags : DataFrame
        For each tested bag and one class (the second of two, or else the one that is furthest off): the
        ``stated`` share, the held-out mean probability (``predicted``), that rescaled to match the stated
        shares (``expected``), and stated less expected in standard deviations (``surprise``).
    untested_because : str
        Why there is no test against chance, if there is none.
    """

    model: Any
    classes: np.ndarray
    stated_shares: np.ndarray
    predicted_shares: np.ndarray
    splitter: BagKFold | WithinBagKFold
    joins: tuple[Any, ...]
    n_folds: int = 0
    error: float = np.nan
    rescaled_error: float = np.nan
    constant_error: float = np.nan
    accuracy: float = np.nan
    correlation: float = np.nan
    null_correlations: np.ndarray = field(default_factory=lambda: np.empty(0))
    noise: float = np.nan
    sources: pd.DataFrame = field(default_factory=pd.DataFrame)
    bags: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=_BAG_COLUMNS))
    untested_because: str = ""

    @property
    def within_bags(self) -> bool:
        """Whether parts of bags were held out, and not whole ones."""
        return isinstance(self.splitter, WithinBagKFold)

    @property
    def labels_only(self) -> bool:
        """Whether labelled rows were held out, there being no groups."""
        return not np.isnan(self.accuracy)

    @property
    def p_value(self) -> float:
        """The chance of so high a correlation if proportions had nothing to do with the rows."""
        null = self.null_correlations
        return (1 + int((null >= self.correlation - 1e-9).sum())) / (1 + len(null)) if len(null) else np.nan

    @property
    def collapsed(self) -> bool:
        """Whether all classes but one get under a tenth of the rows that the bags say they have."""
        top = self.predicted_shares.argmax()
        return bool(1 - self.predicted_shares[top] < 0.1 * (1 - self.stated_shares[top]))

    @property
    def status(self) -> str:
        """One of "signal", "no signal", "collapsed" and "untested"."""
        if self.p_value > SIGNIFICANCE:
            return "no signal"
        return "collapsed" if self.collapsed else "untested" if self.untested_because else "signal"

    @property
    def verdict(self) -> str:
        """The finding, in plain words."""
        held_out = "held-out parts of the bags" if self.within_bags else "held-out bags"
        figures = f"(correlation {self.correlation:.2f}, p = {self.p_value:.3f})"
        if self.untested_because:
            finding = f"Untested: this model may or may not have learnt anything. {self.untested_because}"
        elif self.labels_only and self.status == "no signal":
            finding = (
                f"No signal shown: chance could predict the {len(self.bags):,} held-out labels as well {figures}. "
                "A few dozen labels can miss a useful model: label more rows before you rely on it."
            )
        elif self.labels_only:
            finding = f"The model predicts the {len(self.bags):,} held-out labels better than chance {figures}."
        elif self.status == "no signal":
            finding = (
                f"No signal: the model predicts {held_out} no better than chance would {figures}. "
                "Do not rely on it. More bags, or bags whose proportions differ more, may help."
            )
        else:
            finding = f"The bags carry signal: the model predicts {held_out} better than chance {figures}."
        if not self.collapsed:
            return finding
        top = self.predicted_shares.argmax()
        collapse = (
            f"Collapsed: {self.predicted_shares[top]:.1%} of the rows are called '{self.classes[top]}', where "
            f"the bags say {self.stated_shares[top]:.1%}. Do not use these predictions as labels."
        )
        return f"{finding} {collapse}" if self.status == "no signal" else f"{collapse} {finding}"

    def suspects(self, n: int = 10) -> pd.DataFrame:
        """Return the `n` rows of ``bags`` whose stated proportion looks most wrong."""
        return self.bags.sort_values("surprise", key=abs, ascending=False, kind="stable").head(n)

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values, with None for NaN."""
        errors = ("error", "rescaled_error", "constant_error")
        figures = ("n_folds", *errors, "accuracy", "correlation", "p_value", "noise")
        labels = [str(label) for label in self.classes]
        return {
            "status": self.status,
            "verdict": self.verdict,
            "within_bags": self.within_bags,
            **{name: None if np.isnan(value := getattr(self, name)) else value for name in figures},
            "stated_shares": dict(zip(labels, self.stated_shares.tolist(), strict=True)),
            "predicted_shares": dict(zip(labels, self.predicted_shares.tolist(), strict=True)),
            "sources": json.loads(self.sources.reset_index().to_json(orient="records")),
            "suspects": json.loads(self.suspects().astype({"bag": str, "class": str}).to_json(orient="records")),
        }

    def __repr__(self) -> str:
        lines = [self.verdict]
        if self.labels_only:
            lines.append(f"  Held-out accuracy: {self.accuracy:.1%}; of a constant: {self.stated_shares.max():.1%}")
        elif self.n_folds:
            rescaled = f", or {self.rescaled_error:.3f} once rescaled" if self.rescaled_error < self.error else ""
            lines += [
                f"  Error of held-out proportions: {self.error:.3f}{rescaled}; "
                f"of a constant: {self.constant_error:.3f}",
                f"  Noise in the stated proportions, beyond sampling error: {self.noise:.3f}",
            ]
            lines += [
                f"  Suspect bag {row['bag']}: stated {row['stated']:.0%} {row['class']}, expected {row['expected']:.0%}"
                for row in self.suspects(3).to_dict("records")
                if abs(row["surprise"]) > self.surprise_limit
            ]
        return "\n".join(lines)

    @property
    def surprise_limit(self) -> float:
        """About the largest ``surprise`` that chance gives among so many bags."""
        return float(np.sqrt(2 * np.log(max(len(self.bags), 8))))

    @property
    def share_name(self) -> str:
        """What the shares in ``bags`` are of, for a caption."""
        return f"share of {self.classes[1]}" if len(self.classes) == 2 else "share of the class furthest off"
