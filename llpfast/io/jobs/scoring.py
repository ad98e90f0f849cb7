"""Apply a model file to new files: a prediction for each row, or the class shares of them all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from llpfast.bags.keys import match_keys
from llpfast.core.terminal import printable
from llpfast.evaluation import ShareEstimate, share_from_probabilities
from llpfast.evaluation.pipelines import steps_of
from llpfast.features import AutoFeatures
from llpfast.io.jobs.labels import add_labelled, as_classes, read_labelled
from llpfast.io.model_file import load, read_metadata
from llpfast.io.tables.atomic import PathLike, check_output
from llpfast.io.tables.columns import listing
from llpfast.io.tables.files import Paths, as_list, find_files
from llpfast.io.tables.posts import Columns, Posts, stream_posts
from llpfast.io.tables.reader import Reader
from llpfast.io.tables.table import TEXT
from llpfast.io.tables.writer import write_batches


@dataclass(frozen=True)
class Predicted:
    """What `predict` returns: the posts read, and the number of rows that each class was given."""

    n_posts: int
    counts: dict[str, int]
    noun: str = "posts"

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values."""
        return {"posts": self.n_posts, "rows": sum(self.counts.values()), "predictions": self.counts}

    def __str__(self) -> str:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.counts.items())
        return printable(
            f"Predicted {sum(self.counts.values()):,} rows from {self.n_posts:,} {self.noun}: {counts}.\n"
            "Neither these counts nor mean probabilities estimate the group's shares: `share` does."
        )


def predict(
    model: PathLike,
    posts: Paths,
    output: PathLike,
    *,
    keep: Sequence[str] = (),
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
        columns, ``prediction``, and ``p_<class>`` for each class.
    keep : sequence of str
        Columns of the posts to copy to the output, such as an id.
    reader : Reader, optional
    **columns
        `text`, `features` or `user`, where they are not named as in training. ``user=False`` says that
        each row already holds all of a person's text.
    """
    reader = reader or Reader()
    check_output(output, [model, *find_files(posts)])
    estimator, wanted = _load(model, posts, reader, **columns)
    classes = [str(name) for name in estimator.classes_]
    wanted = replace(wanted, keys=[name for name in keep if name != wanted.user])
    added = ["n_posts"] * bool(wanted.user), ["prediction", *(f"p_{name}" for name in classes)]
    names = [*([wanted.user] if wanted.user else []), *added[0], *wanted.keys, *added[1]]
    if len(set(names)) < len(names):
        raise ValueError(f"The output would have two columns of one name: {listing(names)}. Rename or drop one.")
    counts, n_posts = np.zeros(len(classes), int), []

    def batches() -> Iterator[pa.Table]:
        for part, probabilities in _score(estimator, posts, wanted, reader):
            best = probabilities.argmax(axis=1)
            counts[:] += np.bincount(best, minlength=len(classes))
            n_posts.append(int(part.n_posts.sum()))
            people = [] if part.users is None else [part.users, part.n_posts]
            kept = [part.details[name] for name in wanted.keys]
            yield pa.table([*people, *kept, pa.array(classes, TEXT).take(best), *probabilities.T], names=names)

    write_batches(output, batches(), find_files(posts))
    return Predicted(sum(n_posts), dict(zip(classes, counts.tolist(), strict=True)), wanted.noun)


def share(
    model: PathLike,
    posts: Paths,
    *,
    calibration: Paths | None = None,
    label: str | None = None,
    level: float = 0.9,
    reader: Reader | None = None,
    **columns: Any,
) -> ShareEstimate:
    """Estimate the class shares of the people, or the posts, in some files. See `estimate_share`.

    Parameters
    ----------
    model, posts, reader, **columns
        As for `predict`.
    calibration : path-like, optional
        Labels that the model was not trained on: for users in `posts`, or with text or features of their own.
    label : str, optional
        The column of those labels, "label" by default.
    level : float
        The intervals' coverage.
    """
    reader = reader or Reader()
    if label and calibration is None:
        calibration = posts
    estimator, wanted = _load(model, posts, reader, **columns)
    labelled = None if calibration is None else read_labelled(calibration, label, wanted, reader)
    probabilities, found = [], []
    for part, own in _score(estimator, posts, wanted, reader):
        probabilities.append(own)
        if labelled is not None and labelled.X is None:
            found.append(part.take(match_keys(part.users, labelled.users).positions >= 0))
    pair = None
    if labelled is not None:
        rows, labels = labelled, labelled.details["label"]
        if found:
            rows, labels = add_labelled(found[0].extended(found[1:]), labelled, calibration, reader)
        pair = rows.X, as_classes(labels, list(estimator.classes_), as_list(calibration or [])[0])
    return share_from_probabilities(estimator, np.concatenate(probabilities), pair, level=level)


def _load(
    path: PathLike,
    posts: Paths,
    reader: Reader,
    text: str | None = None,
    features: Sequence[str] = (),
    user: str | Literal[False] | None = None,
) -> tuple[Any, Columns]:
    """The model, and the columns that it reads: those it was trained on, unless others are named."""
    model, trained = load(path), read_metadata(path)
    if trained.get("status") in ("no signal", "collapsed"):
        reader.note(f"Do not rely on these results: the verdict on {path} in training was {trained['status']!r}.")
    noun = "rows" if trained.get("features") and not trained.get("text") else "posts"
    if user and trained.get("user", True) is None:
        raise ValueError(
            f"{path} was trained on single {noun}, and would misjudge a person's pooled {noun}. "
            "Fit it again with `user`, or predict each one and copy the user with `keep`."
        )
    if "text" in trained and ((text and not trained["text"]) or (features and not trained.get("features"))):
        raise ValueError(f"{path} reads only {'`text`' if trained['text'] else '`features`'}, as it did in training.")
    own, person = _trained_columns(model, trained), trained.get("user") if user is None else user or None
    columns = replace(own, text=text or own.text, user=person)
    if features:
        columns = replace(columns, features=features, kinds={}).expanded(posts, reader, "complete")
    if not columns.content:
        raise ValueError(f"{path} does not record which columns it reads. Pass `text` or `features`.")
    if own.features:
        if len(columns.content) != len(own.content):
            raise ValueError(f"{path} reads {listing(own.content)}. Give `features` a column for each.")
        # Columns of other names stand for the model's in their order.
        others = (name for name in columns.features if name not in own.features)
        kinds = {name if name in columns.features else next(others): own.kinds[name] for name in own.features}
        columns = replace(columns, features=list(kinds), kinds=kinds, called=own.content)
    if person and user is None and person not in (head := reader.first_batch(posts, columns.names)):
        raise ValueError(
            f"{path} judges people by all their {noun}, but {head.path} has no column {person!r}. Pass one of "
            f"{listing(head.columns)} as `user`, or `user=False` if each row is a whole person."
        )
    return model, columns


def _trained_columns(model: Any, trained: dict[str, Any]) -> Columns:
    """What a model file says of its columns. One that `fit` did not write may still know their names and kinds."""
    first = steps_of(model)[0]
    if "features" not in trained and isinstance(first, AutoFeatures) and first.named_:
        kinds = {name: kind.split()[0] for name, kind in first.kinds_.items() if kind != "unused"}
        return Columns(features=list(kinds), kinds=kinds, markup=False)
    names = list(trained.get("features") or getattr(model, "feature_names_in_", ()))
    kinds = {name: dict(trained.get("kinds", {})).get(name, "complete") for name in names}
    return Columns(trained.get("text"), names, kinds=kinds, markup=bool(trained.get("markup")))


def _score(model: Any, paths: Paths, columns: Columns, reader: Reader) -> Iterator[tuple[Posts, np.ndarray]]:
    for part in stream_posts(paths, reader=reader, **vars(columns)):
        yield part, model.predict_proba(part.X)
