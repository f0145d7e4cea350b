"""Delivering a result to the user's working tree: merged three ways, or refused whole."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import trio

from lanes.files.secrets import SecretFiles
from lanes.files.tree import Base, Tree
from lanes.git.snapshot import scan
from lanes.merge.trees import Steps, merge_into, merge_steps
from oplog import Change, Conflict, PiError, UserError, ops
from oplog.words import listed
from orchestrator import worktree
from orchestrator.session import Session
from orchestrator.state import Job, Lane


class ApplyRefused(PiError):
    """The user's files stand in the way. None of them was changed."""


async def deliver(session: Session) -> None:
    """Apply what the latest job has merged and the user does not yet have."""
    job = session.state.job
    if changes := job.undelivered():
        await _move(session, job, changes, [changes], undo=False)


async def restore(session: Session) -> None:
    """Apply again what the user has since dropped, say with `git restore`. What they have built on stays."""
    job = session.state.job
    if changes := job.delivered.changes():
        merged = await merge_into(await working_tree(session, changes), changes, session.contents)
        if merged.changes and not merged.conflicts:
            await _move(session, job, (), [changes], undo=False)


async def undo(session: Session, job: Job, lane: Lane | None = None) -> tuple[Change, ...]:
    """Take back what `job` applied, or one lane's part of it. Returns what was written."""
    if lane is None:
        # What was written, not what was meant: a change that the user had made too stays theirs.
        steps = [_reversed(applied.writes) for applied in reversed(job.applies)]
        return await _move(session, job, _reversed(job.delivered.changes()), steps, undo=True)
    delivered = Tree(job.base).apply(job.delivered.changes())
    steps = [_reversed(changes) for owner, changes in reversed(job.landings) if owner is lane]
    merged = await merge_steps(delivered, steps, session.contents)
    if merged.conflicts:
        where = listed([conflict.path for conflict in merged.conflicts])
        message = f"Later work builds on lane {lane.name} in {where}, so no file was changed."
        raise ApplyRefused(message, hint="Undo the later lanes first, or everything with `pi undo`.")
    if not merged.changes:
        raise UserError(f"Nothing of lane {lane.name} is applied.", hint="See `pi lanes list`.")
    return await _move(session, job, merged.changes, [merged.changes], undo=True)


async def take_back(session: Session, applies: Sequence[ops.Applying]) -> tuple[Change, ...]:
    """Reverse exactly these writes, the newest first. Returns what was written."""
    steps = [_reversed(applied.writes) for applied in reversed(applies)]
    reverts = tuple(applied.id for applied in applies)
    return await _move(session, session.state.job, (), steps, undo=True, reverts=reverts) if steps else ()


async def finish_interrupted(session: Session) -> None:
    """Files that were already written merge to nothing, so this writes the rest."""
    if journal := session.state.applying:
        async with _repository_lock(session):
            worktree.remove_drafts(session.project.repository.root, journal.writes)
            current = await working_tree(session, journal.writes)
            await _write(session, await _merge(session, current, [journal.writes]))


async def _move(
    session: Session,
    job: Job,
    changes: tuple[Change, ...],
    steps: Steps,
    *,
    undo: bool,
    reverts: tuple[str, ...] = (),
) -> tuple[Change, ...]:
    """Make `steps` on the user's files, which amounts to `changes` in the job's terms."""
    if operation := session.project.repository.operation_in_progress():
        raise ApplyRefused(
            f"A git {operation} is in progress, so no file was changed.", hint="Finish or abort it first."
        )
    async with _repository_lock(session):
        current = await working_tree(session, [change for step in steps for change in step])
        # Only the job's own base tells which of the user's files are renames.
        writes = await _merge(
            session, current, steps, None if undo else Tree(job.base).apply(job.delivered.changes())
        )
        if undo and not reverts and not writes and any(steps):
            raise UserError(
                "Your files do not hold that change, so there is nothing to take back.",
                hint="Switch to its branch, or name another session with --session.",
            )
        # The user's own versions may be in a commit that nothing pins, and an undo will need them.
        theirs = {each.before.oid for each in writes if each.before} - {
            each.before.oid for each in changes if each.before
        }
        await session.contents.keep(*map(session.contents.read, theirs))
        expected = Tree(job.base).apply([*job.delivered.changes(), *_reversed(changes or steps[0])])
        session.record(
            ops.Applying(
                lane=session.state.parent.id,
                job=session.state.jobs.index(job),
                undo=undo,
                reverts=reverts,
                changes=changes,
                writes=writes,
                drifted=current.listing() != expected.listing(),
            )
        )
        await _write(session, writes)
    return writes


def _reversed(changes: Sequence[Change]) -> tuple[Change, ...]:
    return tuple(change.reversed() for change in changes)


async def in_the_way(session: Session, changes: Sequence[Change]) -> list[str]:
    """The files whose edits by the user conflict with `changes`. Only those paths are read."""
    current = await worktree.with_ignored(
        session.project.repository.root, Base(dict), changes, session.contents
    )
    merged = await merge_into(current, changes, session.contents)
    return [conflict.path for conflict in merged.conflicts]


async def working_tree(session: Session, changes: Sequence[Change]) -> Tree:
    project, job = session.project, session.state.job
    secrets, without = SecretFiles(job.settings.sandbox.expose), job.started.base.without
    found = await trio.to_thread.run_sync(
        lambda: scan(project.repository, secrets, without=without, into=project.store.blobs),
        abandon_on_cancel=True,
    )
    return await worktree.with_ignored(project.repository.root, found.base, changes, session.contents)


async def _merge(
    session: Session, current: Tree, steps: Steps, since: Tree | None = None
) -> tuple[Change, ...]:
    merged = await merge_steps(current, steps, since=since, contents=session.contents)
    if conflicts := merged.conflicts or worktree.obstacles(session.project.repository.root, merged.changes):
        raise _refusal(conflicts)
    return merged.changes


async def _write(session: Session, writes: Sequence[Change]) -> None:
    files = [session.contents.file(change.after) if change.after else None for change in writes]
    # An interrupt waits for this, rather than leave the files mixed.
    with trio.CancelScope(shield=True):
        await session.sync()
        if late := await trio.to_thread.run_sync(
            worktree.write_all, session.project.repository.root, writes, files
        ):
            raise _refusal(late)
        session.record(ops.Applied(lane=session.state.parent.id))
        await session.sync()


def _refusal(conflicts: Sequence[Conflict]) -> ApplyRefused:
    where = listed([f"{conflict.path} ({conflict.reason})" for conflict in conflicts], 10)
    hint = "Set your own edits there aside and try again. `pi lanes diff LANE` shows what a lane changed."
    return ApplyRefused(f"Your files conflict with the change, so none was touched: {where}.", hint=hint)


@asynccontextmanager
async def _repository_lock(session: Session) -> AsyncIterator[None]:
    from filelock import Timeout

    lock = session.project.store.lock()
    # Polled, since a thread that waits for the lock could not be interrupted.
    while not lock.is_locked:
        try:
            lock.acquire(blocking=False)
        except Timeout:
            await trio.sleep(0.02)
    try:
        yield
    finally:
        lock.release()
