"""Spoil bags in known ways (Ardehaly and Culotta, sections 4.4 and 5)."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_consistent_length, check_scalar

from llpfast.bags import Bags
from llpfast.bags.checks import membership_from_pairs
from llpfast.datasets.synthetic import CHI2_SOURCE

CENTRES = {"sum": 0.0, "log": 1.0}


def add_noise(
    bags: Bags,
    kind: str,
    variance: float,
    *,
    mean: float | None = None,
    label: Any = None,
    random_state: Any = None,
) -> Bags:
    """Disturb one class's proportion in each bag by a normal draw, then rescale each bag's to sum to 1.

    Parameters
    ----------
    bags : Bags
    kind : {"sum", "log"}
        Add the draw (Eq. 21), or multiply by it (Eq. 22). A negative result becomes 0.
    variance : float
        The draw's variance, which the paper calls its scale.
    mean : float, optional
        By default the noise is centred: 0 for "sum" and 1 for "log".
    label : optional
        The class to disturb; by default the last, which is the positive one of two.
    random_state : int, Generator or None
    """
    if kind not in CENTRES:
        raise ValueError(f"kind must be 'sum' or 'log', got {kind!r}.")
    check_scalar(variance, "variance", Real, min_val=0)
    classes = bags.classes.tolist()
    if label is not None and label not in classes:
        raise ValueError(f"label must be one of {classes}, got {label!r}.")
    chosen = np.arange(len(classes)) == classes.index(classes[-1] if label is None else label)
    centre = CENTRES[kind] if mean is None else mean
    draws = np.random.default_rng(random_state).normal(centre, np.sqrt(variance), (bags.n_bags, 1))
    disturbed = bags.proportions + draws if kind == "sum" else bags.proportions * draws
    shares = np.where(chosen, disturbed.clip(min=0), bags.proportions)
    # A pure bag whose one class fell to 0 has nothing left to rescale.
    shares[~shares.any(axis=1)] = ~chosen
    return bags.replace(proportions=shares / shares.sum(axis=1, keepdims=True))


def inject_neutral(bags: Bags, neutral: Any, ratio: float, *, X: Any = None, random_state: Any = None) -> Bags:
    """Add rows of no class to each bag, and leave its proportions as they are.

    Parameters
    ----------
    bags : Bags
    neutral : boolean array of shape (n_rows,)
        The rows that may be added.
    ratio : float
        Rows added for each row that a bag has. If fewer are to be had, all of them are added.
    X : matrix of shape (n_rows, n_terms), optional
        Needed for `chi2_bags`, which receive only rows that have their term.
    random_state : int, Generator or None
    """
    check_scalar(ratio, "ratio", Real, min_val=0)
    neutral = np.asarray(neutral)
    if neutral.dtype != bool or neutral.shape != bags.shape:
        raise ValueError(f"neutral must be a mask of {len(bags)} rows, got {neutral.dtype} {neutral.shape}.")
    pool = np.flatnonzero(neutral)
    has_term = bags.source_names[bags.sources] == CHI2_SOURCE
    if has_term.any():
        if X is None:
            raise ValueError("Chi-squared bags take neutral rows that have their term: pass X as well.")
        check_consistent_length(X, bags)
        holders = sparse.csr_array(X)[pool].tocsc()
    random = np.random.default_rng(random_state)
    added = []
    for name, size, by_term in zip(bags.names, bags.sizes, has_term, strict=True):
        rows = pool[holders[:, [name]].nonzero()[0]] if by_term else pool
        added.append(random.choice(rows, min(round(ratio * size), len(rows)), replace=False))
    columns = np.arange(bags.n_bags).repeat([len(rows) for rows in added])
    extra = membership_from_pairs(np.concatenate(added), columns, bags.membership.shape)
    return bags.replace(membership=bags.membership.maximum(extra))
