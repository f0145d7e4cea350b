"""What an audit leaves behind: its report, its cache and its plan."""

from pathlib import Path

from oplog import UserError
from oplog.disk import writing_to
from orchestrator import plan_files
from orchestrator.audit import reports
from orchestrator.audit.outcome import AuditResult
from orchestrator.audit.review import remember
from orchestrator.plan import PlanFile
from orchestrator.record import Record


def check_writable(path: Path) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise UserError(f"Cannot write the report to {path}.", hint="Name a file in a directory that exists.")


def write_report(record: Record) -> None:
    """However the job has ended or stopped: what it has not examined is then reported as failed."""
    audit = record.state.job.started.audit
    assert audit
    if audit.delivery.output:
        path = record.project.repository.root / audit.delivery.output
        with writing_to(path):
            path.write_bytes(
                reports.render(AuditResult.of(record.state.job), audit.delivery.format, record.state.id)
            )
    remember(record)


def write_plan(record: Record) -> str | None:
    """Returns its content ID, if there is one to write."""
    job = record.state.job
    assert job.started.audit
    name = job.started.audit.delivery.plan
    if not (name and (plan := reports.fix_plan(AuditResult.of(job)))):
        return None
    return plan_files.save(
        record.project, name, PlanFile(title=f"Fix: {job.started.goal}", plan=plan, session=None)
    )
