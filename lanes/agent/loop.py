"""The loop that the parent and every lane run. It decides from the folded log alone, so it can resume anywhere."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

import trio

from lanes.agent.calls import ToolRunner
from lanes.agent.client import ModelClient
from lanes.agent.compaction import is_full
from lanes.agent.state import LaneState
from lanes.models import Failure
from lanes.tools import Outcome
from oplog import Settings, ops

IDLE_TURNS_MAX = 5

CUT_OFF = "Your reply hit the output limit, and nothing in it was run. Go on in smaller steps."
EMPTY = "Your reply was empty. Go on with the task, or say what stops you."


@dataclass(frozen=True)
class AgentConfig:
    model: str
    window: int | None
    compact: Callable[[int | None], Awaitable[Failure | None]]
    """This logs a compaction of the lane. If a request overflowed, its size is the argument."""
    has_turn_limits: bool = True
    """False for task files: the turn and no-progress limits apply only to models."""


@dataclass(frozen=True)
class Agent:
    client: ModelClient
    tools: ToolRunner
    settings: Settings
    on_text: Callable[[str, str], None]
    """This is called with a lane's ID and each piece of the reply that it is receiving."""

    async def work(self, lane: LaneState, config: AgentConfig) -> ops.Ended:
        """Take turns until the lane answers or has to stop. The caller logs the ending."""
        ending = None
        while ending is None:
            if lane.dialogue.pending:
                ending = await self._perform(lane)
            elif lane.dialogue.inbox:
                self.client.journal.append(
                    ops.Prompted(lane=lane.id, cause="user", text=lane.dialogue.inbox[0])
                )
            else:
                ending = (
                    self._conclude(lane) or self._over_limit(lane, config) or await self._think(lane, config)
                )
        return ending

    async def _think(self, lane: LaneState, config: AgentConfig) -> ops.Ended | None:
        with trio.move_on_after(self.settings.deadline_s - lane.progress.seconds):
            full = is_full(self.client, lane.dialogue, config.window)
            failure = await (config.compact(None) if full else self._ask(lane, config.model))
            if failure and failure.cause == "overflow" and lane.dialogue.compactable:
                failure = await config.compact(self.client.count_tokens(lane.dialogue.history))
            if failure is None:
                return None
            return ops.Ended(lane=lane.id, reason="error", detail=failure.detail, failure=failure.cause)
        return self._out_of_time(lane)

    async def _ask(self, lane: LaneState, model: str) -> Failure | None:
        began = trio.current_time()
        response = await self.client.ask(
            lane.id, model, lane.dialogue.history, partial(self.on_text, lane.id)
        )
        if isinstance(response, Failure):
            return response
        self.client.journal.append(
            ops.Replied(
                lane=lane.id,
                reply=response.reply,
                usage=response.usage,
                seconds=round(trio.current_time() - began, 3),
                output_max=response.output_max,
            )
        )
        return None

    async def _perform(self, lane: LaneState) -> ops.Ended | None:
        call = lane.dialogue.pending[0]
        outcome = await self.tools.perform(lane, call)
        if not isinstance(outcome, Outcome):
            return outcome
        self.client.journal.append(outcome.as_op(lane.id, call))
        if outcome.changes:
            await self.tools.hooks.after_changes()
        return None

    def _conclude(self, lane: LaneState) -> ops.Ended | None:
        """End the lane at a reply without calls. If that reply is cut off or empty, prompt the model instead."""
        if (reply := lane.dialogue.final_reply) is None:
            return None
        if reply.stop == "refusal":
            return ops.Ended(lane=lane.id, reason="refused", detail="The model refused the task.")
        if reply.stop == "end" and (reply.text.strip() or lane.work.paths()):
            return ops.Ended(lane=lane.id, reason="answered")
        self.client.journal.append(
            ops.Prompted(lane=lane.id, text=CUT_OFF if reply.stop == "length" else EMPTY)
        )
        return None

    def _over_limit(self, lane: LaneState, config: AgentConfig) -> ops.Ended | None:
        progress = lane.progress
        if config.has_turn_limits and progress.turns >= self.settings.turns_max:
            detail = f"It reached the turn limit of {progress.turns} (--max-turns)."
            return ops.Ended(lane=lane.id, reason="turn limit", detail=detail)
        if config.has_turn_limits and progress.idle_turns >= IDLE_TURNS_MAX:
            detail = f"It made no progress in {progress.idle_turns} repeated turns."
            return ops.Ended(lane=lane.id, reason="no progress", detail=detail)
        return self._out_of_time(lane) if progress.seconds >= self.settings.deadline_s else None

    def _out_of_time(self, lane: LaneState) -> ops.Ended:
        detail = f"It reached the deadline of {self.settings.deadline_s:g} s (--deadline)."
        return ops.Ended(lane=lane.id, reason="deadline", detail=detail)
