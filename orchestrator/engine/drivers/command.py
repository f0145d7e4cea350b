"""A lane that runs one command, such as a codemod, and has no model."""

from lanes.agent.dialogue import OUTCOME_UNKNOWN
from lanes.workspace import Command
from oplog import exit_status, ops
from orchestrator.engine.checks import script_for
from orchestrator.engine.context import JobContext
from orchestrator.engine.drivers.interface import LaneDriver
from orchestrator.session import Lane


class CommandDriver(LaneDriver):
    reruns = True
    rebases_max = 1

    async def work(self, context: JobContext, lane: Lane) -> ops.Ended:
        if (ran := lane.attempt.ran) is None:
            if lane.dialogue.outcome_unknown:
                return ops.Ended(lane=lane.id, reason="error", detail=OUTCOME_UNKNOWN)
            await context.commands.permit(lane.id, lane.spec.run or "")
            if context.agent.settings.sandbox.reaches_outside:
                context.session.append(ops.Began(lane=lane.id))
            context.session.append(ran := await run_lane_command(context, lane))
        if ran.status == 0 and not ran.objection:
            return await context.checks.ending(lane)
        detail = ran.objection or f"Its command failed ({exit_status(ran.status)})."
        return ops.Ended(lane=lane.id, reason="error", detail=detail)


async def run_lane_command(context: JobContext, lane: Lane) -> ops.Ran:
    assert lane.spec.run
    command = Command(
        script_for(lane, lane.spec.run, lane.tree), context.agent.settings.deadline_s, start=lane.start
    )
    done = await context.commands.run(lane.id, lane.tree, command, scratch_lost=lane.scratch == "lost")
    return ops.Ran(
        lane=lane.id,
        output=done.output,
        saved_output=done.saved_output,
        status=done.status,
        dropped=done.dropped,
        objection=done.objection,
        changes=done.changes,
        seconds=done.seconds,
    )
