# ruff: noqa: E501
"""Advice from `fit`, `predict`, `share`, `evaluate` and `demo`. The posts are those of cat people and dog people."""

import os
import shutil
from functools import cache, partial
from pathlib import Path

import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import llpfast
from llpfast import io, load, save
from llpfast.cli import demo, main
from tests.advice.cases import assert_advises, cases, follow, refuses, write

# One person for each row, whose pet is plain from their text, and from their number of walks.
PETS = pd.DataFrame([
    {"user": f"u{area}_{i}", "area": f"a{area}", "side": "NS"[area % 2], "label": "dog" if dog else "cat", "walks": 2 * dog - 1 + i / 100, "naps": i % 3, "text": f"my {'puppy' if dog else 'kitten'} n{area}x{i}"}
    for area in range(10) for i in range(12) for dog in [i <= area]
])  # fmt: skip
FILES = {
    "pets.csv": PETS,
    "pct.csv": pd.crosstab(PETS["area"], PETS["label"], normalize="index").reset_index(),
    "l.csv": PETS[["user", "label"]],
    "k.csv": "phrase,label\nkitten,cat\npuppy,dog\n",
    "terms.csv": "phrase,cat,dog\nkitten,90,10\npuppy,10,90\n",
}
BAG, TERMS, SHARES = (
    "--bag area --proportions pct.csv",
    "--terms --proportions terms.csv",
    "--class-shares cat=.54,dog=.46",
)
FIT = "fit pets.csv -o m.llp --text text"
LR, KEYWORDS = f"{FIT} {BAG} --model LR", f"{FIT} --keywords k.csv {SHARES}"


def knows_pets(summary, path="m.llp"):
    io.predict(path, "pets.csv", "said.csv")
    predicted(summary)


def with_report(summary):
    knows_pets(summary)
    assert "kitten" in Path("report.html").read_text(encoding="utf-8")


def by_side(table):
    shares = {row["group"]: row["share"] for row in table if row["class"] == "dog"}
    assert shares == pytest.approx({"N": 5 / 12, "S": 6 / 12}, abs=0.1)


def fitted(command):
    """Files and a model made from them, by a `fit` that is not under test."""

    @cache
    def model():
        assert main(command.split()) == 0
        return Path("m.llp").read_bytes()

    return FILES | {"m.llp": lambda path: path.write_bytes(model())}


TEXT_MODEL, PEOPLE_MODEL = fitted(LR), fitted(f"{LR} --user user")


TRAINING = {
    "settings": (FILES, f"{FIT} {BAG} --alpha 0.1", {"needs --model": "--model LR"}),
    "no such model": (FILES, f"{FIT} {BAG} --model logistic", {"Choose from": "--model LR"}),
    "table as output": (FILES, LR.replace("m.llp", "said.csv"), {"model.llp and report.html": ("-o m.llp --report report.html", with_report), "`llpfast predict` writes the table": "-o m.llp"}),
    "crosstab": (TEXT_MODEL, f"{FIT} --label label --crosstab side", {
        "Add --bag with --proportions": (f"{LR} --crosstab side", lambda summary: by_side(summary["crosstab"])),
        "`llpfast share` with --by": ("share m.llp pets.csv --by side", lambda summary: by_side(summary["table"])),
    }),
    "keywords on disk": (FILES, f"{KEYWORDS} --work-dir work", {"Leave out --work-dir": KEYWORDS, "use --terms": f"{FIT} {TERMS} --work-dir work"}),
    "keywords alone": (FILES, f"{FIT} --keywords k.csv", {"--class-shares yes=0.2,no=0.8": SHARES, "add --labels": "--labels l.csv --user user", "or bags": BAG}),
    "keywords and features": (FILES, f"{KEYWORDS} --features naps", {"Leave out --features": KEYWORDS, "use --terms": f"{FIT} {TERMS} --features naps"}),
    "ids as features": (FILES | {"pets.csv": PETS.assign(tag=PETS["label"] + "-" + PETS["user"])}, f"fit pets.csv -o m.llp --features tag {BAG}", {"Pass other columns": "--features walks", "name --text": f"fit pets.csv -o m.llp --text tag {BAG}"}),
    "model and shares": (FILES, f"{LR} {SHARES}", {"Leave --model out": f"{FIT} {BAG} {SHARES}"}),
    "model and both": (FILES, f"{LR} --features walks", {"Leave --model out": f"{FIT} {BAG} --features walks"}),
    "model and a word": (FILES | {"pets.csv": PETS.assign(walks=["two", *PETS["walks"][1:]])}, f"fit pets.csv -o m.llp --features walks {BAG} --model LR", {"Correct it": FILES}),
    "model and a gap": (FILES | {"pets.csv": PETS.assign(walks=[None, *PETS["walks"][1:]])}, f"fit pets.csv -o m.llp --features walks {BAG} --model LR", {"needs one in every row": FILES}),
    "file as work folder": (FILES, f"{LR} --work-dir l.csv", {"Give a folder that you can write": "--work-dir work"}),
    "output is input": (FILES, LR.replace("m.llp", "pets.csv"), {"Choose another output name": "-o m.llp"}),
    "no folder": (FILES, LR.replace("m.llp", "out/m.llp"), {"Create it first": ({"out": Path.mkdir}, lambda summary: knows_pets(summary, "out/m.llp"))}),
    "folder as output": (FILES, LR.replace("m.llp", "."), {"Give the name of a file": "-o m.llp"}),
    "long name": (FILES, LR.replace("m.llp", "m" * 300), {"Choose another output path": "-o m.llp"}),
}  # fmt: skip


@cases(TRAINING)
def test_advice_on_training(shell, case):
    follow(shell, *case, knows_pets)


def predicted(summary, path="said.csv"):
    assert io.Reader().table(path).text("prediction").tolist() == PETS["label"].tolist()


def with_column(name, values):
    def right(summary):
        predicted(summary)
        assert pd.read_csv("said.csv")[name].tolist() == list(values)

    return right


def saved_bare(X):
    """A model that was saved from Python, and so records no columns."""
    steps = [llpfast.TextFeatures()] * (X.ndim == 1)
    return FILES | {
        "m.llp": lambda path: save(make_pipeline(*steps, llpfast.LabelRegularization()).fit(X, PETS["label"]), path)
    }


PREDICT = "predict m.llp pets.csv -o said.csv"
TABLE_MODEL = fitted(f"fit pets.csv -o m.llp --features walks,naps {BAG} --model LR")
CUT = TEXT_MODEL | {"cut.llp": lambda path: path.write_bytes(Path("m.llp").read_bytes()[:500])}
PREDICTING = {
    "people for posts": (TEXT_MODEL, f"{PREDICT} --user user", {"Fit it again with --user": PEOPLE_MODEL, "copy the user with --keep": (f"{PREDICT} --keep user", with_column("user", PETS["user"]))}),
    "no people": (PEOPLE_MODEL | {"new.csv": PETS.rename(columns={"user": "who"})}, PREDICT.replace("pets", "new"), {"as --user": ("--user who", with_column("who", PETS["user"])), "--no-user": "--no-user"}),
    "features for text": (TEXT_MODEL, f"{PREDICT} --features text", {"reads only --text": f"{PREDICT} --text text"}),
    "too few features": (TABLE_MODEL, f"{PREDICT} --features walks", {"Give --features a column for each": f"{PREDICT} --features walks,naps"}),
    "text model from Python": (saved_bare(PETS["text"]), PREDICT, {"Pass --text": "--text text"}),
    "table model from Python": (saved_bare(PETS[["walks"]].to_numpy()), PREDICT, {"or --features": "--features walks"}),
    "negative terms": (TEXT_MODEL, f"{PREDICT} --explain -1", {"a number of terms, such as 5": f"{PREDICT} --explain 5"}),
    "column twice": (TEXT_MODEL | {"pets.csv": PETS.assign(prediction=1)}, f"{PREDICT} --keep prediction", {
        "Rename": ({"pets.csv": PETS.assign(earlier=1)}, "--keep earlier", with_column("earlier", [1] * len(PETS))),
        "drop one": PREDICT,
    }),
    "workbook as output": (TEXT_MODEL, PREDICT.replace("said.csv", "said.xlsx"), {
        suffix: (f"-o said{suffix}", partial(predicted, path=f"said{suffix}")) for suffix in (".csv", ".tsv", ".jsonl", ".parquet", ".csv.gz")
    }),
    "no model": (TEXT_MODEL, PREDICT.replace("m.llp", "l.csv"), {"`llpfast fit` wrote": PREDICT}),
    "other archive": (TEXT_MODEL | {"a.zip": {"a": "b"}}, PREDICT.replace("m.llp", "a.zip"), {"a file that llpfast.save": ({"a.zip": lambda path: save(load("m.llp"), path)}, "--text text")}),
    "cut model": (CUT, PREDICT.replace("m.llp", "cut.llp"), {
        "Copy the file again": {"cut.llp": lambda path: shutil.copy("m.llp", path)},
        "save the model again": ({"cut.llp": lambda path: save(load("m.llp"), path)}, "--text text"),
    }),
}  # fmt: skip


@cases(PREDICTING)
def test_advice_on_predicting(shell, case):
    follow(shell, *case, predicted)


def dog_share(summary):
    assert summary["classes"]["dog"]["share"] == pytest.approx(55 / 120, abs=0.08)


def sides(summary):
    by_side(summary["table"])


def all_right(summary):
    assert {row["value"] for row in summary["table"] if row["metric"] == "accuracy"} == {1}


SHARE, EVALUATE = "share m.llp pets.csv", "evaluate m.llp pets.csv"
SAMPLE = PETS[["side", "text", "label"]]
ANSWERS = {
    "strangers as a sample": (PEOPLE_MODEL | {"s.csv": PETS.assign(user="x" + PETS["user"])}, f"{SHARE} --sample s.csv", {"as --calibration": (f"{SHARE} --calibration s.csv", dog_share)}),
    "sample without subgroups": (TEXT_MODEL | {"s.csv": SAMPLE.drop(columns="side")}, f"{SHARE} --sample s.csv --by side", {"needs the column 'side' too": ({"s.csv": SAMPLE}, sides)}),
    "ids for single posts": (TEXT_MODEL, f"{EVALUATE} --labels l.csv", {"It needs 'text' as in the posts": {"l.csv": SAMPLE}, "for a fit with --user": PEOPLE_MODEL}),
    "other classes": (TEXT_MODEL | {"pets.csv": PETS.assign(label=["fish", *PETS["label"][1:]])}, EVALUATE, {"Name them alike": FILES, "leave those labels empty": {"pets.csv": PETS.assign(label=["", *PETS["label"][1:]])}}),
    "level in percent": (TEXT_MODEL, f"{EVALUATE} --level 90", {"such as 0.9": "--level 0.9"}),
}  # fmt: skip


@cases(ANSWERS)
def test_advice_on_answers(shell, case):
    follow(shell, *case, all_right)


def test_a_sample_or_a_calibration(shell):
    write(PEOPLE_MODEL)
    refuses(
        lambda: io.share("m.llp", "pets.csv", sample="l.csv", calibration="l.csv"), "Pass `sample`", "or `calibration`"
    )
    for name in ("sample", "calibration"):
        dog_share(io.share("m.llp", "pets.csv", **{name: "l.csv"}).to_dict())


def test_a_read_only_output(shell, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "model.llp")  # root may write anything
    follow(
        shell,
        FILES | {"model.llp": "kept"},
        LR.replace("m.llp", "model.llp"),
        {"Choose another output name": "-o m.llp"},
        knows_pets,
    )


def test_a_fit_that_runs_out_of_memory(shell, monkeypatch):
    def too_large(*paths, **columns):
        raise MemoryError

    monkeypatch.setattr("llpfast.io.jobs.training.read_posts", too_large)
    follow(shell, FILES, LR, {"Try fit --work-dir": "--work-dir work"}, knows_pets)
    write(TEXT_MODEL)
    monkeypatch.setattr("llpfast.io.jobs.scoring.stream_posts", too_large)
    assert "--work-dir" not in shell(PREDICT, 2).err


def test_a_demo_that_would_overwrite_a_file(shell, monkeypatch):
    write({"llpfast-demo/posts.csv": "my own"})
    assert_advises(shell("demo", 2).err, "llpfast demo FOLDER")
    monkeypatch.setattr(demo, "COMMANDS", [f"{demo.COMMANDS[0]} --model LR --max-iter 5", demo.COMMANDS[1]])
    assert "Wrote predictions.csv" in shell("demo other").out
    assert Path("llpfast-demo/posts.csv").read_text() == "my own"
