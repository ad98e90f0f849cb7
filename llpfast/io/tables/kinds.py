"""What kind of value a column of features holds. Training settles it, and new files are then read alike."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from llpfast.io.tables.columns import words
from llpfast.io.tables.numbers import MISSING, Numerals
from llpfast.io.tables.table import KIND_ROWS, MIXED, TEXT, VECTOR, Table, text_series

# A code is a category written in digits. A "complete" column has a number in every row, for models that need one.
KINDS = ("number", "boolean", "date", "code", "category", "text", "embedding", "complete")
CODE_NAME = re.compile(r"\b(zip|zipcode|zcta|postcode|postal|plz|fips|geoid|code|id)\b")
TRUTH = {
    "true": 1.0,
    "false": 0.0,
    "yes": 1.0,
    "no": 0.0,
    "t": 1.0,
    "f": 0.0,
    "1": 1.0,
    "0": 0.0,
    "1.0": 1.0,
    "0.0": 0.0,
}
DATE = r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?|\d\d?[/.]\d\d?[/.]\d{4}( \d\d?:.*)?"
DATE_FORMATS = [f"{day}{time}" for day in ("%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y") for time in ("", " %H:%M", " %H:%M:%S")]
MOSTLY = 0.9
WORDS_IN_A_TEXT = 2.5


def find_kinds(batches: Iterable[Table], names: Sequence[str]) -> dict[str, str]:
    """Judge each column by the first batch in which it has values."""
    kinds: dict[str, str] = {}
    for table in batches if names else ():
        kinds |= {name: kind for name in names if name not in kinds and (kind := _kind(table, name))}
        if len(kinds) == len(names):
            break
    return {name: kinds.get(name, "number") for name in names}


def _kind(table: Table, name: str) -> str | None:
    column = table.column(name)
    if column.null_count == len(column) and column.type != MIXED:
        return None
    if pa.types.is_nested(column.type):
        return "embedding"
    is_code = CODE_NAME.search(words(name))
    if pa.types.is_floating(column.type) and not is_code:
        return "number"
    cells = table.text(name)
    cells = cells[~cells.str.lower().isin(MISSING.to_pylist())][:KIND_ROWS]
    if not len(cells):
        return None
    if Numerals(pa.array(cells)).invalid.mean() <= 1 - MOSTLY:
        is_code = is_code and cells.str.fullmatch(r"\d+(\.0)?").mean() >= MOSTLY
        return "code" if is_code or cells.str.fullmatch(r"0\d+").any() else "number"
    for kind, pattern in {"boolean": "(?i)true|false", "date": DATE, "embedding": r"\[[-+\d.eE,\s]+\]"}.items():
        if cells.str.fullmatch(pattern).mean() >= MOSTLY:
            return kind
    is_text = cells.str.count("\\s+|[\u3040-\u9fff]").mean() + 1 >= WORDS_IN_A_TEXT and cells.nunique() > len(cells) / 5
    return "text" if is_text else "category"


def read_as(table: Table, name: str, kind: str) -> pa.Array:
    """A column in the one Arrow type of its kind, with nulls for missing cells."""
    advice = f"Correct it or leave it empty; or, in training, write '{name}:category' in `features`."
    if kind in ("number", "complete"):
        values = table.numbers(name, advice=advice if kind == "number" else "Correct it.")
        table.reject(
            np.isnan(values) & (kind == "complete"), name, "is no number, and this model needs one in every row."
        )
        return pa.array(values, from_pandas=True)
    if kind == "embedding":
        return _vectors(table, name)
    if kind == "date" and pa.types.is_timestamp(table.column(name).type):
        return table.column(name).cast(pa.timestamp("us"), safe=False).combine_chunks()
    cells = pc.utf8_trim_whitespace(table.cells(name))
    if kind in ("category", "text"):  # NA may be North America
        return pc.if_else(pc.equal(cells, ""), None, cells)
    cells = pc.if_else(pc.is_in(lower := pc.utf8_lower(cells), MISSING), None, cells)
    if kind == "code":  # a spreadsheet may have made 02134 a number
        return pc.replace_substring_regex(cells, r"^0*(\d+?)(?:\.0+)?$", r"\1")
    if kind == "boolean":
        read = pa.array(list(TRUTH.values())).take(pc.index_in(lower, pa.array(list(TRUTH), TEXT)))
    else:
        read = pa.array(_dates(table, name, text_series(cells)), from_pandas=True).cast(pa.timestamp("us"), safe=False)
    table.reject(pc.and_(read.is_null(), cells.is_valid()), name, f"is no {kind}. {advice}")
    return read


def _dates(table: Table, name: str, cells: pd.Series) -> pd.Series:
    first, readings = cells.dropna()[:1], []
    for form in ["ISO8601", *DATE_FORMATS]:
        if pd.to_datetime(first, format=form, errors="coerce", utc=True).notna().all():
            readings.append(pd.to_datetime(cells, format=form, errors="coerce", utc=True))
    best = sorted(readings, key=pd.Series.count)[-2:] or [pd.Series(pd.NaT, cells.index)]
    if best[0].count() == best[-1].count():
        problem = "could have the day or the month first. Write dates as in 2024-01-31."
        table.reject((best[0] != best[-1]) & best[0].notna(), name, problem)
    return best[-1]


def _vectors(table: Table, name: str) -> pa.Array:
    column = table.column(name)
    if not pa.types.is_nested(column.type):  # written out in a cell, as "[0.1, 0.2]"
        inner = pc.utf8_trim(table.cells(name), "[] \r\n")
        column = pa.chunked_array([pc.split_pattern_regex(pc.if_else(pc.equal(inner, ""), None, inner), r"[,\s]+")])
    with suppress(pa.ArrowException):
        return column.cast(VECTOR).combine_chunks()
    raise ValueError(
        f"{table.path}: column {name!r} holds lists or objects, but not of numbers. Leave it out of `features`."
    )
