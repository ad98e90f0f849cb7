# ruff: noqa: E501
"""Advice on tables of rationales, and from the models that learn from them."""

import numpy as np
import pandas as pd
import pytest

from llpfast import AutoFeatures, Bags, RationaleClassifier, TextFeatures
from llpfast.bags import follow_bags
from llpfast.rationales import Rationales, augment
from tests.advice.cases import cases, follow_calls, refuses

pytestmark = pytest.mark.filterwarnings(
    "ignore::llpfast.rationales.RationaleWarning", "ignore::llpfast.NoSignalWarning"
)

TWO, LABELS = ["my kitten", "my puppy"], ["cat", "dog"]
MARKS = pd.DataFrame({"phrase": ["kitten", "puppy"], "label": LABELS})
SPANS = pd.DataFrame({"text_id": [0, 1], "start": [3, 3], "end": [9, 8]})
BY_ID = SPANS.assign(text_id=["p", "q"])


def read(table):
    return lambda: Rationales(table)


def spans(texts=TWO, table=SPANS, labels=LABELS):
    return lambda: Rationales.from_spans(texts, table, labels)


TABLES = {
    "a list": (read(["kitten", "puppy"]), {"a data frame with the columns ['phrase', 'label']": read(MARKS), "{label: [word, ...]}": lambda: Rationales.from_words({"cat": ["kitten"], "dog": ["puppy"]})}),
    "other columns": (read(MARKS.rename(columns={"phrase": "word"})), {"one each of the columns ['phrase', 'label']": read(MARKS)}),
    "gap": (read(GAP := MARKS.assign(label=["cat", None])), {"Fill in": read(GAP.fillna("dog"))}),
    "blank row": (read(BLANK := MARKS.reindex(range(3))), {"drop those rows": read(BLANK.dropna())}),
    "numbers": (read(MARKS.assign(phrase=["kitten", 101])), {"Read them as text": read(MARKS)}),
    "no count": (read(MARKS.assign(count=[1, None])), {"Use 1 for a phrase that was marked once": read(MARKS.assign(count=1))}),
    "one word": (lambda: Rationales.from_words({"cat": "kitten", "dog": "puppy"}), {"a list of words or phrases": lambda: Rationales.from_words({"cat": ["kitten"], "dog": ["puppy"]})}),
    "no confidence": (lambda: Rationales(MARKS).confident(), {"Add one": lambda: Rationales(MARKS.assign(confidence=4)).confident(), "use them all": read(MARKS)}),
    "ids": (spans(table=BY_ID), {"Use positions": spans(), "a pandas Series indexed by id": spans(pd.Series(TWO[::-1], ["q", "p"]), BY_ID, LABELS[::-1])}),
    "repeated ids": (spans(pd.Series(TWO, ["p", "p"]), BY_ID), {"an id of its own": spans(pd.Series(TWO, ["p", "q"]), BY_ID)}),
    "few labels": (spans(labels=["cat"]), {"give one for each": spans()}),
    "posts": (spans(POSTS := [["hello", text] for text in TWO]), {"a column named post": spans(POSTS, SPANS.assign(post=1))}),
    "past the end": (spans(table=SPANS.assign(end=9)), {"0 <= start < end <= length": spans()}),
}  # fmt: skip


@cases(TABLES)
def test_advice_on_a_table(case):
    follow_calls(
        *case, lambda rationales: rationales.table[["phrase", "label"]].to_dict("list") == MARKS.to_dict("list")
    )


TEXTS, Y = [f"{text} n{i}" for i in range(10) for text in TWO], LABELS * 10
WORDS, EVEN = {"cat": ["kitten"], "dog": ["puppy"]}, {"cat": 0.5, "dog": 0.5}
BAGS = Bags.from_groups(
    ["x"] * 5 + ["y"] * 3 + ["x", "y"] * 6, pd.DataFrame({"cat": [9, 1], "dog": [2, 8]}, ["x", "y"])
)
FIXED = {"xi": 1, "C": 1}


def fit(X=TEXTS, y=Y, rationales=WORDS, unlabeled=None, **params):
    return lambda: RationaleClassifier(**params).fit(X, y, rationales, unlabeled)


def marked(ids):
    return MARKS.assign(text_id=ids)


MODELS = {
    "nothing": (fit(y=None, rationales=None), {"labels": fit(rationales=None), "bags as y": fit(y=BAGS, rationales=None), "rationales=": fit(y=None, class_shares=EVEN)}),
    "no shares": (fit(y=None), {"State them, for every class": fit(y=None, class_shares=EVEN)}),
    "one share": (fit(class_shares={"cat": 1}), {"one share for each of two or more classes": fit(class_shares=EVEN)}),
    "other class": (fit(rationales={"kat": ["kitten"]}), {"Name them alike": fit()}),
    "unlabelled class": (fit(rationales=(MORE := WORDS | {"fish": ["fin"]})), {"state every class in class_shares": fit(rationales=MORE, class_shares={"cat": 0.45, "dog": 0.45, "fish": 0.1})}),
    "few labels": (fit(y=Y[:6]), {"as unlabeled=": fit(TEXTS[:6], Y[:6], unlabeled=TEXTS[6:])}),
    "ids as labels": (fit(TEXTS * 15, np.arange(300), None), {"the labels are not ids": fit(), "merge rare classes": fit(TEXTS * 15, np.array(LABELS)[np.arange(300) % 2], None)}),
    "other ids": (fit(rationales=marked([100, 101])), {"otherwise a position": fit(rationales=marked([0, 1])), "Drop the column": fit(rationales=MARKS)}),
    "positions as ids": (fit(SHIFTED := pd.Series(TEXTS, np.arange(20)[::-1]), rationales=marked([0, 1])), {"an index label": fit(SHIFTED, rationales=marked([19, 18])), "Drop the column": fit(SHIFTED, rationales=MARKS)}),
    "words of both": (fit(y=None, rationales=(BOTH := {"cat": ["my"], "dog": ["my"]}), class_shares=EVEN), {"Add labelled texts": fit(rationales=BOTH, class_shares=EVEN), "other keywords": fit(y=None, class_shares=EVEN)}),
    "long phrases alone": (fit([], None, LONG := MARKS.assign(phrase="this is " + pd.Series(TWO)), class_shares=EVEN), {
        "Pass texts": fit(["this is " + text for text in TEXTS], None, LONG, class_shares=EVEN),
        "{label: [phrase, ...]}": fit([], None, {"cat": ["this is my kitten"], "dog": ["this is my puppy"]}, class_shares=EVEN),
    }),
    "idle setting": (fit(xi=2), {"Change one of the two": fit(xi=2, method="direct")}),
    "follows": (fit(features=TextFeatures(follows_column="follows")), {"Use follow_bags as y": lambda: fit(y=follow_bags([[label] for label in Y], {"cat": {"cat": 0.9, "dog": 0.1}, "dog": {"cat": 0.1, "dog": 0.9}}))()}),
    "two texts": (fit(FRAME := pd.DataFrame({"post": TEXTS, "bio": "hi"}), features=AutoFeatures(text_columns=["post", "bio"])), {"a list of one name": fit(FRAME, features=AutoFeatures(text_columns=["post"]))}),
    "bags": (fit(y=BAGS, method="direct"), {"Use method='auto'": fit(y=BAGS, method="auto")}),
    "all labelled": (fit(method="transitive"), {"as unlabeled=": fit(unlabeled=TEXTS, method="transitive", mix=0.5, **FIXED)}),
    "no development split": (fit(TWO, LABELS, method="direct", xi=[1, 2]), {"Label more": fit(method="direct", xi=[1, 2]), "give one value each": fit(TWO, LABELS, method="direct", **FIXED)}),
    "no example": (fit(rationales={"cat": ["kitten"]}, method="direct", train_on="R", **FIXED), {"or rationales": fit(method="direct", train_on="R", **FIXED)}),
    "no texts to edit": (fit(y=None, method="direct", scheme="III", **FIXED), {
        "Add labelled texts": fit(method="direct", scheme="III", **FIXED),
        "use scheme 'I'": fit(y=None, method="direct", scheme="I", **FIXED),
        "or 'II'": fit(y=None, method="direct", scheme="II", **FIXED),
    }),
}  # fmt: skip


@cases(MODELS)
def test_advice_on_a_model(case):
    follow_calls(*case, lambda model: model.predict([f"this is {text}" for text in TWO]).tolist() == LABELS)


def test_advice_on_augmenting():
    words = TextFeatures(min_df=1).fit(TWO)
    X = words.transform(TWO)
    refuses(lambda: augment(X, ["cat", None], WORDS, words), "label each row")
    refuses(lambda: augment(X, LABELS, WORDS, TextFeatures(min_df=1).fit(TEXTS)), "Pass the one that made X")
    rows, labels, _ = augment(X, LABELS, WORDS, words)
    assert (rows[2:] != words.transform(["kitten", "puppy"])).nnz == 0
    assert labels.tolist() == LABELS * 2
