# The middle of an evaluation: row scores -> per-bag sums, and back to row residuals.
#
# The (row, bag) pairs are listed bag by bag and cut into equal chunks, so a giant bag splits across threads and
# tiny bags share a chunk. A chunk's scratch holds one line of CHUNK numbers per quantity, and loops run along it.

cdef enum:
    CHUNK = 488  # at 512, lines 4 kB apart would compete for the same cache sets


cdef inline void _sigmoids(const double* score, double* negative, double* positive, Py_ssize_t n) noexcept nogil:
    """sigmoid(-s) and sigmoid(s) (Eq. 6), each to full precision: 1 - sigmoid(s) would cancel."""
    cdef Py_ssize_t i
    cdef double small, large
    for i in range(n):
        small = exp_negative(-fabs(score[i]))
        large = 1 / (1 + small)
        small *= large
        positive[i] = large if score[i] >= 0 else small
        negative[i] = small if score[i] >= 0 else large


cdef inline void _softmax(
    double* score, double* probability, double* total, Py_ssize_t n_classes, Py_ssize_t n
) noexcept nogil:
    """Section 3.1.2. Leaves each pair's largest score at zero, and the inverse normaliser in `total`."""
    cdef Py_ssize_t c, i
    for i in range(n):
        total[i] = score[i]
    for c in range(1, n_classes):
        for i in range(n):
            total[i] = max(total[i], score[c * CHUNK + i])
    for c in range(n_classes):
        for i in range(n):
            score[c * CHUNK + i] -= total[i]
        for i in range(c * CHUNK, c * CHUNK + n):
            probability[i] = exp_negative(score[i])
    for i in range(n):
        total[i] = 0
    for c in range(n_classes):
        for i in range(n):
            total[i] += probability[c * CHUNK + i]
    for i in range(n):
        total[i] = 1 / total[i]
    for c in range(n_classes):
        for i in range(n):
            probability[c * CHUNK + i] *= total[i]


cdef struct Chunk:
    Py_ssize_t first, n, first_bag, stop_bag
    double* row_scores
    double* score
    double* probability
    double* term  # what the bags sum: the probability, divided by exp(shift) where there is a shift
    double* spare


@final
cdef class BagPass:
    """One set of row scores and bag parameters, ready for the forward and backward passes.

    With C outputs and H factors, `z` is (n_rows, C + C H): X theta, then X F. `bias` is (n_bags, C) or has no
    columns, and `factors` is M, (n_bags, C H). Bags sum C softmax probabilities, or sigmoid(-s) and sigmoid(s)
    for each output.
    """

    cdef double[:, ::1] z
    cdef const double[:, ::1] bias, factors
    cdef const double[::1] intercept
    cdef const int64_t[::1] bag_starts
    cdef const int32_t[::1] pair_rows, row_starts, row_bags, row_pairs
    cdef bint softmax, overlapping
    cdef int n_threads
    cdef Py_ssize_t n_bags, n_pairs, n_chunks, n_outputs, n_factors, n_sums
    cdef double[:, :, ::1] scratch

    def __init__(self, members, z, intercept, bias, factors, bint softmax, int n_threads):
        self.bag_starts, self.pair_rows = members.bag_starts, members.pair_rows
        self.row_starts, self.row_bags, self.row_pairs = members.row_starts, members.row_bags, members.row_pairs
        self.z, self.intercept, self.bias, self.factors = z, intercept, bias, factors
        self.softmax, self.n_threads = softmax, n_threads
        self.overlapping = self.pair_rows is not None
        self.n_bags = self.bag_starts.shape[0] - 1
        self.n_pairs = self.bag_starts[self.n_bags]
        self.n_chunks = (self.n_pairs + CHUNK - 1) // CHUNK
        self.n_outputs = len(intercept)
        self.n_factors = factors.shape[1] // self.n_outputs
        self.n_sums = self.n_outputs * (1 if softmax else 2)
        self.scratch = np.empty((n_threads, z.shape[1] + 2 * self.n_sums + 2, CHUNK))

    cdef inline Py_ssize_t bag_of(self, Py_ssize_t pair) noexcept nogil:
        cdef Py_ssize_t middle, low = 0, high = self.n_bags
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self.bag_starts[middle] <= pair else (low, middle)
        return low

    cdef inline (Py_ssize_t, Py_ssize_t) span(self, const Chunk* chunk, Py_ssize_t bag) noexcept nogil:
        """Where a bag's pairs lie in the chunk."""
        return max(self.bag_starts[bag] - chunk.first, 0), min(self.bag_starts[bag + 1] - chunk.first, chunk.n)

    cdef inline double* target(
        self, const Chunk* chunk, Py_ssize_t bag, double* per_bag, double* spill, Py_ssize_t width
    ) noexcept nogil:
        """A bag that began in an earlier chunk is that chunk's to write: later parts spill, and merge in order."""
        if self.bag_starts[bag] < chunk.first:
            return spill + chunk.first // CHUNK * width
        return per_bag + bag * width

    cdef void merge(self, double[:, ::1] per_bag, const double[:, ::1] spill, bint peaks) noexcept nogil:
        cdef Py_ssize_t index, bag, k
        for index in range(1, self.n_chunks):
            bag = self.bag_of(index * CHUNK)
            for k in range(per_bag.shape[1]):
                per_bag[bag, k] = max(per_bag[bag, k], spill[index, k]) if peaks else per_bag[bag, k] + spill[index, k]

    cdef Chunk load(self, Py_ssize_t index, int thread) noexcept nogil:
        """Scores (Eq. 13, 15) and probabilities of a chunk's pairs."""
        cdef Chunk chunk
        cdef Py_ssize_t bag, c, h, i, k, low, high, width = self.z.shape[1]
        cdef const double* z = &self.z[0, 0]
        cdef double* line
        cdef double* score
        cdef double value
        chunk.first = index * CHUNK
        chunk.n = min(CHUNK, self.n_pairs - chunk.first)
        chunk.first_bag = self.bag_of(chunk.first)
        chunk.stop_bag = self.bag_of(chunk.first + chunk.n - 1) + 1
        chunk.score = chunk.row_scores = <double*>((<size_t>&self.scratch[thread, 0, 0] | 63) + 1)  # on a cache line
        chunk.term = chunk.probability = chunk.row_scores + width * CHUNK
        chunk.spare = chunk.probability + 2 * self.n_sums * CHUNK
        for k in range(width):
            line = chunk.row_scores + k * CHUNK
            value = self.intercept[k] if k < self.n_outputs else 0
            if self.overlapping:
                for i in range(chunk.n):
                    line[i] = z[self.pair_rows[chunk.first + i] * width + k] + value
            else:
                for i in range(chunk.n):
                    line[i] = z[(chunk.first + i) * width + k] + value
        if self.bias.shape[1] or self.n_factors:
            for bag in range(chunk.first_bag, chunk.stop_bag):
                low, high = self.span(&chunk, bag)
                for c in range(self.n_outputs):
                    score = chunk.score + c * CHUNK
                    value = self.bias[bag, c] if self.bias.shape[1] else 0
                    for i in range(low, high):
                        score[i] += value
                    for h in range(c * self.n_factors, (c + 1) * self.n_factors):
                        line = chunk.row_scores + (self.n_outputs + h) * CHUNK
                        value = self.factors[bag, h]
                        for i in range(low, high):
                            score[i] += value * line[i]
        if self.softmax:
            _softmax(chunk.score, chunk.probability, chunk.spare, self.n_outputs, chunk.n)
        else:
            for c in range(self.n_outputs):
                line = chunk.probability + 2 * c * CHUNK
                _sigmoids(chunk.score + c * CHUNK, line, line + CHUNK, chunk.n)
        return chunk

    cdef double log_probability(self, const Chunk* chunk, Py_ssize_t k, Py_ssize_t i) noexcept nogil:
        cdef double score
        if self.softmax:
            return chunk.score[k * CHUNK + i] + log(chunk.spare[i])
        score = chunk.score[k // 2 * CHUNK + i] * (1 if k % 2 else -1)
        return min(score, 0) - log1p(exp(-fabs(score)))

    cdef void rescale(self, Chunk* chunk, const double* shift) noexcept nogil:
        """Terms of a per-bag log-sum-exp, for when a whole bag's probabilities underflow."""
        cdef Py_ssize_t bag, k, i, low, high
        chunk.term = chunk.probability + self.n_sums * CHUNK
        for bag in range(chunk.first_bag, chunk.stop_bag):
            low, high = self.span(chunk, bag)
            for k in range(self.n_sums):
                for i in range(low, high):
                    chunk.term[k * CHUNK + i] = exp(self.log_probability(chunk, k, i) - shift[bag * self.n_sums + k])

    cdef void reduce(self, Chunk chunk, const double* shift, bint peaks, double* out, double* spill) noexcept nogil:
        cdef Py_ssize_t bag, k, i, low, high
        cdef double* target
        if shift:
            self.rescale(&chunk, shift)
        for bag in range(chunk.first_bag, chunk.stop_bag):
            low, high = self.span(&chunk, bag)
            target = self.target(&chunk, bag, out, spill, self.n_sums)
            for k in range(self.n_sums):
                if peaks:
                    for i in range(low, high):
                        target[k] = max(target[k], self.log_probability(&chunk, k, i))
                else:
                    target[k] = _sum(chunk.term + k * CHUNK + low, high - low)

    def forward(self, const double[:, ::1] shift=None, bint peaks=False):
        """Each bag's sums of probability / exp(shift); or, with `peaks`, its largest log-probabilities."""
        result = np.zeros((self.n_bags, self.n_sums))
        cdef double[:, ::1] out = result, spill = np.zeros((self.n_chunks, self.n_sums))
        if peaks:
            out[:] = -INFINITY
            spill[:] = -INFINITY
        cdef const double* shifts = &shift[0, 0] if shift is not None else <const double*>NULL
        cdef Py_ssize_t index
        for index in prange(self.n_chunks, nogil=True, schedule="guided", num_threads=self.n_threads):
            self.reduce(self.load(index, threadid()), shifts, peaks, &out[0, 0], &spill[0, 0])
        self.merge(out, spill, peaks)
        return result

    cdef void differentiate(
        self, Chunk chunk, const double* slopes, const double* shift, double* errors, double* out, double* spill
    ) noexcept nogil:
        """e_{u,i} (Eq. 10) of a chunk's pairs, and from it the gradients of bag bias (Eq. 14) and M (Eq. 16)."""
        cdef Py_ssize_t bag, c, h, i, k, low, high, n_outputs = self.n_outputs
        cdef const double* p = chunk.probability
        cdef double* pull = chunk.probability + self.n_sums * CHUNK
        cdef double* e
        cdef double* target
        cdef double slope
        if shift:
            self.rescale(&chunk, shift)
        for bag in range(chunk.first_bag, chunk.stop_bag):
            low, high = self.span(&chunk, bag)
            for k in range(self.n_sums):
                slope = slopes[bag * self.n_sums + k]
                for i in range(k * CHUNK + low, k * CHUNK + high):
                    pull[i] = slope * chunk.term[i]
        if self.softmax:
            memset(chunk.spare, 0, CHUNK * sizeof(double))
            for c in range(n_outputs):
                for i in range(chunk.n):
                    chunk.spare[i] += pull[c * CHUNK + i]
        for c in range(n_outputs):
            e = chunk.score + c * CHUNK
            if self.softmax:
                for i in range(chunk.n):
                    e[i] = pull[c * CHUNK + i] - p[c * CHUNK + i] * chunk.spare[i]
            else:
                k = 2 * c * CHUNK
                for i in range(chunk.n):
                    e[i] = pull[k + CHUNK + i] * p[k + i] - pull[k + i] * p[k + CHUNK + i]
            for i in range(chunk.n):
                errors[(chunk.first + i) * n_outputs + c] = e[i]
        for bag in range(chunk.first_bag, chunk.stop_bag):
            low, high = self.span(&chunk, bag)
            target = self.target(&chunk, bag, out, spill, self.z.shape[1])
            for c in range(n_outputs):
                e = chunk.score + c * CHUNK + low
                target[c] = _sum(e, high - low)
                for h in range(n_outputs + c * self.n_factors, n_outputs + (c + 1) * self.n_factors):
                    target[h] = _dot(e, chunk.row_scores + h * CHUNK + low, high - low)

    def backward(self, const double[:, ::1] slopes, const double[:, ::1] shift):
        """From the loss's slope in each sum, overwrite `z` with its gradient; return that in (bias, factors) per bag."""
        cdef Py_ssize_t index, width = self.z.shape[1]
        cdef bint direct = not self.overlapping and not self.n_factors
        cdef double[:, ::1] errors = self.z if direct else np.empty((self.n_pairs, self.n_outputs))
        result = np.zeros((self.n_bags, width))
        cdef double[:, ::1] out = result, spill = np.zeros((self.n_chunks, width))
        cdef const double* shifts = &shift[0, 0] if shift is not None else <const double*>NULL
        for index in prange(self.n_chunks, nogil=True, schedule="guided", num_threads=self.n_threads):
            self.differentiate(
                self.load(index, threadid()), &slopes[0, 0], shifts, &errors[0, 0], &out[0, 0], &spill[0, 0]
            )
        self.merge(out, spill, False)
        if direct:
            self.z[self.n_pairs:] = 0
            return result
        for index in prange(0, self.z.shape[0], CHUNK, nogil=True, schedule="guided", num_threads=self.n_threads):
            # Constant sizes unroll the loops for the paper's two-class models.
            if width == 1:
                self.collect(&errors[0, 0], index, 1, 0)
            elif width == 4 and self.n_outputs == 1:
                self.collect(&errors[0, 0], index, 1, 3)
            else:
                self.collect(&errors[0, 0], index, self.n_outputs, self.n_factors)
        return result

    cdef inline void collect(
        self, const double* errors, Py_ssize_t first, Py_ssize_t n_outputs, Py_ssize_t n_factors
    ) noexcept nogil:
        """Add up the pairs of each row of a chunk: e for theta (Eq. 11), and e M for F (Eq. 16)."""
        cdef Py_ssize_t row, c, h, j, width = n_outputs * (1 + n_factors)
        cdef double e
        cdef double* out
        for row in range(first, min(first + CHUNK, self.z.shape[0])):
            out = &self.z[row, 0]
            for c in range(width):
                out[c] = 0
            for j in range(self.row_starts[row], self.row_starts[row + 1]):
                for c in range(n_outputs):
                    e = errors[(self.row_pairs[j] if self.overlapping else j) * n_outputs + c]
                    out[c] += e
                    for h in range(c * n_factors, (c + 1) * n_factors):
                        out[n_outputs + h] += e * self.factors[self.row_bags[j], h]
