"""The class shares that bags state, and the rule behind every estimator's ``score``."""

from typing import Any

import numpy as np

from llpfast.bags.bags import Bags, as_bags
from llpfast.bags.classes import match_classes


def class_prior(bags: Bags) -> np.ndarray:
    """The class shares that the bags state for their rows."""
    members = bags.sizes * bags.weights
    return members @ bags.proportions / members.sum()


def score_bags(bags: Any, probabilities: np.ndarray, classes: Any = None) -> float:
    """Score rows' class probabilities against bags or labels; higher is better.

    The score is minus the weighted mean absolute error of the whole bags' proportions; a range counts the
    distance to its nearer end. Where labelled rows are all there is to score, it is their accuracy.

    Parameters
    ----------
    bags : Bags or labels
    probabilities : ndarray of shape (n_rows, n_classes)
    classes : sequence, optional
        The classes of those columns, if they may differ from the bags' own.
    """
    bags = as_bags(bags)
    means = bags.means(probabilities)
    known = np.asarray(bags.classes if classes is None else classes).tolist()
    columns = match_classes(bags.classes, known, one_to_one=True)
    usable = bags.is_whole & (bags.weights > 0)
    groups = usable & ~bags.is_label
    if (columns < 0).all() or (groups.any() and (columns < 0).any()):
        raise ValueError(f"The model knows the classes {known}, but y has {bags.classes.tolist()}. Name them alike.")
    if groups.any():
        fitted = means[:, columns]
        lower, upper = (bags.proportions if end is None else end for end in (bags.lower, bags.upper))
        errors = np.abs(fitted - fitted.clip(lower, upper)).mean(axis=1)
        return -float(np.average(errors[groups], weights=bags.weights[groups]))
    if not usable.any():
        raise ValueError(
            f"None of these {bags.n_bags} bags is whole, and a part of a bag need not have its proportions. "
            "Split the rows with BagKFold, or with WithinBagKFold if there are only a few large bags."
        )
    right = means.argmax(axis=1) == columns[bags.proportions.argmax(axis=1)]
    return float(np.average(right[usable], weights=(bags.weights * bags.sizes)[usable]))
