"""Check a feature matrix once, so that the kernels can trust it."""

from typing import Any

import numpy as np
from scipy import sparse

from llpfast.core.threads import map_ranges, resolve_threads

MAX_PARAMETERS = 80_000_000
MAX_ROWS = 2**31 - 1
# Squares and sums of larger values overflow float32.
MAX_MAGNITUDE = 1e18


def check_parameter_count(n_parameters: int) -> None:
    if n_parameters > MAX_PARAMETERS:
        raise ValueError(
            f"The model would have {n_parameters:,} parameters, and L-BFGS-B is limited to {MAX_PARAMETERS:,}. "
            "Use fewer features (raise min_df or set max_features), classes or factors."
        )


def _extremes(array: np.ndarray, n_threads: int | None) -> tuple[Any, Any]:
    """The least and greatest values, or NaN; zeros for an empty array."""
    if not array.size:
        return 0, 0
    # In parts, so that the second pass finds its data in the cache.
    n_parts = min(len(array), 1 + array.nbytes // 2**21)
    parts = map_ranges(
        lambda start, stop: (array[start:stop].min(), array[start:stop].max()),
        len(array),
        n_parts,
        min(n_parts, resolve_threads(n_threads)),
    )
    return np.min(parts), np.max(parts)


def _check_indices(indices: np.ndarray, size: int, n_threads: int | None) -> None:
    low, high = _extremes(indices, n_threads)
    if indices.size and (low < 0 or high >= size):
        raise ValueError(
            f"X is a corrupt sparse matrix: index {low if low < 0 else high} is out of range for an axis of {size}."
        )


def _as_csr(X: Any, n_threads: int | None) -> sparse.csr_array:
    """SciPy's conversions trust the indices as the kernels do, so check them first."""
    if X.format in ("csr", "csc"):
        n_lines, size = X.shape if X.format == "csr" else X.shape[::-1]
        indptr = X.indptr
        if (
            len(indptr) != n_lines + 1
            or indptr[0] != 0
            or (indptr[1:] < indptr[:-1]).any()
            or indptr[-1] > min(len(X.indices), len(X.data))
        ):
            raise ValueError("X is a corrupt sparse matrix: indptr must rise from 0 to the number of values.")
        _check_indices(X.indices[: indptr[-1]], size, n_threads)
    elif X.format == "coo":
        for indices, size in zip(X.coords, X.shape, strict=True):
            _check_indices(indices, size, n_threads)
    else:
        if X.format == "bsr":
            X.copy().check_format(full_check=True)
        return _as_csr(X.tocoo(), n_threads)
    return X.tocsr()


def check_matrix(X: Any, n_threads: int | None = None) -> tuple[Any, float, float]:
    """X as CSR or a float array, copied only where needed, and its least and greatest stored values."""
    if hasattr(type(X), "columns") and hasattr(getattr(X, "sparse", None), "to_coo"):  # all its columns are sparse
        X = X.sparse.to_coo()
    if sparse.issparse(X):
        if X.ndim != 2 or 0 in X.shape:
            raise ValueError(f"X must have rows and columns; its shape is {X.shape}.")
        if X.dtype.kind not in "biuf":
            raise ValueError(f"Complex data not supported: X must hold real numbers, not {X.dtype}.")
        X = _as_csr(X, n_threads)
        values = X.data[: X.indptr[-1]]
    else:
        if _holds_text(X):
            raise ValueError(
                "X holds text, not numbers. Use make_pipeline(AutoFeatures(), model), which takes posts and tables."
            )
        from sklearn.utils import check_array

        X = values = check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False, input_name="X")
    if X.shape[0] > MAX_ROWS:
        raise ValueError(f"X has {X.shape[0]:,} rows; one matrix may have {MAX_ROWS:,}. Use a feature store.")
    check_parameter_count(X.shape[1])
    low, high = map(float, _extremes(values, n_threads))
    if not np.isfinite([low, high]).all():
        raise ValueError(f"X contains {'NaN' if np.isnan(low) else 'infinity'}. Fill in or drop those values.")
    if max(-low, high) > MAX_MAGNITUDE:
        raise ValueError(f"X contains {max(low, high, key=abs):g}, past the limit of {MAX_MAGNITUDE:g}. Rescale it.")
    return X, low, high


def _holds_text(X: Any) -> bool:
    """Looks at the first row alone: converting a list of posts to an array could take gigabytes."""
    if hasattr(X, "iloc"):
        X = X.iloc[:1].to_numpy()
    if isinstance(X, (list, tuple)) or (isinstance(X, np.ndarray) and X.ndim and X.dtype.kind in "OU"):
        return any(isinstance(value, str) for value in np.array(X[:1], dtype=object).flat)
    return False
