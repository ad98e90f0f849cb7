"""Tables whose keys repeat: what is added, what counts once, and what is refused."""

import numpy as np
import pandas as pd
import pytest

from llpfast.io import InputWarning, read_proportions

pytestmark = pytest.mark.filterwarnings("ignore::llpfast.io.InputWarning")

PARTIES = ["REP", "DEM", "OTHER", "OTHER"]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "t.csv").write_text(content if isinstance(content, str) else content.to_csv(index=False), "utf-8")
        return read_proportions(tmp_path / "t.csv", key="k", sum=True, **options)

    return read


def returns(seed):
    """Counties' returns, which each state reports in its own way, and the states' true votes."""
    random, rows, truth = np.random.default_rng(seed), [], {}
    styles = [
        {"TOTAL": [0, 1, 2]},
        {"EARLY": [0], "ELECTION DAY": [1], "PROVISIONAL": [2]},
        {"EARLY": [0], "TOTAL VOTES": [0, 1, 2]},
        {"EARLY": [0], "ELECTION DAY": [1], "PROVISIONAL": [2], "TOTAL": [0, 1, 2]},
        {"EARLY": [0], "": [0, 1, 2]},
        {"TOTAL": [0, 1, 2], "TOTAL VOTES": [0, 1, 2]},
    ]
    for state, style in enumerate(styles * 2):
        votes = random.integers(1, 3000, (random.integers(2, 6), 3, 4)) // [1, 1, 30, 60]
        truth[f"s{state}"] = votes.sum(axis=(0, 1))
        for county, own in enumerate(votes):
            place = [f"s{state}", f"county {county}", 1000 * state + county]
            for mode, parts in style.items():
                counts = own[parts].sum(axis=0)
                rows += [[*place, f"name {i}", PARTIES[i], mode, counts[i], own.sum()] for i in range(4)]
                if state >= len(styles):
                    rows.append([*place, "TOTAL VOTES CAST", "", mode, counts.sum(), own.sum()])
    columns = ["k", "county_name", "county_fips", "candidate", "party", "mode", "votes", "totalvotes"]
    return pd.DataFrame(rows, columns=columns).sample(frac=1, random_state=seed), pd.DataFrame(truth).T


@pytest.mark.parametrize("seed", range(4))
def test_each_vote_counts_once_however_states_report_it(read, seed):
    table, truth = returns(seed)
    of_all, of_two = truth[0] / truth.sum(axis=1), truth[0] / (truth[0] + truth[1])
    for expected, options in (
        (of_all, {"pivot": ("party", "votes"), "classes": "REP,rest", "total": "totalvotes"}),
        (of_two, {"pivot": ("party", "votes"), "classes": "REP,DEM"}),
        (of_all, {"where": {"party": "REP"}, "classes": "REP=votes,rest", "total": "totalvotes"}),
    ):
        np.testing.assert_allclose(read(table, **options)["REP"][truth.index], expected)


@pytest.mark.parametrize("label", ["Cumulative", "TOTAL:", "Razem", "合計", "9999", "", "north"])
def test_a_row_that_is_the_sum_of_its_siblings_counts_once_under_any_label(read, label):
    rows = f"a,north,p1,1,310,120\na,north,p2,2,290,80\na,north,{label},,600,200\na,south,p1,3,100,1100\n"
    assert read(f"k,county,precinct,id,R,D\n{rows}", classes="R,D")["R"].tolist() == [0.35]


def test_a_total_stands_for_parts_that_overlap(read):
    ages = {"All ages": (700, 300), "0 to 14": (100, 100), "15 and over": (600, 200), "65 and over": (400, 50)}
    rows = [("a", age, sex, n) for age, counts in ages.items() for sex, n in zip("FM", counts, strict=True)]
    table = pd.DataFrame(rows, columns=["k", "age", "sex", "n"])
    for own in (table, table.assign(vector=[f"v{i}" for i in table.index])):
        assert read(own, pivot=("sex", "n"), classes="F,M")["F"].tolist() == [0.7]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("rok", [2016, 2020]),
        ("date", ["2016-11-08", "2020-11-03"]),
        ("REF", ["2020-01", "2021-01"]),
        ("race", ["President", "Sheriff"]),
    ],
)
def test_values_show_rows_to_be_different_things_whatever_the_columns_name(read, name, values):
    table = pd.DataFrame({"k": list("aabb"), name: values * 2, "R": [6, 1, 3, 2], "D": [4, 9, 7, 1]})
    with pytest.raises(ValueError, match=f"'{name}' shows them to be different things"):
        read(table, classes="R,D")
    assert read(table, classes="R,D", where={name: values[0]})["R"].tolist() == [0.6, 0.3]


def test_namesakes_are_told_by_the_shape_of_their_column(read):
    table = pd.DataFrame({"k": list("aabcde"), "kraj": list("xyxxyy"), "R": 1, "D": 2})
    with pytest.raises(ValueError, match="'kraj' shows them to be different things"):
        read(table, classes="R,D")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("station", [1, 2]),
        ("election_day", [66, 7]),
        ("reporting_unit", ["x", "y"]),
        ("band", ["young", "old"]),
        ("others", [1, 2]),
    ],
)
def test_parts_that_every_key_has_are_added_and_named(read, name, values):
    table = pd.DataFrame({"k": list("aabb"), name: values * 2, "R": [5, 1, 1, 2], "D": [1, 3, 3, 4]})
    with pytest.warns(InputWarning, match=f"differ in '{name}'"):
        assert read(table, classes="R,D")["R"].tolist() == [0.6, 0.3]


def test_a_class_that_one_county_respells_is_not_zero_there_but_an_unopposed_rival_is(read):
    rows = [(k, f"{k}{i}", party, 100) for k in "ab" for i in range(3) for party in "RD"]
    table = pd.DataFrame(rows, columns=["k", "county", "party", "n"])
    respelt = table.assign(party=table["party"].mask(table.index == 1, "Dem."))
    with pytest.warns(InputWarning, match=r"write 'D\+Dem\.'"):
        assert read(respelt, pivot=("party", "n"), classes="R,D").index.tolist() == ["b"]
    unopposed = table.drop(index=0).assign(all=[100] + [200] * 10)
    assert read(unopposed, pivot=("party", "n"), classes="R,rest", total="all")["R"].tolist() == [0.4, 0.5]


def test_a_gap_in_one_mode_costs_only_that_mode(read):
    content = "k,county,mode,party,n\na,x,early,R,6\na,x,early,D,4\na,x,late,R,1\na,x,late,D,NA\n"
    with pytest.warns(InputWarning, match="lacks its number.*: 2, of 'a'"):
        assert read(content, pivot=("party", "n"), classes="R,D")["R"].tolist() == [0.6]


def test_a_repeated_key_stops_only_the_run_that_needs_it(shell, tmp_path):
    (tmp_path / "t.csv").write_text("k,state,a,b\n1,X,60,40\n3,X,30,70\nNA,CT,1,2\nNA,ME,3,4\n")
    check = "check p.csv --text text --bag k --proportions t.csv --classes a,b"
    (tmp_path / "p.csv").write_text("k,text\n1,one\n3,two\n")
    assert "left out of the proportions: 1 ('NA')" in shell(check).err
    for posts in ("1,one\nNA,two\n", "NA,two\n"):
        (tmp_path / "p.csv").write_text(f"k,text\n{posts}")
        assert shell(check, 2).err.startswith("llpfast: error: t.csv, line 5 repeats the key 'NA'")


RESPONDENTS = "k,id,party,n,all\n" + "".join(f"a,{i},{party},1,1\n" for i, party in enumerate("RRDRD"))
SITES = "k,site,party,n,all\na,x,R,300,1000\na,y,R,900,1000\n"
CHANNELS = "k,channel,n,all\na,x,20,50\na,y,10,50\nb,x,30,70\nb,y,12,70\nc,x,50,90\nc,y,4,90\n"
LONG_REST = {"pivot": ("party", "n"), "classes": "R,rest", "total": "all"}
WIDE_REST = {"classes": "R=n,rest", "total": "all"}


LONG = {"pivot": ("party", "n"), "classes": "R,D"}
LOOK_ALIKES = {
    "respondents": (RESPONDENTS, LONG_REST),
    "respondents, wide": ("k,party,n,all\n" + "a,x,1,1\na,y,1,1\na,z,0,1\n" * 3 + "a,z,0,1\n", WIDE_REST),
    "equal samples": (SITES, LONG_REST),
    "equal samples, wide": (SITES, WIDE_REST),
    "one total for all channels": (CHANNELS, WIDE_REST),
    "a sum by chance": ("k,town,n,all\na,x,500,1000\na,y,1000,2500\na,z,1500,1500\n", WIDE_REST),
    "a blank line": ("k,line,party,n\na,,R,5000\na,other,R,1000\na,,D,3800\na,more,D,200\n", LONG),
    "a class of two names": ("k,party,n\na,CSU,6\na,D,4\nb,CDU,3\nb,D,2\nb,FW,2\n", LONG | {"classes": "R=CDU+CSU,D"}),
}


@pytest.mark.parametrize(("content", "options"), LOOK_ALIKES.values(), ids=LOOK_ALIKES)
def test_rows_that_only_resemble_totals_or_gaps_all_count(read, content, options):
    np.testing.assert_allclose(read(content, **options)["R"], 0.6)


def test_a_class_with_no_row_is_zero_beside_its_usual_rivals(read):
    content = "k,race,n,all\na,white,4,10\na,black,6,10\nb,white,9,9\n"
    assert read(content, pivot=("race", "n"), classes="black,rest", total="all")["black"].tolist() == [0.6, 0]


def test_a_column_that_only_a_later_file_has_is_not_lost(tmp_path):
    (tmp_path / "1.csv").write_text("k,R,D\na,1,3\n")
    (tmp_path / "2.csv").write_text("k,office,R,D\nb,President,1,3\nb,Senate,2,2\n")
    with pytest.raises(ValueError, match="'office' shows them to be different things"):
        read_proportions(tmp_path, key="k", classes="R,D", sum=True)
