"""Time everything that users call, on simulated people, at one size and at ten times that."""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from threadpoolctl import ThreadpoolController

import llpfast
from bench.members import run
from bench.simulate import bags_of, hidden_labels, tweet_matrix, uneven_bags
from bench.timing import print_table, race
from llpfast.bags import Bags, follow_bags, keyword_bags, name_bags, place_bags
from llpfast.datasets import simulate_population
from llpfast.datasets.phrases import CLASS_SUBJECTS, SHARED_SUBJECTS

Calls = dict[str, Callable[[], Any]]


def builders(n_people: int, posts: list[list[str]]) -> Calls:
    """Make each builder's input, so that only the call is timed."""
    random = np.random.default_rng(0)

    def shares(keys: object) -> pd.Series:
        index = pd.Index(keys)
        return pd.Series(random.random(len(index)), index)

    labels = random.integers(0, 2, n_people)
    counties = shares([f"{code:05}" for code in range(3000)])
    codes = random.integers(0, len(counties), n_people)
    points = random.uniform([25, -125], [49, -67], (n_people, 2))
    centers = pd.DataFrame(random.uniform([25, -125], [49, -67], (3000, 2)), counties.index, ["lat", "lon"])
    words = random.integers(ord("a"), ord("z") + 1, (50_000, 7), np.uint32).view("U7").ravel()
    names = shares(np.unique(words))
    first, last = (words[random.integers(0, len(words), n_people)] for _ in range(2))
    display_names = np.strings.add(np.strings.add(np.strings.title(first), " ✨ "), last).tolist()
    accounts = shares(words[:1000])
    follows = words[:2000].astype(object)[random.integers(0, 2000, (n_people, 10))].tolist()
    keywords = shares(SHARED_SUBJECTS)
    return {
        "`Bags.from_labels`": lambda: Bags.from_labels(labels),
        "`Bags.from_groups`, 3,000 codes": lambda: Bags.from_groups(codes, counties),
        "`place_bags`, 3,000 centres": lambda: place_bags(*points.T, centers, counties),
        "`name_bags`, 50,000 names": lambda: name_bags(display_names, names),
        "`follow_bags`, 10 follows each": lambda: follow_bags(follows, accounts),
        f"`keyword_bags`, {len(keywords)} keywords": lambda: keyword_bags(posts, keywords),
    }


def models(n_people: int) -> Calls:
    X = tweet_matrix(n_people, n_people // 2, 30)
    labels = hidden_labels(X)
    few, many = uneven_bags(labels, 200), bags_of(labels, np.random.default_rng(0).permutation(n_people) // 10)
    fitted = llpfast.LabelRegularization(max_iter=5).fit(X, few)
    return {
        "`LLPClassifier.fit`, 200 bags": lambda: llpfast.LLPClassifier().fit(X, few),
        "`LLPClassifier.fit`, bags of ten": lambda: llpfast.LLPClassifier().fit(X, many),
        "`BagRidge.fit`, 200 bags": lambda: llpfast.BagRidge().fit(X, few),
        "`BagRidge.fit`, bags of ten": lambda: llpfast.BagRidge().fit(X, many),
        "`predict_proba` of a matrix": lambda: fitted.predict_proba(X),
    }


def texts(people: Any, folder: Path) -> Calls:
    posts, table, shares, saved = people.posts, folder / "posts.csv", folder / "shares.csv", folder / "model.llp"
    people.to_frame().drop(columns="label").to_csv(table, index=False)
    people.proportions.to_csv(shares)
    join = ["--text", "text", "--user", "user", "--bag", "region", "--proportions", shares]
    run("fit", table, *join, "-o", saved)
    fitted = llpfast.load(saved)
    marks = pd.DataFrame([(word, label) for label in ("cat", "dog") for word in CLASS_SUBJECTS[label]])
    marks.columns = ["phrase", "label"]
    return {
        "`TextFeatures.fit_transform`": lambda: llpfast.TextFeatures().fit_transform(posts),
        "Text to `LLPClassifier`": lambda: make_pipeline(llpfast.TextFeatures(), llpfast.LLPClassifier()).fit(
            posts, people.bags
        ),
        "`RationaleClassifier.fit`, 200 labels": lambda: llpfast.RationaleClassifier().fit(
            posts[:200], people.labels[:200], rationales=marks, unlabeled=posts[200:]
        ),
        "`predict` of text": lambda: fitted.predict(posts),
        "`estimate_share`": lambda: llpfast.estimate_share(fitted, posts),
        "`llpfast check`": partial(run, "check", table, *join),
        "`llpfast fit`": partial(run, "fit", table, *join, "-o", saved),
        "`llpfast predict`": partial(run, "predict", saved, table, "-o", folder / "predictions.csv"),
    }


def files(n_terms: int, folder: Path) -> Calls:
    words = np.random.default_rng(0).integers(ord("a"), ord("z") + 1, (n_terms, 8), np.uint32).view("U8").ravel()
    posts, path = [" ".join(row) for row in words.reshape(-1, 10)], folder / "wide.llp"
    model = make_pipeline(llpfast.TextFeatures((1, 1), 1), llpfast.LabelRegularization(max_iter=1))
    llpfast.save(model.fit(posts, np.arange(len(posts)) % 2), path)
    return {
        "`save`, a term per person": lambda: llpfast.save(model, path),
        "`load`, and a first `predict`": lambda: llpfast.load(path).predict(posts[:1]),
    }


def python_lines(call: Callable[[], Any]) -> int:
    """How many lines of Python a call runs on this thread. A loop over rows shows as a count that grows with them."""
    count = 0

    def trace(_: Any, event: str, __: Any) -> Any:
        nonlocal count
        count += event == "line"
        return trace

    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(None)
    return count


def on_one_thread(pools: ThreadpoolController, call: Callable[[], Any]) -> None:
    with pools.limit(limits=1):
        call()


def measure(n_people: int, only: str) -> Iterator[tuple[str, tuple[dict[str, float], int]]]:
    people = simulate_population(n_people, 200, posts_per_person=5)
    with TemporaryDirectory() as name:
        folder = Path(name)
        calls = builders(n_people, people.posts) | models(n_people) | texts(people, folder) | files(n_people, folder)
        for title, call in calls.items():
            if only in title:
                seconds = race({"all": call, "one": partial(on_one_thread, ThreadpoolController(), call)}, 3)[0]
                yield title, (seconds, python_lines(call))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=40_000, help="the smaller size (default: %(default)s)")
    parser.add_argument("--only", default="", help="only calls whose name holds this text")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    sizes = args.people, 10 * args.people
    small = dict(measure(sizes[0], args.only))

    def rows() -> Iterator[list[str]]:
        for title, (seconds, n_lines) in measure(sizes[1], args.only):
            before, lines_before = small[title]
            times = [f"{1e3 * run['all']:,.0f}" for run in (before, seconds)]
            ratios = [f"{ratio:.1f}" for ratio in (seconds["all"] / before["all"], seconds["one"] / seconds["all"])]
            yield [title, *times, *ratios, f"{lines_before / 1e3:,.0f}, {n_lines / 1e3:,.0f}"]

    header = ["Call", *(f"{size:,} people, ms" for size in sizes), "Growth", "x one thread", "Python lines, thousands"]
    print_table(header, rows())


if __name__ == "__main__":
    main()
