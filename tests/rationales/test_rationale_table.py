import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from llpfast.rationales import Rationales, filter_posts

MARKS = pd.DataFrame(
    [
        ("My wife", "m", "a", 4),
        ("my  wife!", "m", "b", 2),
        ("beard", "m", "a", 3),
        ("beard", "m", "a", 1),
        ("shopping", "f", "a", 3),
        ("shopping", "f", "c", 3),
        ("Shopping", "m", "b", 1),
        ("me encanta mi nuevo vestido", "f", "c", 4),
    ],
    columns=["phrase", "label", "annotator", "confidence"],
)


def counts(rationales):
    return {(phrase, label): count for phrase, label, count in rationales.frequencies().to_numpy()}


def test_frequencies_pool_the_spellings_of_a_phrase():
    before = MARKS.copy()
    assert counts(Rationales(MARKS)) == {
        ("My wife", "m"): 2,
        ("beard", "m"): 2,
        ("shopping", "f"): 2,
        ("Shopping", "m"): 1,
        ("me encanta mi nuevo vestido", "f"): 1,
    }
    assert Rationales(MARKS).contested() == ["shopping"]
    pd.testing.assert_frame_equal(MARKS, before)


def test_confident_keeps_marks_of_three_and_above():
    confident = Rationales(MARKS).confident()
    assert list(counts(confident).values()) == [2, 1, 1, 1]
    assert confident.contested() == []
    with pytest.raises(ValueError, match="no confidence column"):
        Rationales(MARKS[["phrase", "label"]]).confident()


def test_statistics_count_annotators_and_not_marks():
    statistics = Rationales(MARKS).statistics()
    assert statistics.index.tolist() == [1, 2, 5]
    np.testing.assert_allclose(statistics, [[5, 3, 1 / 3], [2, 1, 1], [1, 1, 0]])
    assert Rationales(MARKS[["phrase", "label"]]).statistics()["overlap"].isna().all()


def test_cut_gives_consecutive_pieces():
    assert counts(Rationales(MARKS[-1:]).cut()) == {("me encanta mi", "f"): 1, ("nuevo vestido", "f"): 1}


def test_a_word_list_counts_each_entry_once():
    assert counts(Rationales.from_words({0: ["Niño", "niño"], 1: {"tía"}})) == {("Niño", 0): 1, ("tía", 1): 1}


def test_spans_are_cut_from_texts_and_from_posts():
    texts = pd.Series(["Adoro el fútbol de mi país", ["hola", "¡qué vestido!"]], index=["u", "v"])
    spans = {"text_id": ["u", "u", "v"], "post": [None, None, 1], "start": [9, 0, 5], "end": [15, 26, 12]}
    rationales = Rationales.from_spans(texts, pd.DataFrame(spans), labels=["m", "f"])
    assert list(counts(rationales)) == [("fútbol", "m"), ("Adoro el fútbol de mi país", "m"), ("vestido", "f")]


@pytest.mark.parametrize(
    ("span", "message"),
    [
        ({"text_id": [2]}, "text_id 2, which no text has"),
        ({"end": [9]}, "has 5 characters"),
        ({"start": [-1]}, "runs from -1"),
        ({"start": [0.5]}, "whole numbers"),
        ({"text_id": [1]}, "column named post"),
    ],
)
def test_bad_spans_are_refused(span, message):
    with pytest.raises(ValueError, match=message):
        Rationales.from_spans(["hello", ["a", "b"]], {"text_id": [0], "start": [0], "end": [2]} | span, [0, 1])


@pytest.mark.parametrize(
    ("table", "error", "message"),
    [
        ({"word": ["a"], "label": [0]}, ValueError, "columns"),
        ({"phrase": ["a", None], "label": [0, 1]}, ValueError, "no phrase in row 1"),
        ({"phrase": ["a"], "label": [np.nan]}, ValueError, "no label in row 0"),
        ({"phrase": [7], "label": [0]}, TypeError, "one string, got 7"),
        ({"phrase": ["a"], "label": [0], "count": [-1]}, ValueError, "'a' has -1"),
        ({"phrase": ["a"], "label": [0], "count": [np.inf]}, ValueError, "has inf"),
        ({"phrase": ["a", "b"], "label": [0, "0"]}, ValueError, "mix text"),
        (["a", "b"], TypeError, "not a list"),
    ],
)
def test_bad_tables_are_refused(table, error, message):
    with pytest.raises(error, match=message):
        Rationales(table)


def test_a_string_is_no_word_list():
    with pytest.raises(TypeError, match="list of words"):
        Rationales.from_words({"m": "beard"})


@pytest.mark.parametrize("container", [list, iter, pd.Series, pa.array, lambda rows: pd.DataFrame({"posts": rows})])
def test_the_filter_matches_whole_tokens_within_a_post(container):
    users = [["My WIFE!", "my wifely duty", "a beard"], [], ["bearded", "oh my", "wife"], None, ["el niño", "el nino"]]
    kept = filter_posts(container(users), {"m": ["my wife", "beard"], "f": ["NIÑO"]})
    assert kept == [["My WIFE!", "a beard"], [], [], [], ["el niño"]]


def test_a_text_is_one_post():
    assert filter_posts(["a beard", "none"], {"m": ["beard"]}) == [["a beard"], []]
