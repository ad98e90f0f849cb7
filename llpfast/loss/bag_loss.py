"""The one loss that every model trains through."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from llpfast.bags import Bags, as_bags
from llpfast.core.members import Members, members_in_place
from llpfast.loss.counts import Counts, countable
from llpfast.loss.link import outputs, probabilities
from llpfast.loss.passes import Scorer, backward, forward
from llpfast.loss.proportions import Proportions, Stated

# By item size. A sum of probabilities below this is close to the kernel's floor, and is redone as a log-sum-exp.
UNDERFLOW = {4: 1e-11, 8: 1e-250}
# Steps of `gradient_hessian` are up to this many times those of EM, so learning rates up to 2 / 4 are stable.
MAX_OVERRELAXATION = 4


class BagLoss:
    """The loss of rows' scores against bags, for training any model from proportions.

    By default it is Ardehaly and Culotta's Eq. 8 summed over bags, ``-sum_b w_b sum_c q_bc log m_bc``. Here q is a
    bag's proportions, w its weight, and m its rows' mean probability: the sigmoid of one score for two classes, and
    else the softmax. A range adds nothing to the gradient while m lies within it. Bags may overlap.

    Parameters
    ----------
    bags : Bags, or labels of shape (n_rows,)
    counts : bool or mask of shape (n_bags,), default=False
        Take these bags' proportions for counts of their very rows, and use the counts' likelihood. It is exact for
        two classes and up to 12 rows, and otherwise multinomial: the bag's size times Eq. 8.
    soft_labels : array of shape (n_rows, n_classes), optional
        Adds ``-sum_i sum_c t_ic log p_ic``. A row's t sums to its weight, which may be 0.
    multi_class : {"softmax", "ova"}, default="softmax"
        "ova" gives each of more than two classes a sigmoid against all others, and fits the middles of ranges.
    n_threads : int, optional
        By default, all available cores.

    References
    ----------
    Ardehaly and Culotta, "Learning from noisy label proportions for classifying online social data", 2017.

    Examples
    --------
    >>> import numpy as np
    >>> from llpfast import BagLoss, Bags
    >>> loss = BagLoss(Bags.from_groups(["a", "a", "b", "b"], {"a": 0.5, "b": 1.0}))
    >>> value, gradient = loss.loss_gradient(np.zeros(4))
    >>> gradient.tolist()
    [0.0, 0.0, -0.25, -0.25]
    """

    def __init__(
        self,
        bags: Bags | Stated | Any,
        *,
        counts: Any = False,
        soft_labels: Any = None,
        multi_class: str = "softmax",
        n_threads: int | None = None,
    ) -> None:
        self.bags = bags = bags if isinstance(bags, Stated) else as_bags(bags)
        n_bags, n_classes = bags.proportions.shape
        if n_classes < 2:
            raise ValueError("The bags have one class; a loss needs at least two.")
        if multi_class not in ("softmax", "ova") or (multi_class == "ova" and soft_labels is not None):
            raise ValueError(f"multi_class must be 'softmax', or 'ova' without soft labels; got {multi_class!r}.")
        if np.shape(counts) not in ((), (n_bags,)) or np.asarray(counts).dtype != bool:
            raise ValueError(f"counts must be True, False or a mask of the {n_bags:,} bags; got {counts!r:.60}.")
        if soft_labels is not None:
            soft_labels, shape = np.asarray(soft_labels, float), (bags.membership.shape[0], n_classes)
            if soft_labels.shape != shape or not (np.isfinite(soft_labels) & (soft_labels >= 0)).all():
                raise ValueError(f"soft_labels must be {shape} numbers from 0 up; its shape is {soft_labels.shape}.")
        self.n_outputs = n_classes if n_classes > 2 else 1
        self.softmax = n_classes > 2 and multi_class == "softmax"
        self.counts, self.soft_labels, self.multi_class, self.n_threads = counts, soft_labels, multi_class, n_threads
        self._weights = weights = bags.weights * np.where(counts, bags.sizes, 1)
        self._counts = None
        if np.any(counts) and (exact := counts & countable(bags) & (weights > 0)).any():
            self._counts, weights = Counts(bags, exact), weights * ~exact
        self._proportions = Proportions(bags, weights, n_classes > 2 and not self.softmax, n_threads)

    def loss_gradient(self, scores: Any) -> tuple[float, np.ndarray]:
        """Return the loss and its gradient.

        Parameters
        ----------
        scores : array of shape (n_rows,) for two classes, else (n_rows, n_classes)
            Log-odds of the second of the bags' sorted classes; or a logit for each. Float32 stays float32.
        """
        scores, rows = np.asarray(scores), self._rows
        shape = self.bags.membership.shape[0], self.n_outputs
        if scores.shape not in (shape, shape[: 1 + (self.n_outputs > 1)]) or scores.dtype.kind not in "iuf":
            wanted = shape if self.n_outputs > 1 else f"({shape[0]},), one log-odds a row, since there are two classes"
            raise ValueError(f"scores must be numbers of shape {wanted}; got {scores.dtype} of shape {scores.shape}.")
        z = np.ascontiguousarray(scores.reshape(shape), np.float32 if scores.dtype == np.float32 else np.float64)
        scorer = _Given(np.zeros(self.n_outputs), np.empty((rows.members.n_bags, 0), z.dtype), z)
        value, gradient, *_ = self.evaluate(lambda function, *args, **_: function(rows, *args), scorer)
        if not np.isfinite(value):
            raise ValueError("scores hold NaN or infinity. If training has diverged, lower its learning rate.")
        return value, gradient.reshape(scores.shape)

    def gradient_hessian(self, scores: Any, data: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and a positive diagonal Hessian: a custom objective for LightGBM and XGBoost.

        Pass the method itself as the objective; their labels are ignored. A row's Hessian is
        ``p (1 - p) sum_b w_b / (n_b min(n_b, 4))`` over its bags. The true diagonal is about n_b / 4 times smaller,
        which would overshoot where a leaf holds a whole bag.
        """
        # Their scikit-learn wrappers pass (labels, scores), and their own interfaces (scores, data set).
        scores = np.asarray(data if isinstance(data, np.ndarray) else scores)
        gradient, mass = self.loss_gradient(scores)[1], self._mass
        p = outputs(probabilities(scores if self.softmax else scores.ravel(), n_threads=self.n_threads))
        hessian = (p * (1 - p)).reshape(len(mass), -1) * mass[:, None]
        return gradient, np.maximum(hessian, 1e-16, dtype=gradient.dtype).reshape(scores.shape)

    def evaluate(self, total: Callable[..., Any], scorer: Scorer) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """The loss over the blocks that `total` sums, and its gradient in the parameters, `per_bag` and intercept."""
        transform, floor = self._counts and self._counts.transform, UNDERFLOW[scorer.per_bag.itemsize]
        sums, *logs = total(forward, scorer, self.softmax, None, False, transform)
        shift, counts = None, None
        value, slopes = self._proportions(sums, shift)
        if sums.min() < floor and slopes[sums < floor].any():
            (shift,) = total(forward, scorer, self.softmax, None, True, None, merge=np.maximum)
            (sums,) = total(forward, scorer, self.softmax, shift, False, None)
            value, slopes = self._proportions(sums, shift)
        if self._counts is not None:
            count_value, count_slopes = self._counts(*logs)
            value, counts = value + count_value, (transform, count_slopes)
        label_value, by_parameter, by_bag, by_intercept = total(backward, scorer, self.softmax, shift, slopes, counts)
        return float(value + label_value), by_parameter, by_bag, by_intercept

    @cached_property
    def _mass(self) -> np.ndarray:
        sizes = self.bags.sizes
        mass = self.bags.membership @ (self._weights / sizes / np.minimum(sizes, MAX_OVERRELAXATION))
        return mass if self.soft_labels is None else mass + self.soft_labels.sum(axis=1)

    @cached_property
    def _rows(self) -> "_Rows":
        return _Rows(members_in_place(self.bags.membership), self.soft_labels, self.n_threads)


@dataclass(frozen=True)
class _Rows:
    """All rows as one block without features."""

    members: Members
    soft_labels: np.ndarray | None
    n_threads: int | None
    memo: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class _Given(Scorer):
    """The model whose parameters are the scores themselves."""

    values: np.ndarray

    def scores(self, block: _Rows) -> np.ndarray:
        return np.broadcast_to(self.values, self.values.shape)  # read-only, since they are the caller's

    def backward(self, block: _Rows, gradient: np.ndarray) -> np.ndarray:
        return gradient
