from numpy import ndarray

class TileWriter:
    def __init__(self, codes: ndarray, n_panels: int, max_entries: int) -> None: ...
    def write(
        self,
        indices: ndarray,
        values: ndarray,
        firsts: ndarray,
        ends: ndarray,
        entries: ndarray,
        tile_values: ndarray,
        headers: bytearray,
    ) -> ndarray: ...

def assign_slots(segment_bags: ndarray, n_bags: int) -> tuple[ndarray, ndarray]: ...
