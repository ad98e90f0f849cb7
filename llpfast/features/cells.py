"""Read a table's column as numbers, or as the levels of a category."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from llpfast.features.frame import STRING, blank_to_null, is_list, is_number, is_string

NUMERIC = ("number", "date")  # how the kinds that `read_numbers` takes begin
# With a spreadsheet's signs. A comma is read only between thousands.
NUMERAL = r"^[-+]?[$€£¥]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)([eE][-+]?\d+)?( ?[%€])?$"
ISO_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?$"
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def _floats(cells: pa.Array) -> np.ndarray:
    values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return (
        np.where(np.isinf(values), np.sign(values) * np.finfo(float).max / 16, values)
        if np.isinf(values).any()
        else values
    )


def _seconds(cells: pa.Array) -> np.ndarray:
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    elif pa.types.is_time(cells.type):
        cells = cells.cast(pa.time64("ns"))
    return _floats(cells.cast(pa.int64())) / _PER_SECOND[cells.type.unit]


def read_numbers(cells: pa.Array, kind: str, name: str) -> np.ndarray:
    """float64, with NaN for missing cells. Times are in seconds.

    A column that was text in training may hold words, such as "n/a", which count as missing.
    """
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    wants_dates, was_text = kind.startswith("date"), kind.endswith("as text")
    if is_string(cells.type):
        cells = blank_to_null(cells)
        if not wants_dates:
            for word, digit in (("true", "1"), ("false", "0")):
                cells = pc.if_else(pc.equal(pc.ascii_lower(cells), word), pa.scalar(digit, STRING), cells)
        readable = pc.match_substring_regex(cells, ISO_DATE if wants_dates else NUMERAL)
        if readable.false_count and not was_text:
            odd = cells.filter(pc.invert(readable))[0].as_py()
            raise ValueError(
                f"Column {name!r} held {kind}s in training, but here it holds {odd!r:.60}. "
                "Convert it, and leave unknown cells empty."
            )
        cells = pc.if_else(readable, cells, pa.scalar(None, STRING))
        if not wants_dates:
            return _floats(pc.replace_substring_regex(cells, "[$€£¥,% ]", ""))
        cells = pa.array(pd.to_datetime(cells.to_pandas(), format="ISO8601", utc=True, errors="coerce"))
    if pa.types.is_temporal(cells.type) and not pa.types.is_interval(cells.type) and wants_dates:
        return _seconds(cells)
    if is_number(cells.type) and not wants_dates:
        return _floats(cells)
    if cells.is_null(nan_is_null=True).false_count:
        raise TypeError(
            f"Column {name!r} held {kind.split()[0]}s in training, but here its type is {cells.type}. Convert it."
        )
    return np.full(len(cells), np.nan)


def read_levels(cells: pa.Array, name: str) -> tuple[pa.Array, np.ndarray]:
    """Levels as text, and each row's position among them. Missing and blank cells have a null level."""
    if is_list(cells.type) or pa.types.is_nested(cells.type):
        raise TypeError(f"Column {name!r} held categories in training, but here its type is {cells.type}. Convert it.")
    if pa.types.is_null(cells.type):
        cells = cells.cast(STRING)
    if not pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_encode()
    levels = cells.dictionary
    if pa.types.is_floating(levels.type):  # whole numbers become floats beside a missing cell
        levels = pa.array([None if x is None or x != x else f"{x:.15g}" for x in levels.to_pylist()], STRING)
    positions = cells.indices.cast(pa.int32()).fill_null(len(levels)).to_numpy()
    return pa.concat_arrays([blank_to_null(levels), pa.nulls(1, STRING)]), positions
