"""Continuing a logged job: after a crash or a pause, to retry its failed lanes, or to settle a conflict."""

from collections.abc import Callable, Mapping
from typing import Any

from oplog import Plan, Settings, UserError, ops
from orchestrator.config.settings import resumed
from orchestrator.engine import JobRunner, require_model
from orchestrator.jobs.kinds import kind_of
from orchestrator.merging import resolve
from orchestrator.session import Lane
from orchestrator.session.writer import Session


def runner_for(session: Session) -> JobRunner:
    return JobRunner.for_logged(session, kind_of(session.state.job), session.state.job)


async def resume(session: Session, overrides: Mapping[str, Any]) -> None:
    """Go on with whatever is unfinished, did not merge, or failed the check. Any other job is left as it is."""
    state = session.state
    retry = _retry_round(session, lambda lane: not lane.succeeded) if state.job.finished else None
    # The job keeps its logged settings, whatever the config files say now.
    settings = resumed(state.job.settings, overrides)
    checked = session.record.final_check() if state.job.finished and not state.applying else None
    is_new_check = state.job.finished is not None and settings.check != state.job.settings.check
    recheck = is_new_check or (checked is not None and checked.status != 0)
    if state.job.finished and not (
        recheck or state.applying or state.parent.cut_short or retry or state.needs_recheck(settings)
    ):
        return
    runner = runner_for(session)
    if settings.model and not state.applying and runner.kind.needs_model(state.job):
        require_model(settings)
    _log_resumption(session, settings, recheck=recheck)
    if retry and not state.applying:
        session.append(retry)
    await runner.run()


async def resolve_conflict(
    session: Session, name: str, choice: resolve.Choice, overrides: Mapping[str, Any]
) -> None:
    """Settle a lane's conflict as the user says. The lanes that it held up run, and the job goes on."""
    state, lane = session.state, session.record.find_lane(name)
    if not state.job.finished or state.applying:
        raise UserError(
            f"Session {state.id} has not ended.", hint=f"Let it, with `pi replay {state.last_op}`."
        )
    if lane.parent is not state.parent:
        raise UserError(
            f"Lane {lane.name} is not one of the parent's own.", hint="Use `pi replay OP --fork` on it."
        )
    runner = runner_for(session)
    async with runner.open_context() as context:
        await resolve.by_user(context.merger, lane, choice, context.checks.before_merge)
    _log_resumption(session, resumed(state.job.settings, overrides))
    if retry := _retry_round(session, lambda lane: lane.status == "skipped"):
        session.append(retry)
    await runner.run()


def _log_resumption(session: Session, settings: Settings, *, recheck: bool = False) -> None:
    changed = settings != session.state.job.settings
    session.append(
        ops.Resumed(
            lane=session.state.parent.id, settings=settings if changed else None, recheck=recheck or None
        )
    )


def _retry_round(session: Session, wanted: Callable[[Lane], bool]) -> ops.Planned | None:
    """Plan a round of the `wanted` lanes, except those that come after a lane which would still be missing."""
    parent = session.state.parent
    lanes = {
        lane.name: lane for lane in session.state.job.lanes.values() if lane.parent is parent and wanted(lane)
    }

    def held_up(lane: Lane) -> bool:
        return any(
            name not in lanes and name in parent.children and not parent.children[name].succeeded
            for name in lane.spec.after
        )

    while blocked := {lane for lane in lanes.values() if held_up(lane)}:
        lanes = {name: lane for name, lane in lanes.items() if lane not in blocked}
    plan = Plan(lanes=tuple(lane.spec for lane in lanes.values()))
    return ops.Planned(lane=parent.id, plan=plan, cause="retry") if lanes else None
