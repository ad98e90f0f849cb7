"""Estimators to JSON values and arrays, and back. Nothing but the classes listed here is ever built."""

import datetime
import inspect
import re
from collections.abc import Callable
from decimal import Decimal
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from llpfast.io.model_file.one_vs_rest import OneVsRestLogistic, is_one_vs_rest

# A file gives only the class's name, so that classes can move without breaking old files.
CLASSES = {
    "AutoFeatures": "llpfast",
    "BagRANSAC": "llpfast",
    "BagRidge": "llpfast",
    "CorrectedProportions": "llpfast",
    "LLPClassifier": "llpfast",
    "LabelRegularization": "llpfast",
    "RationaleClassifier": "llpfast",
    "TextFeatures": "llpfast",
    "Pipeline": "sklearn.pipeline",
    "Binarizer": "sklearn.preprocessing",
    "MaxAbsScaler": "sklearn.preprocessing",
    "MinMaxScaler": "sklearn.preprocessing",
    "Normalizer": "sklearn.preprocessing",
    "RobustScaler": "sklearn.preprocessing",
    "StandardScaler": "sklearn.preprocessing",
    "PCA": "sklearn.decomposition",
    "TruncatedSVD": "sklearn.decomposition",
    "TfidfTransformer": "sklearn.feature_extraction.text",
    "LogisticRegression": "sklearn.linear_model",
}
# What those hold.
_PARTS = {
    "EmbeddingColumns": "llpfast.features.embeddings",
    "TableColumns": "llpfast.features.table",
    "TextColumns": "llpfast.features.text",
    "OneVsRestLogistic": "llpfast.io.model_file.one_vs_rest",
}
ARRAY_KINDS = "biufSUMm"
_FITTED_NAME = re.compile(r"[A-Za-z]\w*_")
_JSON_SCALARS = {type(None), bool, int, float, str}
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
# Types that class labels may have: (type, its parts, how to rebuild it). Subclasses come first.
_LABELS: dict[str, tuple[type, Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "bytes": (bytes, lambda value: [value.hex()], bytes.fromhex),
    "decimal": (Decimal, lambda value: [str(value)], Decimal),
    "interval": (pd.Interval, lambda value: [value.left, value.right, value.closed], pd.Interval),
    "timestamp": (datetime.datetime, lambda value: [value.isoformat()], pd.Timestamp),
    "date": (datetime.date, lambda value: [value.isoformat()], datetime.date.fromisoformat),
}


def _allowed_class(name: str) -> Any:
    home = (CLASSES | _PARTS).get(name)
    return home and getattr(import_module(home), name)


def encode(value: Any, arrays: list[np.ndarray], where: str = "model") -> Any:
    """Turn `value` into JSON values, appending its arrays to `arrays`. `where` names it in errors."""
    if type(value) in _JSON_SCALARS:
        return value
    if isinstance(value, list):
        if set(map(type, value)) <= _JSON_SCALARS:
            return value
        return [encode(item, arrays, where) for item in value]
    if isinstance(value, BaseEstimator):
        return {"estimator": _encode_estimator(value, arrays, where)}
    if isinstance(value, np.str_):
        return str(value)
    if isinstance(value, np.generic):
        return {"scalar": encode(np.asarray(value), arrays, where)}
    if isinstance(value, np.ndarray | pd.Index):
        value = np.asarray(value)
        if value.dtype.kind in ARRAY_KINDS:
            arrays.append(value)
            return {"array": len(arrays) - 1}
        if value.ndim == 1:
            return {"objects": encode(value.tolist(), arrays, where)}
    if isinstance(value, pd.Series):
        return {"series": encode([value.to_numpy(), value.index], arrays, where)}
    if isinstance(value, dict):
        return {"dict": encode([list(value), list(value.values())], arrays, where)}
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # only fitting draws from it
    if type(value) in _COLLECTIONS.values():
        return {type(value).__name__: encode(list(value), arrays, where)}
    for tag, (kind, parts, _) in _LABELS.items():
        if isinstance(value, kind):
            return {tag: encode(parts(value), arrays, where)}
    raise TypeError(
        f"Cannot save {where}: a model file cannot hold a {type(value).__name__}. "
        "Use numbers, strings, or lists or arrays of them."
    )


def _encode_estimator(estimator: Any, arrays: list[np.ndarray], where: str) -> dict[str, Any]:
    name = type(estimator).__name__
    if type(estimator) is not _allowed_class(name):
        raise TypeError(
            f"Cannot save {where}: a model file cannot hold a {type(estimator).__module__}.{name}. "
            f"Apply that step yourself and save the rest, which may use: {', '.join(CLASSES)}."
        )
    params = estimator.get_params(deep=False) | getattr(estimator, "_saved_params", dict)()
    if name == "Pipeline":
        params = {"steps": params["steps"]}  # its cache is a folder of pickles
    # A bag may be one person, so that nothing is kept about single bags.
    fitted = {
        key: value
        for key, value in vars(estimator).items()
        if _FITTED_NAME.fullmatch(key)
        and not key.startswith("bag_")
        and key not in getattr(estimator, "_not_saved", ())
    }
    return {
        "class": name,
        "params": {key: encode(value, arrays, f"{name}.{key}") for key, value in params.items()},
        "fitted": {key: encode(value, arrays, f"{name}.{key}") for key, value in fitted.items()},
    }


def decode(node: Any, take_array: Callable[[int], np.ndarray]) -> Any:
    """Undo `encode`, on values that may be damaged in any way."""
    if isinstance(node, list):
        if set(map(type, node)) <= _JSON_SCALARS:
            return node
        return [decode(item, take_array) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, content),) = node.items()
    if tag == "estimator":
        return _decode_estimator(content, take_array)
    if tag == "array":
        return take_array(content)
    content = decode(content, take_array)
    if tag == "scalar":
        return content[()]
    if tag == "objects":
        return np.fromiter(content, dtype=object, count=len(content))
    if tag == "series":
        values, index = content
        return pd.Series(values, index)
    if tag == "dict":
        return dict(zip(*content, strict=True))
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](content)
    if tag in _LABELS:
        return _LABELS[tag][2](*content)
    raise ValueError(f"it holds a value of unknown type {tag!r:.60}")


def _decode_estimator(node: dict[str, Any], take_array: Callable[[int], np.ndarray]) -> Any:
    cls = _allowed_class(node["class"])
    if cls is None:
        raise ValueError(f"it asks for the class {node['class']!r:.60}, which is not allowed")
    params = {key: decode(value, take_array) for key, value in node["params"].items()}
    fitted = {key: decode(value, take_array) for key, value in node["fitted"].items()}
    if node["class"] == "LogisticRegression" and is_one_vs_rest(params, fitted):
        cls = OneVsRestLogistic
    # scikit-learn's options come and go with its releases.
    if cls.__module__.startswith("sklearn.") or cls is OneVsRestLogistic:
        params = {key: params[key] for key in params.keys() & inspect.signature(cls).parameters.keys()}
    estimator = cls(**params)
    for key, value in fitted.items():
        if not _FITTED_NAME.fullmatch(key):
            raise ValueError(f"{key!r:.60} is no fitted attribute")
        vars(estimator)[key] = value
    return estimator
