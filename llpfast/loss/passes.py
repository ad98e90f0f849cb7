"""The two passes over a block of rows: from scores to the bags' sums, and from the sums' slopes back to the scores."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from llpfast.core.data import Block, Keyed
from llpfast.core.kernels import kernels
from llpfast.core.threads import resolve_threads
from llpfast.loss.counts import Transform
from llpfast.loss.link import probabilities


@dataclass(frozen=True)
class Scorer(Keyed, ABC):
    """Any model, as the loss sees it. With C outputs and H factors, a row's scores are C + C H wide (Eq. 15)."""

    intercept: np.ndarray  # (C,)
    per_bag: np.ndarray  # (n_bags, C + C H): the bags' biases b and factors M; without biases, M alone

    @abstractmethod
    def scores(self, block: Any) -> np.ndarray:
        """The block's scores, in `per_bag`'s dtype. The loss may overwrite them, unless they are read-only."""

    @abstractmethod
    def backward(self, block: Any, gradient: np.ndarray) -> np.ndarray:
        """The gradient in the model's parameters, from that in the block's scores."""


@dataclass(frozen=True)
class LabelledBlock(Block):
    soft_labels: np.ndarray  # (rows, classes); a row sums to its weight


def _scores(block: Any, scorer: Scorer) -> tuple[np.ndarray, np.ndarray | None]:
    """A pass takes over the last one's scores and derivatives, if the block still has them."""
    key, kept = block.memo.pop("scores", (None, None))
    return kept if key == scorer.key else (scorer.scores(block), None)


def _bag_pass(block: Any, scorer: Scorer, scores: np.ndarray, softmax: bool) -> tuple[kernels.BagPass, int]:
    n_threads = resolve_threads(block.n_threads, 8 * max(len(block.members.row_bags), len(scores)) * scores.shape[1])
    return kernels.BagPass(block.members, scores, scorer.intercept, scorer.per_bag, softmax, n_threads), n_threads


def _probabilities(scorer: Scorer, scores: np.ndarray, n_threads: int) -> np.ndarray:
    return probabilities(scores.astype(np.float64, copy=False), scorer.intercept, n_threads=n_threads)


def forward(
    block: Any, scorer: Scorer, softmax: bool, shift: np.ndarray | None, peaks: bool, counts: Transform | None
) -> tuple[np.ndarray, ...]:
    """`BagPass.forward`, and then the counts' logarithms if there are counts."""
    scores, derivatives = _scores(block, scorer)[0], None
    if scores.shape[1] == 1 and shift is None:
        derivatives = np.empty((max(len(block.members.row_bags), len(scores)), 1), scores.dtype)
    bag_pass, n_threads = _bag_pass(block, scorer, scores, softmax)
    logs = [] if counts is None else [counts.logs(block.members, _probabilities(scorer, scores, n_threads), n_threads)]
    sums = bag_pass.forward(shift, peaks, derivatives)
    block.memo["scores"] = scorer.key, (scores, derivatives)
    return sums, *logs


def backward(
    block: Any,
    scorer: Scorer,
    softmax: bool,
    shift: np.ndarray | None,
    slopes: np.ndarray,
    counts: tuple[Transform, np.ndarray] | None,
) -> tuple[np.ndarray, ...]:
    """The soft labels' loss; and the whole loss's gradient in the parameters, `per_bag` and the intercept."""
    (scores, derivatives), by_row, value = _scores(block, scorer), [], 0.0
    bag_pass, n_threads = _bag_pass(block, scorer, scores, softmax)
    if (labels := getattr(block, "soft_labels", None)) is not None:
        by_row.append(np.empty_like(scores))
        labels = np.ascontiguousarray(labels, scores.dtype)
        value = kernels.row_pass(scores, scorer.intercept, labels, by_row[0], n_threads)
    if counts is not None:
        p = _probabilities(scorer, scores, n_threads)
        by_row.append(counts[0].gradient(block.members, p, counts[1], n_threads)[:, None])
    if derivatives is not None and block.members.pair_rows is None:
        gradient = derivatives
    else:
        gradient = scores if scores.flags.writeable else np.empty_like(scores)
    by_intercept, by_bag = bag_pass.backward(slopes, shift, derivatives, gradient)
    for part in by_row:
        gradient += part
        by_intercept += np.einsum("ij->j", part, dtype=np.float64)
    return np.array(value), scorer.backward(block, gradient), by_bag, by_intercept
