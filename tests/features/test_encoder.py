import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from llpfast import AutoFeatures, load, save
from llpfast.text.word_lists import masked_posts

NAME = "sentence-transformers/all-MiniLM-L6-v2"
ROWS = ["my cat naps", "my dog barks", ["a cat purrs", " ", "a dog digs"], "rain in Ohio today", "shares fell", None]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    pytest.importorskip("sentence_transformers")
    return AutoFeatures(NAME, ["ohio"], cache=tmp_path_factory.mktemp("work") / "cache").fit(ROWS)


def embedded(features, rows):
    return features.transform(rows)[:, features.groups[-1].start :].toarray()


def test_posts_are_masked_pooled_centred_and_scaled(fitted):
    posts = fitted._encoder.model().encode(
        ["my cat naps", "my dog barks", "a cat purrs", "a dog digs", "rain in today", "shares fell"]
    )
    people = np.vstack([posts[:2], posts[2:4].mean(axis=0), posts[4:]])
    people -= people.mean(axis=0)
    assert fitted.groups[-1].name == "embedding"
    assert_allclose(embedded(fitted, ROWS)[:5], people / np.sqrt(np.square(people).sum(axis=1).mean()), atol=1e-3)
    assert fitted.transform([None, "", "ohio"]).nnz == 0


def test_no_text_is_embedded_twice_in_clones_or_later_runs(fitted, monkeypatch, tmp_path):
    monkeypatch.delattr(type(fitted._encoder.model()), "encode")
    expected = embedded(fitted, ROWS)
    assert (embedded(clone(fitted).fit(ROWS), ROWS) == expected).all()
    save(fitted, tmp_path / "model.llp")
    assert str(fitted.cache).encode() not in (tmp_path / "model.llp").read_bytes()
    assert (embedded(load(tmp_path / "model.llp").set_params(cache=fitted.cache), ROWS) == expected).all()
    assert [path.stat().st_mode & 0o077 for path in (fitted.cache, *fitted.cache.iterdir())] == [0, 0]


def test_a_loaded_model_downloads_nothing_and_refuses_other_weights(fitted, monkeypatch, tmp_path):
    save(fitted, tmp_path / "model.llp")
    loaded = load(tmp_path / "model.llp")
    loaded.fingerprint_ = "0" * 64
    with pytest.raises(ValueError, match=r"weights of .* are not those"):
        loaded.transform(["a cat"])
    calls = []

    def absent(name, **options):
        calls.append(options)
        raise OSError("not cached")

    monkeypatch.setattr("sentence_transformers.SentenceTransformer", absent)
    loaded = load(tmp_path / "model.llp")
    assert not calls
    with pytest.raises(ValueError, match="downloads nothing"):
        loaded.transform(["a cat"])
    assert calls == [{"trust_remote_code": False, "local_files_only": True}]


def test_masked_posts_keep_the_rest_as_written():
    posts, starts = masked_posts([["Hi, New\nYork is BIG!", "a new day"], None, "我爱东京的雨"], ["new york", "东京"])
    assert posts.to_pylist() == ["Hi, is BIG!", "a new day", "我 爱 的 雨"]
    assert starts.tolist() == [0, 2, 2, 3]
