import pickle

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from llpfast.bags import BagKFold, Bags, WithinBagKFold, assign_folds, score_bags


class Constant(ClassifierMixin, BaseEstimator):
    def __init__(self, share=0.5):
        self.share = share

    def fit(self, X, y):
        self.classes_ = y.classes
        return self

    def score(self, X, y):
        return score_bags(y, np.tile([1 - self.share, self.share], (len(X), 1)))


X = np.zeros((200, 1))
BAGS = Bags.from_groups(np.arange(200) % 10, {key: key / 10 for key in range(10)})


@pytest.mark.parametrize("cv", [BagKFold(5), BagKFold(5, shuffle=True, random_state=0), WithinBagKFold(4)])
def test_grid_search_scores_the_mean_absolute_error(cv):
    search = GridSearchCV(Constant(), {"share": [0.0, 0.45]}, cv=cv, error_score="raise").fit(X, BAGS)
    assert search.cv_results_["mean_test_score"] == pytest.approx([-0.45, -0.25])


@pytest.mark.parametrize("cv", [5, None, KFold(5)])
def test_folds_of_rows_are_refused(cv):
    with pytest.raises(ValueError, match="BagKFold"):
        cross_val_score(Constant(), X, BAGS, cv=cv, error_score="raise")


def test_overlapping_bags_do_not_leak():
    membership = np.random.default_rng(0).random((200, 21)) < 0.05
    membership[:, 20] = True
    bags = Bags(membership, np.linspace(0, 1, 21))
    scored = set()
    for train, test in BagKFold(4).split(X, bags):
        assert sorted([*train, *test]) == list(range(200))
        whole = set(bags[test].names[bags[test].is_whole])
        assert not whole & set(bags[train].names)
        scored |= whole
    assert scored == set(range(20))


def test_within_bag_folds_take_an_equal_part_of_each_bag():
    tests = [test for _, test in WithinBagKFold(4).split(X, BAGS)]
    assert sorted(np.concatenate(tests)) == list(range(200))
    assert all(np.bincount(test % 10).tolist() == [5] * 10 for test in tests)


def test_folds_skip_weightless_bags_and_shrink_to_the_bags():
    folds = assign_folds(BAGS.replace(weights=[1, 0, 1, 1] + [0] * 6), 10)
    assert sorted(folds[[0, 2, 3]]) == [0, 1, 2]
    assert (np.delete(folds, [0, 2, 3]) == -1).all()
    with pytest.raises(ValueError, match="more than the 10 bags"):
        next(BagKFold(11).split(X, BAGS))


def test_score_of_labels_weights_and_ranges():
    probabilities = np.array([[0.9, 0.1], [0.2, 0.8], [0.4, 0.6]])
    assert score_bags(["b", "b", "b"], probabilities, classes=["a", "b"]) == pytest.approx(2 / 3)
    assert score_bags(["a", "c", None], probabilities, classes=["a", "b"]) == 0.5
    ranges = Bags(np.eye(3), [0.2, 0.5, 0], upper=[0.4, 1, 0.1], weights=[3, 1, 0])
    assert score_bags(ranges, probabilities) == pytest.approx(-0.075)
    with pytest.raises(ValueError, match="Name them alike"):
        score_bags(ranges, probabilities, classes=["a", "b"])


def test_within_bag_folds_leave_the_bags_unchanged_and_reach_other_processes():
    before = pickle.dumps(BAGS)
    folds = list(WithinBagKFold(4).split(X, BAGS))
    assert pickle.dumps(BAGS) == before
    scores = cross_val_score(Constant(0.45), X, BAGS, cv=pickle.loads(pickle.dumps(folds)), error_score="raise")
    assert scores == pytest.approx([-0.25] * 4)
    assert not BAGS[folds[0][0][:30]].is_whole.any()
