# The middle of an evaluation: row scores -> per-bag sums, and back to row residuals.
#
# Threads take the bands of llpfast/core/members.py, and go through a band's (row, bag) pairs a chunk at a time. A
# chunk's scratch holds one line of numbers per quantity, and loops run along it. So a giant bag splits across threads,
# and tiny bags share a chunk.

cdef enum:
    CHUNK = 480
    LINE = CHUNK + 16  # room to run a vector past the end; at 512, lines would compete for the same cache sets

chunk_pairs = CHUNK


cdef inline void _sigmoids(const floating* score, floating* negative, floating* positive, Py_ssize_t n) noexcept nogil:
    """sigmoid(-s) and sigmoid(s) (Eq. 6), each to full precision: 1 - sigmoid(s) would cancel."""
    cdef Py_ssize_t i
    cdef floating s, small, large, zero = 0, one = 1
    # In one loop, the division would lengthen a chain of steps that the processor can hardly overlap as it is.
    for i in range(n):
        s = -abs(score[i])
        negative[i] = exp_negative(s)
    for i in range(n):
        s, small = score[i], negative[i]
        large = one / (one + small)
        small *= large
        positive[i] = large if s >= zero else small
        negative[i] = small if s >= zero else large


cdef inline void _softmax(
    floating* score, floating* probability, floating* total, Py_ssize_t n_classes, Py_ssize_t n
) noexcept nogil:
    """Section 3.1.2. Leaves each pair's largest score at zero, and the inverse normaliser in `total`."""
    cdef Py_ssize_t c, i
    cdef floating one = 1
    for i in range(n):
        total[i] = score[i]
    for c in range(1, n_classes):
        for i in range(n):
            total[i] = max(total[i], score[c * LINE + i])
    for c in range(n_classes):
        for i in range(n):
            score[c * LINE + i] -= total[i]
            probability[c * LINE + i] = exp_negative(score[c * LINE + i])
    _sum_lines(probability, n_classes, total, n)
    for i in range(n):
        total[i] = one / total[i]
    for c in range(n_classes):
        _scale(probability + c * LINE, total, n)


cdef inline void _sum_lines(const floating* lines, Py_ssize_t n_lines, floating* total, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t k
    memcpy(total, lines, n * sizeof(floating))
    for k in range(1, n_lines):
        _add_to(total, lines + k * LINE, n)


cdef inline void _scale(floating* line, const floating* factors, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        line[i] *= factors[i]


# The type of a table by bag, which need not be that of the rows.
ctypedef fused table_t:
    float
    double


cdef inline void _transpose_fixed(
    table_t* rows, const int32_t* pair_rows, Py_ssize_t width, floating* lines, Py_ssize_t n, bint loading
) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef f64x2 both
    if pair_rows and loading:
        for i in range(n):
            for k in range(width):
                lines[k * LINE + i] = <floating>rows[pair_rows[i] * width + k]
    elif pair_rows and width == 2 and sizeof(table_t) == 8:
        for i in range(n):
            both = lanes_pair(lines[i], lines[LINE + i])
            lanes_add((<f64x2*>rows)[pair_rows[i]], both)
    elif pair_rows:
        for i in range(n):
            for k in range(width):
                rows[pair_rows[i] * width + k] += lines[k * LINE + i]
    elif loading:
        for i in range(n):
            for k in range(width):
                lines[k * LINE + i] = <floating>rows[i * width + k]
    else:
        for i in range(n):
            for k in range(width):
                rows[i * width + k] = <table_t>lines[k * LINE + i]


cdef flat_void _transpose(
    table_t* rows, const int32_t* pair_rows, Py_ssize_t width, floating* lines, Py_ssize_t n, bint loading
) noexcept nogil:
    """Between rows and lines. A row of several pairs gets their sum. Constant widths let the compiler use shuffles."""
    if width == 1:
        _transpose_fixed(rows, pair_rows, 1, lines, n, loading)
    elif width == 2:
        _transpose_fixed(rows, pair_rows, 2, lines, n, loading)
    elif width == 3:
        _transpose_fixed(rows, pair_rows, 3, lines, n, loading)
    elif width == 4:
        _transpose_fixed(rows, pair_rows, 4, lines, n, loading)
    else:
        _transpose_fixed(rows, pair_rows, width, lines, n, loading)


cdef struct Chunk:
    Py_ssize_t first, n, n_segments
    const int32_t* rows  # of the pairs, counted from the band's first; NULL if pair i is row i
    const int32_t* starts
    const int32_t* bags
    const int32_t* slots


cdef inline void _expand(const Chunk* chunk, const table_t* by_bag, Py_ssize_t width, floating* lines) noexcept nogil:
    """Give each pair its bag's row of a table."""
    cdef Py_ssize_t k, s
    cdef const int32_t* starts = chunk.starts
    cdef const int32_t* bags = chunk.bags
    cdef Py_ssize_t first = chunk.first
    if width and chunk.n_segments == chunk.n:  # labelled or scattered rows
        _transpose(<table_t*>by_bag, bags, width, lines, chunk.n, True)
        return
    for k in range(width):
        for s in range(chunk.n_segments):
            run_fill(lines + (k * LINE + starts[s] - first), starts[s + 1] - starts[s], by_bag[bags[s] * width + k])


cdef inline void _reduce(
    const Chunk* chunk, const floating* line, table_t* by_slot, Py_ssize_t width
) noexcept nogil:
    """Write each segment's sum of a line into one column of a table."""
    cdef Py_ssize_t s
    cdef const int32_t* starts = chunk.starts
    if chunk.n_segments == chunk.n:
        for s in range(chunk.n):
            by_slot[chunk.slots[s] * width] = <table_t>line[s]
        return
    for s in range(chunk.n_segments):
        by_slot[chunk.slots[s] * width] = run_sum(line + (starts[s] - chunk.first), starts[s + 1] - starts[s])


def merge_spills(floating[:, ::1] by_slot, const int32_t[::1] spill_bags, bint peaks):
    """Fold the slots past the bags' own into them, in a fixed order."""
    cdef Py_ssize_t i, k, n_bags = by_slot.shape[0] - spill_bags.shape[0]
    cdef floating* own
    with nogil:
        for i in range(spill_bags.shape[0] if by_slot.shape[1] else 0):
            for k in range(by_slot.shape[1]):
                own = &by_slot[spill_bags[i], k]
                own[0] = max(own[0], by_slot[n_bags + i, k]) if peaks else own[0] + by_slot[n_bags + i, k]
    return by_slot.base[:n_bags]


cdef inline void* _data(array) except? NULL:
    return NULL if array is None else <void*><size_t>address(array)


@final
cdef class BagPass:
    """One set of row scores and bag parameters, ready for the forward and backward passes.

    With C outputs and H factors, `z` is (n_rows, C + C H): X theta, then X F. `per_bag` has z's dtype, and holds C
    biases if `bag_bias`, then M's C H columns. Bags sum C softmax probabilities, or sigmoid(-s) and sigmoid(s) for
    each output. All arrays are C-contiguous. Scattered members take no `per_bag` columns.

    Where z has one column, `forward` can write each pair's p (1 - p) to `derivatives`, which spares `backward` the
    sigmoids.
    """

    cdef object members, z, owners
    cdef const void* scores
    cdef const void* per_bag
    cdef const double* intercept
    cdef const int32_t* pair_rows
    cdef const int32_t* band_segments
    cdef const int32_t* starts
    cdef const int32_t* bags
    cdef const int32_t* slots
    cdef bint softmax, single, scattered
    cdef int n_threads, n_tables
    cdef Py_ssize_t n_bands, band_rows, n_rows, width, n_outputs, n_factors, n_biases, n_per_bag, n_sums
    # A thread's scratch starts with the lines of z. These say where its other lines start, and its band of rows.
    cdef Py_ssize_t at_per_bag, at_probability, at_term, at_pull, at_spare, at_band, scratch_bytes
    cdef char* scratch

    def __init__(self, members, z, intercept, per_bag, bint softmax, int n_threads):
        self.members, self.z, self.softmax, self.n_threads = members, z, softmax, n_threads
        self.scores, self.per_bag, self.intercept = _data(z), _data(per_bag), <const double*>_data(intercept)
        self.pair_rows = <const int32_t*>_data(members.pair_rows)
        self.band_segments = <const int32_t*>_data(members.band_segments)
        self.starts = <const int32_t*>_data(members.segment_starts)
        self.bags = <const int32_t*>_data(members.segment_bags)
        self.slots = <const int32_t*>_data(members.segment_slots)
        self.n_bands, self.band_rows, self.n_rows = len(members.band_segments) - 1, members.band_rows, members.n_bagged
        self.n_tables = members.n_tables
        self.scattered = self.n_tables > 0
        self.single, self.width, self.n_outputs = z.itemsize == 4, z.shape[1], len(intercept)
        self.n_factors, self.n_per_bag = self.width // self.n_outputs - 1, per_bag.shape[1]
        self.n_biases = self.n_per_bag - self.n_outputs * self.n_factors
        self.n_sums = self.n_outputs * (1 if softmax else 2)
        self.at_per_bag = self.width * LINE
        self.at_probability = self.at_per_bag + self.n_per_bag * LINE
        self.at_term = self.at_probability + self.n_sums * LINE
        self.at_pull = self.at_term + self.n_sums * LINE
        self.at_spare = self.at_pull + self.n_sums * LINE
        self.at_band = self.at_spare + LINE
        n_numbers = self.at_band + (self.band_rows * self.width if self.pair_rows else 0)
        self.scratch_bytes = (n_numbers * z.itemsize + 63) // 64 * 64
        scratch = np.empty(n_threads * self.scratch_bytes + 64, np.uint8)
        self.scratch = <char*>((<size_t>address(scratch) | 63) + 1)  # on a cache line
        self.owners = intercept, per_bag, scratch

    cdef inline Py_ssize_t find(self, Chunk* chunk, Py_ssize_t segment, Py_ssize_t stop) noexcept nogil:
        """Describe the chunk that starts with `segment`, in a band that ends at `stop`. Returns the next segment."""
        cdef Py_ssize_t middle, end, low = segment
        chunk.first = segment if self.scattered else self.starts[segment]
        chunk.n = min(CHUNK, self.starts[stop] - chunk.first)
        end = min(segment + chunk.n, stop)
        while end - low > 1 and not self.scattered:
            middle = (low + end) // 2
            low, end = (middle, end) if self.starts[middle] < chunk.first + chunk.n else (low, middle)
        chunk.n_segments = end - segment
        chunk.rows = self.pair_rows + chunk.first if self.pair_rows else <const int32_t*>NULL
        chunk.starts, chunk.bags, chunk.slots = self.starts + segment, self.bags + segment, self.slots + segment
        return end

    cdef floating* load(self, const Chunk* chunk, floating* rows, floating* lines, const double* shift) noexcept nogil:
        """Scores (Eq. 13, 15) and probabilities of a chunk's pairs. Returns the terms that the bags sum."""
        cdef Py_ssize_t c, h, i, k, n = chunk.n
        cdef floating* own = lines + self.at_per_bag
        cdef floating* probability = lines + self.at_probability
        cdef floating* term = lines + self.at_term
        cdef floating* score
        cdef floating intercept
        _transpose(rows, chunk.rows, self.width, lines, n, True)
        _expand(chunk, <const floating*>self.per_bag, self.n_per_bag, own)
        for c in range(self.n_outputs):
            score, intercept = lines + c * LINE, <floating>self.intercept[c]
            for i in range(n if intercept else 0):
                score[i] += intercept
            if self.n_biases:
                _add_to(score, own + c * LINE, n)
            for h in range(c * self.n_factors, (c + 1) * self.n_factors):
                for i in range(n):
                    score[i] += own[(self.n_biases + h) * LINE + i] * lines[(self.n_outputs + h) * LINE + i]
            if not self.softmax:
                _sigmoids(score, probability + 2 * c * LINE, probability + (2 * c + 1) * LINE, n)
        if self.softmax:
            _softmax(lines, probability, lines + self.at_spare, self.n_outputs, n)
        if not shift:
            return probability
        # The terms of a per-bag log-sum-exp, for when a whole bag's probabilities underflow.
        _expand(chunk, shift, self.n_sums, term)
        for k in range(self.n_sums):
            for i in range(n):
                term[k * LINE + i] = <floating>exp(self.log_probability(lines, k, i) - term[k * LINE + i])
        return term

    cdef floating log_probability(self, floating* lines, Py_ssize_t k, Py_ssize_t i) noexcept nogil:
        cdef double score
        if self.softmax:
            return <floating>(lines[k * LINE + i] + log(lines[self.at_spare + i]))
        score = lines[k // 2 * LINE + i] * (1 if k % 2 else -1)
        return <floating>(min(score, 0) - log1p(exp(-fabs(score))))

    cdef inline floating* rows_of(self, const Chunk* chunk, Py_ssize_t band, floating* z) noexcept nogil:
        return z + (band * self.band_rows if chunk.rows else chunk.first) * self.width

    cdef void sum_band(
        self, Py_ssize_t band, floating* lines, const double* shift, bint peaks, double* out, floating* derivatives
    ) noexcept nogil:
        cdef Chunk chunk
        cdef Py_ssize_t i, k, s, segment = self.band_segments[band], stop = self.band_segments[band + 1]
        cdef floating* term
        cdef double* peak
        while segment < stop:
            segment = self.find(&chunk, segment, stop)
            term = self.load(&chunk, self.rows_of(&chunk, band, <floating*>self.scores), lines, shift)
            for i in range(chunk.n if derivatives else 0):
                derivatives[chunk.first + i] = term[i] * term[LINE + i]
            if self.scattered and not peaks:
                _transpose(out, chunk.bags, self.n_sums, term, chunk.n, False)
                continue
            for k in range(self.n_sums):
                if not peaks:
                    _reduce(&chunk, term + k * LINE, out + k, self.n_sums)
                    continue
                for s in range(chunk.n_segments):
                    peak = out + chunk.slots[s] * self.n_sums + k
                    for i in range(chunk.starts[s] - chunk.first, chunk.starts[s + 1] - chunk.first):
                        peak[0] = max(peak[0], self.log_probability(lines, k, i))

    def forward(self, shift=None, bint peaks=False, derivatives=None):
        """Each bag's sums of probability / exp(shift); or, with `peaks`, its largest log-probabilities."""
        shape = self.members.n_slots, self.n_sums
        result = np.full(shape, -INFINITY) if peaks else self.members.table(self.n_sums, np.float64)
        cdef double* tables = <double*>_data(result)
        cdef const double* shifts = <const double*>_data(shift)
        cdef void* kept = _data(derivatives)
        cdef Py_ssize_t part, band, i, n_parts = self.n_tables or self.n_bands
        cdef Py_ssize_t size = self.members.n_bags * self.n_sums if self.scattered else 0
        cdef char* lines
        cdef double* out
        for part in prange(n_parts, nogil=True, schedule="guided", num_threads=self.n_threads):
            lines, out = self.scratch + threadid() * self.scratch_bytes, tables + part * size
            memset(out, 0, 0 if peaks else size * sizeof(double))
            for band in range(part * self.n_bands // n_parts, (part + 1) * self.n_bands // n_parts):
                if self.single:
                    self.sum_band(band, <float*>lines, shifts, peaks, out, <float*>kept)
                else:
                    self.sum_band(band, <double*>lines, shifts, peaks, out, <double*>kept)
        if not self.scattered or peaks:
            return merge_spills(result, self.members.spill_bags, peaks)
        for i in prange(0, size, 2048, nogil=True, schedule="static", num_threads=self.n_threads):
            for part in range(1, n_parts):
                _add_to(tables + i, tables + part * size + i, min(2048, size - i))
        return result[: self.members.n_bags]

    cdef void differentiate(
        self, const Chunk* chunk, floating* lines, floating* term, const double* slopes, floating* by_slot
    ) noexcept nogil:
        """Turn the lines of z into its gradient: e_{u,i} (Eq. 10) and e M. Sum those of bias and M (Eq. 14, 16)."""
        cdef Py_ssize_t c, h, i, k, n = chunk.n
        cdef floating* p = lines + self.at_probability
        cdef floating* pull = lines + self.at_pull
        cdef floating* total = lines + self.at_spare
        cdef floating* e
        cdef floating* line
        _expand(chunk, slopes, self.n_sums, pull)
        for k in range(self.n_sums):
            _scale(pull + k * LINE, term + k * LINE, n)
        if self.softmax:
            _sum_lines(pull, self.n_sums, total, n)
        for c in range(self.n_outputs):
            e = lines + c * LINE
            if self.softmax:
                for i in range(n):
                    e[i] = pull[c * LINE + i] - p[c * LINE + i] * total[i]
            else:
                k = 2 * c * LINE
                for i in range(n):
                    e[i] = pull[k + LINE + i] * p[k + i] - pull[k + i] * p[k + LINE + i]
            if self.n_biases:
                _reduce(chunk, e, by_slot + c, self.n_per_bag)
            for h in range(c * self.n_factors, (c + 1) * self.n_factors):
                line = lines + (self.n_outputs + h) * LINE
                _scale(line, e, n)
                _reduce(chunk, line, by_slot + self.n_biases + h, self.n_per_bag)
                for i in range(n):
                    line[i] = e[i] * lines[self.at_per_bag + (self.n_biases + h) * LINE + i]

    cdef void differentiate_band(
        self, Py_ssize_t band, floating* lines, const void* slopes, const double* shift, const floating* derivatives,
        floating* out, floating* by_slot, double* by_output,
    ) noexcept nogil:
        cdef Chunk chunk
        cdef Py_ssize_t c, segment = self.band_segments[band], stop = self.band_segments[band + 1]
        cdef size_t n_bytes = min(self.band_rows, self.n_rows - band * self.band_rows) * self.width * sizeof(floating)
        cdef floating* rows
        # Where bags overlap, a row's scores are needed until its last pair.
        cdef floating* pending = lines + self.at_band
        if self.pair_rows:
            memset(pending, 0, n_bytes)
        while segment < stop:
            segment = self.find(&chunk, segment, stop)
            if derivatives:
                _expand(&chunk, <const floating*>slopes, 1, lines)
                _scale(lines, derivatives + chunk.first, chunk.n)
                if self.n_biases:
                    _reduce(&chunk, lines, by_slot, 1)
            else:
                rows = self.rows_of(&chunk, band, <floating*>self.scores)
                self.differentiate(&chunk, lines, self.load(&chunk, rows, lines, shift), <const double*>slopes, by_slot)
            for c in range(self.n_outputs):
                by_output[c] += run_sum(lines + c * LINE, chunk.n)
            rows = pending if self.pair_rows else self.rows_of(&chunk, band, out)
            _transpose(rows, chunk.rows, self.width, lines, chunk.n, False)
        if self.pair_rows:
            memcpy(out + band * self.band_rows * self.width, pending, n_bytes)

    def backward(self, slopes, shift, derivatives=None, out=None):
        """From the slope in each sum, write z's gradient to `out` or over z. Returns the intercept's and per_bag's."""
        out = self.z if out is None else out
        if derivatives is not None:
            slopes = np.subtract(slopes[:, 1], slopes[:, 0], out=np.empty(len(slopes), self.z.dtype))
        result, totals = self.members.table(self.n_per_bag, self.z.dtype), np.zeros((self.n_bands, self.n_outputs))
        cdef void* by_slot = <void*>_data(result)
        cdef double[:, ::1] by_band = totals
        cdef const void* pulls = _data(slopes)
        cdef const void* kept = _data(derivatives)
        cdef void* by_row = _data(out)
        cdef const double* shifts = <const double*>_data(shift)
        cdef char* lines
        cdef Py_ssize_t band
        for band in prange(self.n_bands, nogil=True, schedule="guided", num_threads=self.n_threads):
            lines = self.scratch + threadid() * self.scratch_bytes
            if self.single:
                self.differentiate_band(
                    band, <float*>lines, pulls, shifts, <float*>kept, <float*>by_row, <float*>by_slot, &by_band[band, 0]
                )
            else:
                self.differentiate_band(
                    band, <double*>lines, pulls, shifts, <double*>kept, <double*>by_row, <double*>by_slot,
                    &by_band[band, 0],
                )
        out[self.n_rows:] = 0
        return totals.sum(axis=0), merge_spills(result, self.members.spill_bags, False)
