"""Errors of the paper's rationale methods and of the default, against tf-idf logistic regression."""

import argparse
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from bench.data import add_data_option, load_corpus
from llpfast import AutoFeatures, Bags, LLPClassifier
from llpfast.bags import JoinWarning, keyword_bags
from llpfast.rationales import RationaleClassifier, Rationales, RationaleWarning

N_LABELLED = (50, 350)
SETTINGS = [(corpus, n) for corpus in ("movies", "tweets") for n in N_LABELLED]
BASELINE = "tf-idf logistic regression"


@dataclass
class Split:
    labelled: pd.DataFrame
    unlabelled: pd.DataFrame
    test: pd.DataFrame
    rationales: pd.DataFrame
    shares: dict[int, float]


@cache
def load(folder: Path, corpus: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    rows = load_corpus(folder, corpus).set_index("id")
    # A review's sentences stand in for a user's posts, so that T' has something to filter.
    rows["posts"] = rows["text"].str.split(r" \. ", regex=True) if corpus == "movies" else rows["text"]
    return rows, load_corpus(folder, f"{corpus}_rationales").rename(columns={"doc_id": "text_id"})


def draw(folder: Path, corpus: str, n_labelled: int, seed: int, minority: float) -> Split:
    """Test on three folds; label some of the other texts, and keep only the rationales marked in those."""
    rows, marks = load(folder, corpus)
    random = np.random.default_rng(seed)
    rows = rows.iloc[random.permutation(len(rows))]
    if minority < 0.5:
        rare = (rows["label"] == seed % 2).to_numpy()
        rows = rows[~rare | (rare.cumsum() <= (~rare).sum() * minority / (1 - minority))]
        rows = rows.iloc[random.permutation(len(rows))]
    # Nobody marked the last fold of movies.
    held_out = rows["fold"].isin([9, *random.choice(9, 2, replace=False)])
    labelled, unlabelled = rows[~held_out][:n_labelled], rows[~held_out][n_labelled:]
    shares = rows["label"].value_counts(normalize=True).to_dict()
    return Split(labelled, unlabelled, rows[held_out], marks[marks["text_id"].isin(labelled.index)], shares)


def baseline(split: Split) -> float:
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LogisticRegression(C=100))
    model.fit(split.labelled["text"], split.labelled["label"])
    return model.score(split.test["text"], split.test["label"])


def ours(split: Split, without: str = "", **options: Any) -> float:
    labelled = split.labelled
    model = RationaleClassifier(**options).fit(
        labelled["posts"],
        None if without == "labels" else labelled["label"],
        rationales=None if without == "rationales" else split.rationales,
        unlabeled=None if without == "unlabelled" else split.unlabelled["posts"],
    )
    return model.score(split.test["posts"], split.test["label"])


def as_bags(split: Split) -> float:
    """The other use of a table: the texts that hold a marked word are a bag that leans toward its class."""
    texts = [*split.labelled["text"], *split.unlabelled["text"]]
    table = Rationales(split.rationales).table
    words = Rationales(table[table["words"] <= 3]).cut(1).frequencies()
    votes = words.assign(count=words["count"] * (2 * words["label"] - 1)).groupby("phrase")["count"].sum()
    shares = expit(logit(split.labelled["label"].mean()) + logit(0.9) * np.sign(votes[votes != 0]))
    labels = Bags.from_labels([*split.labelled["label"], *[None] * len(split.unlabelled)])
    model = make_pipeline(AutoFeatures(), LLPClassifier()).fit(
        texts, Bags.concat([keyword_bags(texts, shares), labels])
    )
    return model.score(split.test["text"], split.test["label"])


def methods(paper: bool) -> Iterator[tuple[str, Callable[[Split], float]]]:
    yield BASELINE, baseline
    if paper:
        yield "T", partial(ours, method="direct", train_on="T")
        for train_on in ("R", "T+R", "T'+R"):
            for scheme in ("I", "II", "III"):
                yield f"{train_on}, scheme {scheme}", partial(ours, method="direct", train_on=train_on, scheme=scheme)
        for train_on, scheme in [("T+R", "I"), ("T'+R", "III")]:
            name = f"transitive, {train_on}, scheme {scheme}"
            yield name, partial(ours, method="transitive", train_on=train_on, scheme=scheme)
        yield "marked words as bags, LLPClassifier", as_bags
    yield "**default**", ours
    yield "default, class shares stated", lambda split: ours(split, class_shares=split.shares)
    yield "default, no unlabelled text", partial(ours, without="unlabelled")
    yield "default, no rationales", partial(ours, without="rationales")
    yield "default, no labels, shares stated", lambda split: ours(split, "labels", class_shares=split.shares)


def print_header(settings: list[tuple[str, int]]) -> None:
    print("| Method |", " | ".join(f"{corpus}, {n}" for corpus, n in settings), "| Mean cut |")
    print("| --- |" + " ---: |" * (len(settings) + 1))


def print_row(name: str, errors: np.ndarray, reference: np.ndarray) -> None:
    cuts = 1 - errors / reference
    cells = [f"{100 * error:.1f} ({cut:.0%})" for error, cut in zip(errors, cuts, strict=True)]
    print(f"| {name} | {' | '.join(cells)} | {cuts.mean():.0%} |", flush=True)


def print_table(folder: Path, seeds: range, minority: float, paper: bool) -> None:
    splits = [[draw(folder, *setting, seed, minority) for seed in seeds] for setting in SETTINGS]
    print_header(SETTINGS)
    for name, method in methods(paper):
        errors = np.array([1 - np.mean([method(split) for split in group]) for group in splits])
        if name == BASELINE:
            reference = errors
        print_row(name, errors, reference)


def print_encoder_table(folder: Path, seeds: range, features: AutoFeatures) -> None:
    """Tweets only, since an encoder reads just the start of a long text."""
    rows, _ = load(folder, "tweets")
    matrix = features.fit_transform(rows["text"])
    vectors = pd.DataFrame(matrix[:, matrix.groups[-1].start :].toarray(), rows.index)

    def regression(split: Split, C: float) -> float:
        model = LogisticRegression(C=C, max_iter=1000).fit(vectors.loc[split.labelled.index], split.labelled["label"])
        return model.score(vectors.loc[split.test.index], split.test["label"])

    def errors(method: Callable[[Split], float]) -> np.ndarray:
        return np.array([1 - np.mean([method(split) for split in group]) for group in splits])

    splits = [[draw(folder, "tweets", n, seed, 0.5) for seed in seeds] for n in N_LABELLED]
    print_header([("tweets", n) for n in N_LABELLED])
    reference = np.min([errors(partial(regression, C=C)) for C in (0.3, 1, 3, 10, 30, 100)], axis=0)
    print_row("logistic regression on the embeddings, at the C that tests best", reference, reference)
    print_row("**default, with the encoder**", errors(partial(ours, features=features)), reference)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument("--seeds", type=int, default=10, help="number of random splits")
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--default-only", action="store_true", help="skip the paper's methods")
    parser.add_argument("--encoder", help="compare on this sentence-transformers model's embeddings instead")
    parser.add_argument("--cache", type=Path, help="folder that keeps the embeddings between runs")
    args = parser.parse_args()
    warnings.simplefilter("ignore", RationaleWarning)
    warnings.simplefilter("ignore", JoinWarning)
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    if args.encoder:
        print_encoder_table(args.data, seeds, AutoFeatures(args.encoder, cache=args.cache))
        return
    print("Percent wrong (share of the baseline's errors that is cut). Balanced classes:\n")
    print_table(args.data, seeds, 0.5, not args.default_only)
    print("\nOne class thinned to 20% of the labelled, unlabelled and test texts:\n")
    print_table(args.data, seeds, 0.2, False)


if __name__ == "__main__":
    main()
