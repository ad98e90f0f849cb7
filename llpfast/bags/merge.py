"""Put several sources of bags side by side."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from llpfast.bags.checks import plain_array

if TYPE_CHECKING:
    from llpfast.bags.bags import Bags

PER_CLASS = ("proportions", "lower", "upper")
PLAIN = ("weights", "sizes", "original_sizes", "is_label", "is_whole")
PER_BAG = (*PER_CLASS, *PLAIN, "names", "sources")


def merge_fields(named: "list[tuple[str, Bags]]") -> dict[str, Any]:
    """Return the attributes of the `Bags` that holds all the parts; an empty name keeps a part's own."""
    parts = [part for _, part in named]
    lengths = [len(part) for part in parts]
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


def _common_classes(parts: "list[Bags]") -> np.ndarray:
    # A few labelled rows need not show every class, but a table that omits one does not say it is absent.
    tables = [part for part in parts if not part.is_label.all()]
    if not tables:
        return np.unique(plain_array(label for part in parts for label in part.classes))
    classes = tables[0].classes
    for part in parts:
        own, wanted = set(part.classes.tolist()), set(classes.tolist())
        if not (own <= wanted if part.is_label.all() else own == wanted):
            raise ValueError(
                f"The sources have different classes: {classes.tolist()} and {part.classes.tolist()}. "
                "Name the classes alike in each, with classes= or the tables' columns."
            )
    return classes


def _aligned(part: "Bags", name: str, classes: np.ndarray) -> np.ndarray:
    values = getattr(part, name)
    aligned = np.zeros((part.n_bags, len(classes)))
    aligned[:, np.searchsorted(classes, part.classes)] = part.proportions if values is None else values
    return aligned


def _unused(name: str, taken: list[str]) -> str:
    candidates = [name, *(f"{name} {number}" for number in range(2, len(taken) + 2))]
    return next(candidate for candidate in candidates if candidate not in taken)
