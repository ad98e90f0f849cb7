"""One self-contained HTML page for a sceptical reader."""

import platform
import reprlib
from collections.abc import Mapping
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined

from llpfast import __version__
from llpfast.evaluation.pipelines import steps_of
from llpfast.evaluation.result import Validation
from llpfast.evaluation.terms import strongest_terms

_MOST_POINTS = 2000
_MOST_CLASSES = 50
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "pandas", "pyarrow")


def render_report(
    validation: Validation,
    *,
    title: str = "llpfast report",
    join: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> str:
    """Return an HTML page on a validated model. It has no script and loads nothing; all text is escaped.

    Parameters
    ----------
    validation : Validation
    title : str
    join : str, optional
        How rows were matched to bags, as plain text. By default, what the `Bags` recorded.
    settings : dict, optional
        What else is needed to repeat the run, such as the command and its inputs. The model's parameters and
        the libraries' versions are always shown.
    """
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    bags = validation.bags
    points = bags.sample(min(len(bags), _MOST_POINTS), random_state=0).sort_values("rows", ascending=False)
    terms = strongest_terms(validation.model, 15).groupby("class", sort=False)
    brief = reprlib.Repr()
    brief.maxstring = brief.maxother = 200
    return template.render(
        v=validation,
        title=title,
        join="\n".join(map(str, validation.joins)) if join is None else join,
        shares=list(zip(validation.classes, validation.stated_shares, validation.predicted_shares, strict=True)),
        sources=validation.sources.reset_index().to_dict("records"),
        null=_histogram(validation.null_correlations, validation.correlation),
        points=points.to_dict("records"),
        ends=_ends(points[["stated", "predicted"]].to_numpy(float)),
        noise=np.sort((points["stated"] - points["expected"]).to_numpy(float)),
        suspects=validation.suspects().to_dict("records"),
        terms=[(label, own.to_dict("records")) for label, own in terms][:_MOST_CLASSES],
        settings=dict(settings or {}),
        steps=[
            (
                type(step).__name__,
                [f"{key}={brief.repr(value)}" for key, value in step.get_params(False).items()],
            )
            for step in steps_of(validation.model)
        ],
        versions={"llpfast": __version__, "Python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
    )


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
