"""Renames that never overwrite a file, so that a save at the last moment is not lost."""

import ctypes
import errno
import os
import sys
from pathlib import Path

SPARE_SUFFIX = "-old"

_AT_FDCWD = -100
# These are the flags of macOS's renamex_np(2), and of Linux's renameat2(2).
_NO_REPLACE, _EXCHANGE = (4, 2) if sys.platform == "darwin" else (1, 2)
_LIBC = ctypes.CDLL(None, use_errno=True)


def exchange(draft: Path, place: Path) -> None:
    """Swap two files. Afterwards `draft` is whatever `place` was at that instant."""
    if not _rename(draft, place, _EXCHANGE):
        spare = place.rename(f"{draft}{SPARE_SUFFIX}")
        draft.rename(place)
        spare.rename(draft)


def rename_to_new(source: Path, target: Path) -> None:
    """Rename a file, or raise `FileExistsError` if the target exists."""
    if not _rename(source, target, _NO_REPLACE):
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target))
        source.rename(target)


def _rename(source: Path, target: Path, flags: int) -> bool:
    """Return false if the system cannot do it in one step, as NFS and Windows drives cannot."""
    old, new = os.fsencode(source), os.fsencode(target)
    if hasattr(_LIBC, "renameat2"):
        failed = _LIBC.renameat2(_AT_FDCWD, old, _AT_FDCWD, new, flags)
    elif hasattr(_LIBC, "renamex_np"):
        failed = _LIBC.renamex_np(old, new, flags)
    else:
        return False
    if failed and (number := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
        raise OSError(number, os.strerror(number), str(target))
    return not failed
