"""Reaching a lane from another process. A request is a file in the session's private directory, until it is logged."""

import os
import time
from contextlib import suppress
from pathlib import Path

import trio

from oplog import UserError, ops
from oplog.disk import writing_to
from orchestrator.observer import Observer
from orchestrator.record import Record
from orchestrator.session import Session, open_session
from orchestrator.state import Lane

POLL_S = 0.05
PATIENCE_S = 30


async def send(record: Record, lane: Lane, text: str | None) -> None:
    """Steer `lane` with `text`, or without any, stop it. Returns once that is durable in the log."""
    _check(record, lane, text)
    request = ops.Steered(lane=lane.id, request=f"{time.time_ns()}-{os.getpid()}", text=text)
    path = _directory(record) / f"{request.request}.request"
    with writing_to(path):
        draft = path.with_suffix(".draft")
        draft.touch(0o600)
        draft.write_text(request.model_dump_json(), encoding="utf-8")
        draft.rename(path)
    with trio.move_on_after(PATIENCE_S):
        while path.exists():
            if not record.project.store.is_running(record.state.id):
                with suppress(UserError), open_session(record, Observer()) as session:
                    await take_requests(session)
            await trio.sleep(POLL_S / 5)
        return
    raise UserError(
        "The session's process does not answer.", hint="It will take the request when it goes on."
    )


async def listen(session: Session) -> None:
    while True:
        await take_requests(session)
        await trio.sleep(POLL_S)


async def take_requests(session: Session) -> None:
    for path in sorted(_directory(session.log).glob("*.request")):
        request = ops.Steered.model_validate_json(path.read_bytes())
        lane = session.state.lanes[request.lane]
        # A crash may have come between logging a request and deleting it.
        if not any(isinstance(op, ops.Steered) and op.request == request.request for op in lane.log):
            session.record(request)
        await session.sync()
        path.unlink()


def _check(record: Record, lane: Lane, text: str | None) -> None:
    if _directory(record).stat().st_uid != os.geteuid():
        raise UserError(
            f"Session {record.state.id} belongs to another user.", hint="Only its owner can steer or stop it."
        )
    if text is None and lane.host is None:
        raise UserError(
            "The parent cannot be stopped alone.", hint="Interrupt its process, and the session pauses."
        )
    if text is not None and not text.strip():
        raise UserError("There is nothing to say.", hint="Give the text in quotes.")
    if text and not record.state.job.has_model(lane):
        raise UserError(
            f"Lane {lane.name} has no model to steer.", hint="`pi lanes stop` ends a lane's command."
        )
    # One that was cut short will hear it when it is replayed.
    if lane.ending and not (text and lane.cut_short):
        hint = f"`pi replay {lane.log[-1].id} --fork --say TEXT` goes back to before its end."
        raise UserError(f"Lane {lane.name} has already ended.", hint=hint)


def _directory(record: Record) -> Path:
    return record.reader.path.parent
