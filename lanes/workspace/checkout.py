"""The back end that works everywhere: a real copy of the ground, which one lane after another uses."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import trio

from lanes.git.repository import Repository
from lanes.workspace.files import Stamp, copy, file_clock_ns, prune
from lanes.workspace.ground import Ground
from lanes.workspace.layer import Layer
from lanes.workspace.relocation import copy_relocated
from lanes.workspace.room import Room, View
from lanes.workspace.seatbelt import seatbelt_argv

if sys.platform == "linux":
    from lanes.workspace import landlock

_SUPERVISOR = Path(__file__).with_name("supervisor.py")


class CheckoutRoom(Room):
    reusable = True

    def __init__(self, directory: Path, ground: Ground) -> None:
        super().__init__(directory, ground)
        # Some tools take a project's name from its directory.
        root = directory / "at" / (ground.repository.root.name or "root")
        self.view = View(root, directory / "home", directory / "tmp")
        self._pristine: dict[str, Stamp] = {}
        self._supervisor: trio.Process | None = None

    @staticmethod
    def objects_seen_at(repository: Repository) -> Path:
        return repository.objects_dir

    def _fresh_layer(self) -> Layer:
        """Copies only what the last lane touched."""
        root, base, carried = self.view.root, self.ground.tree.base, self.ground.carried
        directories = {*base.files_under, *carried.directories}
        root.parent.mkdir(exist_ok=True)
        stamps = prune(root, directories, lambda path, stamp: self._pristine.get(path) == stamp)
        for directory in sorted(directories):
            (root / directory).mkdir(exist_ok=True)
        for path in (*base.files, *carried.files):
            if path not in stamps:
                trio.from_thread.check_cancelled()
                stamps[path] = self._copy(path)
        now_ns = file_clock_ns(root)
        self._pristine = {path: stamp for path, stamp in stamps.items() if stamp.changed_ns < now_ns}
        layer = Layer(root, self.ground.tree)
        layer.stamps = {path: stamps[path] for path in base.files}
        layer.bystanders = {path: stamps[path] for path in carried.files}
        return layer

    def _copy(self, path: str) -> Stamp:
        ground, place = self.ground, f"{self.view.root}/{path}"
        in_tree = path in ground.tree.base.files
        source = f"{ground.base_root if in_tree else ground.carried.root}/{path}"
        status = os.lstat(source)
        if in_tree or not copy_relocated(source, place, status, ground.repository.root, self.view.root):
            copy(source, place, status)
        return Stamp.of(os.lstat(place))

    async def execute(self, argv: list[str], stdin: IO[bytes], output: int) -> int:
        lifeline, held = os.pipe()
        with open(lifeline, "rb"), open(held, "wb"), self._confinement() as (ruleset, program, prefix):
            settings = str(lifeline), str(ruleset), program.hex()
            self._supervisor = await trio.lowlevel.open_process(
                [sys.executable, "-IS", _SUPERVISOR, *settings, *prefix, *argv],
                cwd="/",
                stdin=stdin,
                stdout=output,
                stderr=output,
                pass_fds=[descriptor for descriptor in (lifeline, ruleset) if descriptor >= 0],
                start_new_session=True,
            )
            return await self._supervisor.wait()

    async def settle(self) -> None:
        if self._supervisor:
            await self._supervisor.wait()

    @contextmanager
    def _confinement(self) -> Iterator[tuple[int, bytes, list[str]]]:
        """A Landlock ruleset, a seccomp program, and a program to put before the command."""
        reach = self.ground.reach
        if not self.ground.sandbox.confined:
            yield -1, b"", []
        elif sys.platform == "linux":
            with landlock.ruleset(reach, self.view) as ruleset:
                yield ruleset.fileno(), landlock.system_call_filter(reach, ruleset.abi_version), []
        else:
            yield -1, b"", seatbelt_argv(reach, self.view)
