from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import llpfast

FIT = "fit posts.csv --text text --user user --bag region --proportions counts.csv --classes cat,dog"


@pytest.fixture
def labels(new_people):
    return new_people.groupby("user", sort=False)["label"].first()


def test_share_by_counts_posts_under_the_value_they_were_written_in(run, new_people, labels):
    # Each account is a cat person's in May, and a dog person's in June.
    cats, dogs = (labels.index[labels == name][:100] for name in ("cat", "dog"))
    account = dict(zip([*cats, *dogs], [*range(100)] * 2, strict=True))
    posts = new_people.assign(user=new_people["user"].map(account).astype("Int64")).dropna()
    month = np.where(posts["label"] == "cat", "May", np.where(np.arange(len(posts)) % 2, "=June", "=JUNE "))
    posts.assign(month=month).drop(columns="label").to_csv("months.csv", index=False)
    printed = run("share model.llp months.csv --by month -o table.csv").out
    table = pd.read_csv("table.csv").query("`class` == 'dog'")
    assert table["group"].str.lower().tolist() == ["'=june", "may"] and table["rows"].tolist() == [100, 100]
    np.testing.assert_allclose(table["share"], [1, 0], atol=0.15)
    assert f"{table['share'].iloc[1]:.1%}" in printed


def test_a_sample_by_ids_is_the_same_as_from_python(run, new_people, labels):
    labels.head(80).to_csv("sample.csv")
    posts = new_people.groupby("user", sort=False)["text"].agg(list)
    expected = llpfast.estimate_share(
        llpfast.load("model.llp"), posts, sample=(np.arange(80), labels.head(80).to_numpy())
    )
    found = run("share model.llp new.csv --sample sample.csv --json").json["classes"]["dog"]
    np.testing.assert_allclose(list(found.values()), expected.to_frame().loc["dog"], atol=1e-6)
    new_people.assign(half=new_people["user"].isin(labels.index[:150])).drop(columns="label").to_csv("halves.csv")
    table = run("share model.llp halves.csv --sample sample.csv --by half --json").json["table"]
    assert [(row["group"], row["basis"]) for row in table[::2]] == [("False", "0 labels"), ("True", "80 labels")]
    labels.head(80).rename(lambda name: f"other {name}").to_csv("strangers.csv")
    assert "No user" in run("share model.llp new.csv --sample strangers.csv", 2).err


def test_a_sample_of_rows_without_ids(run):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=900), "size": rng.choice([9, 10, 200], 900)})
    rows["label"] = np.where(rows["x"] + rng.normal(size=900) > 0, "a", "b")
    for name, part in {"train": rows[:300], "rest": rows[300:], "some": rows[300:420]}.items():
        part.to_csv(f"{name}.csv", index=False)
    run("fit train.csv --features x --label label -o m.llp")
    table = pd.DataFrame(run("share m.llp rest.csv --by size --sample some.csv --json").json["table"])[::2]
    assert table["group"].tolist() == ["9", "10", "200"]
    truth = (rows["label"] == "a")[300:].groupby(rows["size"]).mean()
    np.testing.assert_allclose(table["share"], truth, atol=0.17)
    assert "trained on these labels" in run("evaluate m.llp train.csv", 2).err
    pd.DataFrame({"x": 1.0, "id": range(1001)}).to_csv("many.csv")
    assert "limit is 1,000" in run("share m.llp many.csv --by id", 2).err


def test_evaluate_reads_labels_beside_the_posts_or_apart(run, new_people, labels):
    new_people.to_csv("labelled.csv", index=False)
    new_people.drop(columns="label").to_csv("plain.csv", index=False)
    labels[::-1].to_csv("labels.csv")
    run("predict model.llp new.csv -o out.csv")
    right = pd.read_csv("out.csv", index_col="user")["prediction"] == labels
    beside = pd.DataFrame(run("evaluate model.llp labelled.csv --by region --json").json["table"])
    apart = pd.DataFrame(run("evaluate model.llp plain.csv --labels labels.csv --by region --json").json["table"])
    pd.testing.assert_frame_equal(beside, apart, atol=1e-5)
    accuracy = beside.query("metric == 'accuracy'").set_index("group")["value"]
    assert accuracy["(all)"] == pytest.approx(right.mean())
    np.testing.assert_allclose(accuracy[1:], right.groupby(new_people.groupby("user")["region"].first()).mean())
    assert f"{right.mean():.3f}" in run("evaluate model.llp labelled.csv").out


@pytest.mark.parametrize("options", ["", "--work-dir work"])
def test_labels_that_were_trained_on_are_refused(run, people, options):
    labels = people.groupby("user", sort=False)["label"].first()
    labels.head(60).to_csv("used.csv")
    labels.tail(60).to_csv("fresh.csv")
    run(f"{FIT} --labels used.csv -o m.llp {options}")
    for command in (
        "evaluate m.llp posts.csv --labels",
        "share m.llp posts.csv --calibration",
        "share m.llp posts.csv --sample",
    ):
        assert "trained on these labels" in run(f"{command} used.csv", 2).err
        run(f"{command} fresh.csv")


@pytest.mark.parametrize("options", ["", "--work-dir work"])
def test_fit_tabulates_the_training_people(run, people, options):
    kind = np.where(people["user"].str[-1] < "5", "low", "high")
    people.assign(kind=kind).drop(columns="label").to_csv("posts.csv", index=False)
    table = pd.DataFrame(run(f"{FIT} --crosstab kind -o m.llp --report r.html --json {options}").json["crosstab"])
    first = ~people["user"].duplicated()
    truth = pd.crosstab(kind[first], people["label"][first], normalize="index").to_numpy().ravel()
    np.testing.assert_allclose(table["share"], truth, atol=0.04)
    assert (table["upper_bound"] < 1).any() and "Shares by subgroup" in Path("r.html").read_text()


def test_predict_explains_and_marks_rows_with_nothing_known(run, new_people):
    rows = {"user": ["a", "b", "c"], "text": ["my kitten", "", "ჯჯჯ"]}
    pd.DataFrame(rows).to_csv("few.csv", index=False)
    result = run("predict model.llp few.csv --explain 1 -o out.csv --json").json
    out = pd.read_csv("out.csv").fillna("")
    assert out["prediction"].tolist() == ["cat", "", ""] and (result["rows"], result["unknown"]) == (3, 2)
    assert out["explanation"].str.replace(r" \(.*", "", regex=True).tolist() == ["kitten", *["nothing known"] * 2]
    assert run("share model.llp few.csv --json").json["n_unknown"] == 2


def test_predict_says_when_single_posts_meet_a_model_of_people(run):
    assert "unlike" not in run("predict model.llp new.csv -o out.csv").err
    assert "pooled posts" in run("predict model.llp new.csv --no-user -o out.csv").err


def test_a_lack_of_signal_is_said_once(run):
    counts = pd.read_csv("counts.csv")
    counts.assign(region=counts["region"].sample(frac=1, random_state=0).to_numpy()).to_csv("counts.csv", index=False)
    printed = run(f"{FIT} -o m.llp")
    assert (printed.out + printed.err).count("Do not rely on") == 1
