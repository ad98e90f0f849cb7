import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB

from llpfast import TextFeatures
from llpfast.rationales import augment

TEXTS = ["poker night", "my beard", "beer and gambling", "a match", "my nails", "nails and dress", "a new dress"]
LABELS = ["m"] * 4 + ["f"] * 3
TABLE = pd.DataFrame({"phrase": ["gambling", "new dress", "unknown"], "label": ["m", "f", "f"], "count": [3, 2, 1]})
VECTORIZER = CountVectorizer().fit(TEXTS)
X = VECTORIZER.transform(TEXTS)
COPIES = {
    "I": (["gambling"] * 15 + ["new dress"] * 10, ["m"] * 15 + ["f"] * 10),
    "II": (["gambling gambling gambling"] * 5 + ["new dress new dress"] * 5, ["m"] * 5 + ["f"] * 5),
}


def added(scheme, xi, table=TABLE, seed=0):
    return (augment(X, LABELS, table, VECTORIZER, scheme, xi, seed)[0] - X).toarray()


@pytest.mark.parametrize("scheme", COPIES)
@pytest.mark.parametrize("classifier", [LogisticRegression(solver="liblinear", tol=1e-10), MultinomialNB()])
def test_weights_give_the_model_of_literal_copies(scheme, classifier):
    texts, labels = COPIES[scheme]
    expected = classifier.fit(VECTORIZER.transform(TEXTS + texts), LABELS + labels).predict_proba(X)
    classifier.fit(*augment(X, LABELS, TABLE, VECTORIZER, scheme, xi=5))
    np.testing.assert_allclose(classifier.predict_proba(X), expected, atol=1e-7)


@pytest.mark.parametrize("xi", [5, 0.25])
def test_scheme_three_edits_f_users_of_the_class(xi):
    change = added("III", xi)
    gambling, dress = (change[:, VECTORIZER.vocabulary_[word]] for word in ("gambling", "dress"))
    assert sorted(gambling[:4]) == [0, xi, xi, xi]
    assert sorted(dress[4:]) == [0, xi, xi]
    assert change.sum() == xi * (3 + 2 * 2)


def test_scheme_three_draws_every_user_and_goes_round_a_small_class():
    column = VECTORIZER.vocabulary_["gambling"]
    assert {added("III", 1, seed=seed)[:4, column].argmin() for seed in range(20)} == {0, 1, 2, 3}
    assert sorted(added("III", 1, TABLE.assign(count=10))[:4, column]) == [2, 2, 3, 3]


@pytest.mark.parametrize("scheme", ["I", "II", "III"])
def test_size_does_not_depend_on_xi(scheme):
    features = TextFeatures(weighting="count", min_df=1).fit(TEXTS)
    small, large = (augment(features.transform(TEXTS), LABELS, TABLE, features, scheme, xi)[0] for xi in (1, 1e6))
    assert (small.shape, small.nnz) == (large.shape, large.nnz)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scheme": "IV"}, "scheme must be"),
        ({"xi": 0}, "xi must be"),
        ({"xi": np.nan}, "xi must be"),
        ({"y": LABELS[1:]}, "7 rows but y has 6"),
        ({"X": X[:, 1:]}, "Pass the one that made X"),
        ({"rationales": {"male": ["beard"]}}, "label 'male'"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        augment(**{"X": X, "y": LABELS, "rationales": TABLE, "vectorizer": VECTORIZER} | change)
