"""Join posts to their proportions, labels and keywords, and account for every row."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from llpfast.bags import Bags, JoinReport, JoinWarning
from llpfast.bags.keys import KEY_SEPARATOR, N_EXAMPLES, examples
from llpfast.bags.scoring import class_prior
from llpfast.core.terminal import printable
from llpfast.io.jobs import labels as labelling
from llpfast.io.jobs.repeats import check_one_row_each
from llpfast.io.jobs.sources import Groups, Source
from llpfast.io.tables.atomic import PathLike
from llpfast.io.tables.files import Paths, as_list, find_files
from llpfast.io.tables.posts import Columns, Posts, read_posts
from llpfast.io.tables.reader import Reader
from llpfast.text import match_phrases

RENAME = "Name them alike: `classes` renames those of a table of proportions."


@dataclass(frozen=True)
class Inputs:
    """Everything that a model is trained from.

    Parameters
    ----------
    posts : path-like or sequence of them
    text, features, user
        Columns of the posts, as for `Columns`. If a column seems to name people who post more than once, `user`
        is required: ``user=False`` says that single posts are what is counted and classified.
    sources : sequence of Groups, Places, FirstNames, Follows or Terms
    labels : path-like, optional
        A table of labels, by `user` or with text or features of its own.
    label : str, optional
        The column of labels: in `labels` if that is given ("label" by default), or else in the posts.
    keywords : path-like, optional
        A table with the columns phrase and label, and perhaps count and confidence.
    class_shares : dict, optional
        Each class's share of all the rows, if it is known.
    mask : sequence of str
        Columns of the posts, such as the authors' names, whose words the model must not learn.
    mask_keys : bool
        Keep the model from learning the names of `Groups`' bags, such as states.
    crosstab : str, optional
        A column of the posts, by whose values `fit` tabulates the classes.
    reader : Reader
    """

    posts: Paths
    _: KW_ONLY
    text: str | None = None
    features: Sequence[str] = ()
    user: str | Literal[False] | None = None
    sources: Sequence[Source] = ()
    labels: Paths | None = None
    label: str | None = None
    keywords: Paths | None = None
    class_shares: Mapping[str, float] | None = None
    mask: Sequence[str] = ()
    mask_keys: bool = True
    crosstab: str | None = None
    reader: Reader = field(default_factory=Reader)

    def __post_init__(self) -> None:
        if not (self.text or self.features):
            raise ValueError("Name the column of text with `text`, or other columns with `features`.")
        if not (self.sources or self.labels or self.label or self.keywords):
            raise ValueError("There is nothing to learn from. Use `Groups` with `proportions`, `labels` or `keywords`.")
        if self.crosstab and not self.sources:
            raise ValueError("`crosstab` needs bags. Add `Groups` with `proportions`, or use `share` with `by`.")
        if self.keywords and not self.text:
            raise ValueError("`keywords` are looked for in the text, so they need `text`.")

    def paths(self) -> list[PathLike]:
        """The files, folders and globs, as they were named."""
        paths = [self.posts, self.labels, self.keywords, *(p for source in self.sources for p in source.paths)]
        return [path for some in paths if some for path in as_list(some)]

    def files(self) -> list[Path]:
        """Every file that will be read."""
        return find_files(self.paths())


@dataclass(frozen=True, eq=False, repr=False)
class Joined:
    """What `check` returns: the training data, and the account of the join. Print it for a summary.

    Attributes
    ----------
    posts : Posts
        ``posts.X`` and `bags` are what an estimator's ``fit`` takes.
    bags : Bags or None
        All the sources and labels; None if there are only keywords.
    classes : list of str
    keywords : DataFrame or None
        With the column ``rows``, the number of rows that use each phrase.
    class_shares : dict or None
    mask : list of str
        Words to blank out of the training text.
    """

    posts: Posts
    bags: Bags | None
    classes: list[str]
    keywords: pd.DataFrame | None
    class_shares: dict[str, float] | None
    mask: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values."""
        summary: dict[str, Any] = {
            "posts": int(self.posts.n_posts.sum()),
            "people": None if self.posts.users is None else len(self.posts),
            "classes": self.classes,
            "rows_in_no_bag": len(self.posts),
            "sources": [],
            "labels": {},
            "masked_names": len(self.mask),
        }
        if self.bags is not None:
            summary["rows_in_no_bag"] = int((np.diff(self.bags.membership.indptr) == 0).sum())
            summary["sources"] = [_describe(join, self.bags) for join in self.bags.joins]
            if self.bags.is_label.any():
                counts = self.bags.proportions[self.bags.is_label].sum(axis=0).astype(int).tolist()
                summary["labels"] = dict(zip(self.bags.classes.tolist(), counts, strict=True))
        if self.keywords is not None:
            unused = self.keywords["phrase"][self.keywords["rows"] == 0].tolist()
            summary["keywords"] = {"count": len(self.keywords), "unmatched": unused}
        return summary

    def __repr__(self) -> str:
        return self.summary()

    def summary(self, public: bool = False) -> str:
        """The account of the join. A `public` one quotes no key that few rows have."""
        summary, noun = self.to_dict(), self.posts.columns.noun
        people = (
            f" by {summary['people']:,} people, one row each"
            if summary["people"]
            else ", one row each" * (noun == "posts")
        )
        lines = [f"Read {summary['posts']:,} {noun}{people}."]
        for join, source in zip(self.bags.joins if self.bags else (), summary["sources"], strict=True):
            sizes = source["bag_sizes"]
            shares = [
                f"{name} {share['mean']:.1%} ({share['min']:.0%} to {share['max']:.0%})"
                for name, share in source["shares"].items()
            ]
            lines += [
                join.summary(public),
                f"  rows per bag: {sizes['min']:,} to {sizes['max']:,}, median {sizes['median']:,g}",
                f"  stated shares: {', '.join(shares)}",
            ]
        if summary["labels"]:
            lines.append("labels: " + ", ".join(f"{count:,} {name}" for name, count in summary["labels"].items()))
        if keywords := summary.get("keywords"):
            unused = keywords["unmatched"]
            lines.append(f"keywords: {keywords['count'] - len(unused):,} of {keywords['count']:,} occur in the text")
            lines += [f"  in no text: {examples(unused)}"] if unused else []
        if self.mask:
            lines.append(f"Names of bags or people that are masked in the text: {len(self.mask):,}.")
        return printable("\n".join(lines))


def _describe(join: JoinReport, bags: Bags) -> dict[str, Any]:
    own = bags.select(bags.source_names[bags.sources] == join.source)
    ends = class_prior(own), own.proportions.min(axis=0), own.proportions.max(axis=0)
    keys = {name: getattr(join, name) for name in ("unmatched_keys", "unused_keys", "small_keys")}
    return {
        "name": join.source,
        "bags": join.n_bags,
        "matched_rows": join.n_matched_rows,
        "rows_without_key": join.n_missing,
        "unmatched_rows": int(join.unmatched_counts.sum()),
        **{name: {"count": len(k), "examples": list(map(str, k[:N_EXAMPLES]))} for name, k in keys.items()},
        "bag_sizes": {"min": int(own.sizes.min()), "median": float(np.median(own.sizes)), "max": int(own.sizes.max())},
        "shares": pd.DataFrame(ends, ["mean", "min", "max"], own.classes.tolist()).to_dict(),
    }


def check(inputs: Inputs, read: Callable[..., Posts] = read_posts, kind: str | None = None) -> Joined:
    """Read the inputs and join them, without training.

    `read` reads the posts, with `read_posts`' arguments. `kind` makes every feature of one kind.

    Raises
    ------
    ValueError
        If a file cannot be read without guessing, or no key matches.
    """
    reader = inputs.reader
    # The small tables come first, so that a mistake in one shows before a long read.
    tables = [source.read_shares(reader) for source in inputs.sources]
    keywords = labelling.read_keywords(inputs.keywords, reader) if inputs.keywords else None
    posts, labels = _read_rows(inputs, read, kind)

    named = pd.concat([labels, pd.Series(list(inputs.class_shares or ()), dtype=object)])
    classes = sorted(tables[0].table.columns) if tables else labelling.distinct_classes(named)
    # Keywords add no class to two or more: 0 and 1 beside "no" and "yes" are not four classes.
    if keywords is not None and len(classes) < 2:
        classes = labelling.distinct_classes(pd.concat([named, keywords["label"]]))
    parts = []
    with warnings.catch_warnings(action="ignore", category=JoinWarning):  # the result says it all
        for source, shares in zip(inputs.sources, tables, strict=True):
            spelled = labelling.as_classes(shares.table.columns, classes, source.proportions.path, RENAME)
            needed = posts.details[source.column] if isinstance(source, Groups) else []
            try:
                parts.append(source.bags(posts, shares.table.set_axis(spelled, axis=1), reader))
                needed = parts[-1].joins[0].unmatched_keys
            finally:  # if no key matches, those that were left out may be the cause
                shares.account(needed, reader.note)
    if labels is not None:
        parts.append(Bags.from_labels(labelling.as_classes(labels, classes, inputs.labels or inputs.label)))
    if keywords is not None:
        keywords["label"] = labelling.as_classes(keywords["label"], classes, inputs.keywords, RENAME)
        keywords["rows"] = match_phrases(posts.texts, keywords["phrase"].tolist()).sum(axis=0).astype(int)
    overall = None
    if inputs.class_shares:
        spelled = labelling.as_classes(list(inputs.class_shares), classes, "`class_shares`", RENAME)
        overall = dict(zip(spelled, inputs.class_shares.values(), strict=True))
    bags = Bags.concat(parts) if parts else None
    return Joined(posts, bags, classes, keywords, overall, _words_to_mask(inputs, posts, parts, keywords))


def _read_rows(inputs: Inputs, read: Callable[..., Posts], kind: str | None) -> tuple[Posts, pd.Series | None]:
    """The posts with any further labelled rows, and each row's label or ""."""
    reader, label = inputs.reader, inputs.label
    in_own_file = inputs.labels is not None and find_files(inputs.labels) != find_files(inputs.posts)
    if inputs.labels is not None and not in_own_file:
        label = label or labelling.LABEL_NAMES[0]
    keys = [name for source in inputs.sources for name in source.keys] + ([inputs.crosstab] if inputs.crosstab else [])
    columns = Columns(
        text=inputs.text,
        features=inputs.features,
        user=inputs.user or None,
        keys=[*keys, *inputs.mask, *([label] if label and not in_own_file else [])],
        places=[pair for source in inputs.sources for pair in source.places],
    )
    columns = columns.expanded(inputs.posts, reader, kind)
    if inputs.user is None:
        check_one_row_each(inputs.posts, columns, inputs.sources, reader)
    labelled = labelling.read_labelled(inputs.labels, label, columns, reader) if inputs.labels and in_own_file else None
    posts = read(inputs.posts, reader=reader, **vars(columns))
    if labelled is not None:
        return labelling.add_labelled(posts, labelled, inputs.labels, reader)
    if label:
        labelling.check_labels(posts, label, as_list(inputs.posts)[0])
    return posts, posts.details[label] if label else None


def _words_to_mask(inputs: Inputs, posts: Posts, parts: Sequence[Bags], keywords: pd.DataFrame | None) -> list[str]:
    """Names of bags and of people: they tell the bag, and nothing of the class."""
    if not inputs.text:
        return []
    names = [pd.Series([], dtype=object)]
    names += [posts.details[column].drop_duplicates().str.split().explode() for column in inputs.mask]
    for source, bags in zip(inputs.sources, parts, strict=False):
        if inputs.mask_keys and isinstance(source, Groups):
            names += [pd.Series(bags.names), posts.details[source.column].drop_duplicates()]
    words = pd.concat(names).dropna().astype("string[pyarrow]").str.lower()
    words = words.str.split(KEY_SEPARATOR, regex=False).explode().astype("string[pyarrow]").drop_duplicates()
    if keywords is not None:
        words = words[~words.isin(keywords["phrase"].str.lower())]
    # Codes and initials, such as IN, OR and J., are also common words. In other scripts, whole names are as short.
    is_name = pc.match_substring_regex(pa.array(words), r"(\pL\PL*){3}|\p{Han}|[^\PL[:ascii:]]\pL|\pL[^\PL[:ascii:]]")
    return sorted(words[is_name.to_numpy(zero_copy_only=False)])
