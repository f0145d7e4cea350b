"""Delivering a result to the user's working tree: merged three ways, or refused whole."""

import errno
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Literal

import trio

from lanes.files import Base, SecretFiles, Tree
from lanes.git.snapshot import scan
from lanes.merge.trees import MergedTree, Steps, merge_into, merge_steps
from oplog import Change, Conflict, StorageError, Store, UserError, listed, ops, writing_to
from orchestrator.delivery import unlisted
from orchestrator.delivery.destination import (
    ApplyRefused,
    Destination,
    FilesChanging,
    IsChecked,
    needs_no_check,
)
from orchestrator.delivery.interrupted import MARKER, is_written, refuse_while_half_applied
from orchestrator.delivery.modes import modes_to_keep
from orchestrator.delivery.transaction import ChangedMeanwhile, Transaction
from orchestrator.session import Job, Lane
from orchestrator.session.writer import Session


class WorkingTree(Destination):
    def __init__(self, session: Session, *, asked: bool = False) -> None:
        """`asked` says that the user asked for this very write, so that it may go to any branch."""
        self._session = session
        self._state = session.state
        self._contents = session.contents
        self._repository = session.project.repository
        self._root = self._repository.root
        self._asked = asked or session.state.job.settings.mode == "confirm"

    async def deliver(self, is_checked: IsChecked = needs_no_check) -> Tree | None:
        job = self._state.job
        if not (changes := job.undelivered()):
            return self._if_unchecked(await self.snapshot(job.work.changes()), is_checked)
        async with self._turn(applying=True):
            current = await self.snapshot([*changes, *job.work.changes()])
            # The user's renames can be recognised only against the job's own base.
            return await self._apply(
                current, changes, await self._merge(current, [changes], job.delivered_tree()), is_checked
            )

    async def restore(self, is_checked: IsChecked = needs_no_check) -> Tree | None:
        """Apply again to the files that are exactly as they were before, say after `git restore`.

        Any other file is left alone: the user may have moved the change, and merging would then repeat it.
        """
        job = self._state.job
        async with self._turn(applying=True):
            current = await self.snapshot(job.work.changes())
            earlier = (
                *job.delivered.changes(),
                *(each for applied in job.applies[-1:] if not applied.undo for each in applied.writes),
            )
            dropped = {
                each.path: Change(path=each.path, before=each.before, after=each.after)
                for each in earlier
                if current.get(each.path) == each.before
            }
            # Half of a rename is not restored, since the user may have renamed the file again or deleted it.
            if any(
                current.get(each.path) not in (each.before, each.after)
                and each.path not in dropped
                and not each.before
                for each in earlier
            ):
                dropped = {path: each for path, each in dropped.items() if each.after}
            writes = await self._merge(current, [list(dropped.values())])
            return (
                await self._apply(current, (), writes, is_checked)
                if writes
                else self._if_unchecked(current, is_checked)
            )

    async def finish_interrupted(self, is_checked: IsChecked = needs_no_check) -> Tree | None:
        """Finish an apply or an undo that a crash cut off. Files that it already wrote merge to no change."""
        if (journal := self._state.applying) is None:
            return None
        async with self._turn(applying=not journal.undo):
            current = await self._after_crash(journal)
            left = [each for each in journal.writes if not is_written(each, current, self._contents)]
            writes = await self._merge(current, [left])
            tree = None if journal.undo else self._as_job_tree(current.apply(writes))
            if tree and not is_checked(tree):
                return tree
            await self._write(
                writes, journal.permissions or {}, self._applied(tree=tree.id if tree else None)
            )
        return None

    async def roll_back_interrupted(self) -> tuple[Change, ...]:
        """Take back the part of a cut-off apply that was written, and return what that wrote."""
        journal = self._state.applying
        assert journal
        async with self._turn(applying=False):
            merged = await merge_into(
                await self._after_crash(journal), _reversed(journal.writes), self._contents
            )
            if left := [conflict.path for conflict in merged.conflicts]:
                self._session.observer.on_notice(
                    f"Left as they are, since you have edited them: {listed(left)}."
                )
            # These writes are not logged, so a version that merging made can be read again only from a blob.
            self._contents.learn(merged.changes)
            made = {each.after.oid for each in merged.changes if each.after}
            made -= {each.before.oid for each in journal.writes if each.before}
            await self._contents.keep(*map(self._contents.read, made))
            await self._write(merged.changes, journal.permissions or {}, self._applied(aborted="undone"))
        return merged.changes

    async def undo(self, job: Job, lane: Lane | None = None) -> tuple[Change, ...]:
        """Take back what `job` applied, or one lane's part of it, and return what was written."""
        if lane is None:
            # Only the actual writes are reversed, so a change that the user had also made stays.
            steps = [_reversed(applied.writes) for applied in reversed(job.applies)]
            return await self._take_back(job, _reversed(job.delivered.changes()), steps, job.applies)
        steps = [_reversed(changes) for owner, changes in reversed(job.contributions) if owner is lane]
        merged = await merge_steps(job.delivered_tree(), steps, self._contents)
        if merged.conflicts:
            where = listed([conflict.path for conflict in merged.conflicts])
            message = f"Later work builds on lane {lane.name} in {where}, so no file was changed."
            raise ApplyRefused(message, hint="Undo the later lanes first, or everything with `pi undo`.")
        if not merged.changes:
            raise UserError(f"Nothing of lane {lane.name} is applied.", hint="See `pi lanes list`.")
        return await self._take_back(job, merged.changes, [merged.changes], job.applies)

    async def revert(self, applies: Sequence[ops.Applying]) -> tuple[Change, ...]:
        """Reverse exactly these applies, the newest first, and return what was written."""
        steps = [_reversed(applied.writes) for applied in reversed(applies)]
        reverts = tuple(applied.id for applied in applies)
        return await self._take_back(self._state.job, (), steps, applies, reverts) if steps else ()

    async def snapshot(self, changes: Sequence[Change] = ()) -> Tree:
        """Scan the user's files as they are now, including any ignored ones that `changes` touch."""
        job, blobs = self._state.job, self._session.project.store.blobs
        secrets, without = SecretFiles(job.settings.sandbox.expose), job.started.base.without
        found = await trio.to_thread.run_sync(
            partial(scan, self._repository, secrets, without=without, into=blobs), abandon_on_cancel=True
        )
        return await unlisted.with_ignored(self._root, found.base, changes, self._contents)

    async def conflicting_paths(self, changes: Sequence[Change]) -> list[str]:
        """List the files in which the user's edits conflict with `changes`. No other file is read."""
        return [conflict.path for conflict in (await self._merge_onto(Base(dict), changes)).conflicts]

    async def rebase_undelivered(self, base: Base) -> MergedTree:
        return await self._merge_onto(base, self._state.job.undelivered())

    async def _merge_onto(self, base: Base, changes: Sequence[Change]) -> MergedTree:
        current = await unlisted.with_ignored(self._root, base, changes, self._contents)
        return await merge_into(current, changes, self._contents)

    async def _apply(
        self, current: Tree, changes: tuple[Change, ...], writes: tuple[Change, ...], is_checked: IsChecked
    ) -> Tree | None:
        tree, parent = self._as_job_tree(current.apply(writes)), self._state.parent
        if not is_checked(tree):
            return tree
        modes = modes_to_keep(self._root, current, writes, self._contents)
        journal = ops.Applying(
            lane=parent.id,
            job=len(self._state.jobs) - 1,
            changes=changes,
            writes=writes,
            drifted=tree is not parent.tree,
            branch=self._repository.branch(),
            permissions=modes or None,
        )
        await self._write(writes, modes, self._applied(tree=tree.id), journal)
        return None

    async def _take_back(
        self,
        job: Job,
        changes: tuple[Change, ...],
        steps: Steps,
        applies: Sequence[ops.Applying],
        reverts: tuple[str, ...] = (),
    ) -> tuple[Change, ...]:
        """Merge `steps` into the user's files. `changes` is what that amounts to in the job's own trees."""
        async with self._turn(applying=False):
            current = await self.snapshot([change for step in steps for change in step])
            writes = await self._merge(current, steps)
            # The change may only be stashed, or on another branch, so the undo must not be used up.
            if not reverts and not writes and any(steps):
                hint = "Switch to its branch, restore it with `pi apply`, or name another session with --session."
                raise UserError(
                    "Your files do not hold that change, so there is nothing to take back.", hint=hint
                )
            modes = modes_to_keep(self._root, current, writes, self._contents)
            for applied in reversed(applies):
                modes |= applied.permissions or {}
            journal = ops.Applying(
                lane=self._state.parent.id,
                job=self._state.jobs.index(job),
                undo=True,
                reverts=reverts,
                changes=changes,
                writes=writes,
                permissions=modes or None,
            )
            await self._write(writes, modes, self._applied(), journal)
        return writes

    def _if_unchecked(self, files: Tree, is_checked: IsChecked) -> Tree | None:
        """With nothing to write, success must still mean that the user's files pass the check."""
        tree = self._as_job_tree(files)
        return None if is_checked(tree) else tree

    def _as_job_tree(self, files: Tree) -> Tree:
        """Express the user's files as changes to the job's result, so that a check can run on them."""
        result = self._state.parent.tree
        return result if result.listing() == files.listing() else result.apply(files.changes_since(result))

    async def _after_crash(self, journal: ops.Applying) -> Tree:
        transaction = Transaction(self._root, journal.writes, {}, {}, self._session.world.sync_files)
        with writing_to(self._root):
            transaction.clear_drafts()
        self._report_rescued(transaction)
        return await self.snapshot([*journal.writes, *self._state.job.work.changes()])

    async def _merge(self, current: Tree, steps: Steps, since: Tree | None = None) -> tuple[Change, ...]:
        merged = await merge_steps(current, steps, since=since, contents=self._contents)
        if conflicts := merged.conflicts or unlisted.obstacles(self._root, merged.changes):
            raise _refusal(conflicts)
        self._contents.learn(merged.changes)
        return merged.changes

    async def _write(
        self,
        writes: Sequence[Change],
        modes: Mapping[str, int],
        end: ops.Applied,
        journal: ops.Applying | None = None,
    ) -> None:
        """Write to the user's files, under a new `journal` or under the one that a crash left open."""
        session, base = self._session, self._state.job.base.files
        # An undo will need the replaced versions. Only the base is pinned, and git may drop any other commit.
        replaced = {each.before.oid for each in writes if each.before and each.before != base.get(each.path)}
        await self._contents.keep(*map(self._contents.read, replaced))
        files = {each.path: self._contents.file(each.after) for each in writes if each.after}
        transaction = Transaction(self._root, writes, files, modes, session.world.sync_files)
        marker = session.record.directory / MARKER
        # An interrupt waits for the writes to end, rather than leave some files old and some new.
        with trio.CancelScope(shield=True):
            if journal:
                with writing_to(marker):
                    marker.touch(0o600)
                    session.world.sync_files([marker.parent])
                session.append(journal)
            await session.sync()
            try:
                await trio.to_thread.run_sync(transaction.run)
                session.append(end)
            except (OSError, ChangedMeanwhile) as error:
                if journal and transaction.rolled_back:
                    session.append(self._applied(aborted="failed"))
                self._report_rescued(transaction)
                raise self._failure(error) from None
            finally:
                await session.sync()
                if not self._state.applying:
                    marker.unlink(missing_ok=True)

    def _applied(
        self, *, tree: str | None = None, aborted: Literal["failed", "undone"] | None = None
    ) -> ops.Applied:
        return ops.Applied(lane=self._state.parent.id, tree=tree, aborted=aborted)

    def _report_rescued(self, transaction: Transaction) -> None:
        if transaction.rescued:
            self._session.observer.on_notice(
                f"What you saved during the apply is kept in {listed(transaction.rescued)}."
            )

    def _failure(self, error: OSError | ChangedMeanwhile) -> Exception:
        state = (
            "Part of the change is written: `pi apply` finishes it, and `pi undo` takes it back."
            if self._state.applying
            else "No file was changed."
        )
        if isinstance(error, ChangedMeanwhile):
            return FilesChanging(
                f"Your files changed while they were being written: {listed(error.args)}. {state}",
                hint="Try again when they are at rest.",
            )
        message = f"Cannot write in {Path(error.filename or self._root).parent}: {error.strerror}. {state}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return StorageError(message, hint="Free some space. Nothing that was logged is lost.")
        return ApplyRefused(message, hint="Fix its permissions, and try again.")

    @asynccontextmanager
    async def _turn(self, *, applying: bool) -> AsyncIterator[None]:
        """Every write to the user's files happens in here, so none can go around these rules."""
        async with repository_lock(self._session.project.store):
            refuse_while_half_applied(self._session.project, but=self._state.id)
            if operation := self._repository.operation_in_progress():
                raise ApplyRefused(
                    f"A git {operation} is in progress, so no file was changed.",
                    hint="Finish or abort it first.",
                )
            base = self._state.job.started.base
            if (
                applying
                and not self._asked
                and base.branch
                and self._repository.has_switched(base.branch, base.head)
            ):
                raise ApplyRefused(
                    "You have switched branch since the job began, so no file was changed.",
                    hint="`pi apply` takes the result where you are now.",
                )
            yield


@asynccontextmanager
async def repository_lock(store: Store) -> AsyncIterator[None]:
    lock = store.lock()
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
