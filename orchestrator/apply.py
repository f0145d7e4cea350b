"""Delivering a result to the user's working tree: merged three ways, or refused whole."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import trio

from lanes.git.snapshot import scan
from lanes.merge.trees import merge_into
from lanes.secrets import SecretFiles
from lanes.tree import Tree
from oplog import Change, Conflict, PiError, ops
from oplog.words import listed
from orchestrator import worktree
from orchestrator.session import Session


class ApplyRefused(PiError):
    """The user's files stand in the way. None of them was changed."""


async def deliver(session: Session, changes: Sequence[Change], *, undo: bool = False) -> None:
    if not changes:
        return
    repository, parent = session.project.repository, session.state.parent.id
    if business := repository.unfinished_business():
        raise ApplyRefused(
            f"A git {business} is in progress, so no file was changed.", hint="Finish or abort it first."
        )
    async with _repository_lock(session):
        current = await _working_tree(session, changes)
        writes = await _merge(session, current, changes)
        job = session.state.job
        expected = Tree(job.base).apply(
            [*job.delivered.changes(), *(change.reversed() for change in changes)]
        )
        drifted = current.listing() != expected.listing()
        session.record(
            ops.Applying(lane=parent, undo=undo, changes=tuple(changes), writes=writes, drifted=drifted)
        )
        await _write(session, writes)


async def finish_interrupted(session: Session) -> None:
    """Files that were already written merge to nothing, so this writes the rest."""
    job = session.state.job
    if job.mid_apply and job.applying:
        async with _repository_lock(session):
            current = await _working_tree(session, job.applying.writes)
            await _write(session, await _merge(session, current, job.applying.writes))


async def _working_tree(session: Session, changes: Sequence[Change]) -> Tree:
    project, job = session.project, session.state.job
    secrets, without = SecretFiles(job.settings.sandbox.expose), job.started.base.without
    found = await trio.to_thread.run_sync(
        lambda: scan(project.repository, secrets, without=without, into=project.store.blobs),
        abandon_on_cancel=True,
    )
    return await worktree.with_ignored(project.repository.root, found.base, changes, session.contents)


async def _merge(session: Session, current: Tree, changes: Sequence[Change]) -> tuple[Change, ...]:
    merged = await merge_into(current, changes, session.contents)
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
    hint = "Set your own edits there aside and try again, or take the result with `pi apply --branch NAME`."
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
