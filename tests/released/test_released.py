"""What each release stored still opens and predicts the same, and its manual's examples still run."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from llpfast import Bags, load, paper_model, save
from llpfast.cli import main
from llpfast.io.store import FeatureStore

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))


def recorded(release, name="expected"):
    return json.loads((release / f"{name}.json").read_text())


def each(names):
    return [pytest.param(release, name, id=f"{release.name}-{name}") for release in RELEASES for name in names(release)]


@pytest.mark.parametrize(("release", "name"), each(lambda release: recorded(release)["models"]))
def test_models_predict_as_they_did_and_can_be_saved_again(release, name, tmp_path):
    expected = recorded(release)["models"][name]
    rows = recorded(release)["texts"] if expected["rows"] == "texts" else expected["rows"]
    model = load(release / f"{name}.llp")
    save(model, tmp_path / "again.llp")
    for own in (model, load(tmp_path / "again.llp")):
        assert_allclose(own.predict_proba(rows), expected["proba"], atol=1e-6)


@pytest.mark.parametrize(("release", "name"), each(lambda _: ["cli-text", "cli-table"]))
def test_command_line_models_predict_as_they_did(release, name, tmp_path):
    main(["predict", str(release / f"{name}.llp"), str(release / f"{name}.csv"), "-o", str(tmp_path / "out.csv")])
    expected = pd.read_csv(release / f"{name}-predicted.csv")
    found = pd.read_csv(tmp_path / "out.csv")[expected.columns]
    if "user" in expected:
        found, expected = (table.sort_values("user", ignore_index=True) for table in (found, expected))
    pd.testing.assert_frame_equal(found, expected, atol=1e-6)


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_stores_open_and_train_as_they_did(release, tmp_path):
    expected = recorded(release)["store"]
    store = FeatureStore(shutil.copytree(release / "store", tmp_path / "store"))
    model = paper_model("LR").fit(store, Bags.from_groups(expected["regions"], expected["shares"]))
    assert_allclose(model.predict_proba(store)[:, 1], expected["proba"], atol=1e-6)
    from_text = model.predict_proba(store.features.transform(recorded(release)["texts"]))
    assert_allclose(from_text[:, 1], expected["proba"][: len(from_text)], atol=1e-6)


@pytest.mark.parametrize(("release", "page"), each(lambda release: recorded(release, "manual")))
def test_the_manuals_examples_run(release, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for number, code in enumerate(recorded(release, "manual")[page], 1):
        exec(compile(code, f"{page}, example {number}", "exec"), namespace)
