"""A job's life in this process: from its first op, or wherever it was cut off, to its delivery."""

import errno
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from typing import Any

import trio

from lanes.models import Model, open_models
from lanes.workspace import Workspace, open_workspace
from oplog import PiError, Plan, StorageError, UserError, ops
from oplog.words import listed
from orchestrator import apply, config, plan_files
from orchestrator.engine import Engine
from orchestrator.jobs import require_model
from orchestrator.session import Session


@dataclass(frozen=True)
class World:
    """What a job reaches out to. Another back end, or a simulation, replaces these and nothing else."""

    open_models: Callable[[], AbstractAsyncContextManager[Model]] = open_models
    open_workspace: Callable[..., AbstractAsyncContextManager[Workspace]] = open_workspace


REAL = World()


async def conduct(session: Session, world: World = REAL) -> None:
    try:
        await apply.finish_interrupted(session)
        if session.state.job.finished is None:
            await _run(session, world)
    except BaseException as raised:
        error = _cause(raised)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            error = StorageError(
                f"{error.strerror}.", hint="Free some space. Nothing that was logged is lost."
            )
        if isinstance(error, PiError | trio.Cancelled | KeyboardInterrupt):
            with suppress(StorageError):
                reason = error.message if isinstance(error, PiError) else "Interrupted."
                session.record(ops.Paused(lane=session.state.parent.id, reason=reason))
        if isinstance(error, PiError):
            raise error from None
        raise
    finally:
        with trio.CancelScope(shield=True), suppress(StorageError):
            await session.sync()


async def resume(session: Session, overrides: Mapping[str, Any], world: World = REAL) -> None:
    """Go on with whatever is unfinished, or did not merge. A job that has no such part is left as it is."""
    state, retry = session.state, _retry_round(session)
    settings = config.amend(state.job.settings, overrides)
    if state.job.finished and not (
        state.applying or state.parent.cut_short or retry or state.needs_recheck(settings)
    ):
        return
    if settings.model and not state.applying and state.job.needs_model:
        require_model(settings)
    session.learn_secrets(state.job.base)
    session.record(
        ops.Resumed(lane=state.parent.id, settings=settings if settings != state.job.settings else None)
    )
    if retry and not state.applying:
        session.record(retry)
    await conduct(session, world)


def _retry_round(session: Session) -> ops.Planned | None:
    """A round of the lanes that did not merge, once the rest of their job is over."""
    job, parent = session.state.job, session.state.parent
    specs = [lane.spec for lane in job.lanes.values() if lane.host is parent and not lane.succeeded]
    return (
        ops.Planned(lane=parent.id, plan=Plan(lanes=tuple(specs)), retry=True)
        if job.finished and specs
        else None
    )


async def _run(session: Session, world: World) -> None:
    job, parent = session.state.job, session.state.parent
    workspace_opened = world.open_workspace(
        session.project.repository, session.contents, job.started.base, job.base, job.settings
    )
    async with world.open_models() as models, workspace_opened as workspace:
        pause = await Engine(session, models, workspace).run()
    if pause and pause.misconfigured:
        raise UserError(pause.reason)
    session.record(ops.Paused(lane=parent.id, reason=pause.reason) if pause else await _deliver(session))


async def _deliver(session: Session) -> ops.Finished:
    job, parent = session.state.job, session.state.parent
    if session.log.succeeded() and job.started.job == "plan":
        await session.sync()
        return ops.Finished(lane=parent.id, wrote=plan_files.write(session.log))
    if session.log.succeeded() and job.settings.apply:
        changes = session.state.job.undelivered()
        action = f"The result is ready to apply, to {listed([change.path for change in changes])}."
        if changes and job.settings.mode == "confirm" and not await session.observer.confirm(action):
            return ops.Finished(lane=parent.id, problem="Applying the result was not confirmed.")
        try:
            await apply.deliver(session)
        except apply.ApplyRefused as refusal:
            return ops.Finished(lane=parent.id, problem=f"{refusal.message} {refusal.hint}")
    return ops.Finished(lane=parent.id)


def _cause(error: BaseException) -> BaseException:
    """Nurseries wrap what their tasks raise. Of several errors, a bug is the one that must not be lost."""
    if not isinstance(error, BaseExceptionGroup):
        return error
    causes = [_cause(inner) for inner in error.exceptions]
    return min(causes, key=lambda cause: (isinstance(cause, trio.Cancelled), isinstance(cause, PiError)))
