"""The rule for matching class names."""

from typing import Any

import numpy as np
import pandas as pd

from llpfast.bags.keys import as_series, match_keys, normalize_keys


def match_classes(names: Any, classes: Any, *, one_to_one: bool = False) -> np.ndarray:
    """Return the position in `classes` of each name; -1 if it is missing, unknown or could mean two classes.

    A name matches the class that it equals, or else the one written alike ("1" names 1), or else as keys match:
    across case, spaces and leading zeros. With `one_to_one`, as for a table's columns, two names that reach one
    class both give -1.
    """
    codes, distinct = as_series(names, "Class names").factorize()
    known = as_series(classes, "classes").tolist()
    position = {label: i for spell in (str, lambda label: label) for i, label in enumerate(map(spell, known))}
    found = np.array([position.get(name, position.get(str(name), -1)) for name in distinct.tolist()], np.intp)
    if (found < 0).any():
        usable = np.flatnonzero(~normalize_keys(known).duplicated(keep=False))
        found[found < 0] = np.append(usable, -1)[match_keys(distinct[found < 0], [known[i] for i in usable]).positions]
    found = np.append(found, -1)[codes]
    return np.where(pd.Index(found).duplicated(keep=False), -1, found) if one_to_one else found
