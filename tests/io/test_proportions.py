import numpy as np
import pytest

from llpfast.io import InputWarning, read_proportions

COUNTIES = """\
state,fips,gop,dem,other,total_votes,per_gop,per_dem
Illinois,17031,200000,790000,10000,1000000,0.20,0.79
Illinois,17001,7000,2900,100,10000,0.70,0.29
 illinois,17003,3000,1900,100,5000,0.60,0.38
Ohio,39001,6000,3900,100,10000,0.60,0.39
"""
LONG = "k,party,n\na,REP,100\na,DEM,300\na,GREEN,7\nb,DEM,400\nb,REP,500\nb,rep,100\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "table.csv").write_text(content, encoding="utf-8")
        return read_proportions(tmp_path / "table.csv", **options)

    return read


def test_counts_are_added_before_they_become_shares(read):
    shares = read(COUNTIES, key="state", classes="R=gop,D=dem", sum=True)
    assert shares.index.tolist() == ["Illinois", "Ohio"]
    np.testing.assert_allclose(shares["R"], [210_000 / 1_004_800, 6000 / 9900])
    np.testing.assert_allclose(shares.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("k,R,D\na,0.25,0.75\nb,0.6,0.4\n", {}),
        (",R,D,,\na,0.25,0.75,,\nb,0.6,0.4,,\n", {}),
        ("R,D,k\n25,75,a\n60,40,b\n", {}),
        ("k;R;D\na;25,0 %;75,0 %\nb;60,0 %;40,0 %\n", {}),
        ("k;x;y\na;1.500;4.500\nb;1.200;800\n", {"classes": {"R": "x", "D": "y"}}),
        ("k,R,D\na,1.500,4.500\nb,1.200,800\n", {"classes": "R,D"}),
        ('k,R,D\na,"1,500","4,500"\nb,"1,200",800\n', {"classes": "R,D"}),
        ("k,x\na,0.25\nb,0.6\n", {"classes": "R=x,D"}),
        ("k,x\na,25\nb,60\n", {"classes": {"R": "x", "D": None}}),
        ("k,x,n\na,1,4\nb,3,10\nb,9,10\n", {"classes": "R=x,D", "total": "n", "sum": True}),
        (LONG, {"key": "k", "pivot": ("party", "n"), "classes": "R=rep,D=dem", "sum": True}),
        ("k,party,pct\na,R,25\na,D,75\nb,D,40\nb,R,60\n", {"key": "k", "pivot": ("party", "pct")}),
        ("k,x,n\na,62.5,250\nb,90,150\n", {"classes": "R=x,D", "total": "n"}),
        ("k,R,D\na,30.5,91.5\nb,60.6,40.4\n", {"classes": "R,D"}),
        ("k,R,D,\n,8,12,all\na,1,3,\nb,3,2,\n", {"classes": "R,D"}),
        ("k,Votes,\n,x,y\na,1,3\nb,3,2\n", {"classes": "R=Votes x,D=Votes y"}),
        ("k,x,y,z\na,1,1,2\nb,6,2,2\n", {"classes": "R=x,D=y+z"}),
        ("k,year,R,D\na,2016,1,0\na,2020,.25,.75\nb,2020,.6,.4\n", {"where": {"year": 2020}}),
        ("k,R,D\na,1,0\n" + "a,0,1\n" * 3 + "b,1,0\n" * 3 + "b,0,1\n" * 2, {"classes": "R,D", "sum": True}),
    ],
)
def test_counts_percentages_and_shares_agree(read, content, options):
    shares = read(content, **options)
    np.testing.assert_allclose(shares.loc[["a", "b"], ["R", "D"]], [[0.25, 0.75], [0.6, 0.4]])


def test_small_percentages_with_a_sign_are_not_shares(read):
    np.testing.assert_allclose(read("k,x\na,0.5%\nb,0.9%\n", classes="R=x,D")["R"], [0.005, 0.009])
    np.testing.assert_allclose(read("k,x,y\na,0.5%,1%\nb,0.9%,0.9%\n", classes="x,y")["x"], [1 / 3, 0.5])


def test_keys_stay_as_written(read):
    shares = read("k,R,D\n01001,1,0\nNA,0,1\nNan,0,1\n", key="k")
    assert shares.index.tolist() == ["01001", "NA", "Nan"]


def test_rows_that_say_nothing_are_noted(read):
    with pytest.warns(InputWarning) as caught:
        shares = read("k,R,D\na,1,3\nb,NA,NA\nc,0,0\n,1,3\nd,3,1\nTotal,5,7\n", classes="R,D")
    assert shares.index.tolist() == ["a", "d"]
    assert "line 5" in str(caught[0].message)
    assert "2 ('b', 'c')" in str(caught[1].message)
    assert "line 7 is the total" in str(caught[2].message)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "'gop', 'dem', 'other', 'total_votes'.* do not sum to 1 or to 100.*`classes="),
        ({"classes": "R=gop,D=dem"}, "line 3 repeats the key 'Illinois' of .*line 2.*`sum=True`"),
        ({"classes": "R=per_gop,D=per_dem", "sum": True}, "percentages or shares, which cannot be added"),
        ({"classes": "R=per_gop,D", "sum": True}, "cannot be added"),
        ({"classes": "gop,dem,total_votes", "sum": True}, "'total_votes' is a total"),
        ({"classes": "R=gop,D=total_votes", "sum": True}, "'total_votes' is a total"),
        ({"classes": "R=gop,D=per_dem", "sum": True}, "'gop' holds counts, but 'per_dem' holds shares"),
        ({"classes": "gop,dme", "sum": True}, "leaves no rest for 'dme'.*`total`"),
        ({"classes": "R=gop,D=dme"}, "no column 'dme'"),
        ({"classes": "R=gop,D=GOP"}, "twice"),
        ({"classes": "R=gop"}, "two or more classes"),
        ({"classes": "R=gop,D=dem", "where": {"state": "Iowa"}}, "no row has state=Iowa"),
    ],
)
def test_traps_in_a_published_table(read, options, message):
    with pytest.raises(ValueError, match=message):
        read(COUNTIES, key="state", **options)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("k,R,D\na,52,47\na,40,58\n", {"classes": "R,D", "sum": True}, "cannot be added"),
        ("k,R,D,n\na,1,3,4\nb,2,3,5\nc,5,1,6\n", {"classes": "R,D,n"}, "'n' is a total"),
        (LONG, {"key": "k", "pivot": ("party", "n"), "classes": "REP,DEM"}, "line 7 repeats the key 'b'"),
        ("k,R,D\na,5,1\n,2,3\nb,1,1\n", {"classes": "R,D", "sum": True}, "line 3: .* cells were merged"),
        ("k,name,R,D\na,b,1,0\n", {}, "`key`"),
    ],
)
def test_bad_cells_are_named(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("k,R,D\na,5,\nb,2,3\n", {"classes": "R,D"}, "line 2: '' in column 'D'"),
        ("k,R,D\na,-5,9\nb,2,3\n", {"classes": "R,D"}, "line 2: '-5' .* negative"),
        ("k,R,D\na,#DIV/0!,.3\nb,.4,.6\n", {"classes": "R,D"}, "line 2: '#DIV/0!'"),
        ("k,R,D\na,1,1\na,7O,1\nb,2,3\n", {"classes": "R,D", "sum": True}, "line 3: '7O'"),
        ("k,x\na,52\nb,0.4\nc,0.2\n", {"classes": "R=x,D"}, "line 2: '52' .* more than the whole"),
        ("k,R,D\na,-666666666,5\nb,2,3\n", {"classes": "R,D"}, "withheld number: 1 \\('a'\\)"),
        ("k,R,D\nb,2,3\nSource: the census\nNote: a, b\n", {"classes": "R,D"}, "footnotes and comments skipped: 2"),
    ],
)
def test_a_row_with_a_slip_is_left_out_and_named(read, content, options, message):
    with pytest.warns(InputWarning, match=message):
        shares = read(content, **options)
    assert "a" not in shares.index
    assert shares.loc["b", "R"] == pytest.approx(0.4)


def test_keys_that_differ_in_leading_zeros_are_not_added(read):
    with pytest.warns(InputWarning, match="kept apart: '01', '001'"):
        shares = read("k,R,D\n01,1,3\n001,3,1\n", key="k", classes="R,D", sum=True)
    assert shares["R"].to_dict() == {"01": 0.25, "001": 0.75}


RETURNS = """\
state,county,candidate,party,mode,votes,totalvotes
A,a1,x,R,TOTAL,60,100
A,a1,y,D,TOTAL,30,100
A,a1,z,OTHER,TOTAL,6,100
A,a1,w,OTHER,TOTAL,4,100
A,a2,x,R,EARLY,10,100
A,a2,x,R,LATE,10,100
A,a2,y,D,EARLY,50,100
A,a2,y,D,LATE,30,100
B,b1,x,R,EARLY,100,400
B,b1,x,R,TOTAL VOTES,300,400
B,b1,y,D,EARLY,70,400
B,b1,y,D,TOTAL VOTES,100,400
"""


@pytest.mark.filterwarnings("ignore::llpfast.io.InputWarning")
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"pivot": ("party", "votes"), "classes": "R,rest", "total": "totalvotes"}, [80 / 200, 0.75]),
        ({"pivot": ("party", "votes"), "classes": "R,D"}, [80 / 190, 0.75]),
        ({"where": {"party": "R"}, "classes": "R=votes,rest", "total": "totalvotes"}, [80 / 200, 0.75]),
    ],
)
def test_each_vote_and_each_total_counts_once(read, options, expected):
    np.testing.assert_allclose(read(RETURNS, key="state", sum=True, **options)["R"], expected)


def test_a_row_of_totals_is_not_added_to_its_parts(read):
    with pytest.warns(InputWarning) as caught:
        shares = read("k,ward,id,R,D\na,w1,1,1,3\na,w2,2,5,1\na,Total,,6,4\n", key="k", classes="R,D", sum=True)
    assert shares["R"].tolist() == [0.6]
    assert "counts once: 1" in str(caught[0].message)


def test_an_absent_class_is_zero_only_with_a_note(read):
    with pytest.warns(InputWarning, match="no 'D' row, taken to have none: 1 \\('b'\\)"):
        shares = read("k,party,n\na,R,1\na,D,3\nb,R,99\nb,G,1\n", key="k", pivot=("party", "n"), classes="R,D")
    assert shares["R"].tolist() == [0.25, 1]


@pytest.mark.parametrize("column", ["mean_price\na,250000\nb,310000", "log_wage\na,2.7\nb,3.1"])
def test_numeric_targets_are_refused_as_such(read, column):
    with pytest.raises(ValueError, match=r"Numeric targets.* not supported"):
        read(f"k,{column}\n", classes=f"high={column.split()[0]},low")


def test_a_place_that_lacks_a_number_does_not_tilt_its_key(read):
    content = "k,county,party,n\na,x,R,6\na,x,D,4\na,y,R,NA\na,y,D,900\nb,z,R,1\nb,z,D,1\n"
    options = {"key": "k", "pivot": ("party", "n"), "classes": "R,D", "sum": True}
    with pytest.warns(InputWarning):
        assert read(content, **options)["R"].to_dict() == {"a": 0.6, "b": 0.5}
        assert read(content.replace("y,D", "w,D"), **options)["R"].to_dict() == {"b": 0.5}


def test_small_counts_in_a_long_table_are_not_percentages(read):
    content, options = "k,party,n\na,R,30\na,D,20\na,G,10\n", {"key": "k", "pivot": ("party", "n")}
    with pytest.raises(ValueError, match="other=A\\+B"):
        read(content, classes="R,other", **options)
    assert read(content, classes="R,other=D+G", **options)["R"].tolist() == [0.5]


def test_levels_are_not_added_whatever_their_column_is_called(read):
    content = "k,type,R,D,votes_last_year\na,State,60,40,7\na,County,3,1,8\na,County,1,3,9\n"
    with pytest.raises(ValueError, match=r"where=.'type': 'State'"):
        read(content, key="k", classes="R,D", sum=True)
    with pytest.warns(InputWarning, match="added up 1"):
        assert read(content, key="k", classes="R,D", sum=True, where={"type": "County"})["R"].tolist() == [0.5]


def test_a_footnote_may_have_commas_but_a_short_row_is_none(read):
    with pytest.warns(InputWarning, match="footnotes"):
        assert len(read("k,R,D\na,1,3\nSource: the bureau, table 1, 2020, revised\n", classes="R,D")) == 1
    with pytest.raises(ValueError, match=r"line 3: .* has 2 cells"):
        read("k,R,D\na,1,3\nb,1\n", classes="R,D")


@pytest.mark.filterwarnings("ignore::llpfast.io.InputWarning")
@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("k,DP05_0039PE\na,0.9\nb,0.2\n", {"classes": "R=DP05_0039PE,D"}, "named as a percentage"),
        ("k,x\nGeography,Percent!!Asian\na,0.9\nb,0.2\n", {"classes": "R=x,D"}, "named as a percentage"),
        ("k,unit,x\na,PC,0.9\nb,PC,0.2\n", {"classes": "R=x,D"}, "named as a percentage"),
        ("k,Crude Rate\na,15.3\nb,26.6\n", {"classes": "R=Crude Rate,D"}, "seems to be a rate"),
        (
            "k,white,hispanic\n" + "".join(f"{i},7{i}.5,42\n" for i in range(10)),
            {"classes": "white,hispanic"},
            "overlap",
        ),
        (
            "k,pct_a,pct_b\n" + "".join(f"{i},70,{20 + 30 * (i < 3)}\n" for i in range(9)),
            {"classes": "pct_a,pct_b"},
            "overlap",
        ),
        (
            "k,x,n\n" + "".join(f"{i},7{9 - i}.5,2{i}00\n" for i in range(10)),
            {"classes": "R=x,D", "total": "n"},
            "no part of a count",
        ),
        ("k,F,M,T\na,7,3,10\nb,4,16,20\n", {"classes": "F,M,T"}, "'T' is a total"),
        ("k,m,Insgesamt\na,1,4\nb,2,5\nc,3,9\n", {"classes": "m,Insgesamt"}, "is a total"),
    ],
)
def test_a_unit_is_told_by_all_that_the_table_says(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, key="k", **options)


@pytest.mark.parametrize("code", ["<5", "/", "F", "n.d.", "Unreliable"])
def test_codes_for_a_withheld_number(read, code):
    with pytest.warns(InputWarning, match="withheld number: 1"):
        assert read(f"k,R,D\na,{code},5\nb,2,3\n", classes="R,D").index.tolist() == ["b"]


def test_a_name_that_spans_columns_is_joined_to_the_labels_beneath_it(read):
    content = "k,Smith,,Jones,\n,Mail,Total,Mail,Total\na,1,6,2,4\n"
    with pytest.raises(ValueError, match="'Smith Mail', 'Smith Total'"):
        read(content, classes="Smith,Jones")
    assert read(content, classes="R=Smith Total,D=Jones Total")["R"].tolist() == [0.6]


@pytest.mark.filterwarnings("ignore::llpfast.io.InputWarning")
def test_the_key_may_be_a_column_without_a_name(read):
    shares = read("Table 1\n;;m;w\n01001;Ash;7;3\n", key="", classes="m,w")
    assert shares["m"].to_dict() == {"01001": 0.7}
