import logging

import numpy as np
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from llpfast import (
    BagKFold,
    Bags,
    CorrectedProportions,
    LabelRegularization,
    LLPClassifier,
    estimate_share,
    show_progress,
    validate,
)


@pytest.fixture(scope="module")
def task():
    rng, keys = np.random.default_rng(0), np.arange(1200) // 60
    y = rng.random(1200) < np.linspace(0.2, 0.9, 20)[keys]
    X = rng.normal(size=(1200, 3)) + 2 * y[:, None]
    return X, y, Bags.from_groups(keys, dict(enumerate(y.reshape(20, -1).mean(axis=1))))


class Fragile(LabelRegularization):
    def fit_prepared(self, data, bags):
        if not bags.weights.all():
            raise ValueError("a fault in a fold")
        return super().fit_prepared(data, bags)


@pytest.mark.parametrize("run", [validate, lambda model, *task: CorrectedProportions(model).fit(*task)])
def test_an_error_in_a_fold_is_not_hidden(task, run):
    with pytest.raises(ValueError, match="a fault in a fold"):
        run(Fragile(), task[0], task[2])


def test_a_refit_with_swapped_classes_drops_the_calibration(task):
    X, _, bags = task
    swapped = bags.replace(proportions=bags.proportions[:, ::-1])
    refitted = validate(LabelRegularization(), X, bags).model.fit(X, swapped)
    assert str(estimate_share(refitted, X)) == str(estimate_share(LabelRegularization().fit(X, swapped), X))


def test_scores_with_metadata_routing(task):
    X, y, bags = task
    model = make_pipeline(StandardScaler(), LabelRegularization())
    expected = model.fit(X, bags).score(X, bags)
    with sklearn.config_context(enable_metadata_routing=True):
        assert model.score(X, bags) == expected
        search = GridSearchCV(model, {"labelregularization__alpha": [0.1]}, cv=BagKFold(3)).fit(X, bags)
    assert -0.1 < search.best_score_ < 0
    assert model[-1].score(model[0].transform(X), y * 1, sample_weight=model.predict(X) == y) == 1


def test_correction_keeps_its_estimators_threads_and_calibration(task):
    X, _, bags = task
    model = CorrectedProportions(LLPClassifier(n_threads=1), n_folds=2).fit(X, bags)
    assert model.n_threads == 1
    assert "about calibrated" in estimate_share(model, X).assumes


def test_progress_is_logged_and_shown_on_request(task, caplog, capsys):
    with caplog.at_level(logging.DEBUG, "llpfast"):
        validate(LabelRegularization(), task[0], task[2])
    assert "Testing on held-out bags: 5 of 5" in caplog.messages
    assert not capsys.readouterr().err
    with show_progress(delay=0):
        validate(LabelRegularization(), task[0], task[2])
    assert "Testing on held-out bags" in capsys.readouterr().err
