"""Runs under llp-learn's own Python: fits its EM to the arrays in a folder, and leaves the predictions there."""

import sys
from pathlib import Path

import numpy as np
from llp_learn.em import EM
from scipy import sparse
from sklearn.linear_model import LogisticRegression


def main(folder: Path, max_iter: int) -> None:
    X, X_test = (sparse.load_npz(folder / f"{name}.npz") for name in ("train", "test"))
    bags, shares = np.load(folder / "bags.npy"), np.load(folder / "shares.npy")
    # Its better start needs a bag where each class is the majority.
    start = "majority" if shares.min() < 0.5 <= shares.max() else "random"
    model = EM(LogisticRegression(), start, max_iter, random_state=0)
    model.fit(X, bags, shares)
    np.save(folder / "probabilities.npy", model.model.predict_proba(X_test))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
