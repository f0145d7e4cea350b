"""The tests drive a workspace through this module, in the same way as the agent does."""

import fcntl
from contextlib import asynccontextmanager

from lanes.files.tree import File
from lanes.workspace import Command, open_workspace
from oplog import Entry, Sandbox, Settings, content_id

HOLD_LOCK = """python3 -ISc '
import fcntl, os, sys, time
fcntl.flock(os.open(sys.argv[1], os.O_RDONLY), fcntl.LOCK_EX)
if os.fork() == 0:
    if sys.platform == "linux":
        os.setsid()
    time.sleep(600)
'"""
"""This command leaves a detached child behind, which holds the output pipe and a lock on its argument."""


class LaneTrees:
    """This class keeps each lane's tree, and applies a command's changes to it unless `keep` is false."""

    def __init__(self, workspace, base, contents):
        self.workspace, self.base, self.contents = workspace, base, contents
        self.trees = {}

    async def write(self, files, lane="a", originals=None):
        tree, originals = self.trees.get(lane, self.base), originals or {}
        await self.contents.keep(*(file.content for file in originals.values()))
        before = {path: Entry(file.mode, content_id(file.content)) for path, file in originals.items()}
        versions = {
            path: (tree.get(path) or before.get(path), text(file) if isinstance(file, str) else file)
            for path, file in files.items()
        }
        self.trees[lane] = tree.apply(await self.contents.store(versions))

    async def run(self, script, lane="a", *, keep=True, **options):
        result = await self.workspace.run(lane, self.trees.get(lane, self.base), Command(script, **options))
        if keep:
            await self.write(result.files, lane, result.originals)
        return result

    async def output_of(self, script, lane="a"):
        """Run a script that must succeed, and return its output."""
        result = await self.run(f"set -e\n{script}", lane)
        assert result.status == 0, result
        return result.output.decode()


@asynccontextmanager
async def open_lanes(repo, backend, *, setup=None, command_jobs=None, **sandbox):
    repository, snapshot, tree, contents = repo.snapshot()
    settings = Settings(setup=setup, command_jobs=command_jobs, sandbox=Sandbox(backend=backend, **sandbox))
    async with open_workspace(repository, contents, snapshot, tree.base, settings) as workspace:
        yield LaneTrees(workspace, tree, contents)


def text(content):
    return File("file", content.encode())


def is_locked(path):
    """Say whether any process still holds the lock. That finds surviving processes without their IDs."""
    with open(path) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
