"""Letting commands rename directories in an overlay.

Without privileges, the kernel refuses to rename a directory that has files in a lower layer. `mv` then
copies, but `git mv` and `os.rename` fail. So seccomp tells us of each rename before it happens, and we
lift such a directory into the upper layer. The rename itself is then the kernel's, as usual.
"""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from lanes.workspace.interception import Call, Interceptor

# Where each call has the descriptor and the text of its source.
_SOURCE_AT = {"rename": (None, 0), "renameat": (0, 1), "renameat2": (0, 1)}


def directory_lifter(root: Path) -> Interceptor:
    def prepare(call: Call) -> None:
        source = Path(os.path.normpath(call.path(*_SOURCE_AT[call.name])))
        if root in source.parents:
            _make_movable(call.pid, source)

    return Interceptor(_SOURCE_AT, prepare)


def _make_movable(pid: int, source: Path) -> None:
    """We are not confined and the command is still running, so each step is by descriptor, past no link."""
    with ExitStack() as opened:
        holder = os.open(f"/proc/{pid}/root", os.O_RDONLY | os.O_DIRECTORY)
        opened.callback(os.close, holder)
        for name in source.parent.parts[1:]:
            holder = opened.enter_context(_directory(name, holder))
        with _directory(source.name, holder):
            aside = f".pi-{secrets.token_hex(8)}"
        try:
            _move(holder, source.name, holder, aside)
        except OSError:
            _move_entries(holder, aside, holder, source.name)
            raise
        os.rename(aside, source.name, src_dir_fd=holder, dst_dir_fd=holder)


def _move(old_holder: int, old: str, new_holder: int, new: str) -> None:
    try:
        os.rename(old, new, src_dir_fd=old_holder, dst_dir_fd=new_holder)
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.ENOTEMPTY):
            raise
        with suppress(FileExistsError):
            os.mkdir(new, dir_fd=new_holder)
        _move_entries(old_holder, old, new_holder, new)


def _move_entries(old_holder: int, old: str, new_holder: int, new: str) -> None:
    with _directory(old, old_holder) as source, _directory(new, new_holder) as target:
        for name in os.listdir(source):
            _move(source, name, target, name)
        os.fchmod(target, os.fstat(source).st_mode)
    os.rmdir(old, dir_fd=old_holder)


@contextmanager
def _directory(name: str, holder: int) -> Iterator[int]:
    descriptor = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=holder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
