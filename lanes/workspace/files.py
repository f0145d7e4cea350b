"""Creating, copying and removing files where a command may have left links, or taken permissions away."""

import ctypes
import fcntl
import os
import shutil
import stat
import sys
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import NamedTuple

from trio.from_thread import check_cancelled

from lanes.files.tree import File

_FICLONE = 0x40049409
_LIBC = ctypes.CDLL(None)


class Stamp(NamedTuple):
    """Changes when the file does. A program can set `modified_ns` back, but not `changed_ns`."""

    changed_ns: int
    modified_ns: int
    size: int
    inode: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino)


def file_clock_ns(directory: Path) -> int:
    """The file system's time, which moves in ticks. A stamp from the current tick proves nothing yet."""
    os.utime(directory)
    return directory.stat().st_ctime_ns


def create(place: str | Path, file: File) -> None:
    if file.mode == "link":
        os.symlink(file.content, place)
        return
    mode = 0o777 if file.mode == "exec" else 0o666
    with open(os.open(place, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as stream:
        stream.write(file.content)


def copy(source: str, place: str, status: os.stat_result) -> None:
    """A file or a link, with its mode and time. The blocks are shared where the file system can do that."""
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), place)
    else:
        _copy_content(source, place)
        os.chmod(place, status.st_mode & 0o777)
    os.utime(place, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


def ensure_directory(place: Path) -> None:
    """A real one that we may use, in place of anything else."""
    if place.is_symlink() or not place.is_dir():
        remove(place)
        place.mkdir()
    elif ~(mode := place.stat().st_mode) & stat.S_IRWXU:
        place.chmod(mode | stat.S_IRWXU)


def entries(root: Path, directory: str) -> Iterator[tuple[str, os.stat_result]]:
    """The paths directly in `directory`. Directories among them become accessible, if they were not."""
    check_cancelled()
    prefix = f"{directory}/" if directory else ""
    for entry in list(os.scandir(f"{root}/{directory}")):
        status = entry.stat(follow_symlinks=False)
        if stat.S_ISDIR(status.st_mode) and ~status.st_mode & stat.S_IRWXU:
            os.chmod(entry, status.st_mode | stat.S_IRWXU)
        yield prefix + entry.name, status


def prune(root: Path, directories: Container[str], keeps: Callable[[str, Stamp], bool]) -> dict[str, Stamp]:
    """Remove all but `directories` and the files that `keeps` wants, and return those files."""
    ensure_directory(root)
    kept, pending = {}, [""]
    while pending:
        for path, status in entries(root, pending.pop()):
            if stat.S_ISDIR(status.st_mode) and path in directories:
                pending.append(path)
            elif keeps(path, stamp := Stamp.of(status)):
                kept[path] = stamp
            else:
                remove(root / path)
    return kept


def remove(path: Path) -> None:
    """Whatever is at `path`, if anything, whatever its permissions. Follows no link."""
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return
    if not stat.S_ISDIR(mode):
        path.unlink()
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        # Only directories are opened up: a file may be a hard link to one of the user's.
        path.chmod(0o700)
        for holder, directories, _ in os.walk(path):
            for directory in (Path(holder, name) for name in directories):
                if not directory.is_symlink():
                    directory.chmod(0o700)
        shutil.rmtree(path)


def _copy_content(source: str, place: str) -> None:
    if sys.platform != "linux":
        clone = getattr(_LIBC, "clonefile", None)
        if not clone or clone(os.fsencode(source), os.fsencode(place), 0):
            shutil.copyfile(source, place)
        return
    with open(source, "rb", buffering=0) as original, open(place, "xb", buffering=0) as duplicate:
        try:
            fcntl.ioctl(duplicate, _FICLONE, original.fileno())
        except OSError:
            while os.sendfile(duplicate.fileno(), original.fileno(), None, 1 << 30):
                pass
