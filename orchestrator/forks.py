"""Going back: a new session that inherits another's ops up to one of them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from oplog import CorruptLog, Op, UserError, ops
from orchestrator import config
from orchestrator.budget import require_model
from orchestrator.observer import Observer
from orchestrator.record import Project, Record
from orchestrator.session import Session, open_session
from orchestrator.state import Lane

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
    ops.Faulted,
)


@contextmanager
def begin(
    project: Project, asked: str, overrides: Mapping[str, Any], say: str | None, observer: Observer
) -> Iterator[Session]:
    origin, op_id = project.store.find_op(asked)
    logged = _sound_ops(project, origin, op_id)
    target = next(op for op in reversed(logged) if op_id in (None, op.id))
    through = _before_it_closed(logged, target)
    record = Record(project, origin)
    for op in project.store.with_origins(logged[:through]):
        record.fold(op)
    job, lane = record.state.job, record.state.lanes[target.lane]
    if say is not None and not job.has_model(lane):
        raise UserError(
            f"Lane {lane.name} has no model to say that to.", hint="Choose an op of a lane that has one."
        )
    if say is not None and lane.ending:
        hint = "Fork from an op of the session that this one was forked from."
        raise UserError(
            f"Lane {lane.name} had ended before this session began, so it would not hear that.", hint=hint
        )
    settings = config.resumed(job.settings, overrides)
    if job.needs_model and settings.model:
        require_model(settings)
    applies = [op for op in logged[through:] if isinstance(op, ops.Applying)]
    if applies and not applies[-1].undo:
        observer.on_notice(
            f"Your files hold the result of session {origin}. `pi undo --session {origin}` takes it back."
        )
    further = _unaffected(record, lane, logged[through:])
    branch = Record(project, project.store.create(job.started.base.id, job.started.goal))
    with open_session(branch, observer) as session:
        session.prepare(job)
        session.record(
            ops.Branched(
                lane=lane.id, origin=origin, through=through, further=further, settings=settings, say=say
            )
        )
        yield session


def _sound_ops(project: Project, session: str, wanted: str | None) -> list[Op]:
    """The part of a log before any damage, which has to hold the `wanted` op."""
    logged = list[Op]()
    try:
        for op in project.store.read(session):
            logged.append(op)
    except CorruptLog:
        if not any(wanted in (None, op.id) for op in logged):
            raise
    return logged


def _before_it_closed(logged: list[Op], target: Op) -> int:
    """A fork is for going on, so one at a lane's end begins just before that end."""
    through = target.seq
    for op in reversed(logged[: target.seq]):
        if op.lane == target.lane:
            if not (isinstance(op, _CLOSING) or (isinstance(op, ops.Steered) and op.text is None)):
                break
            through = op.seq - 1
    return through


def _unaffected(record: Record, forked: Lane, later: list[Op]) -> dict[str, int]:
    """How far each sibling's later work owes nothing to the forked lane. Keeping it saves buying it again."""
    if forked.host is None or forked.host.round is None:
        return {}
    lanes, further = forked.host.round.lanes, {}
    going = {
        lane.id: lane for lane in lanes.values() if lane is not forked and not (lane.ending or lane.round)
    }
    for op in later:
        if op.lane == forked.host.id and not op.aside:
            break
        if (lane := going.get(op.lane)) is None:
            continue
        stop = isinstance(op, ops.Steered) and op.text is None
        founded = not stop and all(
            lanes[name].part.offer for name in forked.host.round.locks.before(lane.name)
        )
        answered = isinstance(op, ops.Ended) and op.reason == "answered"
        if (
            founded
            and (answered or isinstance(op, _OWN_WORK))
            and not (isinstance(op, ops.Forked) and op.landed)
        ):
            further[op.lane] = record.fold(op).seq
        if answered or further.get(op.lane) != op.seq:
            del going[op.lane]
    return further
