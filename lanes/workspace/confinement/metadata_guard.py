"""Landlock controls neither modes nor times, so this guard keeps `chmod` and `touch` off the user's files."""

import errno
import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from lanes.workspace.confinement.interception import OWN_DESCRIPTOR, Interceptor, SystemCall
from lanes.workspace.confinement.policy import AccessPolicy

_AT_SYMLINK_NOFOLLOW = 0x100


class _FileArgs(NamedTuple):
    """These indexes say which of a system call's arguments name the file."""

    descriptor_index: int | None
    path_index: int | None
    flags_index: int | None = None
    follows_links: bool = True


_CALLS = {
    **dict.fromkeys(("chmod", "chown", "utime", "utimes", "setxattr", "removexattr"), _FileArgs(None, 0)),
    **dict.fromkeys(("lchown", "lsetxattr", "lremovexattr"), _FileArgs(None, 0, follows_links=False)),
    **dict.fromkeys(("fchmod", "fchown", "fsetxattr", "fremovexattr"), _FileArgs(0, None)),
    **dict.fromkeys(("fchmodat", "futimesat"), _FileArgs(0, 1)),
    **dict.fromkeys(("fchmodat2", "utimensat"), _FileArgs(0, 1, flags_index=3)),
    **dict.fromkeys(("setxattrat", "removexattrat"), _FileArgs(0, 1, flags_index=2)),
    "fchownat": _FileArgs(0, 1, flags_index=4),
}


def metadata_guard(policy: AccessPolicy, lane_paths: Collection[Path]) -> Interceptor:
    writable = tuple(f"{path}/" for path in (*lane_paths, "/dev"))

    def decide(call: SystemCall) -> int | None:
        path = _target_path(call)
        is_writable = f"{path}/".startswith(writable) or policy.access(Path(path)) == "write"
        # A file with no path, such as a pipe or an in-memory file, cannot be one of the user's.
        return None if is_writable or not os.path.lexists(path) else errno.EACCES

    return Interceptor(dict.fromkeys(_CALLS, decide))


def _target_path(call: SystemCall) -> str:
    layout = _CALLS[call.name]
    path = OWN_DESCRIPTOR.sub(f"/proc/{call.pid}", call.path(layout.descriptor_index, layout.path_index))
    flags = 0 if layout.flags_index is None else call.arguments[layout.flags_index]
    if os.path.islink(path) and (flags & _AT_SYMLINK_NOFOLLOW or not layout.follows_links):
        return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    return os.path.realpath(path)
