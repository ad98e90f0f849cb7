"""Why a linear model gave a row its class."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_scalar

from llpfast._largest import largest_in_rows
from llpfast.evaluation.pipelines import fitted_steps
from llpfast.evaluation.rows import Scored, score_rows
from llpfast.evaluation.terms import class_weights, column_names
from llpfast.features import AutoFeatures
from llpfast.models.reference import reference_of

_COLUMNS = ["row", "class", "term", "contribution"]


def explain(model: Any, X: Any, n: int = 5) -> pd.DataFrame:
    """List, for each row, the terms or columns that weighed most toward the class that it was given.

    Parameters
    ----------
    model : fitted linear classifier or Pipeline
    X : as for ``model.predict``
    n : int
        The most terms to list for a row.

    Returns
    -------
    DataFrame
        Columns ``row`` (a position in `X`), ``class`` (the predicted one), ``term`` and ``contribution``, largest
        first within each row. A contribution is what the term adds to that class's score: for two classes, to its
        log-odds. A column of a dense matrix counts from its mean in training. Every row is listed: with a
        contribution of 0 and no term if nothing speaks for its class, and with no class either if nothing in it is
        known.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from llpfast import AutoFeatures, LLPClassifier, explain
    >>> from llpfast.datasets import simulate_population
    >>> people = simulate_population()
    >>> model = make_pipeline(AutoFeatures(), LLPClassifier()).fit(people.posts, people.bags)
    >>> explain(model, ["a kitten today"], n=1)[["class", "term"]]
      class    term
    0   cat  kitten
    """
    return explain_scored(model, X, score_rows(model, X), n)


def explain_scored(model: Any, X: Any, scored: Scored, n: int) -> pd.DataFrame:
    """Do `explain` on rows that have been scored."""
    check_scalar(n, "n", Integral, min_val=1)
    *transformers, classifier = fitted_steps(model)
    weights, best = class_weights(classifier), scored.probabilities.argmax(axis=1)
    names, parts = _contributions(transformers, classifier, X, scored, weights, best)
    entries = largest_in_rows(parts.data, parts.indptr.astype(np.int64), min(n, parts.nnz))
    listed = np.searchsorted(parts.indptr, entries, "right") - 1
    found = [pd.DataFrame({"row": listed, "term": names(parts.indices[entries]), "contribution": parts.data[entries]})]
    silent = np.flatnonzero(np.bincount(listed, minlength=len(best)) == 0)
    found.append(pd.DataFrame({"row": silent, "term": np.full(len(silent), None), "contribution": 0.0}))
    table = pd.concat([own for own in found if len(own)]).sort_values("row", kind="stable", ignore_index=True)
    classes = np.where(scored.known, np.asarray(classifier.classes_, object)[best], None)
    return table.assign(**{"class": classes[table["row"]]})[_COLUMNS]


def _contributions(
    transformers: list[Any], classifier: Any, X: Any, scored: Scored, weights: np.ndarray, best: np.ndarray
) -> tuple[Any, sparse.csr_array]:
    """Return a function from columns to their names, and each row's contributions to its `best` class."""
    if scored.matrix is None:
        raise TypeError(f"explain needs rows in memory that become a matrix of numbers; got a {type(X).__name__}.")
    matrix, reference = scored.matrix, reference_of(classifier)
    if not sparse.issparse(matrix) and reference is not None:
        matrix = matrix.astype(np.float64)
        matrix[:, reference.columns] -= reference.means
    rows = sparse.csr_array(matrix)
    values = weights[best.repeat(np.diff(rows.indptr)), rows.indices] * rows.data.astype(np.float64)
    parts = sparse.csr_array((values, rows.indices, rows.indptr), rows.shape)
    if hasattr(classifier, "features_"):
        transformers = [*transformers, classifier.features_]
    if transformers and isinstance(transformers[-1], AutoFeatures):
        for step in transformers[:-1]:
            X = step.transform(X)
        names, parts = transformers[-1]._by_name(X, parts)
        return names.take, parts
    return lambda columns: column_names(transformers, classifier, columns), parts
