"""Folders that appear whole or not at all, and are reused only for the same inputs."""

import fcntl
import json
import os
import shutil
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

from llpfast.core.progress import logger
from llpfast.io.store.mapping import Mapped, map_file
from llpfast.io.tables.atomic import PathLike, atomic_output, sync_folder
from llpfast.io.tables.scratch import lock, remove_abandoned, removed_if_stopped, scratch_folder

T = TypeVar("T")
Manifest = dict[str, Any]

FORMAT_VERSION = 1
MAX_MANIFEST_BYTES = 64 << 20
_MANIFEST = "manifest"


def own_path(folder: PathLike, name: str) -> Path:
    """Only such paths are ever written or deleted. The underscore hides them from a reader of the folder."""
    return Path(folder).expanduser() / f"_llpfast_{name}"


def make_private(path: Path) -> None:
    """Create a folder that only its owner can read: it will hold people's posts, or what was learnt from them."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.mkdir(0o700, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise ValueError(
            f"Cannot work in {path.parent}: {error.strerror}. Give a folder that you can write."
        ) from error


def lock_file(path: Path) -> IO[bytes]:
    """Open the file whose lock stands for `path`."""
    locks = own_path(path.parent, "locks")
    make_private(locks)
    return (locks / path.name).open("ab")


def write_manifest(path: Path, manifest: Manifest) -> None:
    text = json.dumps(manifest | {"format_version": FORMAT_VERSION}).encode()
    with atomic_output(path / _MANIFEST) as partial:
        partial.write_bytes(b"%08x %s" % (zlib.crc32(text), text))


def read_manifest(path: Path) -> Manifest:
    with (path / _MANIFEST).open("rb") as file:
        checksum, _, text = file.read(MAX_MANIFEST_BYTES).partition(b" ")
    if checksum != b"%08x" % zlib.crc32(text):
        raise ValueError("its manifest fails its checksum")
    manifest = json.loads(text)
    if manifest["format_version"] != FORMAT_VERSION:
        raise ValueError(f"its format is version {manifest['format_version']}, not {FORMAT_VERSION}")
    return dict(manifest)


@contextmanager
def opened(path: Path, names: Sequence[str]) -> Iterator[tuple[Manifest, dict[str, Mapped]]]:
    """The manifest, and maps of those of `names` that it lists. Errors in the block are blamed on the folder."""
    if not path.is_dir():
        raise ValueError(f"{path.parent} holds no finished feature store. Make one with build_store.")
    try:
        manifest, contents = read_manifest(path), {}
        for name in manifest["checksums"].keys() & names:
            with (path / name).open("rb") as file:
                contents[name] = map_file(file)
            if zlib.crc32(contents[name]) != manifest["checksums"][name]:
                raise ValueError(f"the file {name} fails its checksum")
        yield manifest, contents
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # json, NumPy, SciPy and Arrow each fail in many ways
        raise ValueError(
            f"{path} is damaged or from another version of llpfast ({type(error).__name__}: {error!s:.200}). "
            "Build it again."
        ) from error


def reuse_or_build(
    path: Path, key: str, build: Callable[[Path, Manifest], None], read: Callable[[], T]
) -> tuple[T, bool]:
    """`read()` of the folder that `key` stands for, and whether it was there already.

    `build(draft, manifest)` fills a folder beside `path`, and adds to the manifest. What it last passed to
    `write_manifest` comes back to it, with its files, if it was interrupted; unless the disk has no locks.
    """

    def read_own() -> T:
        found = read()
        if not _manifest_for(path, key):
            raise ValueError(f"Another run replaced {path}, on a disk without locks. Give each run its own folder.")
        return found

    with lock_file(path) as file, ExitStack() as stack:
        try:
            locked = lock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            logger.warning("Waiting for another run, which is writing %s.", path)
            locked = lock(file)
        remove_abandoned(path.parent)
        beside = path.parent if locked else stack.enter_context(scratch_folder(path.parent))
        draft = beside / f"{path.name}_draft"
        if _manifest_for(path, key):
            with suppress(ValueError):
                found = read_own()
                _remove(draft)
                return found, True
        _fill(draft, key, build)
        _remove(path)
        draft.rename(path)
        sync_folder(path.parent)
        return read_own(), False


def _fill(draft: Path, key: str, build: Callable[[Path, Manifest], None]) -> None:
    manifest = _manifest_for(draft, key)
    if manifest is None:
        _remove(draft)
        make_private(draft)
        manifest = {"key": key}
    remove_abandoned(draft)
    if "checksums" in manifest:
        return
    try:
        with removed_if_stopped(draft, unless=draft / _MANIFEST):
            build(draft, manifest)
            files = [file for file in draft.iterdir() if file.name != _MANIFEST and file.name[0] != "."]
            write_manifest(draft, manifest | {"checksums": {file.name: _seal(file) for file in files}})
    finally:
        if not (draft / _MANIFEST).exists():  # nothing to resume from
            shutil.rmtree(draft, ignore_errors=True)


def _manifest_for(path: Path, key: str) -> Manifest | None:
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        manifest = read_manifest(path)
        return manifest if manifest["key"] == key else None
    return None


def _seal(path: Path) -> int:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
        return zlib.crc32(map_file(file))


def _remove(path: Path) -> None:
    if path.exists():
        # The manifest goes first, so that no kill leaves one that speaks for missing files.
        (path / _MANIFEST).unlink(missing_ok=True)
        shutil.rmtree(path)
