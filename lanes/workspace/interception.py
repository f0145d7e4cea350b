"""Hearing of a command's system calls before they happen, through seccomp's notifications.

The command keeps running meanwhile and could change what it asked for, so this is no barrier against it.
"""

import ctypes
import fcntl
import os
import select
import struct
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache
from typing import NamedTuple

from lanes.workspace.seccomp import NATIVE, NO_KEYRINGS, NOTIFY, Rule, assemble

_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 38, 1, 1 << 3, 1 << 5
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTICE, _ANSWER = struct.Struct("=QIIiIQ6Q"), struct.Struct("=QqiI")
_AT_FDCWD, _PATH_BYTES_MAX = -100, 4096
_NAMES = {number: name for name, number in NATIVE.calls.items()} if NATIVE else {}


class Call(NamedTuple):
    pid: int
    name: str
    arguments: list[int]

    def path(self, descriptor_at: int | None, text_at: int | None) -> str:
        """The absolute path that the arguments at these positions name together."""
        text = ""
        if text_at is not None and self.arguments[text_at]:
            with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
                data = os.pread(memory.fileno(), _PATH_BYTES_MAX, self.arguments[text_at])
            text = os.fsdecode(data.partition(b"\0")[0])
        descriptor = _AT_FDCWD if descriptor_at is None else ctypes.c_int(self.arguments[descriptor_at]).value
        start = os.readlink(f"/proc/{self.pid}/" + ("cwd" if descriptor == _AT_FDCWD else f"fd/{descriptor}"))
        return os.path.join(start, text) if text else start


class Interceptor(NamedTuple):
    calls: Collection[str]
    decide: Callable[[Call], int | None]
    """An errno to fail with. Without one, or if this raises `OSError`, the call goes ahead."""

    def around(self, run: Callable[[], int]) -> int:
        """Call `run`, and intercept the processes that it starts."""
        ended, ending = os.pipe()
        # A filter is for life, and children inherit it: hence a thread that does nothing else.
        with ThreadPoolExecutor(1) as thread, ExitStack() as descriptors:
            descriptors.callback(os.close, ended)
            descriptors.callback(os.close, ending)
            listener = thread.submit(self._listen).result()
            descriptors.callback(os.close, listener)
            status = thread.submit(run)
            woken = thread.submit(os.write, ending, b"\0")
            events = select.poll()
            events.register(listener, select.POLLIN)
            events.register(ended, select.POLLIN)
            while ended not in dict(events.poll()):
                self._answer(listener)
            woken.result()
            return status.result()

    def _listen(self) -> int:
        assert NATIVE
        program = assemble([*NO_KEYRINGS, *(Rule(call, NOTIFY) for call in self.calls)])
        libc, description = ctypes.CDLL(None, use_errno=True), _Filter(len(program) // 8, program)
        libc.prctl(*map(ctypes.c_long, (_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
        # Kernels before 5.19 lack the flag that keeps a signal from interrupting a call while we work.
        for flags in (_NEW_LISTENER | _WAIT_KILLABLE, _NEW_LISTENER):
            words = map(ctypes.c_long, (NATIVE.calls["seccomp"], _SET_MODE_FILTER, flags))
            if (listener := int(libc.syscall(*words, ctypes.byref(description)))) >= 0:
                return listener
        raise OSError(ctypes.get_errno(), f"seccomp: {os.strerror(ctypes.get_errno())}")

    def _answer(self, listener: int) -> None:
        notice, error = bytearray(_NOTICE.size), None
        # The caller may die at any point.
        with suppress(OSError):
            fcntl.ioctl(listener, _RECEIVE, notice)
            ticket, pid, _, number, _, _, *arguments = _NOTICE.unpack(notice)
            with suppress(OSError, OverflowError, RecursionError):
                error = self.decide(Call(pid, _NAMES[number], arguments))
            fcntl.ioctl(listener, _SEND, _ANSWER.pack(ticket, 0, -(error or 0), 0 if error else _CONTINUE))


class _Filter(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("program", ctypes.c_char_p))


@cache
def can_intercept() -> bool:
    """A process has one listener at most, and some container runtimes are already it."""
    try:
        return Interceptor((), lambda _: None).around(lambda: 0) == 0
    except OSError:
        return False
