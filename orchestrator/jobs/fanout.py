"""`pi plan --fanout`: lanes do the work, from a plan that the parent's model makes or that is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lanes.files import Globs, Tree
from oplog import LaneSpec, Plan, Settings, UserError, listed, ops
from orchestrator.delivery import plan_files
from orchestrator.engine import BASIC_TOOLSET, JobContext, check_usable, prompts
from orchestrator.engine.kind import JobKind, JobRequest, JobSetup, StartFields
from orchestrator.jobs.delegation import delegation_toolset
from orchestrator.plan import plan_each

_IF_INDIVISIBLE = (
    "If the work is small or does not divide, do it yourself. "
    "When the lanes return, deal with any failure, then answer."
)


@dataclass(frozen=True)
class WrittenPlan:
    plan: Plan
    path: Path


@dataclass(frozen=True)
class Sweep:
    """The options of `--each`."""

    globs: Sequence[str]
    task: str | None
    run: str | None
    exclude: Sequence[str] = ()
    lanes: int | None = None
    sample: int | None = None
    lane_check: str | None = None


FanoutOptions = WrittenPlan | Sweep | None
"""Without a written plan or a sweep, the parent's model makes the plan."""


class FanoutJob(JobKind[FanoutOptions]):
    system_prompt = prompts.SYSTEM_WITH_LANES
    toolsets = (BASIC_TOOLSET, delegation_toolset(runs_lanes=True))

    def validate(self, request: JobRequest[FanoutOptions]) -> None:
        # Whether a given plan needs a model is known only once its lanes are.
        if request.options is None:
            super().validate(request)

    def left_out(self, request: JobRequest[FanoutOptions]) -> set[str]:
        options = request.options
        return plan_files.left_out(
            request.project, options.path if isinstance(options, WrittenPlan) else None
        )

    def start(self, request: JobRequest[FanoutOptions], setup: JobSetup) -> StartFields:
        match request.options:
            case WrittenPlan(plan):
                return {"plan": plan}
            case Sweep() as sweep:
                links = (path for path, entry in setup.scan.base.files.items() if entry.mode == "link")
                if passed_over := sorted(filter(Globs(sweep.globs).matches, [*setup.scan.hidden, *links])):
                    setup.notify(f"Left out, as secret files or symbolic links: {listed(passed_over)}.")
                return {"plan": plan_each(Tree(setup.scan.base), setup.contents, **vars(sweep))}
            case None:
                orientation = self.orientation(request, setup)
                return {"prompt": prompts.planning(orientation, _IF_INDIVISIBLE, request.goal)}

    async def next_round(self, context: JobContext) -> ops.Planned | None:
        """Give a failed check to a `repair` lane. A codemod needs no model, but is repaired if one is set."""
        job, parent = context.session.state.job, context.session.state.parent
        if (
            job.started.plan
            and _has_model(job.settings)
            and (failure := await context.checks.repair_prompt(parent))
        ):
            plan = Plan(lanes=(LaneSpec(name="repair", task=failure),), brief=job.started.plan.brief)
            return ops.Planned(lane=parent.id, plan=plan, cause="repair")
        return None


def _has_model(settings: Settings) -> bool:
    try:
        check_usable(settings.lane_model or settings.model or "", settings)
    except UserError:
        return False
    return True
