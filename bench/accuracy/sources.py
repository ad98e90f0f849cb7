"""Whether adding a source hurts: noisy bags, a few labelled rows and keywords, alone and together."""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from bench.accuracy.contenders import figures
from bench.accuracy.problems import corpus_rows, surveyed_bags
from llpfast import AutoFeatures, Bags, LLPClassifier
from llpfast.bags import keyword_bags

SOURCES = ("bags", "labels", "keywords")
MIXES = [mix for size in (1, 2, 3) for mix in combinations(SOURCES, size)]
# Model-labelled: words for the first class and for the second, each stated to be 90% right.
KEYWORDS = {
    "imdb": (["awful", "boring", "waste", "stupid"], ["excellent", "wonderful", "superb", "loved"]),
    "tweets": (["sad", "hate", "miss", "sick"], ["happy", "love", "thanks", "great"]),
    "congress": (["climate", "gun violence", "equity", "reproductive"], ["illegal", "radical", "ccp", "biden's"]),
}


def source_rows(folder: Path, seed: int) -> Iterator[list[str]]:
    rng = np.random.default_rng(seed)
    for corpus, (first, second) in KEYWORDS.items():
        train, test = corpus_rows(folder, corpus)
        train, features = train.labelled(), AutoFeatures()
        X, X_test = features.fit_transform(train.X), features.transform(test.X)
        y, shares = train.y, pd.Series(dict.fromkeys(first, 0.1) | dict.fromkeys(second, 0.9))
        noisy = surveyed_bags(rng, y, np.full(60, len(y) // 60), noise=0.7, bias=0.5)
        keywords = keyword_bags(train.frame["text"], pd.DataFrame({"0": 1 - shares, "1": shares}))
        for n_labels in (50, 2000):
            labels = Bags.from_labels(pd.Series(y).where(rng.permutation(len(y)) < n_labels))
            given = dict(zip(SOURCES, (noisy, labels, keywords), strict=True))
            models = (LLPClassifier().fit(X, Bags.concat({name: given[name] for name in mix})) for mix in MIXES)
            results = (figures(model.predict_proba(X_test), model.classes_, test.y) for model in models)
            yield [corpus, str(n_labels), *(f"{result.accuracy:.1f}" for result in results)]
