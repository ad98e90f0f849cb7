"""Plain NumPy versions of the papers' equations, and small random problems to compare them on."""

import numpy as np
from scipy import sparse
from scipy.special import log_expit, log_softmax, logsumexp

from llpfast import Bags


def random_matrix(rng, n_rows, n_features, per_row=8, kind="binary"):
    """Zipf-like columns, some empty rows, and values of the given kind."""
    rows = np.repeat(np.arange(n_rows), rng.poisson(per_row, n_rows) * (rng.random(n_rows) > 0.05))
    columns = rng.permutation(n_features)[(n_features ** rng.random(len(rows))).astype(int) - 1]
    X = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (n_rows, n_features))
    X.data[:] = rng.normal(size=X.nnz) if kind == "real" else 1
    if kind == "tfidf":
        X = (X * rng.uniform(0.1, 1, (n_rows, 1)) * rng.uniform(0.2, 1, n_features)).tocsr()
    return X


def random_bags(rng, n_rows, n_bags, n_classes=2, overlap=False, weights=None):
    """Uneven shuffled bags, none empty, and a few rows in no bag."""
    owner = np.append(np.arange(n_bags), (n_bags ** rng.random(n_rows - n_bags)).astype(int) - 2)
    membership = rng.permutation(owner)[:, None] == np.arange(n_bags)
    if overlap:
        membership |= rng.random((n_rows, n_bags)) < 1 / n_bags
    return Bags(sparse.csr_array(membership), rng.dirichlet(np.ones(n_classes), n_bags), weights=weights)


def bag_loss(X, bags, theta, intercept, bias, F, M, softmax):
    """Eq. 8 and 15, bag by bag. theta (d, C), bias (bags, C), F (d, C, H), M (bags, C, H)."""
    total = 0.0
    scores, hidden = X @ theta + intercept, (X @ F.reshape(len(F), -1)).reshape(X.shape[0], *F.shape[1:])
    for i, member in enumerate(bags.membership.toarray().T > 0):
        s = scores[member] + bias[i] + (hidden[member] * M[i]).sum(axis=2)
        p = bags.proportions[i, -theta.shape[1] :]
        terms = [(p, log_softmax(s, axis=1))] if softmax else [(p, log_expit(s)), (1 - p, log_expit(-s))]
        total -= bags.weights[i] * sum(t @ (logsumexp(h, axis=0) - np.log(len(s))) for t, h in terms)
    return total


def paper_objective(X, bags, alpha, bag_bias, n_factors):
    """Eq. 9-11 and 13-16 as printed, on the vector (theta, b, F, M)."""
    (rows, owner), sizes, stated = bags.membership.nonzero(), bags.sizes, bags.proportions[:, 1]
    Xu, d, k = X[rows], X.shape[1], bags.n_bags

    def objective(x):
        theta, b, F, M = np.split(x, np.cumsum([d, k, d * n_factors]))
        F, M = F.reshape(d, n_factors), M.reshape(k, n_factors)
        h = 1 / (1 + np.exp(-(Xu @ theta + b[owner] + ((Xu @ F) * M[owner]).sum(axis=1))))
        mean = np.bincount(owner, h) / sizes
        cost = -(stated @ np.log(mean) + (1 - stated) @ np.log(1 - mean)) + alpha / 2 * x @ x
        e = h * (1 - h) * ((mean - stated) / (mean * (1 - mean) * sizes))[owner]
        by_M = np.zeros_like(M)
        np.add.at(by_M, owner, e[:, None] * (Xu @ F))
        parts = [Xu.T @ e, np.bincount(owner, e) * bag_bias, Xu.T @ (e[:, None] * M[owner]), by_M]
        return cost, np.concatenate([part.ravel() for part in parts]) + alpha * x

    return objective
