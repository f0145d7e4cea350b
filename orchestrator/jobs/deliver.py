"""Taking a logged job's result at the user's word, or taking it back."""

from dataclasses import dataclass
from datetime import datetime

from lanes.git.ignored import ignored_changed_since
from oplog import Change, UserError, ops
from orchestrator.delivery.branch import Branch
from orchestrator.delivery.working_tree import WorkingTree
from orchestrator.engine import JobRunner, deliver_checked
from orchestrator.jobs.kinds import kind_of
from orchestrator.session import Project, SessionRecord
from orchestrator.session.writer import Session


@dataclass(frozen=True)
class BranchResult:
    commits: int
    passed: bool | None
    """This says whether the check passed on the branch's tree. It is `None` if no check ran."""
    left_out: list[str]
    """The job changed these files, but git does not commit them."""
    complete: bool
    """True if the branch holds all of the job's work, and passes its check."""


async def apply(session: Session, *, force: bool) -> None:
    job, files = session.state.job, WorkingTree(session, asked=True)
    stale = _check_is_stale(session)
    async with JobRunner.for_delivery(session, kind_of(job), job).open_context() as context:
        if session.state.applying:
            await deliver_checked(context, files.finish_interrupted, force=force)
        await deliver_checked(
            context, files.deliver if job.undelivered() else files.restore, force=force, stale=stale
        )
    # A crash in the job's own apply kept it from logging its end.
    if job.finished is None and job.applies and session.state.parent.ending:
        session.append(ops.Finished(lane=session.state.parent.id))
        await session.sync()


async def make_branch(session: Session, name: str) -> BranchResult:
    job = session.state.job
    async with JobRunner.for_delivery(session, kind_of(job), job).open_context() as context:
        # A failing branch harms nothing, and the user needs it in order to fix it.
        checked = await deliver_checked(
            context,
            (branch := Branch(session, name)).deliver,
            "branch",
            force=True,
            stale=_check_is_stale(session),
        )
    passed = None if checked is None else checked.status == 0
    complete = session.record.succeeded() and passed is not False and not branch.left_out
    return BranchResult(branch.commits, passed, list(branch.left_out), complete)


def _check_is_stale(session: Session) -> bool:
    """A check also reads ignored files, such as local settings, which no tree records."""
    job, project = session.state.job, session.project
    began = datetime.fromisoformat(job.started.at).timestamp()
    return bool(job.check) and ignored_changed_since(project.repository, began)


async def undo(session: Session, lane: str | None) -> tuple[Change, ...]:
    """Take back the session's newest apply, or one lane of it, and return what was written."""
    files, cut_off = WorkingTree(session, asked=True), session.state.applying
    if cut_off and not cut_off.undo and lane is None:
        return await files.roll_back_interrupted()
    await files.finish_interrupted()
    if cut_off and cut_off.undo:
        return cut_off.writes
    job = next(job for job in reversed(session.state.jobs) if job.applies)
    return await files.undo(job, session.record.find_lane(lane) if lane else None)


def last_applied(project: Project, session: str | None) -> SessionRecord:
    """Find the session whose apply is the newest of those that can be undone."""
    newest, newest_at = None, ""
    for record in [project.read(session)] if session else project.read_all():
        state = record.state
        # Sessions come in order of their last op, so no later one can have a newer apply.
        if state.jobs and max(op.at for lane in state.lanes.values() for op in lane.log[-1:]) < newest_at:
            break
        applies = [each for job in state.jobs for each in job.applies if not each.undo]
        if (at := max((each.at for each in (*applies, state.applying) if each), default="")) > newest_at:
            newest, newest_at = record, at
    if newest is None:
        raise UserError("There is nothing to undo.", hint="`pi sessions` shows what has run here.")
    return newest
