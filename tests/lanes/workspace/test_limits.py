"""Every program here is bounded, so a limit that fails to hold harms nothing."""

import os
import sys

import pytest

from lanes.workspace import describe
from lanes.workspace.process.limits import command_limits
from oplog import Sandbox

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has limits")

PROCESSES = (
    "The command was ended because it had more than 20 processes and threads. --max-processes N allows more."
)
MEMORY = "The command was ended because it used more than 100 MB of memory. --memory MB allows more."


def python(program):
    return f"python3 -ISc 'import mmap, os, time, _thread\n{program}'"


async def test_a_command_that_passes_a_limit_is_ended_and_the_lane_goes_on(opened):
    holds_40_mb = python('x = b"x" * (40 << 20); time.sleep(20)')
    scripts = {
        "for n in {1..40}; do (setsid sleep 20 &); done; sleep 20": PROCESSES,
        python("for _ in range(40): _thread.start_new_thread(time.sleep, (20,))\ntime.sleep(20)"): PROCESSES,
        f"for n in 1 2 3; do {holds_40_mb} & done; wait": MEMORY,
    }
    async with opened(processes_max=20, memory_mb=100) as lanes:
        for script, note in scripts.items():
            result = await lanes.run(f"echo so far; {script}")
            assert (result.output, result.status, result.notes) == (b"so far\n", 137, (note,))
        assert await lanes.output_of("echo next") == "next\n"


async def test_reserved_memory_does_not_count_and_shared_memory_counts_once(opened):
    program = """reserved = mmap.mmap(-1, 1 << 40, mmap.MAP_PRIVATE, 0); x = b"x" * (40 << 20)
os.fork(); os.fork(); time.sleep(0.2)"""
    async with opened(memory_mb=100) as lanes:
        await lanes.output_of(python(program))


def test_the_defaults_follow_the_tightest_cgroup_and_are_described(tmp_path, repo):
    files = {
        "proc/self/cgroup": "4:memory:/old\n0::/outer/inner\n",
        "sys/fs/cgroup/memory/old/memory.limit_in_bytes": 1 << 62,
        "sys/fs/cgroup/outer/memory.max": 1000 << 20,
        "sys/fs/cgroup/outer/inner/memory.max": "max",
        "sys/fs/cgroup/outer/inner/pids.max": 500,
    }
    installed_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 20)
    assert command_limits(Sandbox(), tmp_path) == (int(installed_mb * 0.8), max(4096, 128 * os.cpu_count()))
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content).strip() + "\n")
    assert command_limits(Sandbox(), tmp_path) == (800, 400)
    found = describe(repo.snapshot()[0], Sandbox(confined=False, memory_mb=7, processes_max=9))
    assert "above 7 MB of memory (--memory), or above 9 processes" in found.enforces[-1]
