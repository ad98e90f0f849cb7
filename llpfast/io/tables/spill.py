"""Bring rows with one key together, without holding all the rows in memory."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from tempfile import TemporaryFile

import numpy as np
import pandas as pd
import pyarrow as pa

from llpfast.io.tables.atomic import PathLike

MEMORY_BYTES = 32 << 20
# Each part is an open file, and macOS allows a process 256.
N_PARTS = 128


def group_by_key(batches: Iterable[pa.Table], key: str, scratch: PathLike | None = None) -> Iterator[pa.Table]:
    """Yield the same rows, such that all those with one `key` are in one table, in their old order."""
    with ExitStack() as stack:
        files, writers = [], []  # type: list, list
        for table in _coalesce(batches, MEMORY_BYTES):
            if not files and table.nbytes <= MEMORY_BYTES:
                yield table
                return
            if not files:  # they have no names, so even a killed process leaves no posts behind
                files = [stack.enter_context(TemporaryFile(dir=scratch)) for _ in range(N_PARTS)]
                writers = [pa.ipc.new_stream(file, table.schema) for file in files]
            keys = table[key].combine_chunks().dictionary_encode()
            hashes = pd.util.hash_array(keys.dictionary.to_numpy(zero_copy_only=False), categorize=False)
            parts = (hashes % N_PARTS).astype(np.uint8)[keys.indices]
            table, sizes = table.take(np.argsort(parts, kind="stable")), np.bincount(parts, minlength=N_PARTS)
            for writer, size, end in zip(writers, sizes, sizes.cumsum(), strict=True):
                writer.write_table(table.slice(end - size, size))
        for file, writer in zip(files, writers, strict=True):
            writer.close()
            file.seek(0)
        yield from _coalesce((pa.ipc.open_stream(file).read_all() for file in files), MEMORY_BYTES // 2)


def _coalesce(parts: Iterable[pa.Table], n_bytes: int) -> Iterator[pa.Table]:
    """Join tables until they exceed `n_bytes`; only the last may be smaller."""
    held: list[pa.Table] = []
    for part in filter(len, parts):
        held.append(part)
        if sum(table.nbytes for table in held) > n_bytes:
            yield pa.concat_tables(held)
            held = []
    if held:
        yield pa.concat_tables(held)
