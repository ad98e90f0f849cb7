import csv
import gzip
import json
import uuid
from itertools import count
from types import SimpleNamespace
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from xopen import xopen

from llpfast.io import InputWarning, Reader, read_posts
from llpfast.io.tables import lines
from llpfast.io.tables.quoting import Dialect, whole_rows

pytestmark = pytest.mark.filterwarnings("ignore::llpfast.io.InputWarning")

ROWS = [["01001", 'Café, "open"; late\nsecond line'], ["NA", "it’s fine"], ["Nan", ""]]
CLEAN = 'key,text\n01001,"Café, ""open""; late\nsecond line"\nNA,it’s fine\nNan,\n'


def read(path, columns=("key", "text"), reader=None):
    batches = (reader or Reader()).batches(path, columns)
    return [list(row) for table in batches for row in zip(*map(table.text, columns), strict=True)]


def write(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def separated(separator):
    return pd.DataFrame(ROWS, columns=["key", "text"]).to_csv(sep=separator, index=False)


SPELLINGS = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": separated("\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "semicolons": separated(";"),
    "pipes": separated("|"),
    "sep line": "sep=;\n" + separated(";"),
    "titles": "Posts, by county\n\n# Exported: today\n" + CLEAN.replace("key,text", "key,text,"),
    "blank rows": CLEAN.replace("NA,", "\n  \n,\nNA,") + "\n,\n",
    "header case": CLEAN.replace("key,text", '"KEY ", Text'),
    "space after separator": CLEAN.replace("01001,", "01001, "),
    "returns": separated("\t").replace("\n", "\r").replace("late\r", "late\n"),
    "mixed line ends": CLEAN.replace("text\n", "text\r").replace("fine\n", "fine\r\n"),
    "no last line end": CLEAN.rstrip(),
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_spellings_of_one_csv_give_the_same_rows(tmp_path, content):
    assert read(write(tmp_path / "posts.csv", content)) == ROWS


def test_formats_give_the_same_rows(tmp_path):
    records = [{"key": key, "text": text or None} for key, text in ROWS]
    pd.DataFrame(records).astype({"key": "category"}).to_parquet(tmp_path / "a.parquet")
    write(tmp_path / "b.jsonl", "\n\n".join(map(json.dumps, records)))
    write(tmp_path / "c.json", json.dumps(records, indent=1))
    write(tmp_path / "d.CSV.GZ", gzip.compress(CLEAN.encode()))
    workbook(tmp_path / "e.xlsx", notes=[["Read me"]], data=[["Title"], [], ["Key", "Text"], *ROWS])
    for path in tmp_path.iterdir():
        assert read(path) == ROWS, path
    assert read(tmp_path) == ROWS * 5
    assert read([tmp_path / "[ab].*", tmp_path / "a.parquet"]) == ROWS * 2


def test_whatever_is_skipped_is_noted(tmp_path):
    write(tmp_path / "posts.csv", "My title\n" + CLEAN + "\n,\n")
    write(tmp_path / "README.md", "")
    write(tmp_path / "_SUCCESS", "")
    reader = Reader()
    with pytest.warns(InputWarning):
        read(tmp_path, reader=reader)
    assert len(reader.notes) == 3
    for note, part in zip(
        reader.notes, ["not named as tables: 1", "title lines skipped: 1", "blank rows skipped: 2"], strict=True
    ):
        assert part in note


def test_long_ids_and_nested_fields_survive_json(tmp_path):
    records = [
        '{"user": {"id": 1234567890123456789}, "text": "half \\ud83d"}',
        '{"text": 12}',
        '{"user": {"id": 1234567890123456788}, "text": "b"}',
    ]
    rows = read(write(tmp_path / "a.jsonl", "\n".join(records)), ["user.id", "text"])
    assert rows == [["1234567890123456789", "half ?"], ["", "12"], ["1234567890123456788", "b"]]


def test_typed_keys_are_spelled_as_whole_numbers(tmp_path):
    pd.DataFrame({"key": [1001, np.nan, 1e15, 2.5], "user": [{"id": 7}] * 4}).to_parquet(tmp_path / "a.parquet")
    expected = [[key, "7"] for key in ("1001", "", "1000000000000000", "2.5")]
    assert read(tmp_path / "a.parquet", ["key", "user.id"]) == expected


def test_quotes_in_a_raw_tsv_are_text(tmp_path):
    path = write(tmp_path / "a.tsv", 'key\ttext\na\t"so it starts\nb\tmiddle\nc\tand ends"\n')
    assert read(path) == [["a", '"so it starts'], ["b", "middle"], ["c", 'and ends"']]


def test_an_empty_post_in_a_file_of_one_column_is_kept(tmp_path):
    assert read(write(tmp_path / "a.csv", 'text\n"a, b"\n""\nc\n'), ["text"]) == [["a, b"], [""], ["c"]]


def test_a_data_row_is_never_taken_for_the_header(tmp_path):
    with pytest.raises(ValueError, match=r"no column 'text'\. Its columns are 'key', 'body'"):
        read(write(tmp_path / "a.csv", "key,body\na,b\nkey,text\nc,d\n"))


def test_batches_keep_their_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 1000)
    path = write(tmp_path / "a.csv", "key,text\n" + 'k,"two\nlines"\n' * 1000)
    batches = list(Reader().batches(path, ["key"]))
    assert len(batches) > 1
    assert [table.where(row) for table in batches for row in range(len(table))] == [
        f"{path}, line {n}" for n in range(2, 2002, 2)
    ]


def test_utf8_after_a_long_ascii_start(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "ENCODING_SAMPLE", 20)
    content = "key,text\n" + "a,b\n" * 10 + "é,ü\n"
    assert read(write(tmp_path / "a.csv", content))[-1] == ["é", "ü"]
    late = write(tmp_path / "b.csv", content.encode("cp1252"))
    with pytest.raises(ValueError, match="`encoding`"):
        read(late)
    assert read(late, reader=Reader(encoding="cp1252"))[-1] == ["é", "ü"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'key,text\na,ok\nb,"open\nc,lost\nd,"x" y\n', "line 3: a quoted cell"),
        ("a.csv", 'key,text\na,"cut sho', "line 2: a quoted cell"),
        ("a.csv", "key,text\na,one, two\n", "line 2: .* has 3 cells, but the header has 2"),
        ("a.csv", "key,text\na,one\ntwo\n", "line 3: .* has 1 cells"),
        ("a.csv", "key,text,Text \na,b,c\n".replace("text", "TEXT"), "2 columns named 'text'"),
        ("a.csv", "", "empty"),
        ("a.csv", "key,text\n", "no rows"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-12], "Cannot read"),
        ("a.jsonl", '{"key": 1, "text": "a"}\n\n{"key": 2, "te', "line 3 is not valid JSON"),
        ("a.jsonl", '{"key": 1, "text": "a"}\n[7]\n', "line 2: each row must be a JSON object"),
        ("a.jsonl", '{"key": 1, "text": ["a"]}\n', "holds lists"),
        ("a.parquet", CLEAN, "Cannot read"),
        ("a.xlsx", CLEAN, "as a workbook"),
    ],
)
def test_broken_files_are_refused_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=message):
        read(write(tmp_path / name, content))


def test_a_workbook_with_two_tables_needs_a_sheet(tmp_path):
    path = workbook(tmp_path / "a.xlsx", one=[["key", "text"], [1, "a"]], two=[["key", "text"], [2, "b"]])
    with pytest.raises(ValueError, match="xlsx#one"):
        read(path)
    assert read(f"{path}#two") == [["2", "b"]]
    assert read([f"{path}#one", f"{path}#two"]) == [["1", "a"], ["2", "b"]]


def numbers(tmp_path, cells, separator=";", other="x", counts=(), **options):
    content = f"n{separator}other\n" + "".join(f'"{cell}"{separator}"{other}"\n' for cell in cells)
    return Reader(**options).table(write(tmp_path / "n.csv", content), ["n"]).numbers("n", counts).tolist()


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1.234", "0.5"], {}, [1.234, 0.5]),
        (["1.234", "12,5"], {}, [1234, 12.5]),
        (["1.234", "1.234.567"], {}, [1234, 1234567]),
        (["1,234", "987"], {"separator": ","}, [1234, 987]),
        (["1,234", "12,34,567.5"], {}, [1234, 1234567.5]),
        (["1.234", "987"], {"other": "0,75"}, [1234, 987]),
        (["1.234", "987"], {"counts": ["n"]}, [1234, 987]),
        (["1.230", "987"], {"separator": ","}, [1230, 987]),
        (["1.234", "2.500"], {"separator": ","}, [1.234, 2.5]),
        (["1.234", "987"], {"decimal": "."}, [1.234, 987]),
        (["1\xa0234,5", "1'000", "52 %", "−3", "１２", "1E+3", "+,5"], {}, [1234.5, 1000, 52, -3, 12, 1000, 0.5]),
        (["1.230", "0"], {"separator": ","}, [1.23, 0]),
        (["1.200E+03", "987"], {}, [1200, 987]),
        (["n/a", "", "1"], {}, [np.nan, np.nan, 1]),
    ],
)
def test_numbers_follow_the_evidence(tmp_path, cells, options, expected):
    np.testing.assert_array_equal(numbers(tmp_path, cells, **options), expected)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["987", "1.234"], {}, "line 3: '1.234' .*decimal="),
        (["987", "1.234"], {"separator": ",", "counts": ["n"]}, "line 3: '1.234' .*decimal="),
        (["1,5", "2,5", "2.5"], {}, "line 4: '2.5' .* one way"),
        (["1", "about 2"], {}, "line 3: 'about 2' in column 'n' is not a number"),
        (["1", "12 34"], {}, "is not a number"),
        (["1e999"], {}, "not a finite number"),
    ],
)
def test_doubtful_numbers_name_line_value_and_fix(tmp_path, cells, options, message):
    with pytest.raises(ValueError, match=message):
        numbers(tmp_path, cells, **options)


def test_typed_numbers_are_never_in_doubt(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[["n", "m"], [1.234, 1.234], [987, "n/a"], [5, 5]])
    table = Reader().table(path)
    assert table.numbers("n", ["n"]).tolist() == [1.234, 987, 5]
    np.testing.assert_array_equal(table.numbers("m", ["m"]), [1.234, np.nan, 5])


def test_an_overlong_cell_is_named_as_such(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "MAX_ROW_BYTES", 50)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 20)
    previous = csv.field_size_limit()
    with pytest.raises(ValueError, match="line 3: a row is longer than the limit of 50"):
        read(write(tmp_path / "posts.csv", "key,text\n1,short\n2," + "a" * 99 + "\n"))
    assert csv.field_size_limit() == previous


@pytest.mark.parametrize("seed", range(30))
def test_any_cut_into_blocks_gives_the_rows_that_were_written(tmp_path, monkeypatch, seed):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(lines, "BLOCK_BYTES", int(random.integers(12, 90)))
    pieces = ["a", "é", '"', ",", "\n", "\r\n", " b", ";"]
    rows = [[f"k{i}", "x" + "".join(random.choice(pieces, random.integers(25))) + "x"] for i in range(30)]
    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        dialect = {"lineterminator": ["\n", "\r\n"][seed % 2], "quoting": seed % 3 % 2, "delimiter": ",;"[seed % 5 % 2]}
        csv.writer(file, **dialect).writerows([["key", "text"], *rows])
    assert read(tmp_path / "a.csv") == rows


def test_later_json_blocks_may_change_types_and_fields(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 300)
    records = [{"user": {"id": 2**60 + i}, "text": f"t{i}"} for i in range(90)]
    records[30]["user"]["id"], records[45]["text"], records[60] = "named", "half \ud83d", {"limit": 3}
    records[75]["extended_tweet"] = {"full_text": "the whole"}
    path = write(tmp_path / "a.jsonl", "\n".join(map(json.dumps, records)))
    posts = read_posts(path, text="text", user="user.id")
    expected = {str(2**60 + i): [f"t{i}"] for i in range(90) if i not in (30, 60)}
    expected |= {"named": ["t30"], str(2**60 + 45): ["half ?"], str(2**60 + 75): ["the whole"]}
    assert dict(zip(posts.users, posts.X, strict=True)) == expected
    with pytest.raises(ValueError, match=r"no column 'user\.name'.* 'user\.id'"):
        read_posts(path, text="text", keys=["user.name"])


def test_irregular_rows_keep_their_places(tmp_path):
    content = "key,text\na,1\nb,2,,\n\nkey,text\nc,3\nd,4\n\nExported today\n"
    reader = Reader()
    assert read(write(tmp_path / "a.csv", content), reader=reader) == [["a", "1"], ["b", "2"], ["c", "3"], ["d", "4"]]
    assert [note.split(": ", 1)[1] for note in reader.notes] == [
        "blank rows skipped: 2.",
        "repeated headers skipped: 1.",
        "footnotes and comments skipped: 1.",
    ]


def test_linked_folders_are_read_once_and_lakes_are_refused(tmp_path):
    for name in ("posts", "elsewhere", "lake/_delta_log"):
        (tmp_path / name).mkdir(parents=True)
    write(tmp_path / "elsewhere/_a_.csv", CLEAN)
    (tmp_path / "posts/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/loop").symlink_to(tmp_path / "posts")
    assert read(tmp_path / "posts") == ROWS
    pd.DataFrame(ROWS, columns=["key", "text"]).to_parquet(tmp_path / "lake/part-0.parquet")
    for name in ("lake", "lake/*.parquet"):
        with pytest.raises(ValueError, match="Delta Lake"):
            read(tmp_path / name)


def test_rare_parquet_types(tmp_path):
    ids = [uuid.UUID(int=2**127 + i) for i in range(2)]
    columns = {
        "key": pa.array([own.bytes for own in ids], pa.uuid()),
        "text": pa.array(["a", "b"], pa.string_view() if int(pa.__version__.split(".")[0]) > 20 else None),
        "span": pa.array([b"\xff" * 12] * 2, pa.binary(12)),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == [[str(ids[0]), "a"], [str(ids[1]), "b"]]
    assert Reader().table(tmp_path / "a.parquet").filter([True, False]).plain_columns == ["key", "text"]
    with pytest.raises(ValueError, match="no text or number"):
        read(tmp_path / "a.parquet", ["span"])


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst"])
def test_compressed_files_are_read_whole_or_refused(tmp_path, suffix):
    with xopen(tmp_path / f"packed{suffix}", "wb") as file:
        file.write(CLEAN.encode())
    content = (tmp_path / f"packed{suffix}").read_bytes()
    assert read(write(tmp_path / "misnamed.csv", content)) == ROWS
    assert read(write(tmp_path / f"a.csv{suffix}", content)) == ROWS
    with pytest.raises(ValueError, match="Cannot read"):
        read(write(tmp_path / f"a.csv{suffix}", content[:-9]))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.dta", b"<stata_dta>", "Stata"),
        ("a.tar.gz", gzip.compress(b"x"), "archive"),
        ("a.csv", b"PAR1\x15\x04\x15\x80", "not text, but .*parquet"),
        ("a.zip", CLEAN, "not a zip"),
    ],
    ids=range(4),
)
def test_foreign_files_are_named(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=message):
        read(write(tmp_path / name, content))


@pytest.mark.parametrize("seed", range(5))
def test_rows_and_stray_quotes_are_those_of_the_standard_librarys_strict_reader(seed):
    random = np.random.default_rng(seed)
    request = SimpleNamespace(path="a.csv")
    for _ in range(200):
        text = "".join(random.choice(["a", '"', '""', ",", ',"', '",', "\n", "\r\n"], random.integers(16))) + "\n"
        each = text.splitlines(keepends=True)
        reader, starts = csv.reader(each, strict=True), [1]
        found = whole_rows(zip(map(str.encode, each), count(1)), Dialect(",", True), request)
        try:
            starts.extend(reader.line_num + 1 for _ in reader)
        except csv.Error:
            with pytest.raises(ValueError, match=f"line {starts[-1]}: a quoted cell"):
                list(found)
        else:
            assert [line for rows in found for line in rows.lines[:-1]] == starts[:-1], text


def jsonl(path, records):
    return write(path, "\n".join(own if isinstance(own, str) else json.dumps(own) for own in records))


def test_paths_lead_through_lists(tmp_path):
    records = [
        {"key": "a", "langs": ["en"], "tags": [{"text": "x"}], "box": [[[1.5, 2]]], "mixed": [1, [2]]},
        {"key": "b", "langs": [], "tags": None, "box": [[[3, 4]]]},
    ]
    pd.DataFrame(records).drop(columns="mixed").to_parquet(tmp_path / "a.parquet")
    for path in (jsonl(tmp_path / "a.jsonl", records), tmp_path / "a.parquet"):
        assert read(path, ["key", "langs.0", "tags.0.text", "box.0.0.1"]) == [["a", "en", "x", "2"], ["b", "", "", "4"]]
    with pytest.raises(ValueError, match="several shapes"):
        read(tmp_path / "a.jsonl", ["key", "mixed.0"])


def test_twitters_v2_rows_get_their_authors_and_places(tmp_path):
    tweets = [{"text": "one", "author_id": "1"}, {"text": "two", "author_id": "2", "geo": {"place_id": "p"}}]
    users = [{"id": "2", "location": "Oak"}, {"id": "1", "location": "Ash"}]
    includes = {"users": users, "places": [{"id": "p", "name": "Elm"}]}
    for pages in ([tweets], tweets):
        path = jsonl(tmp_path / "a.jsonl", [{"data": page, "includes": includes} for page in pages])
        assert read(path, ["text", "author.location", "place.name"]) == [["one", "Ash", ""], ["two", "Oak", "Elm"]]


def test_a_retweet_that_is_cut_short_is_read_from_its_original(tmp_path):
    records = [
        {"text": "RT @a: who…", "retweeted_status": {"text": "whole"}},
        {"text": "RT @b: lo…", "retweeted_status": {"text": "long…", "extended_tweet": {"full_text": "longer"}}},
        {"text": "RT @c: short", "retweeted_status": {"text": "short"}},
    ]
    posts = read_posts(jsonl(tmp_path / "a.jsonl", records), text="text")
    assert posts.X.tolist() == ["RT @a: whole", "RT @b: longer", "RT @c: short"]


def test_a_notice_in_plain_text_is_skipped_with_a_note(tmp_path):
    path = jsonl(tmp_path / "a.jsonl", [{"key": "a", "text": "b"}, "Exceeded connection limit", "312"])
    with pytest.warns(InputWarning, match="plain text skipped: 2"):
        assert read(path) == [["a", "b"]]


def test_merged_keys_are_filled_in_and_other_sheets_noted(tmp_path):
    path = workbook(tmp_path / "a.xlsx", one=[["key", "text"], ["a", "x"], [None, "y"]], two=[["key", "post"], [1, 2]])
    book = openpyxl.load_workbook(path)
    book["one"].merge_cells("A2:A3")
    book.save(path)
    with pytest.warns(InputWarning, match="only 'one' was read"):
        assert read(path) == [["a", "x"], ["a", "y"]]


def test_ids_that_were_floats_once_are_refused_but_snowflakes_are_not(tmp_path):
    ids = np.random.default_rng(0).integers(2**60, 2**61, 20)
    pd.DataFrame({"cast": ids.astype(float).astype(np.int64), "snowflake": ids >> 12 << 12, "true": ids}).to_parquet(
        tmp_path / "a.parquet"
    )
    table = Reader().table(tmp_path / "a.parquet")
    assert table.ids("snowflake").nunique() == table.ids("true").nunique() == 20
    with pytest.raises(ValueError, match="rounded"):
        table.ids("cast")


def test_placeholders_are_nobody_but_names_like_them_are_people(tmp_path):
    nobody = ["[deleted by user]", "[gelöscht]", "Unknown", "-", "-1", "#NAME?", "handle.invalid"]
    people = ["Nan", "0", "[TAG]", "unknown_artist", "<user 12>", "😀"]
    pd.DataFrame({"user": nobody + people, "text": "x"}).to_csv(tmp_path / "a.csv")
    assert read_posts(tmp_path / "a.csv", text="text", user="user").users.tolist() == people


def test_parquet_gives_the_same_rows_whoever_wrote_it(tmp_path):
    import polars as pl

    frame = pd.DataFrame({"key": [1001, 7, 2**60 + 1], "text": ["café", "two\nlines", None]})
    table, expected = pa.table(frame), [["1001", "café"], ["7", "two\nlines"], [str(2**60 + 1), ""]]
    frame.set_index("key").to_parquet(tmp_path / "index.parquet")
    frame.astype("category").to_parquet(tmp_path / "categories.parquet")
    pl.from_arrow(table).write_parquet(tmp_path / "polars.parquet")
    pq.write_table(table, tmp_path / "groups.PQ", row_group_size=1, compression="gzip")
    types = pa.schema({"key": pa.decimal128(20), "text": pa.binary()})
    pq.write_table(table.cast(types).rename_columns(["KEY ", "Text"]), tmp_path / "types.parquet")
    for path in tmp_path.iterdir():
        assert read(path) == expected, path


def test_an_open_document_spreadsheet(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = [
        f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in [["key", "text"], ROWS[1]]
    ]
    with ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="one">{"".join(rows)}</table:table>')
    assert read(tmp_path / "a.ods") == [ROWS[1]]


def test_the_headers_of_joined_files_are_no_rows(tmp_path):
    assert read(write(tmp_path / "a.csv", CLEAN.encode("utf-8-sig") * 2)) == ROWS * 2
    assert read(workbook(tmp_path / "a.xlsx", one=[["key", "text"], *ROWS] * 2)) == ROWS * 2


@pytest.mark.parametrize("encoding", ["ascii", "utf-16-le", "utf-16-be"])
def test_plain_letters_and_control_characters_need_no_note(tmp_path, encoding):
    reader, text = Reader(), "a long and plain text " * 9 + "\x1b[1m\x07"
    assert read(write(tmp_path / "a.csv", f"key,text\na,{text}\n".encode(encoding)), reader=reader) == [["a", text]]
    assert not reader.notes
