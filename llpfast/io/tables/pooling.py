"""One value for each person from the values of their rows. `person` numbers people in order of appearance."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from llpfast.io.tables.table import VECTOR


def lists_by_row(values: pa.ChunkedArray, rows: np.ndarray, n_rows: int) -> pa.ChunkedArray:
    """Gather each row's values into a list, in their old order. Values that are in order already are not copied."""
    offsets = np.r_[0, np.bincount(rows, minlength=n_rows).cumsum()]
    if (rows[1:] < rows[:-1]).any():
        values = values.take(np.argsort(rows, kind="stable"))
    # A list that straddles two chunks gets a chunk of its own.
    cuts = np.searchsorted(offsets, np.cumsum([len(chunk) for chunk in values.chunks]), "right") - 1
    chunks = []
    for start, stop in pairwise(np.unique(np.r_[0, cuts, cuts + 1, n_rows].clip(0, n_rows)).astype(int)):
        own = values[offsets[start] : offsets[stop]]
        cells = own.chunk(0) if own.num_chunks == 1 else own.combine_chunks()
        chunks.append(pa.LargeListArray.from_arrays(offsets[start : stop + 1] - offsets[start], cells))
    return pa.chunked_array(chunks, pa.large_list(values.type))


def typical_rows(person: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each person's first row with their commonest code, and whether they have several. -1 is no code."""
    typical = np.flatnonzero(np.diff(np.maximum.accumulate(person), prepend=-1))
    several = np.zeros(len(typical), bool)
    several[person[codes != codes[typical][person]]] = True
    rows = np.flatnonzero(several[person])
    if len(rows):
        pairs, _ = pd.factorize(person[rows] * (int(codes.max()) + 2) + codes[rows] + 1)
        first = rows[~pd.Index(pairs).duplicated()]
        counts = np.where(codes[first] < 0, 0, np.bincount(pairs))
        ranked = first[np.lexsort((-counts, person[first]))]
        typical[several] = ranked[np.diff(person[ranked], prepend=-1) > 0]
        several = np.bincount(person[first], counts > 0, len(typical)) > 1
    return typical, several


def pool_feature(cells: pa.ChunkedArray, kind: str, person: np.ndarray, n_people: int) -> pa.Array | pa.ChunkedArray:
    """Texts as a list, the commonest category, or the mean of anything else. Missing cells do not count."""
    if kind == "text":
        return lists_by_row(cells.fill_null(""), person, n_people)
    if kind in ("category", "code"):
        codes = cells.combine_chunks().dictionary_encode().indices.fill_null(-1).to_numpy()
        return cells.take(typical_rows(person, codes)[0])
    known, filled = person[cells.is_valid().to_numpy()], cells.drop_null()
    counts = np.bincount(known, minlength=n_people)
    weights = 1 / counts[known], (known, np.arange(len(known)))
    mean = sparse.csr_array(weights, (n_people, len(known)))
    if kind == "embedding":
        widths = pc.list_value_length(filled).unique().to_pylist() or [0]
        if len(widths) > 1:
            raise ValueError(f"Embeddings of {widths[0]} and of {widths[1]} numbers cannot be averaged.")
        means = mean @ pc.list_flatten(filled).to_numpy().reshape(len(known), widths[0])
        offsets = np.arange(n_people + 1) * widths[0]
        return pa.LargeListArray.from_arrays(offsets, means.ravel(), VECTOR, mask=pa.array(counts == 0))
    if kind == "date":
        return pa.array((mean @ filled.cast(pa.int64()).to_numpy()).round().astype(np.int64), cells.type, counts == 0)
    return pa.array(np.bincount(known, filled.to_numpy(), n_people) / counts.clip(1), mask=counts == 0)
