# ruff: noqa: E501
"""Advice on tables of proportions: their keys, classes, units and repeated rows."""

import pytest

from llpfast.io import read_proportions
from tests.advice.cases import AS_SAID, CHECK, SHARES, cases, follow, refuses, write

AB, PIVOT = f"{CHECK} --classes a,b", f"{CHECK} --pivot party,n --classes a,b"
WITH_TOTAL = {"t.csv": "area,a,x,n\nAsh,600,400,1000\nOak,300,700,1000\n"}
OFFICES = (
    "area,office,party,n\nAsh,Mayor,a,6\nAsh,Mayor,b,4\nOak,Mayor,a,3\nOak,Mayor,b,7\nAsh,Clerk,a,1\nOak,Clerk,b,9\n"
)
RACES = "area,year,office,a,b\nAsh,1,Mayor,6,4\nOak,1,Mayor,3,7\nAsh,2,Mayor,1,1\nOak,2,Mayor,1,1\nAsh,1,Clerk,1,2\nOak,1,Clerk,1,2\n"
NAMESAKES = "state,area,a,b\nEast,Ash,6,4\nWest,Ash,1,9\nWest,Oak,3,7\n"
BANDS = {"t.csv": "area,a,b\nAsh,6,4\nOak,3,7\n"}, AB
WARDS = "area,ward,a,b\nAsh,x,5,1\nAsh,y,1,3\nOak,z,3,7\n"
PARTS = "area,part,pct_a,pct_b,a,b\nAsh,old,60,40,3,2\nAsh,new,60,40,9,6\nOak,old,30,70,3,7\n"
MINOR = "area,party,n,all\nAsh,a,600,1000\nAsh,x,300,1000\nAsh,y,100,1000\nOak,a,3,10\nOak,x,5,10\nOak,y,2,10\n"


def table(text):
    return {"t.csv": text}


def with_key(command, column, first, second):
    """Posts that have a second column of the key, and the command that uses it."""
    posts = {"p.csv": f"user,{column},area,text\nu1,{first},Ash,one\nu2,{second},Oak,two\n"}
    return posts, command.replace("--bag area", f"--bag {column}+area --key {column}+area")


def only_ash(summary):
    source = summary["sources"][0]
    assert (source["bags"], source["shares"]["a"]["mean"]) == (1, pytest.approx(0.6))
    assert source["unmatched_keys"]["examples"] == ["Oak"]


KEYS = {
    "which key": (table("x,y,a,b\nAsh,p,60,40\nOak,q,30,70\n"), CHECK, {"Pass one of 'x', 'y', 'a', 'b' as --key": "--key x"}),
    "other keys": (table("area,town,a,b\n1,Ash,60,40\n2,Oak,30,70\n"), AB, {"the same kind of key": "--key town"}),
    "merged cells": (table("area,a,b\nAsh,5,1\n,1,3\nOak,2,3\n,1,4\n"), f"{AB} --sum", {"fill in the key on every row": table("area,a,b\nAsh,5,1\nAsh,1,3\nOak,2,3\nOak,1,4\n")}),
    "no such value": (table(OFFICES), f"{PIVOT} --where office=Mayer", {"It has 'Mayor'": "--where office=Mayor"}),
    "small bags": ({}, f"{CHECK} --min-size 5", {"Lower --min-size": "--min-size 1"}),
}  # fmt: skip

REPEATED_KEYS = {
    "offices": (table(OFFICES), PIVOT, {"--where office=Mayor": AS_SAID, "--key office+area": with_key(PIVOT, "office", "Mayor", "Mayor")}),
    "offices, added": (table(OFFICES), f"{PIVOT} --sum", {"--where office=Mayor": AS_SAID}),
    "a rare office first": (table("area,office,a,b\nAsh,Clerk,1,1\nAsh,Mayor,6,4\nOak,Mayor,3,7\n"), AB, {"--where office=Mayor": AS_SAID}),
    "years and offices": (table(RACES), AB, {"--where year=1,office=Mayor": AS_SAID}),
    "offices of one year": (table(RACES), f"{AB} --where year=1", {"--where year=1,office=Mayor": AS_SAID}),
    "years": (table("area,year,a,b\nAsh,1,5,1\nAsh,2,1,3\nOak,1,3,7\n"), f"{AB} --sum", {"--sum-over year": AS_SAID}),
    "namesakes": (table(NAMESAKES), f"{AB} --sum", {"--key state+area": with_key(AB, "state", "East", "West")}),
    "namesakes with codes": (table("state,state_code,area,a,b\nEast,E,Ash,6,4\nWest,W,Ash,1,9\nWest,W,Oak,3,7\n"), AB, {"--key state+area": with_key(AB, "state", "East", "West")}),
    "wards": (table(WARDS), AB, {"--sum": AS_SAID}),
    "wards as bags": (table("area,ward,a,b\nAsh,x,6,4\nAsh,y,1,3\nOak,z,3,7\n"), AB, {"--key ward+area": with_key(AB, "ward", "x", "z")}),
    "numbered rows": (table("area,draft,a,b\nAsh,1,1,1\nAsh,2,6,4\nOak,2,3,7\n"), AB, {"--where COLUMN=VALUE": "--where draft=2", "--key COLUMN+area": with_key(AB, "draft", 2, 2)}),
    "shares": (table(PARTS), (ADDED := f"{CHECK} --classes a=pct_a,b=pct_b --sum"), {
        "--where part=old": AS_SAID,
        "--key part+area": with_key(ADDED, "part", "new", "old"),
        "counts as --classes, with --sum": "--classes a,b",
    }),
    "counts near 100": (table("area,ward,a,b\nAsh,x,70,25\nAsh,y,44,51\nOak,z,30,70\n"), f"{AB} --sum", {"--sum-over ward": AS_SAID}),
    "stated shares": (table(PARTS), f"{ADDED} --out-of 100", {"with --sum and without --out-of": f"{AB} --sum"}),
    "long shares": (table("area,ward,party,pct,n\nAsh,x,a,83,5\nAsh,x,b,17,1\nAsh,y,a,25,1\nAsh,y,b,75,3\nOak,z,a,30,3\nOak,z,b,70,7\n"), f"{AB} --pivot party,pct", {"counts as --pivot, with --sum": "--pivot party,n --sum"}),
}  # fmt: skip

CLASSES = {
    "which classes": (table("area,x,y,pct\nAsh,6,4,60\nOak,3,7,30\n"), CHECK, {"--classes A=COLUMN,B=COLUMN": "--classes a=x,b=y", "--classes A=COLUMN,B": "--classes a=pct,b"}),
    "means, unnamed": (table("area,wage\nAsh,61.5\nOak,20.2\n"), CHECK, {"count how many fall in each band": BANDS}),
    "percentages of a total": (table("area,pct,n,all\nAsh,60,600,1000\nOak,30,600,2000\n"), f"{CHECK} --classes a=pct,b --total all", {"Leave out --total": f"{CHECK} --classes a=pct,b", "a column of counts": "--classes a=n,b"}),
    "counts as the total": (table("area,sex,n,all\nAsh,T,10,10\nAsh,a,6,10\nOak,T,20,20\nOak,a,6,20\n"), f"{CHECK} --pivot sex,n --classes a,b --total n", {"a column of totals": "--total all", "that is the total": "--total T"}),
    "a class twice": ({}, f"{CHECK} --classes a=a,a=b", {"name each class once": "--classes a=a,b=b"}),
    "one class": ({}, f"{CHECK} --classes a", {"a column for each of two or more classes": "--classes a,b", "a column of shares and a name for the rest": "--classes a,other"}),
    "total without a rest": (WITH_TOTAL, f"{CHECK} --classes a,x --total n", {"one class that takes the rest": "--classes a,other"}),
    "no rest": (WITH_TOTAL, AB, {
        "give each class a column": "--classes a,b=x",
        "name the totals with --total": "--total n",
        "if rates, pass --out-of": "--out-of 1000",
        "count how many fall in each band": BANDS,
    }),
    "small total": (table("area,a,x,n\nAsh,600,4,1000\nOak,300,7,1000\n"), f"{AB} --total x", {"covers them as --total": "--total n"}),
    "total as a class": (table("area,a,total\nAsh,6,10\nOak,3,10\nElm,1,9\n"), f"{CHECK} --classes a,total", {"--total total and, in its place in --classes, a name that is no column": "--total total --classes a,other"}),
    "total as a third class": (table("area,a,b,total\nAsh,6,4,10\nOak,3,7,10\nElm,1,8,9\n"), f"{AB},total", {"Leave it out of --classes": AB, "--total total": "--total total --classes a,b,other"}),
    "overlap": (table("area,x,y,other\nAsh,.6,.7,.1\nOak,.3,.9,.1\n"), f"{CHECK} --classes a=x,b=y", {"--classes a=x,other=": AS_SAID}),
    "other whole": (table("area,a,b\nAsh,.9,.6\nOak,.42,.98\n"), AB, {"the true whole as --out-of": "--out-of 1.5"}),
    "mixed units": (table("area,a,b,n\nAsh,.6,400,600\nOak,.3,700,300\n"), AB, {"columns of one kind": "--classes a=n,b", "write 'b='": "--classes a,b="}),
    "other names": ({"u.csv": "area,x,y\nAsh,.6,.4\nOak,.3,.7\n"}, (TWO := f"{CHECK} --bag area --proportions u.csv"), {"--classes renames": f"{TWO} --classes a=x,b=y"}),
    "minor classes": (table(MINOR), PIVOT, {"the rest needs --total": "--total all", "other=A+B in --classes": "--classes a,other=x+y"}),
    "pivot reversed": (table("area,party,n\nAsh,1,60\nAsh,2,40\nOak,1,30\nOak,2,70\n" + "".join(f"e{i},1,{i + 100}\n" for i in range(1000))), f"{CHECK} --pivot n,party", {"the column of classes first": "--pivot party,n --classes a=1,b=2"}),
}  # fmt: skip

NUMBERS = {
    "small percentages": (table("area,pct\nAsh,0.6\nOak,0.3\n"), f"{CHECK} --classes a=pct,b", {
        "--out-of 1": AS_SAID,
        "--out-of 100": ("--out-of 100", lambda summary: assert_mean(summary, 0.0045)),
    }),
    "rates": (table("area,per_1000\nAsh,600\nOak,300\n"), f"{CHECK} --classes a=per_1000,b", {"--out-of 1000": AS_SAID}),
    "measurements": (table("area,income\nAsh,60\nOak,30\n"), f"{CHECK} --classes a=income,b", {"--out-of 100": AS_SAID, "count how many fall in each band": BANDS}),
    "two wholes": (WITH_TOTAL, f"{AB} --total n --out-of 1000", {"in place of --total": f"{AB} --out-of 1000"}),
    "no whole": (WITH_TOTAL, f"{AB} --out-of 0", {"a number above 0": "--out-of 1000"}),
    "words": (table("area,won,a\nAsh,a,60\nOak,b,30\n"), f"{CHECK} --classes a=won,b", {"Name a column of counts, percentages or shares": AB}),
    "slip": (table(SHARES.replace("70", "7O")), AB, {"Correct it": table(SHARES), "empty the row's numbers": (table(SHARES.replace("30,70", ",")), only_ash)}),
    "gap": (table(SHARES.replace("30,70", ",70")), AB, {"0 if there were none": (table(SHARES.replace("30,70", "0,70")), lambda summary: assert_mean(summary, 0.3))}),
    "negative": (table(SHARES.replace("70", "-70")), AB, {"Correct it": table(SHARES), "empty the row's numbers": (table(SHARES.replace("30,70", ",")), only_ash)}),
    "long and negative": (table((LONG := "area,party,n\nAsh,a,6\nAsh,b,4\nOak,a,3\nOak,b,{}\n").format(-7)), PIVOT, {"Correct it": table(LONG.format(7)), "empty the row's numbers": (table(LONG.format("")), only_ash)}),
    "more than the whole": (table((OVER := "area,a,n\nAsh,6,10\nOak,{},10\nElm,1,9\n").format(30)), f"{AB} --total n", {"Correct the row": table(OVER.format(3))}),
}  # fmt: skip


def assert_mean(summary, share):
    assert summary["sources"][0]["shares"]["a"]["mean"] == pytest.approx(share)


@cases(KEYS | REPEATED_KEYS | CLASSES | NUMBERS)
def test_advice_on_a_table(shell, case):
    follow(shell, *case)


def test_one_ward_is_not_offered_as_the_row_of_every_key(shell):
    write(table(WARDS))
    refuses(lambda: read_proportions("t.csv", key="area", classes="a,b"), "`where={'COLUMN': 'VALUE'}`")
