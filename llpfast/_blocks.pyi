from numpy import ndarray

def unite_rows(
    ids: ndarray, row_starts: ndarray, columns: ndarray, starts: ndarray, scales: ndarray, cuts: ndarray
) -> tuple[ndarray, ndarray, ndarray]: ...
def interpolate(
    x: ndarray, knots: ndarray, scores: ndarray, ranks: ndarray, score_out: ndarray, rank_out: ndarray
) -> None: ...
def table_rows(
    scores: ndarray, ranks: ndarray, curves: ndarray, pairs: ndarray, codes: ndarray, known: ndarray, n_threads: int
) -> tuple[ndarray, ndarray, ndarray]: ...
def copy_block(
    values: ndarray,
    indices: ndarray,
    indptr: ndarray,
    first_column: int,
    cursors: ndarray,
    out_values: ndarray,
    out_indices: ndarray,
    n_threads: int,
) -> None: ...
