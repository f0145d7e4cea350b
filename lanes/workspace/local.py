"""The local workspace runs commands on this machine."""

import errno
import os
import shutil
import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import trio

from lanes.files import Base, Contents, File, Tree
from lanes.git import Repository
from lanes.workspace.backend_choice import choose_backend
from lanes.workspace.base.extra_files import USERS_COPY
from lanes.workspace.base.shared_base import SharedBase
from lanes.workspace.checkout.directory import CheckoutDirectory
from lanes.workspace.disk.cache import WorkspaceCache
from lanes.workspace.disk.files import remove
from lanes.workspace.interface import Command, CommandResult
from lanes.workspace.lane.changes import collect_changes, mark_as_scratch
from lanes.workspace.lane.directory import LaneDirectory
from lanes.workspace.lane.hints import suggest_options
from lanes.workspace.lane.layer import WritableLayer
from lanes.workspace.lane.shell import environment, shell_argv, shell_input
from lanes.workspace.overlay.directory import OverlayDirectory
from lanes.workspace.process.runner import NUL_REFUSAL, run_command
from oplog import Change, Settings, Snapshot, UserError, storable, writing_to

FREE_BYTES_MIN = 256 << 10
# With the runner's `EXIT_WAIT_S_MAX`, this limit keeps a cancelled job's exit under a second.
CLOSING_S_MAX = 0.4


@dataclass
class _ActiveLane:
    lock: trio.Lock = field(default_factory=trio.Lock)
    directory: LaneDirectory | None = None
    variables: dict[str, str] = field(default_factory=dict)
    is_set_up: bool = False


class LocalWorkspace:
    def __init__(
        self, repository: Repository, contents: Contents, snapshot: Snapshot, base: Base, settings: Settings
    ) -> None:
        self._repository, self._contents, self._snapshot, self._base = repository, contents, snapshot, base
        self._settings = settings
        self._cache = WorkspaceCache(repository)
        self._slots = trio.CapacityLimiter(settings.command_slots())
        self._lanes = defaultdict[str, _ActiveLane](_ActiveLane)
        self._free_directories: list[LaneDirectory] = []
        self._prepare_lock = trio.Lock()
        self._shared: SharedBase | None = None
        self._directory_type: type[LaneDirectory] = CheckoutDirectory
        self._cleanup = ExitStack()

    async def run(self, lane: str, tree: Tree, command: Command) -> CommandResult:
        if "\0" in command.script:
            return CommandResult(NUL_REFUSAL, 126)
        active = self._lanes[lane]
        async with active.lock:
            with writing_to(self._cache.path):
                async with self._prepare_lock:
                    self._shared = self._shared or await trio.to_thread.run_sync(self._prepare)
                async with self._slots:
                    if active.directory is None:
                        await self._assign_directory(active, self._shared)
                    with self._cache.slot() as slot:
                        active.variables |= {"PI_LANE": lane, "PI_SLOT": str(slot)}
                        failure = await self._set_up(active, tree, command.start)
                        return failure or await self._run(active, tree, command)

    async def release(self, lane: str) -> None:
        if active := self._lanes.pop(lane, None):
            async with active.lock:
                if active.directory and active.directory.reusable:
                    self._free_directories.append(active.directory)
                elif active.directory:
                    await active.directory.wait_for_exit()
                    await trio.to_thread.run_sync(_try_remove, active.directory.path, abandon_on_cancel=True)

    async def close(self, *, interrupted: bool) -> None:
        """Start removing the directories. A large tree takes too long, so `rm` or the next pi finishes it."""
        cleanup = threading.Thread(target=self._cleanup.close, daemon=True)
        cleanup.start()
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(cleanup.join, CLOSING_S_MAX, limiter=trio.CapacityLimiter(1))
            # Someone who interrupts pi expects no process to be left.
            if cleanup.is_alive() and self._shared and not interrupted:
                argv = ["/bin/sh", "-c", 'rm -rf -- "$0" >/dev/null 2>&1 &', str(self._shared.run_directory)]
                await trio.run_process(argv, cwd="/", check=False, start_new_session=True)

    def _prepare(self) -> SharedBase:
        sandbox = self._settings.sandbox
        backend = choose_backend(self._repository, sandbox)
        if backend.refusal:
            raise UserError(backend.refusal, hint=backend.advice or "")
        if backend.backend == "overlay":
            self._directory_type = OverlayDirectory
        run_directory = self._cleanup.enter_context(self._cache.lock_run_directory())
        self._cleanup.callback(_try_remove, run_directory)
        with ExitStack() as locks:
            shared = SharedBase(
                *(self._repository, self._contents, self._snapshot, self._base, sandbox),
                run_directory=run_directory,
                base_directory=locks.enter_context(self._cache.lock_base_directory()),
                objects_mount=self._directory_type.objects_mount or self._repository.objects_dir,
            )
            remover = threading.Thread(target=self._cache.remove_abandoned, daemon=True)
            remover.start()
            self._cleanup.callback(remover.join, CLOSING_S_MAX / 2)
            self._cleanup.push(locks.pop_all())
        return shared

    async def _assign_directory(self, active: _ActiveLane, shared: SharedBase) -> None:
        directory = self._free_directories.pop() if self._free_directories else self._directory_type(shared)
        try:
            await directory.wait_for_exit()
            await trio.to_thread.run_sync(directory.clear)
        except BaseException:
            self._free_directories.append(directory)
            raise
        active.directory, active.variables = directory, environment(shared, directory.paths)

    async def _set_up(self, active: _ActiveLane, tree: Tree, start: Tree | None) -> CommandResult | None:
        """Run `setup` once, and return its result if it fails. New files become scratch; edits are undone."""
        if active.is_set_up or not self._settings.setup:
            return None
        setup = Command(self._settings.setup, self._settings.command_timeout_s, start=start)
        result = await self._run(active, tree, setup)
        created = {path for path, file in result.files.items() if file and not tree.get(path)}
        assert active.directory
        await trio.to_thread.run_sync(
            mark_as_scratch, active.directory.layer, created - result.originals.keys()
        )
        active.is_set_up = result.status == 0
        if active.is_set_up:
            return None
        notes = (
            f"The command did not run, because the setup command failed first: {setup.script}",
            *result.notes,
        )
        return replace(result, files={}, originals={}, dropped={}, notes=notes, setup_failed=True)

    async def _run(self, active: _ActiveLane, tree: Tree, command: Command) -> CommandResult:
        directory = active.directory
        assert directory
        layer, relocation = directory.layer, directory.layer.relocation
        await directory.wait_for_exit()
        await self._put_in_place(layer, tree, command.start)
        layer.mark_command_start()
        # An unconfined command may really mean the user's own files.
        script = relocation.script(command.script) if self._settings.sandbox.confined else command.script
        with ExitStack() as stack:
            stdin = stack.enter_context(
                shell_input(script, directory.paths.root, active.variables, directory.path)
            )
            on_output = command.on_output and stack.enter_context(relocation.streaming(command.on_output))
            result = await run_command(directory, shell_argv(), stdin, replace(command, on_output=on_output))
        output, failed = result.output, result.status != 0
        # A command that filled the disk may have left half a file, whatever its exit status.
        if shutil.disk_usage(directory.path).free < FREE_BYTES_MIN:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        changed = await trio.to_thread.run_sync(collect_changes, layer)
        hints = suggest_options(command.script, output, failed, directory, active.variables)
        if not self._settings.sandbox.confined:
            # Shown the repository's own path, a model might use it, and nothing would keep it from the user's files.
            output = output.replace(os.fsencode(f"{directory.paths.root}/"), b"")
        return replace(
            result,
            output=relocation.output(output),
            notes=tuple(map(storable, [*result.notes, *hints])),
            files=changed.files,
            originals=changed.originals,
            dropped={path: storable(reason) for path, reason in changed.dropped.items()},
        )

    async def _put_in_place(self, layer: WritableLayer, tree: Tree, start: Tree | None) -> None:
        """Make the layer show `tree`, and its git have `start` committed."""
        if layer.command_start_ns is not None:
            await trio.to_thread.run_sync(collect_changes, layer)
        if changes := layer.changes_to(tree):
            await trio.to_thread.run_sync(layer.apply, changes, self._files_of(changes))
        if start and start.changes_since(layer.committed):
            changes = start.changes_since(layer.shared.tree)
            await trio.to_thread.run_sync(layer.commit, start, changes, self._files_of(changes))
        # An equal tree is stored too, because comparing a tree with itself takes no time.
        layer.committed = start or layer.committed

    def _files_of(self, changes: Iterable[Change]) -> dict[str, File]:
        entries = ((change.path, change.after) for change in changes)
        return {path: self._contents.file(entry) for path, entry in entries if entry and entry != USERS_COPY}


def _try_remove(directory: Path) -> None:
    # A later process removes whatever cannot be removed now.
    with suppress(OSError):
        remove(directory)
