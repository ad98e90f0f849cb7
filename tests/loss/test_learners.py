"""Other libraries' learners, trained through the loss on a ring that no linear model can find."""

import lightgbm
import numpy as np
import pytest
import torch
import xgboost
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV

from llpfast import BagKFold, BagLoss, Bags, LabelRegularization, estimate_share, validate
from llpfast.loss.torch import BagSampler, TorchBagLoss


def rings(n_classes=2, size=8, n_rows=4000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 2)).astype(np.float32)
    y = np.argsort(np.argsort(np.hypot(*X.T))) * n_classes // n_rows
    keys = np.argsort(np.argsort(y + rng.normal(0, 2, n_rows))) // size
    membership = np.eye(n_rows // size)[keys]
    return X, y, Bags(membership, membership.T @ np.eye(n_classes)[y] / size)


def accuracy(scores, y):
    return np.mean((scores > 0 if scores.ndim == 1 else scores.argmax(axis=1)) == y)


class Trees(BaseEstimator):
    def fit(self, X, bags):
        settings = {"objective": BagLoss(bags).gradient_hessian, "verbose": -1, "num_threads": 1, "num_leaves": 8}
        self.booster_ = lightgbm.train(settings, lightgbm.Dataset(X), 40)
        return self

    def predict_proba(self, X):
        return expit(np.outer(self.booster_.predict(X), [-1, 1]))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_lightgbm(n_classes):
    X, y, bags = rings(n_classes)
    settings = {"objective": BagLoss(bags).gradient_hessian, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(settings | {"num_class": 3 if n_classes > 2 else 1}, lightgbm.Dataset(X))
    assert accuracy(booster.predict(X), y) > 0.9


def test_xgboost_and_the_wrappers_order_of_arguments():
    X, y, bags = rings()
    objective = BagLoss(bags).gradient_hessian
    booster = xgboost.train({"nthread": 1, "base_score": 0}, xgboost.DMatrix(X), 50, obj=objective)
    assert accuracy(booster.predict(xgboost.DMatrix(X)), y) > 0.9
    wrapper = lightgbm.LGBMRegressor(objective=objective, verbose=-1, n_jobs=1).fit(X, np.zeros(len(X)))
    assert accuracy(wrapper.booster_.predict(X), y) > 0.9


def test_a_network_learns_from_batches_of_whole_bags():
    X, y, bags = rings()
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(2, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
    optimizer, loss = torch.optim.Adam(network.parameters(), 0.03), TorchBagLoss(bags)
    rows = torch.utils.data.TensorDataset(torch.from_numpy(X), torch.arange(len(X)))
    for _ in range(6):
        for inputs, numbers in torch.utils.data.DataLoader(rows, batch_sampler=BagSampler(bags, 25)):
            optimizer.zero_grad()
            loss(network(inputs), numbers).backward()
            optimizer.step()
    assert accuracy(network(torch.from_numpy(X)).detach().numpy()[:, 0], y) > 0.93


def test_batches_add_up_to_the_whole_and_autograd_agrees():
    _, _, bags = rings(3, n_rows=48)
    scores, loss = torch.randn(48, 3, dtype=torch.float64, requires_grad=True), TorchBagLoss(bags, counts=True)
    assert torch.autograd.gradcheck(loss, scores)
    assert sum(loss(scores[rows], rows).item() for rows in BagSampler(bags, 4)) == pytest.approx(loss(scores).item())
    with pytest.raises(ValueError, match="BagSampler"):
        loss(scores[:2], [0, 1])


def test_validate_and_estimate_share_take_any_classifier():
    X, y, bags = rings(size=20)
    result = validate(Trees(), X, bags)
    assert result.status == "signal"
    assert not hasattr(result.model.estimator, "share_calibration_")
    group = np.r_[np.flatnonzero(y)[:800], np.flatnonzero(y == 0)[:200]]
    assert estimate_share(result.model, X[group]).shares[1] == pytest.approx(0.8, abs=0.05)


def test_validate_takes_a_search():
    X, y, bags = rings(size=100)
    search = GridSearchCV(LabelRegularization(), {"alpha": [1e-3, 100]}, cv=BagKFold(2))
    result = validate(search, X**2, bags)
    assert (result.status, result.model.best_params_) == ("signal", {"alpha": 1e-3})
    assert estimate_share(result.model, X[y == 1] ** 2).shares[1] > 0.85
