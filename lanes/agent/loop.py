"""The loop that the parent and every lane run. It decides from the folded log alone, so it can begin anywhere."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

import trio

from lanes.agent.compaction import is_full
from lanes.agent.state import LaneState
from lanes.models import Failure, Request, tokens_in
from lanes.runtime import Runtime
from lanes.tools import Outcome, perform
from oplog import ToolResult, ops

IDLE_TURNS_MAX = 5
CUT_OFF = "Your reply hit the output limit, and nothing in it was run. Go on in smaller steps."
EMPTY = "Your reply was empty. Go on with the task, or say what stops you."


@dataclass(frozen=True)
class Mind:
    """The model that a lane thinks with."""

    model: str
    window: int | None
    compact: Callable[[int | None], Awaitable[Failure | None]]
    """Logs a compaction of the lane. It is given the size that overflowed, if one did."""
    may_wander: bool = True
    """Steps that a person wrote cannot, however many there are and however alike."""


async def work(runtime: Runtime, lane: LaneState, mind: Mind) -> ops.Ended:
    """Take turns until the lane answers or has to stop. The ending is the caller's to record."""
    while True:
        if lane.pending:
            ending = await _perform(runtime, lane)
        elif lane.inbox:
            runtime.journal.record(ops.Prompted(lane=lane.id, cause="user", text=lane.inbox[0]))
            continue
        else:
            ending = (
                _conclude(runtime, lane)
                or _over_limit(runtime, lane, mind)
                or await _think(runtime, lane, mind)
            )
        if ending:
            return ending


async def _think(runtime: Runtime, lane: LaneState, mind: Mind) -> ops.Ended | None:
    with trio.move_on_after(runtime.settings.deadline_s - lane.seconds):
        failure = await (
            mind.compact(None) if is_full(runtime, lane, mind.window) else _ask(runtime, lane, mind.model)
        )
        if failure and failure.cause == "overflow" and lane.compactable:
            failure = await mind.compact(tokens_in(runtime.preamble, lane.history))
        return ops.Ended(lane=lane.id, reason="error", detail=failure.detail) if failure else None
    return _out_of_time(runtime, lane)


async def _ask(runtime: Runtime, lane: LaneState, model: str) -> Failure | None:
    await runtime.journal.sync()
    began = trio.current_time()
    response = await runtime.model.reply(
        Request(lane.id, model, runtime.preamble, lane.history, partial(runtime.on_text, lane.id))
    )
    if isinstance(response, Failure):
        return response
    seconds = round(trio.current_time() - began, 3)
    runtime.journal.record(
        ops.Replied(
            lane=lane.id,
            reply=response.reply,
            usage=response.usage,
            seconds=seconds,
            output_max=response.output_max,
        )
    )
    return None


async def _perform(runtime: Runtime, lane: LaneState) -> ops.Ended | None:
    call = lane.pending[0]
    outcome = await perform(runtime, lane, call)
    if not isinstance(outcome, Outcome):
        return outcome
    result = ToolResult(
        call=call.id, text=outcome.text, error=outcome.error, output_length=outcome.output_length
    )
    runtime.journal.record(
        ops.Performed(
            lane=lane.id,
            tool=call.name,
            result=result,
            changes=outcome.changes,
            status=outcome.status,
            seconds=outcome.seconds,
            findings=outcome.findings,
            rulings=outcome.rulings,
        )
    )
    if outcome.changes:
        await runtime.supervisor.changed()
    return None


def _conclude(runtime: Runtime, lane: LaneState) -> ops.Ended | None:
    """A reply without calls ends the lane, unless it is plainly no answer. Then the model is told so."""
    if (reply := lane.final_reply) is None:
        return None
    if reply.stop == "refusal":
        return ops.Ended(lane=lane.id, reason="refused", detail="The model refused the task.")
    if reply.stop == "end" and (reply.text.strip() or lane.work.paths()):
        return ops.Ended(lane=lane.id, reason="answered")
    runtime.journal.record(ops.Prompted(lane=lane.id, text=CUT_OFF if reply.stop == "length" else EMPTY))
    return None


def _over_limit(runtime: Runtime, lane: LaneState, mind: Mind) -> ops.Ended | None:
    if mind.may_wander and lane.turns >= runtime.settings.turns_max:
        detail = f"It reached the turn limit of {lane.turns} (--max-turns)."
        return ops.Ended(lane=lane.id, reason="turn limit", detail=detail)
    if mind.may_wander and lane.idle_turns >= IDLE_TURNS_MAX:
        detail = f"It made no progress in {lane.idle_turns} repeated turns."
        return ops.Ended(lane=lane.id, reason="no progress", detail=detail)
    return _out_of_time(runtime, lane) if lane.seconds >= runtime.settings.deadline_s else None


def _out_of_time(runtime: Runtime, lane: LaneState) -> ops.Ended:
    detail = f"It reached the deadline of {runtime.settings.deadline_s:g} s (--deadline)."
    return ops.Ended(lane=lane.id, reason="deadline", detail=detail)
