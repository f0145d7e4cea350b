"""These functions handle files safely where a command may have left symlinks or removed permissions."""

import ctypes
import fcntl
import os
import shutil
import stat
import sys
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from trio.from_thread import check_cancelled

from lanes.files import File

_FICLONE = 0x40049409
_LIBC = ctypes.CDLL(None)


class FileStamp(NamedTuple):
    """A stamp changes whenever its file does. A program can set `modified_ns` back, but not `changed_ns`."""

    changed_ns: int
    modified_ns: int
    size: int
    inode: int

    @classmethod
    def of(cls, status: os.stat_result) -> "FileStamp":
        return cls(status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino)


def file_clock_ns(directory: Path) -> int:
    """Return the file system's time, which advances in ticks. Edits within one tick can share a stamp."""
    os.utime(directory)
    return directory.stat().st_ctime_ns


def create(path: str | Path, file: File) -> None:
    if file.mode == "link":
        os.symlink(file.content, path)
        return
    mode = 0o777 if file.mode == "exec" else 0o666
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as stream:
        stream.write(file.content)


def copy(source: str, path: str, status: os.stat_result) -> None:
    """Copy a file or symlink with its mode and times, sharing its blocks if the file system can."""
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), path)
    else:
        _copy_content(source, path)
        os.chmod(path, status.st_mode & 0o777)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


def ensure_directory(path: Path) -> None:
    """Make `path` a real directory that we can read and write, replacing anything else that is there."""
    if path.is_symlink() or not path.is_dir():
        remove(path)
        path.mkdir()
    elif ~(mode := path.stat().st_mode) & stat.S_IRWXU:
        path.chmod(mode | stat.S_IRWXU)


def reset_directory(path: Path, model: Path) -> None:
    """Give a directory the mode, group and extended attributes of `model`, and the present time."""
    status = model.stat()
    if sys.platform == "linux":
        with suppress(OSError):
            for name in set(os.listxattr(path)).difference(os.listxattr(model)):
                os.removexattr(path, name)
    if path.stat().st_gid != status.st_gid:
        os.chown(path, -1, status.st_gid)
    path.chmod(stat.S_IMODE(status.st_mode))
    os.utime(path)


def is_file(status: os.stat_result) -> bool:
    """Say whether git could store this: it must be a regular file or a symlink."""
    return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)


def has_no_symlinks(path: Path) -> bool:
    return os.path.realpath(path) == str(path)


def list_dir(root: Path, directory: str) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the paths directly in `directory`, and restore our access to any directories among them."""
    check_cancelled()
    prefix = f"{directory}/" if directory else ""
    for entry in list(os.scandir(f"{root}/{directory}")):
        status = entry.stat(follow_symlinks=False)
        if stat.S_ISDIR(status.st_mode) and ~status.st_mode & stat.S_IRWXU:
            os.chmod(entry, status.st_mode | stat.S_IRWXU)
        yield prefix + entry.name, status


def prune(
    root: Path, directories: Container[str], should_keep: Callable[[str, FileStamp], bool]
) -> dict[str, FileStamp]:
    """Remove everything but `directories` and the files that `should_keep` accepts. Return those files."""
    ensure_directory(root)
    kept, pending = {}, [""]
    while pending:
        for path, status in list_dir(root, pending.pop()):
            if stat.S_ISDIR(status.st_mode) and path in directories:
                pending.append(path)
            elif should_keep(path, stamp := FileStamp.of(status)):
                kept[path] = stamp
            else:
                remove(root / path)
    return kept


def remove(path: Path) -> None:
    """Remove whatever is at `path`, regardless of its permissions and without following symlinks."""
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return
    if not stat.S_ISDIR(mode):
        path.unlink()
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        # Only directories get new permissions, because a file may be a hard link to one of the user's.
        path.chmod(0o700)
        for parent, directories, _ in os.walk(path):
            for directory in (Path(parent, name) for name in directories):
                if not directory.is_symlink():
                    directory.chmod(0o700)
        shutil.rmtree(path)


def _copy_content(source: str, path: str) -> None:
    if sys.platform != "linux":
        clone = getattr(_LIBC, "clonefile", None)
        if not clone or clone(os.fsencode(source), os.fsencode(path), 0):
            shutil.copyfile(source, path)
        return
    with open(source, "rb", buffering=0) as original, open(path, "xb", buffering=0) as duplicate:
        try:
            fcntl.ioctl(duplicate, _FICLONE, original.fileno())
        except OSError:
            while os.sendfile(duplicate.fileno(), original.fileno(), None, 1 << 30):
                pass
