import random

import numpy as np
import pytest

from llpfast.text import TextFeatures, match_phrases


def test_whole_tokens_within_one_post():
    rows = ["I love New-York!", "a new yorker", ["brand new", "york"], None, "#new york"]
    found = match_phrases(rows, ["new york", "NEW  York", "york", "!!!", None, "#new"])
    assert found.toarray().tolist() == [
        [1, 1, 1, 0, 0, 0],
        [0, 0, 0, 0, 0, 0],
        [0, 0, 1, 0, 0, 0],
        [0, 0, 0, 0, 0, 0],
        [0, 0, 1, 0, 0, 1],
    ]


def random_text(rng, longest):
    return " ".join(rng.choices("abc", k=rng.randint(1, longest)))


@pytest.mark.parametrize("seed", range(8))
def test_overlapping_phrases_against_brute_force(seed, n_threads):
    rng = random.Random(seed)
    rows = [[random_text(rng, 25) for _ in range(rng.randrange(3))] for _ in range(40)]
    phrases = [random_text(rng, 2 + seed) for _ in range(40)]
    expected = [[any(phrase in post for post in row) for phrase in phrases] for row in rows]
    np.testing.assert_array_equal(match_phrases(rows, phrases).toarray(), expected)


@pytest.mark.parametrize("seed", range(10))
def test_overlapping_masks_against_brute_force(seed):
    rng = random.Random(seed)
    rows = [random_text(rng, 30) for _ in range(30)]
    mask = [f"{rng.choice('abc')} {random_text(rng, 5)}" for _ in range(6)]

    def visible(text):
        hidden = {i + k for p in mask for i in range(len(text)) if text.startswith(p, i) for k in range(len(p))}
        return [letter for i, letter in enumerate(text) if i not in hidden]

    features = TextFeatures(min_df=1, weighting="count", mask=mask)
    counts = features.fit_transform(rows).toarray()
    assert counts.tolist() == [[visible(text).count(term) for term in features.terms_] for text in rows]


def test_deeply_nested_phrases():
    found = match_phrases(["a " * 200_000, "a " * 300], ["a " * n for n in range(1, 1001)])
    assert found.sum(axis=1).tolist() == [1000, 300]


def test_columns_stay_sorted_among_many_phrases():
    wanted = [299_999, 0, 262_144, 4096, 63, 64, 262_143]
    found = match_phrases([" ".join(map(str, wanted))] * 2, list(map(str, range(300_000))))
    assert found.indices.tolist() == sorted(wanted) * 2


def test_nothing_to_match():
    assert match_phrases([], ["a"]).shape == (0, 1)
    assert match_phrases(["a"], []).shape == (1, 0)


@pytest.mark.parametrize(("phrases", "message"), [("new york", "Put it in a list"), ([["a", "b"]], "one string")])
def test_misshapen_phrases(phrases, message):
    with pytest.raises(TypeError, match=message):
        match_phrases(["a"], phrases)
