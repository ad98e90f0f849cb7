"""Calls of the library on rows in memory: python -m bench.jobs.calls CALL FILE. Prints seconds and CPU seconds."""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

import llpfast
from llpfast import AutoFeatures, Bags, LLPClassifier

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ROWS_PER_SUBGROUP = 1000


def rows_and_bags(rows: pd.DataFrame) -> tuple[Any, Bags]:
    if "text" in rows:
        rows = rows.groupby("member_id").agg(text=("text", list), bag=("state", "last"), label=("label", "last"))
    shares = rows.groupby("bag")["label"].mean()
    bags = Bags.from_groups(rows["bag"], pd.DataFrame({"no": 1 - shares, "yes": shares}))
    return rows.drop(columns=["bag", "label"]), bags


def default(rows: pd.DataFrame, encoder: str | None = None) -> Callable[[], Any]:
    return partial(make_pipeline(AutoFeatures(encoder), LLPClassifier()).fit, *rows_and_bags(rows))


def fit(rows: pd.DataFrame) -> Callable[[], Any]:
    X, bags = rows_and_bags(rows)
    return partial(LLPClassifier().fit, AutoFeatures().fit_transform(X), bags)


def validate(rows: pd.DataFrame) -> Callable[[], Any]:
    X, bags = rows_and_bags(rows)
    return partial(llpfast.validate, LLPClassifier(), AutoFeatures().fit_transform(X), bags)


def crosstab(rows: pd.DataFrame) -> Callable[[], Any]:
    X, bags = rows_and_bags(rows)
    X = AutoFeatures().fit_transform(X)
    by = np.arange(len(rows)) % (len(rows) // ROWS_PER_SUBGROUP)
    return partial(llpfast.crosstab, LLPClassifier().fit(X, bags), X, bags, by)


def lightgbm(rows: pd.DataFrame) -> Callable[[], Any]:
    from lightgbm import LGBMClassifier

    X = rows.drop(columns=["bag", "label"])
    kinds = {name: "category" for name in X if name.startswith("kind")} | {"day": "int64"}
    return lambda: LGBMClassifier(n_estimators=100, verbose=-1).fit(X.astype(kinds), rows["label"])


def encode(rows: pd.DataFrame) -> Callable[[], Any]:
    from sentence_transformers import SentenceTransformer

    return lambda: SentenceTransformer(ENCODER).encode(rows["text"].unique().tolist())


def default_with_encoder(rows: pd.DataFrame) -> Callable[[], Any]:
    import sentence_transformers  # noqa: F401  (neither side's import is timed)

    return default(rows, ENCODER)


if __name__ == "__main__":
    call = globals()[sys.argv[1]](pd.read_parquet(sys.argv[2]))
    wall, cpu = time.perf_counter(), time.process_time()
    call()
    print("call", time.perf_counter() - wall, time.process_time() - cpu)
