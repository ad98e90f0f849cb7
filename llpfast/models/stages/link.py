"""Between scores, probabilities and class shares."""

import numpy as np
from scipy.special import expit, softmax

# Scores are cut here, so that no bag's mean probability is exactly 0 or 1.
MAX_SCORE = 30.0


def outputs(by_class: np.ndarray) -> np.ndarray:
    """The columns that have a score: of two classes, only the second."""
    return by_class[..., 1:] if by_class.shape[-1] == 2 else by_class


def by_class(shares: np.ndarray) -> np.ndarray:
    """Undo `outputs`, for values that sum to one."""
    return np.concatenate([1 - shares, shares], axis=-1) if shares.shape[-1] == 1 else shares


def probabilities(scores: np.ndarray) -> np.ndarray:
    """The probability of each output."""
    scores = np.clip(scores, -MAX_SCORE, MAX_SCORE)
    return expit(scores) if scores.shape[-1] == 1 else softmax(scores, axis=-1)


def log_odds(shares: np.ndarray) -> np.ndarray:
    """Scores whose probabilities are these shares of the outputs."""
    logs = np.log(np.maximum(by_class(shares), 1e-9))
    return np.diff(logs) if shares.shape[-1] == 1 else logs - logs.mean(axis=-1, keepdims=True)
