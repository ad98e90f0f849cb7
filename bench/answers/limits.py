"""Time and memory at ten times the usual size, and at the limit on subgroups."""

import time
from argparse import Namespace
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from bench.timing import peak_bytes
from llpfast import Bags, LabelRegularization, crosstab, evaluate, explain, share_table


def limits(args: Namespace) -> Iterator[dict[str, str]]:
    """A million rows of ten numbers, in 5,000 bags: CPU seconds (peak MB)."""
    rng, n_rows = np.random.default_rng(0), 1_000_000
    X, keys = rng.normal(size=(n_rows, 10)), rng.integers(5000, size=n_rows)
    y = X[:, 0] + rng.normal(size=n_rows) > 0
    bags = Bags.from_groups(keys, pd.crosstab(keys, y))
    model = LabelRegularization().fit(X, bags)
    for n_groups in (10, 1000):
        by, row = rng.integers(n_groups, size=n_rows), {"Subgroups": f"{n_groups:,}"}
        for call in (
            partial(crosstab, model, X, bags, by),
            partial(share_table, model, X, by),
            partial(evaluate, model, X, y, by),
            partial(explain, model, X),
        ):
            start = time.process_time()
            call()
            seconds = time.process_time() - start
            row[f"`{call.func.__name__}`"] = f"{seconds:.1f} ({peak_bytes(call) / 2**20:,.0f})"
        yield row
