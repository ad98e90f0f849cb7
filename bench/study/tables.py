"""Tables 3 to 5, with the paper's figures beside ours."""

import pandas as pd
from scipy.stats import mannwhitneyu

# The last is not in the paper: it is Ridge with an intercept.
MODELS = ["LR", "LRB", "LRBC", "LRBF", "LRBFC", "RANSAC", "Ridge", "RidgeC", "BagRidge"]
ALONE = {"LR": "None", "LRB": "Bag bias", "LRF": "Factors", "LRC": "Correction"}

# As published by Ardehaly and Culotta, for the data set that each experiment stands in for.
COUNTERPARTS = {"IMDB": "IMDB", "SemEval": "RepLab", "Congress, members": "Politician"}
PAPER_ACCURACY = {
    "IMDB": [75.2, 75.4, 76.0, 75.5, 76.0, 72.4, 70.1, 70.6],
    "RepLab": [66.8, 66.9, 67.5, 66.9, 67.6, 65.1, 65.3, 65.5],
    "Politician": [87.3, 89.9, 90.7, 90.4, 91.0, 78.2, 88.6, 88.5],
}
PAPER_P_VALUES = {"IMDB": 0.0046, "RepLab": 0.2381, "Politician": 0.0375}
PAPER_ALONE = {
    "Politician": [87.3, 89.9, 87.3, 89.3],
    "Politic-fol": [71.7, 71.2, 70.4, 71.9],
    "Age": [76.0, 75.9, 79.5, 78.0],
}


def _markdown(title: str, header: list[str], rows: list[list[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"### {title}\n\n" + "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _cells(results: pd.DataFrame, models: list[str]) -> list[str]:
    accuracy = results.groupby("model")["test"]
    return [f"{accuracy.mean()[model]:.1f} ± {accuracy.std()[model]:.1f}" for model in models]


def accuracy_table(results: pd.DataFrame) -> str:
    rows = []
    for name, runs in results.groupby("experiment", sort=False):
        rows.append([name, *_cells(runs, MODELS)])
        if counterpart := COUNTERPARTS.get(name):
            rows.append([f"*paper: {counterpart}*", *PAPER_ACCURACY[counterpart], ""])
    return _markdown("Table 3: test accuracy", ["Data", *MODELS], rows)


def significance_table(results: pd.DataFrame) -> str:
    rows = []
    for name, runs in results.groupby("experiment", sort=False):
        enhanced, plain = (runs.loc[runs["model"] == model, "test"] for model in ("LRBFC", "LR"))
        p_value = mannwhitneyu(enhanced, plain, alternative="greater").pvalue
        published = PAPER_P_VALUES.get(COUNTERPARTS.get(name, ""), "")
        rows.append([name, len(plain), f"{enhanced.mean() - plain.mean():+.1f}", f"{p_value:.3f}", published])
    header = ["Data", "Runs", "LRBFC less LR", "p", "Paper's p"]
    return _markdown("Table 4: Mann-Whitney test that LRBFC beats LR", header, rows)


def enhancement_table(results: pd.DataFrame) -> str:
    groups = results.groupby("experiment", sort=False)
    rows = [[name, *_cells(runs, list(ALONE))] for name, runs in groups if set(ALONE) <= set(runs["model"])]
    rows += [[f"*paper: {name}*", *published] for name, published in PAPER_ALONE.items()]
    return _markdown("Table 5: each enhancement alone", ["Data", *ALONE.values()], rows)
