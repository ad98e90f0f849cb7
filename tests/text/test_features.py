import pickle
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.decomposition import TruncatedSVD
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from llpfast.text import TermCounts, TextFeatures
from tests.text.twin import twin_terms


@pytest.mark.parametrize(
    ("weighting", "ngram_range", "min_df"),
    [("tfidf", (1, 2), 2), ("binary", (1, 1), 1), ("count", (1, 4), 2), ("tfidf", (2, 3), 0.01)],
)
def test_against_scikit_learn(users, weighting, ngram_range, min_df, n_threads):
    train, test = users[:300], users[300:]
    tfidf = weighting == "tfidf"
    reference = TfidfVectorizer(
        analyzer=lambda posts: twin_terms(posts, *ngram_range),
        min_df=min_df,
        binary=weighting != "count",
        use_idf=tfidf,
        norm="l2" if tfidf else None,
    ).fit(train)
    features = TextFeatures(ngram_range, min_df, weighting=weighting)
    matrices = features.fit_transform(train), features.transform(test)
    assert features.terms_ == sorted(reference.vocabulary_, key=lambda term: (term.count(" "), term))
    columns = [reference.vocabulary_[term] for term in features.get_feature_names_out()]
    for X, rows in zip(matrices, (train, test), strict=True):
        expected = reference.transform(rows)[:, columns].sorted_indices()
        assert X.dtype == np.float32
        np.testing.assert_array_equal(X.indptr, expected.indptr)
        np.testing.assert_array_equal(X.indices, expected.indices)
        np.testing.assert_allclose(X.data, expected.data, rtol=1e-6)
    np.testing.assert_array_equal(features.document_counts_, (matrices[0] > 0).sum(axis=0))


def test_defaults():
    rows = [["a b", "c"], "a b c", "secret secret"]
    assert TextFeatures().fit(rows).terms_ == ["a", "b", "c", "a b"]
    assert TextFeatures(weighting="binary").fit(rows).terms_ == ["a", "b", "c"]
    assert TextFeatures().fit(["a"] * 4 + ["b"] * 5 + [""] * 100_000).terms_ == ["b"]


def test_max_features_keeps_the_most_used_terms():
    assert TextFeatures(max_features=3).fit(["z y", "z y", "z b a", "a b z"]).terms_ == ["a", "b", "z"]


def test_mask_leaves_no_trace():
    features = TextFeatures(mask={"Pelosi", "new york"})
    features.fit(["ask Pelosi's aide", "new York is new", "#pelosi @Pelosi"] * 2)
    assert features.terms_ == ["aide", "ask", "is", "new", "s", "is new", "s aide"]
    assert features.transform(["new york"]).nnz == 0


def test_keep_overrides_the_other_settings():
    features = TextFeatures(max_features=4, keep=["Unseen", "a b c", "B", "b", "!"])
    X = features.fit_transform(["a b c", "a b", "a"])
    assert features.terms_ == ["a", "b", "unseen", "a b c"]
    assert features.document_counts_.tolist() == (X > 0).sum(axis=0).tolist() == [3, 2, 0, 1]


def test_phrases_to_columns():
    features = TextFeatures().fit(["a b c"] * 2)
    assert features.terms_ == ["a", "b", "c", "a b", "b c"]
    assert features.find_terms([None, "B, c", "a b c", "x a", "", "a"]).tolist() == [-1, 4, -1, -1, -1, 0]
    assert features.phrase_columns(["A b x", "x"]).toarray().tolist() == [[1, 1, 0, 1, 0], [0] * 5]


@pytest.mark.parametrize(
    "settings",
    [{}, {"ngram_range": (2, 3), "mask": ["w1"]}, {"max_features": 90, "keep": ["the a the the", "unseen"]}],
)
def test_fit_from_chunks_equals_fit(users, settings):
    whole, chunked = TextFeatures(**settings).fit(users), TextFeatures(**settings)
    parts = [chunked.count_terms(users[start : start + 30]) for start in range(0, len(users) + 30, 30)]
    counts = TermCounts.merge([TermCounts.merge(parts[5:]), pickle.loads(pickle.dumps(TermCounts.merge(parts[:5])))])
    chunked.fit_counts(counts)
    assert counts.max_error == 0
    assert chunked.terms_ == whole.terms_
    assert (chunked.transform(users) != whole.transform(users)).nnz == 0


def test_bounded_merge_keeps_its_promise(users):
    parts = (TextFeatures().count_terms(users[start : start + 20]) for start in range(0, len(users), 20))
    merged = TermCounts.merge(parts, max_terms=300)
    counted = dict(zip(*merged.table.to_pydict().values(), strict=True))
    truth = Counter(term for posts in users for term in set(twin_terms(posts, 1, 2)))
    assert len(counted) == 300
    assert 0 < merged.max_error < 30
    assert all(0 <= count - counted.get(term, 0) <= merged.max_error for term, count in truth.items())


def test_pickle_clone_and_refit(users):
    features = TextFeatures(mask=["the"])
    X = features.fit_transform(users)
    for other in (pickle.loads(pickle.dumps(features)), clone(features).fit(["x", "x"]).fit(users)):
        assert (other.transform(users) != X).nnz == 0
    with pytest.raises(NotFittedError):
        clone(features).transform(users)


def test_one_transformer_serves_several_threads(users):
    features = TextFeatures().fit(users)
    expected = features.transform(users)
    with ThreadPoolExecutor(4) as pool:
        assert all((expected != X).nnz == 0 for X in pool.map(features.transform, [users] * 16))


def test_follows_in_a_pipeline():
    frame = pd.DataFrame({"text": ["same words"] * 4, "follows": [["left"], ["right"]] * 2})
    model = make_pipeline(TextFeatures(follows_column="follows"), LogisticRegression()).fit(frame, [0, 1] * 2)
    assert model.predict(frame[::-1]).tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize(
    "damage",
    [
        {"terms_": ["a", 1]},
        {"terms_": []},
        {"terms_": "ab"},
        {"terms_": None},
        {"n_documents_": -1},
        {"document_counts_": np.array([2])},
    ],
)
def test_damaged_state_is_refused(damage):
    features = pickle.loads(pickle.dumps(TextFeatures((1, 1)).fit(["a b"] * 2)))
    vars(features).update(damage)
    with pytest.raises(ValueError, match="Fit it again"):
        features.transform(["a"])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("ngram_range", value) for value in (2, (2, 1), (0, 1), (1, 11), "12")),
        *(("min_df", value) for value in (0, 2.5, np.nan, None)),
        ("max_features", 0),
        ("weighting", "tf-idf"),
        ("mask", "ohio"),
        ("keep", iter(["ohio"])),
        ("n_threads", 0),
    ],
)
def test_bad_settings_are_named(name, value):
    with pytest.raises((ValueError, TypeError), match=f"{name} must be"):
        TextFeatures(**{name: value}).fit(["a", "a"])


def test_set_output_reaches_the_later_steps_of_a_pipeline():
    texts = ["red fish", "red bird", "blue fish", "blue bird"]
    model = make_pipeline(TextFeatures(), TruncatedSVD(2)).set_output(transform="pandas")
    assert list(model.fit_transform(texts).columns) == ["truncatedsvd0", "truncatedsvd1"]
    assert model[0].transform(texts).format == "csr"
