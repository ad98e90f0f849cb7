"""Validate and convert what users pass to `Bags`. Everything returned is a copy."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from llpfast.bags.classes import match_classes
from llpfast.bags.keys import examples
from llpfast.core.checks import MAX_ROWS

# A share printed with two decimals is off by up to half a point.
ROUNDING_PER_CLASS = 0.005 + 1e-7
MAX_ROUNDING = 0.05
MAX_CLASSES = 1000
# Labels become a dense table of proportions.
MAX_CELLS = 2_000_000_000
TOTAL_NAME = re.compile(
    r"total|totaal|gesamt|ensemble|razem|ogółem|всего|合計|总计|(^|[\W_])(all|sum|tot)([\W_]|$)", re.IGNORECASE
)


def membership_from_pairs(rows: np.ndarray, bags: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """Build the canonical matrix of ones; a repeated pair counts once."""
    index = sparse.get_index_dtype(maxval=max(*shape, len(rows)))
    matrix = sparse.csr_array((np.ones(len(rows)), (rows.astype(index), bags.astype(index))), shape=shape)
    matrix.data[:] = 1
    return matrix


def check_membership(membership: Any) -> sparse.csr_array:
    if not sparse.issparse(membership):
        membership = np.asarray(membership)
    if membership.ndim != 2 or membership.dtype.kind not in "biuf":
        raise ValueError(
            f"membership must be a (n_rows, n_bags) matrix of zeros and ones, got shape {membership.shape} "
            f"and dtype {membership.dtype}. For one key per row, use Bags.from_groups."
        )
    if max(membership.shape) > MAX_ROWS:
        raise ValueError(f"membership has shape {membership.shape}; the limit is {MAX_ROWS:,} rows or bags.")
    try:
        if hasattr(membership, "indptr"):
            # SciPy's conversions trust these arrays, and its own check may rewrite them.
            membership = membership.copy()
            membership.check_format(full_check=True)
            if (np.diff(membership.indptr) < 0).any():
                raise ValueError("indptr must not decrease")
        pairs = sparse.coo_array(membership.copy())
    except ValueError as error:
        raise ValueError(f"membership has corrupt sparse indices ({error}). Build it again.") from error
    inside = pairs.data == 1
    other = pairs.data[~inside & (pairs.data != 0)]
    if len(other):
        raise ValueError(f"membership must hold only zeros and ones, got {examples(other)}. Pass `membership > 0`.")
    return membership_from_pairs(pairs.row[inside], pairs.col[inside], pairs.shape)


def check_rows(rows: Any, n_rows: int) -> np.ndarray:
    rows = np.asarray(rows)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise ValueError(
            f"rows must be one column of integer positions in X, got shape {rows.shape} and dtype "
            f"{rows.dtype}. Turn ids into positions with pandas.Index(ids).get_indexer(rows)."
        )
    outside = rows[(rows < 0) | (rows >= n_rows)]
    if len(outside):
        raise ValueError(f"rows must be positions in X, from 0 to {n_rows - 1}, got {examples(outside)}.")
    return rows


def as_table(values: Any, name: str = "proportions") -> pd.Series | pd.DataFrame:
    """Accept anything that is looked up by key."""
    if isinstance(values, pd.Series | pd.DataFrame):
        return values
    if not isinstance(values, Mapping):
        raise TypeError(
            f"{name} are looked up by key: pass a dict, or a pandas Series or DataFrame indexed by key "
            f"(table.set_index('key')), not {type(values).__name__}."
        )
    keys, entries = pd.Index(list(values), tupleize_cols=False), list(values.values())
    nested = entries and pd.api.types.is_list_like(entries[0])
    return pd.DataFrame(entries, index=keys) if nested else pd.Series(entries, index=keys)


def rekeyed(spell: Callable[[pd.Index], Any], **options: Any) -> dict[str, Any]:
    """Return the options of `Bags.from_pairs`, with the keys of every table among them respelled."""
    for name in ("proportions", "weights", "upper"):
        if options.get(name) is not None:
            table = as_table(options[name], name)
            options[name] = table.set_axis(spell(table.index))
    return options


def plain_array(values: Any) -> np.ndarray:
    """Give labels NumPy's own dtype for them, whatever container they came in."""
    values = list(values)
    if len({isinstance(value, str) for value in values}) > 1:
        raise ValueError(f"Class labels mix text and other types: {examples(values)}. Use one type.")
    return np.array(values)


def check_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's class code (-1 if it has no label) and the sorted classes."""
    from sklearn.utils import assert_all_finite, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets

    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise TypeError("Sparse labels are not supported. For a membership matrix, use Bags(matrix, ...).")
    if not isinstance(y, pd.Series):
        # As objects, a NaN among strings stays a NaN.
        y = np.array(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
        y = y if y.ndim == 1 else column_or_1d(y, warn=True)
    codes, distinct = pd.factorize(y)
    if "" in distinct.tolist():
        codes, distinct = pd.factorize(np.where(codes == distinct.tolist().index(""), None, y))
    n_labelled = np.count_nonzero(codes >= 0)
    if len(distinct) > MAX_CLASSES or n_labelled * len(distinct) > MAX_CELLS:
        raise ValueError(
            f"y has {len(distinct):,} classes over {n_labelled:,} rows; the limits are {MAX_CLASSES:,} classes, and "
            f"{MAX_CELLS:,} for the product. A continuous target or an id cannot be classified: bin it."
        )
    if not len(distinct):
        raise ValueError(f"y has no label among its {len(codes)} rows: it is empty, or all NaN or None.")
    classes = distinct if isinstance(y, np.ndarray) and y.dtype.kind not in "OT" else plain_array(distinct)
    if classes.dtype.kind == "f":
        assert_all_finite(classes, input_name="y")
    # Shown all the classes, scikit-learn would warn that each occurs once.
    check_classification_targets(np.tile(classes, 2))
    order = np.argsort(classes)
    return np.append(np.argsort(order), -1)[codes], classes[order]


def check_weights(weights: Any, names: np.ndarray) -> np.ndarray:
    weights = np.ones(len(names)) if weights is None else as_numbers(_by_name(weights, names), "weights")
    if weights.shape != names.shape:
        raise ValueError(f"weights has shape {weights.shape}; give one weight for each of {len(names)} bags.")
    _refuse(~np.isfinite(weights) | (weights < 0), "weights must be finite and not negative", weights, names)
    return weights


def check_names(names: Any, proportions: Any, n_bags: int) -> np.ndarray:
    if names is None:
        names = proportions.index if isinstance(proportions, pd.Series | pd.DataFrame) else range(n_bags)
        subject = "proportions"
    else:
        subject = "names"
    index = pd.Index(names, tupleize_cols=False)
    if len(index) != n_bags:
        raise ValueError(f"{subject} has length {len(index)}, but membership has {n_bags} columns (bags).")
    if index.has_duplicates:
        raise ValueError(f"Bags have duplicate names: {examples(index[index.duplicated()])}. Rename them.")
    return np.array(index)


def check_proportions(
    proportions: Any, upper: Any, classes: Any, names: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray | None]:
    """Return sorted classes, and proportions, lower and upper ends with their columns in that order."""
    low, found = _shares(proportions, classes, names, "proportions", sizes if upper is None else None)
    high = low
    if upper is not None:
        high, _ = _shares(upper, found, names, "upper", None)
        if high.shape != low.shape:
            raise ValueError(f"upper has shape {high.shape}, but proportions has {low.shape}.")
        _refuse(high < low, "upper must not be below proportions, the lower end", high, names)
    if low.ndim == 1:
        low, high = np.column_stack([1 - high, low]), np.column_stack([1 - low, high])
    order = np.argsort(found)
    low, high = low.take(order, axis=1), high.take(order, axis=1)

    least, most = low.sum(axis=1), high.sum(axis=1)
    slack = _slack(found)
    _refuse(
        (least > 1 + slack) | (most < 1 - slack),
        "Each bag's proportions must sum to 1",
        np.where(least > 1, least, most),
        names,
        "Keep only the classes' columns, then add one for the rest or divide each row by its sum.",
    )
    # The point that lies equally far along each range and sums to 1: the midpoint, for two classes.
    along = np.divide(1 - least, most - least, out=np.zeros(len(low)), where=most > least).clip(0, 1)
    middle = low + along[:, None] * (high - low)
    middle /= middle.sum(axis=1, keepdims=True)
    if upper is None:
        return found[order], middle, None, None
    return found[order], middle, np.minimum(low, middle), np.maximum(high, middle)


def check_class_shares(stated: Any, classes: np.ndarray) -> np.ndarray:
    """Return the shares in the order of `classes`, from a sequence in that order or by name ("1" names 1)."""
    values = stated
    if hasattr(stated, "keys"):
        labels, values = list(stated.keys()), [share for _, share in stated.items()]
        at = match_classes(labels, classes)
        if sorted(at) != list(range(len(classes))):
            raise ValueError(f"class_shares names {labels}; give a share for each of {classes.tolist()}.")
        values = [values[i] for i in np.argsort(at)]
    shares = as_numbers(values, "class_shares")
    if shares.shape != classes.shape or not (shares > 0).all() or abs(shares.sum() - 1) > _slack(classes):
        raise ValueError(
            f"class_shares must be one share above 0 for each of {classes.tolist()}, and sum to 1; got {stated!r}. "
            "Divide percentages by 100."
        )
    return shares / shares.sum()


def _slack(classes: np.ndarray) -> float:
    return min(ROUNDING_PER_CLASS * len(classes), MAX_ROUNDING)


def _shares(values: Any, classes: Any, names: np.ndarray, name: str, sizes: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return shares and their classes. Counts are taken only if the bags' `sizes` are given."""
    if hasattr(values, "columns"):
        columns = list(values.columns)
        classes = columns if classes is None else plain_array(classes).tolist()
        at = match_classes(classes, columns, one_to_one=True)
        if (at >= 0).all():
            # By position, since pandas reads a list of booleans as a mask.
            values = values.iloc[:, at] if isinstance(values, pd.DataFrame) else values[[columns[i] for i in at]]
        elif columns != list(range(len(columns))):
            raise ValueError(f"The classes {classes} are not all among the columns of {name}: {columns}.")
    shares = as_numbers(_by_name(values, names), name)
    if shares.ndim not in (1, 2) or len(shares) != len(names) or shares.shape[1:] in [(0,), (1,)]:
        raise ValueError(
            f"{name} has shape {shares.shape}. For {len(names)} bags give a column for each of two or more "
            f"classes, or the second class's shares with shape ({len(names)},), such as a Series."
        )
    n_classes = 2 if shares.ndim == 1 else shares.shape[1]
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"{name} has {n_classes:,} columns, and the limit is {MAX_CLASSES:,} classes. Give a row for each bag "
            "and a column for each class, and merge rare classes."
        )
    classes = np.arange(n_classes) if classes is None else plain_array(classes)
    if classes.shape != (n_classes,) or len(set(classes)) != n_classes:
        raise ValueError(f"{name} needs {n_classes} distinct classes, got {classes.tolist()}.")
    _refuse(~np.isfinite(shares), f"{name} must not be NaN or infinite", shares, names, "Drop those bags.")
    _refuse(shares < -1e-9, f"{name} must not be negative", shares, names)
    if sizes is not None and shares.ndim == 2 and (shares > 1 + 1e-6).any():
        shares = _from_amounts(shares, classes, names, sizes)
    advice = "Divide percentages by 100, and counts by the bag's total."
    _refuse(shares > 1 + 1e-6, f"{name} must lie between 0 and 1", shares, names, advice)
    return shares.clip(0, 1), classes


def _from_amounts(amounts: np.ndarray, classes: np.ndarray, names: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Divide a table of counts or percentages by each bag's total, unless that could hide a slip."""
    totals = amounts.sum(axis=1)
    advice = "If the numbers are right, and cover all the classes, divide each row by its sum."
    whole, kind = (1, "proportions") if np.mean(totals <= 1 + MAX_ROUNDING) >= 0.5 else (100, "percentages")
    off = abs(totals / whole - 1) > _slack(classes)
    # Percentages that leave out minor classes fall a little short of 100.
    if (totals != sizes).any() and (off.mean() <= 0.5 or np.mean((totals >= 85) & (totals <= 102)) >= 0.9):
        _refuse(off, f"Each bag's {kind} must sum to {whole}", totals, names, advice)
    else:
        _refuse(amounts % 1 != 0, "Counts must be whole numbers", amounts, names, advice)
        _refuse(totals == 0, "Counts must not all be 0", amounts, names, "Drop those bags.")
        for label, column in zip(classes.tolist(), amounts.T, strict=True):
            rest = totals - column
            is_sum = len(classes) > 2 and len(names) > 2 and np.mean(rest >= 0.9 * column) >= 0.9
            if (column >= rest).all() and (is_sum or TOTAL_NAME.search(str(label))):
                raise ValueError(f"The column {label!r} looks like a total, not a class: leave it out. {advice}")
    return amounts / totals[:, None]


def _by_name(values: Any, names: np.ndarray) -> Any:
    """Put a pandas object in the bags' order if its index holds just their names. A plain range means positions."""
    if not isinstance(values, pd.Series | pd.DataFrame) or isinstance(values.index, pd.RangeIndex):
        return values
    if len(values) != len(names) or values.index.has_duplicates:
        return values
    positions = values.index.get_indexer(pd.Index(names, tupleize_cols=False))
    return values.iloc[positions] if np.array_equal(np.sort(positions), np.arange(len(names))) else values


def as_numbers(values: Any, name: str) -> np.ndarray:
    try:
        if isinstance(values, pd.Series | pd.DataFrame):
            values = values.astype("Float64").to_numpy(dtype=float, na_value=np.nan)
        return np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must hold only numbers ({error}). If a column holds the keys, make it the index."
        ) from error


def _refuse(bad: np.ndarray, rule: str, values: np.ndarray, names: np.ndarray, advice: str = "") -> None:
    if bad.any():
        at = np.flatnonzero(bad.reshape(len(bad), -1).any(axis=1))
        raise ValueError(
            f"{rule}, but bag {examples(names[at[:1]])} has {values[at[0]].round(6).tolist()} "
            f"({len(at):,} of {len(names):,} bags are affected). {advice}".strip()
        )
