"""Volkova and Yarowsky's three ways to add rationales to a training set (their Algorithm 1)."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from llpfast.bags.checks import check_labels
from llpfast.core.checks import check_matrix
from llpfast.rationales.table import as_rationales, class_codes

SCHEMES = ("I", "II", "III")
MAX_XI = 1e6

# Term counts, class codes and sample weights.
Examples = tuple[sparse.csr_array, np.ndarray, np.ndarray]


def augment(
    X: Any,
    y: Any,
    rationales: Any,
    vectorizer: Any,
    scheme: str = "I",
    xi: float = 1.0,
    random_state: Any = 0,
) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    """Add rationales to a matrix of term counts, for any classifier that takes sample weights.

    For a rationale of frequency f, scheme I adds ``xi * f`` users who say it once, and scheme II adds `xi`
    users who say it f times: each as one weighted row. Scheme III has f random users of its class say it
    `xi` more times; if the class has fewer users, they take turns. Memory does not depend on `xi`.

    Parameters
    ----------
    X : sparse matrix or array of shape (n_users, n_terms)
        What `vectorizer` made of the users' texts. Apply any tf-idf weighting afterwards.
    y : labels of shape (n_users,)
    rationales : Rationales, DataFrame or dict
    vectorizer : fitted transformer
        Such as ``TextFeatures(weighting="count")`` or ``CountVectorizer()``.
    scheme : {"I", "II", "III"}
    xi : float
        The weight of the rationales. It may be below 1.
    random_state : int, RandomState or None
        Chooses the users of scheme III.

    Returns
    -------
    X, y, sample_weight
        The users, followed in schemes I and II by each rationale that has a known term.
    """
    if scheme not in SCHEMES:
        raise ValueError(f"scheme must be one of {SCHEMES}; got {scheme!r}.")
    if not (isinstance(xi, Real) and 0 < float(xi) <= MAX_XI):
        raise ValueError(f"xi must be a number above 0 and at most {MAX_XI:g}; got {xi!r}.")
    X = sparse.csr_array(check_matrix(X)[0])
    codes, classes = check_labels(y)
    if len(codes) != X.shape[0] or (codes < 0).any():
        raise ValueError(f"X has {X.shape[0]:,} rows but y has {(codes >= 0).sum():,} labels; label each row.")
    table = as_rationales(rationales).frequencies()
    # scikit-learn's vectorisers refuse an empty list.
    terms = sparse.csr_array(vectorizer.transform([*table["phrase"], ""]))[:-1]
    if terms.shape[1] != X.shape[1]:
        raise ValueError(
            f"X has {X.shape[1]:,} columns but vectorizer gives {terms.shape[1]:,}. Pass the one that made X."
        )
    phrases = terms, class_codes(table["label"], classes), table["count"].to_numpy()
    X, codes, weights = apply_scheme((X, codes, np.ones(len(codes))), phrases, scheme, xi, random_state)
    return X, classes[codes], weights


def apply_scheme(users: Examples, phrases: Examples, scheme: str, xi: float, random_state: Any) -> Examples:
    """`augment` on checked arrays. The weights of `phrases` are their frequencies."""
    useful = (np.diff(phrases[0].indptr) > 0) & (phrases[2] > 0)
    terms, codes, frequencies = (part[useful] for part in phrases)
    if scheme == "I":
        return join(users, (terms, codes, xi * frequencies))
    if scheme == "II":
        return join(users, (sparse.diags_array(frequencies) @ terms, codes, np.full(len(codes), float(xi))))
    speakers = _deal(users[1], codes, frequencies, check_random_state(random_state))
    return _narrow(users[0] + xi * (speakers @ terms)), users[1], users[2]


def join(first: Examples, second: Examples) -> Examples:
    """One set of examples after the other."""
    counts = _narrow(sparse.vstack([first[0], second[0]], format="csr"))
    return counts, np.append(first[1], second[1]), np.append(first[2], second[2])


def _narrow(X: sparse.csr_array) -> sparse.csr_array:
    """LIBLINEAR and many other classifiers refuse 64-bit indices."""
    index = sparse.get_index_dtype(maxval=max(X.nnz, *X.shape))
    return sparse.csr_array((X.data, X.indices.astype(index), X.indptr.astype(index)), shape=X.shape)


def _deal(users: np.ndarray, codes: np.ndarray, frequencies: np.ndarray, random: Any) -> sparse.csr_array:
    """How often each user is drawn for each phrase, of shape (n_users, n_phrases).

    A phrase takes a run of its class's shuffled users from a random place, and goes round again if need be.
    """
    order = np.lexsort([random.random_sample(len(users)), users])
    firsts, ends = (np.searchsorted(users[order], codes, side) for side in ("left", "right"))
    lengths = np.minimum(np.ceil(frequencies), ends - firsts).astype(np.int64)
    phrases = np.repeat(np.arange(len(codes)), lengths)
    turns = np.arange(len(phrases)) - (np.cumsum(lengths) - lengths)[phrases]
    sizes = (ends - firsts)[phrases]
    places = (random.randint(2**62, size=len(codes), dtype=np.int64)[phrases] + turns) % sizes
    laps, rest = np.divmod(frequencies[phrases], sizes)
    times = laps + np.clip(rest - turns, 0, 1)
    return sparse.csr_array((times, (order[firsts[phrases] + places], phrases)), (len(users), len(codes)))
