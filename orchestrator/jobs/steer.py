"""Sending a lane a message, or stopping it, whichever process runs it."""

import os
import time
from contextlib import suppress

import trio

from oplog import UserError, ops
from orchestrator.jobs.kinds import kind_of
from orchestrator.session import Lane, Observer, SessionRecord, steering
from orchestrator.session.writer import open_session

TIMEOUT_S = 30


async def steer(record: SessionRecord, lane: Lane, text: str | None) -> None:
    """Send `lane` the `text` or, without any, stop it. Return once that is durable in the log."""
    _validate(record, lane, text)
    # The name only has to be unique, and to sort in the order of sending.
    path = steering.post(
        record.directory, ops.Steered(lane=lane.id, request=f"{time.time_ns()}-{os.getpid()}", text=text)
    )
    with trio.move_on_after(TIMEOUT_S):
        while path.exists():
            if not record.project.store.is_running(record.state.id):
                with suppress(UserError), open_session(record, Observer()) as session:
                    await steering.take_requests(record.directory, session.accept_steering)
            await trio.sleep(steering.POLL_S / 5)
        return
    raise UserError(
        "The session's process does not answer.", hint="It will take the request when it goes on."
    )


def _validate(record: SessionRecord, lane: Lane, text: str | None) -> None:
    if record.directory.stat().st_uid != os.geteuid():
        raise UserError(
            f"Session {record.state.id} belongs to another user.", hint="Only its owner can steer or stop it."
        )
    if text is None and lane.parent is None:
        raise UserError(
            "The parent cannot be stopped alone.", hint="Interrupt its process, and the session pauses."
        )
    if text is not None and not text.strip():
        raise UserError("There is nothing to say.", hint="Give the text in quotes.")
    if text and not kind_of(record.state.job).has_model(record.state.job, lane):
        raise UserError(
            f"Lane {lane.name} has no model to steer.", hint="`pi lanes stop` ends a lane's command."
        )
    # A lane that was cut short can still be sent a message, which it gets when it is replayed.
    if lane.ending and not (text and lane.cut_short):
        hint = f"`pi replay {lane.log[-1].id} --fork --say TEXT` goes back to before its end."
        raise UserError(f"Lane {lane.name} has already ended.", hint=hint)
