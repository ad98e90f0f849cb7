from numpy import ndarray

class LineSorter:
    def __init__(self, n_panels: int, max_entries: int) -> None: ...
    def take(self, lines: bytearray) -> ndarray: ...

def fill_block(
    indices: ndarray,
    values: ndarray,
    firsts: ndarray,
    lengths: ndarray,
    rank: ndarray,
    ranks: ndarray,
    by_row: LineSorter,
    by_column: LineSorter,
    entries: ndarray,
    tile_values: ndarray,
) -> bool: ...
def column_scales(indices: ndarray, values: ndarray, indptr: ndarray, n_columns: int) -> ndarray: ...
def row_scales(
    indices: ndarray, values: ndarray, indptr: ndarray, column_scale: ndarray, tolerance: float, out: ndarray
) -> bool: ...
