import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def table():
    """A column of every kind, with missing cells."""
    rng, n = np.random.default_rng(0), 400
    words = ["kitten", "kittens", "puppy", "puppies", "walking", "walked", "home", "now!", "why?"]

    def holes(cells):
        return pd.Series(cells).mask(rng.random(n) < 0.1)

    return pd.DataFrame(
        {
            "id": np.arange(n),
            "age": holes(rng.uniform(18, 90, n)),
            "income": rng.lognormal(10, 2, n),
            "owner": holes(pd.array(rng.random(n) < 0.3, "boolean")),
            "joined": holes(pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D")),
            "job": holes(rng.choice(["nurse", "bus driver", "cook"], n)),
            "zone": pd.Categorical(rng.choice(["n", "s"], n)),
            "country": "PT",
            "bio": holes([" ".join(rng.choice(words, 5)) for _ in range(n)]),
            "photo": holes(list(rng.normal(5, 3, (n, 4)))),
        }
    )
