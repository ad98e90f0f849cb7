import io
import json
import os
import pickle
import random
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from llpfast import AutoFeatures, LabelRegularization, TextFeatures, estimate_share, load, save
from llpfast.io import model_file

ROUNDS = int(os.environ.get("LLPFAST_FUZZ_ROUNDS", 250))
TEXTS = ["good film", "bad film", "good good film", "bad bad film"]
ODD_VALUES = [None, True, -1, 0, 10**30, 2**31, 1e308, float("nan"), "", "auto", "\ud800", [], [[]], [""], {}]
ODD_VALUES += [{"array": 0}, {"array": 99}, {"tuple": [1, 10**9]}, {"objects": [1, None]}, {"scalar": [1]}]
ODD_ARRAYS = [np.empty(0), np.ones((1, 2)), np.array(-1), np.array(["a"]), np.full(5, -7), np.full((1, 5), np.inf)]


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "model.llp"
    save(make_pipeline(TextFeatures(), MaxAbsScaler(), LabelRegularization()).fit(TEXTS, [1, 0, 1, 0]), path)
    return path


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize("content", [b"", b"user,text\n", pickle.dumps({"coef": 1}), None])
def test_foreign_files(path, content):
    rewrite(path, {"sheet.xml": ""}) if content is None else path.write_bytes(content)
    with pytest.raises(ValueError, match="not an llpfast model"):
        load(path)


def test_truncated_files(path):
    content = path.read_bytes()
    for length in [*range(2, len(content), 53), len(content) - 1]:
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="truncated or damaged"):
            load(path)


def test_a_newer_file(path):
    rewrite(path, {"llpfast.json": '{"format_version": 99}'})
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        load(path)


def test_size_limits(path, monkeypatch):
    members = members_of(path)
    rewrite(path, members, zipfile.ZIP_DEFLATED)
    assert list(load(path).predict(TEXTS)) == [1, 0, 1, 0]
    model = load(path)
    rewrite(path, members | {"0.npy": bytes(5_000_000)}, zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="unpacks to 5,00"):
        load(path)
    monkeypatch.setattr(model_file, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(ValueError, match="limit of 1,000"):
        save(model, path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"MaxAbsScaler"', b'"FunctionTransformer"', "not allowed"),
        (b'"n_iter_"', b'"__class__"', "no fitted attribute"),
        (b'"n_iter_"', b'"predict"', "no fitted attribute"),
        (b'{"array":1}', b'{"array":0}', "damaged"),
        (b'"bad",', b"", "do not agree"),
    ],
)
def test_an_edited_model(path, old, new, message):
    members = members_of(path)
    assert old in members["model.json"]
    rewrite(path, members | {"model.json": members["model.json"].replace(old, new)})
    with pytest.raises(ValueError, match=message):
        load(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy(np.array([{}], object)), "not allowed"),
        (npy(np.zeros(1)).replace(b"(1,), }" + b" " * 12, b"(1000000000000,), }"), "has 1 values"),
        (npy(np.array(["a"]))[:-4] + b"\xff" * 4, "not Unicode"),
    ],
)
def test_arrays_that_lie(path, content, message):
    rewrite(path, members_of(path) | {"0.npy": content})
    with pytest.raises(ValueError, match=message):
        load(path)


def test_flipped_bytes_never_change_a_prediction(path):
    content, expected, rng = path.read_bytes(), load(path).predict_proba(TEXTS), random.Random(0)
    for _ in range(ROUNDS):
        damaged = bytearray(content)
        damaged[rng.randrange(len(content))] ^= rng.randrange(1, 256)
        path.write_bytes(damaged)
        try:
            model = load(path)
        except ValueError:
            continue
        np.testing.assert_array_equal(model.predict_proba(TEXTS), expected)


def slots(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from slots(node[key])


def fuzzed_models(path, odd_arrays):
    members, rng = members_of(path), random.Random(0)
    for _ in range(ROUNDS):
        tree, changed = json.loads(members["model.json"]), {}
        node, key = rng.choice(list(slots(tree)))
        if (draw := rng.random()) < 0.6:
            node[key] = rng.choice(ODD_VALUES)
        elif draw < 0.75:
            del node[key]
        else:
            name = f"{rng.randrange(len(members) - 2)}.npy"
            changed = {name: npy(rng.choice(odd_arrays(np.load(io.BytesIO(members[name])))))}
        rewrite(path, members | {"model.json": json.dumps(tree)} | changed)
        try:
            yield load(path)
        except ValueError as error:
            assert str(path) in str(error)


def test_fuzzed_contents_give_an_error_or_a_working_model(path):
    for model in fuzzed_models(path, lambda _: ODD_ARRAYS):
        if hasattr(model, "predict") and getattr(model[0], "follows_column", 0) is None:
            assert len(model.predict(TEXTS)) == 4
            if hasattr(model[-1], "class_prior_"):
                assert np.isfinite(estimate_share(model, TEXTS).shares).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_fuzzed_auto_features_give_an_error_or_a_sound_matrix(path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(40, 2)), columns=["x", "y"]).assign(
        bio=["good films!", "bad film", "Goodness", "badly"] * 10,
        job=["a", "b", None, "a"] * 10,
        vector=list(rng.normal(size=(40, 3))),
    )
    save(AutoFeatures(mask=["new york"], text_columns=["bio"]).fit(rows), path)
    n_working = 0
    for features in fuzzed_models(path, lambda own: [*ODD_ARRAYS, -own, own[..., ::-1], own * 1e300, own[..., 1:]]):
        try:
            X = features.transform(rows)
        except (ValueError, TypeError) as error:  # a column's name or kind was changed
            assert "olumn" in str(error)
        else:
            X.check_format(full_check=True)
            n_working += 1
    assert n_working
