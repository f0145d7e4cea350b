"""Seccomp notifications let pi see a command's system calls before they happen.

The command's other threads keep running and could change a call's arguments after pi has read them.
Interception therefore does not stop a hostile command.
"""

import ctypes
import fcntl
import os
import re
import select
import struct
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache
from typing import NamedTuple

from lanes.workspace.confinement.seccomp import ARCHITECTURE, DENY_KEYRINGS, NOTIFY, SeccompRule, assemble

_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 38, 1, 1 << 3, 1 << 5
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTIFICATION, _RESPONSE = struct.Struct("=QIIiIQ6Q"), struct.Struct("=QqiI")
_AT_FDCWD, _PATH_BYTES_MAX = -100, 4096
_NAMES = {number: name for name, number in ARCHITECTURE.calls.items()} if ARCHITECTURE else {}
OWN_DESCRIPTOR = re.compile(r"^(?:/proc/self|/proc/thread-self|/dev)(?=/fd/)")


class SystemCall(NamedTuple):
    pid: int
    name: str
    arguments: list[int]

    def read(self, index: int, size: int) -> bytes:
        """Read the memory that the argument at this index points to."""
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, self.arguments[index])

    def path(self, descriptor_index: int | None, path_index: int | None) -> str:
        """Return the absolute path given by the descriptor argument and path argument at these indexes."""
        text = ""
        if path_index is not None and self.arguments[path_index]:
            text = os.fsdecode(self.read(path_index, _PATH_BYTES_MAX).partition(b"\0")[0])
        descriptor = _AT_FDCWD
        if descriptor_index is not None:
            descriptor = ctypes.c_int(self.arguments[descriptor_index]).value
        start = os.readlink(f"/proc/{self.pid}/" + ("cwd" if descriptor == _AT_FDCWD else f"fd/{descriptor}"))
        return os.path.join(start, text) if text else start


Handler = Callable[[SystemCall], int | None]


class Interceptor(NamedTuple):
    handlers: Mapping[str, Handler]
    """A call's handler returns an errno to fail it. After `None` or an `OSError`, the call goes ahead."""
    exempt: tuple[SeccompRule, ...] = ()
    """These rules let calls through at full speed, without asking a handler."""

    def __or__(self, other: "Interceptor") -> "Interceptor":
        return Interceptor({**self.handlers, **other.handlers}, (*self.exempt, *other.exempt))

    def run_intercepted(self, run: Callable[[], int]) -> int:
        """Call `run`, and intercept the processes that it starts."""
        done_reader, done_writer = os.pipe()
        # A thread cannot remove its filter, and its children inherit it, so `run` gets a thread of its own.
        with ThreadPoolExecutor(1) as thread, ExitStack() as descriptors:
            descriptors.callback(os.close, done_reader)
            descriptors.callback(os.close, done_writer)
            listener = thread.submit(self._install_filter).result()
            descriptors.callback(os.close, listener)
            status = thread.submit(run)
            signalled = thread.submit(os.write, done_writer, b"\0")
            events = select.poll()
            events.register(listener, select.POLLIN)
            events.register(done_reader, select.POLLIN)
            while done_reader not in dict(events.poll()):
                self._respond(listener)
            signalled.result()
            return status.result()

    def _install_filter(self) -> int:
        assert ARCHITECTURE
        program = assemble(
            [*DENY_KEYRINGS, *self.exempt, *(SeccompRule(call, NOTIFY) for call in self.handlers)]
        )
        libc, description = ctypes.CDLL(None, use_errno=True), _FilterProgram(len(program) // 8, program)
        libc.prctl(*map(ctypes.c_long, (_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
        # Kernels before 5.19 lack the flag that keeps a signal from interrupting a call while we work.
        for flags in (_NEW_LISTENER | _WAIT_KILLABLE, _NEW_LISTENER):
            arguments = map(ctypes.c_long, (ARCHITECTURE.calls["seccomp"], _SET_MODE_FILTER, flags))
            if (listener := int(libc.syscall(*arguments, ctypes.byref(description)))) >= 0:
                return listener
        raise OSError(ctypes.get_errno(), f"seccomp: {os.strerror(ctypes.get_errno())}")

    def _respond(self, listener: int) -> None:
        notification, error = bytearray(_NOTIFICATION.size), None
        # The process that made the call may die at any point.
        with suppress(OSError):
            fcntl.ioctl(listener, _RECEIVE, notification)
            request_id, pid, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
            with suppress(OSError, OverflowError, RecursionError, IndexError):
                error = self.handlers[_NAMES[number]](SystemCall(pid, _NAMES[number], arguments))
            code, flags = (-error, 0) if error else (0, _CONTINUE)
            fcntl.ioctl(listener, _SEND, _RESPONSE.pack(request_id, 0, code, flags))


class _FilterProgram(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("program", ctypes.c_char_p))


@cache
def can_intercept() -> bool:
    """Try interception. A process can have only one seccomp listener, and some containers already set one."""
    try:
        return Interceptor({}).run_intercepted(lambda: 0) == 0
    except OSError:
        return False
