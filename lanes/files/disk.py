"""Files on disk, read as git sees them."""

import os
import stat
from pathlib import Path

from lanes.files.tree import File, parents

FILE_BYTES_MAX = 128 << 20


class TooLarge(Exception):
    """The file is over `FILE_BYTES_MAX`."""


def read_file(root: Path, path: str) -> File | None:
    """`None` unless `path` is a file or a link, reached without following any link."""
    place = root / path
    try:
        status = place.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if any((root / directory).is_symlink() for directory in parents(path)):
        return None
    if stat.S_ISLNK(status.st_mode):
        return File("link", os.fsencode(os.readlink(place)))
    if not stat.S_ISREG(status.st_mode):
        return None
    if status.st_size > FILE_BYTES_MAX:
        raise TooLarge(path)
    return File("exec" if status.st_mode & stat.S_IXUSR else "file", place.read_bytes())
