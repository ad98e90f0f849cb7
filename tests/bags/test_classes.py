import numpy as np
import pandas as pd
import pytest

from llpfast.bags import match_classes


@pytest.mark.parametrize(
    ("names", "classes", "positions"),
    [
        (["b", "a", "b", "c", None, "", np.nan], ["a", "b"], [1, 0, 1, -1, -1, -1, -1]),
        (["1", "0", "1.0", "01", "2"], np.arange(2), [1, 0, 1, 1, -1]),
        (np.array([1.0, 0.0]), np.array(["0", "1"]), [1, 0]),
        (np.array([True, False]), [0, 1], [1, 0]),
        (["TRUE", "False"], np.array([False, True]), [1, 0]),
        (pd.Series([" dem", "REP"], dtype="category"), ["Dem", "Rep"], [0, 1]),
        (["AB", "ab", "Ab", "C"], ["ab", "AB", "c"], [1, 0, -1, 2]),
        ([1, "001"], ["01", "1"], [1, -1]),
        ([None, "None"], ["None", "Some"], [-1, 0]),
        (["TX", "OH"], ["Ohio", "Texas"], [1, 0]),
        ([], ["a"], []),
        (["a"], [], [-1]),
    ],
)
def test_exact_names_come_first_and_nothing_is_guessed(names, classes, positions):
    assert match_classes(names, classes).tolist() == positions


def test_two_columns_cannot_be_one_class():
    assert match_classes(["a", "A", "B"], ["a", "b"], one_to_one=True).tolist() == [-1, -1, 1]
