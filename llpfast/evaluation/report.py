"""One self-contained HTML page, for a newcomer first and then for a sceptical reader."""

import os
import platform
import re
import reprlib
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, StrictUndefined

from llpfast import __version__
from llpfast.bags.keys import PUBLIC_ROWS
from llpfast.evaluation.pipelines import steps_of
from llpfast.evaluation.result import Validation
from llpfast.evaluation.terms import is_linear, strongest_terms

_MOST_POINTS = 2000
_MOST_CLASSES = 50
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "pandas", "pyarrow")
# The folders of an absolute path. Between quotes they may hold spaces.
_FOLDERS = re.compile(r"""(?<=['"])~?/[^'"\n]*/|(?<![^\s=,(\[])~?/\S*/""")
# Bare digits stay, since they name counties and census tracts.
_CONTACT = re.compile(
    r"(?<![\w.+-])[\w.+-]+@[\w-]+(\.[\w-]+)+"
    r"|(?<!\w)\+(\d[-. ()]{0,2}){6,}\d|\b\d{3}[-.)] ?\d{3}[-.]\d{4}\b"
)


def render_report(
    validation: Validation,
    *,
    title: str = "llpfast report",
    join: str | None = None,
    settings: Mapping[str, Any] | None = None,
    shares: pd.DataFrame | None = None,
) -> str:
    """Return an HTML page on a validated model. It has no script and loads nothing; all text is escaped.

    Paths lose their folders, and bags, keys and subgroups of fewer than 20 rows are not named. Nor are e-mail
    addresses and phone numbers.

    Parameters
    ----------
    validation : Validation
    title : str
    join : str, optional
        How rows were matched to bags, as plain text. By default, what the `Bags` recorded.
    settings : dict, optional
        What else is needed to repeat the run, such as the command and its inputs. The model's parameters and
        the libraries' versions are always shown.
    shares : DataFrame, optional
        A result of `crosstab` or `share_table`, to draw with its intervals.
    """
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_without_contacts
    )
    template = environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    bags = validation.bags.iloc[: 0 if validation.labels_only else None]
    points = bags.sample(min(len(bags), _MOST_POINTS), random_state=0).sort_values("rows", ascending=False)
    points = points.assign(gap=points["stated"] - points["expected"])
    terms = strongest_terms(validation.model, 15).groupby("class", sort=False) if is_linear(validation.model) else []
    suspects = validation.outliers()
    return template.render(
        v=validation,
        title=title,
        join=without_folders("\n".join(own.summary(public=True) for own in validation.joins) if join is None else join),
        classes=list(zip(validation.classes, validation.stated_shares, validation.predicted_shares, strict=True)),
        sources=[
            row | {"source": without_folders(row["source"])}
            for row in validation.sources.reset_index().to_dict("records")
        ],
        null=_histogram(validation.null_correlations, validation.correlation),
        points=_named(points.assign(suspect=points.index.isin(suspects.index))),
        ends=_ends(points[["stated", "expected"]].to_numpy(float)),
        suspects=_named(suspects),
        shares=[]
        if shares is None
        else shares[shares["rows"] >= PUBLIC_ROWS].dropna(subset="share").to_dict("records"),
        n_small=0 if shares is None else shares.loc[shares["rows"] < PUBLIC_ROWS, "group"].nunique(dropna=False),
        fewest=PUBLIC_ROWS,
        terms=[(label, own.to_dict("records")) for label, own in terms][:_MOST_CLASSES],
        settings={without_folders(name): without_folders(value) for name, value in (settings or {}).items()},
        steps=[(type(step).__name__, _parameters(step)) for step in steps_of(validation.model)],
        versions={"llpfast": __version__, "Python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
    )


def without_folders(value: Any, paths: Iterable[str | os.PathLike[str]] = ()) -> str:
    """Remove the folders of `paths` and of any absolute path. They are named after people and projects."""
    names = [spell(os.fspath(path)) for path in paths for spell in (str, os.path.expanduser, os.path.realpath)]
    folders = {folder + os.sep for name in names if (folder := os.path.dirname(name.rstrip(os.sep)))}
    folders |= {folder.replace("'", "'\"'\"'") for folder in folders}  # as a shell's command quotes them
    longest_first = sorted(map(re.escape, folders), key=len, reverse=True)
    return _FOLDERS.sub("", re.sub(rf"(?<![\w.-])(?:{'|'.join(longest_first)})", "", str(value)))


def _without_contacts(value: Any) -> Any:
    return _CONTACT.sub("(a contact)", value) if type(value) in (str, np.str_) else value


def _named(bags: pd.DataFrame) -> list[dict[Any, Any]]:
    names = bags["bag"].astype(object).where(bags["rows"] >= PUBLIC_ROWS, "(a small bag)")
    return bags.assign(bag=names, source=bags["source"].map(without_folders)).to_dict("records")


def _parameters(step: Any) -> list[str]:
    """A step's settings. Lists of words, which are often people's names, are only counted."""
    brief = reprlib.Repr()
    brief.maxstring = brief.maxother = 10_000

    def shown(name: str, value: Any) -> str:
        if hasattr(value, "get_params"):
            return f"{type(value).__name__}({', '.join(_parameters(value))})"
        if name in ("mask", "keep") and hasattr(value, "__len__"):
            return f"<{len(value):,} words>"
        return without_folders(brief.repr(value))[:200]

    return [f"{name}={shown(name, value)}" for name, value in step.get_params(deep=False).items()]


def _ends(values: np.ndarray) -> tuple[float, float]:
    """Return multiples of 0.2 that enclose `values`, so that quarters of the range are round."""
    low = np.floor(values.min(initial=0.8) * 5) / 5
    return low, max(np.ceil(values.max(initial=0) * 5) / 5, low + 0.2)


def _histogram(null: np.ndarray, observed: float) -> dict[str, Any] | None:
    if not len(null):
        return None
    ends = _ends(np.r_[null, observed])
    counts, _ = np.histogram(null, 50, ends)
    return {"ends": ends, "heights": counts / counts.max()}
