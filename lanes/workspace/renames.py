"""Letting commands rename directories in an overlay.

Without privileges, the kernel refuses to rename a directory that has files in a lower layer. `mv` then
copies, but `git mv` and `os.rename` fail. So seccomp tells us of each rename before it happens, and we
lift such a directory into the upper layer. The rename itself is then the kernel's, as usual.
"""

import ctypes
import errno
import fcntl
import os
import secrets
import select
import struct
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from lanes.workspace.seccomp import NATIVE, NO_KEYRINGS, NOTIFY, Rule, assemble

_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 38, 1, 1 << 3, 1 << 5
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTICE, _ANSWER = struct.Struct("=QIIiIQ6Q"), struct.Struct("=QqiI")
_AT_FDCWD, _PATH_BYTES_MAX = -100, 4096


class _Filter(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("program", ctypes.c_char_p))


def with_renames(run: Callable[[], int], root: Path) -> int:
    """Call `run`, and help the processes that it starts with their renames under `root`."""
    ended, ending = os.pipe()
    # A filter is for life, and children inherit it: hence a thread that does nothing else.
    with ThreadPoolExecutor(1) as thread, ExitStack() as descriptors:
        descriptors.callback(os.close, ended)
        descriptors.callback(os.close, ending)
        listener = thread.submit(_listen).result()
        descriptors.callback(os.close, listener)
        status = thread.submit(run)
        woken = thread.submit(os.write, ending, b"\0")
        events = select.poll()
        events.register(listener, select.POLLIN)
        events.register(ended, select.POLLIN)
        while ended not in dict(events.poll()):
            _answer(listener, root)
        woken.result()
        return status.result()


def _listen() -> int:
    assert NATIVE
    program = assemble([*NO_KEYRINGS, *(Rule(call, NOTIFY) for call in ("rename", "renameat", "renameat2"))])
    libc, description = ctypes.CDLL(None, use_errno=True), _Filter(len(program) // 8, program)
    libc.prctl(*map(ctypes.c_long, (_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
    # Kernels before 5.19 lack the flag that keeps a signal from interrupting a rename while we work.
    for flags in (_NEW_LISTENER | _WAIT_KILLABLE, _NEW_LISTENER):
        words = map(ctypes.c_long, (NATIVE.calls["seccomp"], _SET_MODE_FILTER, flags))
        if (listener := int(libc.syscall(*words, ctypes.byref(description)))) >= 0:
            return listener
    raise OSError(ctypes.get_errno(), f"seccomp: {os.strerror(ctypes.get_errno())}")


def _answer(listener: int, root: Path) -> None:
    assert NATIVE
    notice = bytearray(_NOTICE.size)
    # The caller may die at any point. If we cannot help, the rename fails as it would have.
    with suppress(OSError):
        fcntl.ioctl(listener, _RECEIVE, notice)
        ticket, pid, _, call, _, _, first, second, *_ = _NOTICE.unpack(notice)
        relative_to, address = (_AT_FDCWD, first) if call == NATIVE.calls.get("rename") else (first, second)
        with suppress(OSError, OverflowError, RecursionError):
            source = _source(pid, ctypes.c_int(relative_to).value, address)
            if root in source.parents:
                _make_movable(pid, source)
        fcntl.ioctl(listener, _SEND, _ANSWER.pack(ticket, 0, 0, _CONTINUE))


def _source(pid: int, relative_to: int, address: int) -> Path:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        path = os.fsdecode(os.pread(memory.fileno(), _PATH_BYTES_MAX, address).partition(b"\0")[0])
    start = os.readlink(f"/proc/{pid}/cwd" if relative_to == _AT_FDCWD else f"/proc/{pid}/fd/{relative_to}")
    return Path(os.path.normpath(os.path.join(start, path)))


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
