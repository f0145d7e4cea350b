"""A read-only mount does not stop `connect`, so this guard keeps commands off the host's Unix sockets."""

import ctypes
import errno
import os
import socket
import stat
import struct
import sys

from lanes.workspace.confinement.interception import OWN_DESCRIPTOR, Interceptor, SystemCall
from lanes.workspace.confinement.policy import AccessPolicy
from lanes.workspace.confinement.seccomp import ArgumentTest, allow

# Each call gives its address at this argument index, and the address's length at the next.
_ADDRESS_ARGUMENTS = {"connect": 1, "sendto": 4}
_ADDRESS_BYTES_MAX = 110
_SYS_OPENAT2, _RESOLVE_IN_ROOT = 437, 0x10
_LIBC = ctypes.CDLL(None, use_errno=True)


def socket_guard(policy: AccessPolicy) -> Interceptor:
    def decide(call: SystemCall) -> int | None:
        index = _ADDRESS_ARGUMENTS[call.name]
        address = call.read(index, min(call.arguments[index + 1] & 0xFFFFFFFF, _ADDRESS_BYTES_MAX))
        name = os.fsdecode(address[2:].partition(b"\0")[0])
        if int.from_bytes(address[:2], sys.byteorder) != socket.AF_UNIX or not name:
            return None
        descriptor = _open_as(call.pid, os.path.join(call.path(None, None), name))
        try:
            # A command cannot have created a socket on a read-only mount.
            status, mount = os.fstat(descriptor), os.fstatvfs(descriptor)
        finally:
            os.close(descriptor)
        if not stat.S_ISSOCK(status.st_mode) or not mount.f_flag & os.ST_RDONLY:
            return None
        allowed = (path for path, access in policy.paths.items() if access == "connect" and path.exists())
        return None if any(os.path.samestat(status, path.stat()) for path in allowed) else errno.EACCES

    plain_send = allow("sendto", ArgumentTest(5, 0))
    return Interceptor(dict.fromkeys(_ADDRESS_ARGUMENTS, decide), (plain_send,))


def _open_as(pid: int, path: str) -> int:
    """Open `path` as that process sees it, so that absolute symlinks start from the sandbox's root."""
    if OWN_DESCRIPTOR.match(path):
        return os.open(OWN_DESCRIPTOR.sub(f"/proc/{pid}", path), os.O_PATH)
    root = os.open(f"/proc/{pid}/root", os.O_PATH)
    how = struct.pack("=QQQ", os.O_PATH | os.O_CLOEXEC, 0, _RESOLVE_IN_ROOT)
    number, start, size = map(ctypes.c_long, (_SYS_OPENAT2, root, len(how)))
    descriptor = int(_LIBC.syscall(number, start, os.fsencode(path), how, size))
    os.close(root)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
