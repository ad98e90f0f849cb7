"""The paper's protocol (section 4.5): one setting per model, chosen on validation rows over all seeds."""

from itertools import product

import numpy as np
import pandas as pd
from tqdm import tqdm

from bench.study.experiments import Experiment
from llpfast import BagRidge, paper_model
from llpfast.models.base import BagClassifier
from llpfast.models.tuning import accuracy_and_f1, fit_grid, grid_for

VALIDATION_SHARE = 0.2
SETTING = ["kind", "mean", "amount"]


def predictions(experiment: Experiment, models: list[BagClassifier]) -> np.ndarray:
    """Each model's classes for the test rows, of shape (n_models, n_rows), from one product."""
    scores = experiment.X_test.dot(np.column_stack([model.coef_[0] for model in models]))
    return (scores.T + np.array([model.intercept_ for model in models]) > 0).astype(int)


def _try_grids(experiment: Experiment, models: dict[str, dict[str, int]], n_seeds: int) -> pd.DataFrame:
    """Score every value of every model's grid. `models` gives each name's fixed settings."""
    records, y = [], experiment.y_test
    runs = list(product(range(n_seeds), experiment.settings))
    data, membership = None, None
    for seed, setting in tqdm(runs, experiment.name, leave=False, disable=None):
        bags = experiment.bags(setting, seed)
        if bags.membership is not membership:
            data, membership = BagRidge().prepare(experiment.X, bags)[0], bags.membership
        validation = np.random.default_rng(seed).permutation(len(y)) < VALIDATION_SHARE * len(y)
        for name, fixed in models.items():
            model = BagRidge() if name == "BagRidge" else paper_model(name, random_state=seed, **fixed)
            parameter, values = grid_for(model)
            fitted = list(fit_grid(model, data, bags, parameter, values))
            for value, predicted in zip(values, predictions(experiment, fitted), strict=True):
                accuracy, f1 = accuracy_and_f1(y[validation], predicted[validation])
                scores = {"validation": accuracy, "f1": f1, "test": 100 * np.mean((predicted == y)[~validation])}
                records.append({"model": name, "seed": seed, "value": value} | vars(setting) | scores)
    return pd.DataFrame(records)


def _winners(trials: pd.DataFrame, per: list[str]) -> pd.DataFrame:
    """For each group, the value with the best mean validation accuracy, and then F1."""
    means = trials.groupby([*per, "value"], sort=False)[["validation", "f1"]].mean().round(12).reset_index()
    return means.sort_values(["validation", "f1"], ascending=False).drop_duplicates(per)[[*per, "value"]]


def run(experiment: Experiment, names: list[str], n_seeds: int) -> pd.DataFrame:
    """The tuned models' test accuracy: one row per model, setting and seed."""
    corrected = [name for name in names if name.startswith("LR") and name.endswith("C")]
    trials = _try_grids(experiment, {name: {} for name in names if name not in corrected}, n_seeds)
    # Only gamma is tuned per setting, so the iterations are those that suit the uncorrected model overall.
    iterations = _winners(trials, ["model"]).set_index("model")["value"]
    fixed = {name: {"max_iter": int(iterations[name[:-1]])} for name in corrected}
    trials = pd.concat([trials, _try_grids(experiment, fixed, n_seeds)])
    return trials.merge(_winners(trials, ["model", *SETTING])).assign(experiment=experiment.name)
