"""The column of a table of proportions that names its bags."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from llpfast.bags.keys import examples, normalize_keys
from llpfast.io.tables.columns import columns_behind, listing
from llpfast.io.tables.files import Note
from llpfast.io.tables.table import Table

# Merged cells leave at least this share of the rows without a key.
MERGED = 0.25


def find_key(table: Table, usual: Sequence[str]) -> str:
    if named := [name for name in usual if all(own in table for own in columns_behind(table.columns, name))]:
        return "+".join(columns_behind(table.columns, named[0]))  # the posts' area.0 is the table's area
    texts = [name for name in table.columns if table.kind(name) == "text"]
    if len(texts) != 1:
        raise ValueError(f"Which column of {table.path} names the bags? Pass one of {listing(table.columns)} as `key`.")
    return texts[0]


def has_key(table: Table, key: str, needs_one: np.ndarray, note: Note) -> np.ndarray:
    """Mark the rows with a key. Many counted rows without one come from merged cells, and would be missed in a sum."""
    keyless = (table.ids(key) == "").to_numpy(bool)
    lost = keyless & needs_one
    if lost.mean() >= MERGED and lost[:-1].any():
        problem = "names no bag, so its counts cannot be added. If cells were merged, fill in the key on every row."
        table.reject(lost, columns_behind(table.columns, key)[0], problem)
    if keyless.all():
        raise ValueError(f"{table.path} has no row with a {key!r}.")
    if keyless.any():
        note(f"Rows left out for having no {key!r}: {keyless.sum():,}, the first at {table.where(keyless.argmax())}.")
    return ~keyless


def key_codes(keys: pd.Series, table: Table, note: Note) -> np.ndarray:
    """Number the keys. One table writes its codes one way, so 01 and 001 are different places there."""
    codes, distinct = normalize_keys(keys, keep_zeros=True).factorize()
    if (alike := normalize_keys(distinct).duplicated(keep=False)).any():
        note(f"{table.path}: keys that differ only in leading zeros were kept apart: {examples(distinct[alike])}.")
    return codes
