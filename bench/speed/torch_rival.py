"""The paper's models in PyTorch: float32 CSR products with a stored transpose, a hand-written gradient, its L-BFGS."""

import warnings
from typing import Any

import numpy as np
import torch
from scipy import sparse

from bench.speed import numpy_rival


def _tensor(matrix: Any) -> torch.Tensor:
    if not sparse.issparse(matrix):
        return torch.from_numpy(matrix).float()
    matrix = matrix.tocsr()
    indptr, indices = (torch.from_numpy(array).int() for array in (matrix.indptr, matrix.indices))
    with warnings.catch_warnings(action="ignore"):
        return torch.sparse_csr_tensor(indptr, indices, torch.from_numpy(matrix.data).float(), matrix.shape)


class Objective:
    """The NumPy rival's objective, on tensors."""

    def __init__(self, X: Any, membership: Any, proportions: np.ndarray, alpha: float, factors: np.ndarray | None):
        plan = self.plan = numpy_rival.Objective(X, membership, proportions, alpha, factors)
        rows, n_pairs = plan.X.astype(np.float32), plan.sizes.sum()
        self.X = _tensor(rows)
        self.Xt = _tensor(rows.T) if sparse.issparse(rows) else self.X.T
        self.to_bags = _tensor(
            sparse.csr_array((np.ones(n_pairs), np.arange(n_pairs), np.append(plan.starts, n_pairs)))
        )
        self.owner = torch.from_numpy(np.repeat(np.arange(len(plan.sizes)), plan.sizes))
        self.stated, self.sizes, self.start = map(_tensor, (plan.stated.copy(), plan.sizes, plan.start))
        if plan.overlap:
            self.pair_rows, self.to_rows = torch.from_numpy(plan.pair_rows), _tensor(plan.to_rows)

    def __call__(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        plan, weights = self.plan, x[: self.plan.n_weights]
        z = self.X @ (weights.view(-1, plan.width) if plan.width > 1 else weights)
        z = z.index_select(0, self.pair_rows) if plan.overlap else z
        value, errors, rest = self._softmax(z) if plan.softmax else self._sigmoid(z, x[plan.n_weights :])
        gradient = (self.Xt @ (self.to_rows @ errors if plan.overlap else errors)).ravel()
        gradient = gradient if rest is None else torch.cat([gradient, rest.ravel()])
        return value + plan.alpha / 2 * x.dot(x), gradient.add_(x, alpha=plan.alpha)

    def _sigmoid(self, z: torch.Tensor, per_bag: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, Any]:
        scores = z
        if self.plan.factored:
            own = per_bag.view(-1, self.plan.width).index_select(0, self.owner)
            bias = own[:, 0].clone()
            own[:, 0] = 1
            scores = torch.addmv(bias, z * own, torch.ones(self.plan.width))
        h = torch.sigmoid(scores)
        mean = (self.to_bags @ h / self.sizes).clamp_(1e-7, 1 - 1e-7)
        value = -(self.stated.dot(mean.log()) + (1 - self.stated).dot((-mean).log1p()))
        slope = (mean - self.stated) / (mean * (1 - mean) * self.sizes)
        e = torch.addcmul(h, h, h, value=-1).mul_(slope.index_select(0, self.owner))
        if not self.plan.factored:
            return value, e, None
        z[:, 0] = 1
        return value, own.mul_(e[:, None]), self.to_bags @ z.mul_(e[:, None])

    def _softmax(self, z: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, Any]:
        # Reductions over a short last axis are slow.
        h = torch.softmax(z.T.contiguous(), 0).T.contiguous() if z.shape[1] < 16 else torch.softmax(z, 1)
        sums = (self.to_bags @ h).clamp_(1e-30)
        pull = (-self.stated / sums).index_select(0, self.owner).mul_(h)
        value = -(self.stated * (sums / self.sizes[:, None]).log()).sum()
        return value, pull.addcmul_(h, (pull @ torch.ones(z.shape[1]))[:, None], value=-1), None


def fit(X: Any, membership: Any, proportions: np.ndarray, alpha: float, factors: Any, n_iter: int) -> tuple[Any, float]:
    """theta and the loss reached."""
    objective = Objective(X, membership, proportions, alpha, factors)
    x, values = objective.start.clone(), []

    def closure() -> torch.Tensor:
        value, x.grad = objective(x)
        values.append(float(value))
        return value

    limits = {"max_iter": n_iter, "max_eval": 5 * n_iter, "tolerance_grad": 0, "tolerance_change": 0}
    torch.optim.LBFGS([x], history_size=10, line_search_fn="strong_wolfe", **limits).step(closure)
    return x[: objective.plan.n_weights : objective.plan.width].numpy(), min(values)
