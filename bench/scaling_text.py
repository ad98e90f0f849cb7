"""From files of 100,000 and of a million reviews to a model and its predictions, through a store.

The reviews are IMDB's, repeated; each copy gets invented words, so that the vocabulary keeps growing.

python -m bench.scaling_text [--scale 0.1]
"""

import argparse
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

from bench.data import add_data_option, load_corpus
from bench.scaling_measure import Cost, apart, measured, megabytes
from bench.simulate import uneven_bags
from bench.timing import print_table
from llpfast import Bags, LLPClassifier, TextFeatures, io, save
from llpfast.io.store import build_store, checkpoint, spool_posts

N_REVIEWS, N_FILES, N_BAGS, N_NEW_WORDS = 1_000_000, 20, 500, 3


def write_reviews(data: Path, folder: Path, per_file: int) -> None:
    corpus, rng = load_corpus(data, "imdb"), np.random.default_rng(0)
    picks = np.concatenate([rng.permutation(len(corpus))[:per_file] for _ in range(N_FILES)])
    bags = uneven_bags(corpus["label"].to_numpy(int)[picks], N_BAGS)
    pd.DataFrame(bags.proportions).to_parquet(folder / "shares")
    for file, own in enumerate(np.arange(len(picks)).reshape(N_FILES, -1)):
        text = corpus["text"].take(picks[own]).reset_index(drop=True)
        for _ in range(N_NEW_WORDS):
            text += " w" + pd.Series((1e9 ** rng.random(len(own))).astype(int)).astype(str)
        pd.DataFrame({"text": text, "bag": bags.membership.indices[own]}).to_parquet(folder / f"{file:02}.parquet")


def run(files: list[Path]) -> tuple[str, dict[str, Cost]]:
    warnings.simplefilter("ignore")
    costs, folder = {}, files[0].parent
    with TemporaryDirectory(dir=folder) as work:
        with measured() as costs["Read the files"]:
            posts = spool_posts(work, files, text="text", keys=["bag"])
        with measured() as costs["Build the store"]:
            store = build_store(work, posts.X, TextFeatures())
        with measured() as costs["Fit LLPClassifier"], checkpoint(work):
            bags = Bags.from_groups(posts.details["bag"], pd.read_parquet(folder / "shares"))
            model = LLPClassifier().fit(store, bags)
            save(make_pipeline(store.features, model), Path(work, "model.llp"))
        with measured() as costs["Predict from the files"]:
            io.predict(Path(work, "model.llp"), files, Path(work, "predictions.parquet"), text="text")
    costs["All"] = Cost(sum(cost.seconds for cost in costs.values()), 0, max(cost.peak for cost in costs.values()))
    return f"{store.shape[0]:,} reviews, {store.shape[1]:,} terms", costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="of a million reviews; at most 1")
    add_data_option(parser)
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        apart(write_reviews, args.data, Path(folder), int(N_REVIEWS * args.scale) // N_FILES)
        files = sorted(Path(folder).glob("*.parquet"))
        (small_name, small), (large_name, large) = (apart(run, some) for some in (files[: N_FILES // 10], files))
    print_table(
        ["Step", f"{small_name}: s", "Private MB", f"{large_name}: s", "Private MB", "Time grows", "Memory grows"],
        (
            [
                step,
                *(cell for cost in (a, b) for cell in (f"{cost.seconds:.1f}", megabytes(cost.peak))),
                f"{b.seconds / a.seconds:.1f}x",
                f"{b.peak / a.peak:.1f}x",
            ]
            for (step, a), b in zip(small.items(), large.values(), strict=True)
        ),
    )


if __name__ == "__main__":
    main()
