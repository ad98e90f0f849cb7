"""What a model keeps of its training rows, so that new rows can be compared with them: averages only."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from llpfast.bags import Bags
from llpfast.core.data import Block, Data
from llpfast.core.matrix import SparseMatrix
from llpfast.models.fingerprint import fingerprint, row_hashes, was_trained_on

_MOST_COLUMNS = 20_000


@dataclass(frozen=True)
class Reference:
    """Moments of the training rows' columns x, and of their class probabilities p."""

    n_rows: int
    values_per_row: float  # other than zero
    columns: np.ndarray  # those that vary most, which are the ones described
    means: np.ndarray
    deviations: np.ndarray
    slopes: np.ndarray  # (n_columns, n_classes): of the regression of x on p
    mean_probabilities: np.ndarray
    covariance: np.ndarray  # of p
    labels: dict[str, Any] | None  # the `fingerprint` of the labelled rows


def reference_of(classifier: Any) -> Reference | None:
    """Return the classifier's reference. Those of other libraries and of release 0.1 have none."""
    fields = getattr(classifier, "reference_", None)
    return None if fields is None else Reference(**fields)


def check_reference(classifier: Any) -> None:
    """Raise unless the reference of a linear classifier, which may come from a damaged file, is usable."""
    if (own := reference_of(classifier)) is None:
        return
    d, k, width = len(own.columns), len(classifier.classes_), classifier.coef_.shape[1]
    arrays = [own.means, own.deviations, own.slopes, own.mean_probabilities, own.covariance]
    fits = [array.shape for array in (own.columns, *arrays)] == [(d,), (d,), (d,), (d, k), (k,), (k, k)]
    bounded = all(array.dtype.kind == "f" and np.abs(array).max() < 1e100 for array in arrays)
    placed = own.columns.dtype.kind == "i" and 0 <= own.columns.min() <= own.columns.max() < width
    if not (fits and bounded and placed and 1 <= own.n_rows < 2**63 and 0 <= own.values_per_row <= 2 * width):
        raise ValueError("The moments of the training rows do not fit the model.")
    if own.labels is not None:
        with np.errstate(all="raise"):
            was_trained_on(own.labels, np.arange(2))


def describe_data(
    data: Data, bags: Bags, coef: np.ndarray, intercept: np.ndarray, link: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, dict[str, Any]]:
    """Return the mean score of the bags' rows under a linear model, and the fields of their `Reference`."""
    labels = bags.is_label & (bags.weights > 0)
    scores, products, squares, moments, n_values = data.total(_block_sums, coef.T, intercept, link, bags.weights)
    hashes = data.total(_hash_sums)[labels] if labels.any() else []
    return scores / (bags.weights @ bags.sizes), _fields(
        products, squares, moments, n_values, np.array(hashes, np.int64)
    )


def describe_matrix(X: Any, probabilities: np.ndarray, labelled: np.ndarray) -> dict[str, Any]:
    """Return the fields of the `Reference` of a sparse matrix or an array, of which some rows are `labelled`."""
    p = np.asarray(probabilities, np.float64)
    hashes = row_hashes(X[labelled]) if len(labelled) else np.empty(0, np.int64)
    return _fields(X.T @ p, squared(X).T @ np.ones(len(p)), p.T @ p, count_values(X).sum(), hashes)


def count_values(X: Any) -> np.ndarray:
    """Count each row's entries other than zero."""
    return X.count_nonzero(axis=1) if sparse.issparse(X) else np.count_nonzero(X, axis=1)


def squared(X: Any) -> Any:
    return X.power(2, np.float64) if sparse.issparse(X) else np.square(X, dtype=np.float64)


def _block_sums(block: Block, coef: np.ndarray, intercept: np.ndarray, link: Any, weights: np.ndarray) -> tuple:
    X, scores = block.X, block.X.dot(coef) + intercept
    p = link(scores[:, 0] if scores.shape[1] == 1 else scores).astype(np.float64)
    n_values = np.array(
        X.tiles.grid[..., 3].sum()
        if isinstance(X, SparseMatrix)
        else np.count_nonzero(X.values) * len(p) / len(X.values)
    )
    products = X.tdot(p)
    # Zeros and ones are their own squares, and each p sums to 1.
    squares = products @ np.ones(p.shape[1]) if X.squared() is X else X.squared().tdot(np.ones(len(p)))
    return block.members.spread(weights) @ scores, products, squares, p.T @ p, n_values


def _hash_sums(block: Block) -> np.ndarray:
    return block.members.sum(row_hashes(block.X))


def _fields(
    products: np.ndarray, squares: np.ndarray, moments: np.ndarray, n_values: Any, hashes: np.ndarray
) -> dict[str, Any]:
    """Turn the sums over rows of x p', x * x and p p' into a `Reference`."""
    n_rows = moments.sum()  # since each p sums to 1
    means, mean_p = products @ np.ones(len(moments)) / n_rows, moments.sum(axis=1) / n_rows
    variances = (squares / n_rows - means**2).clip(0)
    cut = max(len(variances) - _MOST_COLUMNS, 0)
    columns = np.sort(np.argpartition(variances, cut)[cut:])
    covariance = moments / n_rows - np.outer(mean_p, mean_p)
    slopes = (products[columns] / n_rows - np.outer(means[columns], mean_p)) @ precision_of(covariance)
    labels = fingerprint(hashes) if len(hashes) else None
    moments_of_x = columns.astype(np.int32), means[columns], np.sqrt(variances[columns]), slopes
    return vars(Reference(round(n_rows), float(n_values / n_rows), *moments_of_x, mean_p, covariance, labels))


def precision_of(covariance: np.ndarray) -> np.ndarray:
    """Invert the covariance of probabilities, which is singular since they sum to 1."""
    return np.linalg.inv(covariance + 1 + 1e-9 * np.eye(len(covariance))) - 1 / len(covariance) ** 2
