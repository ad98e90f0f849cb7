"""Private folders for unfinished files, which do not outlast their process for long, however it ends."""

import fcntl
import os
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

PREFIX = ".llpfast-partial-"
# Where the disk has no locks, only its age tells that a folder is abandoned.
ABANDONED_SECONDS = 24 * 3600
_LOCK = ".lock"

# What the signal handler removes, with the process that it belongs to: a forked child inherits the handler.
_unfinished: dict[Path, tuple[int, Path | None]] = {}


def lock(file: IO[bytes], mode: int = fcntl.LOCK_EX) -> bool:
    """Lock `file` until it is closed; False if its disk has no locks. With LOCK_NB, may raise BlockingIOError."""
    try:
        fcntl.flock(file, mode)
    except BlockingIOError:
        raise
    except OSError:
        return False
    return True


@contextmanager
def scratch_folder(parent: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a new hidden folder that only its owner can enter. Those that killed processes left are removed first."""
    remove_abandoned(Path(parent))
    while True:
        folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent)).absolute()
        with removed_if_stopped(folder):
            try:
                with _claim(folder) as claimed:
                    if claimed:
                        yield folder
                        return
            finally:
                shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _claim(folder: Path) -> Iterator[bool]:
    """Lock a new folder, and yield whether it is still there: until then another process takes it for abandoned."""
    try:
        file = (folder / _LOCK).open("ab")
    except FileNotFoundError:
        yield False
        return
    with file:
        lock(file)
        yield os.fstat(file.fileno()).st_nlink > 0


def remove_abandoned(parent: Path) -> None:
    """Remove this user's scratch folders whose process has ended."""
    for folder in parent.glob(f"{PREFIX}*"):
        with suppress(OSError):  # it is in use, or gone already
            if folder.lstat().st_uid != os.geteuid() or folder.is_symlink():
                continue
            with (folder / _LOCK).open("ab") as file:
                idle = time.time() - max(path.lstat().st_mtime for path in [folder, *folder.rglob("*")])
                if lock(file, fcntl.LOCK_EX | fcntl.LOCK_NB) or idle > ABANDONED_SECONDS:
                    shutil.rmtree(folder)


@contextmanager
def removed_if_stopped(path: Path, unless: Path | None = None) -> Iterator[None]:
    """Remove `path` if SIGTERM or SIGHUP ends the process within the block, unless the file `unless` exists by then.

    A program's own handlers are kept.
    """
    in_main = threading.current_thread() is threading.main_thread()  # no other may set handlers
    signals = [s for s in (signal.SIGTERM, signal.SIGHUP) if in_main and signal.getsignal(s) == signal.SIG_DFL]
    _unfinished[path] = os.getpid(), unless
    for number in signals:
        signal.signal(number, _stop)
    try:
        yield
    finally:
        for number in signals:
            if signal.getsignal(number) is _stop:
                signal.signal(number, signal.SIG_DFL)
        _unfinished.pop(path, None)


def _stop(number: int, frame: Any) -> None:
    for path, (owner, unless) in list(_unfinished.items()):
        if owner == os.getpid() and not (unless and unless.exists()):
            shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                path.unlink()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # the first process of a container is not ended by the default action
