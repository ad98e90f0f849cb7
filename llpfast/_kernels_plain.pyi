from typing import Any

from numpy import ndarray

vector_bytes: int

def pack(operand: ndarray, order: ndarray | None, scale: ndarray | None, packed: ndarray, n_threads: int) -> None: ...
def multiply(
    tiled: Any,
    transposed: bool,
    packed: ndarray,
    scratch: ndarray,
    order: ndarray | None,
    scale: ndarray | None,
    out: ndarray,
) -> None: ...
def add_ridge(gradient: ndarray, x: ndarray, alpha: float, out: ndarray, n_threads: int) -> float: ...
def largest(x: ndarray, n_threads: int) -> float: ...
def append_vector(basis: ndarray, x: ndarray, scale: float, n_threads: int) -> ndarray: ...
def combine(start: ndarray, weights: ndarray, basis: ndarray, out: ndarray, n_threads: int) -> None: ...

class BagPass:
    def __init__(
        self,
        members: Any,
        z: ndarray,
        intercept: ndarray,
        bias: ndarray,
        factors: ndarray,
        softmax: bool,
        n_threads: int,
    ) -> None: ...
    def forward(self, shift: ndarray | None = None, peaks: bool = False) -> ndarray: ...
    def backward(self, slopes: ndarray, shift: ndarray | None) -> ndarray: ...
