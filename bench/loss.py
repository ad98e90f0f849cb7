"""BagLoss beside PyTorch's autograd on a million rows, and as LightGBM's objective."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import lightgbm
import numpy as np
import torch
from scipy import sparse
from sklearn.metrics import roc_auc_score

from bench.data import add_data_option, load_task
from bench.timing import print_table, race
from llpfast import BagLoss, Bags

N_ROWS = 1_000_000


def speed_row(n_classes: int, size: int, shuffled: bool, dtype: type) -> list[str]:
    rng = np.random.default_rng(0)
    owner, n_bags = (rng.permutation(N_ROWS) if shuffled else np.arange(N_ROWS)) // size, N_ROWS // size
    membership = sparse.csr_array((np.ones(N_ROWS), (np.arange(N_ROWS), owner)))
    bags = Bags(membership, rng.dirichlet(np.ones(n_classes), n_bags))
    scores = rng.normal(size=N_ROWS if n_classes == 2 else (N_ROWS, n_classes)).astype(dtype)
    loss, index, shares = BagLoss(bags), torch.from_numpy(owner), torch.tensor(bags.proportions.astype(dtype))

    def autograd() -> np.ndarray:
        z = torch.from_numpy(scores).requires_grad_()
        p = z.sigmoid() if n_classes == 2 else z.softmax(1)
        means = p.new_zeros((n_bags, *p.shape[1:])).index_add(0, index, p) / size
        logs = torch.stack([(-means).log1p(), means.log()], 1) if n_classes == 2 else means.log()
        return torch.autograd.grad(-(shares * logs).sum(), z)[0].numpy()

    np.testing.assert_allclose(loss.loss_gradient(scores)[1], autograd(), atol=1e-5)
    seconds, _ = race({"ours": lambda: loss.loss_gradient(scores), "torch": autograd}, repeats=7)
    case = [str(n_classes), f"{size:,}", "shuffled" if shuffled else "by bag", dtype.__name__]
    return [*case, *(f"{1000 * value:.1f}" for value in seconds.values()), f"{seconds['torch'] / seconds['ours']:.1f}"]


def tree_rows(folder: Path) -> Iterator[list[str]]:
    for name in ("magic-random-8", "magic-random-128"):
        task = load_task(folder, name)
        X, X_test = (rows.drop(columns=["label", "split"]) for rows in (task.train, task.test))
        booster = lightgbm.train({"objective": BagLoss(task.bags).gradient_hessian, "verbose": -1}, lightgbm.Dataset(X))
        yield [name, f"{100 * roc_auc_score(task.test['label'] == task.bags.classes[1], booster.predict(X_test)):.1f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.loss", description=__doc__)
    add_data_option(parser)
    print_table(["task", "AUC of LightGBM's defaults"], tree_rows(parser.parse_args().data))
    cases = [(2, 8), (2, 1000), (5, 100)]
    rows = (
        speed_row(*case, order, dtype)
        for case in cases
        for order in (False, True)
        for dtype in (np.float32, np.float64)
    )
    print_table(["classes", "bag size", "rows", "scores", "ours, ms", "PyTorch, ms", "ratio"], rows)
