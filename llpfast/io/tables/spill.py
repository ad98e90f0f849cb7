"""Bring rows with one key together, without holding all the rows in memory."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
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
    batches, held = iter(batches), []
    for batch in batches:
        held.append(batch)
        if sum(table.nbytes for table in held) > MEMORY_BYTES:
            yield from _coalesce(_partitions(chain(_drain(held), batches), key, batch.schema, scratch))
            return
    yield pa.concat_tables(held)


def _drain(tables: list[pa.Table]) -> Iterator[pa.Table]:
    while tables:
        yield tables.pop(0)


def _partitions(
    batches: Iterator[pa.Table], key: str, schema: pa.Schema, scratch: PathLike | None
) -> Iterator[pa.Table]:
    with ExitStack() as stack:
        # These files have no names, so even a killed process leaves no posts behind.
        files = [stack.enter_context(TemporaryFile(dir=scratch)) for _ in range(N_PARTS)]
        writers = [pa.ipc.new_stream(file, schema) for file in files]
        for batch in batches:
            parts = (pd.util.hash_array(batch[key].to_numpy()) % N_PARTS).astype(np.uint8)
            batch = batch.take(np.argsort(parts, kind="stable"))
            sizes = np.bincount(parts, minlength=N_PARTS)
            for writer, size, end in zip(writers, sizes, sizes.cumsum(), strict=True):
                writer.write_table(batch.slice(end - size, size))
        for file, writer in zip(files, writers, strict=True):
            writer.close()
            file.seek(0)
            yield pa.ipc.open_stream(file).read_all()


def _coalesce(parts: Iterator[pa.Table]) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    for part in filter(len, parts):
        held.append(part)
        if sum(table.nbytes for table in held) > MEMORY_BYTES // 2:
            yield pa.concat_tables(_drain(held))
    if held:
        yield pa.concat_tables(held)
