"""Whether the rows' scores fall into two modes, as two well-separated classes would make them."""

import numpy as np

from llpfast.core.data import Data
from llpfast.models.default import constants
from llpfast.models.default.constants import ramp
from llpfast.models.default.scores import ScoredBlock
from llpfast.models.default.spectrum import Spectrum


def _powers(block: ScoredBlock) -> tuple[np.ndarray, np.ndarray]:
    scores = block.scores[:, 0]
    return np.vander(scores, 5, increasing=True).sum(axis=0), block.X.tdot(scores)


def two_modes(scored: Data, spectrum: Spectrum) -> tuple[float, float]:
    """How clear the modes are, from 0 to 1, and the scores' covariance with lying in the upper one.

    Bimodality is (3 - kurtosis + skewness^2) / 2: 0 for a bell and 1 for two points. Modes that one column explains
    are that column's, and not the classes'.
    """
    (_, m1, m2, m3, m4), products = (total / spectrum.n_rows for total in scored.total(_powers))
    variance = m2 - m1**2
    if variance < 1e-12:
        return 0.0, 0.0
    skewness = (m3 - 3 * m1 * m2 + 2 * m1**3) / variance**1.5
    kurtosis = (m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4) / variance**2
    columns = (products - spectrum.mean * m1) * spectrum.scale
    explained = np.max(columns**2 / np.maximum(spectrum.variance, 1e-30)) / variance
    shape = kurtosis - skewness**2 + np.sqrt(24 / spectrum.n_rows)  # a standard error to the safe side
    clear = ramp((3 - shape) / 2, constants.BIMODALITY) * (1 - ramp(explained, constants.COLUMN_SHARE))
    if not clear:
        return 0.0, 0.0
    # Two bells of one width, with r of the variance between them, have 2 r^3 + (kurtosis - 3) r = skewness^2.
    between = min(np.roots([2, 0, kurtosis - 3, -(skewness**2)]).real.max(), 1)
    class_variance = 1 / (4 + skewness**2 / between**3)
    return clear, np.sqrt(between * variance * class_variance)
