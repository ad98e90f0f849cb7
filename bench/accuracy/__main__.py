"""Accuracy, AUC and log loss of the default model on every task, beside LR, llp-learn and a model with labels."""

import argparse
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from bench.accuracy import contenders
from bench.accuracy.ablation import ablation_rows
from bench.accuracy.further import CHOOSING, CONFIRMING, further_suite
from bench.accuracy.problems import Problem, given_problem
from bench.accuracy.second import second_suite
from bench.accuracy.sources import MIXES, source_rows
from bench.data import add_data_option, task_names
from bench.timing import print_table
from llpfast import AutoFeatures, LLPClassifier, NoSignalWarning

SUITES = ["wide", "first", "second", "further", "confirming"]
CHOSEN_ON = "adult bank conda congress crisislex imdb magic movies newsgroups prdect semeval tweets".split()  # noqa: SIM905
SHORT_TEXTS = ("conda", "crisislex", "meld", "prdect")
HEADER = ["task", "default", "span of seeds", "majority", "LR", "llp-learn", "with labels"]


def problems(suite: str, options: argparse.Namespace) -> Iterator[Problem]:
    wide = pd.read_csv(options.data / "data" / "wide_suite.csv")["task"].tolist()
    given = {"wide": wide, "first": [name for name in task_names(options.data) if name not in wide]}
    if suite in given:
        found = (given_problem(options.data, name) for name in given[suite] if options.match in name)
    elif suite == "second":
        found = second_suite(options.data, options.draw)
    else:
        found = further_suite(options.data, CHOOSING if suite == "further" else CONFIRMING, options.draw)
    return (own for own in found if options.match in own.name and (not options.encoder or own.corpus in SHORT_TEXTS))


def suite_rows(suite: Iterable[Problem], options: argparse.Namespace) -> Iterator[list[object]]:
    """Ours is a mean over seeds. The gap closed is (our AUC - LR's) / (the labels' - LR's), over the tasks' means."""
    published = pd.read_csv(options.data / "data" / "wide_suite.csv", index_col="task")
    aucs, ceilings = [], {}
    for problem in suite:
        X, X_test = problem.matrices(AutoFeatures(options.encoder, cache=options.cache))
        fits = (LLPClassifier(random_state=seed).fit(X, problem.bags) for seed in range(options.seeds))
        runs = np.array([contenders.tested(model, X_test, problem) for model in fits])
        ours, plain = contenders.Figures(*runs.mean(axis=0)), contenders.label_regularization(problem)
        if (key := (problem.corpus, X.shape, problem.test.y.tobytes())) not in ceilings:
            ceilings[key] = contenders.supervised(problem)
        labels, unseen = ceilings[key], problem.corpus not in CHOSEN_ON
        if problem.name in published.index:
            ends = published.loc[problem.name]
            plain = plain._replace(accuracy=ends["lr_accuracy"], auc=ends["lr_auc"])
            labels = labels._replace(accuracy=ends["labels_accuracy"], auc=ends["labels_auc"])
        rival = "-"
        if options.llp_learn and len(problem.bags.classes) == 2:
            rival = str(contenders.llp_learn_em(problem, options.llp_learn))
        aucs.append((ours.auc - plain.auc, labels.auc - plain.auc, unseen))
        span = f"{np.ptp(runs[:, 0]):.1f}"
        yield [problem.name + " *" * unseen, ours, span, contenders.constant(problem), plain, rival, labels]
    for title, own in (("gap closed", aucs), ("gap closed on *", [row for row in aucs if row[2]])):
        if own:
            gained, gap, _ = np.sum(own, axis=0)
            yield [f"**{title}**", f"**{gained / gap:.0%}**", "", "", "0%", "", "100%"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.accuracy", description=__doc__)
    add = parser.add_argument
    add("tables", nargs="*", default=SUITES, help=f"of {SUITES}, which is the default; or ablation, or sources")
    add("--match", default="", help="only the tasks whose names hold this")
    add("--seeds", type=int, default=3, help="of the classifier")
    add("--draw", type=int, default=0, help="seeds the bags that are drawn")
    add("--encoder", help="add this sentence encoder, on the short texts only")
    add("--cache", help="a folder for its embeddings")
    add("--llp-learn", metavar="PYTHON", help="the Python of an environment with llp-learn")
    add_data_option(parser)
    options = parser.parse_args()
    warnings.simplefilter("ignore", NoSignalWarning)
    print(f"Accuracy / AUC / log loss. Constants were chosen on {', '.join(CHOSEN_ON)}; * marks other corpora.")
    for table in options.tables:
        print(f"\n### {table}\n")
        if table == "sources":
            print_table(["corpus", "labelled rows", *map(" + ".join, MIXES)], source_rows(options.data, options.draw))
        elif table == "ablation":
            imdb = map(partial(given_problem, options.data), ["imdb-paper-sum-1-2", "imdb-films", "congress-states"])
            rows = ablation_rows(chain(problems("wide", options), problems("further", options), imdb))
            print_table(["step", "accuracy", "AUC", "log loss"], rows)
        elif table in SUITES:
            print_table(HEADER, suite_rows(problems(table, options), options))
        else:
            parser.error(f"there is no table {table!r}")


main()
