from itertools import product

import numpy as np
import pytest
from sklearn.base import clone

from llpfast import AutoFeatures, TextFeatures, load, save
from llpfast.io.store import build_store
from llpfast.text import writers

POST = "ask @janedoe about the zorblax harvest at quillfeather farm on any day of the week"
SECRETS = ["janedoe", "zorb", "quill", "harvest"]
OTHERS = ["the cat sat on a mat", "a cat ran", "the dog sat down"]
COPIES = [
    POST,
    POST.upper() + "!",
    f"RT @janedoe: {POST}",
    f"RT @janedoe: {POST[:52]}… https://t.co/abc",
    f"so true RT @bob: RT @janedoe: {POST} wow",
    f"look at this: {POST}",
    f"{POST} via @bob",
    f'well "{POST}" they say',
    f"so true: {POST[:72]}… https://t.co/abc",
    f"{POST} RT @bob: so true",
    "RT @janedoe: ask @janedoe about the zorb…",
]
SHORT = "zorblax quillfeather harvest"
SHORT_COPIES = [
    SHORT,
    f"RT @bob: {SHORT}",
    f"so true QT @bob: {SHORT} haha",
    f"MT @bob: {SHORT[:15]}…",
    f"@bob {SHORT} https://t.co/abc",
    f"{SHORT} via @bob",
]


def held(features, tmp_path, secrets=SECRETS):
    save(features, tmp_path / "model.llp")
    return [secret for secret in secrets if secret.encode() in (tmp_path / "model.llp").read_bytes()]


@pytest.mark.parametrize("kind", [TextFeatures, AutoFeatures])
@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_makes_no_second_writer(kind, copy, tmp_path, n_threads):
    features = kind().fit([copy, *OTHERS, POST, [copy, "a dog"]])
    assert held(features, tmp_path) == []
    assert "cat" in features.get_feature_names_out()


@pytest.mark.parametrize("kind", [TextFeatures, AutoFeatures])
@pytest.mark.parametrize("copy", SHORT_COPIES)
def test_nor_does_a_copy_of_a_short_post(kind, copy, tmp_path):
    rows = [*[copy] * 30, *OTHERS, SHORT]
    assert held(kind().fit(rows), tmp_path) == []
    assert held(build_store(tmp_path, [rows[:9].copy, rows[9:].copy], kind()).features, tmp_path) == []


@pytest.mark.parametrize("length", [12, 13, 17, 40])
def test_a_passage_is_found_wherever_it_is_quoted(length):
    words = ["w" + "".join(letters) for letters in product("abcdefghij", repeat=2)]
    for start in range(len(words) - length):
        quote = " ".join(["she", "wrote", *words[start : start + length], "last", "week"])
        assert TextFeatures().fit([" ".join(words), quote, "cat", "my cat"]).terms_ == ["cat"]


def test_two_writers_make_a_term():
    rows = [POST, POST, "my own zorblax", "gg", "GG!", "gg wp", "thank you", "thank you", "@janedoe2", "@janedoe2"]
    assert TextFeatures().fit(rows).terms_ == ["gg", "zorblax"]


def test_answers_from_a_list_all_count_unless_they_are_rare(tmp_path):
    rows = ["good day", "bad day"] * 50 + [SHORT] * 2
    stored = build_store(tmp_path, [rows[:30].copy, rows[30:].copy], TextFeatures()).features
    for features in (TextFeatures().fit(rows), stored):
        assert features.terms_ == ["bad", "day", "good", "bad day", "good day"]
        assert features.document_counts_.tolist() == [50, 100, 50, 50, 50]


def test_common_answers_count_among_answers_that_are_unique():
    rows = ["teacher"] * 200 + ["nurse"] * 12 + [f"I work at place{i} and like it there{i}" for i in range(40)]
    terms = TextFeatures().fit([*rows, *[SHORT] * 3, *[f"RT @amy: {SHORT}"] * 30]).terms_
    assert {"teacher", "nurse"} <= set(terms)
    assert not set(SHORT.lower().split()) & set(terms)


def test_a_shared_opening_leaves_the_rest_of_a_long_post():
    opening = "this message was sent through the contact form of our site and it says"
    words = [[f"{letter}{i}" for letter in "abcdefghijklmnopqrstuvwxyz"] for i in "xy"]
    rows = [" ".join([opening, *own[:13], "refund", *own[13:]]) for own in words]
    assert TextFeatures().fit(rows).terms_ == ["refund"]


@pytest.mark.parametrize(
    "contact",
    [
        "jane.doe@mail.example.org",
        "+1 (555) 014-2368",
        "tel5550142368",
        "٥٥٥ ٠١٤ ٢٣٦٨",
        "JANE_9@example.org",
        "@15550142368",
    ],
)
def test_contacts_are_no_terms_whoever_writes_them(contact, n_threads):
    assert TextFeatures().fit([f"try {contact}", f"{contact} works", "in 2024", "by 2024"]).terms_ == ["2024"]


@pytest.mark.parametrize("max_codes", [3, 1000])
def test_copies_are_found_across_parts(max_codes, tmp_path, monkeypatch):
    monkeypatch.setattr(writers, "MAX_CODES", max_codes)
    parts = [[copy, OTHERS[i % 3]] for i, copy in enumerate(COPIES)]
    stored = build_store(tmp_path, [part.copy for part in parts], TextFeatures()).features
    whole = TextFeatures().fit([row for part in parts for row in part])
    assert held(stored, tmp_path) == []
    assert stored.terms_ == whole.terms_
    assert stored.document_counts_.tolist() == whole.document_counts_.tolist()


def test_equal_parts_count_once(tmp_path):
    assert held(build_store(tmp_path, [[POST, *OTHERS].copy] * 3, TextFeatures()).features, tmp_path) == []


@pytest.mark.parametrize("kind", [TextFeatures, AutoFeatures])
def test_a_saved_mask_works_and_names_no_one(kind, tmp_path):
    rows = ["new jobs", "new cars", "in new york", "#ohio jobs", "Ohio cars"]
    features = kind(mask=["New York", "ohio"]).fit(rows)
    assert held(features, tmp_path, ["york", "York", "ohio"]) == []
    loaded = load(tmp_path / "model.llp")
    assert (loaded.transform(["new york", "new jersey"]).sum(axis=1) > 0).tolist() == [False, True]
    assert clone(loaded).fit(rows * 2).get_feature_names_out().tolist() == (
        clone(features).fit(rows * 2).get_feature_names_out().tolist()
    )


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("n", [0, 1, 50_000])
def test_the_first_of_the_lowest_ranks_stands_for_each_code(n, threads):
    codes, ranks = np.random.default_rng(0).integers([[5000], [4]], size=(2, n)).astype(np.uint64)
    best = {}
    for position, (code, rank) in enumerate(zip(codes.tolist(), ranks.tolist(), strict=True)):
        best[code] = min(best.get(code, (rank, position)), (rank, position))
    assert writers.lowest_of_equals(codes, ranks, threads).tolist() == [best[code][1] for code in codes.tolist()]
