"""The largest entries of each row of a sparse matrix."""

from libc.stdint cimport int64_t

import numpy as np


cdef inline bint is_less(const double* values, int64_t a, int64_t b) noexcept nogil:
    """Position -1 is a free place."""
    return b >= 0 and (a < 0 or values[a] < values[b] or (values[a] == values[b] and a > b))


cdef inline void sift_down(const double* values, int64_t* heap, int64_t size, int64_t entry) noexcept nogil:
    """Put `entry` in place of the top of a heap of positions, where the least value, or of equals the last, is."""
    cdef int64_t at = 0, child = 1
    while child < size:
        child += child + 1 < size and is_less(values, heap[child + 1], heap[child])
        if not is_less(values, heap[child], entry):
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = entry


def largest_in_rows(const double[::1] values, const int64_t[::1] indptr, int64_t n):
    """The positions of each CSR row's `n` largest positive values, row after row and largest first."""
    cdef int64_t[::1] out = np.full(np.minimum(np.diff(indptr), n).sum(), -1, np.int64)
    cdef int64_t row, k, size, top, start = 0
    with nogil:
        for row in range(indptr.shape[0] - 1):
            size = min(indptr[row + 1] - indptr[row], n)
            for k in range(indptr[row], indptr[row + 1] if size else 0):
                if values[k] > 0 and is_less(&values[0], out[start], k):
                    sift_down(&values[0], &out[start], size, k)
            for k in range(size - 1, 0, -1):
                top = out[start]
                sift_down(&values[0], &out[start], k, out[start + k])
                out[start + k] = top
            start += size
    return out.base[out.base >= 0]
