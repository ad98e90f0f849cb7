"""What `validate` found, and what it means."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from llpfast.bags import BagKFold, WithinBagKFold
from llpfast.core.terminal import printable
from llpfast.evaluation.individuals import Individuals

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
    individuals : Individuals
        What the bags, and any labels among them, say about accuracy on single rows.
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
    individuals: Individuals = field(default_factory=Individuals)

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
        """Whether the model predicts groups: one of "signal", "no signal", "collapsed" and "untested"."""
        if self.p_value > SIGNIFICANCE:
            return "no signal"
        return "collapsed" if self.collapsed else "untested" if self.untested_because else "signal"

    @property
    def light(self) -> str:
        """Red if the model should not be used, green if labels confirm it, and otherwise amber."""
        if self.status in ("no signal", "collapsed") or self.individuals.status in ("no better", "doubtful"):
            return "red"
        return "green" if self.status == "signal" and self.individuals.status == "confirmed" else "amber"

    @property
    def verdict(self) -> str:
        """Both findings, in plain words."""
        return f"{self.on_groups} {self.on_individuals}"

    @property
    def on_individuals(self) -> str:
        """Does the model classify individuals?"""
        if self.status in ("no signal", "collapsed") and self.individuals.status != "confirmed":
            return "Nothing shows that it classifies individuals."
        return str(self.individuals)

    @property
    def next_steps(self) -> list[str]:
        """What to do about the verdict."""
        labels = "Label about 100 rows drawn at random, and score the model on them with `evaluate`."
        sample = "For a share that holds however good the model is, pass such labels as `sample`."
        terms = "Read the strongest terms. If they name places or people, `mask` those and fit again."
        suspects = ["Check the suspect bags against their source."] * bool(len(self.outliers()))
        if self.status == "collapsed":
            return ["Do not use the predicted classes. Ranks and shares may still be good.", labels]
        if self.status == "no signal":
            more = "Label more rows" if self.labels_only else "Add bags, above all ones whose proportions differ more"
            return [f"{more}, or give the model features that say more about the class.", labels, sample]
        if self.light == "green":
            return ["Check each subgroup that your conclusion depends on, with `evaluate` and `by`.", *suspects, sample]
        caution = ["Do not use the predictions for individuals until labels confirm them."] * (self.light == "red")
        return [*caution, labels, terms, *suspects, sample]

    @property
    def on_groups(self) -> str:
        """Does the model predict groups?"""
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

    def outliers(self, n: int = 10) -> pd.DataFrame:
        """Return those `suspects` that are further off than chance explains, if the model is fit to judge them."""
        worst = self.suspects(0 if self.status == "no signal" or self.labels_only else n)
        return worst[worst["surprise"].abs() > self.surprise_limit]

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values, with None for NaN."""
        errors = ("error", "rescaled_error", "constant_error")
        figures = ("n_folds", *errors, "accuracy", "correlation", "p_value", "noise")
        labels = [str(label) for label in self.classes]
        return {
            "status": self.status,
            "verdict": self.verdict,
            "light": self.light,
            "individuals": {"status": self.individuals.status}
            | {name: None if np.isnan(value) else value for name, value in asdict(self.individuals).items()},
            "within_bags": self.within_bags,
            **{name: None if np.isnan(value := getattr(self, name)) else value for name in figures},
            "stated_shares": dict(zip(labels, self.stated_shares.tolist(), strict=True)),
            "predicted_shares": dict(zip(labels, self.predicted_shares.tolist(), strict=True)),
            "sources": json.loads(self.sources.reset_index().to_json(orient="records")),
            "suspects": json.loads(self.suspects().astype({"bag": str, "class": str}).to_json(orient="records")),
        }

    def __repr__(self) -> str:
        lines = [self.on_groups]
        if self.n_folds and not self.labels_only:
            if self.status == "signal" and (error := min(self.error, self.rescaled_error)) < self.constant_error:
                how = ", once rescaled" * (error < self.error)
                lines.append(
                    f"  Error of held-out proportions{how}: {error:.3f}; of a constant: {self.constant_error:.3f}"
                )
            lines.append(f"  Noise in the stated proportions, beyond sampling error: {self.noise:.3f}")
            lines += [
                f"  Suspect bag {row['bag']}: stated {row['stated']:.0%} {row['class']}, expected {row['expected']:.0%}"
                for row in self.outliers(3).to_dict("records")
            ]
        lines.append(self.on_individuals)
        return printable("\n".join(lines))

    @property
    def surprise_limit(self) -> float:
        """About the largest ``surprise`` that chance gives among so many bags."""
        return float(np.sqrt(2 * np.log(max(len(self.bags), 8))))

    @property
    def share_name(self) -> str:
        """What the shares in ``bags`` are of, for a caption."""
        return f"share of {self.classes[1]}" if len(self.classes) == 2 else "share of the class furthest off"
