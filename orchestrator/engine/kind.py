"""What makes one kind of job differ from another. `jobs/kinds.py` has the table of kinds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypedDict, TypeVar

from lanes.files import Base, Contents, Tree
from lanes.git import Scan
from oplog import Audit, Change, Plan, Preamble, Settings, Step, UserError, counted, listed, ops
from orchestrator.delivery import plan_files
from orchestrator.delivery.destination import ApplyRefused
from orchestrator.delivery.working_tree import WorkingTree
from orchestrator.engine import prompts
from orchestrator.engine.budget import require_model
from orchestrator.engine.context import JobContext
from orchestrator.engine.delivering import deliver_checked
from orchestrator.engine.drivers import DRIVERS, LaneDriver
from orchestrator.engine.permissions import JobPolicy
from orchestrator.engine.toolsets import BASIC_TOOLSET, Toolset
from orchestrator.extensions.loading import LoadedExtensions
from orchestrator.plan import repo_map
from orchestrator.session import Job, Lane, Project, SessionRecord
from orchestrator.session.writer import Session

Options = TypeVar("Options")


@dataclass(frozen=True, kw_only=True)
class JobRequest(Generic[Options]):
    """What the user asked for."""

    project: Project
    goal: str
    settings: Settings
    options: Options
    """Each kind of job defines its own options. They are not logged, so only `JobKind.start` can use them."""
    record: SessionRecord | None = None
    """The job continues this session's history. Without one, it starts a new session."""
    carry_over: bool = False
    """If true, the job also continues from that session's unapplied work."""
    read_trusted: Callable[[str], bytes | None] | None = None
    """If set, the project's instructions are read with this, and not from its files as they are."""

    @property
    def is_follow_up(self) -> bool:
        """True if the parent's model was prompted in the previous job, and so knows the repository."""
        return bool(self.record and self.record.state.jobs and self.record.state.job.has_prompt)


@dataclass(frozen=True)
class JobSetup:
    """What is known of a job once the user's files have been scanned."""

    scan: Scan
    contents: Contents
    preamble: Preamble
    extensions: LoadedExtensions
    notify: Callable[[str], None]


class StartFields(TypedDict, total=False):
    """The fields of `ops.Started` that a kind of job chooses. It gives the parent a `prompt` or a `plan`."""

    job: str
    prompt: str
    plan: Plan | None
    plan_file: str
    steps: tuple[Step, ...]
    audit: Audit


class JobKind(Generic[Options]):
    """By default one agent does the task, and its result is checked and applied. A kind overrides what differs.

    A kind keeps no state. Whatever it needs after `start` must come from the log, so that it survives a crash.
    The methods are listed in the order in which they are called.
    """

    policy = JobPolicy()
    system_prompt = prompts.SYSTEM
    toolsets: Sequence[Toolset] = (BASIC_TOOLSET,)

    def validate(self, request: JobRequest[Options]) -> None:
        """Raise `UserError` for whatever is wrong with the request, before the files are scanned."""
        require_model(request.settings)

    def left_out(self, request: JobRequest[Options]) -> set[str]:
        """Name the files that are not part of the project, and so not part of the base."""
        return plan_files.left_out(request.project)

    def start(self, request: JobRequest[Options], setup: JobSetup) -> StartFields:
        """Say how the job begins. This runs on a worker thread, so it may be slow."""
        return {"prompt": "\n\n".join([*self.orientation(request, setup), f"Task: {request.goal}"])}

    async def carry_over(self, session: Session, base: Base) -> tuple[Change, ...]:
        """Rebase the previous job's unapplied work onto `base`, since the history says that it was done."""
        merged = await WorkingTree(session).rebase_undelivered(base)
        if merged.conflicts:
            where = listed([conflict.path for conflict in merged.conflicts])
            message = f"The session's unapplied work conflicts with your files in {where}."
            raise UserError(message, hint="Set your edits there aside, or start afresh without -c.")
        if merged.changes:
            session.observer.on_notice(
                f"Going on from unapplied changes to {counted(len(merged.changes), 'file')}."
            )
        return merged.changes

    def parent_driver(self, job: Job) -> LaneDriver | None:
        """Choose what does the parent's work. Without a driver, `next_round` plans its rounds."""
        return DRIVERS["model"] if job.has_prompt else None

    def lane_driver(self, lane: Lane) -> LaneDriver:
        return DRIVERS[lane.spec.driver]

    async def next_round(self, context: JobContext) -> ops.Planned | None:
        """Plan one more round for a parent that has no driver, or return `None` if the work is done."""
        return None

    async def finish(self, context: JobContext) -> ops.Finished:
        """Deliver the result, once the parent has ended. `session.record.succeeded()` says how it went."""
        session, job, problem = context.session, context.session.state.job, None
        is_wanted = job.applies_itself or (job.applies and not job.undelivered())
        if session.record.succeeded() and is_wanted and not job.undone:
            problem = await self._apply(context)
        elif session.record.succeeded() and is_wanted and job.undelivered():
            problem = "You undid this job's work, so only `pi apply` applies it again."
        return ops.Finished(lane=session.state.parent.id, problem=problem)

    def after_run(self, record: SessionRecord) -> None:
        """Write whatever must exist however the run stopped, even after a pause or an interrupt."""

    def orientation(self, request: JobRequest[Options], setup: JobSetup) -> list[str]:
        """Return the paragraphs that tell a model where it is. One that has seen the repository gets no map."""
        overview = None if request.is_follow_up else repo_map(Tree(setup.scan.base))
        return prompts.orientation(overview, request.project.repository.prefix)

    def preamble(self, instructions: str = "", added: Sequence[Toolset] = ()) -> Preamble:
        """Build the system prompt and the tool list. An `added` tool replaces a built-in one of its name."""
        tools = {
            each.name: each.spec() for toolset in (*self.toolsets, *added) for each in toolset.signatures
        }
        return Preamble(system=self.system_prompt + instructions, tools=tuple(tools.values()))

    def has_model(self, job: Job, lane: Lane) -> bool:
        driver = self.lane_driver(lane) if lane.parent else self.parent_driver(job)
        return driver is not None and driver.uses_model

    def needs_model(self, job: Job) -> bool:
        if job.started.plan:
            return any(DRIVERS[spec.driver].uses_model for spec in job.started.plan.lanes)
        driver = self.parent_driver(job)
        return driver is None or driver.uses_model

    async def _apply(self, context: JobContext) -> str | None:
        session, job = context.session, context.session.state.job
        if (changes := job.undelivered()) and job.settings.mode == "confirm" and not self.policy.interactive:
            action = f"The result is ready to apply, to {listed([change.path for change in changes])}."
            if not await session.observer.confirm(action):
                return "Applying the result was not confirmed."
        try:
            if changes or context.checks.of_result():
                await deliver_checked(context, WorkingTree(session).deliver)
        except ApplyRefused as refusal:
            return f"{refusal.message} {refusal.hint}"
        return None


KindOf = Callable[[Job], JobKind[Any]]
