import random
from itertools import islice

import pytest

from llpfast.text import tokenize


@pytest.fixture(scope="session")
def users():
    """Lists of posts, with words that are common, rare and spelled in several ways, and no copy among them."""
    rng = random.Random(0)
    words = ["the", "a", "Café", "cafe\u0301", "#Tag", "#ana", "👍🏽", "東京", "don't", "representatives"]
    words += [f"w{i}" for i in range(400)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    posts = (" ".join(rng.choices(words, weights, k=rng.randrange(12))) for _ in range(1000))
    distinct = iter({tuple(tokenize(post)): post for post in posts}.values())
    return [list(islice(distinct, rng.randrange(4))) for _ in range(400)]


@pytest.fixture(params=[1, 2, 7])
def n_threads(request, monkeypatch):
    """Use this many threads, however small the input and the machine."""
    monkeypatch.setattr("llpfast.text.tokens.resolve_threads", lambda *_: request.param)
    return request.param
