"""Making writes survive a power cut."""

import fcntl
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from oplog.errors import StorageError

SYNCED_SINGLY_MAX = 64


def sync_file(descriptor: int) -> None:
    # On macOS, fsync stops at the drive's cache.
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        fcntl.fcntl(descriptor, full_sync)
    else:
        getattr(os, "fdatasync", os.fsync)(descriptor)


def sync_path(path: Path) -> None:
    """Sync a file or a directory. Syncing a directory makes the names in it durable."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        (sync_file if hasattr(fcntl, "F_FULLFSYNC") else os.fsync)(descriptor)
    finally:
        os.close(descriptor)


def sync_files(paths: Collection[Path]) -> None:
    """Sync paths that share a file system. With many paths, syncing the whole file system is far quicker."""
    if len(paths) > SYNCED_SINGLY_MAX and sys.platform == "linux":
        import ctypes  # Importing it here saves every view about 3 ms.

        descriptor = os.open(next(iter(paths)), os.O_RDONLY)
        try:
            if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        finally:
            os.close(descriptor)
        return
    for path in paths:
        sync_path(path)


def make_private_directory(path: Path) -> None:
    if not path.is_dir():
        make_private_directory(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        sync_path(path.parent)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = "Free some space or fix the permissions. Nothing that was logged is lost."
        raise StorageError(f"Cannot write to {path}: {error.strerror}.", hint=hint) from error
