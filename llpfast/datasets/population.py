"""A simulated population of people who post, for the demo, the docs and tests."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import softmax
from sklearn.utils import check_scalar

from llpfast.bags import Bags
from llpfast.datasets import phrases

# Of all posts, those about a pet; of these, those about the writer's own kind; and those naming the region.
PET_POSTS = 0.45
OWN_KIND = 0.8
LOCAL_POSTS = 0.1
REGION_SPREAD = 0.7


@dataclass(frozen=True, eq=False, repr=False)
class Population:
    """Simulated people, each of whom prefers one kind of pet.

    Attributes
    ----------
    posts : list of list of str
        Each person's posts.
    labels, regions : ndarray of shape (n_people,)
        Each person's true class, and the name of their region.
    proportions : DataFrame
        The published shares, by region and class. They are biased and noisy.
    bags : Bags
        The regions, with those shares.
    """

    posts: list[list[str]]
    labels: np.ndarray
    regions: np.ndarray
    proportions: pd.DataFrame
    bags: Bags

    def to_frame(self) -> pd.DataFrame:
        """Return one row per post, with the columns user, region, label and text."""
        users = "user" + pd.RangeIndex(len(self.posts)).astype(str)
        people = {"user": users, "region": self.regions, "label": self.labels, "text": self.posts}
        return pd.DataFrame(people).explode("text", ignore_index=True)


def simulate_population(
    n_people: int = 3000,
    n_regions: int = 40,
    *,
    posts_per_person: float = 12,
    n_classes: int = 2,
    bias: float = 0.2,
    noise: float = 0.3,
    random_state: Any = 0,
) -> Population:
    """Simulate cat people and dog people, their posts, and regional statistics that are somewhat wrong.

    Every call uses the same language, so another seed gives people to test on.

    Parameters
    ----------
    n_people, n_regions : int
        Regions differ in size, and none is empty.
    posts_per_person : float
        The mean; everyone has at least one post.
    n_classes : {2, 3}
        The classes are "cat", "dog" and "parrot".
    bias, noise : float
        The mean and standard deviation of the error in each published log-odds of the last class.
        With both at 0 the proportions are exact.
    random_state : int, Generator or None

    Examples
    --------
    >>> from llpfast.datasets import simulate_population
    >>> people = simulate_population(100, 5)
    >>> len(people.posts), people.proportions.shape
    (100, (5, 2))
    """
    check_scalar(n_regions, "n_regions", Integral, min_val=1)
    check_scalar(n_people, "n_people", Integral, min_val=n_regions)
    check_scalar(n_classes, "n_classes", Integral, min_val=2, max_val=len(phrases.CLASS_SUBJECTS))
    check_scalar(posts_per_person, "posts_per_person", Real, min_val=1)
    check_scalar(noise, "noise", Real, min_val=0)
    random = np.random.default_rng(random_state)
    classes = np.array(list(phrases.CLASS_SUBJECTS)[:n_classes])
    names = _region_names(n_regions)

    sizes = 1 + random.multinomial(n_people - n_regions, softmax(random.normal(0, 0.5, n_regions)))
    leanings = softmax(random.normal(0, REGION_SPREAD, (n_regions, n_classes)), axis=1)
    counts = random.multinomial(sizes, leanings)
    regions, labels = np.divmod(random.permutation(np.arange(counts.size).repeat(counts.ravel())), n_classes)

    published = counts * np.exp(random.normal(0, noise / np.sqrt(2), counts.shape))
    published[:, -1] *= np.exp(bias)
    published = published / published.sum(axis=1, keepdims=True)
    proportions = pd.DataFrame(published, index=pd.Index(names, name="region"), columns=classes)

    n_posts = 1 + random.poisson(posts_per_person - 1, n_people)
    texts = _write_posts(labels.repeat(n_posts), regions.repeat(n_posts), classes, names, random)
    posts = pa.LargeListArray.from_arrays(np.append(0, n_posts.cumsum()), texts).to_pylist()
    bags = Bags.from_groups(names[regions], proportions, source="regions")
    return Population(posts, classes[labels], names[regions], proportions, bags)


def _region_names(n_regions: int) -> np.ndarray:
    starts, ends = phrases.PLACE_STARTS, phrases.PLACE_ENDS
    names = [start + ends[(i + turn) % len(ends)] for turn in range(len(ends)) for i, start in enumerate(starts)]
    laps, places = np.divmod(np.arange(n_regions), len(names))
    return np.strings.add(np.array(names)[places], np.where(laps, (laps + 1).astype(str), ""))


def _write_posts(
    labels: np.ndarray,
    regions: np.ndarray,
    classes: np.ndarray,
    names: np.ndarray,
    random: np.random.Generator,
) -> pa.Array:
    n = len(labels)

    def pick(options: list[str]) -> np.ndarray:
        frequency = 1 / (np.arange(len(options)) + 4)
        return random.choice(len(options), n, p=frequency / frequency.sum())

    pets = [phrases.CLASS_SUBJECTS[name] for name in classes]
    others = (labels + random.integers(1, len(classes), n)) % len(classes)
    kinds = np.where(random.random(n) < OWN_KIND, labels, others)
    about_pets = len(phrases.SHARED_SUBJECTS) + kinds * len(pets[0]) + pick(pets[0])
    subjects = np.where(random.random(n) < PET_POSTS, about_pets, pick(phrases.SHARED_SUBJECTS))
    endings = np.where(random.random(n) < LOCAL_POSTS, len(phrases.ENDINGS) + regions, pick(phrases.ENDINGS))
    parts = [
        (phrases.OPENINGS, pick(phrases.OPENINGS)),
        (np.append(phrases.SHARED_SUBJECTS, pets), subjects),
        (np.append(phrases.ENDINGS, np.strings.add("in ", names)), endings),
    ]
    columns = [pa.array(options, pa.large_string()).take(chosen) for options, chosen in parts]
    return pc.binary_join_element_wise(*columns, pa.scalar(" ", pa.large_string()))
