"""How often `validate` finds signal in proportions that have nothing to do with the rows."""

from argparse import Namespace
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from llpfast import Bags, LabelRegularization, LLPClassifier, validate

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


def false_alarms(args: Namespace) -> Iterator[dict[str, str]]:
    """The share of runs with p <= 0.05."""
    models = {LLPClassifier(): 5 * args.repeats, LabelRegularization(alpha=0.01, max_iter=10): 20 * args.repeats}
    for number, (label, case) in enumerate(NULL_CASES.items()):
        row = {"Bags": label}
        for model, runs in models.items():
            worlds = (noise_world(case, np.random.default_rng([number, seed])) for seed in range(runs))
            rate = np.mean([validate(model, X, bags).p_value <= 0.05 for X, bags in worlds])
            row[f"`{type(model).__name__}`, {runs} runs"] = f"{rate:.1%}"
        yield row
