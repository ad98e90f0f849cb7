"""Further tasks, from the corpora's other labels and grouping columns, with exact, noisy and biased proportions."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer, load_digits

from bench.accuracy.problems import Problem, Rows, cluster_keys, corpus_rows, exact_bags, random_keys, surveyed_bags
from llpfast import Bags

# Corpus, label, grouping, and the noise and bias in the proportions' log-odds. A grouping is "by" columns, which are
# then no features; "random" bags of a size; a number of "clusters"; or a number of "audiences", drawn by class.
CHOOSING = """
adult label by:occupation+workclass 0 0
adult sex random:32 0 0
adult label audiences:60 0.5 0.5
bank housing by:date 0 0
bank label by:job+education 0 0
congress chamber random:16 0 0
congress label by:state+chamber 0 0
conda intent by:match 0 0
conda label audiences:60 0.5 0.5
conda label random:64 0 0
crisislex type by:event_day 0 0
crisislex label by:event_day 0.7 0
crisislex source by:event 0 0
magic label clusters:30 0 0
magic label audiences:60 0.5 0.5
prdect label by:location 0 0
prdect label by:category 0.5 0.5
prdect label random:32 0 0
"""
# No constant was chosen on these.
CONFIRMING = """
cces bornagain by:state 0 0
cces collegeed random:64 0 0
cces label audiences:40 0.5 -0.5
meld emotion by:dialogue 0 0
meld label by:episode 0 0
meld label by:dialogue 0.7 0.3
pan19 label random:8 0 0
movies label audiences:30 0.3 0
tweets label random:32 0 0
tweets label audiences:40 0.5 -0.5
digits label random:16 0 0
digits label audiences:30 0.3 0
cancer label random:16 0 0
cancer label clusters:10 0 0
"""
MAX_ROWS = 40_000
BUNDLED = {"digits": load_digits, "cancer": load_breast_cancer}


def _rows(folder: Path, corpus: str) -> list[pd.DataFrame]:
    if corpus not in BUNDLED:
        return [rows.frame for rows in corpus_rows(folder, corpus)]
    frame = BUNDLED[corpus](as_frame=True).frame.rename(columns={"target": "label"})
    return [frame[frame.index % 3 > 0], frame[frame.index % 3 == 0]]


def _disturbed(rng: np.random.Generator, bags: Bags, noise: float, bias: float) -> Bags:
    logs = np.log(bags.proportions + 0.5 / bags.sizes[:, None]) + rng.normal(0, noise / 2**0.5, bags.proportions.shape)
    logs[:, -1] += bias
    return bags.replace(proportions=softmax(logs, axis=1)) if noise else bags


def _problem(folder: Path, line: str, seed: int) -> Problem:
    (corpus, label, grouping, *errors), rng = line.split(), np.random.default_rng(seed)
    (kind, detail), (noise, bias) = grouping.split(":"), map(float, errors)
    frames = [frame.dropna(subset=label).sample(frac=1, random_state=0)[:MAX_ROWS] for frame in _rows(folder, corpus)]
    hidden = [label, *(detail.split("+") if kind == "by" else [])]
    train, test = (Rows(frame.drop(columns=hidden).assign(label=frame[label].astype(str))) for frame in frames)
    y = train.y
    if kind == "audiences":
        bags = surveyed_bags(rng, y, np.full(int(detail), len(y) // int(detail)), noise, bias)
    else:
        if kind == "by":
            keys = frames[0].groupby(hidden[1:], dropna=False).ngroup().to_numpy()
        else:
            keys = (
                random_keys(rng, len(y), int(detail)) if kind == "random" else cluster_keys(rng, train.X, int(detail))
            )
        bags = _disturbed(rng, exact_bags(y, keys), noise, bias)
    name = f"{corpus} {label}, {kind} {detail}" + ", noisy" * bool(noise) + ", biased" * bool(bias)
    return Problem(name, train, test, bags)


def further_suite(folder: Path, lines: str, seed: int) -> Iterator[Problem]:
    return (_problem(folder, line, seed) for line in lines.strip().splitlines())
