"""Cross-validation that respects bags."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length, check_random_state, check_scalar

from llpfast.bags.bags import SAMPLE_SIZE, Bags, as_bags
from llpfast.bags.order import check_row_order
from llpfast.core.folds import deal

TIE_BREAKERS = 5


def assign_folds(bags: Bags, n_folds: int, shuffle: bool = False, random_state: Any = None) -> np.ndarray:
    """Deal bags into folds that are alike in their sources and proportions.

    Parameters
    ----------
    bags : Bags
    n_folds : int
        With fewer bags than this, each bag is a fold.
    shuffle : bool
        Whether to deal each round in a random order, drawn from `random_state`.
    random_state : int, RandomState or None

    Returns
    -------
    ndarray of shape (n_bags,)
        Each bag's fold, counted from 0; -1 for bags of weight 0.
    """
    check_scalar(n_folds, "n_folds", Integral, min_val=2)
    active = np.flatnonzero(bags.weights > 0)
    shares = bags.proportions[active].round(9)
    # Classes rank by their totals, then by the first bags' shares, so that their names have no effect.
    shares = shares[:, np.lexsort([*shares[:TIE_BREAKERS], shares.sum(axis=0).round(6)])]
    # Two classes are ordered by share; more by their largest class first.
    keys = (bags.sizes[active], shares[:, -1], shares.argmax(axis=1), bags.sources[active])
    return deal(active[np.lexsort(keys)], bags.n_bags, n_folds, check_random_state(random_state) if shuffle else None)


class _BagSplitter(BaseCrossValidator):
    n_splits: int

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.n_splits

    def _check(self, X: Any, y: Any) -> Bags:
        check_scalar(self.n_splits, "n_splits", Integral, min_val=2)
        bags = as_bags(y)
        check_consistent_length(X, bags)
        check_row_order(bags, X)
        return bags


class BagKFold(_BagSplitter):
    """Hold out whole bags: test on their rows, and train on all other rows.

    No row is on both sides, so a held-out bag's proportion is never trained on. Where bags overlap, a row
    may be tested in several folds. A bag that holds every bagged row is never held out.

    Parameters
    ----------
    n_splits : int
    shuffle, random_state
        As for `assign_folds`.

    Examples
    --------
    >>> from llpfast import BagKFold, Bags
    >>> bags = Bags.from_groups(["a", "a", "b", "b"], {"a": 0.2, "b": 0.8})
    >>> sorted(test.tolist() for train, test in BagKFold(2).split(range(4), bags))
    [[0, 1], [2, 3]]
    """

    def __init__(self, n_splits: int = 5, *, shuffle: bool = False, random_state: Any = None) -> None:
        self.n_splits = n_splits
        self.shuffle = shuffle
        self.random_state = random_state

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the positions of each fold's training and test rows; `y` is the `Bags`."""
        bags = self._check(X, y)
        bagged = bags.membership @ bags.weights > 0
        eligible = bags.replace(weights=bags.weights * (bags.is_whole & (bags.sizes < bagged.sum())))
        folds = assign_folds(eligible, self.n_splits, self.shuffle, self.random_state)
        if folds.max(initial=-1) + 1 < self.n_splits:
            raise ValueError(
                f"n_splits={self.n_splits} is more than the {(folds >= 0).sum()} bags that can be held out. "
                "Lower it, or use WithinBagKFold."
            )
        for fold in range(self.n_splits):
            test = bags.membership @ (folds == fold) > 0
            if not (bagged & ~test).any():
                raise ValueError(
                    f"The bags overlap so much that fold {fold} of {self.n_splits} leaves no bagged row to "
                    "train on. Raise n_splits, or use WithinBagKFold."
                )
            yield np.flatnonzero(~test), np.flatnonzero(test)


class WithinBagKFold(_BagSplitter):
    """Hold out a random part of every bag, for a few large bags with exact proportions.

    ``score`` accepts these parts as whole bags. Both sides share each bag's stated proportion, so a model
    that only recognises the bags scores well too: with many bags or noisy proportions, use `BagKFold`.

    Parameters
    ----------
    n_splits : int
    random_state : int, RandomState or None

    Examples
    --------
    >>> from llpfast import Bags, WithinBagKFold
    >>> bags = Bags.from_groups(["a", "a", "b", "b"], {"a": 0.2, "b": 0.8})
    >>> [bags[test].sizes.tolist() for train, test in WithinBagKFold(2).split(range(4), bags)]
    [[1, 1], [1, 1]]
    """

    def __init__(self, n_splits: int = 5, *, random_state: Any = 0) -> None:
        self.n_splits = n_splits
        self.random_state = random_state

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the positions of each fold's training and test rows; `y` is the `Bags`."""
        bags = self._check(X, y)
        rows = np.flatnonzero(np.diff(bags.membership.indptr))
        if len(rows) < self.n_splits:
            raise ValueError(f"n_splits={self.n_splits} is more than the {len(rows)} rows in bags. Lower it.")
        random = check_random_state(self.random_state)
        rows = random.permutation(rows)
        # Rows that are in the very same bags get the same sum, and so are dealt out in turn.
        strata = bags.membership @ random.random_sample(bags.n_bags)
        folds = deal(rows[np.argsort(strata[rows], kind="stable")], len(bags), self.n_splits)
        for fold in range(self.n_splits):
            yield _as_sample(np.flatnonzero(folds != fold)), _as_sample(np.flatnonzero(folds == fold))


def _as_sample(rows: np.ndarray) -> np.ndarray:
    return rows.view(np.dtype(rows.dtype, metadata={SAMPLE_SIZE: len(rows)}))
