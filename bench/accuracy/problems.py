"""Learning problems on raw rows: the data folder's tasks, and ways to draw further bags from its corpora."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from bench.data import load_corpus, load_task
from llpfast import Bags, TextFeatures

NO_FEATURES = ["label", "split", "state", "date"]


@dataclass(frozen=True)
class Rows:
    """`frame` has the column "label", and "text" or else a table's features."""

    frame: pd.DataFrame

    @property
    def is_text(self) -> bool:
        return "text" in self.frame

    @property
    def X(self) -> Any:
        return self.frame["text"] if self.is_text else self.frame.drop(columns=NO_FEATURES, errors="ignore")

    @property
    def y(self) -> np.ndarray:
        return self.frame["label"].to_numpy(str)

    def __getitem__(self, index: np.ndarray) -> "Rows":
        return Rows(self.frame.iloc[index])

    def labelled(self) -> "Rows":
        return Rows(self.frame[self.frame["label"].notna()])


def one_hot() -> Any:
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
        sparse_threshold=0,
    )


@dataclass(frozen=True)
class Problem:
    name: str
    train: Rows
    test: Rows
    bags: Bags

    @property
    def corpus(self) -> str:
        return re.split("[^a-z0-9]", self.name)[0]

    def matrices(self, features: Any) -> tuple[Any, Any]:
        return features.fit_transform(self.train.X), features.transform(self.test.X)

    @cached_property
    def plain(self) -> tuple[Any, Any]:
        """Words, or standardised and one-hot columns: what the rivals see."""
        return self.matrices(TextFeatures() if self.train.is_text else one_hot())

    @cached_property
    def paper(self) -> tuple[Any, Any]:
        """The paper's binary unigrams."""
        return self.matrices(TextFeatures(weighting="binary")) if self.train.is_text else self.plain


@lru_cache(maxsize=1)
def corpus_rows(folder: Path, corpus: str) -> tuple[Rows, Rows]:
    rows = load_corpus(folder, corpus).rename(columns={"posts": "text"})
    rows["label"] = rows["label"].astype("string")
    in_train = rows["split"] == "train" if "split" in rows else rows["fold"] >= 3
    return Rows(rows[in_train]), Rows(rows[~in_train]).labelled()


def given_problem(folder: Path, name: str) -> Problem:
    task = load_task(folder, name)
    return Problem(name, *corpus_rows(folder, task.corpus), task.bags)


def cluster_keys(rng: np.random.Generator, table: pd.DataFrame, n_clusters: int) -> np.ndarray:
    return KMeans(n_clusters, n_init=1, random_state=rng.integers(2**31)).fit_predict(one_hot().fit_transform(table))


def exact_bags(y: np.ndarray, keys: np.ndarray) -> Bags:
    return Bags.from_groups(keys, pd.crosstab(keys, y, normalize="index"))


def random_keys(rng: np.random.Generator, n_rows: int, size: int) -> np.ndarray:
    return rng.permutation(n_rows) // size


def surveyed_bags(rng: np.random.Generator, y: np.ndarray, sizes: np.ndarray, noise: float, bias: float = 0) -> Bags:
    """Samples of populations whose shares vary. The stated shares are the populations', disturbed in log-odds."""
    classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    logs = np.log(counts) + rng.normal(0, 0.7, (len(sizes), len(classes)))
    drawn = rng.multinomial(sizes, softmax(logs, axis=1))
    keys = np.concatenate([np.repeat(np.arange(len(sizes)), column) for column in drawn.T])
    rows = np.concatenate(
        [np.resize(rng.permutation(np.flatnonzero(codes == code)), n) for code, n in enumerate(drawn.sum(axis=0))]
    )
    logs += rng.normal(0, noise / np.sqrt(2), logs.shape)
    logs[:, -1] += bias
    membership = sparse.csr_array((np.ones(len(rows)), (rows, keys)), (len(y), len(sizes))) > 0
    return Bags(membership, softmax(logs, axis=1), classes)
