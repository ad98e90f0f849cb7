"""Find the files that a path, folder or glob stands for, and open them as text."""

import glob
import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import chardet
import pyarrow as pa

from llpfast.io.tables.atomic import PathLike

Paths = PathLike | Sequence[PathLike]
Note = Callable[[str], None]

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab"], "delimited"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "workbook"),
}
# A few accented letters cannot tell one single-byte code page from another, so only one is offered.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
ENCODING_SAMPLE = 16 << 20


def table_suffix(path: Path) -> str:
    """The suffix that tells the format, looking past a compression suffix."""
    return (path.with_suffix("") if path.suffix.lower() in CODECS else path).suffix.lower()


def format_of(path: Path) -> str | None:
    return FORMATS.get(table_suffix(path))


def split_sheet(name: PathLike) -> tuple[Path, str | None]:
    """Part 'votes.xlsx#2020' into the workbook and its sheet."""
    book, _, sheet = os.fspath(name).rpartition("#")
    if book and format_of(Path(book)) == "workbook" and not os.path.exists(name):
        return Path(book), sheet
    return Path(name), None


def as_list(paths: Paths) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def find_files(paths: Paths, note: Note = lambda text: None) -> list[Path]:
    """List the files behind paths, folders and globs: each once, in a repeatable order."""
    found: dict[Path, Path] = {}
    for name in as_list(paths):
        path = split_sheet(name)[0].expanduser()
        matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))
        if not matches:
            raise ValueError(f"There is no file, folder or match for {name}.")
        for match in matches:
            if not (match.is_dir() or match.is_file()):
                raise ValueError(f"{match} is a pipe or a device. Save its content to a file first.")
            for file in _tables_in(match, note) if match.is_dir() else [match]:
                found.setdefault(file.resolve(), file)
    return list(found.values())


def _tables_in(folder: Path, note: Note) -> list[Path]:
    # Hidden files, Spark's markers and Excel's lock files hold no rows.
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file() and not any(part[0] in "._~" for part in file.relative_to(folder).parts)
    ]
    tables = [file for file in files if format_of(file)]
    if not tables:
        raise ValueError(
            f"The folder {folder} has no {', '.join(FORMATS)} file. Name other files with a glob, "
            f"such as '{folder}/*.txt'."
        )
    if others := [file.name for file in files if not format_of(file)]:
        note(f"{folder}: passed over {len(others):,} files that are not named as tables, such as {others[0]}.")
    return tables


def _open_bytes(path: Path) -> pa.NativeFile:
    return pa.input_stream(path.open("rb"), compression=CODECS.get(path.suffix.lower()))


@contextmanager
def open_text(path: Path, encoding: str | None, note: Note) -> Iterator[io.TextIOWrapper]:
    """Stream a file as text, with its line ends untouched."""
    if encoding is None:
        with _open_bytes(path) as stream:
            sample = stream.read(ENCODING_SAMPLE)
        encoding = chardet.detect(sample, max_bytes=ENCODING_SAMPLE, include_encodings=ENCODINGS)["encoding"]
        if encoding == "Windows-1252":
            note(f"{path} is not UTF-8 and was read as Windows-1252. If that is wrong, name its `encoding`.")
    try:
        codec = "utf-8-sig" if encoding in (None, "ascii", "utf-8") else encoding
        with _open_bytes(path) as stream:
            yield io.TextIOWrapper(stream, codec, newline="")
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"Cannot decode {path} ({error}). Name its `encoding`, or save it as UTF-8.") from error
