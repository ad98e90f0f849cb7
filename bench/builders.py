"""Time the bag builders on simulated people, at one size and at ten times that."""

import argparse
import time
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd

from llpfast.bags import Bags, JoinWarning, follow_bags, keyword_bags, name_bags, place_bags
from llpfast.datasets import simulate_population
from llpfast.datasets.phrases import SHARED_SUBJECTS


def builders(n_people: int) -> dict[str, Callable[[], Bags]]:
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
    posts, keywords = simulate_population(n_people, posts_per_person=5).posts, shares(SHARED_SUBJECTS)
    return {
        "`Bags.from_labels`": lambda: Bags.from_labels(labels),
        "`Bags.from_groups`, 3,000 codes": lambda: Bags.from_groups(codes, counties),
        "`place_bags`, 3,000 centres": lambda: place_bags(*points.T, centers, counties),
        "`name_bags`, 50,000 names": lambda: name_bags(display_names, names),
        "`follow_bags`, 10 follows each": lambda: follow_bags(follows, accounts),
        f"`keyword_bags`, 5 posts each, {len(keywords)} keywords": lambda: keyword_bags(posts, keywords),
    }


def seconds(build: Callable[[], Bags]) -> float:
    start = time.perf_counter()
    build()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=100_000, help="the smaller size (default: %(default)s)")
    n_people = parser.parse_args().people
    warnings.simplefilter("ignore", JoinWarning)
    small, large = (
        {name: min(seconds(build) for _ in range(2)) for name, build in builders(n).items()}
        for n in (n_people, 10 * n_people)
    )
    print(f"| Builder | {n_people:,} people | {10 * n_people:,} people | Growth |\n| --- | --- | --- | --- |")
    for name in small:
        print(f"| {name} | {small[name]:.3f} s | {large[name]:.3f} s | {large[name] / small[name]:.1f}x |")


if __name__ == "__main__":
    main()
