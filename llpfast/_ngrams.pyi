import numpy as np

def count_words(ids: np.ndarray, row_starts: np.ndarray, n_words: int, cuts: np.ndarray) -> np.ndarray: ...
def renumber(ids: np.ndarray, numbers: np.ndarray, n_threads: int) -> np.ndarray: ...
def count_extensions(
    prefixes: np.ndarray,
    n_prefixes: int,
    ids: np.ndarray,
    n_words: int,
    row_starts: np.ndarray,
    min_rows: int,
    cuts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]: ...
