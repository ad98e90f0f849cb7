# The sparse products over tiles: X W gathers along each line, and X' R scatters along it.

cdef enum:
    GROUP = 4  # lines of one length that are swept together
    AHEAD = 1024  # entries to prefetch: the processor's own prefetcher is busy with the columns
    COLUMNS_AHEAD = 64
    # A long float32 sum drifts, so the frequent columns' sums move to float64: the first HOTTEST every FLUSH_LINES
    # lines, twice as many half as often, and so on up to HOT.
    FLUSH_LINES = 128
    HOTTEST = 16
    HOT = 4096

ctypedef fused single_t:
    f32x1
    f32x2
    f32x4
    f32x8
    f32xN

ctypedef fused lanes_t:
    f64x1
    f64x2
    f64x4
    f64xN
    f32x1
    f32x2
    f32x4
    f32x8
    f32xN

vector_bytes = VECTOR_BYTES

# A char pointer stands for "all ones": nothing is read through it.
ctypedef fused value_t:
    char
    float
    double

cdef struct Tile:
    int64_t first_header, n_headers, first_entry, n_entries, first_input, n_inputs

cdef struct Task:
    # A task that shares its outputs with others adds into its own slot; the rest have slot -1.
    int64_t first_tile, n_tiles, first_output, n_outputs, slot

cdef struct Merge:
    int64_t first_output, n_outputs, offset, first_slot, n_slots

cdef struct Hot:
    double* sums
    Py_ssize_t size  # zero where nothing drifts

cdef struct Layout:
    const uint16_t* headers
    const uint16_t* entries
    const char* values
    int value_size
    bint transposed

cdef enum:
    AS_STORED, SQUARED, ABSOLUTE


cdef inline void _add(lanes_t* total, const lanes_t* x, const value_t* values, Py_ssize_t i) noexcept nogil:
    if value_t is char:
        lanes_add(total[0], x[0])
    elif lanes_t in single_t:
        lanes_add_scaled(total[0], x[0], <float>values[i])
    else:
        lanes_add_scaled(total[0], x[0], <double>values[i])


cdef inline void _step(
    lanes_t* row, lanes_t* column, const value_t* values, Py_ssize_t i, bint transposed
) noexcept nogil:
    if transposed:
        _add(column, row, values, i)
    else:
        _add(row, column, values, i)


cdef inline void _sweep_lines(
    const uint16_t* ids, const uint16_t* entries, const value_t* values, Py_ssize_t n,
    lanes_t* rows, lanes_t* columns, Py_ssize_t n_lines, bint transposed,
) noexcept nogil:
    """One line of n entries, or GROUP of them. Either way there are four sums, as one would wait on each add."""
    cdef lanes_t[GROUP] own
    cdef Py_ssize_t i = 0, j, line
    cdef uint64_t four
    cdef lanes_t* column
    cdef bint spread = n_lines == 1 and not transposed
    for line in range(GROUP):
        lanes_clear(own[line])
    for line in range(n_lines):
        own[line] = rows[ids[line]]
    prefetch(entries + AHEAD)
    if value_t is not char:
        prefetch(values + AHEAD)
    while i + 4 <= n:
        if n_lines > 1:
            prefetch(entries + AHEAD + n_lines * (i + 4))
        if value_t is not char:
            prefetch(values + AHEAD + n_lines * (i + 4))
        for line in range(n_lines):
            # One load for four indices leaves the load units to the sums.
            memcpy(&four, entries + line * n + i, 8)
            for j in range(4):
                column = columns + <uint16_t>(four >> 16 * j)
                _step(&own[j if spread else line], column, values, line * n + i + j, transposed)
        i += 4
    while i < n:
        for line in range(n_lines):
            _step(&own[line], columns + entries[line * n + i], values, line * n + i, transposed)
        i += 1
    if spread:
        lanes_add(own[0], own[1])
        lanes_add(own[2], own[3])
        lanes_add(own[0], own[2])
    if not transposed:
        for line in range(n_lines):
            rows[ids[line]] = own[line]


cdef inline void _sweep(
    const Tile* tile, const Layout* layout, const value_t* values, const lanes_t* x, lanes_t* out, Hot hot,
    bint transposed,
) noexcept nogil:
    cdef const uint16_t* ids = layout.headers + tile.first_header
    cdef const uint16_t* stop = ids + tile.n_headers
    cdef const uint16_t* run_end
    cdef const uint16_t* entries = layout.entries
    cdef lanes_t* rows = <lanes_t*>x if transposed else out
    cdef lanes_t* columns = out if transposed else <lanes_t*>x
    cdef Py_ssize_t i, n, entry = tile.first_entry, end = entry + tile.n_entries, n_lines = 0
    # Short lines are of rare columns, whose wide weights have left the cache since the last block.
    cdef bint cold = not transposed and sizeof(lanes_t) >= 16 and tile.n_entries < 6 * tile.n_headers
    while ids < stop:
        n, run_end = ids[0] + 1, ids + 2 + ids[1]
        ids += 2
        while ids + GROUP <= run_end:
            if cold:
                for i in range(entry + COLUMNS_AHEAD, min(entry + COLUMNS_AHEAD + GROUP * n, end)):
                    prefetch(columns + entries[i])
            _sweep_lines(ids, entries + entry, _from(values, entry), n, rows, columns, GROUP, transposed)
            ids += GROUP
            entry += GROUP * n
            if transposed:
                n_lines = _count_lines(n_lines, GROUP, out, hot)
        while ids < run_end:
            _sweep_lines(ids, entries + entry, _from(values, entry), n, rows, columns, 1, transposed)
            ids += 1
            entry += n
            if transposed:
                n_lines = _count_lines(n_lines, 1, out, hot)


cdef inline Py_ssize_t _count_lines(Py_ssize_t before, Py_ssize_t n, lanes_t* out, Hot hot) noexcept nogil:
    cdef size_t turn = <size_t>(before + n) // FLUSH_LINES
    if lanes_t in single_t:
        if turn != <size_t>before // FLUSH_LINES:
            _flush(<float*>out, hot.sums, min(<size_t>hot.size, (turn & -turn) * HOTTEST * (sizeof(lanes_t) // 4)))
    return before + n


cdef inline const value_t* _from(const value_t* values, Py_ssize_t entry) noexcept nogil:
    if value_t is not char:
        values += entry
    return values


cdef flat_void _sweep_direction(
    const Tile* tile, const Layout* layout, const value_t* values, const lanes_t* x, lanes_t* out, Hot hot
) noexcept nogil:
    if layout.transposed:
        _sweep(tile, layout, values, x, out, hot, True)
    else:
        _sweep(tile, layout, values, x, out, hot, False)


cdef void _sweep_values(const Tile* tile, const Layout* layout, const lanes_t* x, lanes_t* out, Hot hot) noexcept nogil:
    if layout.value_size == 0:
        _sweep_direction(tile, layout, layout.values, x, out, hot)
    elif layout.value_size == 4:
        _sweep_direction(tile, layout, <const float*>layout.values, x, out, hot)
    else:
        _sweep_direction(tile, layout, <const double*>layout.values, x, out, hot)


cdef void _sweep_tile(
    const Tile* tile, const Layout* layout, const floating* x, floating* out, Hot hot, Py_ssize_t width
) noexcept nogil:
    """Pick the sweep that is compiled for this width, kind of value and direction."""
    if floating is float:
        if width == 1:
            _sweep_values(tile, layout, <const f32x1*>x, <f32x1*>out, hot)
        elif width == 2:
            _sweep_values(tile, layout, <const f32x2*>x, <f32x2*>out, hot)
        elif width == 4:
            _sweep_values(tile, layout, <const f32x4*>x, <f32x4*>out, hot)
        elif width == 8:
            _sweep_values(tile, layout, <const f32x8*>x, <f32x8*>out, hot)
        else:
            _sweep_values(tile, layout, <const f32xN*>x, <f32xN*>out, hot)
    elif width == 1:
        _sweep_values(tile, layout, <const f64x1*>x, <f64x1*>out, hot)
    elif width == 2:
        _sweep_values(tile, layout, <const f64x2*>x, <f64x2*>out, hot)
    elif width == 4:
        _sweep_values(tile, layout, <const f64x4*>x, <f64x4*>out, hot)
    else:
        _sweep_values(tile, layout, <const f64xN*>x, <f64xN*>out, hot)


cdef inline void _fetch(const Tile* tile, const char* packed, Py_ssize_t row_bytes) noexcept nogil:
    """Stream a dense tile's inputs into this core's cache. Other threads wrote them, so gathers would each wait."""
    cdef Py_ssize_t i, n_cache_lines = tile.n_inputs * row_bytes // 64
    if 2 * tile.n_entries > n_cache_lines:
        for i in range(n_cache_lines):
            touch(packed + tile.first_input * row_bytes + 64 * i)


cdef inline void _map_values(const floating* values, int function, floating* out, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = values[i] * values[i] if function == SQUARED else abs(values[i])


cdef void _sweep_mapped(
    Tile tile, Layout layout, int function, void* scratch, const floating* x, floating* out, Hot hot, Py_ssize_t width
) noexcept nogil:
    """`_sweep_tile` on a function of the values. Made a tile at a time, they need no second array of X's size."""
    if layout.value_size == 4:
        _map_values(<const float*>layout.values + tile.first_entry, function, <float*>scratch, tile.n_entries)
    else:
        _map_values(<const double*>layout.values + tile.first_entry, function, <double*>scratch, tile.n_entries)
    layout.values, layout.entries = <const char*>scratch, layout.entries + tile.first_entry
    tile.first_entry = 0
    _sweep_tile(&tile, &layout, x, out, hot, width)


cdef struct Side:
    # How an operand's rows map to the layout's: its row order[i] is row i there, times scale[i].
    const int32_t* order
    const double* scale
    Py_ssize_t stride, n_columns


cdef Side _side(const int32_t[::1] order, const double[::1] scale, Py_ssize_t stride, Py_ssize_t n_columns):
    cdef Side side
    side.order = &order[0] if order is not None else <const int32_t*>NULL
    side.scale = &scale[0] if scale is not None else <const double*>NULL
    side.stride, side.n_columns = stride, n_columns
    return side


cdef inline void _move_fixed(
    floating* operand, floating* packed, const Side* side, Py_ssize_t first, Py_ssize_t n,
    Py_ssize_t width, Py_ssize_t n_columns, bint packing,
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef floating scale
    cdef floating* row
    for i in range(n):
        row = operand + (side.order[first + i] if side.order else first + i) * side.stride
        scale = <floating>side.scale[first + i] if side.scale else 1
        if packing:
            for j in range(width):
                packed[i * width + j] = row[j] * scale if j < n_columns else 0
        else:
            for j in range(n_columns):
                row[j] = packed[i * width + j] * scale


cdef flat_void _move(
    floating* operand, floating* packed, Side side, Py_ssize_t first, Py_ssize_t n, Py_ssize_t width, bint packing
) noexcept nogil:
    """Copy `n` rows between an operand and its packed form. Constant widths let the compiler drop the inner loop."""
    cdef Py_ssize_t widest = VECTOR_BYTES // sizeof(floating)
    if width == 1:
        _move_fixed(operand, packed, &side, first, n, 1, 1, packing)
    elif side.n_columns == width == 2:
        _move_fixed(operand, packed, &side, first, n, 2, 2, packing)
    elif side.n_columns == width == 4:
        _move_fixed(operand, packed, &side, first, n, 4, 4, packing)
    elif side.n_columns == 3 and width == 4:
        _move_fixed(operand, packed, &side, first, n, 4, 3, packing)
    elif side.n_columns == width == widest:
        _move_fixed(operand, packed, &side, first, n, widest, widest, packing)
    else:
        _move_fixed(operand, packed, &side, first, n, width, side.n_columns, packing)


def pack(const floating[:, :] operand, order, scale, floating[:, ::1] packed, int n_threads):
    """Reorder and scale the operand's rows, and pad them with zeros to the width of a vector."""
    cdef Side side = _side(order, scale, operand.strides[0] // sizeof(floating), operand.shape[1])
    cdef Py_ssize_t first, n = packed.shape[0]
    for first in prange(0, n, 2048, nogil=True, schedule="dynamic", chunksize=4, num_threads=n_threads):
        _move(<floating*>&operand[0, 0], &packed[first, 0], side, first, min(2048, n - first), packed.shape[1], True)


def join_columns(parts, floating[:, ::1] joined, bint splitting, int n_threads):
    """Copy matrices side by side into `joined`, or back out of it."""
    cdef const floating[:, ::1] part
    cdef Py_ssize_t i, first, n = joined.shape[0]
    cdef size_t[::1] starts = np.empty(len(parts), np.uintp)
    cdef int64_t[::1] ends = np.zeros(len(parts) + 1, np.int64)
    for i, part in enumerate(parts):
        starts[i], ends[i + 1] = address(parts[i]), ends[i] + part.shape[1]
        if part.shape[0] != n or ends[i + 1] > joined.shape[1]:
            raise ValueError(f"The parts do not fit into {n} rows and {joined.shape[1]} columns.")
    cdef Py_ssize_t width
    for first in prange(0, n, 512, nogil=True, schedule="static", num_threads=n_threads):
        for i in range(starts.shape[0]):
            width = ends[i + 1] - ends[i]
            _move(
                &joined[0, 0] + ends[i], <floating*>starts[i] + first * width, Side(NULL, NULL, joined.shape[1], width),
                first, min(512, n - first), width, splitting,
            )


def multiply(
    tiled, bint transposed, const floating[:, ::1] packed, floating[:, :, ::1] scratch, order, scale, floating[:, :] out,
    function=None,
):
    """Multiply a `Tiles` layout by a packed operand, and unpack the product into `out`.

    `function` is np.square or np.abs, to apply to the stored values first.
    `scratch` has one accumulator for each thread and then one for each of the layout's slots.
    """
    schedule = tiled.backward if transposed else tiled.forward
    cdef const int64_t[:, ::1] tiles = schedule.tiles, tasks = schedule.tasks, merges = schedule.merges
    cdef Layout layout
    layout.headers = <const uint16_t*><size_t>address(tiled.headers)
    layout.entries = <const uint16_t*><size_t>address(tiled.entries)
    layout.values = <const char*><size_t>address(tiled.values)
    layout.value_size = tiled.values.itemsize if tiled.values.size else 0
    layout.transposed = transposed
    cdef int n_threads = scratch.shape[0] - schedule.n_slots
    cdef Side side = _side(order, scale, out.strides[0] // sizeof(floating), out.shape[1])
    cdef Py_ssize_t i, j, width = packed.shape[1]
    cdef Py_ssize_t n_hot = HOT if sizeof(floating) == 4 and transposed else 0
    cdef double[:, ::1] hot_sums = np.empty((n_threads, n_hot * width + 1))
    cdef Hot hot
    cdef Py_ssize_t per_band = schedule.per_band
    cdef unsigned char[:, ::1] fetched = np.zeros((n_threads, per_band), np.uint8)
    cdef int mapping = {None: AS_STORED, np.square: SQUARED, np.abs: ABSOLUTE}[function if layout.value_size else None]
    cdef double[:, ::1] mapped = np.empty((n_threads, 1 + (schedule.tiles[:, 3].max() if mapping else 0)))
    cdef const Task* task
    cdef const Tile* tile
    cdef const Merge* merge
    cdef floating* total
    for i in prange(tasks.shape[0], nogil=True, schedule="dynamic", num_threads=n_threads):
        task = <const Task*>&tasks[i, 0]
        total = &scratch[threadid() if task.slot < 0 else n_threads + task.slot, 0, 0]
        hot = Hot(&hot_sums[threadid(), 0], 0 if task.first_output else min(n_hot, task.n_outputs) * width)
        memset(total, 0, task.n_outputs * width * sizeof(floating))
        memset(hot.sums, 0, hot.size * sizeof(double))
        for j in range(task.n_tiles):
            tile = <const Tile*>&tiles[task.first_tile + j, 0]
            if not fetched[threadid(), j + task.first_tile % per_band]:
                fetched[threadid(), j + task.first_tile % per_band] = True
                _fetch(tile, <const char*>&packed[0, 0], width * sizeof(floating))
            if mapping:
                _sweep_mapped(
                    tile[0], layout, mapping, &mapped[threadid(), 0], &packed[tile.first_input, 0], total, hot, width
                )
            else:
                _sweep_tile(tile, &layout, &packed[tile.first_input, 0], total, hot, width)
            _flush(total, hot.sums, hot.size)
        for j in range(hot.size):
            total[j] = <floating>hot.sums[j]
        if task.slot < 0:
            _move(&out[0, 0], total, side, task.first_output, task.n_outputs, width, False)
    for i in prange(merges.shape[0], nogil=True, schedule="dynamic", num_threads=n_threads):
        merge = <const Merge*>&merges[i, 0]
        total = &scratch[n_threads + merge.first_slot, merge.offset, 0]
        for j in range(1, merge.n_slots):
            _add_to(total, &scratch[n_threads + merge.first_slot + j, merge.offset, 0], merge.n_outputs * width)
        _move(&out[0, 0], total, side, merge.first_output, merge.n_outputs, width, False)
