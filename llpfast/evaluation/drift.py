"""How a group of new rows differs from the training rows.

If a group was picked by class, its rows are a mixture of the training classes, and a column's mean moves only as its
regression on the class probabilities predicts. What is left over shows that something else picked the group.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from llpfast.evaluation.subgroups import MAX_SUBGROUPS
from llpfast.models.reference import Reference, count_values, precision_of, squared

_SIZE_RATIO = 4  # of the values in a row, beyond which rows are of another kind
_LEAST_SPREAD = 0.2  # of the probabilities about the training shares, as a part of that in training
_FAR = 3  # standard deviations of a column
ENOUGH_ROWS = 30


@dataclass(frozen=True)
class Moments:
    """Sums over the rows of each of several groups, in the columns that a `Reference` describes."""

    is_sparse: bool
    n_values: np.ndarray
    sums: sparse.csr_array
    squares: sparse.csr_array

    @classmethod
    def of(cls, matrix: Any, members: sparse.csr_array, reference: Reference) -> "Moments":
        """`members`, of shape (n_groups, n_rows), marks each group's rows."""
        sums = (sparse.csr_array((members @ values)[:, reference.columns]) for values in (matrix, squared(matrix)))
        moments = cls(sparse.issparse(matrix), np.zeros(MAX_SUBGROUPS), *sums)
        moments.n_values[: members.shape[0]] = members @ count_values(matrix)
        for values in (moments.sums, moments.squares):  # later batches may bring more groups
            values.resize(MAX_SUBGROUPS, len(reference.columns))
        return moments

    def __add__(self, other: "Moments") -> "Moments":
        totals = self.n_values + other.n_values, self.sums + other.sums, self.squares + other.squares
        return Moments(self.is_sparse, *totals)


@dataclass(frozen=True)
class Drift:
    """One group against the training rows. Distances are in standard deviations of one row."""

    by_class: float  # how far the mean probabilities moved
    by_feature: float  # how far any column moved beyond that, less what chance explains
    unlike: str  # why the model may not apply to these rows at all; empty if there is no such sign

    @property
    def notice(self) -> str:
        return self.unlike and f"These rows look unlike the training rows: {self.unlike}."

    @property
    def feature_weight(self) -> float:
        """The belief that the group was picked by something other than its class.

        An imperfect model leaves some residual in a group picked by class, in proportion to the shift.
        """
        odds = (self.by_feature / (0.5 * self.by_class + 0.08)) ** 4
        return odds / (1 + odds)


def measure_drift(reference: Reference, probabilities: np.ndarray, moments: Moments, group: int) -> Drift:
    """Compare the rows of `group`, which have these `probabilities`, with the training rows."""
    n_rows, shift = len(probabilities), probabilities.mean(axis=0) - reference.mean_probabilities
    means, squares = (values[[group]].toarray()[0] / n_rows for values in (moments.sums, moments.squares))
    explained = ((reference.slopes @ reference.covariance) * reference.slopes).sum(axis=1)
    # A rare term's variance is understated on whichever side lacks it; and rounding is no difference.
    floor = np.maximum(squares - means**2, 1e-6 * (reference.means**2 + reference.deviations**2) + 1e-300)
    residuals = np.abs(means - reference.means - reference.slopes @ shift)
    distances = residuals / np.sqrt(np.maximum(reference.deviations**2 - explained, floor))
    chance = np.sqrt((1 / n_rows + 1 / reference.n_rows) * 2 * np.log(2 * len(means)))
    by_class = np.sqrt(max(shift @ precision_of(reference.covariance) @ shift, 0))

    unlike, values_per_row = "", moments.n_values[group] / n_rows
    spread = np.square(probabilities - reference.mean_probabilities).sum(axis=1).mean()
    if moments.is_sparse and abs(np.log((values_per_row + 1) / (reference.values_per_row + 1))) > np.log(_SIZE_RATIO):
        unlike = (
            f"each has about {values_per_row:,.0f} known features, where a training row had "
            f"{reference.values_per_row:,.0f}. Single posts against people's pooled posts do that, and so does "
            "another language"
        )
    elif n_rows >= ENOUGH_ROWS and spread < _LEAST_SPREAD * np.trace(reference.covariance):
        unlike = "the model tells them apart far less than it did the training rows, which it may have memorised"
    elif n_rows >= ENOUGH_ROWS and not moments.is_sparse and _out_of_range(reference, means, squares):
        unlike = "a column lies far outside its range in training, as if its unit had changed"
    return Drift(float(by_class), float(max(distances.max() - chance, 0)), unlike)


def _out_of_range(reference: Reference, means: np.ndarray, squares: np.ndarray) -> bool:
    """Whether a measurement moved further than any subgroup of a tenth of the training rows could (Cantelli).

    A column that is constant in the group may be a rare category.
    """
    varies = squares - means**2 > 1e-6 * squares
    far = np.abs(means - reference.means) > _FAR * reference.deviations
    return bool((far & varies & (reference.deviations > 0)).any())
