import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from sklearn.metrics.pairwise import haversine_distances

from llpfast.bags import (
    Bags,
    JoinWarning,
    age_shares,
    first_names,
    follow_bags,
    keyword_bags,
    name_bags,
    nearest_centers,
    place_bags,
    read_ssa_names,
    sex_shares,
    shares_from_lists,
)
from llpfast.bags.checks import check_class_shares
from llpfast.bags.keys import match_keys

CENTERS = pd.DataFrame({"LAT": [60, 60.5, 52], "lon": [1.5, 0.7, 179.9]}, index=["01", "02", "03"])


def test_nearest_centre_agrees_with_the_haversine_formula():
    random = np.random.default_rng(0)
    points, sites = (random.uniform([-90, -180], [90, 180], (n, 2)) for n in (500, 60))
    km = 6371.0088 * haversine_distances(np.radians(points), np.radians(sites))
    expected = np.where(km.min(axis=1) < 1200, km.argmin(axis=1), -1)
    assert_array_equal(nearest_centers(*points.T, pd.DataFrame(sites, columns=["lat", "lon"]), 1200), expected)


def test_places_cross_the_date_line_and_leave_out_far_points():
    with pytest.warns(JoinWarning, match="over 50 km"):
        bags = place_bags([60, 52, 0, None], [0.7, -179.9, 0, 5], CENTERS, {1: 0.1, 2: 0.2, 3: 0.3})
    assert (bags.membership @ bags.proportions[:, 1]).tolist() == [0.1, 0.3, 0, 0]
    assert (bags.joins[0].n_missing, bags.joins[0].unmatched_counts.tolist()) == (1, [1])
    with pytest.raises(ValueError, match="swapped"):
        place_bags([179.9], [52], CENTERS, {3: 0.3})
    with pytest.raises(ValueError, match="latitude comes first"):
        place_bags([1.5], [60], CENTERS, {1: 0.3})


def test_first_names():
    expected = {
        "KATHERINE Smith": "katherine",
        "✨José❤️ García": "jose",
        "Rev. Dr. Zoë O'Neil, PhD": "zoe",
        "𝓔𝓵𝓵𝓪": "ella",
        "Anna™": "anna",
        "D’Andre_23": "dandre",
        "Kim\ud83d": "kim",
        "Søren": "soren",
        "Drew Missy": "drew",
        "Мария Иванова": "мария",
        "Nan": "nan",
        "Mr. James": "",
        "J. Taylor": "",
        "Coach": "",
        "🔥🔥": "",
        None: "",
    }
    assert first_names(list(expected)).fillna("").tolist() == list(expected.values())


def test_name_bags_shift_every_name_alike_to_meet_class_shares():
    people, table = ["Jose P", "JOSÉ", "josé 🌵", "Dr. Ann Lee"], {"José": 0.2, "Ann": 0.1}
    bags = name_bags(people, table, classes=["old", "young"], class_shares={"young": 0.6, "old": 0.4})
    young = bags.proportions[:, 1]
    assert young @ [0.75, 0.25] == pytest.approx(0.6, abs=1e-5)
    assert logit(young[0]) - logit(young[1]) == pytest.approx(np.log(2.25))
    with pytest.raises(ValueError, match="cannot make up"):
        name_bags(people, {"José": 0.0, "Ann": 0.5}, class_shares={0: 0.4, 1: 0.6})


@pytest.fixture
def births(tmp_path):
    named = {1950: "Ella,F,200\r\nElla,M,100", 2000: "Ella,F,50\r\nNan,F,5", 2015: "Ella,F,900\r\nNew,M,5"}
    for year in range(1940, 2021):
        (tmp_path / f"yob{year}.txt").write_text(named.get(year, "Ann,F,5"))
    return read_ssa_names(tmp_path)


# Everyone lives to 60. After that 40% of women born in 1940 are alive, 60% of those of 1960, and 25% of men.
LIFE = pd.DataFrame(
    [
        (born, sex, age, 1000 if age < 60 else 250 if sex == "M" else late)
        for born, late in [(1940, 400), (1960, 600)]
        for sex in "FM"
        for age in range(100)
    ],
    columns=["birth_year", "sex", "age", "lx"],
)


def test_shares_count_the_living_who_are_old_enough(births):
    shares = age_shares(births, LIFE, year=2020)
    assert shares.index.tolist() == ["Ann", "Ella", "Nan"]
    assert shares.loc["Ella"].to_dict() == pytest.approx({"13-24": 50 / 175, "25+": 125 / 175})
    everyone = age_shares(births, LIFE, year=2020, edges=[20, 70], min_age=0)
    assert_allclose(everyone.loc["Ella", ["0-19", "20-69", "70+"]], np.array([900, 50, 125]) / 1075)
    assert sex_shares(births, LIFE, year=2020).loc["Ella", "M"] == pytest.approx(25 / 175)


def test_incomplete_statistics_are_refused(births, tmp_path):
    with pytest.raises(ValueError, match=r"1 more years \(1990\)"):
        age_shares(births[births["year"] != 1990], LIFE, year=2020)
    with pytest.raises(ValueError, match="every age"):
        age_shares(births, LIFE[LIFE["age"] % 5 == 0], year=2020)
    (tmp_path / "yob1990.txt").write_text("Ann,F,")
    with pytest.raises(ValueError, match=r"yob1990\.txt"):
        read_ssa_names(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("separator", [",", ", ", ";", "\t"])
def test_births_saved_by_a_spreadsheet(tmp_path, separator, encoding):
    (tmp_path / "yob1990.txt").write_text('"Ann",F,5\r\n,,\r\nNull,M,7,\r\n'.replace(",", separator), encoding)
    assert read_ssa_names(tmp_path).to_numpy().tolist() == [["Ann", "F", 5, 1990], ["Null", "M", 7, 1990]]


def test_class_shares_by_name_or_position():
    classes = np.array([2, 10])
    for stated in ({"10": 0.3, "2": 0.7}, pd.Series({10: 0.3, 2: 0.7}), [0.7, 0.3]):
        assert_allclose(check_class_shares(stated, classes), [0.7, 0.3])
    for stated in ({2: 0.7}, {2: 0.7, "2": 0.7, 10: 0.3}, [70, 30], [1, 0], [np.nan, 0.5], 0.3, "even"):
        with pytest.raises(ValueError, match="class_shares"):
            check_class_shares(stated, classes)


def test_follows_overlap():
    table = shares_from_lists({"R": ["@GOP"], "D": ["dccc"]})
    follows = pd.Series([["gop", "@Gop", "@DCCC"], [], None, ["dccc"]], index=[9, 8, 7, 6])
    bags = follow_bags(follows, table)
    assert bags.membership.toarray().tolist() == [[1, 1], [0, 0], [0, 0], [0, 1]]
    assert_allclose(bags.proportions, [[0.1, 0.9], [0.9, 0.1]])
    with pytest.raises(ValueError, match="both list 'a'"):
        shares_from_lists({"R": ["a"], "D": ["a"]})


def test_keywords_are_tokenised_like_the_text():
    texts = [["Go #TCOT!", "tax"], ["cuts, at last"], ["Tax cuts #tcot"], ["syntax cuts"]]
    with pytest.warns(JoinWarning, match="'absent'"):
        bags = keyword_bags(texts, {"#tcot": 0.9, "TAX  Cuts": 0.8, "absent": 0.1})
    assert bags.membership.toarray().tolist() == [[1, 0], [0, 0], [1, 1], [0, 0]]
    with pytest.raises(ValueError, match="same once tokenised"):
        keyword_bags(texts, {"Tax": 0.9, "tax": 0.1})


def test_first_names_in_other_orders_and_scripts():
    names = {"Thomas, Mary": "mary", "van Dyke, Dr. Ann B.": "ann", "Mary, PhD": "mary", "Mary Thomas, Realtor": "mary"}
    names |= {"Julie-Anne Roy": "julieanne", "प्रिया शर्मा": "प्रिया", "Mary, mom of 3": "mary"}
    assert first_names(list(names)).tolist() == list(names.values())


def test_keys_match_as_unicode_folds_them():
    assert match_keys(["GIESSEN", "οδοσ"], ["ΟΔΟΣ", "Gießen"]).positions.tolist() == [1, 0]


def test_keys_that_span_columns():
    assert match_keys(["OH | adams", "IA | Adams"], ["Iowa | Adams", "Ohio | Adams"]).positions.tolist() == [1, 0]
    assert match_keys(["1 | 11", "11 | 1"], ["11 | 01", "01 | 11"]).positions.tolist() == [1, 0]
    assert match_keys([1003, 11101], ["11 | 101", "1 | 3"]).positions.tolist() == [1, 0]


def test_long_ids_are_never_rounded():
    with pytest.raises(ValueError, match="rounded"):
        match_keys(np.array([2.0**60]), [2**60])
    keys = pytest.importorskip("polars").Series([2**60 + 1, None, 2**60])
    assert match_keys(keys, [2**60, 2**60 + 1]).positions.tolist() == [1, -1, 0]
    assert match_keys(keys, [str(2**60), str(2**60 + 1)]).positions.tolist() == [1, -1, 0]


def test_a_public_summary_quotes_no_rare_key():
    keys = ["Atlantis"] * 20 + ["12 Elm St", "ohio ", "Ohio", "Tiny"]
    with pytest.warns(JoinWarning, match="12 Elm St"):
        (join,) = Bags.from_groups(keys, {"Ohio": 0.4, "Tiny": 0.5}, min_size=2).joins
    assert "Atlantis" in join.summary(public=True)
    assert not any(key in join.summary(public=True) for key in ("Elm", "ohio ", "Tiny"))
