import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression

from llpfast import RationaleClassifier, TextFeatures
from llpfast.datasets import simulate_population

pytestmark = pytest.mark.filterwarnings("ignore::llpfast.rationales.RationaleWarning")

USERS = [
    ["mi barba crece", "hoy llueve"],
    ["veo fútbol hoy", "mi barba"],
    ["fútbol fútbol", "hace sol"],
    ["mi vestido nuevo", "hoy llueve"],
    ["hace sol", "uñas y vestido"],
    ["mis uñas hoy"],
]
LABELS = ["h"] * 3 + ["m"] * 3
WORDS = {"h": ["barba"], "m": ["vestido", "uñas"]}
POOL = ["barba y cerveza", "cerveza y fútbol", "vestido y bolso", "bolso nuevo"]
FIXED = {"features": TextFeatures((1, 1), 1), "scheme": "I", "xi": 2, "C": 3}
JOINED = [" ".join(posts) for posts in USERS]
COPIES = ["barba", "vestido", "uñas"] * 2, ["h", "m", "m"] * 2
FILTERED = ["mi barba crece", "mi barba", "", "mi vestido nuevo", "uñas y vestido", "mis uñas hoy"]


def by_hand(texts, labels):
    """Probabilities from scikit-learn alone."""
    counter = CountVectorizer(token_pattern=r"\w+").fit(JOINED + POOL)
    weigher = TfidfTransformer().fit(counter.transform(JOINED + POOL))
    X, X_test = (weigher.transform(counter.transform(rows).sqrt()) for rows in (texts, POOL + JOINED))
    return LogisticRegression(C=3, solver="liblinear").fit(X, labels).predict_proba(X_test)


@pytest.mark.parametrize(
    ("train_on", "texts", "labels"),
    [
        ("T", JOINED, LABELS),
        ("R", *COPIES),
        ("T+R", JOINED + COPIES[0], LABELS + COPIES[1]),
        ("T'+R", FILTERED + COPIES[0], LABELS + COPIES[1]),
    ],
)
def test_the_direct_model_is_liblinear_on_literal_text(train_on, texts, labels):
    model = RationaleClassifier("direct", train_on=train_on, **FIXED).fit(USERS, LABELS, WORDS, POOL)
    np.testing.assert_allclose(model.predict_proba(POOL + USERS), by_hand(texts, labels), atol=1e-3)


def test_the_transitive_model_mixes_probabilities():
    texts, labels = JOINED + COPIES[0], LABELS + COPIES[1]
    expected = 0.3 * by_hand(texts, labels) + 0.7 * by_hand(JOINED + POOL, [*LABELS, "h", "h", "m", "m"])
    model = RationaleClassifier("transitive", mix=0.3, **FIXED).fit(USERS, LABELS, WORDS, POOL)
    np.testing.assert_allclose(model.predict_proba(POOL + USERS), expected, atol=1e-3)
    assert model.predict(["cerveza", "bolso"]).tolist() == ["h", "m"]


@pytest.mark.parametrize("scheme", ["I", "II", "III"])
def test_tuning_with_three_classes_picks_the_best_trial(scheme):
    people = simulate_population(400, n_classes=3)
    words = {"cat": ["kitten", "purring"], "dog": ["puppy", "leash"]}
    model = RationaleClassifier("transitive", scheme=scheme, xi=[0.1, 1], C=[1, 30])
    model.fit(people.posts[:100], people.labels[:100], words, people.posts[100:250])
    assert len(model.tuning_) == 2 + 1 + 5
    chosen = [trial for trial in model.tuning_ if model.best_params_.items() <= trial.items()]
    assert chosen[0]["accuracy"] == max(trial["accuracy"] for trial in model.tuning_)
    assert model.score(people.posts[250:], people.labels[250:]) > 0.6
    np.testing.assert_allclose(model.predict_proba(people.posts).sum(axis=1), 1)


@pytest.mark.parametrize("columns", [["phrase", "label"], ["phrase", "label", "text_id"]])
@pytest.mark.parametrize("train_on", ["R", "T+R", "T'+R"])
def test_marks_of_development_texts_do_not_reach_the_tuning(columns, train_on):
    # Each text is one word of its own, so only its own mark can give its class away.
    texts, labels = [f"word{i}" for i in range(40)], [0, 1] * 20
    table = pd.DataFrame({"phrase": texts, "label": labels, "text_id": range(40)})[columns]
    model = RationaleClassifier("direct", train_on=train_on, **FIXED | {"xi": [1, 50]})
    assert {trial["accuracy"] for trial in model.fit(texts, labels, table).tuning_} == {0.5}
    assert model.score(texts, labels) == 1
    outside = {0: texts[::2], 1: texts[1::2]}
    assert {trial["accuracy"] for trial in model.fit(texts, labels, outside).tuning_} == {1}


def test_rationales_alone_need_no_text():
    model = RationaleClassifier("direct", train_on="R", scheme="I").fit(None, rationales=WORDS)
    assert model.predict(["mi barba", "mis uñas"]).tolist() == ["h", "m"]


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"method": "transitive"}, (USERS, LABELS, WORDS), "unlabeled="),
        ({"method": "direct", "train_on": "R", "scheme": "I"}, (USERS, LABELS, {"h": ["barba"]}), r"class \['m'\]"),
        ({"method": "direct", "xi": [1, 2], "dev_size": 0}, (USERS, LABELS, WORDS), "no development split"),
        ({"method": "direct", "xi": -1}, (USERS, LABELS, WORDS), "xi must be"),
        ({"method": "direct", "class_shares": {"h": 0.5, "m": 0.5}}, (USERS, LABELS), "class_shares has no effect"),
        ({"scheme": "II"}, (USERS, LABELS, WORDS), "scheme has no effect"),
        ({"method": "paper"}, (USERS, LABELS), "method must be"),
    ],
)
def test_bad_settings_are_refused(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        RationaleClassifier(**options).fit(*arguments)
