"""Write a table in batches, atomically, in the format that its name asks for."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from llpfast.io.tables.atomic import PathLike, atomic_output
from llpfast.io.tables.files import CODECS, table_suffix
from llpfast.io.tables.table import TEXT

SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
FORMULA = r"^\s*[=+\-@＝＋－＠]|^[\t\r]"
# A number, or a handle such as @name or @name@example.org: without brackets or operators, nothing is run.
HARMLESS = r"^(?:[+-]?\d+(?:\.\d+)?|@[\pL\pN_]+(?:[.@][\pL\pN_]+)*)$"


def write_batches(path: PathLike, batches: Iterable[pa.Table], inputs: Iterable[PathLike] = ()) -> None:
    """Write tables of one schema. `path` is checked before the first is asked for."""
    suffix, codec = table_suffix(Path(path)), CODECS.get(Path(path).suffix.lower())
    if suffix not in SUFFIXES or codec == "xz" or (codec and suffix == ".parquet"):
        raise ValueError(f"Cannot write {path}: end its name in {', '.join(SUFFIXES)} or, say, .csv.gz.")
    with atomic_output(path, inputs) as partial, pa.output_stream(partial.open("wb"), compression=codec) as stream:
        if suffix == ".parquet":
            first = next(batches := iter(batches))
            with pyarrow.parquet.ParquetWriter(stream, first.schema) as writer:
                for batch in chain([first], batches):
                    writer.write_table(batch)
        elif suffix == ".jsonl":
            for batch in batches:
                stream.write(batch.to_pandas().to_json(orient="records", lines=True).encode())
        else:
            separator = "\t" if suffix == ".tsv" else ","
            for i, batch in enumerate(batches):
                options = pyarrow.csv.WriteOptions(include_header=i == 0, delimiter=separator)
                pyarrow.csv.write_csv(_without_formulas(batch), stream, options)


def _without_formulas(table: pa.Table) -> pa.Table:
    columns = [_as_plain_text(column) if column.type == TEXT else column for column in table.columns]
    return pa.table(columns, names=_as_plain_text(pa.array(table.column_names, TEXT)).to_pylist())


def _as_plain_text(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run."""
    runs = pc.and_not(pc.match_substring_regex(cells, FORMULA), pc.match_substring_regex(cells, HARMLESS))
    return pc.if_else(runs, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
