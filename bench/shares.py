"""Errors and coverage of `estimate_share` on the tasks; with --null, the false alarms of `validate`."""

import argparse
import copy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import llpfast
from bench.data import Task, add_data_option, load_task
from llpfast import Bags, LabelRegularization, TextFeatures, estimate_share, validate

TASKS = [
    "imdb-paper-clean",
    "imdb-paper-sum-0-2",
    "imdb-paper-log-2.5-2",
    "imdb-random-32",
    "imdb-random-512",
    "imdb-films",
    "newsgroups-random-32",
    "adult-random-128",
    "semeval-topics",
    "congress-states",
    "congress-members",
]
MODELS = ["LLPClassifier", "LabelRegularization"]
AUDIENCE, LABELS = 1000, 50


def read_task(folder: Path, name: str) -> Task:
    """Load a task; `congress-members` is `congress-states` with each member's posts in one row."""
    if name != "congress-members":
        return load_task(folder, name)
    posts = load_task(folder, "congress-states")
    train, test = (
        part.groupby("member_id", sort=False).agg({"text": list, "label": "first"})
        for part in (posts.train, posts.test)
    )
    return Task(name, train, test, posts.bags[np.flatnonzero(~posts.train["member_id"].duplicated())])


def matrices(task: Task) -> tuple[Any, Any]:
    if "text" in task.train:
        features = TextFeatures()
        return features.fit_transform(task.train["text"]), features.transform(task.test["text"])
    table = pd.get_dummies(pd.concat([task.train, task.test]).drop(columns=["split", "label"])).to_numpy(float)
    return table[: len(task.train)], table[len(task.train) :]


def share_errors(model: Any, X: Any, labels: np.ndarray, repeats: int) -> dict[str, str]:
    """Draw audiences in which one class has 10%, 20%, ..., 90%, and estimate that share in four ways."""
    rng = np.random.default_rng(0)
    plain = copy.copy(model).calibrate_shares(None)
    records = []
    for share in np.tile(np.arange(1, 10) / 10, repeats):
        column = rng.integers(len(model.classes_))
        order = rng.permutation(len(labels))
        labelled, rest = order[:LABELS], order[LABELS:]
        own = labels[rest] == str(model.classes_[column])
        count = round(share * AUDIENCE)
        audience = X[np.r_[rng.choice(rest[own], count), rng.choice(rest[~own], AUDIENCE - count)]]
        records.append(("Mean probability", abs(model.predict_proba(audience)[:, column].mean() - share), np.nan, 0))
        for way, estimate in {
            "After `fit`": estimate_share(plain, audience),
            "After `validate`": estimate_share(model, audience),
            f"`fit` and {LABELS} labels": estimate_share(plain, audience, (X[labelled], labels[labelled])),
        }.items():
            value, lower, upper = estimate.to_frame().iloc[column]
            records.append((way, abs(value - share), float(lower <= share <= upper), upper - lower))
    means = pd.DataFrame(records).groupby(0, sort=False).mean()
    return {
        way: f"{100 * error:.1f}" + (f" ({covered:.0%}, {100 * width:.0f})" if width else "")
        for way, error, covered, width in means.itertuples()
    }


def shares_table(args: argparse.Namespace) -> None:
    for name in args.models:
        print(f"\n{name}: mean error in points (coverage and mean width of 90% intervals)\n")
        for number, task_name in enumerate(args.tasks):
            task = read_task(args.data, task_name)
            train, test = matrices(task)
            result = validate(getattr(llpfast, name)(), train, task.bags)
            labels = task.test["label"].to_numpy(str)
            accuracy = np.mean(result.model.predict(test).astype(str) == labels)
            row = {"Task": f"`{task_name}`", "Status": result.status, "Accuracy": f"{100 * accuracy:.1f}"}
            row |= share_errors(result.model, test, labels, args.repeats)
            if number == 0:
                print("|", " | ".join(row), "|\n" + "| --- " * len(row) + "|")
            print("|", " | ".join(row.values()), "|", flush=True)


# Bags, features, spread of log sizes, whether bags differ in features, extra memberships, exact counts.
NULL_CASES = {
    "40 random bags": (40, 150, 0.2, False, 0, False),
    "40 bags that differ in their features": (40, 150, 0.2, True, 0, False),
    "The same with three features": (40, 3, 0.2, True, 0, False),
    "10 such bags": (10, 150, 0.2, True, 0, False),
    "6 such bags, split within": (6, 150, 0.2, True, 0, False),
    "Very uneven bags, exact counts of random labels": (40, 150, 1.2, False, 0, True),
    "A row is in 3.3 bags": (40, 150, 0.2, False, 0.06, False),
    "The same, exact counts of random labels": (40, 150, 0.2, False, 0.06, True),
}


def noise_world(case: tuple, rng: np.random.Generator, n_rows: int = 1200) -> tuple[np.ndarray, Bags]:
    n_bags, n_features, unevenness, clustered, overlap, exact = case
    sizes = rng.lognormal(0, unevenness, n_bags)
    groups = np.r_[np.arange(n_bags), rng.choice(n_bags, n_rows - n_bags, p=sizes / sizes.sum())]
    X = rng.normal(size=(n_rows, n_features)) + clustered * rng.normal(size=(n_bags, n_features))[groups]
    membership = np.maximum(np.eye(n_bags)[groups], rng.random((n_rows, n_bags)) < overlap)
    counts = membership.T @ (rng.random(n_rows) < 0.4)
    shares = counts / membership.sum(axis=0) if exact else rng.uniform(0.1, 0.9, n_bags)
    return X / np.sqrt(n_features), Bags(sparse.csr_array(membership), shares)


def null_table(args: argparse.Namespace) -> None:
    runs = {"LLPClassifier": 5 * args.repeats, "LabelRegularization": 20 * args.repeats}
    heads = [f"`{name}`, {runs[name]} runs" for name in args.models]
    print(f"| Bags | {' | '.join(heads)} |\n" + "| --- " * (1 + len(heads)) + "|")
    for number, (label, case) in enumerate(NULL_CASES.items()):
        rates = []
        for name in args.models:
            model = LabelRegularization(alpha=0.01, max_iter=10) if name == MODELS[1] else getattr(llpfast, name)()
            worlds = (noise_world(case, np.random.default_rng([number, seed])) for seed in range(runs[name]))
            rates.append(f"{np.mean([validate(model, X, bags).p_value <= 0.05 for X, bags in worlds]):.1%}")
        print(f"| {label} | {' | '.join(rates)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument("--models", nargs="+", default=MODELS, choices=MODELS)
    parser.add_argument("--repeats", type=int, default=20, help="audiences of each share; also scales the null runs")
    parser.add_argument("--null", action="store_true", help="measure false alarms on simulated noise")
    args = parser.parse_args()
    (null_table if args.null else shares_table)(args)


if __name__ == "__main__":
    main()
