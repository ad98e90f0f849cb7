import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from llpfast import io

POSTS = """\
user,county,name,lat,lon,text
ann,1001,Dr. Ella Smith,32.5,-86.5,tax cuts now #maga
ann,1001.0,Dr. Ella Smith,32.5,-86.5,more tax cuts
bob,1003,BOB 🇺🇸,30.6,-87.7,climate #resist
cy,NA,Nan Jones,0,0,hello
di,99999,Zed,48.9,2.4,#resist again
ed,,bob,30.5,-87.8,nothing
"""
TABLES = {
    "few.csv": POSTS,
    "votes.csv": "fips,R,D\n01001,70,30\n01003,40,60\nNA,50,50\n01005,10,90\n",
    "centers.csv": "ST,CO,Latitude,Longitude\n01,001,32.5,-86.49\n01,003,30.55,-87.76\n72,049,18.3,-65.3\n",
    "names.csv": "Name,r,d\nElla,.2,.8\nBob,.7,.3\nNan,.5,.5\n",
    "follows.csv": "user,account\nann,@Fox\nbob,msnbc\nbob,fox\nstranger,fox\n",
    "accounts.csv": "account,rep\nfox,80%\n@MSNBC,10%\n",
    "tags.csv": "hashtag,R,D\n#MAGA,.95,.05\n#resist,.05,.95\n#unused,.5,.5\n",
    "labels.csv": "user,label\nann,r\nbob,D \nghost,D\ncy,\n",
    "keywords.csv": "keyword,class\nTax Cuts,R\nclimate,d\nabsent,D\n",
}
START = "check few.csv --text text --user user"
COUNTY = "--bag county --proportions votes.csv --key fips"


@pytest.fixture(autouse=True)
def tables(run):
    for name, content in TABLES.items():
        Path(name).write_text(content, encoding="utf-8")


def test_the_join_is_accounted_for(run):
    summary = run(f"{START} {COUNTY} --json").json
    assert (summary["posts"], summary["people"], summary["rows_in_no_bag"]) == (6, 5, 2)
    (source,) = summary["sources"]
    assert (source["bags"], source["matched_rows"], source["rows_without_key"]) == (3, 3, 1)
    assert source["unmatched_keys"]["examples"] == ["99999"]
    assert source["unused_keys"]["examples"] == ["01005"]
    assert source["shares"]["R"] == pytest.approx({"mean": 1.6 / 3, "min": 0.4, "max": 0.7})
    printed = run(f"{START} {COUNTY}").out
    assert all(part in printed for part in ("3 of 5 rows", "'99999'", "'01005'"))


def test_each_source_takes_the_flags_after_it(run):
    result = run(
        f"{START} --proportions votes.csv --bag county --key fips "
        "--place lat,lon --centers centers.csv --centers-key ST+CO --proportions votes.csv --key fips "
        "--first-name name --proportions names.csv --min-size 2 "
        "--follows follows.csv --proportions accounts.csv --classes R=rep,D "
        "--terms --proportions tags.csv --labels labels.csv --keywords keywords.csv --json"
    ).json
    joins = [(source["name"], source["bags"], source["matched_rows"]) for source in result["sources"]]
    assert joins == [("county", 3, 3), ("places", 2, 3), ("names", 1, 2), ("follows", 2, 2), ("terms", 2, 3)]
    assert result["sources"][3]["shares"]["R"]["mean"] == pytest.approx((0.8 + 0.8 + 0.1) / 3)
    assert result["labels"] == {"D": 1, "R": 1}
    assert result["keywords"] == {"count": 3, "unmatched": ["absent"]}
    assert all(any(name in note for note in result["notes"]) for name in ("'stranger'", "'ghost'"))


def test_ages_count_only_those_old_enough_to_post(run):
    births = [("Ella", "F", year, 900 if year > 2010 else 10) for year in range(1940, 2021)]
    pd.DataFrame([*births, ("Bob", "M", 1950, 5)], columns=["name", "sex", "year", "n"]).to_csv("b.csv", index=False)
    life = [(1950, sex, age, 1000) for sex in ("female", "male") for age in range(90)]
    pd.DataFrame(life, columns=["birth_year", "sex", "age", "lx"]).to_csv("life.csv", index=False)
    flags = f"{START} --first-name name --life-table life.csv --year 2020 --json"
    shares = run(f"{flags} --births b.csv --ages 25").json["sources"][0]["shares"]
    assert shares["13-24"]["max"] == pytest.approx(12 / 68)
    Path("ssa").mkdir()
    Path("ssa/yob1990.txt").write_text("Ella,F,30\nElla,M,10\nBob,M,9\n")
    assert run(f"{flags} --births ssa").json["sources"][0]["shares"]["F"]["max"] == pytest.approx(0.75)


def test_posts_are_not_taken_for_people_unasked(run):
    for flags in (COUNTY, f"{COUNTY} --mask user", "--first-name name --proportions names.csv"):
        assert "pass --user user" in run(f"check few.csv --text text {flags}", 2).err
    assert run(f"{START} {COUNTY}").err == ""
    assert run(f"check few.csv --text text --no-user {COUNTY} --json").json["people"] is None


def test_class_shares_may_be_percentages(run):
    check = f"{START} --first-name name --proportions names.csv --json --class-shares"
    for shares in ("r=0.4,d=0.6", "r=40,d=60", "r=40%,d=60%"):
        assert run(f"{check} {shares}").json["sources"][0]["shares"]["r"]["mean"] == pytest.approx(0.4, abs=1e-4)
    for shares in ("r=0.4", "r=40,d=0.6", "r=nan,d=1", "r=-1,d=2"):
        assert "every class's share" in run(f"{check} {shares}", 2).err


def test_people_are_noticed_under_other_names(run):
    rows = [{"who": i // 2, "county": [1001, 1003][i // 4], "day": i % 2, "text": "hello"} for i in range(8)]
    posts = pd.DataFrame(rows)
    posts.to_csv("other.csv", index=False)
    assert "pass --user who" in run(f"check other.csv --text text {COUNTY}", 2).err
    posts = posts.assign(user=[{"id": who} for who in posts.pop("who")], tags=[["a"]] * 8)
    posts.to_json("nested.jsonl", orient="records", lines=True)
    assert "pass --user user.id" in run(f"check nested.jsonl --text text {COUNTY}", 2).err
    posts.assign(user=range(8), image=b"\xff").to_parquet("once.parquet")
    run(f"check once.parquet --text text {COUNTY}")


@pytest.mark.parametrize("user", [None, "user"])
def test_labelled_rows_may_bring_their_own_text(user):
    Path("own.csv").write_text("text,label\nfirst,R\nskipped,\nsecond,d\n")
    source = io.Groups("county", proportions=io.Proportions("votes.csv", key="fips"))
    Path("posts.csv").write_text("user,county,text\na,1001,x\nb,1003,y\n")
    joined = io.check(io.Inputs("posts.csv", text="text", user=user, sources=[source], labels="own.csv"))
    assert np.ravel(joined.posts.X.tolist()).tolist() == ["x", "y", "first", "second"]
    np.testing.assert_allclose(joined.bags.membership @ joined.bags.proportions[:, 1], [0.7, 0.4, 1, 0])


def test_labels_in_the_posts(run):
    Path("own.csv").write_text("text,party\na,Rep\nb,\nc,rep\nd,Dem\ne,Rep\n")
    for flags in ("", "--labels own.csv"):
        summary = run(f"check own.csv --text text --label party {flags} --json").json
        assert (summary["posts"], summary["labels"]) == (5, {"Dem": 1, "Rep": 3})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "nothing to learn from"),
        ("--bag county", "--bag needs --proportions"),
        ("--proportions votes.csv", "say how posts fall into bags"),
        ("--bag name --proportions votes.csv --key fips", "No key matches"),
        ("--bag state --proportions votes.csv --key fips", "no column 'state'"),
        (f"{COUNTY} --key fips", "--key is given twice"),
        (f"{COUNTY} --max-km 5", "--max-km cannot be used"),
        (f"{COUNTY} --first-name name --proportions names.csv --classes A=r,B=d", "'A', 'B', which are not among"),
        (f"{COUNTY} --labels absent.csv", "no file"),
        (f"{COUNTY} --labels tags.csv", "no column for the labels"),
        (f"{COUNTY} --labels keywords.csv", "must say what is labelled"),
        (f"{COUNTY} --label text", "more than one 'text' to 'ann'"),
        ("--place lat,lon --centers centers.csv --proportions votes.csv --key fips", "--centers-key"),
    ],
)
def test_mistakes_name_their_cause(run, flags, message):
    assert message in run(f"{START} {flags}", code=2).err


def test_further_tables_as_people_have_them(shell):
    files = {
        "p.csv": "user,lat,lon,name,text\naB3x,45,-93,Sam,one\nu2,30,-97,Sam,two\n",
        "t.csv": "k,a,b\nAsh,60,40\nOak,30,70\n",
        "c.txt": "k\tINTPTLAT\tINTPTLONG\nAsh\t45\t-93\nOak\t30\t-97\nElm\t\t\n",
        "f.jsonl": '{"user": "aB3x", "follows": ["Ash", "Oak"]}\n{"user": "u2", "follows": ["Oak"]}\n',
        "l.csv": "user,label\naB3x,a\nAb3X,b\nu2,b\n",
        "b.csv": "name,sex,year,n\nSam,F,1990,10\nSam,M,1990,30\nAbe,F,1990,<5\n",
        "life.csv": "birth_year,sex,age,lx\n" + "".join(f"1990,{s},{x},100\n" for s in "FM" for x in range(101)),
    }
    for name, content in files.items():
        Path(name).write_text(content)

    def check(flags, note):
        summary = shell(f"check p.csv --text text --user user {flags} --json").json
        assert note in " ".join(summary["notes"])
        return summary["sources"][0] if summary["sources"] else summary

    assert check("--place lat,lon --centers c.txt --proportions t.csv", "no coordinates: 1")["bags"] == 2
    assert check("--follows f.jsonl --proportions t.csv", "")["bag_sizes"] == {"min": 1, "median": 1.5, "max": 2}
    assert check("--labels l.csv", "were left out: 1")["labels"] == {"a": 1, "b": 1}
    births = check("--first-name name --births b.csv --life-table life.csv --year 2020", "no count: 1")
    assert births["shares"]["F"]["mean"] == pytest.approx(0.25)


def test_a_kept_column_is_copied_even_if_it_looks_rounded(run):
    Path("n.csv").write_text("user,text,price\nu1,my kitten,2.5E+06\n")
    run("predict model.llp n.csv --keep price -o o.csv")
    assert "2.5E+06" in Path("o.csv").read_text()


def test_check_does_not_wait_for_scikit_learn(run):
    check = "check posts.csv --text text --user user --bag region --proportions counts.csv --classes cat,dog"
    code = (
        f"import sys, llpfast.cli; assert llpfast.cli.main({check.split()}) == 0; assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
