"""Figures 1 to 6."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.kernel_ridge import KernelRidge

from bench.study.experiments import CLEAN, UNCENTRED_VARIANCE, Experiment, Setting
from bench.study.protocol import predictions
from llpfast import paper_model
from llpfast.datasets.noise import CENTRES
from llpfast.models.tuning import fit_grid

STYLES = {"LR": "ko-", "LRB": "C0s-", "LRBF": "C9^--", "LRBC": "C1D-", "LRBFC": "C3v--"}
BIAS_SETTINGS = [Setting("sum", 0, 0.2), Setting("sum", 1, 2), Setting("log", 1, 2), Setting("log", 2.5, 2)]
BIAS_ITERATIONS = [5, 7, 12, 22]


def _save(figure: Figure, folder: Path, number: int, title: str) -> None:
    figure.suptitle(title)
    figure.savefig(folder / f"figure-{number}.png", dpi=80)


def draw_bag_bias(imdb: Experiment, folder: Path) -> None:
    figure = Figure((10, 7), layout="constrained")
    exact = imdb.bags(CLEAN, 0)
    for axes, setting in zip(figure.subplots(2, 2).flat, BIAS_SETTINGS, strict=True):
        model, bags = paper_model("LRB"), imdb.bags(setting, 0)
        fitted = list(fit_grid(model, *model.prepare(imdb.X, bags), "max_iter", BIAS_ITERATIONS))
        noise = (bags.proportions - exact.proportions)[:, 1]
        order, place = np.argsort(noise), np.linspace(0, 1, bags.n_bags)[:, None]
        axes.plot(noise[order], "k", label="noise")
        for stopped, predicted in zip(fitted, predictions(imdb, fitted), strict=True):
            smooth = KernelRidge(0.1, kernel="rbf", gamma=10).fit(place, stopped.bag_bias_[0, order]).predict(place)
            axes.plot(smooth, label=f"{stopped.max_iter} iterations: {np.mean(predicted == imdb.y_test):.1%} right")
        title = f"{setting.kind}-noise N({setting.mean}, {setting.amount})"
        axes.set(title=title, xlabel="bags, by their noise", ylabel="noise; smoothed bag bias")
        axes.legend(fontsize="small")
    _save(figure, folder, 1, "IMDB: LRB's bag bias and the noise in each bag")


def _draw_curves(axes: Axes, runs: pd.DataFrame, x: str, label: str, title: str = "") -> None:
    accuracy = runs.pivot_table("test", x, "model")
    for model, style in STYLES.items():
        axes.plot(accuracy[model], style, label=model, markersize=4)
    axes.set(title=title, xlabel=label, ylabel="test accuracy (%)")
    axes.legend(fontsize="small")


def draw_accuracy(results: pd.DataFrame, folder: Path) -> None:
    for number, name in [(2, "IMDB"), (3, "SemEval")]:
        runs = results[results["experiment"] == name]
        centred, uncentred = (Figure((10, 3.6), layout="constrained") for _ in range(2))
        for left, right, kind in zip(centred.subplots(1, 2), uncentred.subplots(1, 2), CENTRES, strict=True):
            noisy, title = runs["kind"] == kind, f"{kind}-noise"
            chosen = (noisy & (runs["mean"] == CENTRES[kind])) | (runs["kind"] == CLEAN.kind)
            _draw_curves(left, runs[chosen], "amount", "variance", title)
            _draw_curves(right, runs[noisy & (runs["amount"] == UNCENTRED_VARIANCE)], "mean", "mean", title)
        _save(centred, folder, number, f"{name} with centred noise")
        _save(uncentred, folder, number + 2, f"{name} with uncentred noise of variance {UNCENTRED_VARIANCE}")
    figure = Figure((6, 3.6), layout="constrained")
    diluted = results[(results["experiment"] == "SemEval") & results["kind"].isin(["neutral", CLEAN.kind])]
    _draw_curves(figure.subplots(), diluted, "amount", "neutral rows added per row")
    _save(figure, folder, 6, "SemEval with neutral rows")
