"""This module reads files on disk the way git sees them."""

import os
import stat
from pathlib import Path

from lanes.files.tree import File, parents

FILE_BYTES_MAX = 128 << 20


class TooLarge(Exception):
    """The file is over `FILE_BYTES_MAX`."""


def read_file(root: Path, path: str) -> File | None:
    """Read a regular file or a symlink. Return `None` for anything else, or if a parent directory is a symlink."""
    full_path = root / path
    try:
        status = full_path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if any((root / directory).is_symlink() for directory in parents(path)):
        return None
    if stat.S_ISLNK(status.st_mode):
        return File("link", os.fsencode(os.readlink(full_path)))
    if not stat.S_ISREG(status.st_mode):
        return None
    if status.st_size > FILE_BYTES_MAX:
        raise TooLarge(path)
    return File("exec" if status.st_mode & stat.S_IXUSR else "file", full_path.read_bytes())
