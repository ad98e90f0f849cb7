# ruff: noqa: E501
"""Files in the shapes that publishers and platforms use."""

import json
import re
import shlex

import pandas as pd
import pytest

from llpfast import load
from tests.advice.cases import AS_SAID, CHECK, POSTS, SHARES, TERMS, USUAL_FILES, assert_joined, follow, on, write

ACS = '\ufeff"GEO_ID","NAME","B_1E","B_1M","B_2E",\n"Geography","Name","Estimate!!Own","Margin","Estimate!!Rent",\n'
ACS += '"0500000US01001","Ash, East","600","*****","400",\n"0500000US01003","Oak, East","30","9","70",\n'
ACS += '"0500000US01005","Elm, East","-666666666","-","5",\n'
FIPS = "user,area,text\nu1,1001,one\nu2,01003,two\n"


def jsonl(*records):
    return "\n".join(map(json.dumps, records))


def tweets(wrap=lambda tweet: tweet, **more):
    rows = [("u1", "Ash", "one #north"), ("u2", "Oak", "two #south")]
    return [wrap({"user": user, "area": area, "text": text, **more}) for user, area, text in rows]


def point(tweet):
    return tweet | {"geo": {"type": "Point", "coordinates": [-93, 45] if tweet["area"] == "Ash" else [-97, 30]}}


def long_window(text):
    """One zstd frame that asks for a window of 2 GB, as Reddit's dumps do, and holds the text as a raw block."""
    return b"\x28\xb5\x2f\xfd\x00\xa8" + (len(text.encode()) << 3 | 1).to_bytes(3, "little") + text.encode()


@pytest.fixture(autouse=True)
def usual_files(run):
    write(USUAL_FILES)


READ = {
    "census download": (
        {"p.csv": FIPS, "t.zip": {"B-Column-Metadata.csv": "Column Name,Label\nGEO_ID,Geography\nB_1E,Own\n", "B-Data.csv": ACS, "B-Notes.txt": "Notes"}},
        CHECK.replace("t.csv", "t.zip") + " --key GEO_ID --classes a=B_1E,b=B_2E",
        ["only B-Data.csv was read", "no numbers or all zeros: 1 ('Geography')", "withheld number: 1"],
    ),
    "census api": (
        {"p.csv": FIPS, "t.json": '[["NAME","x","y","state","county"],\n["Ash","6","4","01","001"],\n["Oak","3","7","01","003"]]'},
        CHECK.replace("t.csv", "t.json") + " --key state+county --classes a=x,b=y",
        [],
    ),
    "eurostat": (
        {"t.csv": "unit,sex,area\\TIME_PERIOD\t2031 \t2030 \nNR,a,Ash\t6 p\t: \nNR,a,Oak\t3 \t1 \nNR,b,Ash\t4 be\t1 \nNR,b,Oak\t7 \t: c\n"},
        f"{CHECK} --pivot sex,2031 --classes a,b",
        [],
    ),
    "class with a comma": (
        {"t.csv": 'area,who,n\nAsh,"X, A.",6\nAsh,"Y, B.",4\nOak,"X, A.",3\nOak,"Y, B.",7\nOak,other,1\nOak,other,1\n'},
        f"{CHECK} --pivot who,n --classes 'a=X, A.,b=Y, B.'",
        [],
    ),
    "repeated total": (
        {"t.csv": "area,party,n,all\nAsh,a,60,100\nAsh,x,39,100\nAsh,x,1,100\nOak,a,3,10\nOak,x,7,10\n"},
        f"{CHECK} --pivot party,n --classes a,b --total all --sum",
        [],
    ),
    "unused gaps": ({"t.csv": SHARES + "Elm,,55\nFir,97,(S)\n"}, f"{CHECK} --classes a,b", ["'Fir'", "'Elm'"]),
    "overseas votes": (
        {"t.csv": "ward,area,a,b\nw1,Ash,5,1\nw2,Ash,1,3\nw3,Oak,3,7\nabroad,,1,4\n"},
        f"{CHECK} --classes a,b --sum",
        ["no 'area': 1", "differ in 'ward'"],
    ),
    "codes without zeros": (
        {"p.csv": "lat,lon,text\n45,-93,one\n30,-97,two\n", "c.csv": "STATEFP,COUNTYFP,lat,lon\n90,13,45,-93\n91,1,30,-97\n", "t.csv": "fips,a,b\n09013,1,9\n90013,6,4\n91001,3,7\n"},
        "check p.csv --text text --place lat,lon --centers c.csv --centers-key STATEFP+COUNTYFP --proportions t.csv --key fips --classes a,b",
        [],
    ),
    "reddit dump": (
        {"RC_2020-01.zst": long_window(jsonl(*tweets(), *tweets(user="[deleted]")))},
        on("RC_2020-01.zst"),
        ["names nobody: 2 ('[deleted]')"],
    ),
    "twitter archive": (
        {"p.js": "window.YTD.tweets.part0 = " + json.dumps(tweets(lambda tweet: {"tweet": tweet}), indent=1)},
        f"check p.js --text tweet.text {TERMS}",
        [],
    ),
    "twitter stream": (
        {"p.jsonl": jsonl({"delete": {}}, *tweets(lambda t: t | {"text": "cut…", "extended_tweet": {"full_text": t["text"]}}))},
        f"check p.jsonl --text text {TERMS}",
        ["none of the named fields skipped: 1", "cut short"],
    ),
    "pages": ({"p.jsonl": jsonl(*({"data": [tweet], "meta": {}} for tweet in tweets()))}, on("p.jsonl"), []),
    "pages by their path": (
        {"p.json": json.dumps({"data": tweets(), "meta": {}}, indent=1)},
        "check p.json --text data.text --user data.user --bag data.area --proportions t.csv",
        [],
    ),
    "geojson point": (
        {"p.jsonl": jsonl(*tweets(point)), "c.csv": "area,lat,lon\nAsh,45,-93\nOak,30,-97\n"},
        "check p.jsonl --text text --place geo.coordinates.1,geo.coordinates.0 --centers c.csv --proportions t.csv",
        [],
    ),
    "field that one file lacks": (
        {"p/_a_.jsonl": jsonl(*tweets(lambda t: t | {"place": {"name": t["area"]}})), "p/b.jsonl": jsonl(*tweets(place=None)), "p/c.jsonl": jsonl(*tweets())},
        "check p --text text --no-user --bag place.name --proportions t.csv",
        ["b.jsonl has rows without the field"],
    ),
    "mastodon": (
        {"p.jsonl": jsonl(*tweets(lambda t: {"content": f"<p>{t['text'].replace('#', '<a>#<span>')}</span></a></p>"}))},
        f"check p.jsonl --text content {TERMS}",
        ["HTML"],
    ),
}  # fmt: skip


@pytest.mark.parametrize(("inputs", "command", "notes"), READ.values(), ids=READ)
def test_downloads_are_read_as_they_come(run, inputs, command, notes):
    write(inputs)
    summary = run(f"{command} --json").json
    assert_joined(summary)
    assert len(summary["notes"]) == len(notes), summary["notes"]
    assert all(part in note for part, note in zip(notes, summary["notes"], strict=True)), summary["notes"]


# The files, the command, what the error says, and the flags that it names.
REFUSED = {
    "damaged character": (
        {"p.csv": (POSTS + "u1,Ash,East,día más\n" * 20).encode() + b"u1,Ash,East,caf\xc3\n"}, CHECK, "line 24 is not UTF-8", "--encoding utf-8"
    ),
}  # fmt: skip


@pytest.mark.parametrize(("inputs", "command", "cause", "advice"), REFUSED.values(), ids=REFUSED)
def test_the_advice_of_a_refusal_works(run, inputs, command, cause, advice):
    follow(run, inputs, command, {advice: AS_SAID})
    assert cause in run(command, 2).err


def test_a_class_under_another_name_is_not_zero(run):
    write({"t.csv": "area,party,n\nAsh,a,6\nAsh,b,4\nOak,a,3\nOak,b party,7\n"})
    command = f"{CHECK} --pivot party,n --json --classes"
    summary = run(f"{command} a,b").json
    assert summary["sources"][0]["unmatched_keys"]["examples"] == ["Oak"]
    assert "write 'b+b party'" in summary["notes"][0]
    assert_joined(run(f"{command} 'a,b=b+b party'").json)


def test_rows_that_repeat_their_last_columns_are_named_as_such(run):
    write({"t.csv": "area;party;n\nAsh;a;6;b;4\nOak;a;3;b;7\n"})
    assert "repeat the header's last columns" in run(f"{CHECK} --pivot party,n --classes a,b", 2).err


def test_short_names_in_other_scripts_are_masked(run):
    write(
        {
            "p.csv": POSTS.replace("Ash", "青山").replace("Oak", "IN"),
            "t.csv": SHARES.replace("Ash", "青山").replace("Oak", "IN"),
        }
    )
    assert run(f"{CHECK} --json").json["masked_names"] == 1


def test_the_social_security_administrations_life_tables(run):
    life = "Cohort life tables\nby year of birth\nYear,x,q(x),l(x)\n" + "".join(
        f"1990,{x},0.1,{{}}\n" for x in range(40)
    )
    tables = {f"CohLifeTables_{sex}_Alt2.csv": life.format(100, *[left] * 39) for sex, left in (("F", 100), ("M", 50))}
    write({"p.csv": "name,text\nSam,one\n", "yob1990.txt": "Sam,F,10\nSam,M,20\n", **tables})
    command = "check p.csv --text text --first-name name --births yob1990.txt --life-table 'Coh*.csv' --year 2020"
    assert run(f"{command} --json").json["sources"][0]["shares"]["F"]["mean"] == pytest.approx(0.5)


def test_users_text_cannot_steer_the_terminal(run):
    write({"t\x1b[2J.csv": "Title\narea,a\x1b[31m,b\x9b\nAsh,60,40\nOak,30,70\nE\x1b]0;x\x07,50,50\n"})
    command = CHECK.replace("t.csv", shlex.quote("t\x1b[2J.csv"))
    for result in (run(command), run(f"{command} --key z", 2), run(f"{command} --\x1bc", 2)):
        assert "\\x1b" in result.out + result.err
        assert not re.search("[\x1b\x07\x9b]", result.out + result.err)


def test_a_report_names_no_folder_and_no_rare_key(run, tmp_path):
    folder = tmp_path / "jane doe's study"
    folder.mkdir()
    posts = pd.read_csv("posts.csv")
    strays = pd.DataFrame({"user": range(31), "region": ["12 Elm Street", *["Atlantis"] * 30], "text": "hello"})
    (folder / "posts.csv").write_text("A title\n" + pd.concat([posts, strays]).to_csv(index=False))
    here = shlex.quote(str(folder))
    flags = f"--text text --user user --bag region --proportions {tmp_path}/counts.csv --classes cat,dog --model LR"
    assert "12 Elm Street" in run(f"fit {here}/posts.csv {flags} -o {here}/m.llp --report {here}/r.html").out
    page = (folder / "r.html").read_text(encoding="utf-8")
    assert all(part in page for part in ("posts.csv", "Atlantis", "title lines skipped"))
    assert not any(part in page for part in ("Elm Street", "jane", tmp_path.name))


def test_markup_gives_no_terms(run, people):
    people.assign(text='<p><a href="x" class="y">' + people["text"] + " &amp; so</a></p>").to_csv("posts.csv")
    run(
        "fit posts.csv --text text --user user --bag region --proportions counts.csv --classes cat,dog --model LR -o m.llp"
    )
    terms = set(load("m.llp")[0].terms_)
    assert "kitten" in terms
    assert not terms & {"href", "p", "amp"}
