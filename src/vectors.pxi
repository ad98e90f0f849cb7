# Passes over long vectors. Partial sums are kept per piece, so the bits do not depend on the threads' timing.

cdef enum:
    PIECE = 2048
    LANES = VECTOR_BYTES // 8


cdef inline void _add_products(f64xN* total, const floating* x, const double* y, Py_ssize_t i) noexcept nogil:
    cdef f64xN values
    if floating is float:
        values = lanes_widen(x + i)
    else:
        values = (<const f64xN*>(x + i))[0]
    if y:
        lanes_add_scaled(total[0], values, (<const f64xN*>(y + i))[0])
    else:
        lanes_add(total[0], values)


cdef inline double _dot(const floating* x, const double* y, Py_ssize_t n) noexcept nogil:
    """The inner product in float64, or the sum of x if y is NULL."""
    cdef f64xN a, b
    cdef double total = 0
    cdef Py_ssize_t i = 0, j
    if n >= 2 * LANES:
        lanes_clear(a)
        lanes_clear(b)
        while i + 2 * LANES <= n:
            _add_products(&a, x, y, i)
            _add_products(&b, x, y, i + LANES)
            i += 2 * LANES
        lanes_add(a, b)
        for j in range(LANES):
            total += lanes_get(a, j)
    for j in range(i, n):
        total += x[j] * y[j] if y else x[j]
    return total


cdef inline double _sum(const double* x, Py_ssize_t n) noexcept nogil:
    return _dot(x, NULL, n)


cdef inline Py_ssize_t _pieces(Py_ssize_t n) noexcept nogil:
    return (n + PIECE - 1) // PIECE


def add_ridge(const double[::1] gradient, const double[::1] x, double alpha, double[::1] out, int n_threads):
    """Write gradient + alpha x, and return alpha |x|^2 / 2 (Eq. 9, 11)."""
    cdef Py_ssize_t piece, first, i, n = x.shape[0]
    cdef double[::1] squares = np.empty(_pieces(n))
    for piece in prange(_pieces(n), nogil=True, schedule="static", num_threads=n_threads):
        first = piece * PIECE
        for i in range(first, min(first + PIECE, n)):
            out[i] = gradient[i] + alpha * x[i]
        squares[piece] = _dot(&x[first], &x[first], min(PIECE, n - first))
    return alpha * np.sum(squares) / 2


def largest(const double[::1] x, int n_threads):
    """max |x|, or NaN if x holds one."""
    cdef Py_ssize_t piece, i, n = x.shape[0]
    cdef const int64_t* bits = <const int64_t*>&x[0]
    cdef int64_t peak
    cdef int64_t[::1] peaks = np.empty(_pieces(n), np.int64)
    for piece in prange(_pieces(n), nogil=True, schedule="static", num_threads=n_threads):
        # Magnitudes order as their bit patterns do, and an integer maximum vectorises.
        peak = 0
        for i in range(piece * PIECE, min((piece + 1) * PIECE, n)):
            peak = max(peak, bits[i] & <int64_t>0x7FFFFFFFFFFFFFFF)
        peaks[piece] = peak
    return float(np.max(peaks).view(np.float64))


def append_vector(float[:, ::1] basis, const double[::1] x, double scale, int n_threads):
    """Store scale * x as the basis's last row, and return its inner product with every row."""
    cdef Py_ssize_t piece, first, size, i, n = x.shape[0], last = basis.shape[0] - 1
    cdef double[:, ::1] products = np.empty((_pieces(n), last + 1))
    cdef double[:, ::1] rounded = np.empty((n_threads, PIECE))
    cdef double* mine
    for piece in prange(_pieces(n), nogil=True, schedule="static", num_threads=n_threads):
        first = piece * PIECE
        size = min(PIECE, n - first)
        mine = &rounded[threadid(), 0]
        for i in range(size):
            basis[last, first + i] = <float>(scale * x[first + i])
        for i in range(size):
            mine[i] = basis[last, first + i]
        for i in range(last + 1):
            products[piece, i] = _dot(&basis[i, first], mine, size)
    return np.sum(products, axis=0)


def combine(const double[::1] start, const double[::1] weights, const float[:, ::1] basis, double[::1] out, int n_threads):
    """Write start + weights @ basis, in float64."""
    cdef Py_ssize_t piece, first, stop, i, row, n = start.shape[0], n_rows = weights.shape[0]
    cdef double a, b, c, d
    for piece in prange(_pieces(n), nogil=True, schedule="static", num_threads=n_threads):
        first = piece * PIECE
        stop = min(first + PIECE, n)
        for i in range(first, stop):
            out[i] = start[i]
        for row in range(0, n_rows - 3, 4):
            a, b, c, d = weights[row], weights[row + 1], weights[row + 2], weights[row + 3]
            for i in range(first, stop):
                out[i] += (a * basis[row, i] + b * basis[row + 1, i]) + (c * basis[row + 2, i] + d * basis[row + 3, i])
        for row in range(n_rows - n_rows % 4, n_rows):
            a = weights[row]
            for i in range(first, stop):
                out[i] += a * basis[row, i]
