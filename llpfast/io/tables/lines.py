"""A text file as blocks of whole lines in UTF-8, however it was compressed and encoded."""

import bz2
import codecs
import gzip
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from llpfast.io.tables.request import Request

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCK_BYTES = 4 << 20
MAX_ROW_BYTES = 400_000_000
# A few accented letters cannot tell one single-byte code page from another, so only one is offered.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
ENCODING_SAMPLE = 16 << 20
OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    # Reddit's dumps need the largest window.
    ".zst": partial(zstd.open, options={zstd.DecompressionParameter.window_log_max: 31}),
}
DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)


def count_lines(data: bytes) -> int:
    lone_returns = data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))) + lone_returns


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
        end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        if end:
            block, held = b"".join([*held, memoryview(chunk)[:end]]), []
            yield _validated(block, line, request), line
            line += count_lines(block)
        held.append(chunk[end:])
        refuse_long_row(sum(map(len, held)), line, request)
    if any(held):
        yield _validated(b"".join([*held, b"\n"]), line, request), line


def _as_utf8(request: Request) -> Iterator[bytes]:
    stream = OPENERS.get(request.path.suffix.lower(), lambda file: file)(request.file)
    sample = stream.read(ENCODING_SAMPLE).removeprefix(codecs.BOM_UTF8)
    first = (sample[start : start + BLOCK_BYTES] for start in range(0, len(sample), BLOCK_BYTES))
    chunks = chain(first, iter(partial(stream.read, BLOCK_BYTES), b""))
    try:
        encoding = codecs.lookup(request.encoding or _encoding_of(sample, request)).name
        yield from chunks if encoding.startswith("utf-8") else map(str.encode, codecs.iterdecode(chunks, encoding))
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"Cannot decode {request.path} ({error}). Name its `encoding`, or save it as UTF-8."
        ) from error


def _encoding_of(sample: bytes, request: Request) -> str:
    import chardet

    found = chardet.detect(sample, max_bytes=ENCODING_SAMPLE, include_encodings=ENCODINGS)
    if found["encoding"] is None and not str(found["mime_type"]).startswith("text"):
        raise ValueError(
            f"{request.path} is not text, but {found['mime_type']}. If it is Parquet, a workbook or compressed, "
            "give its name the usual suffix; or else export it as CSV."
        )
    if found["encoding"] != "Windows-1252":
        return (found["encoding"] or "ascii").replace("ascii", "utf-8")
    kept = sample.decode(errors="ignore")
    if 2 * len(kept.encode()) > len(kept) + len(sample):
        return "utf-8"  # most of its accents are UTF-8, so it is damaged, and `_validated` will say where
    request.note(f"{request.path} is not UTF-8 and was read as Windows-1252. If that is wrong, name its `encoding`.")
    return "cp1252"


def _validated(block: bytes, line: int, request: Request) -> bytes:
    offsets = pa.py_buffer(np.array([0, len(block)], np.int64))
    try:
        pa.LargeStringArray.from_buffers(1, offsets, pa.py_buffer(block)).validate(full=True)
    except pa.ArrowInvalid:
        text = block.decode(errors="replace")
        where = f"{request.path}, line {line + count_lines(text.partition(chr(0xFFFD))[0].encode())}"
        if not request.encoding:
            raise ValueError(
                f"{where} is not UTF-8, unlike the lines before it. Pass `Reader(encoding='utf-8')` to replace the "
                "damaged characters, or name the file's true `encoding`, such as cp1252."
            ) from None
        request.note(f"{request.path}: bytes that are not UTF-8 were replaced.", where)
        return text.encode()
    return block
