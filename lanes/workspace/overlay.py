"""The back end for Linux with bubblewrap: a lane's changes over the ground, at the repository's path."""

import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

import trio

from lanes.git.repository import Repository
from lanes.workspace.child import Child
from lanes.workspace.files import ensure_directory, remove
from lanes.workspace.ground import Ground
from lanes.workspace.layer import Layer
from lanes.workspace.relay import Doors
from lanes.workspace.renames import directory_lifter
from lanes.workspace.room import Room, View, find_bash
from lanes.workspace.seccomp import NATIVE
from lanes.workspace.upper import Upper

_TMP, _HOME, _OBJECTS = Path("/tmp"), Path("/run/pi/home"), Path("/run/pi/objects")
_ISOLATION = (
    "--unshare-all",
    "--unshare-user",
    "--cap-drop",
    "ALL",
    "--clearenv",
    "--new-session",
    "--as-pid-1",
)
# Read-only, because root needs no capability to write to /proc/sys.
_KERNEL = ("--dev", "/dev", "--proc", "/proc", "--remount-ro", "/proc")
# A device that the user allows, such as /dev/kvm, is of no use on a plain bind.
_BINDS = {"read": "--ro-bind-try", "connect": "--ro-bind-try", "write": "--dev-bind-try"}
# Bubblewrap does not wait for its own init, but does for ours, which ends only after every other process.
# It also ends when pi does. With `--die-with-parent`, a death during start-up leaves the sandbox behind.
_INIT = """exec {{errors}}>&2 2>/dev/null
(trap '' HUP TERM; read -u {lifeline}; while :; do kill -KILL -1; done) &
"$@" 2>&$errors {{errors}}>&- {lifeline}<&-; exit"""
_STARTING_S_MAX = 0.2


class OverlayRoom(Room):
    reusable = False

    def __init__(self, directory: Path, ground: Ground) -> None:
        super().__init__(directory, ground)
        self.view = View(ground.repository.root, _HOME, _TMP)
        self._doors = Doors(() if ground.reach.network else ground.reach.hosts)
        self._options = [shutil.which("bwrap") or "bwrap", *_ISOLATION, *map(str, self._mounts())]
        if ground.reach.network or self._doors:
            self._options.append("--share-net")

    @staticmethod
    def objects_seen_at(repository: Repository) -> Path:
        return _OBJECTS

    def _fresh_layer(self) -> Layer:
        for name in ("upper", "work"):
            remove(self.directory / name)
            (self.directory / name).mkdir()
        if self._doors:
            (self.directory / "hosts").write_text(self._doors.hosts_file())
        return Upper(self.directory / "upper", self.ground)

    def _mounts(self) -> Iterator[str | Path]:
        """Onto an empty root, so that what is not named, such as the host's sockets, is not there."""
        ground, reach, root = self.ground, self.ground.reach, self.view.root
        paths = {place: access for place, access in reach.paths.items() if not place.is_relative_to(root)}
        tmp = ("--bind", self.directory / "tmp", _TMP)
        mounts: list[tuple[Path, tuple[str | Path, ...]]] = [(Path("/dev"), _KERNEL), (_TMP, tmp)]
        mounts.append((Path("/run"), ("--tmpfs", "/run")))
        sealed = [Path("/run"), *([] if Path("/") in paths else [Path("/")])]
        for place, access in paths.items():
            if access != "none":
                mounts.append((place, (_BINDS[access], place, place)))
            elif place.is_dir():
                mounts.append((place, ("--tmpfs", place)))
                sealed.append(place)
            else:
                mounts.append((place, ("--ro-bind", "/dev/null", place)))
        for link, target in reach.links.items():
            if reach.access(link) == "none" and not link.is_relative_to(root):
                mounts.append((link, ("--symlink", target, link)))
        for _, words in sorted(mounts, key=lambda mount: mount[0]):
            yield from words
        yield from (
            "--bind",
            self.directory / "home",
            _HOME,
            "--ro-bind",
            ground.repository.objects_dir,
            _OBJECTS,
        )
        if self._doors:
            yield from ("--ro-bind", self.directory / "hosts", os.path.realpath("/etc/hosts"))
        yield from ("--overlay-src", ground.carried.root, "--overlay-src", ground.base_root)
        yield from ("--overlay", self.directory / "upper", self.directory / "work", root)
        for place in sealed:
            yield from ("--remount-ro", place)

    def _clear_mount_points(self) -> None:
        """Those in /tmp are in the lane's own directory, where a command may have put links instead."""
        places = (self.view.root, *self.ground.reach.paths, *self.ground.reach.links)
        for place in sorted(place for place in places if _TMP in place.parents):
            *holders, name = place.relative_to(_TMP).parts
            here = self.directory / "tmp"
            for step in holders:
                ensure_directory(here := here / step)
            remove(here / name)

    async def execute(self, argv: list[str], stdin: IO[bytes], output: int) -> int:
        for name in ("tmp", "home"):
            ensure_directory(self.directory / name)
        self._clear_mount_points()
        (lifeline, held), (doors, their_doors) = socket.socketpair(), socket.socketpair()
        with lifeline, held, doors, their_doors, _unbreakable_pipe() as info:
            doorway = self._doors.argv(their_doors) if self._doors else []
            init = (argv[0], "--norc", "-c", _INIT.format(lifeline=lifeline.fileno()), "init")
            self._child = Child(
                [*doorway, *self._options, "--info-fd", str(info.fileno()), "--", *init, *argv],
                [info.fileno(), lifeline.fileno(), *([their_doors.fileno()] if doorway else [])],
                directory_lifter(self.view.root),
            )
            try:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._doors.serve, doors)
                    status = await self._child.run(stdin, output)
                    nursery.cancel_scope.cancel()
            finally:
                await _kill(self._child, info)
        return status


def _unbreakable_pipe() -> IO[bytes]:
    """Both ends in one descriptor, so that bubblewrap does not die of writing to it after pi has."""
    reader, writer = os.pipe()
    with open(reader, "rb"), open(writer, "wb"):
        return open(f"/proc/self/fd/{reader}", "r+b", buffering=0)


async def _kill(bubblewrap: Child, info: IO[bytes]) -> None:
    """Through the sandbox's init, so that bubblewrap's own exit tells us that all processes are gone."""
    said = b""
    if bubblewrap.running_pid:
        with trio.move_on_after(_STARTING_S_MAX, shield=True):
            await trio.lowlevel.wait_readable(info)
            said = info.read(4096)
    if pid := bubblewrap.running_pid:
        init = re.search(rb'"child-pid": (\d+)', said)
        with suppress(ProcessLookupError):
            # With no init yet, the whole of it is still in bubblewrap's process group.
            os.kill(int(init[1]) if init else -pid, signal.SIGKILL)


def overlay_obstacle(directory: Path) -> str | None:
    """Why overlays cannot be used in `directory`, and what to do about it. Only trying one tells."""
    if NATIVE is None:
        return "The overlay back end needs x86-64 or ARM64."
    if (bwrap := shutil.which("bwrap")) is None:
        return "Install bubblewrap 0.11 or later."
    trial = Path(tempfile.mkdtemp(dir=directory))
    for name in ("lower/old", "upper", "work"):
        (trial / name).mkdir(parents=True)
    (trial / "lower/old/file").touch()
    overlay = (
        "--overlay-src",
        trial / "lower",
        "--overlay",
        trial / "upper",
        trial / "work",
        trial / "lower",
    )
    script = (find_bash(), "--norc", "-c", 'echo >> "$0/old/file"', trial / "lower")
    command = [bwrap, *_ISOLATION, "--ro-bind", "/", "/", *_KERNEL, *map(str, (*overlay, *script))]
    try:
        with tempfile.TemporaryFile(dir=trial) as said:
            call = partial(
                subprocess.call, command, cwd="/", stdin=subprocess.DEVNULL, stdout=said, stderr=said
            )
            if directory_lifter(trial).around(call) == 0:
                os.setxattr(trial / "upper", "user.pi", b"")
                return None
            said.seek(0)
            reason = os.fsdecode(said.readline()).strip()
    except OSError as error:
        reason = str(error)
    finally:
        remove(trial)
    if "Unknown option" in reason:
        return "Upgrade bubblewrap to 0.11 or later."
    return (
        f"Bubblewrap cannot mount an overlay here ({reason}). It needs unprivileged user namespaces, "
        "which Ubuntu and most containers restrict, and XDG_CACHE_HOME on a local file system."
    )
