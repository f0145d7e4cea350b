"""Landlock does not control System V IPC, so this guard keeps a command off the objects that exist already."""

import errno
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from lanes.workspace.confinement.interception import Handler, Interceptor, SystemCall

# Each of these calls has the object's ID as its first argument.
_CALLS = {
    "shm": ("shmat", "shmctl"),
    "msg": ("msgsnd", "msgrcv", "msgctl"),
    "sem": ("semop", "semtimedop", "semctl"),
}


def ipc_guard() -> Interceptor:
    handlers: dict[str, Handler] = {}
    for kind, calls in _CALLS.items():
        with suppress(OSError):
            rows = Path("/proc/sysvipc", kind).read_text().splitlines()[1:]
            if existing := {int(row.split()[1]) for row in rows}:
                handlers |= dict.fromkeys(calls, partial(_decide, existing))
    return Interceptor(handlers)


def _decide(existing: Collection[int], call: SystemCall) -> int | None:
    return errno.EACCES if call.arguments[0] & 0xFFFFFFFF in existing else None
