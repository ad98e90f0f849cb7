# ruff: noqa: E501
"""Advice from the features, the estimators, the answers, the feature store and model files."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from llpfast import (
    AutoFeatures,
    BagKFold,
    BagLoss,
    Bags,
    CorrectedProportions,
    LabelRegularization,
    LLPClassifier,
    TextFeatures,
    crosstab,
    estimate_share,
    evaluate,
    load,
    save,
    share_table,
    tune,
    validate,
)  # fmt: skip
from llpfast.io import model_file, stream_posts
from llpfast.io.store import FeatureStore, build_store, spool_posts
from llpfast.text import match_phrases, tokenize
from tests.advice.cases import cases, follow_calls, refuses, write

# Ten bags of ten rows, whose class is plain from their text and from their first number.
Y, TENTH = np.array([row < bag for bag in range(10) for row in range(10)], int), np.arange(100) // 10
BAGS = Bags.from_groups(TENTH, pd.Series(Y).groupby(TENTH).mean())
X = np.column_stack([2.0 * Y - 1, np.random.default_rng(0).normal(0, 0.1, 100)])
TEXTS = [f"my {('kitten', 'puppy')[label]} n{row}" for row, label in enumerate(Y)]
FRAME = pd.DataFrame({"x": X[:, 0]})


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def is_truth(predicted):
    return np.array_equal(predicted, Y)


def learn(rows, *steps, y=BAGS, new=None, **params):
    """Fit a model after these steps, and predict."""
    return lambda: (
        make_pipeline(*steps, LabelRegularization(**params)).fit(rows, y).predict(rows if new is None else new)
    )


def auto(rows, new=None, **params):
    return learn(rows, AutoFeatures(**params), new=new)


def column(cells):
    return pd.DataFrame({"x": list(cells)})


def first(value, cells):
    return [value, *list(cells)[1:]]


VECTORS, WORDS = X.tolist(), np.array(["cat", "dog"])[Y]
DATES = pd.to_datetime(np.array(["2001-01-01", "2021-01-01"])[Y])
FEATURES = {
    "text as numbers": (learn(TEXTS), {"make_pipeline(AutoFeatures(), model)": auto(TEXTS)}),
    "sparse": (auto(sparse.csr_array(X)), {"Pass it to the classifier itself": learn(sparse.csr_array(X))}),
    "wide": (auto(WIDE := np.pad(X, [(0, 0), (0, 10_000)])), {"to the classifier itself": learn(WIDE)}),
    "one name twice": (auto(pd.DataFrame(X, columns=["x", "x"])), {"Rename": auto(pd.DataFrame(X, columns=["x", "z"])), "drop one": auto(FRAME)}),
    "fewer columns": (auto(X, np.tile(X, 2)), {"Pass the same ones": auto(X)}),
    "mixed cells": (auto(column(first({"a": 1}, VECTORS))), {"Give it one type": auto(column(VECTORS))}),
    "objects": (auto(FRAME.assign(z=[{"pet": word} for word in WORDS])), {
        "Drop it": auto(FRAME), "numbers": auto(column(Y)), "dates": auto(column(DATES)), "text": auto(column(TEXTS)),
        "lists of texts": auto(column([text] for text in TEXTS)), "or numbers": auto(column(VECTORS)),
    }),
    "constant": (auto(pd.DataFrame({"x": [1] * 100})), {"Pass other columns": auto(FRAME)}),
    "rare levels": (auto(RARE := column(f"{word}-{row}" for row, word in enumerate(WORDS))), {"name `text_columns`": auto(RARE, text_columns=["x"])}),
    "few rows": (lambda: AutoFeatures().fit(column(WORDS[:3])), {"more rows": auto(column(WORDS))}),
    "one text column": (auto(column(TEXTS), text_columns="x"), {"a list of names": auto(column(TEXTS), text_columns=["x"])}),
    "word for a number": (auto(FRAME, column(first("unknown", X[:, 0].astype(str)))), {"Convert it, and leave unknown cells empty": auto(FRAME, column(first(None, X[:, 0])))}),
    "date for a number": (auto(FRAME, column(DATES)), {"Convert it": auto(FRAME, column(DATES.year // 2020 * 2 - 1))}),
    "list for a category": (auto(column(WORDS), column([word] for word in WORDS)), {"Convert it": auto(column(WORDS))}),
    "text for a vector": (auto(column(VECTORS), column(map(str, VECTORS))), {"Convert it": auto(column(VECTORS))}),
    "long vectors": (auto(column(WIDE)), {"Reduce them first": auto(column(WIDE[:, :9]))}),
    "lists of ids": (auto(column(IDS := [[label, 100 + row, 7][: 2 + row % 2] for row, label in enumerate(Y + 50)])), {"convert lists of ids to text": auto(column(" ".join(f"id{own}" for own in ids) for ids in IDS))}),
    "gap in a vector": (auto(column(first([np.nan, 1], VECTORS))), {"Leave the whole cell empty": auto(column(first(None, VECTORS)), column(VECTORS))}),
    "which text": (learn(BOTH := pd.DataFrame({"text": TEXTS, "bio": "hi"}), TextFeatures()), {"Pass that column alone": learn(BOTH["text"], TextFeatures()), "TextFeatures(text_column=...)": learn(BOTH, TextFeatures(text_column="text"))}),
    "follows without a frame": (learn(TEXTS, TextFeatures(follows_column="bio")), {"needs a data frame with that column": learn(BOTH, TextFeatures(follows_column="bio"))}),
    "one text": (learn(TEXTS, TextFeatures(), new=TEXTS[0]), {"Put it in a list": lambda: np.append(learn(TEXTS, TextFeatures(), new=[TEXTS[0]])(), Y[1:])}),
    "no common term": (learn(["my kitten", "a puppy"], TextFeatures(), y=[0, 1]), {
        "the rows hold text": learn(TEXTS, TextFeatures()),
        "pass more of them": learn(TEXTS, TextFeatures(), y=Y),
        "TextFeatures(min_df=1)": learn(["a kitten", "a puppy"], TextFeatures(min_df=1), y=[0, 1], new=TEXTS),
    }),
    "one word to mask": (learn(TEXTS, TextFeatures(mask="my")), {"a list of words or phrases": learn(TEXTS, TextFeatures(mask=["my"]))}),
    "one length": (learn(TEXTS, TextFeatures(ngram_range=2)), {"such as (1, 2)": learn(TEXTS, TextFeatures(ngram_range=(1, 2)))}),
    "many texts": (lambda: tokenize(TEXTS), {"use TextFeatures": learn(TEXTS, TextFeatures())}),
    "a phrase in parts": (lambda: match_phrases(TEXTS, [["my", "puppy"]]), {"as one string": lambda: match_phrases(TEXTS, ["my puppy"]).toarray()[:, 0]}),
}  # fmt: skip


def warm(warm_start):
    return lambda: LabelRegularization().fit(X[:, :1], BAGS).set_params(warm_start=warm_start).fit(X, BAGS).predict(X)


def corrected(bags):
    def fit():
        model = CorrectedProportions(n_folds=2)
        return model.fit_prepared(
            *model.prepare(X, BAGS), CorrectedProportions(n_folds=2).fit(X, bags).posteriors_
        ).predict(X)

    return fit


def tuned(model=None, labels=Y, **options):
    return lambda: tune(model or LabelRegularization(), X, BAGS, (X, labels), **options).model.predict(X)


def descend(rate):
    def train():
        weights, loss = np.zeros(2), BagLoss(BAGS)
        with np.errstate(all="ignore"):
            for _ in range(20):
                weights -= rate * (X.T @ loss.loss_gradient(X @ weights)[1] + 0.01 * weights)
        return X @ weights > 0

    return train


GAP, EQUAL = np.vstack([[np.nan, 0], X[1:]]), Bags.from_groups(np.arange(100) % 2, {0: 0.45, 1: 0.45})
ESTIMATORS = {
    "gap": (learn(GAP), {"Fill in": learn(np.nan_to_num(GAP, nan=-1)), "drop those values": learn(GAP[1:], y=BAGS[1:], new=X)}),
    "huge": (learn(X * 1e20), {"Rescale it": learn(X)}),
    "huge weights": (learn(X, y=BAGS.replace(weights=np.full(10, 1e308))), {"Rescale the weights": learn(X, y=BAGS.replace(weights=np.ones(10)))}),
    "equal bags": (learn(X, y=EQUAL), {"Add bags with other proportions": learn(X, y=Bags.concat([EQUAL, BAGS])), "labelled rows": learn(X, y=Bags.concat([EQUAL, Bags.from_labels(np.where(TENTH == 5, Y, None))]))}),
    "empty rows": (lambda: make_pipeline(AutoFeatures(), LLPClassifier()).fit(np.where(TENTH == 5, TEXTS, ''), BAGS), {"their rows are not empty": lambda: make_pipeline(AutoFeatures(), LLPClassifier()).fit(TEXTS, BAGS).predict(TEXTS)}),
    "warm start": (warm(True), {"Set warm_start=False": warm(False)}),
    "other posteriors": (corrected(BAGS.select(slice(1, None))), {"a fit to the same bags": corrected(BAGS)}),
    "other labels": (tuned(labels=WORDS, values=[5]), {"Name them alike": tuned(values=[5])}),
    "no grid": (tuned(parameter="tol"), {"pass parameter and values": tuned(parameter="tol", values=[1e-3])}),
    "diverged": (descend(1e30), {"lower its learning rate": descend(0.1)}),
}  # fmt: skip


def stored(rows=X, features=None, new=X, y=BAGS):
    return lambda: LabelRegularization().fit(build_store("work", rows, features), y).predict(new)


def stored_text():
    store = build_store("work", TEXTS, AutoFeatures())
    return LabelRegularization().fit(store, BAGS).predict(store)


def damaged_store():
    build_store("work", X)
    write({"work/_llpfast_store/manifest": "damaged"})
    return FeatureStore("work")


def parts(*tables):
    return [lambda table=table: table for table in tables]


def parted(*tables):
    def fit():
        store = build_store("work", parts(*tables), AutoFeatures() if hasattr(tables[0], "columns") else None)
        return LabelRegularization().fit(store, BAGS).predict(store)

    return fit


def saved(model, rows=X):
    def predict():
        save(model(), "m.llp")
        return load("m.llp").predict(rows)

    return predict


def fitted(*steps, rows=X):
    return lambda: make_pipeline(*steps, LabelRegularization()).fit(rows, BAGS)


def noted(value):
    def model():
        model = LabelRegularization().fit(X, BAGS)
        model.note_ = value
        return model

    return model


def broken(features, name):
    """A pipeline whose features have lost part of their fitted state."""
    model = fitted(features, rows=TEXTS)()
    setattr(features, name, [None])
    return model


FILES = {
    "text to store": (stored(TEXTS), {"features=AutoFeatures()": stored_text}),
    "no store": (lambda: FeatureStore("work"), {"Make one with build_store": stored()}),
    "damaged store": (damaged_store, {"Build it again": stored()}),
    "slice": (lambda: build_store("work", X)[:50], {
        "llpfast.validate": lambda: validate(LabelRegularization(), build_store("work", X), BAGS, cv=2).model.predict(X),
        "giving them weight 0": stored(y=BAGS.replace(weights=[0, 1] * 5)),
    }),
    "parts of two widths": (parted(X[:50], X[50:, :1]), {"All need the same columns": parted(X[:50], X[50:])}),
    "parts of two layouts": (parted(FRAME[:50], FRAME[50:].assign(z=1)), {"All need the same columns": parted(FRAME[:50], FRAME[50:])}),
    "vectors of two lengths": (parted(column(X[:50]), column(X[50:, :1])), {"Give it one length": parted(column(X[:50]), column(X[50:]))}),
    "path first": (lambda: save("m.llp", fitted()()), {"save(model, path)": saved(fitted())}),
    "an object": (saved(noted(object())), {"numbers": saved(noted(1)), "strings": saved(noted("a")), "lists": saved(noted(["a"])), "arrays": saved(noted(X))}),
    "a function": (saved(fitted(FunctionTransformer(np.tanh))), {"Apply that step yourself and save the rest": saved(fitted(rows=np.tanh(X)), np.tanh(X))}),
    "broken words": (saved(lambda: broken(TextFeatures(), "terms_"), TEXTS), {"Fit it again": saved(lambda: broken(TextFeatures(), "terms_").fit(TEXTS, BAGS), TEXTS)}),
    "broken features": (saved(lambda: broken(AutoFeatures(), "embeddings_"), TEXTS), {"Fit it again": saved(lambda: broken(AutoFeatures(), "embeddings_").fit(TEXTS, BAGS), TEXTS)}),
}  # fmt: skip


@pytest.mark.filterwarnings("ignore:(overflow|invalid value) encountered")
@cases(FEATURES | ESTIMATORS | FILES)
def test_advice_that_leads_to_a_model(case):
    follow_calls(*case, is_truth)


MANY_TERMS, THREE = TextFeatures(min_df=1), np.where(TENTH == 0, 2, Y)
# Limits that are too high to reach in a test are lowered.
LIMITS = {
    "parameters": ("core.checks.MAX_PARAMETERS", 50, learn(TEXTS, MANY_TERMS), {"raise min_df": learn(TEXTS, TextFeatures(min_df=2)), "set max_features": learn(TEXTS, TextFeatures(min_df=1, max_features=9))}),
    "classes": ("core.checks.MAX_PARAMETERS", 5, learn(X, y=THREE), {"classes": learn(X, y=Y)}),
    "factors": ("core.checks.MAX_PARAMETERS", 50, learn(X, n_factors=9), {"or factors": learn(X, n_factors=1)}),
    "rows": ("core.checks.MAX_ROWS", 60, learn(X), {"Use a feature store": lambda: LabelRegularization().fit(store := build_store("work", X, shard_size=1000), BAGS).predict(store)}),
    "members": ("core.members.MAX_ROWS", 60, learn(X), {"Use a feature store": lambda: LabelRegularization().fit(build_store("work", X, shard_size=1000), BAGS).predict(X)}),
    "post": ("text.posts.MAX_POST_LENGTH", 10, learn(TEXTS, TextFeatures()), {"a list of shorter posts": learn([text.split() for text in TEXTS], TextFeatures())}),
    "texts": ("text.posts.MAX_ROWS", 50, lambda: match_phrases(TEXTS, ["puppy"]), {"at most 50 at a time": lambda: np.concatenate([match_phrases(TEXTS[i : i + 50], ["puppy"]).toarray()[:, 0] for i in (0, 50)])}),
    "phrases": ("text.phrases.MAX_PHRASE_TOKENS", 50, lambda: match_phrases(TEXTS, TEXTS), {"Use fewer phrases": lambda: match_phrases(TEXTS, ["puppy"]).toarray()[:, 0]}),
    "terms": ("text.phrases.MAX_PHRASE_TOKENS", 50, learn(TEXTS, MANY_TERMS), {"set max_features": learn(TEXTS, TextFeatures(min_df=1, max_features=9))}),
    "terms in a file": ("io.model_file.MAX_UNPACKED_BYTES", 4000, saved(fitted(MANY_TERMS, rows=TEXTS), TEXTS), {"fewer terms": saved(fitted(TextFeatures(), rows=TEXTS), TEXTS)}),
    "classes in a file": ("io.model_file.MAX_UNPACKED_BYTES", 500_000, saved(lambda: LabelRegularization().fit(WIDE, THREE), WIDE), {"or classes": saved(fitted(rows=WIDE), WIDE)}),
}  # fmt: skip


@pytest.mark.filterwarnings("ignore:With min_df=1")
@cases(LIMITS)
def test_advice_at_a_limit(case, monkeypatch):
    name, limit, refused, ways = case
    monkeypatch.setattr(f"llpfast.{name}", limit)
    follow_calls(refused, ways, is_truth)


def test_a_model_file_that_was_compressed():
    rows = sparse.csr_array((X[:, 0], (np.arange(100), [0] * 100)), (100, 300_000))
    save(fitted(rows=rows)(), "m.llp")
    with zipfile.ZipFile("m.llp") as plain, zipfile.ZipFile("small.llp", "w", zipfile.ZIP_DEFLATED) as small:
        for name in plain.namelist():
            small.writestr(name, plain.read(name))
    follow_calls(lambda: load("small.llp"), {"do not compress it": lambda: load("m.llp").predict(rows)}, is_truth)


def test_a_model_file_from_a_newer_release(monkeypatch):
    save(fitted()(), "m.llp")
    with monkeypatch.context() as older:
        older.setattr(model_file, "FORMAT_VERSION", model_file.FORMAT_VERSION - 1)
        refuses(lambda: load("m.llp"), "Upgrade llpfast")
    assert is_truth(load("m.llp").predict(X))


def test_two_runs_on_a_disk_without_locks(monkeypatch):
    def overtaken_by_a_run_in(other):
        def open_store(folder):
            monkeypatch.setattr("llpfast.io.store.feature_store.FeatureStore", FeatureStore)
            build_store(other, -X)
            return FeatureStore(folder)

        monkeypatch.setattr("llpfast.io.store.feature_store.FeatureStore", open_store)
        return stored()()

    monkeypatch.setattr("llpfast.io.store.folders.lock", lambda *_: False)
    ways = {"Give each run its own folder": lambda: overtaken_by_a_run_in("other")}
    follow_calls(lambda: overtaken_by_a_run_in("work"), ways, is_truth)


def test_posts_that_change_while_they_are_read(monkeypatch):
    def still_written(*arguments, **options):
        write({"p.csv": "text\nfirst\nsecond\n"})
        return stream_posts(*arguments, **options)

    write({"p.csv": "text\nfirst\n"})
    with monkeypatch.context() as meanwhile:
        meanwhile.setattr("llpfast.io.store.spool.stream_posts", still_written)
        refuses(lambda: spool_posts("work", "p.csv", text="text"), "Run again once they are complete")
    assert len(spool_posts("work", "p.csv", text="text")) == 2


MODEL, FOREIGN = LabelRegularization().fit(X, BAGS), LogisticRegression().fit(X, Y)
ALL, ONE = np.arange(100), np.zeros(100, int)


def share(model=MODEL, rows=X, **options):
    return lambda: estimate_share(model, rows, **options).shares[1]


def tabled(table):
    """The second class's share, over the subgroups of a table."""
    return lambda: table().query("`class` == 1").pipe(lambda own: np.average(own["share"], weights=own["rows"]))


def crossed(by, rows=X, bags=BAGS, model=MODEL):
    return tabled(lambda: crosstab(model, rows, bags, by))


def score(model, rows, labels):
    """The true share, if every prediction is right."""
    return lambda: 0.45 * evaluate(model, rows, labels).set_index("metric").loc["accuracy", "value"]


class OnBags(LogisticRegression):
    def fit(self, X, bags):
        stated = (bags.membership @ bags.proportions)[:, 1]
        return super().fit(np.r_[X, X], np.repeat([0, 1], len(X)), np.r_[1 - stated, stated])


MANY, EVEN, ODD = np.tile(X, (11, 1)), slice(0, None, 2), slice(1, None, 2)
ON_HALF = LabelRegularization().fit(X[EVEN], Y[EVEN])
OF_TEXT = fitted(TextFeatures(), rows=TEXTS)()
ANSWERS = {
    "another's model": (share(FOREIGN), {
        "If it fits on Bags, use validate(...).model": lambda: share(validate(OnBags(), X, BAGS).model)(),
        "calibration=(X, labels)": share(FOREIGN, calibration=(X, Y)),
        "(X, bags)": share(FOREIGN, calibration=(X, BAGS)),
        "sample=(rows, labels)": share(FOREIGN, sample=(X, Y)),
    }),
    "labels alone": (share(calibration=Y), {"(X, labels)": share(calibration=(X, Y)), "(X, bags)": share(calibration=(X, BAGS))}),
    "a sample of labels alone": (share(sample=Y), {"(rows, labels)": share(sample=(X, Y))}),
    "parts of bags": (share(calibration=(X[EVEN], BAGS[EVEN])), {
        "with BagKFold": lambda: share(calibration=(X[test := next(BagKFold(2).split(X, BAGS))[1]], BAGS[test]))(),
        "pass labels": share(calibration=(X[EVEN], Y[EVEN])),
    }),
    "other classes": (share(calibration=(X, WORDS)), {"Name them alike": share(calibration=(X, Y))}),
    "one class": (share(calibration=(X[:10], Y[:10])), {"Add some of another": share(calibration=(X[:40], Y[:40]))}),
    "both": (share(sample=(X, Y), calibration=(X, Y)), {"Pass `sample`": share(sample=(X, Y)), "or `calibration`": share(calibration=(X, Y))}),
    "other column": (share(OF_TEXT, ["nothing known"] * 5), {"the right column and language": share(OF_TEXT, TEXTS)}),
    "rows by subgroup": (tabled(lambda: share_table(MODEL, X, TENTH // 5, sample=(X, Y))), {"(positions in X, labels)": tabled(lambda: share_table(MODEL, X, TENTH // 5, sample=(ALL, Y)))}),
    "many subgroups": (tabled(lambda: share_table(MODEL, MANY, np.arange(1100))), {"Put numbers into ranges": tabled(lambda: share_table(MODEL, MANY, np.arange(1100) // 600)), "merge the rare values": tabled(lambda: share_table(MODEL, MANY, np.arange(1100).clip(0, 1)))}),
    "new rows": (crossed(ONE[:50], X[:50]), {"Pass the training rows": crossed(ALL % 2)}),
    "new bags": (crossed(ALL % 2, bags=Bags.from_groups(TENTH, pd.crosstab(TENTH, WORDS))), {"the bags that it was trained on": crossed(ALL % 2)}),
    "other labels": (score(MODEL, X, WORDS), {"Name them alike": score(MODEL, X, Y)}),
    "training labels": (score(ON_HALF, X[EVEN], Y[EVEN]), {"Label other rows": score(ON_HALF, X[ODD], Y[ODD]), "fit again without these": score(MODEL, X[EVEN], Y[EVEN])}),
}  # fmt: skip


@cases(ANSWERS)
def test_advice_that_leads_to_a_share(case):
    follow_calls(*case, lambda share: share == pytest.approx(0.45, abs=0.04))


def test_a_cross_table_of_many_classes(monkeypatch):
    monkeypatch.setattr("llpfast.evaluation.crosstabs.MAX_SUBGROUPS", 5)
    ways = {"Put numbers into ranges": crossed(ALL % 10 // 5), "merge the rare values": crossed((ALL % 10).clip(0, 3))}
    follow_calls(crossed(ALL % 10), ways, lambda share: share == pytest.approx(0.45, abs=0.04))
