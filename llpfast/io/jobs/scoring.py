"""Apply a model file to new files: a prediction for each row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llpfast.core.terminal import printable
from llpfast.evaluation.explanations import explain_scored
from llpfast.evaluation.rows import Scored, score_rows
from llpfast.evaluation.tally import Tally
from llpfast.io.jobs.loading import load_for
from llpfast.io.tables.atomic import PathLike, check_output
from llpfast.io.tables.columns import listing
from llpfast.io.tables.files import Paths, find_files
from llpfast.io.tables.posts import stream_posts
from llpfast.io.tables.reader import Reader
from llpfast.io.tables.table import TEXT
from llpfast.io.tables.writer import write_batches

_ROWS_TO_COMPARE = 10_000  # with the training rows


@dataclass(frozen=True)
class Predicted:
    """What `predict` returns: the posts read, and the rows given each class, or none since nothing was known."""

    n_posts: int
    counts: dict[str, int]
    noun: str = "posts"
    n_unknown: int = 0

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values."""
        rows = sum(self.counts.values()) + self.n_unknown
        return {"posts": self.n_posts, "rows": rows, "predictions": self.counts, "unknown": self.n_unknown}

    def __str__(self) -> str:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.counts.items())
        unknown = f"Rows left without a prediction, since the model knows nothing in them: {self.n_unknown:,}.\n"
        return printable(
            f"Predicted {sum(self.counts.values()):,} rows from {self.n_posts:,} {self.noun}: {counts}.\n"
            f"{unknown if self.n_unknown else ''}"
            "Neither these counts nor mean probabilities estimate the group's shares: `share` does."
        )


def predict(
    model: PathLike,
    posts: Paths,
    output: PathLike,
    *,
    keep: Sequence[str] = (),
    explain: int = 0,
    reader: Reader | None = None,
    **columns: Any,
) -> Predicted:
    """Write a prediction for each person, or for each post, reading and writing a part at a time.

    Parameters
    ----------
    model : path-like
        A model file.
    posts : path-like or sequence of them
    output : path-like
        CSV, TSV, JSON Lines or Parquet, with the user and their number of posts if there is one, the kept
        columns, ``prediction``, and ``p_<class>`` for each class. ``prediction`` is empty where the model knows
        nothing in a row.
    keep : sequence of str
        Columns of the posts to copy to the output, such as an id.
    explain : int
        Add the column ``explanation``, with up to this many terms that weighed most toward each prediction.
    reader : Reader, optional
    **columns
        `text`, `features` or `user`, where they are not named as in training. ``user=False`` says that
        each row already holds all of a person's text.
    """
    reader = reader or Reader()
    if explain < 0:
        raise ValueError(f"`explain` is a number of terms, such as 5; got {explain}.")
    check_output(output, [model, *find_files(posts)])
    estimator, wanted = load_for(model, posts, reader, **columns)
    classes = [str(name) for name in estimator.classes_]
    wanted = replace(wanted, keys=[name for name in keep if name != wanted.user], copied=True)
    added = (
        ["n_posts"] * bool(wanted.user),
        ["prediction", *(f"p_{name}" for name in classes), *["explanation"] * bool(explain)],
    )
    names = [*([wanted.user] if wanted.user else []), *added[0], *wanted.keys, *added[1]]
    if len(set(names)) < len(names):
        raise ValueError(f"The output would have two columns of one name: {listing(names)}. Rename or drop one.")
    counts, n_posts, tally = np.zeros(1 + len(classes), int), [], Tally(estimator)

    def batches() -> Iterator[pa.Table]:
        for part in stream_posts(posts, reader=reader, **vars(wanted)):
            scored = score_rows(estimator, part.X)
            if counts.sum() < _ROWS_TO_COMPARE:
                tally.add(scored)
            best = np.where(scored.known, scored.probabilities.argmax(axis=1), len(classes))
            counts[:] += np.bincount(best, minlength=len(counts))
            n_posts.append(int(part.n_posts.sum()))
            people = [] if part.users is None else [part.users, part.n_posts]
            kept = [part.details[name] for name in wanted.keys]
            reasons = [_explanations(estimator, part.X, scored, explain)] if explain else []
            called = pa.array([*classes, None], TEXT).take(best)
            yield pa.table([*people, *kept, called, *scored.probabilities.T, *reasons], names=names)

    write_batches(output, batches(), find_files(posts))
    if notice := tally.notice():
        reader.note(notice)
    *called, n_unknown = counts.tolist()
    return Predicted(sum(n_posts), dict(zip(classes, called, strict=True)), wanted.noun, n_unknown)


def _explanations(model: Any, X: Any, scored: Scored, n: int) -> pa.Array:
    """Each row's terms, as in "puppy (1.2); leash (0.41)"."""
    table = explain_scored(model, X, scored, n).dropna(subset="term")
    texts = [f"{term} ({value:.2g})" for term, value in zip(table["term"], table["contribution"], strict=True)]
    starts = np.searchsorted(table["row"], np.arange(len(scored.known) + 1))
    joined = pc.binary_join(pa.LargeListArray.from_arrays(starts, pa.array(texts, TEXT)), pa.scalar("; ", TEXT))
    return pc.if_else(scored.known, joined, pa.scalar("nothing known", TEXT))
