"""Who may read an output: nobody who could not read its inputs, or the file that it replaces."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

OWNER, GROUP, OTHERS = 0o700, 0o070, 0o007


def create_like(path: Path, target: Path, inputs: Iterable[Path]) -> None:
    """Create the empty file `path`, which will replace `target`.

    It is made with a mode that is safe in any group, so a disk that refuses chown or chmod costs only readers.
    """
    sources = [*inputs, target] if target.exists() else list(inputs)
    path.touch(exist_ok=False)  # shows what the umask and the folder give a new file
    wanted = (target if target.exists() else path).stat()
    mode = wanted.st_mode & 0o777
    path.unlink()
    path.touch(mode & _allowed(sources, target.parent, None) | 0o600, exist_ok=False)
    for owner in (-1, wanted.st_uid):  # only root can give a file away
        with suppress(OSError):
            os.chown(path, owner, wanted.st_gid)
    with suppress(OSError):
        path.chmod(mode & _allowed(sources, target.parent, path.stat().st_gid) | 0o600)


def _allowed(sources: Iterable[Path], folder: Path, group: int | None) -> int:
    """The mask for a file of `group` in `folder`. A source is guarded by its folders too, except those it shares."""
    shared, mask = {folder, *folder.parents}, OWNER | GROUP | OTHERS
    for source in sources:
        mask &= _admitted(source, stat.S_IROTH, group)
        for parent in set(source.parents) - shared:
            mask &= _admitted(parent, stat.S_IXOTH, group)
    return mask


def _admitted(path: Path, bit: int, group: int | None) -> int:
    try:
        status = path.stat()
    except OSError:
        return OWNER
    in_group, outside = status.st_mode & bit << 3, status.st_mode & bit
    if in_group and outside:
        return OWNER | GROUP | OTHERS
    return OWNER | GROUP if in_group and status.st_gid == group and not _has_acl(path) else OWNER


def _has_acl(path: Path) -> bool:
    """With an access control list, the group's bits are only a limit on its entries."""
    with suppress(OSError, AttributeError):  # the disk, or the system, has no such attributes
        return "system.posix_acl_access" in os.listxattr(path)
    return False
