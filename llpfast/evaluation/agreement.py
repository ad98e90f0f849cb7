"""How well held-out predictions agree with stated proportions, and how much of that is chance."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import null_space
from scipy.optimize import brentq

from llpfast.models.noise import Regression

_PERMUTATIONS, _BATCH = 999, 111
_MOST_CELLS = 40_000  # bags times classes in the permutation test
_MOST_EXCESS = 4.0
_BLOCK = 12  # bags of about one size


def group_means(values: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return, for each row of `values`, the weighted mean of its group."""
    indicator = sparse.csr_array((weights, (groups, np.arange(len(groups)))))
    return (indicator @ values)[groups] / indicator.sum(axis=1)[groups, None]


def spread(shares: np.ndarray) -> float:
    """Return the variance of one row's class indicator, summed over classes."""
    return max(float(1 - shares @ shares), 1e-6)


def correlation(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> float:
    """Return the weighted correlation of centred values, pooled over classes."""
    scale = np.sqrt((weights @ a**2).sum() * (weights @ b**2).sum())
    return float((weights @ (a * b)).sum() / scale) if scale > 1e-15 * weights.sum() else 0.0


@dataclass(frozen=True)
class Noise:
    """Stated proportions against the best straight line through the predicted ones, source by source.

    Variances are summed over classes.
    """

    expected: np.ndarray  # (n_bags, n_classes): the line
    sampling: np.ndarray  # (n_bags,): what drawing so few rows explains
    excess: np.ndarray  # (n_bags,): the rest, which is one number for a source


def estimate_noise(
    stated: np.ndarray, predicted: np.ndarray, sizes: np.ndarray, sources: np.ndarray, weights: np.ndarray
) -> Noise:
    """Fit `Noise` by the marginal likelihood of each source's line."""
    expected, sampling, excess = np.empty_like(stated), np.empty(len(stated)), np.empty(len(stated))
    for source in np.unique(sources):
        own = sources == source
        sampling[own] = spread(np.average(stated[own], axis=0, weights=sizes[own])) / sizes[own]
        expected[own], excess[own] = _fit_source(stated[own], predicted[own], sampling[own], weights[own])
    return Noise(expected, sampling, excess)


def _fit_source(
    stated: np.ndarray, predicted: np.ndarray, sampling: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    # One equation for each bag and each of the K - 1 free directions of its shares; they have one slope.
    basis = null_space(np.ones((1, stated.shape[1])))
    k, sample = basis.shape[1], slice(None, None, 1 + stated.size // _MOST_CELLS)
    x, y = ((values - values.mean(axis=0))[sample] @ basis for values in (predicted, stated))
    design = np.column_stack([x.ravel() / (x.std() + 1e-12) * (len(y) > 2), np.tile(np.eye(k), (len(y), 1))])
    to_errors = np.repeat(weights.mean() / weights[sample], k) / k
    errors = to_errors[:, None], to_errors * sampling[sample].repeat(k)
    regression = Regression(design, y.reshape(-1, 1), *errors, np.zeros((k + 1, 1)), np.ones(k + 1))

    def rise(excess: float) -> float:
        return regression.deviance(np.array([excess]))[1][0]

    # The deviance is flat in the logarithm of a small variance, where a descent would stall: its root is bracketed.
    excess = (
        0.0 if rise(0) >= 0 else _MOST_EXCESS if rise(_MOST_EXCESS) <= 0 else brentq(rise, 0, _MOST_EXCESS, xtol=1e-7)
    )
    w = weights / (sampling + excess)
    centre, x = w @ stated / w.sum(), predicted - w @ predicted / w.sum()
    slope = (w @ (x * (stated - centre))).sum() / max((w @ x**2).sum(), 1e-18)
    return centre + max(slope, 0) * (len(stated) > 2) * x, excess


def permutation_test(
    rng: np.random.Generator,
    stated: np.ndarray,
    deviations: np.ndarray,
    sizes: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Return the correlation of stated and cross-validated proportions, and draws of it under the null.

    Bags swap proportions only with bags of their source and of about their size, since small bags vary more
    on both sides. The models are not refitted, which alone would make the null too narrow: any two bags meet
    twice, each helping to predict the other, and that doubles the variance. So the draws are widened by
    the square root of 2, on Fisher's scale.
    """
    most = max(_MOST_CELLS // stated.shape[1], 500)
    kept = np.lexsort((rng.random(len(sizes)), -weights))[:most]
    kept = kept[np.lexsort((rng.random(len(kept)), sizes[kept], sources[kept]))]
    sources, weights = sources[kept], weights[kept]
    first = np.searchsorted(sources, sources)
    count = np.bincount(sources)[sources]
    blocks = first + (np.arange(len(kept)) - first) * np.maximum(count // _BLOCK, 1) // count
    a, b = (
        np.sqrt(weights)[:, None] * (values - group_means(values, sources, weights))
        for values in (stated[kept], deviations[kept])
    )
    ones = np.ones(len(kept))
    observed = correlation(a, b, ones)
    scale = max(np.linalg.norm(a) * np.linalg.norm(b), 1e-15 * weights.sum())
    shuffles = (np.argsort(blocks + rng.random((_BATCH, len(kept)))) for _ in range(_PERMUTATIONS // _BATCH))
    products = np.concatenate([a.take(orders, axis=0).reshape(_BATCH, -1) @ b.ravel() for orders in shuffles])
    null = np.arctanh(np.clip(products / scale, -0.999999, 0.999999))
    return observed, np.tanh(null.mean() + np.sqrt(2) * (null - null.mean()))
