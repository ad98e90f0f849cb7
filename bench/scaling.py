"""The size of Ardehaly and Culotta's corpus, and a tenth of it: in memory, from a store and on two workers.

python -m bench.scaling [--scale 0.1] [--paths memory store cluster] [--models LRBFC]
"""

import argparse
import os
import pickle
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from bench.scaling_measure import apart, measured, megabytes
from bench.simulate import hidden_labels, tweet_matrix, uneven_bags
from bench.timing import print_table
from llpfast import Bags, LLPClassifier, paper_model
from llpfast.distributed import distribute
from llpfast.io.store import build_store, checkpoint

N_ROWS, N_TERMS = 2_700_000, 1_000_000
PER_ROW = 54  # 51 are left once repeats are merged
# Each source's number of bags, and the share of the rows that it covers.
SOURCES = {"county": (1000, 1.0), "name": (300, 0.5), "follows": (100, 0.3)}
MODELS = {"LRBFC": lambda: paper_model("LRBFC", max_iter=5), "LLPClassifier": LLPClassifier}
PATHS = {"memory": "in memory, 2 threads", "store": "store and checkpoints, 2 threads", "cluster": "2 workers"}
N_TESTED = 20_000


def simulate(folder: Path, scale: float) -> None:
    """Write the input at `scale` and at a tenth of it, with the same terms."""
    X = tweet_matrix(int(N_ROWS * scale), int(N_TERMS * min(10 * scale, 1)), PER_ROW)
    labels, rng = hidden_labels(X), np.random.default_rng(0)
    for size, n_rows in enumerate((X.shape[0] // 10, X.shape[0])):
        sources = {}
        for seed, (name, (n_bags, share)) in enumerate(SOURCES.items()):
            bags = uneven_bags(labels[:n_rows], n_bags, seed=seed)
            covered = sparse.diags_array(1.0 * (rng.random(n_rows) < share)) @ bags.membership
            kept = np.flatnonzero(covered.sum(axis=0))
            sources[name] = Bags(covered[:, kept], bags.proportions[kept])
        with (folder / str(size)).open("wb") as file:
            pickle.dump((X[:n_rows], Bags.concat(sources)), file, protocol=5)


def run(file: Path, path: str, models: list[str]) -> list[dict[str, Any]]:
    X, bags = pickle.loads(file.read_bytes())
    matrix, tested = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes, X[:N_TESTED]
    results, pids = [], [os.getpid()]
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(2))
        if path == "cluster":
            from distributed import Client

            options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
            client = stack.enter_context(Client(n_workers=2, threads_per_worker=1, **options))
            pids += client.run(os.getpid).values()
            LLPClassifier().fit(distribute(client, tested[:200]), np.arange(200) % 2)  # the workers' imports
        with measured() as placing:
            if path == "cluster":
                X = distribute(client, X)
            elif path == "store":
                X = build_store(folder := stack.enter_context(TemporaryDirectory(dir=file.parent)), X)
                stack.enter_context(checkpoint(folder))
        for name in models:
            with measured(pids) as cost:
                model = MODELS[name]().fit(X, bags)
            results.append({"cost": cost, "found": model.predict_proba(tested), "model": name})
    return [result | {"rows": X.shape[0], "matrix": matrix, "placing": placing.seconds} for result in results]


def rows(folder: Path, paths: list[str], models: list[str]) -> Iterator[list[str]]:
    for file in sorted(folder.iterdir()):
        first: dict[str, Any] = {}
        for path in paths:
            # In memory each model has its own process, since there the growth of the heap is the figure of interest.
            for some in [[name] for name in models] if path == "memory" else [models]:
                for result in apart(run, file, path, some):
                    cost, base = result["cost"], first.setdefault(result["model"], result)
                    yield [
                        f"{result['rows']:,}",
                        megabytes(result["matrix"]),
                        result["model"],
                        PATHS[path],
                        f"{result['placing']:.1f}",
                        f"{cost.seconds:.1f}",
                        f"{cost.seconds / base['cost'].seconds:.2f}",
                        megabytes(cost.peak),
                        megabytes(cost.peak - cost.before),
                        f"{np.abs(result['found'] - base['found']).max():.0e}",
                    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="of 2.7 million rows")
    parser.add_argument("--paths", nargs="+", choices=PATHS, default=["memory", "cluster"])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    args = parser.parse_args()
    header = ["Rows", "Matrix, MB", "Model", "Path", "Placing, s", "Fit, s", "Against the first path"]
    header += ["Peak private, MB", "Added by the fit, MB", "Largest change in a probability"]
    with TemporaryDirectory() as folder:
        apart(simulate, Path(folder), args.scale)
        print_table(header, rows(Path(folder), args.paths, args.models))


if __name__ == "__main__":
    main()
