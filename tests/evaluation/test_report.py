import re
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from llpfast import Bags, LabelRegularization, TextFeatures, validate
from llpfast.evaluation import plot_noise, plot_proportions, plot_terms, render_report, strongest_terms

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
    texts = ["rare common", "rare common"] + ["common"] * 48 + ["other"] * 50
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
    assert {result.verdict, HOSTILE, f"{HOSTILE}7", f"{result.error:.3f}"} <= set(texts)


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
