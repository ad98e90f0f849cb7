"""Files whose cells have types: Parquet, JSON Lines and workbooks."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from llpfast.io.tables.columns import MAX_TITLE_ROWS, Header, find_header, fold, listing
from llpfast.io.tables.files import open_text
from llpfast.io.tables.request import BATCH_BYTES, BATCH_ROWS, Batch, Request
from llpfast.io.tables.table import TEXT


def read_parquet(request: Request) -> Iterator[Batch]:
    with request.path.open("rb") as stream, pq.ParquetFile(stream, buffer_size=1 << 20) as file:
        available = _flatten(file.schema_arrow.empty_table()).column_names
        names = [available[i] for i in request.select(available)]
        size = sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups))
        n_rows = int(np.clip(BATCH_BYTES * file.metadata.num_rows // max(size, 1), 1000, BATCH_ROWS))
        done = 0
        for batch in file.iter_batches(n_rows, columns=names):
            yield Batch(_flatten(pa.table(batch)), np.arange(len(batch)) + done + 1)
            done += len(batch)


def _flatten(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def _batch(names: list[str], columns: list[list[Any]], lines: np.ndarray) -> Batch:
    data = pa.table(list(map(_column, columns)), names=names)
    pointed = [
        name
        for name, kind, values in zip(names, data.schema.types, columns, strict=True)
        if kind == TEXT and float in map(type, values) and any(type(v) is float and v % 1 for v in values)
    ]
    return Batch(data, lines, pointed=pointed)


def _column(values: Sequence[Any]) -> pa.Array:
    """Keep a column of numbers as numbers, since they are unambiguous; anything else becomes text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds & {list, dict}:
        return pa.nulls(len(values), pa.list_(TEXT))  # refused by `Table` only if it is used
    try:
        return pa.array(values, None if kinds and kinds <= {int, float} else TEXT)
    except (pa.ArrowException, OverflowError, UnicodeError):
        # Mixed types, ids past 64 bits, or half an emoji where a post was cut short.
        return pa.array([_as_text(value).encode(errors="replace") for value in values], TEXT)


def _as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def read_json(request: Request) -> Iterator[Batch]:
    # Objects may leave fields out, so a field that any earlier object had is still a column.
    fields: dict[str, tuple[str, ...]] = {}
    for records, lines in _json_records(request):
        fields |= _fields(records, request)
        available = list(fields)
        names = [available[i] for i in request.select(available)]
        yield _batch(names, [_values(records, fields[name]) for name in names], lines)


def _fields(records: list[Any], request: Request, parent: tuple[str, ...] = ()) -> dict[str, tuple[str, ...]]:
    """Map each field's name to its keys. Nested objects are opened where a name like user.id asks for it."""
    fields = {}
    for key in dict.fromkeys(chain.from_iterable(records)):
        name = ".".join([*parent, key])
        fields[name] = (*parent, key)
        if any(fold(expected).startswith(fold(name) + ".") for expected in request.expected):
            inner = [value for value in _values(records, [key]) if isinstance(value, dict)]
            fields |= _fields(inner, request, fields[name])
    return fields


def _values(values: list[Any], keys: Sequence[str]) -> list[Any]:
    for key in keys:
        values = [value.get(key) if isinstance(value, dict) else None for value in values]
    return values


def _json_records(request: Request) -> Iterator[tuple[list[dict], np.ndarray]]:
    with open_text(request.path, request.encoding, request.note) as file:
        done = n_blank = 0
        while lines := file.readlines(BATCH_BYTES // 4):
            numbers = np.flatnonzero(~np.fromiter(map(str.isspace, lines), bool)) + done + 1
            if not done and len(numbers) and lines[numbers[0] - 1].lstrip().startswith("["):
                records = _parse_json("".join(lines) + file.read(), request)
                numbers = np.arange(len(records)) + 1
            else:
                n_blank += len(lines) - len(numbers)
                records = _parse_lines([lines[i] for i in (numbers - done - 1).tolist()], numbers, request)
            if set(map(type, records)) - {dict}:
                first = next(i for i, record in enumerate(records) if not isinstance(record, dict))
                raise ValueError(f"{request.path}, line {numbers[first]}: each row must be a JSON object.")
            if records:
                yield records, numbers
            done += len(lines)
        request.note_blank_rows(n_blank)


def _parse_lines(lines: list[str], numbers: np.ndarray, request: Request) -> list[Any]:
    with suppress(ValueError, RecursionError):
        records = json.loads(f"[{','.join(lines)}]")  # one call is several times faster than one per line
        if len(records) == len(lines):
            return records
    return [_parse_json(line.strip(), request, number) for line, number in zip(lines, numbers, strict=True)]


def _parse_json(text: str, request: Request, line: int = 1) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{request.path}, line {line + getattr(error, 'lineno', 1) - 1} is not valid JSON "
            f"({getattr(error, 'msg', error)}). Give one object per line, or one array of objects."
        ) from error


def read_workbook(request: Request) -> Iterator[Batch]:
    rows, header = _pick_sheet(request)
    request.note_titles([list(map(_as_text, row)) for row in rows[: header.row]])
    filled = [i for i in range(header.row + 1, len(rows)) if any(cell != "" for cell in rows[i])]
    request.note_blank_rows(len(rows) - header.row - 1 - len(filled))
    positions = request.select(header.names)
    columns = [[None if rows[i][j] == "" else rows[i][j] for i in filled] for j in positions]
    yield _batch([header.names[j] for j in positions], columns, np.array(filled, int) + 1)


def _pick_sheet(request: Request) -> tuple[list[list[Any]], Header]:
    """The sheet that the user named, or else the only one that has the expected columns."""
    try:
        with request.path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        if request.sheet is not None:
            names = [name for name in book.sheet_names if fold(name) == fold(request.sheet)]
            if not names:
                raise ValueError(f"{request.path} has no sheet {request.sheet!r}: {listing(book.sheet_names)}.")
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    except CalamineError as error:
        raise ValueError(f"Cannot read {request.path} as a workbook: {error}") from error
    headers = {}
    for name, rows in sheets.items():
        top = [list(map(_as_text, row)) for row in rows[: 2 * MAX_TITLE_ROWS]]
        if header := find_header(top, request.expected):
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
    return sheets[best[0]], headers[best[0]]
