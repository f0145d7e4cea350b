"""A checkout is a real copy of the shared base, which one lane after another uses."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, NamedTuple

import trio

from lanes.workspace.base.shared_base import SharedBase
from lanes.workspace.checkout import supervisor
from lanes.workspace.checkout.signal_guard import signal_guard
from lanes.workspace.confinement.interception import Interceptor, can_intercept
from lanes.workspace.confinement.ipc_guard import ipc_guard
from lanes.workspace.confinement.metadata_guard import metadata_guard
from lanes.workspace.confinement.seatbelt import seatbelt_argv
from lanes.workspace.disk.files import (
    FileStamp,
    copy,
    ensure_directory,
    file_clock_ns,
    prune,
    remove,
    reset_directory,
)
from lanes.workspace.disk.relocation import Relocation
from lanes.workspace.lane.directory import LaneDirectory, LanePaths
from lanes.workspace.lane.layer import WritableLayer
from lanes.workspace.process.runner import ChildProcess

if sys.platform == "linux":
    from lanes.workspace.checkout import namespaces
    from lanes.workspace.confinement import landlock

_SUPERVISOR_THREADS = 2


class _Confinement(NamedTuple):
    ruleset: int = -1
    seccomp: bytes = b""
    interceptor: Interceptor | None = None
    wrapper: Sequence[str] = ()
    mounts: Sequence[str] = ()


class CheckoutDirectory(LaneDirectory):
    reusable = True

    def __init__(self, shared: SharedBase) -> None:
        super().__init__(shared)
        # Some tools take a project's name from its directory.
        root = self.path / "at" / (shared.repository.root.name or "root")
        self.paths = LanePaths(root, self.path / "home", self.path / "tmp")
        self._relocation = Relocation(shared.repository.root, root, self.paths.home, self.paths.tmp)
        self._unmodified: dict[str, FileStamp] = {}

    def _reset_layer(self) -> WritableLayer:
        """Restore the base by copying only the files that the previous lane touched."""
        root, base, extras = self.paths.root, self.shared.tree.base, self.shared.extras
        directories = sorted({"", *base.files_under, *extras.directories})
        ensure_directory(root.parent)
        for stray in set(root.parent.iterdir()) - {root}:
            remove(stray)
        stamps = prune(root, set(directories), lambda path, stamp: self._unmodified.get(path) == stamp)
        for directory in directories:
            try:
                if FileStamp.of(os.lstat(f"{root}/{directory}")) != self._unmodified.get(directory):
                    reset_directory(root / directory, model=self.paths.tmp)
            except FileNotFoundError:
                (root / directory).mkdir()
        for path in (*base.files, *extras.files):
            if path not in stamps:
                trio.from_thread.check_cancelled()
                stamps[path] = self._copy(path)
        stamps |= {path: FileStamp.of(os.lstat(f"{root}/{path}")) for path in directories}
        now_ns = file_clock_ns(root)
        self._unmodified = {path: stamp for path, stamp in stamps.items() if stamp.changed_ns < now_ns}
        layer = WritableLayer(root, self.shared, self._relocation)
        layer.stamps = {path: stamps[path] for path in layer.tree.base.files}
        layer.scratch_stamps = {path: stamps[path] for path in extras.files - extras.watched}
        return layer

    def _copy(self, path: str) -> FileStamp:
        shared, target = self.shared, f"{self.paths.root}/{path}"
        if path in shared.tree.base.files:
            source = f"{shared.tree_root}/{path}"
            copy(source, target, os.lstat(source))
        else:
            self._relocation.copy(f"{shared.extras.root}/{path}", target)
        return FileStamp.of(os.lstat(target))

    async def execute(self, argv: list[str], stdin: IO[bytes], output: int) -> int:
        # The supervisor kills the command when this pipe closes.
        exit_pipe, exit_pipe_writer = os.pipe()
        with open(exit_pipe, "rb"), open(exit_pipe_writer, "wb"), self._confinement() as confinement:
            processes_max = self.limits.kernel_process_limit() if self.limits else 0
            settings = map(str, (exit_pipe, confinement.ruleset, confinement.seccomp.hex(), processes_max))
            command = (*confinement.wrapper, *argv)
            self._process = ChildProcess(
                [sys.executable, "-IS", supervisor.__file__, *settings, *confinement.mounts, "--", *command],
                [descriptor for descriptor in (exit_pipe, confinement.ruleset) if descriptor >= 0],
                confinement.interceptor,
                helper_threads=_SUPERVISOR_THREADS if confinement.mounts else 0,
            )
            return await self._process.run(stdin, output)

    @contextmanager
    def _confinement(self) -> Iterator[_Confinement]:
        policy = self.shared.policy
        if not self.shared.sandbox.confined:
            yield _Confinement()
        elif sys.platform == "linux":
            with landlock.ruleset(policy, self.paths) as ruleset:
                abi = ruleset.abi_version
                confined = _Confinement(ruleset.fileno(), landlock.system_call_filter(policy, abi))
                if namespaces.uses_namespaces(policy):
                    yield confined._replace(mounts=namespaces.mounts(policy, self.path, abi))
                elif can_intercept():
                    guards = metadata_guard(policy, self.paths) | ipc_guard()
                    if abi < landlock.SIGNAL_ABI:
                        guards |= signal_guard()
                    yield confined._replace(interceptor=guards)
                else:
                    yield confined
        else:
            yield _Confinement(wrapper=seatbelt_argv(policy, self.paths))
