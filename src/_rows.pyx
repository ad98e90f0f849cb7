"""A product with CSR rows as they stand, for prediction: one product does not repay a layout."""

from cython cimport floating
from libc.stdint cimport int32_t, int64_t

ctypedef fused index_t:
    int32_t
    int64_t


def dot_rows(
    const index_t[::1] indices, const floating[::1] values, const int64_t[::1] indptr, const double[:, ::1] W,
    double[:, ::1] out,
):
    """Write X W for the rows of `out`, which start at `indptr[0]`."""
    cdef Py_ssize_t row, j, k, width = W.shape[1]
    cdef double total
    cdef double[4] sums  # one would wait on each add
    with nogil:
        for row in range(out.shape[0]):
            if width == 1:
                sums[0] = sums[1] = sums[2] = sums[3] = 0
                j = indptr[row]
                while j + 4 <= indptr[row + 1]:
                    for k in range(4):
                        sums[k] += values[j + k] * (&W[0, 0])[indices[j + k]]
                    j += 4
                for k in range(j, indptr[row + 1]):
                    sums[0] += values[k] * (&W[0, 0])[indices[k]]
                out[row, 0] = (sums[0] + sums[1]) + (sums[2] + sums[3])
                continue
            for k in range(width):
                out[row, k] = 0
            for j in range(indptr[row], indptr[row + 1]):
                total = values[j]
                for k in range(width):
                    out[row, k] += total * W[indices[j], k]
