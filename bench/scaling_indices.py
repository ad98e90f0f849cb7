"""Products and a fit on one matrix of more than 2^31 non-zeros, against answers from a small one.

The matrix repeats a small one's rows, and ends with other rows that lie wholly past the 2^31st value. Its 64-bit
indices are mapped from a file, as one band again and again, so that only the layout takes memory: about 10 GB.

python -m bench.scaling_indices [--scale 0.01]
"""

import argparse
import ctypes
import mmap
from tempfile import TemporaryFile

import numpy as np
from scipy import sparse

from bench.scaling_measure import measured, megabytes
from bench.timing import print_table
from llpfast import Bags, LabelRegularization

N_TERMS, PER_ROW, BAND_ROWS, N_BAGS = 70_000, 1024, 4096, 16
MAP_FIXED = 0x10


def repeated(band: np.ndarray, times: int, last: np.ndarray) -> np.ndarray:
    """`band` so many times and then `last`, in the memory of one of each. Their sizes are whole pages."""
    whole = np.frombuffer(mmap.mmap(-1, band.nbytes * (times + 1), prot=mmap.PROT_READ), band.dtype)
    place = ctypes.CDLL(None).mmap
    place.restype, place.argtypes = ctypes.c_size_t, [ctypes.c_size_t] * 2 + [ctypes.c_int] * 3 + [ctypes.c_long]
    with TemporaryFile() as file:
        file.write(band.tobytes() + last.tobytes())
        file.flush()
        for i in range(times + 1):
            address, offset = whole.ctypes.data + i * band.nbytes, band.nbytes * (i == times)
            if (
                place(address, band.nbytes, mmap.PROT_READ, mmap.MAP_SHARED | MAP_FIXED, file.fileno(), offset)
                != address
            ):
                raise OSError("mmap failed")
    return whole


def ones_at(indices: np.ndarray, ones: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array(
        (ones, indices, np.arange(0, len(indices) + 1, PER_ROW)), (len(indices) // PER_ROW, N_TERMS)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="of 2^31 non-zeros")
    times, rng = round(parser.parse_args().scale * 2**31 / (BAND_ROWS * PER_ROW)), np.random.default_rng(0)
    step = N_TERMS // PER_ROW
    indices = (np.arange(PER_ROW) * step + rng.integers(step, size=(2, BAND_ROWS, PER_ROW))).reshape(2, -1)
    ones = np.ones(indices.shape[1], bool)
    X = ones_at(repeated(indices[0], times, indices[1]), repeated(ones, times, ones))
    small = ones_at(indices.ravel(), np.ones(indices.size))
    origin = np.append(np.tile(np.arange(BAND_ROWS), times), BAND_ROWS + np.arange(BAND_ROWS))

    # A bag's mean is the same over any number of copies of its rows, so the two fits have one answer.
    owner, shares = np.arange(2 * BAND_ROWS) * N_BAGS // (2 * BAND_ROWS), dict(enumerate(rng.random(N_BAGS)))
    model = LabelRegularization(alpha=0.1, max_iter=3, bag_bias=True)
    expected = model.fit(small, Bags.from_groups(owner, shares)).coef_
    with measured() as cost:
        data, bags = model.prepare(X, Bags.from_groups(owner[origin], shares))
        W, R = rng.normal(size=N_TERMS), rng.normal(size=len(origin))
        pairs = {
            "X w": (data.total(lambda block: np.bincount(block.rows, block.X.dot(W))), (small @ W)[origin]),
            "X' r": (data.total(lambda block: block.X.tdot(R[block.rows])), small.T @ np.bincount(origin, R)),
            "coef_": (model.fit_prepared(data, bags).coef_, expected),
        }
    errors = {name: np.abs(found - right).max() / np.abs(right).max() for name, (found, right) in pairs.items()}
    print_table(
        ["Non-zeros", *(f"Relative error in {name}" for name in errors), "Seconds", "Peak private, MB"],
        [[f"{X.nnz:,}", *(f"{error:.0e}" for error in errors.values()), f"{cost.seconds:.0f}", megabytes(cost.peak)]],
    )
    if max(errors.values()) > 1e-5:
        raise SystemExit("The results differ.")


if __name__ == "__main__":
    main()
