"""From input files to a model file and its report."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

from llpfast.core.progress import show_progress
from llpfast.core.terminal import printable
from llpfast.evaluation import Validation, crosstab, render_report, strongest_terms, validate
from llpfast.evaluation.crosstabs import check_table_size
from llpfast.evaluation.pipelines import steps_of
from llpfast.evaluation.report import without_folders
from llpfast.features import AutoFeatures
from llpfast.io.jobs.joining import Inputs, Joined, check
from llpfast.io.jobs.tabulated import Subgroups, Tabulated
from llpfast.io.model_file import save
from llpfast.io.store import build_store, checkpoint, spool_posts
from llpfast.io.store.folders import own_path
from llpfast.io.store.parts import Features
from llpfast.io.tables.atomic import PathLike, atomic_output, check_output
from llpfast.io.tables.columns import listing
from llpfast.io.tables.files import format_of
from llpfast.io.tables.posts import read_posts
from llpfast.models.base import balanced_weights
from llpfast.models.default.classifier import LLPClassifier, NoSignalWarning
from llpfast.models.paper import paper_model
from llpfast.rationales import RationaleClassifier
from llpfast.text import TextFeatures
from llpfast.text.word_lists import hide_mask

N_TERMS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """What `fit` returns. Print it for the verdict and the strongest terms.

    Attributes
    ----------
    model : estimator or Pipeline
    joined : Joined
    validation : Validation or None
        None if there were only keywords, and so nothing to hold out.
    crosstab : Tabulated or None
        The classes by the values of ``inputs.crosstab``.
    """

    model: Any
    joined: Joined
    validation: Validation | None
    crosstab: Tabulated | None = None

    def strongest_terms(self) -> dict[str, list[str]]:
        terms = strongest_terms(self.model, N_TERMS)
        return {str(name): own.tolist() for name, own in terms.groupby("class")["term"]}

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values."""
        validation = self.validation and self.validation.to_dict()
        summary = {"join": self.joined.to_dict(), "validation": validation, "terms": self.strongest_terms()}
        return summary | ({"crosstab": self.crosstab.to_dict()["table"]} if self.crosstab else {})

    def __repr__(self) -> str:
        verdict = self.validation or "Untested: keywords alone leave nothing to hold out. Add bags or labels."
        terms = [f"  {name}: {', '.join(own)}" for name, own in self.strongest_terms().items()]
        is_text = self.joined.posts.columns.text
        heading = "Strongest terms (`mask` keeps people's names out):" if is_text else "Strongest features:"
        advice = [f"Next: {self.validation.next_steps[0]}"] if self.validation else []
        return printable("\n".join([str(verdict), heading, *terms, *map(str, filter(None, [self.crosstab])), *advice]))


def fit(
    inputs: Inputs,
    output: PathLike,
    *,
    model: str | None = None,
    settings: Mapping[str, Any] | None = None,
    encoder: str | None = None,
    report: PathLike | None = None,
    command: str | None = None,
    wording: Callable[[str], str] = str,
    on_joined: Callable[[Joined], None] | None = None,
    work_dir: PathLike | None = None,
    place: Callable[[Any, Features | None], Any] | None = None,
) -> Fitted:
    """Train a model, test it on held-out bags, and save it.

    Parameters
    ----------
    inputs : Inputs
    output : path-like
        The model file. It remembers the columns, so that `predict` reads new files in the same way.
    model : str, optional
        A name for `paper_model`, such as "LRBFC". By default `LLPClassifier` on `AutoFeatures`, or
        `RationaleClassifier` for text in memory that has keywords or only labels.
    settings : dict, optional
        Parameters of that model, such as ``{"alpha": 0.1}``.
    encoder : str, optional
        The name or folder of a sentence-transformers model, for `AutoFeatures`. `work_dir` keeps its embeddings.
    report : path-like, optional
        An HTML page of evidence to write.
    command, wording : optional
        For the report: how to repeat this fit, and a function that rewrites the notes for that interface.
    on_joined : callable, optional
        Called with the join before training starts.
    work_dir : path-like, optional
        Keep the posts, their features and checkpoints in this folder, in place of memory. A rerun resumes.
    place : callable, optional
        Puts the features elsewhere: ``functools.partial(distribute, client)`` trains on a cluster.

    Examples
    --------
    >>> from llpfast.datasets import simulate_population
    >>> from llpfast.io import Groups, Inputs, Proportions, fit
    >>> people = simulate_population(1000)
    >>> people.to_frame().to_csv("posts.csv", index=False)
    >>> people.proportions.to_csv("survey.csv")
    >>> regions = Groups("region", proportions=Proportions("survey.csv"))
    >>> fit(Inputs("posts.csv", text="text", user="user", sources=[regions]), "model.llp").validation.status
    'signal'
    """
    files = inputs.files()
    check_output(output, files)
    for path in filter(None, [output, report]):
        if format_of(Path(path)):
            raise ValueError(
                f"{path} is the name of a table, but fit writes a model and a page. Use names like model.llp and "
                "report.html; `predict` writes the table of predictions."
            )
    if report is not None:
        check_output(report, [*files, output])
        if not (inputs.sources or inputs.labels or inputs.label):
            raise ValueError("`report` shows tests on held-out bags or labels, but there are only keywords.")
    if place is None and work_dir is not None:
        place = partial(build_store, work_dir)
    estimator = _estimator(inputs, model, settings or {}, encoder, in_memory=place is None)
    if place and inputs.keywords:
        raise ValueError("`keywords` needs the text in memory. Leave out `work_dir` and `place`, or use `Terms`.")
    joined = check(inputs, partial(spool_posts, work_dir) if place else read_posts, "complete" if model else None)
    if model and joined.bags is not None:  # the paper's models would count a labelled row as a whole bag
        joined = replace(joined, bags=joined.bags.replace(weights=balanced_weights(joined.bags)))
    if on_joined:
        on_joined(joined)
    by = None
    if inputs.crosstab:
        by = Subgroups().of(joined.posts.details[inputs.crosstab])
        check_table_size(len(by.categories), len(joined.classes))

    columns = joined.posts.columns
    bars = show_progress(disable=None) if inputs.reader.progress else nullcontext()
    with bars, nullcontext() if work_dir is None else checkpoint(work_dir) as journal:
        cache = own_path(work_dir, "embeddings") if encoder and work_dir else None
        fitted = _train(estimator, joined, place, cache, by)
        remembered = {name: getattr(columns, name) for name in ("text", "user", "kinds", "markup")}
        remembered |= {"features": list(columns.features), "status": fitted.validation and fitted.validation.status}
        remembered["individuals"] = fitted.validation and fitted.validation.individuals.status
        save(fitted.model, output, remembered, inputs=files)
    kinds = getattr(steps_of(fitted.model)[0], "kinds_", {})
    if unused := [name for name in columns.features if kinds.get(name) == "unused"]:
        inputs.reader.note(f"Columns not used, since they are ids, hardly vary or hardly repeat: {listing(unused)}.")
    if journal and journal.n_recalled:
        inputs.reader.note(f"Resumed from the checkpoints in {work_dir}.")
    if report is not None and fitted.validation is not None:
        hide = partial(without_folders, paths=[*inputs.paths(), *files, output, report, work_dir or ""])
        how = {"command": hide(command)} if command else {"inputs": hide(repr(inputs))}
        how["files"] = ", ".join(f"{file.name} ({file.stat().st_size:,} bytes)" for file in files[:20])
        join = wording(hide("\n".join([joined.summary(public=True), *inputs.reader.notes])))
        page = render_report(
            fitted.validation, join=join, settings=how, shares=fitted.crosstab and fitted.crosstab.table
        )
        with atomic_output(report, files) as partial_report:
            partial_report.write_text(page, encoding="utf-8")
    return fitted


def _estimator(
    inputs: Inputs, name: str | None, settings: Mapping[str, Any], encoder: str | None, in_memory: bool
) -> Any:
    if name and (inputs.keywords or inputs.class_shares):
        raise ValueError(f"`model={name!r}` takes neither `keywords` nor `class_shares`. Leave `model` out.")
    if not (inputs.sources or inputs.labels or inputs.label or inputs.class_shares):
        raise ValueError(
            "Keywords alone do not tell how common each class is. Pass your best guess, as in "
            "`class_shares={'yes': 0.2, 'no': 0.8}`, or add `labels` or bags."
        )
    if encoder and name:
        raise ValueError(f"`model={name!r}` takes no `encoder`. Leave `model` out.")
    if inputs.keywords and inputs.features:
        raise ValueError("`keywords` work on text alone. Leave out `features`, or use `Terms`.")
    if name and inputs.text and inputs.features:
        raise ValueError(f"`model={name!r}` reads `text` or `features`, not both. Leave `model` out.")
    if name:
        classifier = paper_model(name, **settings)
        return make_pipeline(TextFeatures(weighting="binary"), classifier) if inputs.text else classifier
    # From labels alone the two are about as accurate; this one needs the text in memory.
    if inputs.keywords or (in_memory and not (inputs.features or inputs.sources)):
        return RationaleClassifier(features=AutoFeatures(encoder)).set_params(**settings)
    return make_pipeline(AutoFeatures(encoder), LLPClassifier().set_params(**settings))


def _train(
    estimator: Any, joined: Joined, place: Callable[..., Any] | None, cache: Path | None, by: pd.Categorical | None
) -> Fitted:
    if joined.class_shares:
        steps_of(estimator)[-1].set_params(class_shares=joined.class_shares)
    X, columns = joined.posts.X, joined.posts.columns
    texts = (
        [name for name in columns.content if columns.kinds.get(name, "text") == "text"] if columns.features else None
    )
    # The mask is given as digests, since a report shows the parameters.
    _set_features(estimator, mask=hide_mask(joined.mask or None), text_columns=texts, cache=cache)
    if categories := [name for name, kind in columns.kinds.items() if kind in ("category", "code")]:
        X = X.astype(dict.fromkeys(categories, "category"))
    extra = {} if joined.keywords is None else {"rationales": joined.keywords.drop(columns="rows")}
    if joined.bags is None:
        return Fitted(estimator.fit(X, None, **extra), joined, None)
    *features, classifier = steps_of(estimator)
    if place:
        X = place(X, features[0] if features else None)
    elif features:
        X = features[0].fit_transform(X, joined.bags)
    with warnings.catch_warnings(action="ignore", category=NoSignalWarning):  # the verdict says it
        validation = validate(classifier, X, joined.bags, **extra)
    model = validation.model
    table = None if by is None else Tabulated.of_crosstab(crosstab(model, X, joined.bags, by))
    # The model is given its way from the posts to the features.
    if features:
        model = make_pipeline(X.features if place else features[0], model)
    elif place:
        model.feature_names_in_ = np.array(columns.features, object)
    _set_features(model, cache=None)
    return Fitted(model, joined, replace(validation, model=model), table)


def _set_features(model: Any, **params: Any) -> None:
    """Set those of the parameters that the model's features have."""
    first = steps_of(model)[0]
    for part in (first, getattr(first, "features", None)):
        if isinstance(part, Features):
            part.set_params(**{name: value for name, value in params.items() if name in part.get_params()})
