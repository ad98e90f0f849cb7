import datetime
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import llpfast
from llpfast import Bags, LabelRegularization, TextFeatures, estimate_share, load, paper_model, save, validate
from llpfast.datasets import simulate_population
from llpfast.io.model_file import FORMAT_VERSION, read_metadata

PEOPLE = {k: simulate_population(n_people=300, n_regions=16, posts_per_person=4, n_classes=k) for k in (2, 3)}
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)), columns=list("abcd"))
HIGH = (TABLE["a"] > 0).to_numpy(int)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.llp"


def assert_round_trip(model, X, path):
    save(model, path)
    loaded = load(path)
    with warnings.catch_warnings(action="error"):
        for method in ("predict", "predict_proba", "decision_function"):
            np.testing.assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X), strict=True)
    return loaded


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", ["LLPClassifier", "ova", "LR", "LRBFC", "RidgeC", "RANSAC"])
def test_text_pipelines(name, n_classes, path):
    people = PEOPLE[n_classes]
    if name == "LLPClassifier":
        classifier = llpfast.LLPClassifier()
    elif name == "ova":
        classifier = LabelRegularization(multi_class="ova", random_state=np.random.RandomState(0))
    else:
        classifier = paper_model(name)
    model = make_pipeline(TextFeatures(), classifier).fit(people.posts, people.bags)
    loaded = assert_round_trip(model, people.posts, path)
    assert str(estimate_share(loaded, people.posts)) == str(estimate_share(model, people.posts))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", ["auto", "direct", "transitive"])
def test_rationale_classifier(method, path):
    people = PEOPLE[2]
    model = llpfast.RationaleClassifier(method)
    model.fit(people.posts[:40], people.labels[:40], {"cat": ["kitten"], "dog": ["puppy"]}, people.posts[40:])
    assert_round_trip(model, people.posts, path)


def test_nested_pipeline_with_columns(path):
    people = PEOPLE[2]
    frame = pd.DataFrame({"posts": people.posts, "follows": [[f"a{i % 7}"] for i in range(300)]})
    features = TextFeatures(weighting="count", text_column="posts", follows_column="follows", mask={"kitten"})
    model = make_pipeline(
        make_pipeline(features, TfidfTransformer(), "passthrough"),
        make_pipeline(TruncatedSVD(5), LabelRegularization()),
    )
    assert_round_trip(model.fit(frame, people.bags), frame, path)


def test_a_loaded_model_can_be_fitted_further(path):
    people = PEOPLE[2]
    classifier = LabelRegularization(bag_bias=True, n_factors=1, warm_start=True, max_iter=3)
    save(make_pipeline(TextFeatures(), classifier).fit(people.posts, people.bags), path)
    assert load(path).fit(people.posts, people.bags)[-1].loss_ < classifier.loss_


def test_text_features_alone(path):
    features = TextFeatures().fit(["año ☃ 東京", "año ☃ 東京 x"])
    save(features, path)
    assert load(path).terms_ == features.terms_


@pytest.mark.parametrize("name", ["Standard", "MinMax", "MaxAbs", "Robust", "Normalizer", "Binarizer", "PCA"])
def test_scalers_and_feature_names(name, path):
    step = (
        PCA(2) if name == "PCA" else (getattr(preprocessing, name, None) or getattr(preprocessing, f"{name}Scaler"))()
    )
    loaded = assert_round_trip(make_pipeline(step, LabelRegularization()).fit(TABLE, HIGH), TABLE, path)
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(TABLE[list("dcba")])


@pytest.mark.parametrize(
    "classes",
    [
        [False, True],
        np.array([3, 7], np.uint8),
        [1.0, 2.0],
        ["é", "東"],
        np.array(["a", "b"], object),
        [b"a", b"b"],
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
        [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
        pd.IntervalIndex.from_breaks([0, 25, 99]),
    ],
)
def test_class_labels_keep_their_type(classes, path):
    bags = Bags(np.eye(60), HIGH, classes=classes)
    assert_round_trip(LabelRegularization().fit(TABLE, bags), TABLE, path)


def test_metadata_calibration_and_same_bytes(path):
    people = PEOPLE[2]
    model = validate(make_pipeline(TextFeatures(), LabelRegularization()), people.posts, people.bags).model
    save(model, path, {"user": "id", "columns": ["text"]})
    first = path.read_bytes()
    assert read_metadata(path) == {"user": "id", "columns": ["text"]}
    assert estimate_share(load(path), people.posts).to_dict() == estimate_share(model, people.posts).to_dict()
    save(load(path), path, read_metadata(path))
    assert path.read_bytes() == first


@pytest.mark.parametrize("name", ["LLPClassifier", "LRBFC", "RANSAC"])
def test_nothing_about_one_person_or_bag_is_saved(name, path):
    people = PEOPLE[2]
    posts = [[*people.posts[0], "zzsecret", "zzsecret again"], *people.posts[1:]]
    bags = Bags.concat([people.bags, Bags.from_labels(np.where(np.arange(300) < 21, people.labels, None))])
    classifier = llpfast.LLPClassifier() if name == "LLPClassifier" else paper_model(name)
    save(make_pipeline(TextFeatures(), classifier).fit(posts, bags), path)
    assert b"zzsecret" not in path.read_bytes()
    with np.load(path) as archive:
        lengths = {length for name in archive if name.isdigit() for length in archive[name].shape}
    assert not lengths & {300, bags.n_bags}


def test_terms_of_one_row_need_min_df_1_and_get_a_warning(path):
    texts = ["good one", "bad two", "good", "bad"]
    model = make_pipeline(TextFeatures((1, 1), min_df=1), LabelRegularization()).fit(texts, [1, 0, 1, 0])
    with pytest.warns(UserWarning, match="2 terms that only one"):
        assert_round_trip(model, texts, path)


def test_what_cannot_be_saved_is_refused_before_writing(path):
    foreign = make_pipeline(CountVectorizer(), LabelRegularization()).fit(["aa", "bb"], [0, 1])
    with pytest.raises(TypeError, match="CountVectorizer"):
        save(foreign, path)
    subclass = type("LabelRegularization", (LabelRegularization,), {})
    with pytest.raises(TypeError, match="cannot hold"):
        save(subclass().fit(TABLE, HIGH), path)
    with pytest.raises(NotFittedError):
        save(LabelRegularization(), path)
    with pytest.raises(TypeError, match="estimator first"):
        save(path, foreign)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_version_still_loads(version):
    path = Path(__file__).with_name(f"version{version}.llp")
    recorded = json.loads(path.with_suffix(".json").read_text())
    model = load(path)
    np.testing.assert_allclose(model.predict_proba(recorded["texts"]), recorded["probabilities"], rtol=1e-5)
    assert list(model.predict(["kitten purring catnip", "puppy barking leash"])) == ["cat", "dog"]
    assert "held-out bags" in estimate_share(model, recorded["texts"]).assumes


def test_terms_to_keep_may_be_an_array(tmp_path):
    save(TextFeatures(keep=np.array(["gatito", "perrito"])).fit(["a cat", "a dog"]), tmp_path / "model.llp")
    assert "gatito" in load(tmp_path / "model.llp").terms_


def test_a_multi_class_liblinear_step_stays_one_against_the_rest(path):
    X, y = np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % 3
    reference = OneVsRestClassifier(LogisticRegression(solver="liblinear")).fit(X + 2 * np.eye(3)[y], y)
    old = LogisticRegression(solver="liblinear")  # as scikit-learn fitted it before 1.8
    old.classes_, old.n_features_in_ = reference.classes_, 3
    old.coef_ = np.vstack([one.coef_ for one in reference.estimators_])
    old.intercept_ = np.hstack([one.intercept_ for one in reference.estimators_])
    save(old, path)
    save(load(path), path)
    np.testing.assert_allclose(load(path).predict_proba(X), reference.predict_proba(X))
