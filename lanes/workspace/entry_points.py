"""These are the package's public functions.

Most of pi never runs a command, so each function imports its implementation on first use. That saves
up to 150 ms at start-up.
"""

import math
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from lanes.files import Base, Contents, Tree
from lanes.git import Repository
from lanes.workspace.interface import BackendInfo, Command, CommandResult, Workspace
from oplog import Sandbox, Settings, Snapshot

if TYPE_CHECKING:
    from lanes.workspace.local import LocalWorkspace


@asynccontextmanager
async def open_workspace(
    repository: Repository, contents: Contents, snapshot: Snapshot, base: Base, settings: Settings
) -> AsyncIterator[Workspace]:
    """Yield a workspace. Exiting removes the lanes' directories in under a second, even if cancelled."""
    local: LocalWorkspace | None = None

    class LazyWorkspace:
        async def run(self, lane: str, tree: Tree, command: Command) -> CommandResult:
            nonlocal local
            if local is None:
                from lanes.workspace.local import LocalWorkspace

                local = LocalWorkspace(repository, contents, snapshot, base, settings)
            return await local.run(lane, tree, command)

        async def release(self, lane: str) -> None:
            if local:
                await local.release(lane)

    interrupted = True
    try:
        yield LazyWorkspace()
        interrupted = trio.current_effective_deadline() == -math.inf
    finally:
        if local:
            await local.close(interrupted=interrupted)


async def run_unconfined(
    directory: Path, script: str, environment: Mapping[str, str], timeout_s: float
) -> CommandResult:
    """Run `script` in `directory` with no sandbox and exactly `environment`. No changes are reported."""
    from lanes.workspace.process.runner import run_unconfined_command

    return await run_unconfined_command(directory, Command(script, timeout_s), environment)


def describe(repository: Repository, sandbox: Sandbox) -> BackendInfo:
    """Say how commands would run here. The call blocks while it tries out the back ends."""
    from lanes.workspace.backend_choice import choose_backend

    return choose_backend(repository, sandbox)


def remove_unused_caches(repository: Repository, *, dry_run: bool) -> int:
    """Remove the scratch and caches that no live process uses, and return their size in bytes."""
    from lanes.workspace.disk.cache import WorkspaceCache

    return WorkspaceCache(repository).remove_unused(dry_run=dry_run)
