"""TextFeatures against scikit-learn's CountVectorizer: python -m bench.text [--accuracy]."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.svm import LinearSVC

from bench.data import add_data_option, load_corpus
from llpfast import TextFeatures

CORPORA = ("imdb", "newsgroups", "congress", "semeval")


def seconds(call: Callable[[Any], Any], rows: Any, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call(rows)
        times.append(time.perf_counter() - start)
    return min(times)


def speed(folder: Path, repeats: int) -> None:
    """Whole calls on a list of str. The rival only marks terms; TextFeatures also weighs them."""
    print("| Corpus | Terms | Call | CountVectorizer, s | TextFeatures, s | Ratio | One thread, s |")
    print("| --- | --- | --- | ---: | ---: | ---: | ---: |")
    for name in CORPORA:
        corpus = load_corpus(folder, name)
        texts = corpus["text"][corpus["split"] == "train"].tolist()
        for longest, terms in enumerate(("unigrams", "with bigrams"), 1):
            rival = CountVectorizer(ngram_range=(1, longest), min_df=2, binary=True, dtype=np.float32)
            ours = [TextFeatures((1, longest), 2, n_threads=n_threads) for n_threads in (None, 1)]
            for call in ("fit_transform", "transform"):
                slow = seconds(getattr(rival, call), texts, 1)
                fast, serial = (seconds(getattr(features, call), texts, repeats) for features in ours)
                print(
                    f"| {name}, {len(texts):,} rows | {terms} | `{call}` | {slow:.2f} | {fast:.3f} "
                    f"| {slow / fast:.0f}x | {serial:.3f} |",
                    flush=True,
                )


def percent_right(features: Any, corpus: pd.DataFrame) -> float:
    train, test = (corpus[corpus["split"] == split] for split in ("train", "test"))
    X = features.fit_transform(train["text"])
    # Rows of any length then meet the same penalty.
    model = LinearSVC(C=0.3 * X.shape[0] / X.multiply(X).sum(), random_state=0).fit(X, train["label"])
    return 100 * model.score(features.transform(test["text"]), test["label"])


def accuracy(folder: Path) -> None:
    """A linear model trained with labels, so that only the features differ."""
    choices = {
        "`TextFeatures()`": TextFeatures(),
        "`TextFeatures((1, 1))`": TextFeatures((1, 1)),
        '`TextFeatures(weighting="binary")`': TextFeatures(weighting="binary"),
        "`TfidfVectorizer()`": TfidfVectorizer(),
    }
    corpora = [load_corpus(folder, name).dropna(subset="label") for name in CORPORA]
    print(f"| Features | {' | '.join(CORPORA)} |\n| --- |{' ---: |' * len(CORPORA)}")
    for name, features in choices.items():
        scores = (f"{percent_right(features, corpus):.1f}" for corpus in corpora)
        print(f"| {name} | {' | '.join(scores)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument("--accuracy", action="store_true", help="compare accuracy instead of speed")
    parser.add_argument("--repeats", type=int, default=5, help="runs of TextFeatures; the fastest counts")
    options = parser.parse_args()
    if options.accuracy:
        accuracy(options.data)
    else:
        speed(options.data, options.repeats)
