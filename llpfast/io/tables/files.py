"""Find the files that a path, folder or glob stands for."""

import glob
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from llpfast.io.tables.atomic import PathLike

Paths = PathLike | Sequence[PathLike]
Note = Callable[..., None]

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".xz": "xz"}
FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab"], "delimited"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json", ".geojson", ".js"], "json"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "workbook"),
    ".zip": "zip",
}
FOREIGN = {
    **dict.fromkeys([".tar", ".tgz", ".7z", ".rar"], "an archive. Unpack it"),
    **dict.fromkeys([".dta", ".sav", ".sas7bdat", ".xpt"], "a Stata, SPSS or SAS file. Export it"),
    **dict.fromkeys([".rds", ".rda", ".rdata"], "an R file. Export it"),
    **dict.fromkeys([".db", ".sqlite", ".duckdb", ".dbf", ".shp"], "a database. Export its table"),
    **dict.fromkeys([".feather", ".arrow", ".orc", ".avro"], "an Arrow, ORC or Avro file. Export it"),
    **dict.fromkeys([".html", ".htm", ".xml", ".pdf"], "an HTML, XML or PDF document. Export its table"),
}
# Folders whose log says which of their files still count.
LAKES = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
UNFINISHED = (".", "~$", "_temporary", "__MACOSX")
BOOKKEEPING = ("_llpfast_", "_SUCCESS", ".DS_Store")


def table_suffix(path: Path) -> str:
    """The suffix that tells the format, looking past a compression suffix."""
    return (path.with_suffix("") if path.suffix.lower() in CODECS else path).suffix.lower()


def format_of(path: Path) -> str | None:
    """None if the name does not tell. Dumps such as Reddit's RC_2020-01.zst have only a compression suffix."""
    is_dump = path.suffix.lower() in CODECS and not table_suffix(path)
    return "text" if is_dump else FORMATS.get(table_suffix(path))


def split_part(name: PathLike) -> tuple[Path, str | None]:
    """Split 'votes.xlsx#2020' into the workbook and its sheet, or 'a.zip#b.csv' into the archive and its file."""
    whole, _, part = os.fspath(name).rpartition("#")
    if whole and format_of(Path(whole)) in ("workbook", "zip") and not os.path.exists(name):
        return Path(whole).expanduser(), part
    return Path(name).expanduser(), None


def as_list(paths: Paths) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def is_hidden(path: Path) -> bool:
    return any(part.startswith(UNFINISHED) for part in path.parts)


def find_files(paths: Paths, note: Note = lambda *_: None) -> list[Path]:
    """List the files behind paths, folders and globs: each once, in a repeatable order."""
    found: dict[Path, Path] = {}
    for name in as_list(paths):
        path = split_part(name)[0]
        matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))
        if not matches:
            raise ValueError(f"There is no file, folder or match for {name}.")
        for match in matches:
            if not (match.is_dir() or match.is_file()):
                raise ValueError(f"{match} is a pipe or a device. Save its content to a file first.")
            for file in _tables_in(match, note) if match.is_dir() else [match]:
                found.setdefault(file.resolve(), file)
    for folder in {folder for file in found if format_of(file) == "parquet" for folder in file.parents}:
        for log, lake in LAKES.items():
            if any(folder.glob(log)):
                raise ValueError(
                    f"{folder} is a {lake} table, whose files also hold deleted and outdated rows. "
                    "Export its current rows to Parquet in another folder."
                )
    return list(found.values())


def _tables_in(folder: Path, note: Note) -> list[Path]:
    files = list(_walk(folder, set()))
    tables = [file for file in files if format_of(file) and not is_hidden(file.relative_to(folder))]
    if not tables:
        raise ValueError(
            f"The folder {folder} has no {', '.join(FORMATS)} file. Name other files with a glob, "
            f"such as '{folder}/*.txt'."
        )
    if others := sorted(set(files) - set(tables)):
        note(f"{folder}: files passed over as hidden or not named as tables: {len(others):,}.", others[0].name)
    return tables


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Every file under a folder, through links, which may form a loop."""
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith(BOOKKEEPING):
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from _walk(path, seen)
