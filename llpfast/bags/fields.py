"""The arrays that make up `Bags`, and how those of several sources are put side by side."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from llpfast.bags.checks import plain_array
from llpfast.bags.classes import match_classes
from llpfast.bags.keys import JoinReport

PER_CLASS = ("proportions", "lower", "upper")
PLAIN = ("weights", "sizes", "original_sizes", "is_label", "is_whole")
PER_BAG = (*PER_CLASS, *PLAIN, "names", "sources")


class BagFields:
    membership: sparse.csr_array
    classes: np.ndarray
    proportions: np.ndarray
    lower: np.ndarray | None
    upper: np.ndarray | None
    names: np.ndarray
    weights: np.ndarray
    sizes: np.ndarray
    original_sizes: np.ndarray
    sources: np.ndarray
    source_names: np.ndarray
    is_label: np.ndarray
    is_whole: np.ndarray
    joins: tuple[JoinReport, ...]
    row_index: pd.Index | None = None


def merge_fields(named: list[tuple[str, BagFields]]) -> dict[str, Any]:
    """Return the attributes of the `Bags` that holds all the parts; an empty name keeps a part's own."""
    parts = [part for _, part in named]
    lengths = [part.membership.shape[0] for part in parts]
    if len(set(lengths)) > 1:
        raise ValueError(f"concat joins sources over the same rows, but the parts have {lengths} rows.")
    classes = _common_classes(parts)
    fields: dict[str, Any] = {name: np.concatenate([getattr(p, name) for p in parts]) for name in PLAIN}
    has_ranges = any(part.lower is not None for part in parts)
    for name in PER_CLASS:
        wanted = has_ranges or name == "proportions"
        fields[name] = np.vstack([_aligned(part, name, classes) for part in parts]) if wanted else None

    source_names: list[str] = []
    sources, joins = [], []
    for title, part in named:
        sources.append(part.sources + len(source_names))
        for own in part.source_names.tolist():
            name = own if not title else title if len(part.source_names) == 1 else f"{title}: {own}"
            source_names.append(_unused(name, source_names))
            joins += [replace(join, source=source_names[-1]) for join in part.joins if join.source == own]
    same_kind = len({part.names.dtype.kind for part in parts}) == 1
    return fields | {
        "membership": sparse.hstack([part.membership for part in parts], format="csr"),
        "classes": classes,
        "names": np.concatenate([part.names for part in parts], dtype=None if same_kind else object),
        "sources": np.concatenate(sources),
        "source_names": np.array(source_names),
        "joins": tuple(joins),
    }


def _common_classes(parts: list[BagFields]) -> np.ndarray:
    # A few labelled rows need not show every class, but a table that omits one does not say it is absent.
    tables = [part for part in parts if not part.is_label.all()]
    if not tables:
        return np.unique(plain_array(label for part in parts for label in part.classes))
    classes = tables[0].classes
    for part in parts:
        unknown = match_classes(part.classes, classes, one_to_one=True) < 0
        if unknown.any() or (len(unknown) < len(classes) and not part.is_label.all()):
            raise ValueError(
                f"The sources have different classes: {classes.tolist()} and {part.classes.tolist()}. "
                "Name the classes alike in each, with classes= or the tables' columns."
            )
    return classes


def _aligned(part: BagFields, name: str, classes: np.ndarray) -> np.ndarray:
    values = getattr(part, name)
    aligned = np.zeros((len(part.names), len(classes)))
    aligned[:, match_classes(part.classes, classes)] = part.proportions if values is None else values
    return aligned


def _unused(name: str, taken: list[str]) -> str:
    candidates = [name, *(f"{name} {number}" for number in range(2, len(taken) + 2))]
    return next(candidate for candidate in candidates if candidate not in taken)
