"""Bubblewrap mounts a lane's changes over the shared base, at the repository's own path."""

import os
import re
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from subprocess import DEVNULL
from typing import IO

import trio

from lanes.workspace.base.shared_base import SharedBase
from lanes.workspace.confinement.seccomp import ARCHITECTURE
from lanes.workspace.confinement.toolchains import find_program
from lanes.workspace.disk.files import ensure_directory, remove
from lanes.workspace.disk.relocation import OVERLAY_HOME, OVERLAY_TMP, Relocation
from lanes.workspace.lane.directory import LaneDirectory, LanePaths
from lanes.workspace.lane.layer import WritableLayer
from lanes.workspace.overlay.port_forwarder import PortForwarder
from lanes.workspace.overlay.renames import rename_interceptor
from lanes.workspace.overlay.socket_guard import socket_guard
from lanes.workspace.overlay.upper import UpperLayer
from lanes.workspace.process.runner import ChildProcess, find_bash

_OBJECTS = Path("/run/pi/objects")
_NAMESPACES = ("--unshare-all", "--unshare-user", "--as-pid-1")
_ISOLATION = (*_NAMESPACES, "--cap-drop", "ALL", "--clearenv", "--new-session")
# /proc is read-only, because root needs no capability to write to /proc/sys.
_KERNEL = ("--dev", "/dev", "--proc", "/proc", "--remount-ro", "/proc")
# Writable paths use --dev-bind, because an allowed device such as /dev/kvm does not work on a plain bind.
_BINDS = {"read": "--ro-bind-try", "connect": "--ro-bind-try", "write": "--dev-bind-try"}
# This script is the sandbox's PID 1. Bubblewrap waits for it, unlike for its own init, and it exits last.
# The script also exits when pi does. `--die-with-parent` leaves the sandbox behind if pi dies at start-up.
_INIT = """exec {{errors}}>&2 2>/dev/null
(trap '' HUP TERM; read -u {exit_socket}; while :; do kill -KILL -1; done) &
ulimit -u {processes_max}
"$@" 2>&$errors {{errors}}>&- {exit_socket}<&-; exit"""
_INIT_PROCESSES = 2
_STARTING_S_MAX = 0.2


class OverlayDirectory(LaneDirectory):
    reusable = False
    objects_mount = _OBJECTS

    def __init__(self, shared: SharedBase) -> None:
        super().__init__(shared)
        self.paths = LanePaths(shared.repository.root, OVERLAY_HOME, OVERLAY_TMP)
        self._forwarder = PortForwarder(() if shared.policy.network else shared.policy.hosts)
        self._options = [find_program("bwrap") or "bwrap", *_ISOLATION, *map(str, self._mounts())]
        if shared.policy.network or self._forwarder:
            self._options.append("--share-net")

    def _reset_layer(self) -> WritableLayer:
        for name in ("upper", "work"):
            remove(self.path / name)
            (self.path / name).mkdir()
        if self._forwarder:
            (self.path / "hosts").write_text(self._forwarder.hosts_file())
        return UpperLayer(self.path / "upper", self.shared, Relocation(self.paths.root, self.paths.root))

    def _mounts(self) -> Iterator[str | Path]:
        """Yield the mount options. Whatever is not mounted, such as the host's sockets, is not there."""
        shared, policy, root = self.shared, self.shared.policy, self.paths.root
        paths = {path: access for path, access in policy.paths.items() if not path.is_relative_to(root)}
        tmp = ("--bind", self.path / "tmp", OVERLAY_TMP)
        mounts: list[tuple[Path, tuple[str | Path, ...]]] = [(Path("/dev"), _KERNEL), (OVERLAY_TMP, tmp)]
        mounts.append((Path("/run"), ("--tmpfs", "/run")))
        read_only = [Path("/run")] if Path("/") in paths else [Path("/run"), Path("/")]
        for path, access in paths.items():
            if access != "none":
                mounts.append((path, (_BINDS[access], path, path)))
            elif path.is_dir():
                mounts.append((path, ("--tmpfs", path)))
                read_only.append(path)
            else:
                mounts.append((path, ("--ro-bind", "/dev/null", path)))
        for link, target in policy.links.items():
            if policy.access(link) == "none" and not link.is_relative_to(root):
                mounts.append((link, ("--symlink", target, link)))
        for _, arguments in sorted(mounts, key=lambda mount: mount[0]):
            yield from arguments
        yield from ("--bind", self.path / "home", OVERLAY_HOME)
        yield from ("--ro-bind", shared.repository.objects_dir, _OBJECTS)
        if self._forwarder:
            yield from ("--ro-bind", self.path / "hosts", os.path.realpath("/etc/hosts"))
        yield from ("--overlay-src", shared.extras.root, "--overlay-src", shared.tree_root)
        yield from ("--overlay", self.path / "upper", self.path / "work", root)
        for path in read_only:
            yield from ("--remount-ro", path)

    def _clear_mount_points(self) -> None:
        """Clear the mount points under the lane's /tmp, which a command may have replaced with symlinks."""
        mounted = (self.paths.root, *self.shared.policy.paths, *self.shared.policy.links)
        for path in sorted(path for path in mounted if OVERLAY_TMP in path.parents):
            *ancestors, name = path.relative_to(OVERLAY_TMP).parts
            current = self.path / "tmp"
            for component in ancestors:
                ensure_directory(current := current / component)
            remove(current / name)

    async def execute(self, argv: list[str], stdin: IO[bytes], output: int) -> int:
        for name in ("tmp", "home"):
            ensure_directory(self.path / name)
        self._clear_mount_points()
        (exit_socket, exit_socket_peer), (channel, script_channel) = socket.socketpair(), socket.socketpair()
        with exit_socket, exit_socket_peer, channel, script_channel, _read_write_pipe() as info:
            network_argv = self._forwarder.argv(script_channel) if self._forwarder else []
            assert self.limits
            script = _INIT.format(
                exit_socket=exit_socket.fileno(), processes_max=self.limits.kernel_process_limit()
            )
            init = (argv[0], "--norc", "-c", script, "init")
            descriptors = [info.fileno(), exit_socket.fileno()]
            if self._forwarder:
                descriptors.append(script_channel.fileno())
            self._process = ChildProcess(
                [*network_argv, *self._options, "--info-fd", str(info.fileno()), "--", *init, *argv],
                descriptors,
                rename_interceptor(self.paths.root) | socket_guard(self.shared.policy),
                helper_threads=_INIT_PROCESSES,
            )
            try:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._forwarder.serve, channel)
                    status = await self._process.run(stdin, output)
                    nursery.cancel_scope.cancel()
            finally:
                await _kill(self._process, info)
        return status


def _read_write_pipe() -> IO[bytes]:
    """Open both ends of a pipe as one descriptor, so that bubblewrap gets no SIGPIPE if pi has died."""
    reader, writer = os.pipe()
    with open(reader, "rb"), open(writer, "wb"):
        return open(f"/proc/self/fd/{reader}", "r+b", buffering=0)


async def _kill(bubblewrap: ChildProcess, info: IO[bytes]) -> None:
    """Kill the sandbox's PID 1. Bubblewrap's own exit then proves that all the processes are gone."""
    report = b""
    if bubblewrap.running_pid:
        with trio.move_on_after(_STARTING_S_MAX, shield=True):
            await trio.lowlevel.wait_readable(info)
            report = info.read(4096)
    if pid := bubblewrap.running_pid:
        init = re.search(rb'"child-pid": (\d+)', report)
        with suppress(ProcessLookupError):
            # Before PID 1 exists, every process of the sandbox is still in bubblewrap's process group.
            os.kill(int(init[1]) if init else -pid, signal.SIGKILL)


def why_overlay_fails(probe: Path) -> str | None:
    """Try an overlay in the empty directory `probe`, since only a trial tells. Return advice if it fails."""
    if ARCHITECTURE is None:
        return "The overlay back end needs x86-64 or ARM64."
    if (bwrap := find_program("bwrap")) is None:
        return "Install bubblewrap 0.11 or later."
    lower, upper, work = probe / "lower", probe / "upper", probe / "work"
    for path in (lower / "old", upper, work):
        path.mkdir(parents=True)
    (lower / "old/file").touch()
    overlay = ("--overlay-src", lower, "--overlay", upper, work, lower)
    script = (find_bash(), "--norc", "-c", 'echo >> "$0/old/file"', lower)
    command = [bwrap, *_ISOLATION, "--ro-bind", "/", "/", *_KERNEL, *map(str, (*overlay, *script))]
    try:
        with tempfile.TemporaryFile(dir=probe) as report:
            call = partial(subprocess.call, command, cwd="/", stdin=DEVNULL, stdout=report, stderr=report)
            if rename_interceptor(probe).run_intercepted(call) == 0:
                os.setxattr(upper, "user.pi", b"")
                return None
            report.seek(0)
            reason = os.fsdecode(report.readline()).strip()
    except OSError as error:
        reason = str(error)
    if "Unknown option" in reason:
        return "Upgrade bubblewrap to 0.11 or later."
    return (
        f"Bubblewrap cannot mount an overlay here ({reason}). It needs unprivileged user namespaces, "
        "which Ubuntu and most containers restrict, and XDG_CACHE_HOME on a local file system."
    )
