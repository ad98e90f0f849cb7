"""Labelled rows and keywords, with their classes spelled as the model's are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from llpfast.bags import match_classes
from llpfast.bags.keys import examples, match_keys, normalize_keys
from llpfast.io.jobs.sources import PHRASE_NAMES, find_users
from llpfast.io.tables.files import Paths
from llpfast.io.tables.posts import Columns, Posts, read_posts
from llpfast.io.tables.reader import Reader

LABEL_NAMES = ("label", "class")


def read_labelled(paths: Paths, label: str | None, columns: Columns, reader: Reader, by: str | None = None) -> Posts:
    """Read a file of labels, whose rows name a user, hold text or features of their own, or both.

    The result's `details` has the column "label", and "group" if the file has the column `by`.
    """
    names = [label] if label else list(LABEL_NAMES)
    head = reader.first_batch(paths, [*names, *columns.content, *([columns.user] if columns.user else [])])
    label = head.name(label) if label else head.first_of(names, "the labels")
    user = columns.user if columns.user and columns.user in head else None
    has_content = all(name in head for name in columns.content)
    if not (user or has_content):
        way = f"the column {columns.user!r}" if columns.user else "the ids of people, for a fit with `user`"
        raise ValueError(
            f"{head.path} must say what is labelled. It needs {examples(columns.content)} as in the {columns.noun}, or "
            f"{way}; it has {examples(head.columns)}."
        )
    keys = {"label": label} | ({"group": by} if by and by in head else {})
    own = replace(columns, places=(), per=None) if has_content else Columns()
    labelled = read_posts(paths, reader=reader, **vars(replace(own, user=user, keys=list(keys.values()))))
    check_labels(labelled, label, head.path)
    labelled = labelled.take(np.flatnonzero(labelled.details[label] != ""))
    return replace(labelled, details=pd.DataFrame({name: labelled.details[key] for name, key in keys.items()}))


def check_labels(posts: Posts, label: str, path: object) -> None:
    if (posts.details[label] == "").all():
        raise ValueError(f"The column {label!r} of {path} holds no label.")
    if posts.users is not None and posts.conflicts[label].any():
        shown = examples(posts.users[posts.conflicts[label]].to_numpy())
        raise ValueError(f"{path} gives more than one {label!r} to {shown}. Give each person one label.")


def add_labelled(posts: Posts, labelled: Posts, path: object, reader: Reader) -> tuple[Posts, pd.Series]:
    """Label the users that `posts` has, and append the other labelled rows if they bring their own content."""
    if posts.users is None or labelled.users is None:
        rows = np.full(len(labelled), -1)
    elif labelled.X is None:
        rows = find_users(labelled.users, posts.users, path, reader)
    else:
        rows = match_keys(labelled.users, posts.users).positions
    if labelled.users is not None and posts.users is not None:
        # Ids such as aB3x and Ab3X are two people, so a loose match yields to an exact one.
        rivals = (rows >= 0) & pd.Index(rows).duplicated(keep=False) & ~labelled.users.isin(posts.users).to_numpy()
        rows = np.where(rivals, -1, rows)
        if (strangers := rivals if labelled.X is None else rows < 0).any():
            fate = "left out" if labelled.X is None else "added as further people"
            shown = examples(labelled.users[strangers].to_numpy())
            reader.note(f"{path}: users who are not among the people, and were {fate}: {strangers.sum():,}.", shown)
    if labelled.X is not None and (new := np.flatnonzero(rows < 0)).size:
        rows[new] = len(posts) + np.arange(len(new))
        posts = posts.extended([labelled.take(new).like(posts)])
    labels = np.full(len(posts), "", object)
    labels[rows[rows >= 0]] = labelled.details["label"].to_numpy(object)[rows >= 0]
    return posts, pd.Series(labels)


def read_keywords(paths: Paths, reader: Reader) -> pd.DataFrame:
    """Read a table of phrases and their classes, as `RationaleClassifier` takes it."""
    table = reader.table(paths, [*PHRASE_NAMES, *LABEL_NAMES])
    columns = {
        "phrase": table.first_of(PHRASE_NAMES, "the phrases"),
        "label": table.first_of(LABEL_NAMES, "the classes"),
    }
    keywords = pd.DataFrame({name: table.text(column) for name, column in columns.items()})
    for name, column in columns.items():
        table.reject(keywords[name] == "", column, f"is empty. Give each row a {name}, or remove the row.")
    for name in ("count", "confidence"):
        if name in table:
            keywords[name] = values = table.numbers(name, counts=[name] if name == "count" else [])
            table.reject(~(values >= 0), name, "must be a number from 0.")
    return keywords


def distinct_classes(labels: pd.Series) -> list[str]:
    """The classes that labels name, each as it is most often spelled."""
    spellings = labels[labels != ""].value_counts().index
    classes = sorted(spellings[~normalize_keys(spellings).duplicated()])
    if len(classes) > 2 and (missing := [name for name in classes if name.lower() in ("na", "n/a", "nan", "null")]):
        raise ValueError(
            f"The label {missing[0]!r} may mean that there is none. Empty those cells, or rename the class."
        )
    return classes


def as_classes(
    labels: Sequence[str] | pd.Series,
    classes: Sequence,
    what: object,
    advice: str = "Name them alike, or leave those labels empty.",
) -> np.ndarray:
    """Spell each label as its class is spelled; None for a blank one."""
    positions, named = match_classes(labels, classes), pd.Index(labels).fillna("")
    if len(unknown := named[(positions < 0) & (named != "")].unique()):
        raise ValueError(
            f"{what} has the classes {examples(unknown)}, which are not among {examples(list(classes))}. {advice}"
        )
    return np.array([*classes, None], object)[positions]
