from numpy import ndarray

class TileWriter:
    def __init__(self, rank: ndarray, max_entries: int) -> None: ...
    def write(
        self,
        indices: ndarray,
        values: ndarray,
        firsts: ndarray,
        lengths: ndarray,
        entries: ndarray,
        tile_values: ndarray,
        lines: bytearray,
    ) -> ndarray | None: ...

def column_scales(indices: ndarray, values: ndarray, indptr: ndarray, n_columns: int) -> ndarray: ...
def row_scales(
    indices: ndarray, values: ndarray, indptr: ndarray, column_scale: ndarray, tolerance: float, out: ndarray
) -> bool: ...
