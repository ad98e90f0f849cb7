import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.model_selection import cross_val_score

from llpfast import AutoFeatures, Bags, LLPClassifier, RationaleClassifier, TextFeatures, explain, load, save, validate
from llpfast.core.columns import ColumnMap
from llpfast.core.data import prepare
from llpfast.datasets import simulate_population
from llpfast.evaluation import strongest_terms
from llpfast.models.default.columns import describe_columns
from llpfast.rationales import RationaleWarning
from llpfast.rationales.directions import Directions

pytestmark = pytest.mark.filterwarnings("ignore::llpfast.rationales.RationaleWarning")

TRAIN, TEST = simulate_population(1000, 20), simulate_population(1000, random_state=1)
WORDS = {"cat": ["kitten", "purring"], "dog": ["puppy", "leash"]}
EVEN = {"cat": 0.5, "dog": 0.5}
FEW = TRAIN.posts[:20], TRAIN.labels[:20]


def accuracy(model):
    return model.score(TEST.posts, TEST.labels)


def test_rationales_and_unlabelled_text_each_help():
    alone = accuracy(RationaleClassifier().fit(*FEW))
    marked = accuracy(RationaleClassifier().fit(*FEW, rationales=WORDS))
    pooled = accuracy(RationaleClassifier().fit(*FEW, rationales=WORDS, unlabeled=TRAIN.posts[20:]))
    assert alone < marked < pooled - 0.03
    assert pooled > 0.85


def test_it_is_one_linear_model_with_readable_terms():
    model = RationaleClassifier().fit(*FEW, rationales=WORDS, unlabeled=TRAIN.posts[20:])
    scores = model.features_.transform(TEST.posts) @ model.coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(TEST.posts), scores, atol=1e-9)
    np.testing.assert_allclose(model.predict_proba(TEST.posts)[:, 1], expit(scores))
    weights = dict(zip(model.get_feature_names_out(), model.coef_[0], strict=True))
    assert weights["whiskers"] < 0 < weights["barking"]  # nobody supplied these
    assert set(strongest_terms(model, 1)["term"]) <= {*WORDS["cat"], *WORDS["dog"]}


def test_explanations_name_whole_words():
    model = RationaleClassifier().fit(*FEW, rationales=WORDS, unlabeled=TRAIN.posts[20:])
    assert isinstance(model.features_, AutoFeatures)
    table = explain(model, ["kitten", "puppy", "zzz"], 1)
    assert table["term"].tolist()[:2] == ["kitten", "puppy"]
    assert table["class"].tolist()[:2] == ["cat", "dog"]
    assert pd.isna(table["class"][2])


@pytest.mark.parametrize("y", [None, [*FEW[1], *[None] * 980], TRAIN.bags], ids=["keywords", "labels", "bags"])
def test_a_row_of_which_nothing_is_known_gets_the_class_shares(y):
    model = RationaleClassifier(class_shares={"cat": 0.4, "dog": 0.6}).fit(TRAIN.posts, y, WORDS)
    np.testing.assert_allclose(model.predict_proba(["", "zzz"]), [[0.4, 0.6]] * 2)


@pytest.mark.parametrize("features", [TextFeatures(text_column="posts"), AutoFeatures(text_columns=["posts"])])
def test_either_features_read_one_column_of_a_table(features):
    train, test = (pd.DataFrame({"id": range(1000), "posts": people.posts}) for people in (TRAIN, TEST))
    model = RationaleClassifier(features=features).fit(train[:50], TRAIN.labels[:50], WORDS, train[50:])
    assert type(model.features_) is type(features)
    assert model.score(test, TEST.labels) > 0.85


def test_features_that_do_not_suit_are_refused():
    with pytest.raises(TypeError, match="method='direct', features must be TextFeatures"):
        RationaleClassifier("direct", features=AutoFeatures()).fit(*FEW)
    with pytest.raises(ValueError, match="one text"):
        RationaleClassifier(features=AutoFeatures(text_columns=["a", "b"])).fit(*FEW)


def test_a_class_without_labels_keeps_its_place():
    people, shares = simulate_population(900, n_classes=3), {"cat": 0.33, "dog": 0.34, "parrot": 0.33}
    labels = np.where((np.arange(900) < 60) & (people.labels != "parrot"), people.labels, None)
    model = RationaleClassifier(class_shares=shares).fit(people.posts, labels, WORDS)
    assert model.classes_.tolist() == list(shares)
    assert model.score(people.posts, people.labels) > 0.7


def test_offsets_take_each_row_out_of_the_posteriors_direction():
    """Rows of words of their own can learn nothing from each other."""
    X = sparse.eye_array(200, format="csr")
    data = prepare(X, sparse.csr_array(np.ones((200, 1))), True)
    columns, none = describe_columns(data, ())[0], sparse.csr_array((0, 200))
    directions = Directions(X, none, none, False, 1, 200, np.array([0.5, 0.5]), data.block.X, columns, ColumnMap())
    weights, offset = directions.self_train(np.random.default_rng(0).normal(size=(200, 1)), np.zeros(200, bool))
    scores = directions.scores(weights)
    assert (scores + offset).std() < 1e-3 * scores.std()


def test_minus_one_is_a_class_unless_it_looks_like_a_missing_label():
    texts, dogs, rows = TRAIN.posts[:150], 1 * (TRAIN.labels[:150] == "dog"), np.arange(150)
    mostly = np.where(rows < 30, dogs, -1)
    for y in (mostly, [*TRAIN.labels[:140], *[-1] * 10]):
        with pytest.raises(ValueError, match="None or NaN"):
            RationaleClassifier().fit(texts, y)
    for y, classes in [
        (np.where(rows < 30, dogs, np.nan), [0, 1]),
        (Bags.from_labels(mostly), [-1, 0, 1]),
        (np.where(rows < 60, dogs, -1), [-1, 0, 1]),
        (np.where(rows < 30, 1, -1), [-1, 1]),
    ]:
        assert RationaleClassifier().fit(texts, y).classes_.tolist() == classes
    assert RationaleClassifier().fit(texts, mostly, {-1: ["kitten"]}).classes_.tolist() == [-1, 0, 1]


def test_missing_labels_and_bags_of_one_are_the_same_as_unlabeled():
    expected = RationaleClassifier().fit(*FEW, rationales=WORDS, unlabeled=TRAIN.posts[20:]).coef_
    labels = [*FEW[1], *[None] * 980]
    for y in (labels, Bags.from_labels(labels)):
        np.testing.assert_array_equal(RationaleClassifier().fit(TRAIN.posts, y, WORDS).coef_, expected)


@pytest.mark.parametrize(("words", "least"), [(WORDS, 0.83), ({"dog": WORDS["dog"]}, 0.75)])
def test_keywords_alone_even_of_one_class(words, least):
    assert accuracy(RationaleClassifier(class_shares=EVEN).fit(TRAIN.posts, rationales=words)) > least


def test_keywords_without_any_text_fall_back_on_the_shares():
    model = RationaleClassifier(class_shares={"f": 0.7, "m": 0.3}).fit(None, None, {"m": ["mi barba"], "f": ["uñas"]})
    assert model.predict(["¡Mi barba!", "las uñas"]).tolist() == ["m", "f"]
    np.testing.assert_allclose(model.predict_proba(["mi casa"]), [[0.7, 0.3]])


def test_population_bags_take_keywords_and_labels_and_survive_idle_keywords():
    features = AutoFeatures().fit(TRAIN.posts)
    plain = LLPClassifier().fit(features.transform(TRAIN.posts), TRAIN.bags)
    floor = plain.score(features.transform(TEST.posts), TEST.labels) - 0.02  # two standard errors
    both = Bags.concat([TRAIN.bags, Bags.from_labels([*FEW[1], *[None] * 980])])
    for y, words in [(TRAIN.bags, WORDS), (both, WORDS), (TRAIN.bags, {"cat": ["today"], "dog": ["tea"]})]:
        assert accuracy(RationaleClassifier().fit(TRAIN.posts, y, words)) > floor


def test_bags_take_more_unlabelled_rows_and_three_classes():
    people = simulate_population(900, 20, n_classes=3)
    others = simulate_population(500, n_classes=3, random_state=1)
    model = RationaleClassifier().fit(people.posts, people.bags, WORDS, others.posts)
    assert model.score(others.posts, others.labels) > 0.8


def test_three_classes_with_keywords_for_two():
    people = simulate_population(1500, n_classes=3)
    model = RationaleClassifier().fit(people.posts[:30], people.labels[:30], WORDS, people.posts[30:1000])
    assert model.coef_.shape == (3, len(model.get_feature_names_out()))
    assert model.score(people.posts[1000:], people.labels[1000:]) > 0.8


def test_class_shares_come_from_the_labels_or_the_caller():
    cats, dogs = ([TRAIN.posts[i] for i in np.flatnonzero(TRAIN.labels == kind)] for kind in ("cat", "dog"))
    pool = cats[80:160] + dogs[80:400]
    taken = RationaleClassifier().fit(cats[:20] + dogs[:80], ["cat"] * 20 + ["dog"] * 80, WORDS, pool)
    stated = RationaleClassifier(class_shares={"dog": 0.8, "cat": 0.2})
    stated.fit(cats[:20] + dogs[:20], ["cat"] * 20 + ["dog"] * 20, WORDS, pool)
    for model in (taken, stated):
        assert model.predict_proba(pool)[:, 0].mean() == pytest.approx(0.2, abs=0.05)
        assert model.score(pool, ["cat"] * 80 + ["dog"] * 320) > 0.87


def test_marks_that_only_explain_their_own_text_earn_no_confidence():
    texts, labels = [f"word{i}" for i in range(100)], [0, 1] * 50
    table = pd.DataFrame({"phrase": texts, "label": labels})
    model = RationaleClassifier().fit(texts, labels, table)
    np.testing.assert_allclose(model.predict_proba(["other"]), 0.5, atol=0.02)


def test_a_label_of_weight_zero_is_hidden_with_its_marks():
    labels = Bags.from_labels(FEW[1]).replace(weights=np.arange(20) > 0)
    marks = pd.DataFrame({"phrase": FEW[0][0], "label": FEW[1][0], "text_id": 0})
    hidden, absent = RationaleClassifier().fit(FEW[0], labels, marks), RationaleClassifier().fit(FEW[0], labels)
    np.testing.assert_allclose(hidden.coef_, absent.coef_)


def test_cross_validation_leaves_out_the_marks_of_test_texts():
    texts, labels = pd.Series([f"word{i}" for i in range(40)], index=range(100, 140)), [0, 1] * 20
    marks = pd.DataFrame({"phrase": texts, "label": labels, "text_id": texts.index})
    model = RationaleClassifier(features=TextFeatures(min_df=1, keep=texts.tolist()))
    assert cross_val_score(model, texts, labels, cv=2, params={"rationales": marks}).tolist() == [0.5, 0.5]


def test_unmatched_and_contested_phrases_are_reported():
    words = {"cat": ["kitten", "kitte", "Leash", "!!!"], "dog": ["leash", "puppy kitten"]}
    with pytest.warns(RationaleWarning, match="3 phrases occur in no .*'kitte'.*1 phrases are claimed"):
        model = RationaleClassifier().fit(TRAIN.posts, TRAIN.labels, words)
    assert model.unmatched_phrases_ == ["kitte", "!!!", "puppy kitten"]
    assert model.contested_phrases_ == ["Leash"]


@pytest.mark.parametrize("method", ["auto", "direct", "transitive"])
@pytest.mark.parametrize("origin", [{"text_id": 0}, {"start": 0}])
def test_a_stored_model_predicts_alike_and_quotes_nobody(method, origin, tmp_path):
    texts = [["my zyxsecret kitten"], *FEW[0][1:]]
    marks = pd.DataFrame({"phrase": ["zyxsecret", "zyxsecret", "zyxsecre"], "label": ["cat", "dog", "cat"]} | origin)
    marks = pd.concat([marks, pd.DataFrame({"phrase": ["axolotl"], "label": ["cat"]})])
    model = RationaleClassifier(method).fit(texts, FEW[1], marks, TRAIN.posts[20:100])
    save(model, tmp_path / "model.llp")
    for stored in (load(tmp_path / "model.llp"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(stored.predict_proba(TEST.posts), model.predict_proba(TEST.posts))
        assert b"zyxsecre" not in pickle.dumps([vars(stored)])
        assert "axolotl" in stored.get_feature_names_out()


def test_a_label_read_as_text_names_a_numeric_class():
    model = RationaleClassifier().fit(FEW[0], (FEW[1] == "dog") * 1.0, {"0": WORDS["cat"], "1": WORDS["dog"]})
    assert model.predict(["kitten purring", "puppy leash"]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("shares", "arguments", "message"),
    [
        (None, (TRAIN.posts, None, WORDS), "no labels, so the class shares are unknown"),
        (None, (FEW[0], ["cat"] * 20, {"cat": ["kitten"]}), "labels of one class"),
        (None, (TRAIN.posts,), "nothing to learn"),
        (EVEN, (TRAIN.posts, None, {"cat": ["gatito"]}), "no rationale occurs.*'gatito'"),
        ({"cat": 50, "dog": 50}, FEW, "percentages"),
        ({"cat": 1, "dog": 0}, FEW, "above 0"),
        ({"cats": 0.5, "dogs": 0.5}, FEW, "class_shares names"),
        (None, (*FEW, {"cats": ["kitten"]}), "label 'cats'"),
        (None, (TRAIN.posts, np.arange(1000) // 2), "500 classes"),
        (EVEN, (TRAIN.posts, None, {"cat": ["kitten"], "dog": ["kitten"]}), "cancel out"),
        (None, (TRAIN.posts, FEW[1]), "1,000 texts but y describes 20"),
        (None, (*FEW, {"phrase": ["kitten"], "label": ["cat"], "text_id": ["u7"]}), "No text has the text_id 'u7'"),
        (None, (*FEW, {"phrase": ["gatito"], "label": ["cat"], "text_id": [3]}), "not in the text"),
    ],
)
def test_bad_input_is_refused(shares, arguments, message):
    with pytest.raises(ValueError, match=message):
        RationaleClassifier(class_shares=shares).fit(*arguments)


@pytest.mark.parametrize("columns", [["phrase", "label", "text_id"], ["phrase", "label"]])
def test_validate_finds_no_signal_in_marks_on_random_labels(columns):
    random = np.random.default_rng(0)
    words, labels = np.char.add("w", random.integers(0, 1500, (200, 30)).astype(str)), random.choice(["a", "b"], 200)
    marks = pd.DataFrame({"phrase": words[:, :5].ravel(), "label": labels.repeat(5), "text_id": np.arange(1000) // 5})
    result = validate(RationaleClassifier(), list(map(" ".join, words)), labels, rationales=marks[columns])
    assert result.status == "no signal"
