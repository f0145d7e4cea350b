"""The back end that works everywhere: a real copy of the ground, which one lane after another uses."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import trio

from lanes.git.repository import Repository
from lanes.workspace.child import Child
from lanes.workspace.files import Stamp, copy, file_clock_ns, prune
from lanes.workspace.ground import Ground
from lanes.workspace.interception import Interceptor, can_intercept
from lanes.workspace.layer import Layer
from lanes.workspace.metadata import metadata_guard
from lanes.workspace.relocation import copy_relocated
from lanes.workspace.room import Room, View
from lanes.workspace.seatbelt import seatbelt_argv

if sys.platform == "linux":
    from lanes.workspace import landlock

_SUPERVISOR = Path(__file__).with_name("supervisor.py")


class _Confinement(NamedTuple):
    ruleset: int = -1
    seccomp: bytes = b""
    interceptor: Interceptor | None = None
    wrapper: Sequence[str] = ()


class CheckoutRoom(Room):
    reusable = True

    def __init__(self, directory: Path, ground: Ground) -> None:
        super().__init__(directory, ground)
        # Some tools take a project's name from its directory.
        root = directory / "at" / (ground.repository.root.name or "root")
        self.view = View(root, directory / "home", directory / "tmp")
        self._pristine: dict[str, Stamp] = {}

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
        with open(lifeline, "rb"), open(held, "wb"), self._confinement() as confinement:
            settings = str(lifeline), str(confinement.ruleset), confinement.seccomp.hex()
            self._child = Child(
                [sys.executable, "-IS", str(_SUPERVISOR), *settings, *confinement.wrapper, *argv],
                [descriptor for descriptor in (lifeline, confinement.ruleset) if descriptor >= 0],
                confinement.interceptor,
            )
            return await self._child.run(stdin, output)

    @contextmanager
    def _confinement(self) -> Iterator[_Confinement]:
        reach = self.ground.reach
        if not self.ground.sandbox.confined:
            yield _Confinement()
        elif sys.platform == "linux":
            guard = metadata_guard(reach, self.view) if can_intercept() else None
            with landlock.ruleset(reach, self.view) as ruleset:
                yield _Confinement(
                    ruleset.fileno(), landlock.system_call_filter(reach, ruleset.abi_version), guard
                )
        else:
            yield _Confinement(wrapper=seatbelt_argv(reach, self.view))
