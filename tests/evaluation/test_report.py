import re
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from llpfast import Bags, LabelRegularization, TextFeatures, estimate_share, validate
from llpfast.evaluation import (
    plot_crosstab,
    plot_noise,
    plot_proportions,
    plot_shares,
    plot_terms,
    render_report,
    strongest_terms,
)

HOSTILE = '"><script>$\\oops$</script>'


@pytest.fixture(scope="module")
def result():
    rng = np.random.default_rng(0)
    y = rng.random((20, 40)) < rng.uniform(0.1, 0.9, (20, 1))
    X = pd.DataFrame({HOSTILE: 2.0 * y.ravel(), "down": -1.0 * y.ravel(), "idle": 0.0}) + rng.normal(size=(800, 3))
    names = [f"{HOSTILE}{i}" for i in range(20)]
    bags = Bags(np.eye(20).repeat(40, axis=0), y.mean(axis=1), ["!no", HOSTILE], names, source=HOSTILE)
    return validate(make_pipeline(StandardScaler(), LabelRegularization()), X, bags)


def test_strongest_terms_of_two_classes(result):
    terms = strongest_terms(result.model, 1)
    assert terms[["class", "term"]].to_numpy().tolist() == [["!no", "down"], [HOSTILE, HOSTILE]]
    np.testing.assert_allclose(terms["weight"], np.abs(result.model[-1].coef_[0, [1, 0]]))


def test_strongest_terms_of_three_classes():
    model = LabelRegularization().fit(np.eye(3), ["c", "a", "b"])
    assert strongest_terms(model)["term"].tolist() == ["x1", "x2", "x0"]


def test_a_term_of_few_rows_does_not_lead():
    texts = ["rare common"] * 6 + ["common"] * 44 + ["other"] * 50
    model = make_pipeline(TextFeatures(weighting="binary"), LabelRegularization()).fit(texts, [1] * 50 + [0] * 50)
    model[-1].coef_[0] = [1, -1, 2]
    terms = strongest_terms(model)
    assert terms[["term", "weight"]].to_numpy().tolist() == [["other", 1], ["common", 1], ["rare", 2]]


def test_the_report_escapes_text_and_loads_nothing(result):
    tags, attributes, texts = [], set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, pairs: (tags.append(tag), attributes.update(dict(pairs)))
    parser.handle_data = texts.append
    parser.feed(render_report(result, title=HOSTILE, join=HOSTILE, settings={HOSTILE: HOSTILE}))
    assert "script" not in tags
    assert not attributes & {"src", "href"}
    assert (tags.count("svg"), tags.count("circle")) == (3, 40)
    assert {result.on_groups, result.on_individuals, HOSTILE, f"{HOSTILE}7"} <= set(texts)
    assert tags.count("title") == 1 + 40  # every point is named


def test_a_report_with_nothing_to_show():
    page = render_report(validate(LabelRegularization(), np.eye(2), [0, 1]))
    assert "Untested" in page
    assert not re.search(r"\bnan\b", page)


def test_plots_show_the_bags(result):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    first, second, third = figure.subplots(3)
    points = plot_proportions(result, first).collections[0].get_offsets()
    np.testing.assert_allclose(points, result.bags[["stated", "predicted"]])
    noise = plot_noise(result, second).lines[0].get_ydata()
    np.testing.assert_allclose(noise, sorted(result.bags["stated"] - result.bags["expected"]))
    assert len(plot_terms(result.model, 1, third).patches) == 2
    figure.draw_without_rendering()


def test_only_the_plots_need_matplotlib(result, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "<svg" in render_report(result)
    with pytest.raises(ImportError, match=r"llpfast\[plot\]"):
        plot_noise(result)


def test_a_rare_category_does_not_lead_a_table():
    X = pd.DataFrame({"rare": np.arange(200) < 2, "common": np.arange(200) % 2}, dtype=float)
    model = LabelRegularization().fit(X, X["common"])
    model.coef_[0] = [3, 1]
    assert strongest_terms(model)["term"].tolist() == ["common", "rare"]


def test_the_report_is_amber_on_groups_alone_and_lists_no_suspects_without_any(result):
    page = render_report(result)
    assert result.status == "signal" and result.outliers().empty
    assert 'class="verdict amber"' in page and "Suspect" not in page
    assert page.index(result.on_individuals) < page.index("<svg") < page.index("What to do next")


@pytest.mark.filterwarnings("ignore::llpfast.bags.JoinWarning")
def test_the_report_names_no_folder_and_no_key_of_few_rows():
    rng = np.random.default_rng(0)
    keys = [*np.repeat([f"town{i}" for i in range(10)], 30), *["Ann's flat"] * 3, "12 Elm Road", *["Atlantis"] * 25]
    shares = dict(zip(dict.fromkeys(keys[:303]), np.linspace(0.1, 0.9, 11), strict=True))
    texts = ["good day" if rng.random() < shares.get(key, 0) else "bad day" for key in keys]
    model = make_pipeline(TextFeatures(mask=["Ann Smith"]), LabelRegularization())
    result = validate(model, texts, Bags.from_groups(keys, shares, source="/home/ann/towns.csv"))
    table = pd.DataFrame(
        {"group": ["many", "Bob"], "class": 1, "share": 0.5, "lower": 0.4, "upper": 0.6, "rows": [99, 2]}
    )
    settings = {"/home/ann/posts.csv": "9 bytes", "command": "fit '/home/ann/my data/a.csv' --report=/home/ann/r.html"}
    page = render_report(result, settings=settings, shares=table)
    assert not re.search("home|my data|Ann|Elm|Bob", page)
    assert all(text in page for text in ("Atlantis", "town3", "posts.csv", "a.csv", "r.html", "towns.csv", "many"))


@pytest.mark.filterwarnings("ignore::llpfast.bags.JoinWarning")
def test_the_report_names_no_contact_however_many_rows_have_it():
    names = ["ann@example.org", "+44 20 7946 0958", "(555) 014-2368", "39049000110", "town1", "town2"]
    keys, shares = np.repeat([*names, "bob@example.org"], 40), dict(zip(names, np.linspace(0.1, 0.9, 6), strict=True))
    result = validate(LabelRegularization(), np.arange(280.0)[:, None], Bags.from_groups(keys, shares))
    page = render_report(result)
    assert "39049000110" in page and not re.search("example|7946|014-2368", page)


def test_plots_of_shares_show_their_intervals(result):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    first, second = figure.subplots(2)
    estimate = estimate_share(result.model, pd.DataFrame(np.eye(3), columns=[HOSTILE, "down", "idle"]))
    drawn = [lines.get_segments()[0][:, 0] for lines in plot_shares(estimate, first).collections]
    np.testing.assert_allclose(drawn, np.c_[estimate.lower, estimate.upper])
    figures = {"share": 0.5, "lower": 0.4, "upper": 0.6, "lower_bound": 0.1, "upper_bound": 0.8}
    ax = plot_crosstab(pd.DataFrame({"group": [HOSTILE, None], "class": "_yes", **figures}), second)
    assert [lines.get_segments()[1][:, 0].tolist() for lines in ax.collections] == [[0.1, 0.8], [0.4, 0.6]]
    figure.draw_without_rendering()
