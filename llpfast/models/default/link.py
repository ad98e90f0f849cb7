"""Between scores, probabilities and class shares."""

from dataclasses import dataclass, replace

import numpy as np

from llpfast.core.data import Block, Data

# Scores are cut here, so that no bag's mean probability is exactly 0 or 1.
MAX_SCORE = 30.0


def outputs(by_class: np.ndarray) -> np.ndarray:
    """The columns that have a score: of two classes, only the second."""
    return by_class[..., 1:] if by_class.shape[-1] == 2 else by_class


def by_class(shares: np.ndarray) -> np.ndarray:
    """Undo `outputs`, for values that sum to one."""
    return np.concatenate([1 - shares, shares], axis=-1) if shares.shape[-1] == 1 else shares


def probabilities(scores: np.ndarray, axis: int = -1) -> np.ndarray:
    """The probability of each output."""
    binary = scores.shape[axis] == 1
    odds = np.clip(scores if binary else scores - scores.max(axis, keepdims=True), -MAX_SCORE, MAX_SCORE)
    np.exp(odds, out=odds)
    odds /= odds + 1 if binary else odds.sum(axis, keepdims=True)
    return odds


def log_odds(shares: np.ndarray) -> np.ndarray:
    """Scores whose probabilities are these shares of the outputs."""
    logs = np.log(np.maximum(by_class(shares), 1e-9))
    return np.diff(logs) if shares.shape[-1] == 1 else logs - logs.mean(axis=-1, keepdims=True)


def _attach_scores(block: Block, weights: np.ndarray, intercept: np.ndarray) -> Block:
    return replace(block, attached=block.X.dot(weights) + intercept)


@dataclass(frozen=True)
class Model:
    """Scores are (row - the mean row) @ weights + intercept."""

    weights: np.ndarray  # (n_features, outputs)
    intercept: np.ndarray

    def times(self, factor: float) -> "Model":
        return Model(factor * self.weights, factor * self.intercept)

    def attach(self, data: Data, mean: np.ndarray) -> Data:
        """The data with each row's scores attached."""
        return data.map(_attach_scores, self.weights, self.intercept - mean @ self.weights)
