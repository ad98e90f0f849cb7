"""Train a PyTorch network from proportions: the bag loss for autograd, and batches of whole bags."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from llpfast.bags import as_bags
from llpfast.loss.bag_loss import BagLoss
from llpfast.loss.proportions import Stated


class _Autograd(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, scores: torch.Tensor, loss: BagLoss) -> torch.Tensor:
        dtype = torch.promote_types(scores.dtype, torch.float32)
        value, gradient = loss.loss_gradient(scores.detach().to("cpu", dtype).numpy())
        context.save_for_backward(torch.from_numpy(gradient).to(scores))
        return scores.new_tensor(value, dtype=dtype)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: torch.Tensor) -> tuple[torch.Tensor, None]:
        return upstream * context.saved_tensors[0], None


class TorchBagLoss(torch.nn.Module):
    """`BagLoss` as a module; it takes the same parameters. The loss is computed on the CPU, wherever the scores are.

    Examples
    --------
    >>> import torch
    >>> from llpfast import Bags
    >>> from llpfast.loss.torch import TorchBagLoss
    >>> scores = torch.zeros(4, requires_grad=True)
    >>> TorchBagLoss(Bags.from_groups(["a", "a", "b", "b"], {"a": 0.5, "b": 1.0}))(scores).backward()
    >>> scores.grad.tolist()
    [0.0, 0.0, -0.25, -0.25]
    """

    def __init__(self, bags: Any, **options: Any) -> None:
        super().__init__()
        self.loss = BagLoss(bags, **options)

    def forward(self, scores: torch.Tensor, rows: Any = None) -> torch.Tensor:
        """The loss of all rows' scores; or of these `rows`' scores, over the bags that they hold whole."""
        return _Autograd.apply(scores, self.loss if rows is None else self._batch(torch.as_tensor(rows).cpu().numpy()))

    def _batch(self, rows: np.ndarray) -> BagLoss:
        loss, bags = self.loss, self.loss.bags
        membership = bags.membership[rows]
        present, sizes = np.unique(membership.indices, return_counts=True)
        whole = present[sizes == bags.sizes[present]]
        if not len(whole) or len(np.unique(rows)) < len(rows):
            raise ValueError("A batch needs distinct rows that make up a whole bag. Draw batches with BagSampler.")
        fields = (getattr(bags, name) for name in ("proportions", "weights", "sizes", "lower", "upper"))
        return BagLoss(
            Stated._make([*(None if values is None else values[whole] for values in fields), membership[:, whole]]),
            counts=np.broadcast_to(loss.counts, bags.sizes.shape)[whole],
            soft_labels=None if loss.soft_labels is None else loss.soft_labels[rows],
            multi_class=loss.multi_class,
            n_threads=loss.n_threads,
        )


class BagSampler(torch.utils.data.Sampler[list[int]]):
    """Yields the rows of whole bags, in a new order each epoch. It can be a `DataLoader`'s ``batch_sampler``.

    Parameters
    ----------
    bags : Bags
        Those of weight 0 are left out.
    bags_per_batch : int, default=8
    random_state : int or None, default=0
    """

    def __init__(self, bags: Any, bags_per_batch: int = 8, random_state: int | None = 0) -> None:
        if not isinstance(bags_per_batch, int | np.integer) or bags_per_batch < 1:
            raise ValueError(f"bags_per_batch must be a whole number from 1; got {bags_per_batch!r}.")
        bags = as_bags(bags)
        self.members = bags.membership.T.tocsr()[bags.weights > 0]
        self.starts = range(0, self.members.shape[0], bags_per_batch)
        self.random = np.random.default_rng(random_state)

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[list[int]]:
        order = self.random.permutation(self.members.shape[0])
        for start in self.starts:
            yield np.unique(self.members[order[start : start + self.starts.step]].indices).tolist()
