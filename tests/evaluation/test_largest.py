import numpy as np
import pytest

from llpfast._largest import largest_in_rows


@pytest.mark.parametrize("n", [0, 1, 2, 5, 100])
def test_the_largest_positive_entries_come_first_and_ties_in_order(n):
    rng = np.random.default_rng(0)
    indptr = np.r_[0, rng.integers(20, size=200).cumsum()]
    values = rng.integers(-3, 9, indptr[-1]).astype(float)
    rows = np.split(np.arange(len(values)), indptr[1:-1])
    expected = [k for row in rows for k in sorted(row[values[row] > 0], key=lambda k: -values[k])[:n]]
    assert largest_in_rows(values, indptr, n).tolist() == expected
