"""Arrays written end to end in one file, and mapped back."""

import io
import mmap
import os
import pickle
from collections.abc import Iterable, Sequence
from functools import partial
from math import prod
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np

from llpfast.core.kernels import CACHE_LINE

T = TypeVar("T")
Mapped = mmap.mmap | bytes


class Place(NamedTuple):
    """Where an array lies in a file."""

    offset: int
    dtype: str
    shape: Sequence[int]

    def view(self, content: Mapped) -> np.ndarray:
        # NumPy refuses a range that is not inside the buffer.
        return np.frombuffer(content, self.dtype, prod(self.shape), self.offset).reshape(self.shape)


def append_array(file: IO[bytes], array: np.ndarray) -> Place:
    # Not through a writable map: there a full disk is a SIGBUS, and here an OSError.
    file.write(bytes(-file.tell() % CACHE_LINE))
    place = Place(file.tell(), array.dtype.str, array.shape)
    file.write(array.ravel().view(np.uint8).data)
    return place


def map_file(file: IO[bytes]) -> Mapped:
    """The file's content, read-only. It stays valid once the file is closed or deleted."""
    size = os.fstat(file.fileno()).st_size
    return mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) if size else b""


def is_mapped(array: np.ndarray) -> bool:
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return isinstance(owner, mmap.mmap)


def move_to_disk(items: Iterable[T], folder: Path) -> list[T]:
    """Copies of `items` whose arrays are mapped from a file. One item is in memory at a time.

    The file has no name, so it goes with the last copy, or with the process. Arrays that are mapped already
    are shared.
    """
    with TemporaryFile(dir=folder) as file:
        hollows = list(map(partial(_hollow_out, file), items))
        file.flush()
        content = map_file(file)
    return [_fill(shell, arrays, content) for shell, arrays in hollows]


def _hollow_out(file: IO[bytes], item: Any) -> tuple[io.BytesIO, list[np.ndarray | Place]]:
    """Pickle is only the way to find every array: its bytes stay in this process's memory."""
    found: dict[int, tuple[int, np.ndarray]] = {}

    class Finder(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
                return found.setdefault(id(value), (len(found), value))[0]
            return None

    shell = io.BytesIO()
    Finder(shell).dump(item)
    arrays = [array if is_mapped(array) else append_array(file, array) for _, array in found.values()]
    found.clear()  # the class is a cycle, and would hold the arrays until the next collection
    return shell, arrays


def _fill(shell: io.BytesIO, arrays: list[np.ndarray | Place], content: Mapped) -> Any:
    views = [array.view(content) if isinstance(array, Place) else array for array in arrays]

    class Filler(pickle.Unpickler):
        def persistent_load(self, index: int) -> np.ndarray:
            return views[index]

    shell.seek(0)
    item = Filler(shell).load()
    views.clear()
    return item
