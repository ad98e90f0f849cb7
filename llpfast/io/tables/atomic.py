"""Outputs that appear whole or not at all, and never replace an input."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from llpfast.io.tables.permissions import create_like
from llpfast.io.tables.scratch import scratch_folder

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """Make sure that a file can be written at `path`, before any long work starts.

    Parameters
    ----------
    path : path-like
    inputs : iterable of path-like
        Files that `path` must not replace, under any of their names. Other outputs may be listed too.

    Returns
    -------
    Path
        The real path: symbolic links are followed, as `open` follows them.

    Raises
    ------
    ValueError
        If `path` is an input, is no regular file, or cannot be written.
    """
    target = Path(os.path.realpath(path))
    try:
        for source in inputs:
            if _same_file(target, Path(os.path.realpath(source))):
                raise ValueError(f"Writing {path} would overwrite {source}. Choose another output name.")
        if not target.parent.is_dir():
            raise ValueError(f"Cannot write {path}: the folder {target.parent} does not exist. Create it first.")
        # Not `target`: the link behind /dev/stdout may lead to a pipe that has no path.
        if Path(path).exists() and not Path(path).is_file():
            raise ValueError(f"Cannot write {path}: it is a folder or a device. Give the name of a file.")
        if target.exists() and not os.access(target, os.W_OK):
            raise ValueError(f"Cannot write {path}: it is read-only. Choose another output name.")
        with suppress(FileNotFoundError):
            target.stat()  # from Python 3.14, exists() hides a name that is too long
        with scratch_folder(target.parent):
            pass
    except OSError as error:
        raise ValueError(f"Cannot write {path}: {error.strerror}. Choose another output path.") from error
    return target


def _same_file(a: Path, b: Path) -> bool:
    return a == b or (a.exists() and b.exists() and a.samefile(b))


@contextmanager
def atomic_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block ends without an error.

    It has the same suffix, and lies in a private folder beside `path`. A new file gets the usual permissions, and a
    replaced one keeps its own and its group; but only those who can read all `inputs` can read it.
    """
    target = check_output(path)
    with scratch_folder(target.parent) as folder:
        partial = folder / f"partial{target.suffix}"
        create_like(partial, target, [Path(os.path.realpath(source)) for source in inputs])
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    sync_folder(target.parent)


def sync_folder(folder: Path) -> None:
    """Make a rename in `folder` survive a power cut, where the disk allows."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
