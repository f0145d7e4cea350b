"""This module lets commands rename directories in an overlay.

Without privileges, the kernel refuses to rename a directory that has files in a lower layer. `mv` then
copies, but `git mv` and `os.rename` fail. So seccomp tells us of each rename before it happens, and we
copy such a directory into the upper layer. The kernel then performs the rename as usual.
"""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from lanes.workspace.confinement.interception import Interceptor, SystemCall

# Each call gives its source as a directory descriptor and a path, at these argument indexes.
_SOURCE_ARGUMENTS = {"rename": (None, 0), "renameat": (0, 1), "renameat2": (0, 1)}


def rename_interceptor(root: Path) -> Interceptor:
    def prepare(call: SystemCall) -> None:
        source = Path(os.path.normpath(call.path(*_SOURCE_ARGUMENTS[call.name])))
        if root in source.parents:
            _copy_up(call.pid, source)

    return Interceptor(dict.fromkeys(_SOURCE_ARGUMENTS, prepare))


def _copy_up(pid: int, source: Path) -> None:
    """Copy `source` up. Pi is unconfined and the command still runs, so no step may follow a symlink."""
    with ExitStack() as opened:
        parent = os.open(f"/proc/{pid}/root", os.O_RDONLY | os.O_DIRECTORY)
        opened.callback(os.close, parent)
        for name in source.parent.parts[1:]:
            parent = opened.enter_context(_open_directory(name, parent))
        with _open_directory(source.name, parent):
            temporary = f".pi-{secrets.token_hex(8)}"
        try:
            _move(parent, source.name, parent, temporary)
        except OSError:
            _move_entries(parent, temporary, parent, source.name)
            raise
        os.rename(temporary, source.name, src_dir_fd=parent, dst_dir_fd=parent)


def _move(old_parent: int, old: str, new_parent: int, new: str) -> None:
    try:
        os.rename(old, new, src_dir_fd=old_parent, dst_dir_fd=new_parent)
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.ENOTEMPTY):
            raise
        with suppress(FileExistsError):
            os.mkdir(new, dir_fd=new_parent)
        _move_entries(old_parent, old, new_parent, new)


def _move_entries(old_parent: int, old: str, new_parent: int, new: str) -> None:
    with _open_directory(old, old_parent) as source, _open_directory(new, new_parent) as target:
        for name in os.listdir(source):
            _move(source, name, target, name)
        os.fchmod(target, os.fstat(source).st_mode)
    os.rmdir(old, dir_fd=old_parent)


@contextmanager
def _open_directory(name: str, parent: int) -> Iterator[int]:
    descriptor = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
