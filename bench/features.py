"""What each group of AutoFeatures' columns gains, and what they cost: python -m bench.features [--speed]."""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from bench.data import add_data_option, load_corpus
from bench.jobs.inputs import mixed_table
from bench.timing import peak_bytes, print_table
from llpfast import AutoFeatures, TextFeatures

CHOSEN_ON = ("conda", "prdect_emotion", "meld", "tweets", "semeval")
TEXTS = (*CHOSEN_ON, "crisislex", "congress", "imdb")
TABLES = ("magic", "bank", "cces", "adult")
N_LABELS, N_SEEDS, N_TEST = 1500, 3, 5000


def split(folder: Path, name: str) -> list[tuple[Any, np.ndarray]]:
    corpus = load_corpus(folder, name).dropna(subset="label")
    in_train = corpus["split"] == "train" if "split" in corpus else corpus["fold"] >= 3
    parts = corpus[in_train], corpus[~in_train].sample(frac=1, random_state=0)[:N_TEST]
    others = ["label", "split", "state", "date"]
    return [
        (part["text"] if "text" in part else part.drop(columns=others, errors="ignore"), part["label"].to_numpy(str))
        for part in parts
    ]


def cell(blocks: list[list[Any]], labels: list[np.ndarray]) -> str:
    """Mean AUC of logistic regression on a few labels, and the non-zeros of a row."""
    train, test = (sparse.hstack(side, format="csr") for side in zip(*blocks, strict=True))
    found = []
    for seed in range(N_SEEDS):
        rows = np.random.default_rng(seed).choice(train.shape[0], N_LABELS, replace=False)
        used = np.unique(train[rows].indices)
        model = LogisticRegression(C=4, tol=1e-3, max_iter=1000).fit(train[rows][:, used], labels[0][rows])
        proba = model.predict_proba(test[:, used])
        found += [roc_auc_score(labels[1] == name, proba[:, k]) for k, name in enumerate(model.classes_)]
    return f"{100 * np.mean(found):.1f} ({train.nnz / train.shape[0]:.0f})"


def accuracy(folder: Path, names: tuple[str, ...], steps: list[dict[str, float]]) -> Iterator[list[str]]:
    """Each step adds groups, at a fixed scale that stands in for the classifier's weighing."""
    for name in names:
        rows, labels = map(list, zip(*split(folder, name), strict=True))
        features = AutoFeatures()
        both = features.fit_transform(rows[0]), features.transform(rows[1])
        blocks, cells = [], []
        for step in steps:
            blocks += [[X[:, a:b] * step[group] for X in both] for group, a, b in features.groups if group in step]
            cells.append(cell(blocks, labels))
        if name in TEXTS and name != "imdb":
            plain = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2)
            cells.append(cell([blocks[0], [plain.fit_transform(rows[0]), plain.transform(rows[1])]], labels))
        yield [name, *cells, *([""] if name == "imdb" else [])]


def inputs(folder: Path, n_rows: int) -> Iterator[tuple[str, Any]]:
    rng = np.random.default_rng(0)
    headlines = load_corpus(folder, "congress")["text"]
    posts = pd.Series(list(headlines.to_numpy()[rng.integers(len(headlines), size=(n_rows * 16 // 100, 10))]))
    yield f"{len(posts):,} people of 10 headlines", posts
    yield "pan19, 100 tweets a row", load_corpus(folder, "pan19")["posts"]
    yield f"{n_rows:,} rows of 30 mixed columns", mixed_table(n_rows)
    levels = "level" + pd.Series(rng.integers(n_rows // 5, size=n_rows)).astype(str)
    yield f"{n_rows:,} rows of {n_rows // 5:,} levels", pd.DataFrame({"kind": levels})
    yield f"{n_rows // 10:,} embeddings of 384", pd.Series(list(rng.random((n_rows // 10, 384), np.float32)))


def speed(folder: Path, n_rows: int) -> Iterator[list[str]]:
    TextFeatures().fit(["warm up"] * 2)
    for name, X in inputs(folder, n_rows):
        features, cells = AutoFeatures(), []
        for call in (features.fit_transform, features.transform):
            wall, cpu = time.perf_counter(), time.process_time()
            nnz = call(X).nnz
            cells.append(f"{time.perf_counter() - wall:.2f} ({time.process_time() - cpu:.2f})")
        peak = peak_bytes(partial(features.fit_transform, X))
        yield [name, *cells, f"{nnz / len(X):.0f}", f"{peak / 2**20:,.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument("--speed", action="store_true", help="measure time and memory instead of accuracy")
    parser.add_argument("--rows", type=int, default=1_000_000, help="the size of the made-up inputs")
    options = parser.parse_args()
    if options.speed:
        header = ["Rows", "`fit_transform`, s (CPU s)", "`transform`", "Non-zeros a row", "Peak of arrays, MB"]
        print_table(header, speed(options.data, options.rows))
    else:
        header = ["Corpus", "Words", "+ punctuation", "+ characters", "Words + all 2- to 5-grams"]
        print_table(header, accuracy(options.data, TEXTS, [{"words": 1}, {"punctuation": 0.5}, {"characters": 0.7}]))
        steps = [{"numbers": 0.5, "categories": 0.5}, {"curves": 0.5}, {"interactions": 0.05}]
        header = ["Table", "Numbers and categories", "+ curves", "+ interactions"]
        print_table(header, accuracy(options.data, TABLES, steps))
