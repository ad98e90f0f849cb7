# ruff: noqa: E501
"""Advice from `Bags`, its builders and splitters, and the simulated bags."""

from io import StringIO

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from llpfast import BagKFold, Bags, LabelRegularization, WithinBagKFold
from llpfast.bags import follow_bags, keyword_bags, name_bags, place_bags, sex_shares, shares_from_lists
from llpfast.datasets import chi2_bags, inject_neutral, random_bags
from tests.advice.cases import cases, follow_calls, refuses

pytestmark = pytest.mark.filterwarnings("ignore::llpfast.bags.JoinWarning")

KEYS, IDS = ["x", "x", "y", "y"], ["ann", "bo", "cy", "di"]
MEMBERS = np.array([[1, 0], [1, 0], [0, 1], [0, 1]])
TABLE = pd.DataFrame({"a": [0.6, 0.3], "b": [0.4, 0.7]}, index=["x", "y"])
COUNTS = (TABLE * 1000).round()
BAGS = Bags.from_groups(KEYS, TABLE)


def right_bags(bags):
    """Rows 0 and 1 are in a bag that is 40% of the second class, and rows 2 and 3 in one of 70%."""
    return bags.membership @ bags.proportions[:, -1] / bags.membership.sum(axis=1) == pytest.approx(
        [0.4, 0.4, 0.7, 0.7]
    )


def grouped(table=TABLE, keys=KEYS, **options):
    return lambda: Bags.from_groups(keys, table, **options)


def corrupt():
    membership = sparse.csr_array(MEMBERS)
    membership.indices[0] = 9
    return membership


def by_sum(table):
    return table.div(table.sum(axis=1), axis=0)


LONG_IDS = [2**60, 2**60, 2**60 + 1, 2**60 + 1]
MEMBERSHIP = {
    "keys as membership": (lambda: Bags(KEYS, TABLE), {"use Bags.from_groups": grouped()}),
    "corrupt": (lambda: Bags(corrupt(), TABLE), {"Build it again": lambda: Bags(sparse.csr_array(MEMBERS), TABLE)}),
    "counts": (lambda: Bags(3 * MEMBERS, TABLE), {"Pass `membership > 0`": lambda: Bags(3 * MEMBERS > 0, TABLE)}),
    "membership as labels": (lambda: Bags.from_labels(sparse.csr_array(MEMBERS)), {"use Bags(matrix, ...)": lambda: Bags(sparse.csr_array(MEMBERS), TABLE)}),
    "ids as rows": (lambda: Bags.from_pairs(IDS, KEYS, TABLE, 4), {"pandas.Index(ids).get_indexer(rows)": lambda: Bags.from_pairs(pd.Index(IDS).get_indexer(IDS[::-1]), KEYS[::-1], TABLE, 4)}),
    "few keys": (lambda: Bags.from_pairs(range(4), ["x", "y"], TABLE, 4), {"one key for each pair": lambda: Bags.from_pairs(range(4), KEYS, TABLE, 4)}),
    "lists as keys": (grouped(keys=[[key] for key in KEYS]), {"use follow_bags": lambda: follow_bags([[key] for key in KEYS], TABLE)}),
    "rounded keys": (grouped(TABLE.set_axis(LONG_IDS[1:3]), np.array(LONG_IDS, float)), {"Read them as text": grouped(TABLE.set_axis(LONG_IDS[1:3]), list(map(str, LONG_IDS)))}),
    "other keys": (grouped(TABLE.reset_index(drop=True)), {"the same kind of key": grouped()}),
    "small bags": (grouped(min_size=3), {"Lower `min_size`": grouped(min_size=2)}),
    "repeated keys": (grouped(PARTS := pd.DataFrame({"a": [5, 1, 3], "b": [1, 3, 7]}, ["x", "x", "y"])), {
        "add up the counts": grouped(PARTS.groupby(level=0).sum()),
        "use a finer key": grouped(pd.concat([TABLE, TABLE[1:]]).set_axis(["x1", "y1", "x2"]), ["x1", "x1", "y1", "y1"]),
    }),
    "keys alike": (grouped(ALIKE := pd.concat([TABLE, TABLE[1:].set_axis(["X"])]), ["x ", "x ", "y", "y"]), {"Remove the duplicate keys": grouped(keys=["x ", "x ", "y", "y"]), "exactly as the table does": grouped(ALIKE)}),
    "names alike": (lambda: Bags(MEMBERS, TABLE.to_numpy(), names=["x", "x"]), {"Rename them": lambda: Bags(MEMBERS, TABLE.to_numpy(), names=["x", "y"])}),
    "few weights": (lambda: Bags(MEMBERS, TABLE, weights=[1]), {"one weight for each of 2 bags": lambda: Bags(MEMBERS, TABLE, weights=[1, 2])}),
    "few keyed weights": (grouped(weights={"x": 1}), {"Give one for every bag": grouped(weights={"x": 1, "y": 2})}),
    "other classes": (lambda: Bags.concat([BAGS, grouped(TABLE.set_axis(["p", "q"], axis=1))()]), {"the tables' columns": lambda: Bags.concat([BAGS, grouped()()])}),
    "unnamed classes": (lambda: Bags.concat([BAGS, grouped(TABLE["b"])()]), {"with classes=": lambda: Bags.concat([BAGS, grouped(TABLE["b"], classes=["a", "b"])()])}),
    "set": (lambda: setattr(BAGS, "proportions", TABLE), {"replace()": lambda: grouped(TABLE[["b", "a"]].set_axis(["a", "b"], axis=1))().replace(proportions=TABLE), "select()": lambda: Bags.concat([BAGS, Bags.from_labels(list("abab"))]).select([0, 1])}),
    "one position": (lambda: BAGS[0], {"a slice": lambda: BAGS[:4], "a mask": lambda: BAGS[np.ones(4, bool)], "a list of positions": lambda: BAGS[[1, 0, 3, 2]]}),
}  # fmt: skip

WITH_TOTAL = COUNTS.assign(total=1000.0)
PROPORTIONS = {
    "array": (grouped(TABLE.to_numpy()), {"a dict": grouped({"x": 0.4, "y": 0.7}), "Series": grouped(TABLE["b"]), "table.set_index('key')": grouped(TABLE.reset_index(names="key").set_index("key"))}),
    "keys in a column": (lambda: Bags(MEMBERS, TABLE.reset_index()), {"make it the index": lambda: Bags(MEMBERS, TABLE.reset_index().set_index("index"))}),
    "one column": (grouped(TABLE[["b"]]), {"a column for each of two or more classes": grouped(), "the second class's shares with shape (2,), such as a Series": grouped(TABLE["b"])}),
    "percentages": (grouped(100 * TABLE["b"]), {"Divide percentages by 100": grouped(100 * TABLE["b"] / 100), "counts by the bag's total": grouped(COUNTS["b"] / COUNTS.sum(axis=1))}),
    "short of 1": (grouped(TABLE / 2), {"divide each row by its sum": grouped(by_sum(TABLE / 2))}),
    "no rest": (grouped(MINOR := pd.DataFrame({"a": [0.5, 0.1], "a2": [0.1, 0.2]}, ["x", "y"])), {"add one for the rest": grouped(MINOR.assign(rest=1 - MINOR.sum(axis=1)))}),
    "other column": (grouped(TABLE.assign(turnout=0.5)), {"Keep only the classes' columns": grouped()}),
    "short of 100": (grouped(90 * TABLE), {"divide each row by its sum": grouped(by_sum(90 * TABLE))}),
    "weighted counts": (grouped(333.3 * TABLE), {"divide each row by its sum": grouped(by_sum(333.3 * TABLE))}),
    "total": (grouped(WITH_TOTAL), {"leave it out": grouped(COUNTS)}),
    "missing": (grouped(GAP := TABLE.reindex(["x", "y", "z"]), [*KEYS, "z"]), {"Drop those bags": lambda: grouped(GAP.dropna(), [*KEYS, "z"])()[:4]}),
    "no counts": (grouped(ZERO := COUNTS.reindex(["x", "y", "z"], fill_value=0), [*KEYS, "z"]), {"Drop those bags": lambda: grouped(ZERO[:2], [*KEYS, "z"])()[:4]}),
}  # fmt: skip

TEXTS, NAMES = ["#x", "so #x", "#y", "#y too"], ["Xia Li", "Xia Wu", "Yan Li", "Yan Wu"]
CENTERS = pd.DataFrame({"latitude": [45, 30], "longitude": [-93, -97]}, ["x", "y"])
NORTH, EAST = [45, 45, 30, 30], [-93, -93, -97, -97]


def placed(north=NORTH, east=EAST, centers=CENTERS):
    return lambda: place_bags(north, east, centers, TABLE)


BUILDERS = {
    "keywords alike": (lambda: keyword_bags(TEXTS, pd.concat([TABLE, TABLE[:1]]).set_axis(["#x", "#y", "#X"])), {"Keep one of each": lambda: keyword_bags(TEXTS, TABLE.set_axis(["#x", "#y"]))}),
    "stems": (lambda: keyword_bags(NAMES, TABLE.set_axis(["xi", "ya"])), {"whole words only": lambda: keyword_bags(NAMES, TABLE.set_axis(["xia", "yan"]))}),
    "swapped": (placed(EAST, NORTH), {"latitude and longitude are not swapped": placed()}),
    "few longitudes": (placed(east=EAST[:2]), {"one of each per row": placed()}),
    "centres as an array": (placed(centers=CENTERS.to_numpy()), {"a pandas DataFrame indexed by key": placed()}),
    "unnamed coordinate": (placed(centers=CENTERS.rename(columns={"latitude": "north"})), {"a column named latitude": placed()}),
}  # fmt: skip


@cases(MEMBERSHIP | PROPORTIONS | BUILDERS)
def test_advice_on_making_bags(case):
    follow_calls(*case, right_bags)


def test_a_class_that_is_only_named_like_a_total():
    table = pd.DataFrame({"a": [400, 300], "all_day": [600, 700]}, ["x", "y"])
    refuses(grouped(table), "divide each row by its sum")
    assert grouped(by_sum(table))().proportions[:, 1] == pytest.approx([0.6, 0.7])


LABELS = {
    "labels to concat": (lambda: Bags.concat([list("aabb")]), {"use Bags.from_labels": lambda: Bags.concat([Bags.from_labels(list("aabb"))])}),
    "two types": (lambda: Bags.from_labels([0, 0, "b", "b"]), {"Use one type": lambda: Bags.from_labels(["0", "0", "b", "b"])}),
    "measurements": (lambda: Bags.from_labels(np.arange(2000)), {"bin it": lambda: Bags.from_labels(np.arange(2000) // 1000)[[0, 1, -2, -1]]}),
    "transposed": (lambda: Bags([[1, 0], [0, 1]], np.full((2, 2000), 1 / 2000)), {
        "a row for each bag and a column for each class": lambda: Bags(np.eye(2000), np.eye(2).repeat(1000, axis=0))[[0, 1, -2, -1]],
        "merge rare classes": lambda: Bags(MEMBERS, np.eye(2).repeat(1000, axis=1).reshape(2, 2, -1).mean(axis=2)),
    }),
}  # fmt: skip


@cases(LABELS)
def test_advice_on_labels(case):
    follow_calls(*case, lambda bags: (bags.membership @ bags.proportions[:, 1]).tolist() == [0, 0, 1, 1])


def test_lists_of_accounts():
    refuses(lambda: shares_from_lists({"a": ["x"]}), "two or more classes a list, even if empty")
    assert shares_from_lists({"a": ["x"], "b": []}).loc["x", "a"] == 0.9
    refuses(lambda: shares_from_lists({"a": ["x", "y"], "b": ["y"]}), "Keep each entry in one list")
    assert shares_from_lists({"a": ["x"], "b": ["y"]})["b"].tolist() == pytest.approx([0.1, 0.9])


def named(class_shares, table=TABLE):
    return lambda: name_bags(NAMES, table.set_axis(["xia", "yan"]), class_shares=class_shares)


SHARES = {
    "one share": (named({"a": 0.5}), {"a share for each of ['a', 'b']": named({"a": 0.5, "b": 0.5})}),
    "percentages": (named([50, 50]), {"Divide percentages by 100": named([0.5, 0.5])}),
    "out of reach": (named([0.2, 0.8], PURE := TABLE.round()), {"The nearest is [0.5, 0.5]": named([0.5, 0.5], PURE)}),
}  # fmt: skip


@cases(SHARES)
def test_advice_on_class_shares(case):
    follow_calls(*case, lambda bags: bags.proportions.mean(axis=0) == pytest.approx([0.5, 0.5], abs=1e-5))


LIFE = pd.DataFrame(
    [(1990, sex, age, 100) for sex in "FM" for age in range(40)], columns=["birth_year", "sex", "age", "lx"]
)
BIRTHS = "name,sex,year,n\nSam,F,1990,10\nSam,M,1990,30\nNone,F,1990,5\n"


def sexes(text=BIRTHS, change=lambda births: births, **reading):
    return lambda: sex_shares(change(pd.read_csv(StringIO(text), **reading)), LIFE, year=2020)


BORN = {
    "other columns": (sexes(BIRTHS.replace(",n\n", ",count\n"), keep_default_na=False), {"Rename them": sexes(keep_default_na=False)}),
    "a name that reads as missing": (sexes(), {"Drop those rows": sexes(change=pd.DataFrame.dropna), "keep_default_na=False": sexes(keep_default_na=False)}),
}  # fmt: skip


@cases(BORN)
def test_advice_on_births(case):
    follow_calls(*case, lambda shares: shares.loc["Sam", "F"] == 0.25)


# Ten bags of ten rows, whose one column is their class.
Y = np.array([row < bag for bag in range(10) for row in range(10)], int)
X, TENTH = 2.0 * Y[:, None] - 1, np.arange(100) // 10
TEN = Bags.from_groups(TENTH, pd.Series(Y).groupby(TENTH).mean())
TWO = Bags.from_groups(TENTH // 5, pd.Series(Y).groupby(TENTH // 5).mean())
# Each row is in three of four bags, so any two bags hold all the rows.
RING = Bags((np.arange(100)[:, None] // 25 - np.arange(4)) % 4 < 3, [0.2, 0.4, 0.6, 0.8])
MODEL = LabelRegularization().fit(X, TEN)


def holds_out_all(bags, splitter):
    return lambda: sorted({row for _, test in splitter.split(X, bags) for row in test}) == list(range(100))


def scored(bags, cv):
    return lambda: (cross_val_score(LabelRegularization(), X, bags, cv=cv, error_score="raise") > -0.15).all()


def learns(rows, keys):
    return lambda: (
        LabelRegularization().fit(rows, Bags.from_groups(keys, pd.Series(Y).groupby(TENTH).mean())).predict(rows)
        == (rows[0] > 0)
    ).all()


FRAME, IN_ORDER = pd.DataFrame(X), pd.Series(TENTH)
NAMED_KEYS = IN_ORDER.set_axis(np.arange(100) + 7)
NAMED_BAGS, REVERSED = (
    Bags.from_groups(NAMED_KEYS, pd.Series(Y).groupby(TENTH).mean()),
    FRAME.set_axis(NAMED_KEYS.index)[::-1],
)
SPLITS = {
    "a number of folds": (scored(TEN, 5), {"cv=llpfast.BagKFold(5)": scored(TEN, BagKFold(5))}),
    "another's estimator": (lambda: LogisticRegression().fit(X, TEN), {"one of llpfast's estimators": lambda: (MODEL.predict(X) == Y).all()}),
    "few bags": (holds_out_all(TWO, BagKFold(5)), {"Lower it": holds_out_all(TWO, BagKFold(2)), "use WithinBagKFold": holds_out_all(TWO, WithinBagKFold(5))}),
    "overlap": (holds_out_all(RING, BagKFold(2)), {"Raise n_splits": holds_out_all(RING, BagKFold(4)), "use WithinBagKFold": holds_out_all(RING, WithinBagKFold(2))}),
    "few rows": (holds_out_all(TWO, WithinBagKFold(101)), {"Lower it": holds_out_all(TWO, WithinBagKFold(10))}),
    "parts of bags": (lambda: MODEL.score(X[::2], TEN[::2]), {"with BagKFold": scored(TEN, BagKFold(2)), "with WithinBagKFold": scored(TWO, WithinBagKFold(2))}),
    "other classes": (lambda: MODEL.score(X, np.array(["no", "yes"])[Y]), {"Name them alike": lambda: MODEL.score(X, Y) == 1}),
    "two orders": (learns(FRAME[::-1], IN_ORDER), {"X.loc[keys.index]": learns(FRAME[::-1].loc[IN_ORDER.index], IN_ORDER)}),
    "renumbered": (learns(FRAME, IN_ORDER.set_axis(range(99, -1, -1))), {"keys.to_numpy()": learns(FRAME, IN_ORDER.to_numpy())}),
    "repeated labels": (learns(FRAME.set_axis(TENTH), IN_ORDER.set_axis(TENTH[::-1])), {"keys.to_numpy()": learns(FRAME.set_axis(TENTH), IN_ORDER.to_numpy())}),
    "two orders to split": (lambda: list(BagKFold().split(REVERSED, NAMED_BAGS)), {
        "X.loc[keys.index]": lambda: (cross_val_score(LabelRegularization(), REVERSED.loc[NAMED_KEYS.index], NAMED_BAGS, cv=BagKFold(2)) > -0.15).all(),
        "keys.to_numpy()": lambda: len(list(BagKFold().split(REVERSED, TEN))) == 5,
    }),
}  # fmt: skip

TERMS = sparse.csr_array(np.column_stack([Y, 1 - Y, np.arange(100) < 20]))


def sizes(make, *expected):
    return lambda: make().sizes.tolist() == list(expected)


SIMULATED = {
    "large bags": (lambda: random_bags(Y, 2, 100), {"Lower size": sizes(lambda: random_bags(Y, 2, 10), 10, 10)}),
    "few terms": (lambda: chi2_bags(TERMS, Y, 3, 30), {"Lower n_bags=3": sizes(lambda: chi2_bags(TERMS, Y, 2, 30), 30, 30), "or size": sizes(lambda: chi2_bags(TERMS, Y, 3, 20), 20, 20, 20)}),
    "neutral rows": (lambda: inject_neutral(BY_TERM, TENTH == 5, 1), {"pass X as well": sizes(lambda: inject_neutral(BY_TERM, TENTH == 5, 1, X=TERMS), 10, 10)}),
}  # fmt: skip
BY_TERM = chi2_bags(TERMS, np.where(TENTH == 5, None, Y), 2, 5)


@cases(SPLITS | SIMULATED)
def test_advice_on_using_bags(case):
    follow_calls(*case, bool)
