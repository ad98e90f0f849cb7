"""Train the paper's LR from raw text on real tasks."""

import argparse
import time
from pathlib import Path

import numpy as np

from bench.data import add_data_option, load_task
from bench.timing import print_table
from llpfast import TextFeatures, paper_model


def run(folder: Path, name: str) -> list[str]:
    task = load_task(folder, name)
    start = time.perf_counter()
    features = TextFeatures(weighting="binary")
    X, X_test = features.fit_transform(task.train["text"]), features.transform(task.test["text"])
    labels = task.test["label"].to_numpy()
    tuning = np.random.default_rng(0).random(len(labels)) < 0.2
    model = paper_model("LR", max_iter=50).fit(X, task.bags, validation=(X_test[tuning], labels[tuning]))
    accuracy = model.score(X_test[~tuning], labels[~tuning])
    return [name, f"{accuracy:.1%}", str(model.n_iter_), f"{time.perf_counter() - start:.2f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument("tasks", nargs="*", default=["imdb-paper-clean", "congress-states"])
    args = parser.parse_args()
    print_table(["Task", "Accuracy", "Iteration kept", "Seconds"], (run(args.data, name) for name in args.tasks))
