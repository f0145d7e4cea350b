"""The workspace that runs commands on this machine."""

import errno
import math
import os
import shutil
import tempfile
import threading
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import trio

from lanes.files.contents import Contents
from lanes.files.tree import Base, Tree
from lanes.git.repository import Repository
from lanes.workspace.backends import choose_backend
from lanes.workspace.blocked import explain
from lanes.workspace.checkout import CheckoutRoom
from lanes.workspace.files import remove
from lanes.workspace.ground import Ground, lay_ground
from lanes.workspace.interface import Command, CommandResult
from lanes.workspace.output import Output
from lanes.workspace.room import Room
from lanes.workspace.scratch import Scratch
from lanes.workspace.shell import environment, shell_argv, shell_input
from oplog import Settings, Snapshot, UserError, storable
from oplog.disk import writing_to

FREE_BYTES_MIN = 256 << 10
# Together these keep a cancelled job's exit under a second.
SETTLING_S_MAX = 0.3
CLOSING_S_MAX = 0.4


@dataclass
class _Tenant:
    turn: trio.Lock = field(default_factory=trio.Lock)
    room: Room | None = None
    variables: dict[str, str] = field(default_factory=dict)
    is_set_up: bool = False


@dataclass(frozen=True)
class _Site:
    directory: Path
    ground: Ground
    room_type: type[Room]


class LocalWorkspace:
    def __init__(
        self, repository: Repository, contents: Contents, snapshot: Snapshot, base: Base, settings: Settings
    ) -> None:
        self._repository, self._contents, self._snapshot, self._base = repository, contents, snapshot, base
        self._settings = settings
        self._scratch = Scratch(repository)
        self._slots = trio.CapacityLimiter(settings.command_jobs or _cores())
        self._tenants = defaultdict[str, _Tenant](_Tenant)
        self._vacant: list[Room] = []
        self._opening = trio.Lock()
        self._site: _Site | None = None
        self._closing = ExitStack()

    async def run(self, lane: str, tree: Tree, command: Command) -> CommandResult:
        if "\0" in command.script:
            return CommandResult(b"bash: a command cannot contain a NUL character\n", 126)
        tenant = self._tenants[lane]
        async with tenant.turn:
            with writing_to(self._scratch.path):
                async with self._opening:
                    site = self._site = self._site or await trio.to_thread.run_sync(self._open)
                async with self._slots:
                    if tenant.room is None:
                        await self._move_in(tenant, site)
                    with self._scratch.slot() as slot:
                        tenant.variables |= {"PI_LANE": lane, "PI_SLOT": str(slot)}
                        return await self._set_up(tenant, tree) or await self._run(tenant, tree, command)

    async def release(self, lane: str) -> None:
        if tenant := self._tenants.pop(lane, None):
            async with tenant.turn:
                if tenant.room and tenant.room.reusable:
                    self._vacant.append(tenant.room)
                elif tenant.room:
                    await tenant.room.settle()
                    await trio.to_thread.run_sync(_discard, tenant.room.directory, abandon_on_cancel=True)

    async def close(self, *, interrupted: bool) -> None:
        """Removing a large tree takes longer than anyone should wait. `rm` or the next process finishes."""
        closing = threading.Thread(target=self._closing.close, daemon=True)
        closing.start()
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(closing.join, CLOSING_S_MAX, limiter=trio.CapacityLimiter(1))
            # Someone who interrupts pi expects no process to be left.
            if closing.is_alive() and self._site and not interrupted:
                await trio.run_process(
                    ["/bin/sh", "-c", 'rm -rf -- "$0" >/dev/null 2>&1 &', self._site.directory],
                    cwd="/",
                    check=False,
                    start_new_session=True,
                )

    def _open(self) -> _Site:
        sandbox = self._settings.sandbox
        backend = choose_backend(self._repository, sandbox)
        if backend.refusal:
            raise UserError(backend.refusal, hint=backend.advice or "")
        room_type: type[Room] = CheckoutRoom
        if backend.backend == "overlay":
            from lanes.workspace.overlay import OverlayRoom

            room_type = OverlayRoom
        directory = self._closing.enter_context(self._scratch.claim_run())
        self._closing.callback(_discard, directory)
        with ExitStack() as claims:
            ground = lay_ground(
                *(self._repository, self._contents, self._snapshot, self._base, sandbox),
                run_directory=directory,
                base_directory=claims.enter_context(self._scratch.claim_base()),
                objects_seen_at=room_type.objects_seen_at(self._repository),
            )
            sweeping = threading.Thread(target=self._scratch.sweep_abandoned, daemon=True)
            sweeping.start()
            self._closing.callback(sweeping.join, CLOSING_S_MAX / 2)
            self._closing.push(claims.pop_all())
        return _Site(directory, ground, room_type)

    async def _move_in(self, tenant: _Tenant, site: _Site) -> None:
        if self._vacant:
            room = self._vacant.pop()
        else:
            room = site.room_type(Path(tempfile.mkdtemp(prefix="", dir=site.directory)), site.ground)
        try:
            await room.settle()
            await trio.to_thread.run_sync(room.clear)
        except BaseException:
            self._vacant.append(room)
            raise
        tenant.room, tenant.variables = room, environment(site.ground, room.view)

    async def _set_up(self, tenant: _Tenant, tree: Tree) -> CommandResult | None:
        """The failure, if there is one. What `setup` creates is scratch, and what it changes is undone."""
        if tenant.is_set_up or not self._settings.setup:
            return None
        ran = await self._run(tenant, tree, Command(self._settings.setup, self._settings.command_timeout_s))
        assert tenant.room
        tenant.room.layer.disown(path for path, file in ran.files.items() if file and not tree.get(path))
        tenant.is_set_up = ran.status == 0
        note = f"The command did not run, because the setup command failed first: {self._settings.setup}"
        return None if tenant.is_set_up else replace(ran, files={}, notes=(note, *ran.notes))

    async def _run(self, tenant: _Tenant, tree: Tree, command: Command) -> CommandResult:
        room = tenant.room
        assert room
        layer, sieve = room.layer, room.ground.sieve
        await room.settle()
        if layer.needs_survey:
            await trio.to_thread.run_sync(layer.survey, sieve)
        if changes := tree.changes_since(layer.shows):
            files = {change.path: change.after and self._contents.file(change.after) for change in changes}
            await trio.to_thread.run_sync(layer.show, changes, files)
        layer.hand_over()
        started = trio.current_time()
        output, status = await _execute(room, command, tenant.variables)
        seconds = trio.current_time() - started
        # A command that ran out of room may have left half a file, whatever its exit status.
        if shutil.disk_usage(room.directory).free < FREE_BYTES_MIN:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        survey = await trio.to_thread.run_sync(layer.survey, sieve)
        blocked = explain(command.script, output, status != 0, room.ground, room.view, tenant.variables)
        notes = tuple(map(storable, dict.fromkeys([*survey.notes, *blocked])))
        if room.view.root != self._repository.root:
            # A checkout's own path differs from run to run, and means nothing to the file tools.
            output = output.replace(os.fsencode(f"{room.view.root}/"), b"")
        return CommandResult(output, status, survey.files, notes, seconds)


async def _execute(room: Room, command: Command, variables: dict[str, str]) -> tuple[bytes, int | None]:
    status, argv = None, shell_argv()
    with (
        Output(command.on_output) as output,
        shell_input(command.script, room.view.root, variables, room.directory) as stdin,
    ):
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(output.follow)
                with trio.move_on_after(math.inf if command.timeout_s is None else command.timeout_s):
                    status = await room.execute(argv, stdin, output.writer)
                await room.settle()
                nursery.cancel_scope.cancel()
        except* OSError as errors:
            hint = "If the system is short of processes or open files, lower --command-jobs."
            raise UserError(f"Cannot run a command: {_first(errors)}.", hint=hint) from errors
        finally:
            with trio.move_on_after(SETTLING_S_MAX, shield=True):
                await room.settle()
        return output.finish(), status


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _discard(directory: Path) -> None:
    # A later process sweeps up whatever cannot be removed now.
    with suppress(OSError):
        remove(directory)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
