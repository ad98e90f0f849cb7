import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from llpfast.bags import Bags, JoinWarning, as_bags

MEMBERS = np.array([[1, 0], [1, 1], [0, 1], [0, 0], [0, 1]])


def test_classes_are_sorted_and_columns_follow():
    frame = pd.DataFrame({"R": [0.7, 0.2], "D": [0.3, 0.8]}, index=["tx", "ca"])
    for bags in (Bags(MEMBERS, frame), Bags(MEMBERS, [0.3, 0.8], ["R", "D"], ["tx", "ca"])):
        assert bags.classes.tolist() == ["D", "R"]
        assert bags.names.tolist() == ["tx", "ca"]
        assert_allclose(bags.proportions, [[0.3, 0.7], [0.8, 0.2]])
        assert bags.sizes.tolist() == [2, 3]


def test_rounded_proportions_are_accepted_and_rescaled():
    assert_allclose(Bags(MEMBERS, [[0.33, 0.33, 0.33], [0.5, 0.25, 0.25]]).proportions[0], 1 / 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"proportions": [[70, 30], [20, 8]]}, "percentages must sum to 100, but bag 1 has 28"),
        ({"proportions": [70, 20]}, "percentages"),
        ({"proportions": [[0.7, 0.3], [52, 0.48]]}, "must sum to 1, but bag 1"),
        ({"proportions": [[1, 0], [0, 10]]}, "must sum to 1, but bag 1"),
        ({"proportions": [[51, 44], [60, 33]]}, "percentages must sum to 100"),
        ({"proportions": [[700, 0.3], [20, 0.8]]}, "whole numbers"),
        ({"proportions": [[700, 30], [0, 0]]}, "all be 0"),
        ({"proportions": pd.DataFrame({"gop": [7, 2], "total_votes": [9, 8]})}, "'total_votes' looks like a total"),
        ({"proportions": [[7, 3], [2, 8]], "upper": [[8, 4], [3, 9]]}, "between 0 and 1"),
        ({"proportions": [[0.35, 0.15], [0.5, 0.5]]}, "sum to 1, but bag 0 has 0.5"),
        ({"proportions": [0.5, np.nan]}, "NaN.*bag 1"),
        ({"proportions": [0.5, -0.1]}, "negative"),
        ({"proportions": [0.5, 0.1, 0.2]}, r"shape \(3,\)"),
        ({"proportions": [[0.5], [0.1]]}, "two or more"),
        ({"proportions": pd.DataFrame({"key": ["a", "b"], "R": [0.1, 0.2]})}, "make it the index"),
        ({"classes": ["a", "a"]}, "distinct"),
        ({"classes": ["a", 1]}, "mix"),
        ({"names": ["a", "a"]}, "duplicate"),
        ({"names": ["a"]}, "length 1"),
        ({"weights": [1, -1]}, "negative"),
        ({"weights": [1]}, "each of 2"),
        ({"upper": [0.1, 0.9]}, "below"),
        ({"membership": 2 * MEMBERS}, "zeros and ones"),
        ({"membership": 0 * MEMBERS}, "No row"),
        ({"membership": [0, 1, 1]}, "from_groups"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        Bags(**{"membership": MEMBERS, "proportions": [0.2, 0.6]} | arguments)


@pytest.mark.parametrize(("kind", "field"), [("csr", "indices"), ("csr", "indptr"), ("csc", "indices"), ("coo", "row")])
@pytest.mark.parametrize("value", [-7, 10**6])
def test_corrupt_indices_are_refused(kind, field, value):
    matrix = sparse.coo_array(MEMBERS).asformat(kind)
    getattr(matrix, field)[1] = value
    with pytest.raises(ValueError, match="corrupt"):
        Bags(matrix, [0.2, 0.6])


def test_inputs_are_copied_and_bags_are_immutable():
    shares, weights = np.array([[0.2, 0.8], [0.6, 0.4]]), np.array([1.0, 2.0])
    bags = pickle.loads(pickle.dumps(Bags(MEMBERS, shares, weights=weights), protocol=5))
    shares[:], weights[:] = 0, 0
    assert bags.weights.tolist() == [1, 2]
    with pytest.raises(AttributeError, match="immutable"):
        bags.weights = weights
    with pytest.raises(ValueError, match="read-only"):
        bags.proportions[0] = 0


def test_empty_bags_are_dropped_and_reported():
    with pytest.warns(JoinWarning, match=r"empty bags.*1 \('b'\)"):
        bags = Bags([[1, 0, 0], [0, 0, 1]], [0.1, 0.2, 0.3], names=["a", "b", "c"], weights=[1, 2, 3])
    assert bags.names.tolist() == ["a", "c"]
    assert bags.weights.tolist() == [1, 3]


def test_groups_are_looked_up_by_key_and_leftovers_counted():
    shares = {"b": 0.9, "unused": np.nan, "a": 0.1, "small": 0.5}
    keys = ["a", "b", "x", None, "a", "y", "y", " ", "b", "small"]
    with pytest.warns(JoinWarning, match="on 3 rows: 2"):
        bags = Bags.from_groups(keys, shares, weights={"a": 2, "b": 3}, min_size=2)
    assert (bags.membership @ bags.proportions[:, 1]).tolist() == [0.1, 0.9, 0, 0, 0.1, 0, 0, 0, 0.9, 0]
    assert bags.weights.tolist() == [3, 2]
    (report,) = bags.joins
    assert (report.n_rows, report.n_matched_rows, report.n_bags, report.n_missing) == (10, 4, 2, 2)
    assert report.unmatched_keys.tolist() == ["y", "x"]
    assert report.unused_keys.tolist() == ["unused"]
    assert report.small_keys.tolist() == ["small"]


@pytest.mark.parametrize(
    "keys",
    [
        [1001, 20],
        np.array([1001.0, 20.0]),
        ["1001.0", " 020 "],
        pd.Categorical(["1001", "20"]),
        pa.array([1001, 20]),
        pd.Series([1001, 20], index=[5, 3], dtype="Int64"),
    ],
)
def test_codes_match_across_zeros_and_types(keys):
    bags = Bags.from_groups(keys, {"00020": 0.2, "01001": 0.7})
    assert (bags.membership @ bags.proportions[:, 1]).tolist() == [0.7, 0.2]


def test_text_keys_match_across_case_and_spaces():
    table = {"NA": 0.1, "Nan": 0.2, "DeKalb": 0.3, "Doña Ana": 0.4, "1 12": 0.5, "11 2": 0.6}
    bags = Bags.from_groups(["na", "NAN", "de kalb", "DON\u0303A\u00a0ANA", "1  12", "11 2 "], table)
    assert_array_equal(bags.membership.toarray(), np.eye(6))


def test_keys_that_collide_when_normalised_are_never_merged_silently():
    table = {"01": 0.1, "1": 0.9}
    assert Bags.from_groups(["1", "01", "1"], table).sizes.tolist() == [1, 2]
    with pytest.raises(ValueError, match="could mean any of the table's '01', '1'"):
        Bags.from_groups([1], table)
    with pytest.warns(JoinWarning, match="share a bag: 2"):
        assert Bags.from_groups(["Ohio", "OHIO"], {"Ohio": 0.5}).sizes.tolist() == [2]


def test_keys_of_two_parts():
    table = pd.Series([0.1, 0.2], pd.MultiIndex.from_tuples([("OH", "Lake"), ("IL", "Lake")]))
    assert Bags.from_groups([("IL", "Lake"), ("oh", "LAKE"), ("IL", "Lake")], table).sizes.tolist() == [1, 2]


def test_us_state_codes_match_their_names():
    assert Bags.from_groups(["TX", "ny", "TX"], {"New York": 0.4, "Texas": 0.6}).sizes.tolist() == [1, 2]
    assert Bags.from_groups(["Texas"], {"TX": 0.6}).names.tolist() == ["TX"]


def test_bad_joins_name_their_cause():
    with pytest.raises(ValueError, match="duplicate keys: 'a'"):
        Bags.from_groups(["a"], pd.Series([0.1, 0.2], index=["a", "a"]))
    with pytest.raises(ValueError, match=r"No key matches.*'GA'.*'Georgia'"):
        Bags.from_groups(["GA", "FR"], {"Georgia": 0.5, "France": 0.1})
    with pytest.raises(TypeError, match="by key"):
        Bags.from_groups([0, 1], [0.1, 0.2])
    with pytest.raises(ValueError, match="from 0 to 1, got -1"):
        Bags.from_pairs([-1], ["a"], {"a": 0.5}, 2)
    with pytest.raises(ValueError, match="length 2 and keys 1"):
        Bags.from_pairs([0, 1], ["a"], {"a": 0.5}, 2)


def test_pairs_overlap_and_count_once():
    table = {"a": {"x": 0.1, "y": 0.9}, "b": {"y": 0.4, "x": 0.6}}
    bags = Bags.from_pairs([0, 1, 1, 2, 4, 4], list("aabbbb"), table, 5)
    assert_array_equal(bags.membership.toarray(), MEMBERS)
    assert_allclose(bags.proportions, [[0.1, 0.9], [0.6, 0.4]])
    assert_allclose(bags.means([1, 2, 3, 4, 10]), [1.5, 5])
    assert_allclose(bags.means(sparse.csr_array(MEMBERS)).toarray(), [[1, 0.5], [1 / 3, 1]])


@pytest.mark.parametrize(
    "y",
    [
        ["b", None, "a"],
        np.array(["b", "", "a"]),
        pd.Series(["b", "", "a"]),
        ["b", np.nan, "a"],
        [3, np.nan, 1],
        pd.Series([True, None, False], dtype="boolean"),
    ],
)
def test_missing_labels_are_unlabelled_rows(y):
    bags = as_bags(y)
    assert bags.classes.tolist() == [y[2], y[0]]
    assert (bags.membership @ bags.proportions).tolist() == [[0, 1], [0, 0], [1, 0]]
    assert bags.is_label.all()


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0.5, 1.5], "Unknown label type: continuous"),
        ([1.0, np.inf], "infinity"),
        ([np.nan], "no label"),
        (np.arange(10**5), "100,000 classes"),
        (None, "requires y to be passed"),
        (np.eye(2), "1d array"),
    ],
)
def test_malformed_labels(y, message):
    with pytest.raises(ValueError, match=message):
        as_bags(y)


def test_a_column_of_labels_warns():
    with pytest.warns(DataConversionWarning):
        assert as_bags(pd.DataFrame({"y": ["b", None, "a"]})).classes.tolist() == ["a", "b"]


def test_ranges():
    bags = Bags(MEMBERS, [0.6, 0.0], upper=[1.0, 0.2])
    assert_allclose(bags.proportions, [[0.2, 0.8], [0.9, 0.1]])
    assert_allclose(bags.lower, [[0, 0.6], [0.8, 0]])
    assert_allclose(bags.upper, [[0.4, 1], [1, 0.2]])
    three = Bags([[1]], [[0.4, 0, 0]], upper=[[1, 0.6, 0.6]])
    assert_allclose(three.proportions, [[0.6, 0.2, 0.2]])
    assert bags.replace(proportions=[0.5, 0.5]).lower is None


def test_concat_aligns_classes_and_keeps_sources():
    first = Bags(MEMBERS, [0.7, 0.2], classes=["D", "R"])
    second = Bags.from_groups(list("aaaaa"), {"a": 0.8}, classes=["R", "D"], upper={"a": 1})
    bags = Bags.concat([first, second, Bags.from_labels([None, "R", None, None, None])])
    assert_allclose(bags.proportions[:, 1], [0.7, 0.2, 0.1, 1])
    assert_allclose(bags.upper[:, 1], [0.7, 0.2, 0.2, 1])
    assert bags.source_names[bags.sources].tolist() == ["bags", "bags", "bags 2", "labels"]
    assert bags.is_label.tolist() == [False, False, False, True]
    assert Bags.concat({"county": first, "all": second}).joins[0].source == "all"
    with pytest.raises(ValueError, match="different classes"):
        Bags.concat([first, Bags(MEMBERS, [0.1, 0.2])])
    with pytest.raises(ValueError, match="same rows"):
        Bags.concat([first, first[:2]])


def test_slices_keep_non_empty_bags_and_their_original_sizes():
    bags = Bags(MEMBERS, [0.2, 0.6], names=["a", "b"])
    part = bags[np.array([1, 0]), ...]
    assert (part.sizes.tolist(), part.original_sizes.tolist()) == ([2, 1], [2, 3])
    assert part.is_whole.tolist() == [True, False]
    assert bags[2:].names.tolist() == ["b"]
    assert bags[[0, 0]].is_whole.tolist() == [False]
    assert bags[[3]].n_bags == 0
    assert_array_equal(bags.select([1, 0]).membership.toarray(), MEMBERS[:, ::-1])
    assert bags.replace(weights=[0, 1]).membership is bags.membership


def test_too_many_classes_are_refused():
    assert len(Bags.from_labels(np.arange(1000)).classes) == 1000
    with pytest.raises(ValueError, match="1,001 classes"):
        Bags.from_labels(np.arange(1001))
    with pytest.raises(ValueError, match="1,001 columns"):
        Bags(np.eye(2), np.eye(2, 1001))


def test_pandas_objects_are_matched_to_bags_by_name():
    low = pd.Series({"a": 0.1, "b": 0.5, "c": 0.7})
    bags = Bags(np.eye(3), low, upper=(low + 0.2)[::-1], weights=pd.Series({"c": 3, "a": 1, "b": 2}))
    assert bags.weights.tolist() == [1, 2, 3]
    assert bags.upper[:, 1] == pytest.approx([0.3, 0.7, 0.9])
    assert bags.replace(proportions=low[::-1]).proportions[:, 1] == pytest.approx([0.1, 0.5, 0.7])
    numbered = Bags(np.eye(3), low.to_numpy(), names=[2, 0, 1], weights=pd.Series([1, 2, 3]))
    assert numbered.weights.tolist() == [1, 2, 3]


@pytest.mark.parametrize("normalize", [False, "index"])
def test_a_crosstab_of_boolean_labels_gives_proportions(normalize):
    keys = pd.Series(list("aaaabbbbbcc"))
    labels = pd.Series([True, False, False, False, True, True, True, True, False, True, True])
    bags = Bags.from_groups(keys, pd.crosstab(keys, labels, normalize=normalize))
    assert bags.classes.tolist() == [False, True]
    assert bags.proportions[:, 1] == pytest.approx([0.25, 0.8, 1])


@pytest.mark.parametrize("table", [[[70, 30], [20.5, 79.5]], [[7, 3], [410, 1590]]])
def test_counts_and_percentages_are_divided_by_their_totals(table):
    assert Bags(np.eye(2), table).proportions[:, 0] == pytest.approx([0.7, 0.205])


@pytest.mark.parametrize("sizes", [[1, 1, 1, 6], [100, 100, 90]])
def test_counts_of_the_rows_themselves_are_never_taken_for_shares(sizes):
    keys = np.repeat(range(len(sizes)), sizes)
    labels = np.arange(len(keys)) % 2
    bags = Bags.from_groups(keys, pd.crosstab(keys, labels))
    assert bags.proportions[:, 1] == pytest.approx(bags.means(labels))


def test_an_unnamed_column_of_totals_is_refused():
    with pytest.raises(ValueError, match="column 2 looks like a total"):
        Bags(np.eye(3), [[7, 3, 10], [200, 95, 301], [1, 40, 41]])


def test_too_many_rows_are_refused_before_any_is_allocated():
    with pytest.raises(ValueError, match="n_rows"):
        Bags.from_pairs([0], ["a"], {"a": 0.5}, n_rows=2**31)
    with pytest.raises(ValueError, match="limit"):
        Bags(sparse.coo_array(([1], ([0], [0])), shape=(2**31, 1)), [0.5])
