"""A model file, and the columns of new files that it reads."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from llpfast.evaluation.pipelines import steps_of
from llpfast.features import AutoFeatures
from llpfast.io.model_file import load, read_metadata
from llpfast.io.tables.atomic import PathLike
from llpfast.io.tables.columns import listing
from llpfast.io.tables.files import Paths
from llpfast.io.tables.posts import Columns
from llpfast.io.tables.reader import Reader


def load_for(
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
    elif trained.get("individuals") in ("no better", "doubtful"):
        reader.note(f"Check these results on labels: in training, {path} did not seem to classify individuals.")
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
