"""Bags drawn from labelled rows (Ardehaly and Culotta, section 4.4)."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_selection import chi2
from sklearn.utils import check_consistent_length, check_scalar

from llpfast.bags import Bags
from llpfast.bags.checks import check_labels, membership_from_pairs

CHI2_SOURCE = "chi2"


def random_bags(y: Any, n_bags: int = 100, size: int = 100, share: float = 0.7, *, random_state: Any = None) -> Bags:
    """Draw bags in which each class in turn has a set share. Bags may overlap; proportions are exact.

    Parameters
    ----------
    y : labels of shape (n_rows,)
        Rows with a missing label are left out.
    n_bags, size : int
    share : float
        The favoured class's share; the other classes divide the rest evenly.
    random_state : int, Generator or None
    """
    _check_shape(n_bags, size)
    check_scalar(share, "share", Real, min_val=0, max_val=1)
    codes, classes = _classes_of(y)
    random = np.random.default_rng(random_state)
    pools = [np.flatnonzero(codes == code) for code in range(len(classes))]
    favoured = round(share * size)
    rest = np.bincount(np.arange(size - favoured) % (len(classes) - 1), minlength=len(classes) - 1)
    members = []
    for bag in range(n_bags):
        counts = np.roll([favoured, *rest], bag)
        for label, pool, count in zip(classes.tolist(), pools, counts, strict=True):
            if count > len(pool):
                raise ValueError(f"A bag needs {count} rows of class {label!r}; y has {len(pool)}. Lower size.")
            members.append(random.choice(pool, count, replace=False))
    return _exact_bags(np.concatenate(members), codes, classes, np.arange(n_bags), "random")


def chi2_bags(X: Any, y: Any, n_bags: int = 100, size: int = 100, *, random_state: Any = None) -> Bags:
    """Draw a bag from the rows that have each of the most telling terms, by the chi-squared test.

    Terms that fewer than `size` labelled rows have are passed over. A bag's name is its term's column.

    Parameters
    ----------
    X : matrix of shape (n_rows, n_terms)
        Only whether a value is non-zero counts.
    y, n_bags, size, random_state
        As for `random_bags`.
    """
    _check_shape(n_bags, size)
    codes, classes = _classes_of(y)
    check_consistent_length(X, codes)
    labelled = np.flatnonzero(codes >= 0)
    present = sparse.csr_array(X)[labelled].astype(bool)
    present.eliminate_zeros()
    common = np.flatnonzero(np.bincount(present.indices) >= size)
    if len(common) < n_bags:
        raise ValueError(f"Only {len(common)} terms are in {size} rows each. Lower n_bags={n_bags} or size.")
    scores, _ = chi2(present, codes[labelled])
    terms = common[np.argsort(-scores[common], kind="stable")[:n_bags]]
    holders = present[:, terms].tocsc()
    random = np.random.default_rng(random_state)
    members = [random.choice(rows, size, replace=False) for rows in np.split(holders.indices, holders.indptr[1:-1])]
    return _exact_bags(labelled[np.concatenate(members)], codes, classes, terms, CHI2_SOURCE)


def paper_bags(X: Any, y: Any, n_bags: int = 200, size: int = 100, *, random_state: Any = None) -> Bags:
    """Draw the paper's mix: half `chi2_bags`, and half `random_bags` at 70%.

    The parameters are those of `chi2_bags`.
    """
    random = np.random.default_rng(random_state)
    telling = chi2_bags(X, y, n_bags // 2, size, random_state=random)
    return Bags.concat([telling, random_bags(y, n_bags - n_bags // 2, size, random_state=random)])


def _check_shape(n_bags: int, size: int) -> None:
    check_scalar(n_bags, "n_bags", Integral, min_val=1)
    check_scalar(size, "size", Integral, min_val=1)


def _classes_of(y: Any) -> tuple[np.ndarray, np.ndarray]:
    codes, classes = check_labels(y)
    if len(classes) < 2:
        raise ValueError(f"Bags need two or more classes, but y has only {classes.tolist()}.")
    return codes, classes


def _exact_bags(rows: np.ndarray, codes: np.ndarray, classes: np.ndarray, names: np.ndarray, source: str) -> Bags:
    size = len(rows) // len(names)
    bags = np.arange(len(names)).repeat(size)
    counts = np.zeros((len(names), len(classes)))
    np.add.at(counts, (bags, codes[rows]), 1)
    membership = membership_from_pairs(rows, bags, (len(codes), len(names)))
    return Bags(membership, counts / size, classes, names, source=source)
