"""Where the system allows user namespaces, a checkout's commands get some too.

They close what Landlock leaves open: terminals, shared memory, System V IPC, the list of processes, and the
modes and times of files. This module plans the mounts, and the supervisor makes them.
"""

import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from landlockpy import fs_for_abi

from lanes.workspace.checkout import supervisor
from lanes.workspace.confinement.landlock import KERNEL_RIGHTS
from lanes.workspace.confinement.policy import AccessPolicy

_SHM = Path("/dev/shm")
_FILE_SYSTEMS = {_SHM: "tmpfs", Path("/dev/pts"): "devpts", Path("/proc"): "proc"}


def uses_namespaces(policy: AccessPolicy) -> bool:
    """Say whether namespaces work here, and can show the paths that the user has allowed."""
    for path, access in policy.paths.items():
        if access == "none":
            # Landlock opens the whole of a private /dev/shm, so nothing in it could be kept closed.
            if _SHM in path.parents and policy.access(path.parent) != "none":
                return False
        elif path == _SHM or any(map(path.is_relative_to, ("/dev/pts", "/proc"))):
            return False
    return policy.access(Path("/")) != "write" and namespaces_work()


def mounts(policy: AccessPolicy, lane: Path, abi: int) -> list[str]:
    """List the mounts for the supervisor, outermost first. Whatever is not listed becomes read-only."""
    kept = {Path("/dev"): "write", lane: "write"}
    for path, access in policy.paths.items():
        if access == "write":
            kept[path] = "write"
        elif policy.access(path.parent) == "write" or (access != "none" and _SHM in path.parents):
            kept[path] = "read"
    planned = {path: f"{kind}:0" for path, kind in kept.items()}
    planned |= {path: f"{kind}:{KERNEL_RIGHTS[path] & fs_for_abi(abi):d}" for path, kind in _file_systems()}
    return [f"{mount}:{path}" for path, mount in sorted(planned.items())]


@cache
def namespaces_work() -> bool:
    """Try them, since only a trial tells. Ubuntu lets a process enter a namespace, and then refuses to mount."""
    trial = ["write:0:/dev", *(f"{kind}:0:{path}" for path, kind in _file_systems())]
    argv = [sys.executable, "-IS", supervisor.__file__, "0", "-1", "", "0", *trial, "--", "/bin/sh", "-c", ""]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(argv, cwd="/", stdin=subprocess.PIPE, stdout=quiet, stderr=quiet) as process:
        return process.wait() == 0


def _file_systems() -> Iterable[tuple[Path, str]]:
    return [(path, kind) for path, kind in _FILE_SYSTEMS.items() if path.is_dir()]
