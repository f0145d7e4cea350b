"""This module decides how much memory and how many processes one command may have."""

import os
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple

from oplog import Sandbox

_DEFAULT_SHARE = 0.8
_PROCESSES_MIN, _PROCESSES_PER_CORE = 4096, 128


class CommandLimits(NamedTuple):
    memory_mb: int
    processes: int
    """Each thread counts as a process, as it does for the kernel."""

    def kernel_process_limit(self) -> int:
        """Return the RLIMIT_NPROC that stops a command if it forks faster than pi can count.

        Outside a user namespace, that limit also counts the user's other processes, so it leaves them room.
        """
        running = 0
        with suppress(OSError):
            running = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
        wanted = running + 2 * max(self.processes, _PROCESSES_MIN)
        current = resource.getrlimit(resource.RLIMIT_NPROC)[0]
        return min(wanted, sys.maxsize if current == resource.RLIM_INFINITY else current)


def command_limits(sandbox: Sandbox, system: Path = Path("/")) -> CommandLimits | None:
    """Fill in the defaults from the /proc and /sys under `system`. Only Linux has limits."""
    if sys.platform != "linux":
        return None
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    memory = min([installed, *_cgroup_limits(system, "memory", "memory.max", "memory.limit_in_bytes")])
    processes = [max(_PROCESSES_MIN, _PROCESSES_PER_CORE * (os.cpu_count() or 1))]
    processes += (int(limit * _DEFAULT_SHARE) for limit in _cgroup_limits(system, "pids", "pids.max"))
    return CommandLimits(
        sandbox.memory_mb or int(memory * _DEFAULT_SHARE) >> 20, sandbox.processes_max or min(processes)
    )


def _cgroup_limits(system: Path, controller: str, *names: str) -> Iterator[int]:
    """Yield the limits of our cgroup and of those above it, in either version of cgroups."""
    with suppress(OSError):
        for line in os.fsdecode((system / "proc/self/cgroup").read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            mount, group = system / "sys/fs/cgroup" / controllers, PurePath(path.lstrip("/"))
            for file in (mount / level / name for level in (group, *group.parents) for name in names):
                # A group without a limit has the word `max`.
                with suppress(OSError, ValueError):
                    yield int(file.read_text())
