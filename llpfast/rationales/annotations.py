"""A rationale table laid against the training texts, so that the annotations of held-out texts can be left out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from llpfast.bags.keys import examples
from llpfast.rationales.table import class_codes, locate


@dataclass(frozen=True)
class Annotations:
    """One entry for each distinct pair of phrase and class."""

    phrases: list[str]
    codes: np.ndarray
    words: np.ndarray
    listed: np.ndarray  # whether it comes from an outside word list
    counts: np.ndarray
    origins: sparse.csr_array  # (n_entries, n_rows): how much of each count was marked in each row

    def without(self, rows: np.ndarray) -> "Annotations":
        """The annotations that there would be if nobody had read `rows`."""
        stays = np.ones(self.origins.shape[1])
        stays[rows] = 0
        counts = self.counts - self.origins @ (1 - stays)
        counts[counts < 1e-9 * self.counts] = 0
        return replace(self, counts=counts, origins=self.origins @ sparse.diags_array(stays))


def place_annotations(table: pd.DataFrame, texts: Any) -> pd.DataFrame:
    """Add the column ``row``: the position of each mark's text, NaN if it names none, -1 if that is absent."""
    if "text_id" not in table or texts is None:
        return table.assign(row=np.nan)
    named = table["text_id"].notna()
    rows = pd.Series(locate(table["text_id"][named], texts), table.index[named], dtype=float)
    if named.any() and (rows < 0).all():
        raise _wrong_ids("No text has the text_id", table["text_id"][named])
    return table.assign(row=rows)


def gather_annotations(table: pd.DataFrame, found: sparse.csr_array, labels: np.ndarray, classes: Any) -> Annotations:
    """Sum up the output of `place_annotations`.

    `found` has a column for each distinct term of `table`, with ones for the rows that contain it.
    `labels` holds each row's class code, or -1.
    """
    terms, codes = pd.factorize(table["term"])[0], class_codes(table["label"], classes)
    _, first, entries = np.unique(terms * len(classes) + codes, return_index=True, return_inverse=True)
    counts, placed = table["count"].to_numpy(), table["row"].notna().to_numpy()
    rows = table["row"][placed].to_numpy(np.intp)
    if len(rows) and (np.asarray(found[rows, terms[placed]].sum()) < len(rows) / 2):
        raise _wrong_ids("Most phrases are not in the text of their text_id, such as", table["text_id"][placed])
    shape = len(first), len(labels)
    origins = sparse.csr_array((counts[placed], (entries[placed], rows)), shape)

    # A mark that names no text may come from any labelled text of its class that contains it.
    loose = np.bincount(entries, counts * ~(placed | table["listed"].to_numpy()), len(first))
    labelled = np.flatnonzero(labels >= 0)
    users, held = found[labelled][:, terms[first]].nonzero()
    alike = labels[labelled[users]] == codes[first][held]
    users, held = labelled[users[alike]], held[alike]
    origins += sparse.csr_array((loose[held] / np.bincount(held)[held], (held, users)), shape)

    distinct = table.iloc[first]
    words, listed = distinct["words"].to_numpy(), distinct["listed"].to_numpy()
    totals = np.bincount(entries, counts, len(first)).astype(float)
    return Annotations(distinct["phrase"].tolist(), codes[first], words, listed, totals, origins)


def _wrong_ids(problem: str, ids: pd.Series) -> ValueError:
    return ValueError(
        f"{problem} {examples(ids.unique())}. A text_id is an index label if the texts are a pandas object, "
        "and otherwise a position. Drop the column if the phrases were marked in other texts."
    )
