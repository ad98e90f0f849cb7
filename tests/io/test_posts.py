import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from llpfast.io import InputWarning, read_posts, stream_posts
from llpfast.io.tables import lines, spill
from llpfast.io.tables.writer import write_batches


def test_a_persons_posts_are_pooled_across_files(tmp_path):
    (tmp_path / "1.csv").write_text("user,state,text\n007,Iowa,a\n7,,b\n007,ohio,c\n007,,d\n007,,e\n")
    (tmp_path / "2.csv").write_text("Text,User,State\nf,007 ,Ohio\ng,7,Utah\nh,x,\n")
    posts = read_posts(tmp_path, text="text", user="user", keys=["state"])
    assert posts.users.tolist() == ["007", "7", "x"]
    assert posts.X.tolist() == [list("acdef"), list("bg"), ["h"]]
    assert posts.n_posts.tolist() == [5, 2, 1]
    assert posts.details["state"].tolist() == ["ohio", "Utah", ""]
    assert posts.conflicts["state"].tolist() == [True, False, False]


def test_a_person_is_where_most_of_their_posts_are(tmp_path):
    rows = "a,0,0\n" * 3 + "a,48.85,2.35\na,40.71,-74.01\na,40.72,-74.02\na,,\nb,,\n"
    (tmp_path / "a.csv").write_text("user,lat,lon\n" + rows)
    posts = read_posts(tmp_path / "a.csv", user="user", places=[("lat", "lon")])
    np.testing.assert_array_equal(posts.details, [[40.71, -74.01], [np.nan, np.nan]])


def test_features_are_averaged_and_patterns_skip_the_keys(tmp_path):
    (tmp_path / "a.csv").write_text("user,bag,x1,x2\n1,9,1,10\n2,9,5,5\n1,9,3,20\n")
    posts = read_posts(tmp_path / "a.csv", features="*", user="user", keys="bag")
    assert posts.X.to_dict("list") == {"x1": [2, 5], "x2": [15, 5]}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"user": "x"}, "line 3: '1.2E\\+18' .* merges people"),
        ({"features": ["x"], "kinds": {"x": "complete"}}, "line 2: 'n/a' in column 'x'"),
        ({"features": ["y*"]}, "No column .* matches 'y\\*'"),
    ],
)
def test_gaps_are_refused(tmp_path, columns, message):
    (tmp_path / "a.csv").write_text("user,text,x\na,b,n/a\n,c,1.2E+18\n")
    with pytest.raises(ValueError, match=message):
        read_posts(tmp_path / "a.csv", **columns)


def test_streaming_keeps_people_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "MEMORY_BYTES", 10_000)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 4000)
    users = np.random.default_rng(0).integers(300, size=3000)
    frame = pd.DataFrame({"user": users, "text": np.arange(3000)}).astype(str)
    frame.to_csv(tmp_path / "a.csv", index=False)
    parts = list(stream_posts(tmp_path / "a.csv", text="text", user="user"))
    assert len(parts) > 3
    pooled = [pair for part in parts for pair in zip(part.users, part.X, strict=True)]
    assert sorted(pooled) == sorted(frame.groupby("user")["text"].agg(list).items())


def test_formulas_are_defused_in_csv_only(tmp_path):
    cells = ["=1+1", " +x", "@name", "@a_1@b.social", "@SUM(A1)", "@a|b!c", "-1", "\tx", "a=b"]
    table = pa.table({"=user": pa.array(cells, pa.large_string())})
    for name in ("a.csv", "a.tsv.gz", "a.parquet", "a.jsonl"):
        write_batches(tmp_path / name, [table, table])
    defused = {"'=user": ["'=1+1", "' +x", "@name", "@a_1@b.social", "'@SUM(A1)", "'@a|b!c", "-1", "'\tx", "a=b"] * 2}
    assert pd.read_csv(tmp_path / "a.csv").to_dict("list") == defused
    assert pd.read_csv(tmp_path / "a.tsv.gz", sep="\t").to_dict("list") == defused
    assert pd.read_parquet(tmp_path / "a.parquet")["=user"].tolist() == cells * 2
    assert pd.read_json(tmp_path / "a.jsonl", lines=True)["=user"].tolist() == cells * 2


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet", "a.xlsx"])
def test_rounded_ids_are_refused_in_every_format(tmp_path, name):
    frame, path = pd.DataFrame({"user": [1.2940123e18, 7.0], "text": "a"}), tmp_path / name
    {
        ".csv": frame.to_csv,
        ".jsonl": lambda path: frame.to_json(path, orient="records", lines=True),
        ".parquet": frame.to_parquet,
        ".xlsx": frame.to_excel,
    }[path.suffix](path)
    for columns in ({"user": "user"}, {"keys": ["user"]}):
        with pytest.raises(ValueError, match="rounded"):
            read_posts(path, text="text", **columns)


def test_ids_that_lost_their_last_digits_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("user,text\n" + "".join(f"12940123456789{i}0000,a\n" for i in range(3)))
    pd.DataFrame({"user": np.float32([2**25, 1]), "text": "a"}).to_parquet(tmp_path / "a.parquet")
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="rounded"):
            read_posts(path, text="text", user="user")


def test_markup_becomes_text_and_plain_text_stays(tmp_path):
    texts = {
        '<p>tea &amp; <a href="x" class="y">#<span>cake</span></a></p><p>two<br>three</p>': "tea & #cake two three",
        "R&amp;D &lt;3": "R&D <3",
        "a < b; <so> c > d & e": "a < b; <so> c > d & e",
    }
    pd.DataFrame({"text": list(texts)}).to_csv(tmp_path / "a.csv")
    with pytest.warns(InputWarning, match="HTML.*: 1"):
        posts = read_posts(tmp_path / "a.csv", text="text")
    assert [" ".join(text.split()) for text in posts.X] == list(texts.values())
    assert read_posts(tmp_path / "a.csv", text="text", markup=False).X.tolist() == list(texts)


def test_lists_are_whole_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 100)
    frame = pd.DataFrame({"user": np.repeat(np.arange(9), [1, 40, 2, 7, 1, 1, 30, 3, 15]), "text": range(100)}).astype(
        str
    )
    frame.to_csv(tmp_path / "a.csv", index=False)
    posts = read_posts(tmp_path / "a.csv", text="text", user="user")
    assert posts.X.tolist() == frame.groupby("user")["text"].agg(list).tolist()


TYPED = pd.DataFrame(
    {
        "user": ["a", "b", "a", "a"],
        "income": [1000.5, None, None, 3000.5],
        "zip": ["02134", "10001", "02134", None],
        "job": ["nurse", None, "cook", "cook"],
        "owner": [True, False, False, None],
        "joined": pd.to_datetime(["2020-01-01", None, "2020-01-03", None]),
        "bio": ["I like long walks", "cats and more cats", None, "tea at five daily"],
        "vector": [[1.0, 2.0], None, [3.0, 6.0], None],
    }
)
KINDS = ["number", "code", "category", "boolean", "date", "text", "embedding"]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_features_of_every_kind_are_typed_and_pooled(tmp_path, name):
    path = tmp_path / name
    {
        ".csv": lambda: TYPED.to_csv(path, index=False),
        ".jsonl": lambda: TYPED.to_json(path, orient="records", lines=True, date_format="iso"),
        ".parquet": lambda: TYPED.to_parquet(path),
    }[path.suffix]()
    posts = read_posts(path, features="*", user="user")
    assert list(posts.columns.kinds.values()) == KINDS
    a, b = pa.table(posts.X).to_pylist()
    bios = ["I like long walks", "", "tea at five daily"]
    assert list(a.values()) == [2000.5, "2134", "cook", 0.5, pd.Timestamp("2020-01-02"), bios, [2, 4]]
    assert list(b.values()) == [None, "10001", None, 0, None, ["cats and more cats"], None]


def test_known_kinds_hold_for_empty_and_retyped_columns(tmp_path):
    TYPED.to_parquet(tmp_path / "a.parquet")
    first = read_posts(tmp_path / "a.parquet", features=list(TYPED)[1:])
    (tmp_path / "b.csv").write_text(",".join(TYPED) + "\nc,,2134,,,,,\n")
    second = read_posts(tmp_path / "b.csv", features=first.columns.features, kinds=first.columns.kinds)
    assert second.X.dtypes.equals(first.X.dtypes)
    assert second.X["zip"][0] == first.X["zip"][0]


def test_dates_are_read_only_where_day_and_month_are_plain(tmp_path):
    (tmp_path / "a.csv").write_text(
        "us,uk,either\n01/02/2024,01/02/2024,01/02/2024\n01/31/2024,31/01/2024,03/03/2024\n"
    )
    X = read_posts(tmp_path / "a.csv", features=["us", "uk"]).X
    assert [X[name][0].month for name in X] == [1, 2]
    with pytest.raises(ValueError, match=r"line 2: .* day or the month"):
        read_posts(tmp_path / "a.csv", features=["either"])
