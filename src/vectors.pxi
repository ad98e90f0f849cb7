# Passes over long vectors. Partial sums are kept per piece, so the bits do not depend on the threads' timing.

cdef enum:
    PIECE = 2048
    LANES = VECTOR_BYTES // 8
    ROWS = 4  # of a basis that are read at once. Their next pieces are prefetched, which doubles the bandwidth.


cdef inline void _add_to(floating* total, const floating* part, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        total[i] += part[i]


cdef inline void _flush(floating* sums, double* total, Py_ssize_t n) noexcept nogil:
    """Move short sums into long ones."""
    cdef Py_ssize_t i
    for i in range(n):
        total[i] += sums[i]
        sums[i] = 0


cdef inline void _widen(f64xN* out, const floating* x) noexcept nogil:
    if floating is float:
        out[0] = lanes_widen(x)
    else:
        out[0] = (<const f64xN*>x)[0]


cdef inline void _dots(
    const floating* rows, Py_ssize_t stride, Py_ssize_t n_rows, const floating* y, Py_ssize_t n, double* out
) noexcept nogil:
    """The inner products of y with up to ROWS rows, in float64."""
    cdef f64xN[ROWS] totals
    cdef f64xN own, other
    cdef Py_ssize_t i = 0, j, row
    for row in range(n_rows):
        lanes_clear(totals[row])
    while i + LANES <= n:
        _widen(&own, y + i)
        for row in range(n_rows):
            prefetch(rows + row * stride + i + PIECE)
            _widen(&other, rows + row * stride + i)
            lanes_add_scaled(totals[row], other, own)
        i += LANES
    for row in range(n_rows):
        out[row] = 0
        for j in range(LANES):
            out[row] += lanes_get(totals[row], j)
        for j in range(i, n):
            out[row] += <double>rows[row * stride + j] * y[j]


cdef inline Py_ssize_t _pieces(Py_ssize_t n) noexcept nogil:
    return (n + PIECE - 1) // PIECE


cdef double _total(double[::1] by_piece) noexcept:
    cdef double total = 0
    cdef Py_ssize_t piece
    for piece in range(by_piece.shape[0]):
        total += by_piece[piece]
    return total


def add_ridge(const floating[::1] gradient, const floating[::1] x, double alpha, floating[::1] out, int n_threads):
    """Write gradient + alpha x, and return alpha |x|^2 / 2 (Eq. 9, 11)."""
    cdef Py_ssize_t piece, first, i, n = x.shape[0]
    cdef double[::1] squares = np.empty(_pieces(n))
    for piece in prange(_pieces(n), nogil=True, schedule="static", num_threads=n_threads):
        first = piece * PIECE
        for i in range(first, min(first + PIECE, n)):
            out[i] = gradient[i] + <floating>alpha * x[i]
        _dots(&x[first], 0, 1, &x[first], min(PIECE, n - first), &squares[piece])
    return alpha * _total(squares) / 2


cdef inline double _weigh_logs(const double* weights, const double* x, double* slopes, Py_ssize_t n) noexcept nogil:
    cdef double total
    cdef Py_ssize_t i
    for i in range(n):
        slopes[i] = log_positive(x[i])
    _dots(weights, 0, 1, <const double*>slopes, n, &total)
    for i in range(n):
        slopes[i] = weights[i] / x[i]
    return total if _peak(x, n) < INFINITY else NAN


def weigh_logs(const double[::1] weights, const double[::1] x, double[::1] slopes, int n_threads):
    """Return weights @ log(x) for a positive x, and write its gradient."""
    cdef Py_ssize_t piece, first, n = x.shape[0]
    cdef double[::1] totals = np.empty(_pieces(n))
    for piece in prange(_pieces(n), nogil=True, schedule="static", num_threads=n_threads):
        first = piece * PIECE
        totals[piece] = _weigh_logs(&weights[first], &x[first], &slopes[first], min(PIECE, n - first))
    return _total(totals)


cdef inline double _peak(const floating* x, Py_ssize_t n) noexcept nogil:
    """Magnitudes order as their bit patterns do, with NaN last, and an integer maximum vectorises."""
    cdef Py_ssize_t i
    cdef floating magnitude
    if floating is float:
        narrow = <int32_t>0
        for i in range(n):
            narrow = max(narrow, (<const int32_t*>x)[i] & 0x7FFFFFFF)
        memcpy(&magnitude, &narrow, 4)
    else:
        wide = <int64_t>0
        for i in range(n):
            wide = max(wide, (<const int64_t*>x)[i] & <int64_t>0x7FFFFFFFFFFFFFFF)
        memcpy(&magnitude, &wide, 8)
    return magnitude


def largest(const floating[::1] x, int n_threads):
    """max |x|, or NaN if x holds one."""
    cdef Py_ssize_t piece, n = x.shape[0]
    cdef double[::1] peaks = np.empty(_pieces(n))
    for piece in prange(_pieces(n), nogil=True, schedule="static", num_threads=n_threads):
        peaks[piece] = _peak(&x[piece * PIECE], min(PIECE, n - piece * PIECE))
    return _peak(&peaks[0], _pieces(n))


def append_vector(const floating[::1] x, double scale, float[:, ::1] basis, int n_threads):
    """Store scale * x as the basis's last row, and return its inner product with every row."""
    cdef Py_ssize_t piece, first, size, i, row, n = x.shape[0], n_rows = basis.shape[0]
    products = np.empty((_pieces(n), n_rows))
    cdef double[:, ::1] out = products
    cdef float* stored
    for piece in prange(_pieces(n), nogil=True, schedule="static", num_threads=n_threads):
        first = piece * PIECE
        size = min(PIECE, n - first)
        stored = &basis[n_rows - 1, first]
        for i in range(size):
            stored[i] = <float>(scale * x[first + i])
        for row in range(0, n_rows - ROWS + 1, 4):
            _dots(&basis[row, first], n, ROWS, stored, size, &out[piece, row])
        for row in range(n_rows - n_rows % ROWS, n_rows):
            _dots(&basis[row, first], n, 1, stored, size, &out[piece, row])
    return products.sum(axis=0)


cdef inline void _add_rows(
    const float* rows, Py_ssize_t stride, Py_ssize_t n_rows, const double* weights, Py_ssize_t n, double* total
) noexcept nogil:
    """Add a combination of up to ROWS rows."""
    cdef f64xN own, other
    cdef Py_ssize_t i = 0, j, row
    while i + LANES <= n:
        _widen(&own, total + i)
        for row in range(n_rows):
            prefetch(rows + row * stride + i + PIECE)
            _widen(&other, rows + row * stride + i)
            lanes_add_scaled(own, other, weights[row])
        (<f64xN*>(total + i))[0] = own
        i += LANES
    for row in range(n_rows):
        for j in range(i, n):
            total[j] += weights[row] * rows[row * stride + j]


cdef flat_void _combine_piece(
    const floating* start, const double* weights, const float* rows, Py_ssize_t stride, Py_ssize_t n_rows,
    floating* out, Py_ssize_t n,
) noexcept nogil:
    cdef double[PIECE] total
    cdef Py_ssize_t i, row
    for i in range(n):
        total[i] = start[i]
    for row in range(0, n_rows - ROWS + 1, 4):
        _add_rows(rows + row * stride, stride, ROWS, weights + row, n, total)
    for row in range(n_rows - n_rows % ROWS, n_rows):
        _add_rows(rows + row * stride, stride, 1, weights + row, n, total)
    for i in range(n):
        out[i] = <floating>total[i]


def combine(
    const floating[::1] start, const double[::1] weights, const float[:, ::1] basis, floating[::1] out, int n_threads
):
    """Write start + weights @ basis, summed in float64."""
    cdef Py_ssize_t piece, first, n = start.shape[0], n_rows = weights.shape[0]
    cdef const double* factors = &weights[0] if n_rows else <const double*>NULL
    for piece in prange(_pieces(n), nogil=True, schedule="static", num_threads=n_threads):
        first = piece * PIECE
        _combine_piece(&start[first], factors, &basis[0, first], n, n_rows, &out[first], min(PIECE, n - first))
