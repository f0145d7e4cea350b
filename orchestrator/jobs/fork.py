"""Forking a session: a new one inherits the old one's ops, up to a chosen op."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from oplog import CorruptLog, Op, UserError, ops
from orchestrator.config.settings import resumed
from orchestrator.engine import JobRunner, require_model
from orchestrator.jobs.kinds import kind_of
from orchestrator.session import Lane, Observer, Project, SessionRecord
from orchestrator.session.writer import open_session

_CLOSING = (ops.Ended, ops.Merged, ops.Applying, ops.Applied, ops.Finished, ops.Paused, ops.Resumed)
_OWN_WORK = (
    ops.Forked,
    ops.Prompted,
    ops.Replied,
    ops.Performed,
    ops.Compacted,
    ops.Steered,
    ops.Decided,
    ops.Ran,
    ops.Checked,
    ops.Began,
    ops.Reserved,
    ops.Faulted,
)


@contextmanager
def fork_session(
    project: Project, asked: str, overrides: Mapping[str, Any], say: str | None, observer: Observer
) -> Iterator[JobRunner]:
    origin, op_id = project.store.find_op(asked)
    logged = _intact_ops(project, origin, op_id)
    target = next(op for op in reversed(logged) if op_id in (None, op.id))
    through = _before_it_closed(logged, target)
    record = SessionRecord(project, origin)
    for op in project.store.with_origins(logged[:through]):
        record.fold(op)
    job, lane = record.state.job, record.state.lanes[target.lane]
    kind = kind_of(job)
    if say is not None and not kind.has_model(job, lane):
        raise UserError(
            f"Lane {lane.name} has no model to say that to.", hint="Choose an op of a lane that has one."
        )
    if say is not None and lane.ending:
        hint = "Fork from an op of the session that this one was forked from."
        raise UserError(
            f"Lane {lane.name} had ended before this session began, so it would not hear that.", hint=hint
        )
    settings = resumed(job.settings, overrides)
    if kind.needs_model(job) and settings.model:
        require_model(settings)
    applies = [op for op in logged[through:] if isinstance(op, ops.Applying)]
    if applies and not applies[-1].undo:
        observer.on_notice(
            f"Your files hold the result of session {origin}. `pi undo --session {origin}` takes it back."
        )
    further = _unaffected(record, lane, logged[through:])
    branch = SessionRecord(project, project.store.create(job.started.base.id, job.started.goal))
    with open_session(branch, observer) as session:
        runner = JobRunner.for_logged(session, kind, job)
        session.append(
            ops.Branched(
                lane=lane.id,
                origin=origin,
                through=through,
                further=further,
                settings=settings,
                say=say,
                undone=any(op.undo for op in applies) or None,
            )
        )
        yield runner


def _intact_ops(project: Project, session: str, wanted: str | None) -> list[Op]:
    """Read a log up to any damage. The damage is an error only if it comes before the `wanted` op."""
    logged = list[Op]()
    try:
        for op in project.store.read(session):
            logged.append(op)
    except CorruptLog:
        if not any(wanted in (None, op.id) for op in logged):
            raise
    return logged


def _before_it_closed(logged: list[Op], target: Op) -> int:
    """Return the last `seq` to inherit. A fork at a lane's end begins just before it, so that the lane can go on."""
    through = target.seq
    for op in reversed(logged[: target.seq]):
        if op.lane == target.lane:
            if not (isinstance(op, _CLOSING) or (isinstance(op, ops.Steered) and op.text is None)):
                break
            through = op.seq - 1
    return through


def _unaffected(record: SessionRecord, forked: Lane, later: list[Op]) -> dict[str, int]:
    """Find how far each sibling's later work is independent of the forked lane, so that it is not paid for again."""
    if forked.parent is None or forked.parent.round is None:
        return {}
    lanes, further = forked.parent.round.lanes, {}
    unfinished = {
        lane.id: lane for lane in lanes.values() if lane is not forked and not (lane.ending or lane.round)
    }
    for op in later:
        if op.lane == forked.parent.id and not op.incidental:
            break
        if (lane := unfinished.get(op.lane)) is None:
            continue
        stop = isinstance(op, ops.Steered) and op.text is None
        independent = not stop and all(
            lanes[name].attempt.submission for name in forked.parent.round.locks.before(lane.name)
        )
        answered = isinstance(op, ops.Ended) and op.reason == "answered"
        if (
            independent
            and (answered or isinstance(op, _OWN_WORK))
            and not (isinstance(op, ops.Forked) and op.landed)
        ):
            further[op.lane] = record.fold(op).seq
        if answered or further.get(op.lane) != op.seq:
            del unfinished[op.lane]
    return further
