"""The workspace that runs commands on this machine."""

import math
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import trio

from lanes.contents import Contents
from lanes.git.repository import Repository
from lanes.secrets import SecretFiles
from lanes.tree import Base, Tree
from lanes.workspace.interface import Command, Ran
from lanes.workspace.layer import Layer
from lanes.workspace.output import Output
from lanes.workspace.scratch import Scratch, remove
from lanes.workspace.sieve import Sieve
from oplog import Settings, Snapshot


class LocalWorkspace:
    def __init__(
        self, repository: Repository, contents: Contents, snapshot: Snapshot, base: Base, settings: Settings
    ) -> None:
        self._contents = contents
        self._claim = Scratch(repository).claim_new("run")
        self._sieve = Sieve(repository, SecretFiles(settings.sandbox.expose), self._claim.path)
        self._slots = trio.CapacityLimiter(settings.command_jobs or os.cpu_count() or 1)
        self._layers: dict[str, Layer] = {}

    async def run(self, lane: str, tree: Tree, command: Command) -> Ran:
        async with self._slots:
            if lane not in self._layers:
                root = Path(tempfile.mkdtemp(dir=self._claim.path), "tree")
                root.mkdir()
                self._layers[lane] = Layer(root, Tree(Base(dict)))
            layer = self._layers[lane]
            if layer.needs_survey:
                await trio.to_thread.run_sync(layer.survey, self._sieve)
            changes = tree.changes_since(layer.shows)
            files = {change.path: change.after and self._contents.file(change.after) for change in changes}
            await trio.to_thread.run_sync(layer.show, tree, files)
            layer.hand_over()
            started, status = trio.current_time(), None
            with Output(command.on_output) as output:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(output.follow)
                    with trio.move_on_after(command.timeout_s or math.inf):
                        status = await self._execute(layer.root, command.script, output.writer)
                    nursery.cancel_scope.cancel()
                said, seconds = output.finish(), trio.current_time() - started
            survey = await trio.to_thread.run_sync(layer.survey, self._sieve)
            return Ran(said, status, survey.files, tuple(survey.notes), seconds)

    async def _execute(self, root: Path, script: str, output: int) -> int:
        (root.parent / "script").write_bytes(os.fsencode(script))
        lifeline, held = os.pipe()
        supervisor = (sys.executable, "-IS", str(Path(__file__).with_name("supervisor.py")), str(lifeline))
        shell = (shutil.which("bash") or "bash", "-c", 'eval "set --; $(<"$1")"', "bash", "../script")
        process = await trio.lowlevel.open_process(
            [*supervisor, "-1", "", *shell],
            cwd=root,
            env={**os.environ, "TMPDIR": str(root.parent)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[lifeline],
            start_new_session=True,
        )
        try:
            return await process.wait()
        finally:
            os.close(lifeline)
            os.close(held)
            with trio.move_on_after(0.4, shield=True):
                await process.wait()

    async def release(self, lane: str) -> None:
        if layer := self._layers.pop(lane, None):
            await trio.to_thread.run_sync(remove, layer.root.parent)

    async def close(self) -> None:
        with trio.move_on_after(0.5, shield=True):
            await trio.to_thread.run_sync(remove, self._claim.path, abandon_on_cancel=True)
        self._claim.let_go()
