import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from llpfast import AutoFeatures, LabelRegularization, TextFeatures
from llpfast.features import text
from llpfast.text import tokenize

ROWS = ["Walking home!", ["walked home?", "the año"], "walking, walked", "añoranza talked", "talked: añoranza año!"] * 5


def used(features, rows, group):
    _, start, stop = next(own for own in features.groups if own.name == group)
    X, names = features.transform(rows)[:, start:stop], features.get_feature_names_out()[start:stop]
    return [set(names[X[[row]].indices]) for row in range(len(rows))]


def test_groups_are_contiguous_with_unit_rows_and_the_words_are_text_features():
    features = AutoFeatures()
    X = features.fit_transform(ROWS)
    assert X.groups == features.groups == X[:3].groups
    assert [group.name for group in X.groups] == ["words", "characters", "punctuation"]
    assert [0, *(group.stop for group in X.groups)] == [*(group.start for group in X.groups), X.shape[1]]
    assert X.dtype == np.float32
    for _, start, stop in X.groups:
        assert set(np.round(X[:, start:stop].power(2).sum(axis=1), 5)) <= {0, 1}
    assert (X[:, : X.groups[0].stop] != TextFeatures().fit_transform(ROWS)).nnz == 0
    assert (features.transform(ROWS) != X).nnz == 0


def test_characters_are_the_ngrams_that_two_words_share():
    features = AutoFeatures().fit(ROWS)

    def ngrams(word):
        return {f"[{f'<{word}>'[i : i + 4]}]" for i in range(len(word) - 1)}

    words = [term for term in features.words.terms_ if " " not in term]
    shared = {ngram for a in words for b in words if a != b for ngram in ngrams(a) & ngrams(b)}
    rows = ["stalked AÑOS", "walking talked", "home"]
    assert used(features, rows, "characters") == [set().union(*map(ngrams, tokenize(row))) & shared for row in rows]


def test_common_words_lose_their_characters_first(monkeypatch):
    monkeypatch.setattr(text, "NGRAM_ENTRIES", 50)
    features = AutoFeatures().fit(["walking"] * 30 + ["walked"] * 4)
    assert used(features, ["walking", "walked"], "characters") == [set(), {"[<wal]", "[walk]"}]


def test_punctuation_in_any_script_but_not_in_links():
    features = AutoFeatures().fit(["yes!! :)", "NO?", "a, b", "好。"] * 5)
    assert used(features, ["好！", "see http://a.b/c?d", "WHY؟ :)"], "punctuation") == [
        {"!"},
        set(),
        {"?", ":", ")", ":)", "(a capital)", "(two capitals)"},
    ]


def test_rows_with_nothing_known_are_empty_and_masks_hide_characters():
    features = AutoFeatures(mask=["stalked"]).fit(ROWS)
    assert features.transform(["", None, [], "qqqq zzzz", "stalked"]).nnz == 0
    assert features.transform([]).shape == (0, features.groups[-1].stop)


def test_scripts_without_spaces():
    rows = [f"{who}很喜欢{pet}。" for who in "我你他她" for pet in ("小猫", "小狗")]
    model = make_pipeline(AutoFeatures(), LabelRegularization()).fit([*rows, "小猫", "小狗"], ["cat", "dog"] * 5)
    assert model.predict(["这是小猫", "那是小狗"]).tolist() == ["cat", "dog"]


def test_a_words_weight_and_contribution_include_its_characters():
    features = AutoFeatures(keep=["never seen"]).fit(ROWS)
    assert features.words.find_terms(["never seen"]) >= 0
    coef = (features.get_feature_names_out() == "[alke]").astype(float)
    names, weights, spreads = features.readable(coef[None])
    assert set(names[weights[0] * spreads > 0]) == {"walked", "talked"}
    names, parts = features.contributions(["stalked walked home"], coef)
    score = (features.transform(["stalked walked home"]) @ coef)[0]
    found = {name: part for name, part in zip(names, parts.toarray()[0], strict=True) if part}
    assert found == pytest.approx({"stalked": score / 2, "walked": score / 2})


@pytest.mark.parametrize(
    ("rows", "message"), [("one text", "single text"), ([], "no rows"), (["a", "b"], "No term"), (["a", 3], "Row 1")]
)
def test_bad_rows(rows, message):
    with pytest.raises((TypeError, ValueError), match=message):
        AutoFeatures().fit(rows)
