"""`pi audit`: a round of lanes examines the files, and a second round tries to refute their findings."""

from oplog import ops
from orchestrator.engine import JobContext, JobPolicy, LaneDriver, ModelDriver
from orchestrator.engine.kind import JobKind, JobRequest, JobSetup, StartFields
from orchestrator.jobs.audit import outputs, prompts
from orchestrator.jobs.audit.options import AuditOptions
from orchestrator.jobs.audit.prepare import prepare
from orchestrator.jobs.audit.review import review_plan, withheld_secrets
from orchestrator.jobs.audit.tools import AUDIT_TOOLSET
from orchestrator.merging.combine import StartingPoint
from orchestrator.session import Lane, SessionRecord


class _AuditDriver(ModelDriver):
    expected_turns = 2

    def assignment(self, lane: Lane) -> str:
        return f"You are now lane {lane.name}. {lane.spec.task}"

    async def start(self, context: JobContext, lane: Lane, point: StartingPoint) -> ops.Forked:
        forked = await super().start(context, lane, point)
        if lane.spec.attached and not lane.briefing.delivered:
            return forked.model_copy(update={"findings": tuple(withheld_secrets(context.session, lane))})
        return forked

    async def work(self, context: JobContext, lane: Lane) -> ops.Ended:
        ending = await super().work(context, lane)
        if lane.spec.attached and ending.reason == "answered" and _lost_report(lane):
            return ops.Ended(
                lane=lane.id, reason="error", detail="Its report was malformed, and it sent no other."
            )
        return ending


class AuditJob(JobKind[AuditOptions]):
    # An audit reads code that nobody vouches for, so it runs none of the project's extensions.
    policy = JobPolicy(read_only=True, runs_check=False, trusts_project=False)
    system_prompt = prompts.SYSTEM
    toolsets = (AUDIT_TOOLSET,)

    def validate(self, request: JobRequest[AuditOptions]) -> None:
        outputs.validate(request.project, request.options.delivery, request.options.baseline)
        super().validate(request)

    def start(self, request: JobRequest[AuditOptions], setup: JobSetup) -> StartFields:
        audit, plan = prepare(request, setup)
        return {"audit": audit, "plan": plan}

    def lane_driver(self, lane: Lane) -> LaneDriver:
        return _AuditDriver()

    async def next_round(self, context: JobContext) -> ops.Planned | None:
        plan = review_plan(context.session)
        return ops.Planned(lane=context.session.state.parent.id, plan=plan, cause="review") if plan else None

    async def finish(self, context: JobContext) -> ops.Finished:
        session = context.session
        return ops.Finished(lane=session.state.parent.id, wrote=outputs.write_plan(session.record))

    def after_run(self, record: SessionRecord) -> None:
        outputs.write_report(record)


def _lost_report(lane: Lane) -> bool:
    """True if the lane's last `report` call could not be parsed, so that its findings reached nobody."""
    lost = False
    for op in lane.log:
        if isinstance(op, ops.Replied) and any(call.name == "report" for call in op.reply.calls):
            lost = True
        elif isinstance(op, ops.Forked) or (isinstance(op, ops.Performed) and op.findings is not None):
            lost = False
    return lost
