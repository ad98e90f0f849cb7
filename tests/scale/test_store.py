import errno
import json
import os
import tracemalloc
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from llpfast import LabelRegularization, TextFeatures
from llpfast.io import InputWarning, Reader, read_posts
from llpfast.io.store import FeatureStore, build_store, feature_store, folders, parts, spool, spool_posts
from llpfast.io.tables import spill
from llpfast.models.default.scores import with_scores

COLUMNS = {"text": "text", "user": "user", "keys": ["region"]}


def content(store):
    return store.dot(np.eye(store.shape[1]))


def by_row(data, function):
    return data.total(lambda block: np.bincount(block.rows, function(block), data.n_rows))


def test_a_store_is_reused_only_for_the_same_input_and_settings(tmp_path, people):
    texts = people.posts[:60]
    build = partial(build_store, tmp_path)
    first = build(texts, TextFeatures())
    assert not first.reused
    assert build(list(texts), TextFeatures(n_threads=1)).reused
    moved = [texts[0] + texts[1][:1], texts[1][1:], *texts[2:]]
    fitted = [TextFeatures().fit(texts[:n]) for n in (30, 31)]
    for arguments in [(moved, TextFeatures()), (moved, TextFeatures(mask=["puppy"])), *((moved, f) for f in fitted)]:
        assert not build(*arguments).reused
        assert build(*arguments).reused
    assert_allclose(content(first), TextFeatures().fit_transform(texts).toarray())  # though it has been replaced
    X = sparse.random_array((20, 5), density=0.5, format="csr", rng=0)
    build(X)
    X.data[3] += 1
    assert_allclose(content(build(X)), X.toarray())
    assert_allclose(content(FeatureStore(tmp_path)), X.toarray())


def test_the_users_own_files_are_left_alone(tmp_path):
    names = ["manifest", "matrix", "features", "store"]
    for name in names:
        (tmp_path / name).write_text(name)
    build_store(tmp_path, np.eye(3))
    build_store(tmp_path, np.eye(4))
    assert [(tmp_path / name).read_text() for name in names] == names
    assert os.name == "nt" or (tmp_path / "_llpfast_store").stat().st_mode & 0o077 == 0
    with pytest.raises(ValueError, match="Cannot work in"):
        build_store(tmp_path / "store", np.eye(3))
    with pytest.raises(ValueError, match="no finished feature store"):
        FeatureStore(tmp_path / "elsewhere")


def test_a_full_disk_spares_the_old_store_and_a_rerun_goes_on(tmp_path, people, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 20_000)
    build = partial(build_store, tmp_path, people.posts, TextFeatures(max_features=300), shard_size=5_000)
    build_store(tmp_path, np.eye(3))
    append, room, written = feature_store.append_array, 10, []

    def limited(file, array):
        if len(written) == room:
            file.write(b"half an array")
            raise OSError(errno.ENOSPC, "No space left on device")
        written.append(len(array))
        return append(file, array)

    monkeypatch.setattr(feature_store, "append_array", limited)
    with pytest.raises(OSError, match="No space"):
        build()
    assert_allclose(content(FeatureStore(tmp_path)), np.eye(3))
    room = None
    monkeypatch.delattr(parts, "fit_features")
    store = build()
    assert len(written) == 3 * len(store.matrices) + 1
    assert_allclose(content(store), TextFeatures(max_features=300).fit_transform(people.posts).toarray())


def test_blocks_and_what_is_attached_stay_out_of_private_memory(tmp_path):
    X = sparse.random_array((20_000, 500), density=0.05, format="csr", rng=0)
    store, labels = build_store(tmp_path, X, shard_size=100_000), np.arange(20_000) % 2
    data = LabelRegularization().prepare(store, labels)[0]
    tracemalloc.start()
    try:
        mapped = data.map(lambda block: with_scores(block, block.X.dot(np.ones((500, 64)))))
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 500_000
    assert peak < 20_000 * 64 * 8 / 3
    assert_allclose(by_row(mapped, lambda block: block.scores[:, 63]), X.sum(axis=1))
    assert np.shares_memory(mapped.blocks[0].X.tiles.entries, data.blocks[0].X.tiles.entries)


def test_damage_is_refused_and_mended_by_a_rebuild(tmp_path, people):
    build = partial(build_store, tmp_path, people.posts[:30], TextFeatures(), shard_size=1_000)
    expected, rng = content(build()), np.random.default_rng(0)
    files = sorted((tmp_path / "_llpfast_store").iterdir())
    for trial in range(60):
        file = files[trial % 3]
        sound = file.read_bytes()
        at = rng.integers(len(sound))
        flipped = sound[:at] + bytes([sound[at] ^ 1 << rng.integers(8)]) + sound[at + 1 :]
        file.write_bytes(flipped if trial % 2 else sound[:at])
        with pytest.raises(ValueError, match="is damaged"):
            FeatureStore(tmp_path)
        if trial < 3:
            assert_allclose(content(build()), expected)
        else:
            file.write_bytes(sound)


@pytest.mark.parametrize("dense", [False, True])
def test_a_forged_store_with_good_checksums_cannot_mislead_the_kernels(tmp_path, dense):
    X = sparse.random_array((12, 9), density=0.4, format="csr", rng=0)
    build_store(tmp_path, X.toarray() if dense else X, shard_size=250)
    path, rng, outcomes = tmp_path / "_llpfast_store", np.random.default_rng(0), set()
    sound, matrix = json.dumps(folders.read_manifest(path)), (path / "matrix").read_bytes()
    numbers = [-1, 0, 1, 3, 8, 9, 64, 2**31 - 1, -(2**31)]
    odd = [
        *numbers,
        2**62,
        0.5,
        None,
        "O",
        "<i2",
        "<i8",
        "<f2",
        "<f4",
        ">f8",
        "|b1",
        "<U1",
        "<c8",
        [],
        [-1],
        [2, 2],
        {},
    ]
    for _ in range(150):
        manifest, words = json.loads(sound), np.frombuffer(matrix + bytes(-len(matrix) % 4), np.int32).copy()
        shard = manifest["shards"][rng.integers(2)]
        place = shard["arrays"][rng.integers(len(shard["arrays"]))]
        holder = [shard["shape"], place, place[2], shard["arrays"], words, words][rng.integers(6)]
        values = numbers if holder is words else odd
        holder[rng.integers(len(holder))] = values[rng.integers(len(values))]
        (path / "matrix").unlink()
        (path / "matrix").write_bytes(words)
        text = json.dumps(manifest | {"checksums": {"matrix": zlib.crc32(words)}}).encode()
        (path / "manifest").write_bytes(b"%08x %s" % (zlib.crc32(text), text))
        try:
            store = FeatureStore(tmp_path)
        except ValueError as error:
            outcomes.add("is damaged" in str(error) and "refused")
            continue
        data = store.prepare(sparse.csr_array(np.ones((store.shape[0], 1))), True, 1)
        W = np.ones(store.shape[1])
        assert_allclose(by_row(data, lambda block, W=W: block.X.dot(W)), store.dot(W), rtol=1e-4, atol=1e-3)
        outcomes.add("read")
    assert outcomes == {"refused", "read"}


def test_spooled_posts_are_those_that_read_posts_gives(inputs, monkeypatch):
    monkeypatch.setattr(spill, "MEMORY_BYTES", 100_000)

    def as_frame(posts):
        parts = {"posts": posts.X.tolist(), "n": posts.n_posts, "torn": posts.conflicts["region"]}
        return posts.details.assign(**parts).set_index(posts.users.rename(None)).sort_index()

    expected = as_frame(read_posts("posts", **COLUMNS))
    for folder in ("posts", "posts", None):  # a work folder among the inputs is not taken for one
        pd.testing.assert_frame_equal(as_frame(spool_posts(folder, "posts", **COLUMNS)), expected)


def test_posts_are_read_again_only_after_a_change(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reads, stream, file = [], spool.stream_posts, Path("posts.csv")
    monkeypatch.setattr(spool, "stream_posts", lambda *a, **k: reads.append(1) or stream(*a, **k))

    def texts(column="text", **settings):
        with pytest.warns(InputWarning, match="title"):
            return spool_posts("work", file, text=column, reader=Reader(**settings)).X.tolist()

    file.write_text('A title\ntext,other\n"cat",a\ndog,b\n')
    assert texts() == texts() == ["cat", "dog"]
    assert len(reads) == 1
    before = file.stat()
    file.write_text(file.read_text().replace("dog", "hog"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert texts() == ["cat", "hog"]
    assert texts(quotes=False) == ['"cat"', "hog"]
    assert texts("other", quotes=False) == ["a", "b"]
    Path("work/_llpfast_posts/posts").write_bytes(b"ARROW1")
    assert texts("other", quotes=False) == ["a", "b"]
