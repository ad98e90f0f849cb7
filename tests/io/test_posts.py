import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from llpfast.io import read_posts, stream_posts
from llpfast.io.tables import delimited, spill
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
        ({"text": "text", "user": "user"}, "line 3: '' in column 'user'"),
        ({"user": "x"}, "line 3: '1.2E\\+18' .* merges people"),
        ({"features": ["x"]}, "line 2: 'n/a' in column 'x'"),
        ({"features": ["y*"]}, "No column .* matches 'y\\*'"),
    ],
)
def test_gaps_are_refused(tmp_path, columns, message):
    (tmp_path / "a.csv").write_text("user,text,x\na,b,n/a\n,c,1.2E+18\n")
    with pytest.raises(ValueError, match=message):
        read_posts(tmp_path / "a.csv", **columns)


def test_streaming_keeps_people_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "MEMORY_BYTES", 10_000)
    monkeypatch.setattr(delimited, "BATCH_ROWS", 500)
    users = np.random.default_rng(0).integers(300, size=3000)
    frame = pd.DataFrame({"user": users, "text": np.arange(3000)}).astype(str)
    frame.to_csv(tmp_path / "a.csv", index=False)
    parts = list(stream_posts(tmp_path / "a.csv", text="text", user="user"))
    assert len(parts) > 3
    pooled = [pair for part in parts for pair in zip(part.users, part.X, strict=True)]
    assert sorted(pooled) == sorted(frame.groupby("user")["text"].agg(list).items())


def test_formulas_are_defused_in_csv_only(tmp_path):
    cells = ["=1+1", " +x", "@name", "-1", "\tx", "a=b"]
    table = pa.table({"=user": pa.array(cells, pa.large_string())})
    for name in ("a.csv", "a.tsv.gz", "a.parquet", "a.jsonl"):
        write_batches(tmp_path / name, [table, table])
    defused = {"'=user": ["'=1+1", "' +x", "'@name", "-1", "'\tx", "a=b"] * 2}
    assert pd.read_csv(tmp_path / "a.csv").to_dict("list") == defused
    assert pd.read_csv(tmp_path / "a.tsv.gz", sep="\t").to_dict("list") == defused
    assert pd.read_parquet(tmp_path / "a.parquet")["=user"].tolist() == cells * 2
    assert pd.read_json(tmp_path / "a.jsonl", lines=True)["=user"].tolist() == cells * 2
