"""Each guard is tried only on sockets, terminals, memory and processes that the test creates."""

import ctypes
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from lanes.workspace import describe
from lanes.workspace.checkout import supervisor
from lanes.workspace.checkout.signal_guard import signal_guard
from lanes.workspace.confinement.interception import can_intercept
from oplog import Sandbox
from tests.lanes.workspace.driver import open_lanes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

IPC_STAT, IPC_RMID = 2, 0
ORDINARY_USE = """
import ctypes, multiprocessing, os
with multiprocessing.Lock():
    master, terminal = os.openpty()
os.write(os.open(os.ttyname(terminal), os.O_RDWR), b"x")
assert os.read(master, 1) == b"x"
libc = ctypes.CDLL(None)
assert libc.shmctl(libc.shmget(0, 1, 0o600), 0, None) == 0
"""
ATTEMPT = """
def works(action, *arguments):
    try:
        action(*arguments)
    except OSError:
        return False
    return True
"""


@pytest.fixture
def segment():
    libc = ctypes.CDLL(None)
    number = libc.shmget(0, 1, 0o600)
    yield number
    assert libc.shmctl(number, IPC_RMID, None) == 0


def python(program):
    return f"python3 -IS - <<'END'\n{ATTEMPT}{program}\nEND"


def segment_is_closed(number):
    return f"assert libc.shmctl({number}, {IPC_STAT}, bytes(256)) == -1"


async def test_terminals_memory_and_processes_are_the_commands_own(repo, backend, opened, segment):
    if "own terminals" not in str(describe(repo.snapshot()[0], Sandbox(backend=backend)).enforces):
        pytest.skip("this system allows no user namespaces")
    master, terminal = os.openpty()
    with open(master), open(terminal), tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        for name in ("closed", "readable"):
            Path(memory, name).write_text(name)
        async with opened(allow_read=[f"{memory}/readable"], memory_mb=30) as lanes:
            await lanes.output_of(
                f"""for path in {os.ttyname(terminal)} {memory}/closed /proc/{os.getpid()}; do [ ! -e $path ]; done
                grep -q readable {memory}/readable; if echo > {memory}/readable; then exit 1; fi
                {python(ORDINARY_USE + segment_is_closed(segment))}"""
            )
            result = await lanes.run("head -c 40M /dev/zero > /dev/shm/x; sleep 20")
            assert "--memory" in result.notes[0]


async def test_without_namespaces_guards_protect_modes_and_ipc(repo, refusal, home, segment, monkeypatch):
    if refusal("checkout") or not can_intercept():
        pytest.skip("needs Landlock and seccomp notifications")
    monkeypatch.setattr("lanes.workspace.checkout.namespaces.namespaces_work", lambda: False)
    (home / "file").touch()
    program = f"{ORDINARY_USE}{segment_is_closed(segment)}\nassert not works(os.chmod, '{home}/file', 0)"
    async with open_lanes(repo, "checkout", processes_max=20) as lanes:
        await lanes.output_of(f"touch x; chmod +x x; {python(program)}")
        result = await lanes.run("for n in {1..40}; do (setsid sleep 20 &); done; sleep 20")
        assert "--max-processes" in result.notes[0]


async def test_a_socket_in_a_readable_directory_is_closed_and_the_commands_own_work(repo, backend, opened):
    if "Unix sockets" in str(describe(repo.snapshot()[0], Sandbox(backend=backend)).gaps):
        pytest.skip("this kernel's Landlock does not govern Unix sockets")
    stream, datagram = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    with tempfile.TemporaryDirectory() as short, stream, datagram:
        stream.bind(f"{short}/stream")
        stream.listen()
        datagram.bind(f"{short}/datagram")
        program = f"""
import os; from socket import *
os.chdir(os.environ["TMPDIR"]); os.symlink("{short}/stream", "link")
own = socket(AF_UNIX); own.bind("own"); own.listen()
by_descriptor = f"/proc/self/fd/{{os.open('{short}', os.O_PATH)}}/stream"
print([path for path in ("own", "link", "{short}/stream", by_descriptor) if works(socket(AF_UNIX).connect, path)])
print(works(socket(AF_UNIX, SOCK_DGRAM).sendto, b"x", "{short}/datagram"))"""
        async with opened(allow_read=[short]) as lanes:
            assert await lanes.output_of(python(program)) == "['own']\nFalse\n"


def test_the_signal_guard_alone_keeps_signals_among_the_commands_processes(tmp_path):
    if not can_intercept():
        pytest.skip("needs seccomp notifications")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as other:
        program = f"""{ATTEMPT}
import os, signal, time
if (child := os.fork()) == 0:
    time.sleep(20); os._exit(0)
os.setpgid(child, child)
targets = (0, os.getpid(), child, -child, os.getppid(), {other.pid}, -{other.pid})
assert [works(os.kill, target, 0) for target in targets] == [True] * 4 + [False] * 3
assert [works(signal.pidfd_send_signal, os.pidfd_open(pid), 0) for pid in (child, {other.pid})] == [True, False]"""
        argv = [sys.executable, "-IS", supervisor.__file__, "0", "-1", "", "0", "--"]

        def run():
            with subprocess.Popen([*argv, sys.executable, "-ISc", program], stdin=subprocess.PIPE) as process:
                return process.wait(10)

        assert signal_guard().run_intercepted(run) == 0
