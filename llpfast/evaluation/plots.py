"""Plots of a validation, of a model and of shares. They need matplotlib: ``pip install llpfast[plot]``."""

from typing import Any

import numpy as np
import pandas as pd

from llpfast.evaluation.result import Validation
from llpfast.evaluation.shares import ShareEstimate
from llpfast.evaluation.terms import strongest_terms


def plot_proportions(validation: Validation, ax: Any = None) -> Any:
    """Plot each bag's stated share against its held-out mean probability, and return the axes."""
    ax = _axes(ax)
    table = validation.bags
    for source, bags in table.groupby("source", sort=False):
        areas = 8 + 120 * bags["rows"] / table["rows"].max()
        ax.scatter(bags["stated"], bags["predicted"], areas, alpha=0.6, linewidths=0, label=_text(source))
    ax.axline((0.5, 0.5), slope=1, color="gray", linewidth=0.8)
    ax.set(xlabel=f"Stated {_text(validation.share_name)}", ylabel="Held-out mean probability")
    return _with_legend(ax, validation)


def plot_noise(validation: Validation, ax: Any = None) -> Any:
    """Plot stated less expected shares in rising order, and return the axes.

    These are Figures 7 to 9 of Ardehaly and Culotta, with held-out predictions in place of labels. So they
    show the noise's size and skew, but not a bias that all bags of a source share.
    """
    ax = _axes(ax)
    for source, bags in validation.bags.groupby("source", sort=False):
        noise = np.sort(bags["stated"] - bags["expected"])
        ax.plot(np.linspace(0, 100, len(noise)), noise, ".", label=_text(source))
    ax.axhline(0, color="gray", linewidth=0.8)
    ax.set(xlabel="Bags in order of noise (%)", ylabel=f"Stated less expected {_text(validation.share_name)}")
    return _with_legend(ax, validation)


def plot_terms(model: Any, n: int = 10, ax: Any = None) -> Any:
    """Plot `strongest_terms` as bars, and return the axes."""
    terms = strongest_terms(model, n)
    ax = _axes(ax, figsize=(6.4, 1 + 0.22 * len(terms)))
    for label, own in terms.groupby("class", sort=False):
        ax.barh(own.index, own["strength"], label=_text(label))
    ax.set_yticks(terms.index, terms["term"].map(_text))
    ax.set(xlabel="Strength", ylim=(len(terms), -1))
    ax.legend()
    return ax


def plot_shares(shares: ShareEstimate | pd.DataFrame, ax: Any = None) -> Any:
    """Plot the result of `estimate_share`, `share_table` or `crosstab` with its intervals, and return the axes.

    A cross-table's hard bounds are pale bands.
    """
    table = shares.to_frame().reset_index().assign(group="") if isinstance(shares, ShareEstimate) else shares
    (group, groups), (_, classes) = (table[name].factorize(use_na_sentinel=False) for name in ("group", "class"))
    ax = _axes(ax, figsize=(6.4, min(1.6 + 0.16 * (len(table) + len(groups)), 60)))
    handles = []
    for i, label in enumerate(classes):
        own, y = table[table["class"] == label], group[table["class"] == label] * (len(classes) + 1) + i
        if "lower_bound" in own:
            ax.hlines(y, own["lower_bound"], own["upper_bound"], f"C{i}", linewidth=7, alpha=0.15)
        ax.hlines(y, own["lower"], own["upper"], f"C{i}", linewidth=2)
        handles += ax.plot(own["share"], y, "o", color=f"C{i}", clip_on=False)
    if isinstance(shares, ShareEstimate):
        ax.set_yticks(range(len(classes)), map(_text, classes))
    else:
        ax.set_yticks(np.arange(len(groups)) * (len(classes) + 1) + (len(classes) - 1) / 2, map(_text, groups))
        ax.legend(handles, map(_text, classes), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    ax.set(xlim=(0, 1), ylim=(len(groups) * (len(classes) + 1) - 1, -1), xlabel="Share")
    ax.xaxis.set_major_formatter("{x:.0%}")
    return ax


def plot_crosstab(table: pd.DataFrame, ax: Any = None) -> Any:
    """Plot the result of `crosstab`: shares, their intervals, and the hard bounds as pale bands. Return the axes."""
    ax = plot_shares(table, ax)
    ax.set(xlabel="Share of the group, with its interval and hard bounds")
    return ax


def _axes(ax: Any, **options: Any) -> Any:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib. Run: pip install 'llpfast[plot]'") from error
    return pyplot.subplots(layout="constrained", **options)[1]


def _with_legend(ax: Any, validation: Validation) -> Any:
    if validation.bags["source"].nunique() > 1:
        ax.legend()
    return ax


def _text(value: Any) -> str:
    """Keep matplotlib from reading text between dollar signs as a formula."""
    return str(value).replace("$", r"\$")
