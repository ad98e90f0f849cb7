"""Ardehaly and Culotta's models, by the names that they gave them."""

from typing import Any

from llpfast.models.base import BagClassifier
from llpfast.models.correction import CorrectedProportions
from llpfast.models.label_regularization import LabelRegularization
from llpfast.models.ridge import BagRANSAC, BagRidge

# The paper's eight, then factors alone and correction alone (its Table 5).
PAPER_MODELS = ("LR", "LRB", "LRBC", "LRBF", "LRBFC", "Ridge", "RidgeC", "RANSAC", "LRF", "LRC")
N_FACTORS = 3


def paper_model(
    name: str,
    *,
    alpha: float | None = None,
    max_iter: int = 7,
    tol: float = 0.0,
    gamma: float = 0.2,
    n_threads: int | None = None,
    random_state: Any = 0,
) -> BagClassifier:
    """Return one of Ardehaly and Culotta's models, unfitted and exactly as they define it.

    None has an intercept. The LR family starts from zero and takes the steps of plain L-BFGS-B, since the paper
    regularises by stopping early. With more than two classes LR is a softmax, and the rest are one against all.
    The paper's features are ``TextFeatures(weighting="binary")``. A setting that the named model
    lacks is ignored.

    Parameters
    ----------
    name : {"LR", "LRB", "LRBC", "LRBF", "LRBFC", "Ridge", "RidgeC", "RANSAC", "LRF", "LRC"}
        B is bag bias, F is three hidden factors, and C is corrected proportions.
    alpha : float, optional
        The paper's lambda, which it does not state: by default 0.01 for the LR family and 1 for the others.
        With that default, small values such as tf-idf are in effect scaled up to the size of binary features.
    max_iter, tol
        As for `LabelRegularization`.
    gamma : float
        As for `CorrectedProportions`.
    n_threads : int, optional
    random_state : int, RandomState or None

    References
    ----------
    Ardehaly and Culotta, "Learning from noisy label proportions for classifying online social data", 2017.

    Examples
    --------
    >>> from llpfast import Bags, paper_model
    >>> X = [[-2.0], [-1.0], [1.0], [-1.0], [1.0], [2.0]]
    >>> bags = Bags.from_groups(["a", "a", "a", "b", "b", "b"], {"a": 0.3, "b": 0.7})
    >>> paper_model("LRB").fit(X, bags).predict([[-3.0], [3.0]]).tolist()
    [0, 1]
    """
    known = {known.lower(): known for known in PAPER_MODELS}
    if str(name).lower() not in known:
        raise ValueError(f"The paper has no model {name!r}. Choose from {', '.join(PAPER_MODELS)}.")
    name = known[name.lower()]
    shared: dict[str, Any] = {"fit_intercept": False, "n_threads": n_threads}
    shared["alpha"] = "paper" if alpha is None else alpha
    if name == "RANSAC":
        return BagRANSAC(random_state=random_state, **shared)
    model: BagClassifier
    if name.startswith("Ridge"):
        model = BagRidge(**shared)
    else:
        model = LabelRegularization(
            max_iter=max_iter,
            tol=tol,
            bag_bias="B" in name,
            n_factors=N_FACTORS if "F" in name else 0,
            multi_class="softmax" if name == "LR" else "ova",
            scale_columns=False,
            random_state=random_state,
            **shared,
        )
    return CorrectedProportions(model, gamma) if name.endswith("C") else model
