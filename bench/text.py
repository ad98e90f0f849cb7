"""TextFeatures against scikit-learn's vectorisers: python -m bench.text [--accuracy]."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.svm import LinearSVC

from bench.data import add_data_option, load_corpus
from bench.timing import print_table, race
from llpfast import TextFeatures

CORPORA = ("imdb", "newsgroups", "congress", "semeval")
CYRILLIC = str.maketrans({letter: chr(ord(letter.upper()) + 0x3EF) for letter in "abcdefghijklmnopqrstuvwxyz"})


def training_texts(folder: Path) -> Iterator[tuple[str, list[str]]]:
    for name in CORPORA:
        corpus = load_corpus(folder, name)
        texts = corpus["text"][corpus["split"] == "train"].tolist()
        yield name, texts
        if name == "congress":
            yield "congress in Cyrillic letters", [text.lower().translate(CYRILLIC) for text in texts]


def speed(folder: Path) -> Iterator[list[str]]:
    """Whole calls on a list of str. The rival only marks terms; TextFeatures also weighs them."""
    for name, texts in training_texts(folder):
        for longest, terms in enumerate(("unigrams", "with bigrams"), 1):
            rival = CountVectorizer(ngram_range=(1, longest), min_df=2, binary=True, dtype=np.float32)
            ours = {"all": TextFeatures((1, longest), 2), "one": TextFeatures((1, longest), 2, n_threads=1)}
            for call in ("fit_transform", "transform"):
                slow = race({"rival": partial(getattr(rival, call), texts)}, 1)[0]["rival"]
                fast = race({key: partial(getattr(features, call), texts) for key, features in ours.items()}, 3)[0]
                figures = f"{slow:.2f}", f"{fast['all']:.3f}", f"{slow / fast['all']:.1f}x", f"{fast['one']:.3f}"
                yield [f"{name}, {len(texts):,} rows", terms, f"`{call}`", *figures]


def percent_right(features: Any, corpus: pd.DataFrame) -> float:
    train, test = (corpus[corpus["split"] == split] for split in ("train", "test"))
    X = features.fit_transform(train["text"])
    # Dividing by the rows' mean square gives every weighting the same penalty.
    model = LinearSVC(C=0.3 * X.shape[0] / X.multiply(X).sum(), random_state=0).fit(X, train["label"])
    return 100 * model.score(features.transform(test["text"]), test["label"])


def accuracy(folder: Path) -> Iterator[list[str]]:
    """A linear model trained with labels, so that only the features differ."""
    corpora = [load_corpus(folder, name).dropna(subset="label") for name in CORPORA]
    for features in (TextFeatures(), TextFeatures((1, 1)), TextFeatures(weighting="binary"), TfidfVectorizer()):
        yield [f"`{features}`", *(f"{percent_right(features, corpus):.1f}" for corpus in corpora)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument("--accuracy", action="store_true", help="compare accuracy instead of speed")
    options = parser.parse_args()
    if options.accuracy:
        print_table(["Features", *CORPORA], accuracy(options.data))
    else:
        header = ["Corpus", "Terms", "Call", "CountVectorizer, s", "TextFeatures, s", "Ratio", "One thread, s"]
        print_table(header, speed(options.data))
