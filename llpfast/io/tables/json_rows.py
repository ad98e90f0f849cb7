"""JSON Lines, and JSON documents that hold a list of rows.

Python's reader learns a file's fields and types from its first block. Arrow reads the later blocks that agree.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from llpfast.io.tables.columns import columns_behind, fold, has_column
from llpfast.io.tables.lines import blocks_of_lines, count_lines
from llpfast.io.tables.request import Batch, Request
from llpfast.io.tables.table import MIXED, TEXT
from llpfast.io.tables.typed import typed_batch

# An array, perhaps behind the assignment that Twitter's archives have; or an object that is spread over lines.
DOCUMENT = re.compile(rb"\s*(?:[\w. ]+=\s*)?(?=\[|\{\s*\n|\{[^\n]*[\[,]\s*\n)")
# Where APIs and GeoJSON put a page's rows.
PAGES = ("data", "statuses", "features", "results", "items", "messages")
Fields = dict[str, tuple[str, ...]]


def read_json(request: Request) -> Iterator[Batch]:
    # Objects may leave fields out, so a field that any earlier object had is still a column.
    fields: Fields = {}
    plain: dict[tuple[str, ...], pa.Field] | None = None
    skipped: dict[str, int]
    blocks = blocks_of_lines(request)
    for data, line in blocks:
        if plain and (batch := _with_arrow(data, line, plain)):
            yield batch
            continue
        if line == 1 and (start := DOCUMENT.match(data)):
            records, lines, skipped = *_document(b"".join([data[start.end() :], *(b for b, _ in blocks)]), request), {}
        else:
            records, lines, skipped = _lines(data, line, request)
        if set(map(type, records)) - {dict}:
            first = next(i for i, record in enumerate(records) if not isinstance(record, dict))
            raise ValueError(f"{request.path}, line {lines[first]}: each row must be a JSON object.")
        if line == len(records) == 1 and _is_frame(records[0]):
            raise ValueError(
                f"{request.path} holds a whole table as one object. Save a list of rows, as pandas does with "
                "to_json(orient='records')."
            )
        rows, lines = _open_pages(records, lines, request)
        fields |= _fields(rows, [*request.hints, *request.optional])
        available = list(fields)
        names = [available[i] for i in request.select(available, insist=False)]
        # Streams hold notices of deletions and limits among the posts.
        tops = {fields[name][0] for name in names}
        keep = np.array([not tops.isdisjoint(row) for row in rows], bool)
        if rows and not names:
            request.select(available)
        kept = [row for row, wanted in zip(rows, keep, strict=True) if wanted]
        skipped["lines with none of the named fields"] = len(rows) - len(kept)
        batch = typed_batch(names, [_values(kept, fields[name]) for name in names], lines[keep], skipped)
        yield batch._replace(known=available)
        plain = None
        needed = [own for name in request.expected for own in columns_behind(names, name)]
        if (
            rows is records
            and MIXED not in batch.data.schema.types
            and not request.keep_all
            and all(has_column(names, name) for name in needed)
        ):
            plain = {tuple(name.split(".")): pa.field(name, TEXT) for name in request.optional}
            plain |= {fields[field.name]: field for field in batch.data.schema}


def _with_arrow(data: bytes, line: int, fields: dict[tuple[str, ...], pa.Field]) -> Batch | None:
    """The block's rows, if each line is one row of the known types."""

    def nest(paths: dict[tuple[str, ...], pa.Field]) -> Any:
        inner = {top: {path[1:]: field for path, field in paths.items() if path[:1] == (top,)} for top, *_ in paths}
        return pa.struct({top: own[()].type if () in own else nest(own) for top, own in inner.items()})

    options = pyarrow.json.ParseOptions(explicit_schema=pa.schema(nest(fields)), unexpected_field_behavior="ignore")
    with suppress(pa.ArrowException):
        table = pyarrow.json.read_json(pa.py_buffer(data), parse_options=options)
        table.validate(full=True)  # half an emoji
        columns = [pc.struct_field(table[top], list(rest)) if rest else table[top] for top, *rest in fields]
        filled = np.logical_or.reduce([cells.is_valid().to_numpy() for cells in columns])
        if len(table) == count_lines(data) and filled.all():
            return Batch(pa.table(columns, [field.name for field in fields.values()]), np.arange(len(table)) + line, {})
    return None


def _lines(data: bytes, first: int, request: Request) -> tuple[list[Any], np.ndarray, dict[str, int]]:
    """The records of a block, their lines, and what was skipped."""
    every = data.splitlines()
    texts = {number: text for number, text in enumerate(map(bytes.strip, every), first) if text}
    # Servers and scripts write notices into a stream. A line with a bracket at either end is a row, if a broken one.
    filled = {number: text for number, text in texts.items() if text[0] in b"[{" or text[-1] in b"}]"}
    filled = texts if first == 1 and not filled else filled
    skipped = {"blank rows": len(every) - len(texts), "lines of plain text": len(texts) - len(filled)}
    records = None
    with suppress(ValueError, RecursionError):
        records = json.loads(b"[%s]" % b",".join(filled.values()))  # several times faster than a call for each
    if records is None or len(records) != len(filled):
        records = [_parse(text, request, number) for number, text in filled.items()]
    return records, np.array(list(filled), int), skipped


def _is_frame(record: dict) -> bool:
    """Whether an object is one of pandas' layouts by column, by index, or split."""
    keys = {tuple(value) if isinstance(value, dict) else None for value in record.values()}
    return {"columns", "data"} <= set(record) or (len(record) > 1 and len(keys) == 1 and None not in keys)


def _document(text: bytes, request: Request) -> tuple[list[Any], np.ndarray]:
    records = _parse(text.rstrip().removesuffix(b";"), request)
    records = records if isinstance(records, list) else [records]
    if len(records) > 1 and all(isinstance(row, list) and len(row) == len(records[0]) for row in records):
        # As from the Census API: the first row is the header.
        names = list(map(str, records[0]))
        return [dict(zip(names, row, strict=True)) for row in records[1:]], np.arange(1, len(records)) + 1
    return records, np.arange(len(records)) + 1


def _parse(text: bytes, request: Request, line: int = 1) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{request.path}, line {line + getattr(error, 'lineno', 1) - 1} is not valid JSON "
            f"({getattr(error, 'msg', error)}). Give one object per line, or one array of objects."
        ) from error


def _open_pages(records: list[dict], lines: np.ndarray, request: Request) -> tuple[list[dict], np.ndarray]:
    """Where each record is a page of rows, return the rows. They answer both to `text` and to `data.text`."""
    tops = set(chain.from_iterable(records))
    if any(has_column(list(tops), name) for name in request.expected[:1]):
        return records, lines
    named = [name.partition(".")[0] for name in request.expected[:1]]
    for key in tops.intersection([*named, *PAGES]):
        pages = [_page(record, key) for record in records]
        rows = list(chain.from_iterable(pages))
        if any(rows) and all(isinstance(row, dict) for row in rows):
            rows = [{key: row} if row and key in named else row for row in rows]
            return rows, np.repeat(lines, list(map(len, pages)))
    return records, lines


def _page(record: dict, key: str) -> list[Any]:
    """A page's rows. Twitter's v2 keeps their authors and places apart: they become the fields `author` and `place`."""
    rows, included = record.get(key), record.get("includes")
    if not isinstance(included, dict):
        return rows if isinstance(rows, list) else [{}]
    rows = rows if isinstance(rows, list) else [rows or {}]
    for field, kind, path in (("author", "users", ["author_id"]), ("place", "places", ["geo", "place_id"])):
        if isinstance(items := included.get(kind), list):
            by_id = dict(zip(map(str, _values(items, ["id"])), items, strict=True))
            for row, own in zip(rows, _values(rows, path), strict=True):
                if own is not None:
                    row.setdefault(field, by_id.get(str(own)))
    return rows


def _fields(records: list[Any], wanted: Sequence[str], parent: tuple[str, ...] = ()) -> Fields:
    """Map each field's name to its keys. Nested objects are opened where a name like user.id asks for it."""
    fields, folded = {}, [fold(name) for name in wanted if "." in name]
    for key in dict.fromkeys(chain.from_iterable(records)):
        name = ".".join([*parent, key])
        fields[name] = (*parent, key)
        if any(own.startswith(fold(name) + ".") for own in folded):
            inner = [value for value in _values(records, [key]) if isinstance(value, dict)]
            fields |= _fields(inner, wanted, fields[name])
    return fields


def _values(values: list[Any], keys: Sequence[str]) -> list[Any]:
    for key in keys:
        values = [value.get(key) if isinstance(value, dict) else None for value in values]
    return values
