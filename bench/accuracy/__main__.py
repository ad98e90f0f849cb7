"""Print one of the tables of docs/llp-classifier.md."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from bench.accuracy import contenders
from bench.accuracy.ablation import TASKS, ablation_rows
from bench.accuracy.problems import given_problem, second_suite
from bench.accuracy.sources import MIXES, source_rows
from bench.data import add_data_option, task_names
from bench.timing import print_table, race
from llpfast import LLPClassifier, TextFeatures


def _cell(right: float, seconds: float) -> str:
    return f"{right:.1f} ({seconds:.1f} s)"


def task_rows(folder: Path, names: list[str], llp_learn: Path | None) -> Iterator[list[str]]:
    ceilings, noisy = {}, []
    for name in names:
        problem, corpus = given_problem(folder, name), name.split("-")[0]
        if corpus not in ceilings:
            ceilings[corpus] = contenders.supervised(problem)
        *ours, calibration = contenders.ours(problem)
        *plain, stopped = contenders.paper(problem, "LR")
        results = [ours, plain, contenders.paper(problem, "LRBFC", max_iter=stopped.max_iter)[:2]]
        if llp_learn and len(problem.bags.classes) == 2:
            results.append(contenders.llp_learn_em(problem, llp_learn))
        if name.startswith(("imdb-paper-log", "imdb-paper-sum")):
            noisy.append(results)
        cells = [*(_cell(*result) for result in results), "-"][:4]
        yield [name, *cells, _cell(*ceilings[corpus]), f"{calibration:.1f}"]
    if noisy:
        cells = [*(_cell(*result) for result in np.mean(noisy, axis=0)), "-"][:4]
        yield ["mean of the noisy imdb-paper tasks", *cells, _cell(*ceilings["imdb"]), ""]


def second_rows(folder: Path, seed: int) -> Iterator[list[str]]:
    margins = []
    for problem in second_suite(folder, seed):
        right, _, calibration = contenders.ours(problem)
        majority = 100 * problem.test.frame["label"].value_counts(normalize=True).max()
        plain = contenders.paper(problem, "LR")[0]
        margins.append(right - max(majority, plain))
        yield [
            problem.name,
            *(f"{x:.1f}" for x in (right, majority, plain)),
            f"{margins[-1]:+.1f}",
            f"{calibration:.1f}",
        ]
    for name, summary in (("mean", np.mean), ("worst", np.min)):
        yield [name, "", "", "", f"{summary(margins):+.1f}", ""]


def speed_rows(folder: Path) -> Iterator[list[str]]:
    problem = given_problem(folder, "imdb-paper-clean")
    X, texts, y = problem.train.X, problem.train.frame["text"], problem.train.y
    seconds, _ = race(
        {
            "LLPClassifier, from the matrix": lambda: LLPClassifier().fit(X, problem.bags),
            "LogisticRegression with labels, from the matrix": lambda: LogisticRegression().fit(X, y),
            "TextFeatures and LLPClassifier, from text": lambda: make_pipeline(TextFeatures(), LLPClassifier()).fit(
                texts, problem.bags
            ),
            "CountVectorizer's bigrams alone": lambda: CountVectorizer(ngram_range=(1, 2), min_df=5).fit_transform(
                texts
            ),
        },
        repeats=3,
    )
    return ([name, f"{value:.2f}"] for name, value in seconds.items())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.accuracy", description=__doc__)
    parser.add_argument("table", choices=["tasks", "second", "sources", "ablation", "speed"])
    parser.add_argument("--tasks", nargs="+", help="only these tasks")
    parser.add_argument("--llp-learn", type=Path, metavar="PYTHON", help="the Python of an environment with llp-learn")
    parser.add_argument("--seed", type=int, default=0, help="draws the bags of `second` and `sources`")
    add_data_option(parser)
    options = parser.parse_args()
    if options.table == "speed":
        print_table(["IMDB", "seconds"], speed_rows(options.data))
        return
    # The other tables give CPU seconds, which idle threads would add to.
    with threadpool_limits(1):
        if options.table == "tasks":
            header = ["task", "LLPClassifier", "LR", "LRBFC", "llp-learn EM", "with labels", "calibration error"]
            print_table(header, task_rows(options.data, options.tasks or task_names(options.data), options.llp_learn))
        elif options.table == "second":
            header = ["task", "LLPClassifier", "majority", "LR", "margin", "calibration error"]
            print_table(header, second_rows(options.data, options.seed))
        elif options.table == "sources":
            print_table(["corpus", "labelled rows", *map(" + ".join, MIXES)], source_rows(options.data, options.seed))
        else:
            print_table(["without", *TASKS], ablation_rows(options.data))


main()
