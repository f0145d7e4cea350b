"""This module measures a running command against its limits.

The kernel's own limits do not fit. RLIMIT_AS breaks Java, Node and ASan, which reserve far more than they
use. RLIMIT_NPROC does not bind root, and most users may not create a cgroup.
"""

import os
import shutil
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lanes.workspace.process.limits import CommandLimits
from lanes.workspace.process.table import PROCESSES, read_numbers

# Pages of mapped files are left out, because the kernel can drop them whenever it needs the memory.
_HELD, _HELD_SHARE = (b"RssAnon", b"VmSwap", b"RssShmem"), (b"Pss_Anon", b"SwapPss", b"Pss_Shmem")
_VFORK_S_MAX = 0.03
_OOM_SCORE = "800"


class _Memory(NamedTuple):
    private_kb: int
    shared_kb: int

    @classmethod
    def of(cls, numbers: Mapping[bytes, int], fields: Sequence[bytes]) -> "_Memory":
        resident, swapped, shared = (numbers.get(name, 0) for name in fields)
        return cls(resident + swapped, shared)


@dataclass
class UsageMeter:
    limits: CommandLimits
    top_pid: int
    helper_threads: int
    """This many of the threads below the top process are pi's own."""
    cost_s: float = field(default=0, init=False)
    """The last measurement took this much processor time."""
    _seen: Collection[int] = field(default=(), init=False)

    def passed_limit(self) -> str | None:
        """Return a note on the limit that the command has passed, if there is one."""
        started = time.thread_time()
        pids, held = PROCESSES.descendants(self.top_pid), {}
        threads = len(pids) - self.helper_threads
        for pid in pids:
            if threads > self.limits.processes:
                break
            with suppress(OSError):
                status = read_numbers(f"/proc/{pid}/status", b"Threads", *_HELD)
                threads += status.get(b"Threads", 1) - 1
                held[pid] = _Memory.of(status, _HELD)
                if pid not in self._seen:
                    # If several commands together exhaust the memory, the kernel then ends one of them.
                    Path(f"/proc/{pid}/oom_score_adj").write_text(_OOM_SCORE)
        self._seen = pids
        if threads > self.limits.processes:
            excess = f"had more than {self.limits.processes} processes and threads"
            return f"The command was ended because it {excess}. --max-processes N allows more."
        if _holds_more(held, self.limits.memory_mb << 10):
            excess = f"used more than {self.limits.memory_mb} MB of memory"
            return f"The command was ended because it {excess}. --memory MB allows more."
        self.cost_s = time.thread_time() - started
        return None


def _holds_more(held: dict[int, _Memory], limit_kb: int) -> bool:
    """The cheap figures count a shared page once for each process, so the costly ones must confirm them."""
    files_kb = _shared_files_kb(held)

    def is_over() -> bool:
        shared_kb = sum(memory.shared_kb for memory in held.values())
        return sum(memory.private_kb for memory in held.values()) + max(shared_kb, files_kb) > limit_kb

    # A child of `vfork` shows all its parent's memory until it execs, so each process is measured twice.
    for pause_s in (0, _VFORK_S_MAX):
        if not is_over():
            return False
        time.sleep(pause_s)
        held = {pid: min(memory, _share_of(pid), key=sum) for pid, memory in held.items()}
    return is_over()


def _share_of(pid: int) -> _Memory:
    # A process may forbid reading the first file, and some kernels lack it.
    for name, fields in (("smaps_rollup", _HELD_SHARE), ("status", _HELD)):
        with suppress(OSError):
            return _Memory.of(read_numbers(f"/proc/{pid}/{name}", *fields), fields)
    return _Memory(0, 0)


def _shared_files_kb(pids: Collection[int]) -> int:
    """Measure the command's own /dev/shm, if it has one. Files there hold memory though nothing maps them."""
    for pid in pids:
        with suppress(OSError):
            if os.path.samefile(path := f"/proc/{pid}/root/dev/shm", "/dev/shm"):
                break
            return shutil.disk_usage(path).used >> 10
    return 0
