# ruff: noqa: E501
"""Advice on `check`'s flags and inputs: posts, sources of bags, labels and keywords."""

import pandas as pd
import pytest

from tests.advice.cases import AS_SAID, CHECK, POSTS, TERMS, cases, follow

BASE, BAG = "check p.csv --text text --user user", "--bag area --proportions t.csv"
TWICE = {"p.csv": POSTS + "u1,Ash,East,again\n"}
LABELS = {"l.csv": "user,label\nu1,a\nu2,b\n"}


KEYWORDS = {"k.csv": "phrase,label\none,a\ntwo,b\n"}
FOLLOWS = {"f.csv": "user,account\nu1,Ash\nu2,Oak\n"}
CENTRES = "area,lat,lon\nAsh,45,-93\nOak,30,-97\n"
POINTS = {"p.csv": "user,lat,lon,text\nu1,45,-93,one\nu2,30,-97,two\n", "c.csv": CENTRES}
PLACES = f"{BASE} --place lat,lon --centers c.csv --proportions t.csv"
NEAR_ZERO = {
    "p.csv": "user,lat,lon,text\nu1,45,-73,one\nu2,30,-77,two\n",
    "c.csv": "area,lat,lon\nAsh,45,-73\nOak,30,-77\n",
}
NAMES = {"p.csv": "user,name,text\nu1,Ash Lee,one\nu2,Oak Ray,two\n"}


def has(**values):
    def right(summary):
        assert {name: summary[name] for name in values} == values

    return right


labelled, with_keywords = has(labels={"a": 1, "b": 1}), has(keywords={"count": 2, "unmatched": []})
one_label = has(labels={"a": 1, "b": 0})

FLAGS = {
    "no content": ({}, f"check p.csv --user user {BAG}", {"--text": "--text text", "--features": "--features state"}),
    "no source": (LABELS | KEYWORDS, BASE, {"--bag with --proportions": BAG, "--labels": ("--labels l.csv", labelled), "--keywords": ("--keywords k.csv", with_keywords)}),
    "no kind of source": (FOLLOWS | {"c.csv": CENTRES}, f"{BASE} --proportions t.csv", {
        "--bag": "--bag area",
        "--place": (POINTS, "--place lat,lon --centers c.csv"),
        "--first-name": (NAMES, "--first-name name"),
        "--follows": "--follows f.csv",
        "--terms": TERMS,
    }),
    "no table": ({}, f"{BASE} --bag area", {"needs --proportions after it": "--proportions t.csv"}),
    "another source's flag": ({}, f"{CHECK} --max-km 5", {"Leave it out": CHECK}),
    "flag twice": ({}, f"{BASE} --bag area --proportions t.csv --proportions tags.csv --terms", {"after the one that starts it": f"{CHECK} {TERMS}"}),
    "no pair": ({"t.csv": "area,year,a,b\nAsh,1,60,40\nOak,1,30,70\n"}, f"{CHECK} --where 1", {"NAME=VALUE": "--where year=1"}),
    "one coordinate": (POINTS, PLACES.replace("lat,lon", "lat"), {"two columns with a comma between them": PLACES}),
    "one share": ({}, f"{CHECK} --class-shares a=0.2", {"A=0.2,B=0.8": "--class-shares a=0.2,b=0.8", "A=20%,B=80%": "--class-shares a=20%,b=80%"}),
    "other shares": ({}, f"{CHECK} --class-shares x=0.2,y=0.8", {"Name them alike": "--class-shares a=0.2,b=0.8", "--classes renames": ("--classes x=a,y=b", has(classes=["x", "y"]))}),
    "people or posts": (TWICE, CHECK.replace(" --user user", ""), {"--user user": AS_SAID, "--no-user": ("--no-user", has(posts=3, people=None, rows_in_no_bag=0))}),
    "keywords without text": (KEYWORDS, "check p.csv --features state --keywords k.csv", {"need --text": ("--text text", with_keywords)}),
    "terms without text": ({}, f"check p.csv --features state {TERMS}", {"needs --text": "--text text"}),
    "follows without users": (FOLLOWS, "check p.csv --text text --follows f.csv --proportions t.csv", {"needs --user": "--user user"}),
    "other followers": ({"f.csv": "user,account\n1,Ash\n2,Oak\n"}, f"{BASE} --follows f.csv --proportions t.csv", {"Use the same ids in both": FOLLOWS}),
}  # fmt: skip

CENTERS = {
    "centres' key": (POINTS | {"c.csv": CENTRES.replace("area", "town")}, PLACES, {"as --centers-key": "--centers-key town"}),
    "nameless centre": (POINTS | {"c.csv": CENTRES + ",10,10\n"}, PLACES, {"Give each centre a key": {"c.csv": CENTRES + "Elm,10,10\n"}, "remove the row": POINTS}),
    "no latitude": (POINTS | {"c.csv": CENTRES.replace("lat", "y")}, PLACES, {"Name one of its columns 'latitude'": {"c.csv": CENTRES.replace("lat", "latitude")}}),
    "longitude first": (POINTS, PLACES.replace("lat,lon", "lon,lat"), {"Latitude comes first": PLACES}),
    "swapped, in range": (NEAR_ZERO, PLACES.replace("lat,lon", "lon,lat"), {"latitude comes first": PLACES}),
    "no minus": (POINTS | {"p.csv": POINTS["p.csv"].replace("-", "")}, PLACES, {"west of Greenwich are negative": POINTS}),
    "far": (POINTS | {"c.csv": CENTRES.replace("-9", "-8")}, PLACES, {"raise --max-km": "--max-km 1000"}),
}  # fmt: skip

KNOWN = {
    "labels of nothing": ({"l.csv": "id,label\nu1,a\nu2,b\n"}, f"{CHECK} --labels l.csv", {
        "It needs 'text' as in the posts": ({"l.csv": "text,label\nthree,a\nfour,b\n"}, labelled),
        "the column 'user'": (LABELS, labelled),
    }),
    "labels of people": (LABELS, f"check p.csv --text text {BAG} --labels l.csv", {"a fit with --user": ("--user user", labelled)}),
    "no column of labels": ({"l.csv": "user,pet\nu1,a\nu2,b\n"}, f"{CHECK} --labels l.csv", {"Name one of its columns 'label'": (LABELS, labelled)}),
    "two labels": ({"l.csv": LABELS["l.csv"] + "u1,b\n"}, f"{CHECK} --labels l.csv", {"Give each person one label": (LABELS, labelled)}),
    "NA as a label": ({"p.csv": "text,y\none,a\ntwo,b\nthree,NA\n"}, "check p.csv --text text --label y", {"Empty those cells": ({"p.csv": "text,y\none,a\ntwo,b\nthree,\n"}, labelled), "rename the class": ({"p.csv": "text,y\none,a\ntwo,b\nthree,N.Am.\n"}, has(labels={"a": 1, "b": 1, "N.Am.": 1}))}),
    "other labels": ({"l.csv": "user,label\nu1,a\nu2,unsure\n"}, f"{CHECK} --labels l.csv", {"Name them alike": (LABELS, labelled), "leave those labels empty": ({"l.csv": "user,label\nu1,a\nu2,\n"}, one_label)}),
    "other keywords": ({"k.csv": "phrase,label\none,x\ntwo,y\n"}, f"{CHECK} --keywords k.csv", {"Name them alike": (KEYWORDS, with_keywords), "--classes renames": ("--classes x=a,y=b", with_keywords)}),
    "keyword of no class": ({"k.csv": "phrase,label\none,a\ntwo,\n"}, f"{CHECK} --keywords k.csv", {"Give each row a label": (KEYWORDS, with_keywords), "remove the row": ({"k.csv": "phrase,label\none,a\n"}, has(keywords={"count": 1, "unmatched": []}))}),
    "negative count": ({"k.csv": "phrase,label,count\none,a,-1\ntwo,b,1\n"}, f"{CHECK} --keywords k.csv", {"a number from 0": ({"k.csv": "phrase,label,count\none,a,2\ntwo,b,1\n"}, with_keywords)}),
}  # fmt: skip


@cases(FLAGS | CENTERS | KNOWN)
def test_advice_on_a_source(shell, case):
    follow(shell, *case)


def rows(*cells):
    """Twenty rows, whose column x ends in these cells."""
    return {
        "p.csv": pd.DataFrame(
            {"area": ["Ash", "Oak"] * 10, "state": "East", "x": [cells[0]] * (20 - len(cells)) + list(cells)}
        )
    }


X = f"check p.csv --no-user {BAG} --features x"
FEATURES = {
    "number": (rows("1", "one"), X, {"Correct it": rows("1", "2"), "leave it empty": rows("1", ""), "'x:category' in --features": "--features x:category"}),
    "boolean": (rows("true", "maybe"), X, {"Correct it": rows("true", "false"), "leave it empty": rows("true", ""), "'x:category' in --features": "--features x:category"}),
    "date": (rows("01/02/2024", "03/04/2024"), X, {"Write dates as in 2024-01-31": rows("2024-02-01", "2024-04-03")}),
    "lists": ({"p.parquet": rows(["a"])["p.csv"]}, X.replace("p.csv", "p.parquet") + ",state", {"Leave it out of --features": "--features state"}),
}  # fmt: skip


@cases(FEATURES)
def test_advice_on_a_feature(shell, case):
    follow(shell, *case, has(posts=20, rows_in_no_bag=0))


def births(years, sex="F"):
    return {"b.csv": "name,sex,year,n\n" + "".join(f"Sam,{sex},{year},10\nSam,M,{year},30\n" for year in years)}


def life(ages=range(101), first="100"):
    cells = "".join(f"1950,{sex},{age},{100 if age else first}\n" for sex in "FM" for age in ages)
    return {"life.csv": f"birth_year,sex,age,lx\n{cells}"}


def share_of(name, share):
    def right(summary):
        assert summary["sources"][0]["shares"][name]["mean"] == pytest.approx(share)

    return right


SAM = {"p.csv": "name,text\nSam,one\n"} | births([1990]) | life()
SEXES = "check p.csv --text text --first-name name --births b.csv --life-table life.csv --year 2020"
# Those born from 1920 to 2007 are 13 to 100 years old, and 12 of those years are under 25.
EVERY_YEAR, young = births(range(1920, 2008)), share_of("13-24", 12 / 88)
SSA = {"ssa/yob1990.txt": "Sam,F,10\nSam,M,30\n"}
BIRTHS = {
    "no year": (SAM, SEXES.replace(" --year 2020", ""), {"needs --year after it": "--year 2020"}),
    "period table": (SAM | {"PerLifeTables.csv": life()["life.csv"]}, SEXES.replace("life.csv", "PerLifeTables.csv"), {
        "Give the cohort tables, CohLifeTables_*.csv": ({"CohLifeTables_1.csv": life()["life.csv"]}, "--life-table 'CohLifeTables_*.csv'"),
    }),
    "other sex": (SAM | births([1990], "W"), SEXES, {"must be F or M": SAM}),
    "negative survivors": (SAM | life(first="-1"), SEXES, {"a number from 0": SAM}),
    "an age twice": (SAM | life([*range(101), 7]), SEXES, {"Remove the row": SAM}),
    "some ages": (SAM | life(range(0, 101, 5)), SEXES, {"at every age from 0": SAM}),
    "too young": (SAM, SEXES.replace("2020", "2000"), {"Check --year": "--year 2020", "and --min-age": "--min-age 5"}),
    "falling ages": (SAM | EVERY_YEAR, f"{SEXES} --ages 10", {"--ages must rise from above --min-age 13": ("--ages 25", young)}),
    "few years": (SAM, f"{SEXES} --ages 25", {"Read the files of all years": (EVERY_YEAR, young)}),
    "late year": (SAM | EVERY_YEAR, f"{SEXES.replace('2020', '2030')} --ages 25", {"lower --year": ("--year 2020", young)}),
    "other lines": (SAM | {"ssa/yob1990.txt": "Sam,10,F\n"}, SEXES.replace("b.csv", "ssa"), {"must read like Mary,F,7065": SSA}),
    "other letters": (SAM | {"ssa/yob1990.txt": "Sam,W,10\n"}, SEXES.replace("b.csv", "ssa"), {"must read like Mary,F,7065": SSA}),
    "zipped": (SAM | {"names.zip": {"yob1990.txt": "Sam,F,10\nSam,M,30\n", "yob1991.txt": "Sam,F,10\n"}}, SEXES.replace("b.csv", "names.zip"), {"Unzip names.zip": (SSA, "--births ssa")}),
}  # fmt: skip


@cases(BIRTHS)
def test_advice_on_births(shell, case):
    follow(shell, *case, share_of("F", 0.25))
