# ruff: noqa: E501
"""Advice on files of any kind: finding them, decoding them, splitting them into cells, and reading the cells."""

import json
import os
from io import BytesIO, StringIO
from pathlib import Path
from zipfile import ZipFile

import pandas as pd

from tests.advice.cases import AS_SAID, CHECK, POSTS, SHARES, cases, follow, on

AB, FRAME = f"{CHECK} --classes a,b", pd.read_csv(StringIO(POSTS))
RECORDS, AS_CSV = FRAME.to_dict("records"), ({"p.csv": POSTS}, CHECK)


def workbook(path, sheets=("first",)):
    with pd.ExcelWriter(buffer := BytesIO(), engine="openpyxl") as book:
        for sheet in sheets:
            FRAME.to_excel(book, sheet_name=sheet, index=False)
    path.write_bytes(buffer.getvalue())


def with_password(path):
    with ZipFile(path, "w") as archive:
        archive.writestr("p.csv", POSTS)
        archive.getinfo("p.csv").flag_bits |= 1


def renamed(old, new):
    return {new: lambda path: Path(old).rename(path)}, on(new)


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


FINDING = {
    "other suffix": ({"p/a.txt": POSTS}, on("p"), {"'p/*.txt'": on("'p/*.txt'")}),
    "device": ({}, on(os.devnull), {"Save its content to a file first": AS_CSV}),
    "lake": ({"lake/a.parquet": FRAME, "lake/_delta_log/0.json": "{}"}, on("lake"), {"to Parquet in another folder": ({"rows/a.parquet": FRAME}, on("rows"))}),
    "archive": ({"p.tar": "?"}, on("p.tar"), {"Unpack it": AS_CSV}),
    "database": ({"p.db": "?"}, on("p.db"), {"Export its table, and give the rows as CSV": AS_CSV, "or Parquet": ({"p.parquet": FRAME}, on("p.parquet"))}),
    "two tables": ({"t.zip": {"x.csv": SHARES, "y.csv": SHARES}}, CHECK.replace("t.csv", "t.zip"), {"'t.zip#x.csv'": "--proportions 't.zip#x.csv'", "unpack it": ({"x.csv": SHARES}, "--proportions x.csv")}),
    "password": ({"p.zip": with_password}, on("p.zip"), {"Unpack it": AS_CSV}),
    "two sheets": ({"p.xlsx": lambda path: workbook(path, ["first", "second"])}, on("p.xlsx"), {"'p.xlsx#first'": on("'p.xlsx#first'")}),
    "text as a workbook": ({"p.xls": POSTS}, on("p.xls"), {"end its name in .csv": renamed("p.xls", "q.csv")}),
    "JSON as CSV": ({"q.csv": FRAME.to_json(orient="records")}, on("q.csv"), {"End its name in .json": renamed("q.csv", "p.json")}),
    **{f"JSON by {orient}": ({"p.json": FRAME.to_json(orient=orient)}, on("p.json"), {"orient='records'": {"p.json": FRAME.to_json(orient="records")}}) for orient in ("columns", "index", "split")},
    "Parquet as text": ({"p.dat": FRAME.to_parquet()}, on("p.dat"), {"If it is Parquet": renamed("p.dat", "p.parquet"), "export it as CSV": AS_CSV}),
    "workbook as text": ({"p.dat": workbook}, on("p.dat"), {"a workbook": renamed("p.dat", "p.xlsx")}),
    "zip as text": ({"p.dat": {"p.csv": POSTS}}, on("p.dat"), {"a zip archive, give its name the usual suffix": renamed("p.dat", "p.zip")}),
}  # fmt: skip


def accented(encoding):
    return {"p.csv": f"{POSTS}u3,Büche,West,three\n".encode(encoding)}


def decoded(summary):
    assert summary["sources"][0]["unmatched_keys"]["examples"] == ["Büche"]


LATE_QUOTES = "user\tarea\ttext\n" + "u1\tAsh\tone\n" * 1100 + 'u1\tAsh\t"opens\nu2\tOak\ttwo\nu1\tAsh\t55"\n'
REPEATS = "area;party;n\nAsh;a;6;b;4\nOak;a;3;b;7\n"
SPLITTING = {
    "wrong encoding": (accented("cp1252"), f"{CHECK} --encoding ascii", {"Name its --encoding": ("--encoding cp1252", decoded), "save it as UTF-8": (accented("utf-8"), CHECK, decoded)}),
    "other encoding": (accented("cp850"), CHECK, {"the file's true --encoding": ("--encoding cp850", decoded)}),
    "stray quotes": ({"p.csv": LATE_QUOTES}, CHECK, {"--no-quotes": AS_SAID}),
    "open quote": ({"p.csv": POSTS.replace("one", '"one')}, CHECK, {"Close it": {"p.csv": POSTS.replace("one #north", '"one #north"')}, "--no-quotes": AS_SAID}),
    "inner quotes": ({"p.csv": POSTS.replace("one #north", '"one "so" far"')}, CHECK, {"double the quotes inside it": {"p.csv": POSTS.replace("one #north", '"one ""so"" far"')}}),
    "comma in a cell": ({"p.csv": POSTS.replace("one #north", "one, two")}, CHECK, {"Put quotes around cells that hold a separator": {"p.csv": POSTS.replace("one #north", '"one, two"')}}),
    "break in a cell": ({"p.csv": POSTS.replace("one #north", "one\nmore")}, CHECK, {"or a line break": {"p.csv": POSTS.replace("one #north", '"one\nmore"')}, "remove lines that are not data": AS_CSV}),
    "repeated columns": ({"t.csv": REPEATS}, f"{AB} --pivot party,n", {
        "a row of its own": {"t.csv": "area;party;n\nAsh;a;6\nAsh;b;4\nOak;a;3\nOak;b;7\n"},
        "its own names in the header": ({"t.csv": REPEATS.replace("party;n", "party;a;other;b")}, AB),
    }),
    "objects in a row": ({"p.json": " ".join(map(json.dumps, RECORDS))}, on("p.json"), {"one object per line": {"p.json": jsonl(RECORDS)}, "one array of objects": {"p.json": json.dumps(RECORDS)}}),
    "lists as rows": ({"p.json": jsonl([RECORDS[0], ["u2", "Oak"]])}, on("p.json"), {"must be a JSON object": {"p.json": jsonl(RECORDS)}}),
    "one name twice": ({"p.csv": POSTS.replace("state", "area")}, CHECK, {"Rename all but one": AS_CSV}),
}  # fmt: skip


def areas(wrap):
    return {"p.jsonl": jsonl(record | {"area": wrap(record["area"])} for record in RECORDS)}


def points(latitude):
    return {
        "p.csv": f"user,lat,lon,text\nu1,45,-93,one\nu2,30,-97,two\nu3,{latitude},-97,three\n",
        "c.csv": "area,lat,lon\nAsh,45,-93\nOak,30,-97\n",
    }


PLACES, MARKED = (
    "check p.csv --text text --user user --place lat,lon --centers c.csv --proportions t.csv",
    "area,a,b\nAsh,1.503,1.002\nOak,3,7\n",
)
CELLS = {
    "object": (areas(lambda area: {"id": area}), on("p.jsonl"), {"area.id": "--bag area.id"}),
    "list": (areas(lambda area: [area]), on("p.jsonl"), {"area.0": "--bag area.0"}),
    "list in Parquet": ({"p.parquet": FRAME.assign(area=[["Ash"], ["Oak"]])}, on("p.parquet"), {"area.0": "--bag area.0"}),
    "rounded ids": ({"p.csv": POSTS.replace("u1", "1.23E+17").replace("u2", "1.23E+17")}, CHECK, {"Export the ids as text": {"p.csv": POSTS.replace("u1", str(2**57)).replace("u2", str(2**57 + 1))}}),
    "word": (points("north"), PLACES, {"Correct it": points(60), "leave it empty": points("")}),
    "infinity": (points("inf"), PLACES, {"Correct it": points(60), "leave it empty": points("")}),
    "which mark": ({"t.csv": MARKED}, AB, {"--decimal .": AS_SAID, "--decimal ,": AS_SAID}),
    "two marks": ({"t.csv": "area;a;b\nAsh;0.6;0.4\nOak;0,3;0.7\n"}, AB, {"Write the whole column one way": {"t.csv": "area;a;b\nAsh;0.6;0.4\nOak;0.3;0.7\n"}}),
}  # fmt: skip


@cases(FINDING | SPLITTING | CELLS)
def test_advice_on_a_file(shell, case):
    follow(shell, *case)


def test_a_row_that_is_too_long(shell, monkeypatch):
    for name, n_bytes in {"BLOCK_BYTES": 100, "MAX_ROW_BYTES": 300}.items():
        monkeypatch.setattr(f"llpfast.io.tables.lines.{name}", n_bytes)
    row = "u1,Ash,East,more words\n"
    follow(shell, {"p.csv": POSTS + row[:-1] + " and on" * 99}, CHECK, {"Split it": {"p.csv": POSTS + row * 40}})
    opened = POSTS + 'u1,Ash,East,"more{}\n' + row * 40
    follow(shell, {"p.csv": opened.format("")}, CHECK, {"close its quote": {"p.csv": opened.format('"')}})
