"""A linear model on centred columns, and blocks that carry its scores."""

from dataclasses import dataclass, field, replace

import numpy as np

from llpfast.core.data import Block, Data


@dataclass(frozen=True)
class ScoredBlock(Block):
    scores: np.ndarray  # (rows, outputs)


def with_scores(block: Block, scores: np.ndarray) -> ScoredBlock:
    return ScoredBlock(block.X, block.members, block.rows, scores, offset=block.offset)


def _score(block: Block, weights: np.ndarray, intercept: np.ndarray, own: float) -> Block:
    scores = block.X.dot(weights) + intercept
    return with_scores(block, scores if block.offset is None else scores + own * block.offset)


def _leave_out(block: Block, gains: np.ndarray, residuals: np.ndarray) -> Block:
    offset = block.X.squared().dot(gains)[:, None] * block.members.spread(-residuals)
    return replace(block, offset=offset.astype(np.float32))


def leave_out(data: Data, gains: np.ndarray, residuals: np.ndarray) -> Data:
    """The data with offsets -(x^2 @ gains) r, which take a row's own residual r out of weights gains * X'r.

    Without them a row's rare terms would recall its bag's share, and it would score as no new row does.
    """
    return data.map(_leave_out, gains, residuals)


@dataclass(frozen=True)
class Model:
    """Scores are (row - the mean row) @ weights + intercept + own * the row's offset."""

    weights: np.ndarray  # (n_features, outputs)
    intercept: np.ndarray = field(default_factory=lambda: np.zeros(1))
    own: float = 0.0

    def times(self, factor: float, intercept: np.ndarray) -> "Model":
        return Model(factor * self.weights, intercept, factor * self.own)

    def score(self, data: Data, mean: np.ndarray) -> Data:
        """The data in `ScoredBlock`s."""
        return data.map(_score, self.weights, self.intercept - mean @ self.weights, self.own)
