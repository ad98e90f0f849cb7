import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from llpfast.text import TextFeatures

TEXTS = ["año b", None, "", "b c b"]
POSTS = [["año", "b"], None, [], ["b c", None, "b"]]


@pytest.mark.parametrize(
    "rows",
    [
        TEXTS,
        tuple(TEXTS),
        iter(TEXTS),
        POSTS,
        ["año b", np.nan, pd.NA, ("b", "c b")],
        [pd.Series(["año", "b"]), [], [np.nan], np.array(["b c", "b"])],
        np.array(TEXTS, dtype=object),
        np.array([text or "" for text in TEXTS]),
        np.array(TEXTS, dtype=object)[:, None],
        pd.Series(TEXTS, index=["columns", "to_arrow", "b", "a"]),
        *(pd.Series(TEXTS, dtype=kind) for kind in (object, "category", "string[python]", "string[pyarrow]")),
        pd.Series(POSTS),
        pd.Series(POSTS, dtype=pd.ArrowDtype(pa.list_(pa.string()))),
        pd.DataFrame({"only": TEXTS}),
        pa.table({"only": POSTS}),
        pa.array(["x", *TEXTS, "y"], pa.large_string())[1:-1],
        pa.array([["x"], *POSTS, ["y"]], pa.large_list(pa.large_string()))[1:-1],
        pa.array(TEXTS).dictionary_encode(),
        pa.array(TEXTS, pa.string_view()),
        pa.chunked_array([TEXTS[:1], [], TEXTS[1:]], pa.string()),
        pa.chunked_array([POSTS[:2], POSTS[2:]]),
        pa.ListArray.from_arrays(
            [0, 1, 2, 2, 3], ["año b", "hidden", "b c b"], mask=pa.array([False, True, False, False])
        ),
    ],
    ids=lambda rows: type(rows).__name__,
)
def test_every_container_gives_the_same_matrix(rows):
    features = TextFeatures(min_df=1, weighting="count")
    assert features.fit_transform(rows).toarray().tolist() == [[1, 1, 0], [0, 0, 0], [0, 0, 0], [0, 2, 1]]
    assert features.terms_ == ["año", "b", "c"]


@pytest.mark.parametrize(
    "rows",
    [[], [None], [[]], [""], pd.Series([np.nan]), pa.nulls(2), pa.chunked_array([], pa.list_(pa.string()))],
)
def test_rows_without_text(rows, n_threads):
    X = TextFeatures().fit(["a", "a"]).transform(rows)
    assert (X.shape, X.nnz) == ((len(rows), 1), 0)
    with pytest.raises(ValueError, match="No term is used by at least 2"):
        TextFeatures().fit(rows)


@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        ("a text", TypeError, "Put it in a list"),
        (None, TypeError, "got a NoneType"),
        ({"ana": "a text"}, TypeError, "got a dict"),
        ({"a", "b"}, TypeError, "got a set"),
        (sparse.eye_array(2), TypeError, "column of texts"),
        (np.ones((2, 2)), TypeError, "Row 0 holds 1.0"),
        (pa.array([1, 2]), TypeError, "Row 0 holds 1"),
        (["a", b"b"], TypeError, "Row 1 .* Decode it"),
        (["a", [["b"]]], TypeError, "Row 1"),
        (pd.DataFrame({"user": ["a"], "text": ["b"]}), ValueError, "text_column"),
    ],
)
def test_what_is_not_text(rows, error, message):
    with pytest.raises(error, match=message):
        TextFeatures().fit(rows)


@pytest.mark.parametrize("letter", "aé")
@pytest.mark.parametrize("container", [list, pa.array])
def test_overlong_post(letter, container, monkeypatch):
    monkeypatch.setattr("llpfast.text.posts.MAX_POST_LENGTH", 100)
    with pytest.raises(ValueError, match=r"Row 2 has a text of length .* limit is 100"):
        TextFeatures().fit(container([["a", "b"], [], [letter * 101]]))


@pytest.mark.parametrize(
    "follows",
    [
        [["@NYTimes", 12], ["nytimes"], None],
        ["@NYTimes, 12", "nytimes", ""],
        ["['NYTimes', '12']", "nytimes;", None],
    ],
)
def test_followed_accounts(follows):
    frame = pd.DataFrame({"text": ["@nytimes", None, "hi"], "follows": follows})
    features = TextFeatures((1, 2), 1, weighting="binary", follows_column="follows")
    assert features.fit_transform(frame).toarray().tolist() == [[1, 1, 1, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    assert features.terms_ == ["@nytimes", "follows:@12", "follows:@nytimes", "hi"]


@pytest.mark.parametrize("entry", ["@NYTimes", "nytimes", "follows:@nytimes"])
def test_masked_account(entry):
    frame = pd.DataFrame({"follows": ["nytimes bbc"] * 2})
    assert TextFeatures(follows_column="follows", mask=[entry]).fit(frame).terms_ == ["follows:@bbc"]


def test_columns_are_named():
    frame = pa.table({"user": ["u", "u"], "text": ["a b", "a b"], "follows": [[7, 8], [7, 8]]})
    features = TextFeatures((2, 2), text_column="text", follows_column="follows").fit(frame)
    assert features.terms_ == ["follows:@7", "follows:@8", "a b"]
    with pytest.raises(ValueError, match="one column named 'follows'"):
        features.transform(frame.drop_columns("follows"))
    with pytest.raises(TypeError, match="needs a data frame"):
        features.transform(["a b"])
