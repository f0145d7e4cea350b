"""A lane in which a model does the work, with tools."""

from collections.abc import Sequence
from functools import partial

from lanes.agent.loop import AgentConfig
from lanes.files import TextView
from lanes.merge.trees import FileConflict
from oplog import Conflict, LaneSpec, ops
from orchestrator.engine import prompts
from orchestrator.engine.context import JobContext
from orchestrator.engine.drivers.interface import LaneDriver
from orchestrator.merging import resolve
from orchestrator.merging.combine import FailedMerge, StartingPoint
from orchestrator.plan import mentioned
from orchestrator.session import Lane


class ModelDriver(LaneDriver):
    expected_turns = 8
    rebases_max = 2

    def assignment(self, lane: Lane) -> str:
        return prompts.assignment(lane.spec, lane.briefing.brief, again=bool(lane.usages))

    async def start(self, context: JobContext, lane: Lane, point: StartingPoint) -> ops.Forked:
        # A lane that is continued brings along its unmerged work from an earlier round.
        carried = await context.merger.attempt(lane, point.tree)
        conflicts, previous = tuple(each.conflict for each in carried.open), lane.attempt.previous_ending
        said = []
        if conflicts:
            said.append(prompts.conflicts(_excerpts(context, carried.open), _rivals(lane, conflicts)))
        if not lane.briefing.delivered:
            said.append(self.assignment(lane))
        elif previous and previous.reason in ("refused", "no progress", "stopped"):
            said.append(prompts.GO_ON)
        elif previous and previous.reason == "skipped":
            said.append(prompts.CAUGHT_UP)
        await carried.write_markers()
        prompt = "\n\n".join(said) or None
        return point.as_op(
            lane, changes=carried.changes, conflicts=conflicts, rungs=carried.rungs, prompt=prompt
        )

    async def work(self, context: JobContext, lane: Lane) -> ops.Ended:
        model = lane.model(context.agent.settings)
        config = AgentConfig(
            model, context.models.facts(model).window, partial(context.compactor.compact, lane, model)
        )
        while (ending := await context.agent.work(lane, config)).reason == "answered":
            await resolve.by_parent(context.merger, lane, context.checks.before_merge)
            if failure := await context.checks.repair_prompt(lane):
                context.session.append(ops.Prompted(lane=lane.id, cause="check", text=failure))
            elif not lane.dialogue.inbox:
                return await context.checks.ending(lane)
        return ending

    async def rebase(self, context: JobContext, lane: Lane, failed: FailedMerge) -> ops.Forked | None:
        attempt = failed.attempt
        if not all(conflict.is_text for conflict in attempt.open):
            return None
        shown = [
            *((each, prompts.STILL_MARKED) for each in failed.unresolved),
            *_excerpts(context, attempt.open),
            *((each, "") for each in failed.semantic),
        ]
        await attempt.write_markers()
        return ops.Forked(
            lane=lane.id,
            moved=True,
            changes=attempt.changes,
            conflicts=failed.conflicts,
            rungs=attempt.rungs,
            prompt=prompts.conflicts(shown, _rivals(lane, failed.conflicts)),
        )


def _excerpts(context: JobContext, conflicts: Sequence[FileConflict]) -> list[tuple[Conflict, str]]:
    def excerpt(conflict: FileConflict) -> str:
        # The whole file is redacted first, since an excerpt may lack the header that marks a private key.
        return prompts.excerpt(context.session.redact(TextView(conflict.marked().content).text))

    return [(each.conflict, excerpt(each) if each.is_text else prompts.NOT_MARKED) for each in conflicts]


def _rivals(lane: Lane, conflicts: Sequence[Conflict]) -> list[LaneSpec]:
    """List the lanes whose merged work this lane conflicts with."""
    assert lane.parent
    about = " ".join(f"{conflict.path} {conflict.reason}" for conflict in conflicts)
    merges = lane.parent.child_merges
    rivals = (other for other, merged in merges if mentioned((each.path for each in merged.changes), about))
    return [other.spec for other in dict.fromkeys(rivals) if other is not lane]
