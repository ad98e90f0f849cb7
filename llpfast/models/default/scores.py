"""A linear model on centred columns, and blocks that carry its scores."""

from dataclasses import dataclass

import numpy as np

from llpfast.core.data import Block, Data


@dataclass(frozen=True)
class ScoredBlock(Block):
    scores: np.ndarray  # (rows, outputs)


def with_scores(block: Block, scores: np.ndarray) -> ScoredBlock:
    return ScoredBlock(block.X, block.members, block.rows, scores)


def _score(block: Block, weights: np.ndarray, intercept: np.ndarray) -> Block:
    return with_scores(block, block.X.dot(weights) + intercept)


@dataclass(frozen=True)
class Model:
    """Scores are (row - the mean row) @ weights + intercept."""

    weights: np.ndarray  # (n_features, outputs)
    intercept: np.ndarray

    def times(self, factor: float) -> "Model":
        return Model(factor * self.weights, factor * self.intercept)

    def score(self, data: Data, mean: np.ndarray) -> Data:
        """The data in `ScoredBlock`s."""
        return data.map(_score, self.weights, self.intercept - mean @ self.weights)
