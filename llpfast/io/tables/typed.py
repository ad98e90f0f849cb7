"""Files whose cells have types: Parquet and workbooks."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from llpfast.io.tables.columns import MAX_TITLE_ROWS, Header, find_header, fold, listing
from llpfast.io.tables.request import Batch, Request
from llpfast.io.tables.table import MIXED, TEXT, VECTOR

BATCH_ROWS = 100_000
BATCH_BYTES = 16 << 20
# A spreadsheet keeps 15 digits of a number.
LONGEST_WHOLE = 1e15


def read_parquet(request: Request) -> Iterator[Batch]:
    with pq.ParquetFile(request.file, buffer_size=1 << 20) as file:
        available = _leaves(file.schema_arrow)
        names = [available[i] for i in request.select(available)]
        size = sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups))
        n_rows = int(np.clip(BATCH_BYTES * file.metadata.num_rows // max(size, 1), 1000, BATCH_ROWS))
        done = 0
        for batch in file.iter_batches(n_rows, columns=names):
            table = pa.table(batch)
            while any(map(pa.types.is_struct, table.schema.types)):
                table = table.flatten()
            # Arrow cannot filter string views.
            columns = [cells.cast(TEXT) if cells.type == pa.string_view() else cells for cells in table.columns]
            yield Batch(pa.table(columns, table.column_names), np.arange(len(batch)) + done + 1, {})
            done += len(batch)


def _leaves(fields: Any) -> list[str]:
    return [name for f in fields for name in (_leaves(f.flatten()) if pa.types.is_struct(f.type) else [f.name])]


def typed_batch(names: list[str], columns: list[list[Any]], lines: np.ndarray, skipped: dict[str, int]) -> Batch:
    """A batch from columns of Python's values."""
    data = pa.table(list(map(_column, columns)), names=names)
    pointed = [
        name
        for name, kind, values in zip(names, data.schema.types, columns, strict=True)
        if kind == TEXT and float in map(type, values) and any(type(v) is float and v % 1 for v in values)
    ]
    return Batch(data, lines, skipped, pointed=pointed)


def _column(values: Sequence[Any]) -> pa.Array:
    """Keep numbers as numbers, since they are unambiguous, and lists as lists; anything else becomes text."""
    kinds = set(map(type, values)) - {type(None)}
    for kind in [VECTOR, None] if list in kinds else [None] if kinds and kinds <= {int, float} else [TEXT]:
        # Mixed types, ids past 64 bits, or half an emoji where a post was cut short.
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            return pa.array(values, kind)
    if kinds & {list, dict}:
        return pa.nulls(len(values), MIXED)
    return pa.array([_as_text(value).encode(errors="replace") for value in values], TEXT)


def _as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value)) if abs(value) < LONGEST_WHOLE else np.format_float_scientific(value, trim="0")
    return "" if value is None else str(value)


def read_workbook(request: Request) -> Iterator[Batch]:
    rows, header = _pick_sheet(request)
    request.note_titles([list(map(_as_text, row)) for row in rows[: header.row + 1 - header.depth]])
    filled = [i for i in range(header.row + 1, len(rows)) if any(cell != "" for cell in rows[i])]
    kept = [i for i in filled if rows[i] != rows[header.row] or len(header.names) == 1]
    positions = request.select(header.names)
    columns = [[_cell(rows[i][j]) for i in kept] for j in positions]
    skipped = {"blank rows": len(rows) - header.row - 1 - len(filled), "repeated headers": len(filled) - len(kept)}
    yield typed_batch([header.names[j] for j in positions], columns, np.array(kept, int) + 1, skipped)


def _cell(value: Any) -> Any:
    if isinstance(value, int | float) and abs(value) >= LONGEST_WHOLE:
        return _as_text(float(value))  # so that it is not taken for an exact id
    return None if value == "" else value


def _pick_sheet(request: Request) -> tuple[list[list[Any]], Header]:
    """The sheet that the user named, or else the only one that has the expected columns."""
    try:
        book = CalamineWorkbook.from_filelike(request.file)
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        if request.part is not None:
            names = [name for name in book.sheet_names if fold(name) == fold(request.part)]
            if not names:
                raise ValueError(f"{request.path} has no sheet {request.part!r}: {listing(book.sheet_names)}.")
        merges = request.path.suffix.lower() != ".ods"  # calamine does not list that format's
        sheets = {name: _rows(book.get_sheet_by_name(name, load_merged_cells=merges), merges) for name in names}
    except CalamineError as error:
        raise ValueError(
            f"Cannot read {request.path} as a workbook: {error}. If it is text, as some sites' .xls downloads are, "
            "end its name in .csv."
        ) from error
    headers = {}
    for name, rows in sheets.items():
        top = [list(map(_as_text, row)) for row in rows[: 2 * MAX_TITLE_ROWS]]
        if header := find_header(top, request.hints):
            headers[name] = header
    if not headers:
        raise ValueError(f"{request.path} is empty.")
    ratings = {name: (header.hits, len(header.names) > 1) for name, header in headers.items()}
    best = [name for name in headers if ratings[name] == max(ratings.values())]
    if len(best) > 1:
        raise ValueError(
            f"{request.path} has a table on each of the sheets {listing(best)}. "
            f"Name one, as in '{request.path}#{best[0]}'."
        )
    if len(headers) > 1:
        request.note(f"{request.path}: of its {len(headers):,} sheets, only {best[0]!r} was read.")
    return sheets[best[0]], headers[best[0]]


def _rows(sheet: CalamineSheet, merges: bool) -> list[list[Any]]:
    """Text that is merged down a column belongs to each of its rows."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in (sheet.merged_cell_ranges or ()) if merges else ():
        for row in rows[top + 1 : bottom + 1] if left == right else ():
            if left < len(row) and isinstance(rows[top][left], str):
                row[left] = rows[top][left]
    return rows
