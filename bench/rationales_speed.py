"""Training time at the size of Volkova and Yarowsky's data, against reading that text with CountVectorizer."""

import argparse
import warnings
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from bench.data import add_data_option, load_corpus
from bench.timing import print_table, race
from llpfast.rationales import RationaleClassifier, Rationales, RationaleWarning

WORDS_PER_POST = 10
N_MARKS = 5000
BASELINE = "CountVectorizer(), reading alone"


def make_users(folder: Path, scale: float) -> tuple[list[list[str]], np.ndarray, list[list[str]]]:
    """400 labelled users of 200 posts, and a million more posts in users of 80, cut from IMDB reviews."""
    reviews = load_corpus(folder, "imdb").sample(frac=scale, random_state=0)
    n_labelled, n_unlabelled = round(200 * scale) * 200, round(500_000 * scale)
    labelled, unlabelled = [], []
    for _, texts in reviews.groupby("label")["text"]:
        words = " ".join(texts).split()
        posts = [" ".join(words[i : i + WORDS_PER_POST]) for i in range(0, len(words), WORDS_PER_POST)]
        labelled += [posts[i : i + 200] for i in range(0, n_labelled, 200)]
        unlabelled += [posts[i : i + 80] for i in range(n_labelled, n_labelled + n_unlabelled, 80)]
    return labelled, np.repeat([0, 1], len(labelled) // 2), unlabelled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument("--scale", type=float, default=1.0, help="share of the paper's size, from 0.05 to 1")
    parser.add_argument("--repeats", type=int, default=1)
    args = parser.parse_args()
    warnings.simplefilter("ignore", RationaleWarning)
    users, labels, others = make_users(args.data, args.scale)
    marks = load_corpus(args.data, "movies_rationales").sample(N_MARKS, random_state=0)
    rationales = Rationales(marks[["phrase", "label"]]).cut()
    other_posts = list(chain.from_iterable(others))
    posts = [*chain.from_iterable(users), *other_posts]

    def fit(unlabeled: list, **options: str) -> None:
        RationaleClassifier(**options).fit(users, labels, rationales=rationales, unlabeled=unlabeled)

    contenders = {
        BASELINE: lambda: CountVectorizer().fit_transform(posts).shape,
        "default": partial(fit, others),
        "default, each unlabelled post a row": partial(fit, other_posts),
        "direct, T'+R, tuned": partial(fit, [], method="direct", train_on="T'+R"),
        "transitive, T'+R, tuned": partial(fit, others, method="transitive", train_on="T'+R"),
    }
    seconds, _ = race(contenders, args.repeats)
    print(f"{len(users):,} labelled users and {len(other_posts):,} unlabelled posts of {len(others):,} users\n")
    rows = ([name, f"{time:.1f}", f"{time / seconds[BASELINE]:.2f}"] for name, time in seconds.items())
    print_table(["Fit", "Seconds", "Times CountVectorizer"], rows)


if __name__ == "__main__":
    main()
