"""Carrying out one tool call: from the model's JSON to the tool's outcome."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from lanes.agent.dialogue import OUTCOME_UNKNOWN
from lanes.agent.state import LaneState
from lanes.files import FILE_BYTES_MAX, TooLarge
from lanes.tools import CommandRunner, LaneFiles, Outcome, Refusal, Tool, ToolContext
from oplog import Change, Settings, ToolCall, UserError, ops


class CallHooks(Protocol):
    """The orchestrator's say in every tool call. If a hook raises `Refusal`, that is the call's result."""

    async def before_call(self, lane: LaneState, call: ToolCall) -> ToolCall:
        """Return the call that is to run, which may be rewritten."""

    async def before_changes(self, changes: tuple[Change, ...]) -> None:
        """Approve a call's file changes before they are logged."""

    async def after_changes(self) -> None:
        """React to file changes that have just been logged."""


@dataclass(frozen=True)
class ToolRunner:
    hooks: CallHooks
    commands: CommandRunner
    settings: Settings
    tools: dict[str, Tool[Any]] = field(default_factory=dict)

    async def perform(self, lane: LaneState, call: ToolCall) -> Outcome | ops.Ended:
        if call.name not in self.tools:
            return Outcome(
                f"There is no tool {call.name!r}. The tools are: {', '.join(self.tools)}.", error=True
            )
        try:
            return await self._run(self.tools[call.name], lane, await self.hooks.before_call(lane, call))
        except Refusal as refusal:
            return Outcome(str(refusal), error=True)
        except UserError as error:
            # Only the user can fix this, but the model may get by without the call.
            self.commands.notify(f"{error.message} {error.hint}")
            return Outcome(f"{error.message} {error.hint}", error=True)
        except TooLarge as error:
            return Outcome(f"{error} is over the limit of {FILE_BYTES_MAX >> 20} MB for a file.", error=True)

    async def _run(self, tool: Tool[Any], lane: LaneState, call: ToolCall) -> Outcome | ops.Ended:
        arguments = tool.signature.parse(call.arguments)
        if lane.dialogue.outcome_unknown:
            raise Refusal(OUTCOME_UNKNOWN)
        context = ToolContext(
            files=LaneFiles(self.commands.files, lane.id, lane.tree),
            commands=self.commands,
            timeout_s=self.settings.command_timeout_s,
            seconds_left=self.settings.deadline_s - lane.progress.seconds,
            scratch_lost=lane.scratch == "lost",
            start=lane.start,
        )
        if tool.authorize:
            await tool.authorize(context, arguments)
        if tool.reaches_outside(self.settings.sandbox):
            # Effects outside the lane cannot be rolled back. This op keeps a replay from repeating them.
            self.commands.journal.append(ops.Began(lane=lane.id))
            await self.commands.journal.sync()
        outcome = await tool.run(context, arguments)
        if isinstance(outcome, Outcome) and outcome.changes and not tool.changes_are_made:
            await self.hooks.before_changes(outcome.changes)
        return outcome
