"""`pi plan`: the parent explores, and its `fanout` call is saved as a plan instead of being run."""

from pathlib import Path

from oplog import LaneSpec, Plan, ops
from orchestrator.delivery import plan_files
from orchestrator.engine import (
    BASIC_TOOLSET,
    JobContext,
    JobKind,
    JobPolicy,
    JobRequest,
    JobSetup,
    StartFields,
    prompts,
)
from orchestrator.jobs.delegation import delegation_toolset
from orchestrator.plan import PlanFile

_IF_INDIVISIBLE = (
    "Your fanout call is saved as a plan for review, and no file can be changed now. If the work does not "
    "divide, answer with how to do it."
)


class PlanJob(JobKind[Path]):
    """`request.options` is the path of the plan to write."""

    policy = JobPolicy(read_only=True, runs_check=False)
    # The preamble is that of a fan-out, so that the cached history is reused when the plan is run.
    system_prompt = prompts.SYSTEM_WITH_LANES
    toolsets = (BASIC_TOOLSET, delegation_toolset(runs_lanes=False))

    def validate(self, request: JobRequest[Path]) -> None:
        plan_files.check_free(request.project, request.options)
        super().validate(request)

    def left_out(self, request: JobRequest[Path]) -> set[str]:
        return plan_files.left_out(request.project, request.options, writing=True)

    def start(self, request: JobRequest[Path], setup: JobSetup) -> StartFields:
        prompt = prompts.planning(self.orientation(request, setup), _IF_INDIVISIBLE, request.goal)
        return {"prompt": prompt, "plan_file": request.project.logged_name(request.options)}

    async def finish(self, context: JobContext) -> ops.Finished:
        session = context.session
        job, parent = session.state.job, session.state.parent
        if not session.record.succeeded():
            return ops.Finished(lane=parent.id)
        assert parent.ending and job.started.plan_file
        goal = job.started.goal
        plan = parent.ending.plan or Plan(
            lanes=(LaneSpec(name="all", task=goal),), brief=parent.dialogue.answer
        )
        plan = plan.model_copy(update={"check": job.settings.check or plan.check})
        written = PlanFile(title=goal, plan=plan, session=session.state.id)
        return ops.Finished(
            lane=parent.id, wrote=plan_files.save(session.project, job.started.plan_file, written)
        )
