"""The ways in. Each imports the machinery only once it is needed, since most of pi never runs a command."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import trio

from lanes.files.contents import Contents
from lanes.files.tree import Base, Tree
from lanes.git.repository import Repository
from lanes.workspace.interface import BackendInfo, Command, CommandResult, Workspace
from oplog import Sandbox, Settings, Snapshot

if TYPE_CHECKING:
    from lanes.workspace.local import LocalWorkspace


@asynccontextmanager
async def open_workspace(
    repository: Repository, contents: Contents, snapshot: Snapshot, base: Base, settings: Settings
) -> AsyncIterator[Workspace]:
    """Leaving removes the lanes' directories, and takes under a second even when cancelled."""
    opened: LocalWorkspace | None = None

    class OnDemand:
        async def run(self, lane: str, tree: Tree, command: Command) -> CommandResult:
            nonlocal opened
            if opened is None:
                from lanes.workspace.local import LocalWorkspace

                opened = LocalWorkspace(repository, contents, snapshot, base, settings)
            return await opened.run(lane, tree, command)

        async def release(self, lane: str) -> None:
            if opened:
                await opened.release(lane)

    interrupted = True
    try:
        yield OnDemand()
        interrupted = trio.current_effective_deadline() == -math.inf
    finally:
        if opened:
            await opened.close(interrupted=interrupted)


def describe(repository: Repository, sandbox: Sandbox) -> BackendInfo:
    """Blocks for as long as it takes to try the back ends."""
    from lanes.workspace.backends import choose_backend

    return choose_backend(repository, sandbox)


def remove_unused_caches(repository: Repository, *, dry_run: bool) -> int:
    """Remove the scratch and caches that no live process uses, and return their size in bytes."""
    from lanes.workspace.scratch import Scratch

    return Scratch(repository).sweep(dry_run=dry_run)
