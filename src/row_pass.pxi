# The parts of the loss that go row by row: probabilities, soft labels and exact counts.

cdef enum:
    MOMENT_PARTS = 16  # that are summed apart, however many threads there are


cdef inline void _row_probabilities(
    floating* z, const double* intercept, Py_ssize_t n_outputs, Py_ssize_t n, floating* lines, floating* spare
) noexcept nogil:
    """Fill a line with each output's scores, and then one with each class's probabilities."""
    cdef Py_ssize_t c, i
    cdef floating* p = lines + n_outputs * LINE
    _transpose(z, NULL, n_outputs, lines, n, True)
    for c in range(n_outputs):
        for i in range(n):
            lines[c * LINE + i] += <floating>intercept[c]
    if n_outputs == 1:
        _sigmoids(lines, p, p + LINE, n)
    else:
        _softmax(lines, p, spare, n_outputs, n)


cdef double _row_chunk(
    floating* z, const double* intercept, Py_ssize_t n_outputs, floating* labels, floating* out, Py_ssize_t n,
    floating* lines,
) noexcept nogil:
    """`row_pass` on up to CHUNK rows."""
    cdef Py_ssize_t c, i, n_classes = max(n_outputs, 2)
    cdef floating* p = lines + n_outputs * LINE
    cdef floating* t = p + n_classes * LINE
    cdef floating* largest = t + n_classes * LINE  # each row's largest probability
    cdef floating* mass = largest + LINE
    cdef floating zero = 0
    _row_probabilities(z, intercept, n_outputs, n, lines, largest)
    if not labels:
        _transpose(out, NULL, n_classes, p, n, False)
        return 0
    _transpose(labels, NULL, n_classes, t, n, True)
    _sum_lines(t, n_classes, mass, n)
    # log p_c = log max(p) + z_c - max(z), which does not underflow.
    if n_outputs == 1:
        for i in range(n):
            largest[i] = max(p[i], p[LINE + i])
    for i in range(n):
        largest[i] = mass[i] * <floating>log_positive(largest[i])
    if n_outputs == 1:
        for i in range(n):
            largest[i] += t[LINE + i] * min(lines[i], zero) - t[i] * max(lines[i], zero)
            lines[i] = t[i] * p[LINE + i] - t[LINE + i] * p[i]
    else:
        for c in range(n_outputs):
            for i in range(n):
                largest[i] += t[c * LINE + i] * lines[c * LINE + i]
                lines[c * LINE + i] = mass[i] * p[c * LINE + i] - t[c * LINE + i]
    _transpose(out, NULL, n_outputs, lines, n, False)
    return -run_sum(largest, n)


def row_pass(const floating[:, ::1] z, const double[::1] intercept, labels, floating[:, ::1] out, int n_threads):
    """Write the class probabilities p of z + intercept; or, given `labels` t, the gradient of -sum(t log p).

    Returns that loss. `labels` is C-contiguous, has z's dtype and a column for each class.
    """
    cdef Py_ssize_t chunk, n = z.shape[0], n_outputs = z.shape[1], n_classes = max(n_outputs, 2)
    cdef floating[:, ::1] scratch = np.empty((n_threads, (n_outputs + 2 * n_classes + 2) * LINE), out.base.dtype)
    cdef double[::1] losses = np.empty((n + CHUNK - 1) // CHUNK)
    cdef floating* t = <floating*>_data(labels)
    for chunk in prange(losses.shape[0], nogil=True, schedule="static", num_threads=n_threads):
        losses[chunk] = _row_chunk(
            <floating*>&z[chunk * CHUNK, 0], &intercept[0], n_outputs,
            t + chunk * CHUNK * n_classes if t else t, &out[chunk * CHUNK, 0], min(<Py_ssize_t>CHUNK, n - chunk * CHUNK),
            &scratch[threadid(), 0],
        )
    return _total(losses)


cdef flat_void _add_moments(
    double* z, const double* intercept, Py_ssize_t n_outputs, const double* weights, Py_ssize_t n, double* lines,
    double* out,
) noexcept nogil:
    cdef Py_ssize_t c, k, n_classes = max(n_outputs, 2)
    cdef const double* p = lines + n_outputs * LINE
    cdef double* weighted = lines
    cdef double[ROWS] dots
    _row_probabilities(z, intercept, n_outputs, n, lines, lines + (n_outputs + n_classes) * LINE)
    for c in range(n_classes):
        memcpy(weighted, p + c * LINE, n * sizeof(double))
        if weights:
            _scale(weighted, weights, n)
        for k in range(0, c + 1 - ROWS + 1, 4):
            _dots(p + k * LINE, LINE, ROWS, <const double*>weighted, n, dots)
            _add_to(out + c * n_classes + k, <const double*>dots, ROWS)
        for k in range(c + 1 - (c + 1) % ROWS, c + 1):
            _dots(p + k * LINE, 0, 1, <const double*>weighted, n, dots)
            out[c * n_classes + k] += dots[0]


def row_moments(const double[:, ::1] z, const double[::1] intercept, const double[::1] weights, int n_threads):
    """The sum over rows of weight p p', for p the class probabilities of z + intercept. `weights` may be None."""
    cdef Py_ssize_t part, chunk, first, n = z.shape[0], n_outputs = z.shape[1], n_classes = max(n_outputs, 2)
    cdef Py_ssize_t n_chunks = (n + CHUNK - 1) // CHUNK, n_parts = min(n_chunks, MOMENT_PARTS)
    if not 0 < n_outputs == intercept.shape[0] or (weights is not None and weights.shape[0] != n):
        raise ValueError(f"Expected an intercept for each of {n_outputs} outputs and a weight for each of {n} rows.")
    cdef const double* by_row = &weights[0] if weights is not None and n else <const double*>NULL
    cdef double[:, ::1] scratch = np.empty((n_threads, (n_outputs + n_classes + 1) * LINE))
    # Spare rows keep threads off each other's cache lines.
    parts = np.zeros((n_parts, n_classes + 8, n_classes))
    cdef double[:, :, ::1] out = parts
    for part in prange(n_parts, nogil=True, schedule="dynamic", num_threads=n_threads):
        for chunk in range(part * n_chunks // n_parts, (part + 1) * n_chunks // n_parts):
            first = chunk * CHUNK
            _add_moments(
                <double*>&z[first, 0], &intercept[0], n_outputs, by_row + first if by_row else by_row,
                min(<Py_ssize_t>CHUNK, n - first), &scratch[threadid(), 0], &out[part, 0, 0],
            )
    lower = parts[:, :n_classes].sum(axis=0)
    return lower + np.tril(lower, -1).T


def count_products(
    const double[:, ::1] p, const int32_t[::1] row_starts, const int32_t[::1] row_bags, const int32_t[::1] places,
    const double complex[::1] roots, double complex[:, ::1] products, int n_threads,
):
    """Multiply products[r, places[bag]] by p_0 + p_1 roots[r] for each row of the bag. A place of -1 is skipped."""
    cdef Py_ssize_t r, row, pair, place
    for r in prange(roots.shape[0], nogil=True, schedule="static", num_threads=n_threads):
        for row in range(p.shape[0]):
            for pair in range(row_starts[row], row_starts[row + 1]):
                place = places[row_bags[pair]]
                if place >= 0:
                    products[r, place] = products[r, place] * (p[row, 0] + p[row, 1] * roots[r])


def count_gradient(
    const double[:, ::1] p, const int32_t[::1] row_starts, const int32_t[::1] row_bags, const int32_t[::1] places,
    const double complex[::1] roots, const double complex[:, ::1] slopes, double[::1] out, int n_threads,
):
    """Write the gradient in each row's score, from the `slopes` in the logarithms of `count_products`."""
    cdef Py_ssize_t r, row, pair, place
    cdef double complex factor, change
    for row in prange(p.shape[0], nogil=True, schedule="static", num_threads=n_threads):
        out[row] = 0
        for pair in range(row_starts[row], row_starts[row + 1]):
            place = places[row_bags[pair]]
            for r in range(roots.shape[0] if place >= 0 else 0):
                factor = p[row, 0] + p[row, 1] * roots[r]
                change = slopes[r, place] * (roots[r] - 1) * (p[row, 0] * p[row, 1])
                out[row] += (change.real * factor.real + change.imag * factor.imag) / (
                    factor.real * factor.real + factor.imag * factor.imag
                )
