"""Landlock controls signals only from ABI 6. Before that, this guard keeps them among a command's processes."""

import ctypes
import errno
import os
import signal
from contextlib import suppress

from lanes.workspace.checkout.supervisor import KILL_MARK
from lanes.workspace.confinement.interception import Interceptor, SystemCall
from lanes.workspace.confinement.seccomp import ArgumentTest, allow
from lanes.workspace.process.table import parent_of, read_numbers

_CALLS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_send_signal")


def signal_guard() -> Interceptor:
    # An intercepted call fails once pi has died, and that is when the supervisor must kill the command.
    from_supervisor = allow("kill", ArgumentTest(2, KILL_MARK))
    # Go sends its threads SIGURG many times a second. Other programs ignore that signal.
    preemption = allow("tgkill", ArgumentTest(2, signal.SIGURG))
    return Interceptor(dict.fromkeys(_CALLS, _decide), (from_supervisor, preemption))


def _decide(call: SystemCall) -> int | None:
    target = ctypes.c_int(call.arguments[0]).value
    if call.name == "pidfd_send_signal":
        target = read_numbers(f"/proc/{call.pid}/fdinfo/{target}", b"Pid").get(b"Pid", 1)
        if target < 0:
            return errno.ESRCH
    if target == 0:
        return None
    if target == -1:
        return errno.EPERM
    own = _supervisor_of(call.pid)
    for pid in [target] if target > 0 else _group_members(-target):
        # The kernel reports a process that has gone.
        with suppress(FileNotFoundError, ProcessLookupError):
            return None if own and _supervisor_of(pid) == own else errno.EPERM
    return None


def _supervisor_of(pid: int) -> int | None:
    """Return the child of pi that `pid` descends from. The supervisor adopts every orphan of its command."""
    ancestor, parent = None, parent_of(pid)
    while parent not in (0, os.getpid()):
        try:
            ancestor, parent = parent, parent_of(parent)
        except OSError:
            # An ancestor that has ended has passed its children on. One that we cannot see is not ours.
            return None if _exists(parent) else _supervisor_of(pid)
    return ancestor if parent else None


def _exists(pid: int) -> bool:
    with suppress(ProcessLookupError):
        os.getpgid(pid)
        return True
    return False


def _group_members(group: int) -> list[int]:
    """List a process group. A command has sessions of its own, so one member tells whose group it is."""
    members = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            if os.getpgid(pid) == group:
                members.append(pid)
    return members
