"""This script runs one command, and makes sure that none of the command's processes outlives it.

    python -IS supervisor.py EXIT_PIPE RULESET FILTER PROGRAM [ARGUMENT...]

The script kills the command when EXIT_PIPE closes, which also happens when pi is killed. If RULESET is
not -1, the command is confined by that Landlock ruleset and by the seccomp program FILTER, in hex.
The supervisor itself is not confined, and the command gets an empty environment.

The script starts once for every command, so it imports as little as it can, and nothing of the project.
"""

import _thread
import ctypes
import os
import sys

LINUX = sys.platform == "linux"
SIGKILL, SIGPIPE, SIGXFSZ = 9, 13, 25
PR_SET_SECCOMP, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 22, 36, 38
SECCOMP_MODE_FILTER = 2
SYS_LANDLOCK_RESTRICT_SELF = 446
CAPABILITY_VERSION_3 = 0x20080522

libc = ctypes.CDLL(None, use_errno=True)


class SeccompProgram(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("program", ctypes.c_char_p))


def call_libc(name: str, *arguments: object) -> None:
    values = (ctypes.c_long(value) if isinstance(value, int) else value for value in arguments)
    if getattr(libc, name)(*values) == -1:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def confine(ruleset: int, program: bytes) -> None:
    call_libc("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call_libc("capset", (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)())
    call_libc("syscall", SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0)
    seccomp = SeccompProgram(len(program) // 8, program)
    call_libc("prctl", PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.byref(seccomp))
    os.close(ruleset)


def start(ruleset: int, program: bytes, argv: list[str]) -> int:
    if child := os.fork():
        return child
    try:
        os.setsid()
        for ignored_by_python in (SIGPIPE, SIGXFSZ):
            libc.signal(ignored_by_python, None)
        if ruleset >= 0:
            confine(ruleset, program)
        os.execve(argv[0], argv, {})
    except OSError as error:
        print(f"pi: cannot start the command: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(126)


def kill(*pids: int) -> None:
    for pid in pids:
        # Unlike `os.kill`, libc's `kill` raises nothing if the process has already gone.
        libc.kill(pid, SIGKILL)


def kill_when_closed(exit_pipe: int, child: int) -> None:
    os.read(exit_pipe, 1)
    kill(child)


def children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as status:
                if int(status.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(name))
        except (OSError, IndexError):
            continue
    return found


def kill_orphans() -> None:
    """Kill the remaining descendants. A subreaper inherits every orphan, even one that has detached."""
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                kill(*children())
                os.wait()
    except ChildProcessError:
        return


def main(exit_pipe: str, ruleset: str, program: str, *argv: str) -> int:
    os.set_inheritable(int(exit_pipe), False)
    if LINUX:
        call_libc("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child = start(int(ruleset), bytes.fromhex(program), list(argv))
    _thread.start_new_thread(kill_when_closed, (int(exit_pipe), child))
    while (ended := os.wait())[0] != child:
        pass
    kill(-child)
    kill_orphans()
    status = os.waitstatus_to_exitcode(ended[1])
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
