"""This script runs one command, and makes sure that none of the command's processes outlives it.

    python -IS supervisor.py EXIT_PIPE RULESET FILTER PROCESSES [MOUNT...] -- PROGRAM [ARGUMENT...]

The script kills the command when EXIT_PIPE closes, which also happens when pi is killed. If RULESET is
not -1, the command is confined by that Landlock ruleset and by the seccomp program FILTER, in hex.
The supervisor itself is not confined, and the command gets an empty environment. PROCESSES is the
command's RLIMIT_NPROC, unless it is 0.

With a MOUNT, the command gets namespaces of its own, in which all other mounts are read-only. A MOUNT is
`read:0:PATH` or `write:0:PATH` for the host's PATH, or `TYPE:RIGHTS:PATH` for a new file system to which
Landlock grants RIGHTS.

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
SYS_OPEN_TREE, SYS_MOVE_MOUNT, SYS_MOUNT_SETATTR = 428, 429, 442
SYS_LANDLOCK_ADD_RULE, SYS_LANDLOCK_RESTRICT_SELF, LANDLOCK_RULE_PATH_BENEATH = 445, 446, 1
CLONE_NEWNS, CLONE_NEWIPC, CLONE_NEWUSER, CLONE_NEWPID = 0x20000, 0x8000000, 0x10000000, 0x20000000
AT_FDCWD, AT_EMPTY_PATH, AT_RECURSIVE = -100, 0x1000, 0x8000
OPEN_TREE_CLONE, MOVE_MOUNT_F_EMPTY_PATH, MOUNT_ATTR_RDONLY = 1, 4, 1
MS_NOSUID, MS_NODEV, MS_NOEXEC = 2, 4, 8
MOUNT_OPTIONS = {
    "tmpfs": (MS_NOSUID | MS_NODEV, b"mode=1777"),
    "devpts": (MS_NOSUID | MS_NOEXEC, b"newinstance,ptmxmode=0666,mode=620"),
    "proc": (MS_NOSUID | MS_NODEV | MS_NOEXEC, None),
}
RLIMIT_NPROC = 6
# The kernel ignores a third argument to `kill`, but seccomp sees it. This one gets past pi's signal guard.
KILL_MARK = 0x70695F6B
CAPABILITY_VERSION_3 = 0x20080522

libc = ctypes.CDLL(None, use_errno=True)


class SeccompProgram(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("program", ctypes.c_char_p))


def call_libc(name: str, *arguments: object) -> int:
    values = (ctypes.c_long(value) if isinstance(value, int) else value for value in arguments)
    if (result := int(getattr(libc, name)(*values))) == -1:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def enter_namespaces() -> None:
    """Return in the first process of the new namespaces. When that exits, the kernel kills all the others."""
    user, group = os.geteuid(), os.getegid()
    call_libc("unshare", CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWPID)
    settings = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in settings.items():
        with open(f"/proc/self/{name}", "wb", buffering=0) as setting:
            setting.write(text.encode())
    if first := os.fork():
        os._exit(exit_status(os.waitpid(first, 0)[1]))


def make_read_only(descriptor: int, path: bytes) -> None:
    attributes = (ctypes.c_uint64 * 4)(MOUNT_ATTR_RDONLY)
    call_libc("syscall", SYS_MOUNT_SETATTR, descriptor, path, AT_EMPTY_PATH | AT_RECURSIVE, attributes, 32)


def mount_all(mounts: list[str], ruleset: int) -> None:
    planned = [
        (kind, int(rights), os.fsencode(path)) for kind, rights, path in (m.split(":", 2) for m in mounts)
    ]
    # The host's paths are cloned first, while they are still writable and no new file system covers them.
    clone = OPEN_TREE_CLONE | AT_RECURSIVE | os.O_CLOEXEC
    trees = {
        path: call_libc("syscall", SYS_OPEN_TREE, AT_FDCWD, path, clone)
        for kind, _, path in planned
        if kind not in MOUNT_OPTIONS and os.access(path, os.F_OK)
    }
    make_read_only(AT_FDCWD, b"/")
    for kind, rights, path in planned:
        if kind in MOUNT_OPTIONS:
            call_libc("mount", kind.encode(), path, kind.encode(), *MOUNT_OPTIONS[kind])
        elif path in trees:
            if kind == "read":
                make_read_only(trees[path], b"")
            attach(trees[path], path)
        if rights:
            rule = (ctypes.c_uint64 * 2)(rights, os.open(path, os.O_PATH))
            call_libc("syscall", SYS_LANDLOCK_ADD_RULE, ruleset, LANDLOCK_RULE_PATH_BENEATH, rule, 0)


def attach(tree: int, path: bytes) -> None:
    if not os.access(path, os.F_OK):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        (os.mkdir if os.path.isdir(tree) else os.mknod)(path)
    call_libc("syscall", SYS_MOVE_MOUNT, tree, b"", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH)


def confine(ruleset: int, program: bytes) -> None:
    call_libc("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call_libc("capset", (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)())
    call_libc("syscall", SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0)
    seccomp = SeccompProgram(len(program) // 8, program)
    call_libc("prctl", PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.byref(seccomp))
    os.close(ruleset)


def start(ruleset: int, program: bytes, processes: int, argv: list[str]) -> int:
    if child := os.fork():
        return child
    try:
        os.setsid()
        for ignored_by_python in (SIGPIPE, SIGXFSZ):
            libc.signal(ignored_by_python, None)
        if processes:
            call_libc("setrlimit", RLIMIT_NPROC, (ctypes.c_ulong * 2)(processes, processes))
        if ruleset >= 0:
            confine(ruleset, program)
        os.execve(argv[0], argv, {})
    except OSError as error:
        report(error)
    finally:
        os._exit(126)


def report(error: OSError) -> None:
    print(f"pi: cannot start the command: {error}", file=sys.stderr, flush=True)


def exit_status(wait_status: int) -> int:
    status = os.waitstatus_to_exitcode(wait_status)
    return status if status >= 0 else 128 - status


def kill(*pids: int) -> None:
    for pid in pids:
        # Unlike `os.kill`, libc's `kill` raises nothing if the process has already gone.
        libc.kill(pid, SIGKILL, KILL_MARK)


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


def main(exit_pipe: str, ruleset: str, program: str, processes: str, *rest: str) -> int:
    mounts, argv = list(rest[: rest.index("--")]), list(rest[rest.index("--") + 1 :])
    os.set_inheritable(int(exit_pipe), False)
    try:
        if mounts:
            enter_namespaces()
            mount_all(mounts, int(ruleset))
        elif LINUX:
            call_libc("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        child = start(int(ruleset), bytes.fromhex(program), int(processes), argv)
    except OSError as error:
        report(error)
        return 126
    _thread.start_new_thread(kill_when_closed, (int(exit_pipe), child))
    while (ended := os.wait())[0] != child:
        pass
    if not mounts:
        kill(-child)
        kill_orphans()
    return exit_status(ended[1])


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
