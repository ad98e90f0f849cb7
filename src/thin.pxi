# Dense rows times a few columns. BLAS first repacks the rows, which then takes three times as long as reading them.
#
# A row is read as whole vectors, of which the last overlaps the one before. `lanes` holds the thin side in that form:
# (groups of columns, a row's vectors, columns of a group, a vector's lanes).

cdef enum:
    THIN_ROWS = VECTOR_BYTES // 16  # with THIN_COLUMNS, as many sums as there are registers for
    THIN_COLUMNS = 4
    THIN_AHEAD = 4096  # bytes to prefetch

ctypedef fused vector_t:
    f32xN
    f64xN


cdef inline void _thin_step(
    const floating* rows, Py_ssize_t n_rows, Py_ssize_t d, vector_t* lanes, floating* by_row,
    bint transposed,
) noexcept nogil:
    """Up to THIN_ROWS rows and one group of columns. `by_row` has THIN_COLUMNS numbers for each row."""
    cdef Py_ssize_t row, c, first = 0, width = VECTOR_BYTES // sizeof(floating)
    cdef vector_t[THIN_ROWS] x
    cdef vector_t[THIN_ROWS * THIN_COLUMNS] own
    cdef vector_t column
    for row in range(n_rows):
        for c in range(THIN_COLUMNS):
            lanes_clear(own[row * THIN_COLUMNS + c])
            if transposed:
                lanes_add(own[row * THIN_COLUMNS + c], by_row[row * THIN_COLUMNS + c])
    while first < d:
        for row in range(n_rows):
            prefetch(<const char*>(rows + first * n_rows + row * width + n_rows * d) + THIN_AHEAD)
            x[row] = (<const vector_t*>(rows + row * d + min(first, d - width)))[0]
        for c in range(THIN_COLUMNS):
            column = lanes[c]
            for row in range(n_rows):
                if transposed:
                    lanes_add_scaled(column, x[row], own[row * THIN_COLUMNS + c])
                else:
                    lanes_add_scaled(own[row * THIN_COLUMNS + c], x[row], column)
            if transposed:
                lanes[c] = column
        first += width
        lanes += THIN_COLUMNS
    if not transposed:
        for row in range(n_rows):
            for c in range(THIN_COLUMNS):
                by_row[row * THIN_COLUMNS + c] = run_sum(<const floating*>&own[row * THIN_COLUMNS + c], width)


cdef inline void _thin_rows(
    const floating* rows, Py_ssize_t n_rows, Py_ssize_t d, floating* lanes, floating* by_row,
    Py_ssize_t k, bint transposed,
) noexcept nogil:
    cdef Py_ssize_t row, c, first = 0, width = VECTOR_BYTES // sizeof(floating)
    cdef floating[THIN_ROWS * THIN_COLUMNS] part
    while first < k:
        for row in range(n_rows * transposed):
            for c in range(THIN_COLUMNS):
                part[row * THIN_COLUMNS + c] = by_row[row * k + first + c] if first + c < k else 0
        if floating is float:
            _thin_step(rows, n_rows, d, <f32xN*>lanes, <floating*>part, transposed)
        else:
            _thin_step(rows, n_rows, d, <f64xN*>lanes, <floating*>part, transposed)
        for row in range(n_rows * (not transposed)):
            for c in range(THIN_COLUMNS):
                if first + c < k:
                    by_row[row * k + first + c] = part[row * THIN_COLUMNS + c]
        first += THIN_COLUMNS
        lanes += (d + width - 1) // width * THIN_COLUMNS * width


cdef inline void _thin_band(
    const floating* rows, Py_ssize_t n, Py_ssize_t d, floating* lanes, floating* by_row,
    Py_ssize_t k, bint transposed,
) noexcept nogil:
    cdef Py_ssize_t row = 0
    while row + THIN_ROWS <= n:
        _thin_rows(rows + row * d, THIN_ROWS, d, lanes, by_row + row * k, k, transposed)
        row += THIN_ROWS
    while row < n:
        _thin_rows(rows + row * d, 1, d, lanes, by_row + row * k, k, transposed)
        row += 1


cdef flat_void _thin(
    const floating* rows, Py_ssize_t n, Py_ssize_t d, floating* lanes, floating* by_row, Py_ssize_t k, bint transposed
) noexcept nogil:
    if transposed:
        _thin_band(rows, n, d, lanes, by_row, k, True)
    else:
        _thin_band(rows, n, d, lanes, by_row, k, False)


thin_columns = THIN_COLUMNS


def thin_dot(const floating[:, ::1] rows, floating[:, :, :, ::1] lanes, floating[:, ::1] out):
    """Write rows @ lanes."""
    with nogil:
        _thin(&rows[0, 0], out.shape[0], rows.shape[1], &lanes[0, 0, 0, 0], &out[0, 0], out.shape[1], False)


def thin_tdot(const floating[:, ::1] rows, floating[:, :, :, ::1] lanes, const floating[:, ::1] R):
    """rows' @ R in float64, flattened from the form of `lanes`, which are zeros to work in."""
    cdef Py_ssize_t first = 0, n = rows.shape[0], d = rows.shape[1], k = R.shape[1]
    cdef floating* sums = &lanes[0, 0, 0, 0]
    if R.shape[0] != n:
        raise ValueError(f"Expected an operand of {n} rows; it has {R.shape[0]}.")
    cdef double[::1] total = np.zeros(lanes.size)
    with nogil:
        while first < n:
            _thin(&rows[first, 0], min(FLUSH_LINES, n - first), d, sums, <floating*>&R[first, 0], k, True)
            _flush(sums, &total[0], total.shape[0])
            first += FLUSH_LINES
    return total.base
