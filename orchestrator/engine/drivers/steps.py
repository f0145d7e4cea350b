"""A lane that follows the steps of a task file. The steps stand in for the model in the ordinary agent loop."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from lanes.agent.dialogue import OUTCOME_UNKNOWN
from lanes.agent.loop import AgentConfig
from lanes.models import Failure, Request, Response
from oplog import Reply, Step, ToolCall, ToolResult, Usage, ops
from orchestrator.engine.context import JobContext
from orchestrator.engine.drivers.interface import LaneDriver
from orchestrator.extensions.templates import bind, filled, placeholders_in
from orchestrator.session import Lane

MODEL = "task-file"


class StepsDriver(LaneDriver):
    async def work(self, context: JobContext, lane: Lane) -> ops.Ended:
        state = context.session.state
        history_at_start, _ = state.checkpoints[state.job.started.id]
        model = _StepsAsModel(state.job.started.steps or (), lane, len(history_at_start.messages()))
        agent = replace(context.agent, client=replace(context.agent.client, models=model))
        config = AgentConfig(
            MODEL, None, partial(context.compactor.compact, lane, MODEL), has_turn_limits=False
        )
        ending = await agent.work(lane, config)
        return await context.checks.ending(lane) if ending.reason == "answered" else ending


@dataclass(frozen=True)
class _StepsAsModel:
    """Each reply calls the tool of the first step that has not succeeded."""

    steps: Sequence[Step]
    lane: Lane
    earlier_messages: int
    """This many messages of the lane's history belong to earlier jobs."""

    async def reply(self, request: Request) -> Response | Failure:
        messages = request.history.messages()[self.earlier_messages :]
        results = [each for each in messages if isinstance(each, ToolResult)]
        passed = [each for each in results if not each.error]
        number = len(passed) + 1
        # A replay counts turns from zero again, so it retries the failed step once.
        if results and results[-1].error and (self.lane.progress.turns or self._was_just_found_interrupted()):
            return Failure("rejected", f"Step {number} failed: {results[-1].text}")
        if number > len(self.steps):
            return Response(Reply(model=MODEL, text=passed[-1].output or "Done."), Usage())
        step, earlier = self.steps[number - 1], {f"step_{n}.output": each for n, each in enumerate(passed, 1)}
        used = {name: earlier[name].output for name in placeholders_in(step.input) if name in earlier}
        if cut := next((name for name in used if earlier[name].truncated), None):
            return Failure(
                "rejected", f"Step {number} needs {cut}, which was too long to keep whole. Pass it in a file."
            )
        arguments = {
            key: bind(value, used) if (step.tool, key) == ("bash", "command") else filled(value, used)
            for key, value in step.input.items()
        }
        call = ToolCall(
            id=f"step_{number}_{len(results)}", name=step.tool, arguments=json.dumps(arguments, default=str)
        )
        return Response(Reply(model=MODEL, calls=(call,)), Usage())

    def _was_just_found_interrupted(self) -> bool:
        """A step that may have had its outside effect is retried only once the user has been told, by another replay."""
        last = self.lane.log[-1]
        return isinstance(last, ops.Performed) and last.result.text == OUTCOME_UNKNOWN

    async def release(self, lane: str) -> None:
        pass
