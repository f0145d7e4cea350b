"""A job's life in this process: from its first op, or wherever it was cut off, to its delivery."""

import errno
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from typing import Any

import trio

from lanes.models import Model, open_models
from lanes.workspace import Workspace, open_workspace
from oplog import PiError, Plan, Settings, StorageError, UserError, ops
from oplog.words import listed
from orchestrator import apply, config, control, plan_files, settle
from orchestrator.budget import require_model
from orchestrator.compaction import Compactor
from orchestrator.engine import run_job
from orchestrator.equipment import equip
from orchestrator.gate import Gate, Pause
from orchestrator.session import Session
from orchestrator.state import Lane


@dataclass(frozen=True)
class World:
    """What a job reaches out to. Another back end, or a simulation, replaces these and nothing else."""

    open_models: Callable[[Settings], AbstractAsyncContextManager[Model]] = open_models
    open_workspace: Callable[..., AbstractAsyncContextManager[Workspace]] = open_workspace
    listen: Callable[[Session], Awaitable[None]] = control.listen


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
        if session.state.job.started.audit:
            from orchestrator.audit.deliver import write_report

            write_report(session.log)


async def resume(session: Session, overrides: Mapping[str, Any], world: World = REAL) -> None:
    """Go on with whatever is unfinished, or did not merge. A job that has no such part is left as it is."""
    state = session.state
    retry = _retry_round(session, lambda lane: not lane.succeeded) if state.job.finished else None
    settings = config.resumed(state.job.settings, overrides)
    if state.job.finished and not (
        state.applying or state.parent.cut_short or retry or state.needs_recheck(settings)
    ):
        return
    session.prepare(state.job)
    if settings.model and not state.applying and state.job.needs_model:
        require_model(settings)
    _log_resumption(session, settings)
    if retry and not state.applying:
        session.record(retry)
    await conduct(session, world)


async def resolve(session: Session, name: str, how: settle.How, overrides: Mapping[str, Any]) -> None:
    """Settle a lane's conflict as the user says. The lanes that it held up run, and the job goes on."""
    state, lane = session.state, session.log.find_lane(name)
    if not state.job.finished or state.applying:
        raise UserError(
            f"Session {state.id} has not ended.", hint=f"Let it, with `pi replay {state.last_op}`."
        )
    if lane.host is not state.parent:
        raise UserError(
            f"Lane {lane.name} is not one of the parent's own.", hint="Use `pi replay OP --fork` on it."
        )
    session.prepare(state.job)
    async with open_models(state.job.settings) as models, _workspace(session, REAL) as workspace:
        await settle.by_user(equip(session, models, workspace), lane, how)
    _log_resumption(session, config.resumed(state.job.settings, overrides))
    if retry := _retry_round(session, lambda lane: lane.status == "skipped"):
        session.record(retry)
    await conduct(session)


async def compact(session: Session, settings: Settings) -> None:
    """Between jobs, at the user's word."""
    parent, pauses = session.state.parent, list[Pause]()
    if not parent.compactable:
        raise UserError("There is nothing to compact.", hint="The history is already a summary.")
    if parent.pending:
        session.record(ops.Prompted(lane=parent.id, text="The user interrupted you."))

    def give_up(pause: Pause) -> None:
        pauses.append(pause)
        scope.cancel()

    async with open_models(settings) as models, _workspace(session, REAL) as workspace:
        with trio.CancelScope() as scope:
            compactor = Compactor(equip(session, Gate(session, models, give_up), workspace))
            if failure := await compactor.compact(parent, parent.model(settings), None):
                raise UserError(failure.detail)
    if pauses:
        raise UserError(pauses[0].reason)


def _log_resumption(session: Session, settings: Settings) -> None:
    changed = settings != session.state.job.settings
    session.record(ops.Resumed(lane=session.state.parent.id, settings=settings if changed else None))


def _retry_round(session: Session, wanted: Callable[[Lane], bool]) -> ops.Planned | None:
    """A round of the `wanted` lanes, but for those that come after a lane which would still be missing."""
    parent = session.state.parent
    lanes = {
        lane.name: lane for lane in session.state.job.lanes.values() if lane.host is parent and wanted(lane)
    }

    def held_up(lane: Lane) -> bool:
        return any(
            name not in lanes and name in parent.children and not parent.children[name].succeeded
            for name in lane.spec.after
        )

    while blocked := [lane for lane in lanes.values() if held_up(lane)]:
        lanes = {name: lane for name, lane in lanes.items() if lane not in blocked}
    plan = Plan(lanes=tuple(lane.spec for lane in lanes.values()))
    return ops.Planned(lane=parent.id, plan=plan, cause="retry") if lanes else None


def _workspace(session: Session, world: World) -> AbstractAsyncContextManager[Workspace]:
    job = session.state.job
    return world.open_workspace(
        session.project.repository, session.contents, job.started.base, job.base, job.settings
    )


async def _run(session: Session, world: World) -> None:
    parent = session.state.parent
    async with (
        world.open_models(session.state.job.settings) as models,
        _workspace(session, world) as workspace,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(world.listen, session)
        pause = await run_job(session, models, workspace)
        nursery.cancel_scope.cancel()
    if pause and pause.misconfigured:
        raise UserError(pause.reason)
    session.record(
        ops.Paused(lane=parent.id, reason=pause.reason, remedy=pause.remedy)
        if pause
        else await _deliver(session)
    )


async def _deliver(session: Session) -> ops.Finished:
    job, parent = session.state.job, session.state.parent
    if job.started.audit:
        from orchestrator.audit.deliver import write_plan

        await session.sync()
        return ops.Finished(lane=parent.id, wrote=write_plan(session.log))
    if session.log.succeeded() and job.started.job == "plan":
        await session.sync()
        return ops.Finished(lane=parent.id, wrote=plan_files.write(session.log))
    # What the user has taken back comes again only at their word.
    if session.log.succeeded() and job.applies_itself and not job.undone:
        changes = session.state.job.undelivered()
        action = f"The result is ready to apply, to {listed([change.path for change in changes])}."
        if (
            changes
            and job.settings.mode == "confirm"
            and not job.is_live
            and not await session.observer.confirm(action)
        ):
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
