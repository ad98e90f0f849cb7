"""Multi-class logistic regression as scikit-learn fitted it with liblinear before 1.8."""

from typing import Any

import numpy as np
from scipy.special import log_expit, softmax
from sklearn.linear_model import LogisticRegression


def is_one_vs_rest(params: dict[str, Any], fitted: dict[str, Any]) -> bool:
    one_at_a_time = params.get("solver") == "liblinear" or params.get("multi_class") == "ovr"
    return one_at_a_time and len(fitted.get("classes_", ())) > 2


class OneVsRestLogistic(LogisticRegression):
    """p_k = sigmoid(s_k) / sum_j sigmoid(s_j). Later releases would take the softmax of the same scores."""

    def predict_proba(self, X: Any) -> np.ndarray:
        return softmax(log_expit(self.decision_function(X)), axis=1)
