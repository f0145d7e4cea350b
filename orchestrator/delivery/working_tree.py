"""Delivering a result to the user's working tree: merged three ways, or refused whole."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

import trio

from lanes.files import Base, SecretFiles, Tree
from lanes.git.snapshot import scan
from lanes.merge.trees import MergedTree, Steps, merge_into, merge_steps
from oplog import Change, Conflict, UserError, listed, ops
from orchestrator.delivery import writing
from orchestrator.delivery.destination import ApplyRefused, Destination, IsChecked
from orchestrator.session import Job, Lane
from orchestrator.session.writer import Session


class WorkingTree(Destination):
    def __init__(self, session: Session) -> None:
        self._session = session
        self._contents = session.contents
        self._root = session.project.repository.root

    async def deliver(self, is_checked: IsChecked = lambda tree: True) -> None:
        job = self._session.state.job
        if changes := job.undelivered():
            await self._apply(job, changes, [changes], undo=False)

    async def restore(self) -> None:
        """Apply again what the user has dropped, say with `git restore`. Files that they built on are left alone."""
        job = self._session.state.job
        if changes := job.delivered.changes():
            merged = await merge_into(await self.snapshot(changes), changes, self._contents)
            if merged.changes and not merged.conflicts:
                await self._apply(job, (), [changes], undo=False)

    async def undo(self, job: Job, lane: Lane | None = None) -> tuple[Change, ...]:
        """Take back what `job` applied, or one lane's part of it, and return what was written."""
        if lane is None:
            # Only the actual writes are reversed, so a change that the user had also made stays.
            steps = [_reversed(applied.writes) for applied in reversed(job.applies)]
            return await self._apply(job, _reversed(job.delivered.changes()), steps, undo=True)
        steps = [_reversed(changes) for owner, changes in reversed(job.contributions) if owner is lane]
        merged = await merge_steps(job.delivered_tree(), steps, self._contents)
        if merged.conflicts:
            where = listed([conflict.path for conflict in merged.conflicts])
            message = f"Later work builds on lane {lane.name} in {where}, so no file was changed."
            raise ApplyRefused(message, hint="Undo the later lanes first, or everything with `pi undo`.")
        if not merged.changes:
            raise UserError(f"Nothing of lane {lane.name} is applied.", hint="See `pi lanes list`.")
        return await self._apply(job, merged.changes, [merged.changes], undo=True)

    async def revert(self, applies: Sequence[ops.Applying]) -> tuple[Change, ...]:
        """Reverse exactly these applies, the newest first, and return what was written."""
        steps = [_reversed(applied.writes) for applied in reversed(applies)]
        reverts = tuple(applied.id for applied in applies)
        return (
            await self._apply(self._session.state.job, (), steps, undo=True, reverts=reverts) if steps else ()
        )

    async def finish_interrupted(self) -> None:
        """Finish an apply that a crash cut off. Files that it already wrote merge to no change."""
        if journal := self._session.state.applying:
            async with self._repository_lock():
                writing.remove_drafts(self._root, journal.writes)
                await self._write(await self._merge(await self.snapshot(journal.writes), [journal.writes]))

    async def snapshot(self, changes: Sequence[Change] = ()) -> Tree:
        """Scan the user's files as they are now, including any ignored ones that `changes` touch."""
        project, job = self._session.project, self._session.state.job
        secrets, without = SecretFiles(job.settings.sandbox.expose), job.started.base.without
        found = await trio.to_thread.run_sync(
            partial(scan, project.repository, secrets, without=without, into=project.store.blobs),
            abandon_on_cancel=True,
        )
        return await writing.with_ignored(self._root, found.base, changes, self._contents)

    async def conflicting_paths(self, changes: Sequence[Change]) -> list[str]:
        """List the files in which the user's edits conflict with `changes`. No other file is read."""
        return [conflict.path for conflict in (await self._merge_onto(Base(dict), changes)).conflicts]

    async def rebase_undelivered(self, base: Base) -> MergedTree:
        return await self._merge_onto(base, self._session.state.job.undelivered())

    async def _merge_onto(self, base: Base, changes: Sequence[Change]) -> MergedTree:
        current = await writing.with_ignored(self._root, base, changes, self._contents)
        return await merge_into(current, changes, self._contents)

    async def _apply(
        self,
        job: Job,
        changes: tuple[Change, ...],
        steps: Steps,
        *,
        undo: bool,
        reverts: tuple[str, ...] = (),
    ) -> tuple[Change, ...]:
        """Merge `steps` into the user's files. `changes` is what that amounts to in the job's own trees."""
        state = self._session.state
        if operation := self._session.project.repository.operation_in_progress():
            raise ApplyRefused(
                f"A git {operation} is in progress, so no file was changed.", hint="Finish or abort it first."
            )
        async with self._repository_lock():
            current = await self.snapshot([change for step in steps for change in step])
            # The user's renames can be recognised only against the job's own base.
            writes = await self._merge(current, steps, None if undo else job.delivered_tree())
            if undo and not reverts and not writes and any(steps):
                hint = "Switch to its branch, or name another session with --session."
                raise UserError(
                    "Your files do not hold that change, so there is nothing to take back.", hint=hint
                )
            # An undo will need the user's versions, and they may be in a commit that git is free to drop.
            known = {each.before.oid for each in changes if each.before}
            await self._contents.keep(
                *map(self._contents.read, {each.before.oid for each in writes if each.before} - known)
            )
            expected = job.delivered_tree().apply(_reversed(changes or steps[0]))
            self._session.append(
                ops.Applying(
                    lane=state.parent.id,
                    job=state.jobs.index(job),
                    undo=undo,
                    reverts=reverts,
                    changes=changes,
                    writes=writes,
                    drifted=current.listing() != expected.listing(),
                )
            )
            await self._write(writes)
        return writes

    async def _merge(self, current: Tree, steps: Steps, since: Tree | None = None) -> tuple[Change, ...]:
        merged = await merge_steps(current, steps, since=since, contents=self._contents)
        if conflicts := merged.conflicts or writing.obstacles(self._root, merged.changes):
            raise _refusal(conflicts)
        return merged.changes

    async def _write(self, writes: Sequence[Change]) -> None:
        session = self._session
        files = [self._contents.file(change.after) if change.after else None for change in writes]
        # An interrupt waits for the writes to end, rather than leave some files old and some new.
        with trio.CancelScope(shield=True):
            await session.sync()
            if late := await trio.to_thread.run_sync(
                writing.write_all, self._root, writes, files, session.world.sync_files
            ):
                raise _refusal(late)
            session.append(ops.Applied(lane=session.state.parent.id))
            await session.sync()

    @asynccontextmanager
    async def _repository_lock(self) -> AsyncIterator[None]:
        lock = self._session.project.store.lock()
        # The lock is polled, since a thread that waits for it could not be interrupted.
        while not lock.is_locked:
            try:
                lock.acquire(blocking=False)
            except TimeoutError:
                await trio.sleep(0.02)
        try:
            yield
        finally:
            lock.release()


def _reversed(changes: Sequence[Change]) -> tuple[Change, ...]:
    return tuple(change.reversed() for change in changes)


def _refusal(conflicts: Sequence[Conflict]) -> ApplyRefused:
    where = listed([f"{conflict.path} ({conflict.reason})" for conflict in conflicts], 10)
    hint = "Set your own edits there aside and try again. `pi lanes diff LANE` shows what a lane changed."
    return ApplyRefused(f"Your files conflict with the change, so none was touched: {where}.", hint=hint)
