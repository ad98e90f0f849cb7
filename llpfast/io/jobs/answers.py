"""Answers about the rows of new files: their class shares, and a model's scores on their labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from llpfast import evaluation
from llpfast.bags.keys import match_keys
from llpfast.evaluation import ShareEstimate
from llpfast.evaluation.rows import refuse_training_labels, score_rows
from llpfast.evaluation.shares import share_of, table_of
from llpfast.evaluation.subgroups import check_level, label_codes
from llpfast.evaluation.tally import Tally
from llpfast.io.jobs.labels import as_classes, read_labelled
from llpfast.io.jobs.loading import load_for
from llpfast.io.jobs.sources import find_users
from llpfast.io.jobs.tabulated import Subgroups, Tabulated, write_table
from llpfast.io.tables.atomic import PathLike, check_output
from llpfast.io.tables.files import Paths, as_list, find_files
from llpfast.io.tables.posts import Columns, Posts, stream_posts
from llpfast.io.tables.reader import Reader


def share(
    model: PathLike,
    posts: Paths,
    *,
    calibration: Paths | None = None,
    sample: Paths | None = None,
    label: str | None = None,
    by: str | None = None,
    level: float = 0.9,
    output: PathLike | None = None,
    reader: Reader | None = None,
    **columns: Any,
) -> ShareEstimate | Tabulated:
    """Estimate the class shares of the people, or the posts, in some files. See `estimate_share`.

    Parameters
    ----------
    model, posts, reader, **columns
        As for `predict`.
    calibration : path-like, optional
        Labels that the model was not trained on: for users in `posts`, or with text or features of their own.
    sample : path-like, optional
        Such labels for people or rows that were drawn at random from `posts`.
    label : str, optional
        The column of those labels, "label" by default.
    by : str, optional
        A column of `posts`: the result is then a table with each of its values. A person who wrote under several
        values counts in each, and is judged there by the posts that have it.
    level : float
        The intervals' coverage.
    output : path-like, optional
        Where to write the table.
    """
    reader, labels = reader or Reader(), sample or calibration or (posts if label else None)
    files = _check_files(model, posts, labels, output, level)
    if sample and calibration:
        raise ValueError("Pass `sample` or `calibration`, not both: a sample needs no calibration.")
    estimator, wanted = load_for(model, posts, reader, **columns)
    labelled = (
        None if labels is None else _labelled(estimator, posts, labels, label, by if sample else None, wanted, reader)
    )
    sampled = labelled if sample else None
    tally, subgroups, drawn = Tally(estimator), Subgroups(), []
    if sampled is not None:
        own, codes = (
            score_rows(estimator, sampled.X),
            label_codes(sampled.X, sampled.details["label"], estimator.classes_),
        )
        refuse_training_labels(estimator, own, codes >= 0)

    for part in stream_posts(posts, reader=reader, **vars(replace(wanted, keys=[by] if by else (), per=by))):
        scored, groups = (
            score_rows(estimator, part.X),
            subgroups.number(part.details[by]) if by else np.zeros(len(part), int),
        )
        tally.add(scored, groups)
        if sampled is not None and sampled.users is not None and part.users is not None:
            found = match_keys(part.users, sampled.users).positions
            drawn.append((scored.probabilities[found >= 0], codes[found[found >= 0]], groups[found >= 0]))
    if sampled is not None:
        if not drawn:
            drawn.append((own.probabilities, codes, _sample_groups(sampled, subgroups, by)))
        tally.add_sample(*map(np.concatenate, zip(*drawn, strict=True)))
        if not tally.has_sample:
            raise ValueError("Nobody in `sample` is among these people. Pass labels from elsewhere as `calibration`.")

    pair = None if labelled is None or sample else (labelled.X, labelled.details["label"])
    if by:
        table = table_of(tally, subgroups.ordered(), pair, level).sort_values("group", kind="stable", ignore_index=True)
        result: ShareEstimate | Tabulated = Tabulated.of_shares(table, level)
    else:
        result = estimate = share_of(tally, pair, level)
        table = estimate.to_frame().reset_index().assign(rows=estimate.n_rows, unknown=estimate.n_unknown)
    if output is not None:
        write_table(output, table, files)
    return result


def evaluate(
    model: PathLike,
    posts: Paths,
    *,
    labels: Paths | None = None,
    label: str | None = None,
    by: str | None = None,
    level: float = 0.9,
    output: PathLike | None = None,
    reader: Reader | None = None,
    **columns: Any,
) -> Tabulated:
    """Score a model on labelled people or rows that it was not trained on. See `llpfast.evaluate`.

    Parameters
    ----------
    model, posts, label, level, output, reader, **columns
        As for `share`.
    labels : path-like, optional
        Labels for users in `posts`, if those files do not hold them.
    by : str, optional
        A column of `labels` or `posts`. A person has the value that most of their posts have.
    """
    reader = reader or Reader()
    files = _check_files(model, posts, labels, output, level)
    estimator, wanted = load_for(model, posts, reader, **columns)
    labelled = _labelled(estimator, posts, labels or posts, label, by, wanted, reader)
    if by and "group" not in labelled.details:
        raise ValueError(f"{as_list(labels or posts)[0]} has no column {by!r} for `by`.")
    groups = Subgroups().of(labelled.details["group"]) if by else None
    table = evaluation.evaluate(estimator, labelled.X, labelled.details["label"], groups, level=level)
    if notice := evaluation.drift_notice(estimator, labelled.X):
        reader.note(notice)
    if output is not None:
        write_table(output, table, files)
    return Tabulated.of_scores(table, level)


def _check_files(model: PathLike, posts: Paths, labels: Paths | None, output: PathLike | None, level: float) -> list:
    """Return the files of rows and labels, once it is clear that the answer can be given and written."""
    check_level(level)
    files = find_files([*as_list(posts), *as_list(labels or [])])
    if output is not None:
        check_output(output, [model, *files])
    return files


def _labelled(
    model: Any, posts: Paths, labels: Paths, label: str | None, by: str | None, columns: Columns, reader: Reader
) -> Posts:
    """The labelled rows with their content, which comes from `posts` if the labels only name users."""
    labelled, path = read_labelled(labels, label, columns, reader, by), as_list(labels)[0]
    labelled.details["label"] = as_classes(labelled.details["label"], list(model.classes_), path)
    if labelled.X is not None:
        return labelled
    keys = [by] if by and "group" not in labelled.details else []
    parts: list[Posts] = []
    for part in stream_posts(posts, reader=reader.quiet(), **vars(replace(columns, keys=keys))):
        # The first few people are kept to show their ids, should none match.
        listed = match_keys(part.users, labelled.users).positions >= 0
        parts.append(part.take(listed | (np.arange(len(part)) < 5 * (not parts))))
    people = parts[0].extended(parts[1:])
    found = find_users(labelled.users, people.users, path, reader)
    people, details = people.take(found[found >= 0]), labelled.details[found >= 0].reset_index(drop=True)
    return replace(people, details=details.assign(group=people.details[by]) if keys else details)


def _sample_groups(sampled: Posts, subgroups: Subgroups, by: str | None) -> np.ndarray:
    """The subgroups of sampled rows that have no id by which to find them among the posts."""
    if not by:
        return np.zeros(len(sampled), int)
    if "group" not in sampled.details:
        raise ValueError(f"`sample` needs the column {by!r} too, so that its rows can be put in their subgroups.")
    known = len(subgroups.names)
    groups = subgroups.number(sampled.details["group"])
    if len(subgroups.names) > known:
        raise ValueError(f"`sample` has {by} {subgroups.names[known]!r}, which none of the rows it was drawn from has.")
    return groups
