"""Recognise the labelled rows that a model was trained on, as a set, without being able to recognise any one of them.

Each distinct row is hashed to one of about n buckets, with a sign, and only the sign of each bucket's sum is kept
(a count sketch). A stranger agrees with a bucket as often as not, so that one row's agreement at most doubles the odds
that it was there; but that of some thirty rows is conclusive. A smaller set is known, whole, by 16 bits of its sum.
"""

from typing import Any

import numpy as np
from pandas.util import hash_array

_MOST_BUCKETS = 65_536
_CONCLUSIVE = 4  # standard deviations


def row_hashes(X: Any) -> np.ndarray:
    """Hash rows by three projections, rounded so that the order of the sums does not matter."""
    directions = hash_array(np.arange(3 * X.shape[1])).reshape(-1, 3) / 2.0**64 - 0.5
    mantissas, exponents = np.frexp(X.dot(directions))
    parts = (mantissas * 1024).round().astype(np.int64) * 256 + exponents
    return (hash_array(parts @ 2 ** np.array([0, 20, 40])) >> 12).astype(np.int64)  # exact as a float


def _place(hashes: np.ndarray, n_buckets: int) -> tuple[np.ndarray, np.ndarray]:
    return (hashes >> 17) % n_buckets, 2 * ((hashes >> 16) & 1) - 1


def _checksum(hashes: np.ndarray) -> int:
    return int((hashes & 0xFFFF).sum()) & 0xFFFF


def fingerprint(hashes: np.ndarray) -> dict[str, Any]:
    """Summarise the `row_hashes` of the labelled rows."""
    distinct, counts = np.unique(hashes, return_counts=True)
    n_buckets = min(len(distinct), _MOST_BUCKETS)
    sums = np.bincount(*_place(distinct, n_buckets), n_buckets)
    return {
        "signs": np.sign(sums).astype(np.int8),
        "agreement": float(np.abs(sums).sum() / len(distinct)),  # of a row that is in the set, on average
        "repeats": float(1 - np.mean(counts == 1) * len(distinct) / len(hashes)),  # Good-Turing: a new row's chance
        "count": len(hashes),
        "checksum": _checksum(hashes),
    }


def was_trained_on(stored: dict[str, Any], hashes: np.ndarray) -> bool:
    """Whether clearly more of these rows are in the set than new rows would repeat."""
    if (len(hashes), _checksum(hashes)) == (stored["count"], stored["checksum"]) and stored["repeats"] < 0.5:
        return True
    buckets, signs = _place(np.unique(hashes), len(stored["signs"]))
    votes = signs * stored["signs"][buckets]
    expected = stored["agreement"] * min(1.5 * stored["repeats"], 1) * len(votes)
    return bool(votes.sum() > expected + _CONCLUSIVE * np.sqrt(np.count_nonzero(votes)))
