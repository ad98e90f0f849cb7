"""A small stand-in for a wide problem, on which L-BFGS-B takes the same steps.

Without bounds, L-BFGS-B commutes with rotations, and each of its steps lies in the span of its last few gradients and
steps. So it can run on coordinates in an orthonormal basis of that span: a few dozen numbers, however many
parameters there are. The long vectors are read twice per evaluation, in float32 and on all threads.
"""

from collections import deque
from contextlib import suppress

import numpy as np

from llpfast.core.kernels import aligned_empty, kernels
from llpfast.core.threads import map_ranges

MEMORY = 10  # pairs that L-BFGS-B keeps; SciPy's default
DIMENSION = 32  # room for the 2 MEMORY + 2 vectors that it needs, and for new gradients between compressions
# A vector is stored as it comes unless making it orthogonal would magnify rounding by more than this.
MAX_MAGNIFICATION = 3e4
# A larger basis is freed at once, or it would add to the peak memory of the steps after the search.
MAX_SPARE_BYTES = 2**27


class Workspace:
    """Lends a basis's storage to one search after another, since faulting in a fresh one costs a short fit 5%."""

    def __init__(self) -> None:
        self._spare: deque[np.ndarray] = deque(maxlen=1)

    def take(self, size: int) -> np.ndarray:
        with suppress(IndexError):
            if (spare := self._spare.pop()).shape[1] == size:
                return spare
        return np.empty((DIMENSION, size), np.float32)

    def give_back(self, vectors: np.ndarray) -> None:
        if vectors.nbytes <= MAX_SPARE_BYTES:
            self._spare.append(vectors)


class Subspace:
    """An isometry between long vectors and R^DIMENSION, on the span of the vectors that the solver still uses.

    `mixing @ vectors` has orthonormal rows, and the first `rank` rows of `axes` are their coordinates.
    """

    def __init__(self, origin: np.ndarray, n_threads: int, workspace: Workspace) -> None:
        self.n_threads = n_threads
        self.vectors = workspace.take(len(origin))
        self.mixing = np.zeros((0, 0))
        self.axes = np.eye(DIMENSION)
        # Points are measured from the last iterate, so float32 rounds the step and not the position.
        self.anchor, self.anchor_coordinates = origin, np.zeros(DIMENSION)
        self.step = np.zeros(DIMENSION)
        self.history: deque[np.ndarray] = deque(maxlen=2 * MEMORY + 1)

    @property
    def rank(self) -> int:
        return len(self.mixing)

    def point(self, coordinates: np.ndarray) -> np.ndarray:
        self.step = coordinates - self.anchor_coordinates
        weights = (self.axes[: self.rank] @ self.step) @ self.mixing
        return self._combine(self.anchor, weights)

    def _combine(self, start: np.ndarray, weights: np.ndarray) -> np.ndarray:
        out = aligned_empty(start.shape, start.dtype)  # so that a product can read it in place
        kernels.combine(start, weights, self.vectors, out, self.n_threads)
        return out

    def accept(self, coordinates: np.ndarray, point: np.ndarray, gradient_coordinates: np.ndarray) -> None:
        """Record an iterate, whose step and gradient the solver will use for MEMORY more iterations."""
        self.history.extend([coordinates - self.anchor_coordinates, gradient_coordinates])
        self.anchor, self.anchor_coordinates = point, coordinates

    def coordinates(self, vector: np.ndarray, magnitude: float) -> np.ndarray:
        """The coordinates of a vector whose largest entry is `magnitude`, extending the basis to hold it."""
        if self.rank == DIMENSION:
            self._compress()
        known, floor = np.zeros(DIMENSION), max(magnitude * 1e-12, 1e-300)
        while magnitude > floor:
            products = kernels.append_vector(vector, 1 / magnitude, self.vectors[: self.rank + 1], self.n_threads)
            inside = self.mixing @ products[:-1]
            known += magnitude * inside @ self.axes[: self.rank]
            weights = inside @ self.mixing
            outside = np.sqrt(max(products[-1] - inside @ inside, 0))
            if outside * MAX_MAGNIFICATION > np.sqrt(products[-1] * (1 + weights @ weights)):
                known += magnitude * outside * self.axes[self.rank]
                mixing = np.zeros((self.rank + 1,) * 2)
                mixing[:-1, :-1], mixing[-1, :-1], mixing[-1, -1] = self.mixing, -weights / outside, 1 / outside
                self.mixing = mixing
                break
            # Nearly in the span: take that part out in float64, and store what is left.
            vector = self._combine(vector, -magnitude * weights)
            magnitude = kernels.largest(vector, self.n_threads)
        return known

    def _compress(self) -> None:
        """Keep only the span of the history and of the line being searched."""
        live = np.array([*self.history, self.step])
        axes = np.linalg.qr(live.T, mode="complete")[0].T
        rotation = axes[: len(live)] @ self.axes.T @ self.mixing

        def rotate(start: int, stop: int) -> np.ndarray:
            self.vectors[: len(live), start:stop] = rotation @ self.vectors[:, start:stop].astype(np.float64)
            stored = self.vectors[: len(live), start:stop].astype(np.float64)
            return stored @ stored.T

        size = self.vectors.shape[1]
        gram = np.sum(map_ranges(rotate, size, 1 + size // 2048, self.n_threads), axis=0)
        self.axes, self.mixing = axes, np.linalg.inv(np.linalg.cholesky(gram))
