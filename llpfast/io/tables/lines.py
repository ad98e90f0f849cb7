"""A text file as blocks of whole lines in UTF-8, however it was compressed and encoded."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain

import chardet
import numpy as np
import pyarrow as pa
from xopen import xopen

from llpfast.io.tables.request import Request

BLOCK_BYTES = 4 << 20
MAX_ROW_BYTES = 400_000_000
# A few accented letters cannot tell one single-byte code page from another, so only one is offered.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
ENCODING_SAMPLE = 16 << 20
# The sample ends with the first line that is not ASCII: one cut character further on would rule out UTF-8.
TELLING = re.compile(rb"[\x01-\x7f]*+.[^\r\n]*+[\r\n]?|", re.DOTALL)
JSON_START = re.compile(rb'\s*(\[\s*)?[\[{]\s*"')


def line_ends(data: bytes) -> np.ndarray:
    """The position of each line's last byte."""
    return np.flatnonzero(_ends_line(data))


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(_ends_line(data)))


def _ends_line(data: bytes) -> np.ndarray:
    text = np.frombuffer(data, np.uint8)
    ends = text == ord("\n")
    if b"\r" in data:
        ends |= (text == ord("\r")) & ~np.r_[ends[1:], False]
    return ends


def refuse_long_row(n_bytes: int, line: int, request: Request) -> None:
    if n_bytes > MAX_ROW_BYTES:
        raise ValueError(
            f"{request.path}, line {line}: a row is longer than the limit of {MAX_ROW_BYTES:,} bytes. "
            "Split it, or close its quote if that was left open."
        )


def blocks_of_lines(request: Request) -> Iterator[tuple[bytes, int]]:
    """Yield each block, which ends with a line end, and the number of its first line."""
    held, line = [b""], 1
    for chunk in _as_utf8(request):
        # A return at the very end may be half of a line end.
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r", 0, -1)) + 1
        if end:
            block, held = b"".join([*held, memoryview(chunk)[:end]]), []
            yield _validated(block, line, request), line
            line += count_lines(block)
        held.append(chunk[end:])
        refuse_long_row(sum(map(len, held)), line, request)
    if any(held):
        yield _validated(b"".join([*held, b"\n"]), line, request), line


def _as_utf8(request: Request) -> Iterator[bytes]:
    try:
        stream = xopen(request.file, "rb", threads=0)
        start = stream.read(ENCODING_SAMPLE).removeprefix(codecs.BOM_UTF8)
        first = (start[at : at + BLOCK_BYTES] for at in range(0, len(start), BLOCK_BYTES))
        chunks = chain(first, iter(partial(stream.read, BLOCK_BYTES), b""))
        encoding = codecs.lookup(request.encoding or _encoding_of(start, request)).name
        yield from chunks if encoding.startswith("utf-8") else map(str.encode, codecs.iterdecode(chunks, encoding))
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"Cannot decode {request.path} ({error}). Name its `encoding`, or save it as UTF-8."
        ) from error
    except Exception as error:  # each decompressor has errors of its own
        raise ValueError(f"Cannot read {request.path}: {error}") from error


def _encoding_of(start: bytes, request: Request) -> str:
    sample = next(TELLING.finditer(start))[0]
    found = chardet.detect(sample, max_bytes=ENCODING_SAMPLE, include_encodings=ENCODINGS, no_match_encoding="utf-8")
    if found["encoding"] is None and found["mime_type"] != "application/octet-stream":
        raise ValueError(
            f"it is not text, but {found['mime_type']}. If it is Parquet, a workbook or a zip archive, "
            "give its name the usual suffix; or else export it as CSV."
        )
    if found["encoding"] == "Windows-1252":
        request.note(
            f"{request.path} is not UTF-8 and was read as Windows-1252. If that is wrong, name its `encoding`."
        )
    return found["encoding"] or "utf-8"


def _validated(block: bytes, line: int, request: Request) -> bytes:
    offsets = pa.py_buffer(np.array([0, len(block)], np.int64))
    try:
        pa.LargeStringArray.from_buffers(1, offsets, pa.py_buffer(block)).validate(full=True)
    except pa.ArrowInvalid:
        text = block.decode(errors="replace")
        where = f"{request.path}, line {line + count_lines(text.partition(chr(0xFFFD))[0].encode())}"
        if not request.encoding:
            raise ValueError(
                f"{where} is not UTF-8. Pass `Reader(encoding='utf-8')` to replace the damaged characters, or name "
                "the file's true `encoding`, such as cp1252."
            ) from None
        request.note(f"{request.path}: bytes that are not UTF-8 were replaced.", where)
        return text.encode()
    return block
