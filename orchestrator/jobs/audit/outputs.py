"""What an audit leaves behind: its report, its cache and its plan."""

import os

from oplog import AuditOutputs, UserError, writing_to
from orchestrator.delivery import plan_files
from orchestrator.jobs.audit.review import remember
from orchestrator.plan import PlanFile
from orchestrator.session import Project, SessionRecord
from orchestrator.views.audit import reports
from orchestrator.views.audit.result import AuditResult


def validate(project: Project, delivery: AuditOutputs, baseline: str | None) -> None:
    """Refuse outputs that cannot be written, before any money is spent."""
    root = project.repository.root
    if delivery.output:
        _check_output(project, delivery.output, baseline)
    if delivery.plan:
        plan_files.check_free(project, root / delivery.plan)
    if delivery.cache and (root / delivery.cache).is_file():
        raise UserError(f"The cache {project.shown(delivery.cache)} is a file.", hint="Name a directory.")


def _check_output(project: Project, name: str, baseline: str | None) -> None:
    repository = project.repository
    path = repository.root / name
    if path.is_dir() or not path.parent.is_dir():
        fault = "it is no file in a directory that exists"
    elif name == baseline:
        fault = "it is the baseline, whose findings the report leaves out"
    elif not os.path.isabs(name) and path.is_symlink():
        fault = "it is a symbolic link"
    elif path.is_file() and repository.tracks(name) and not reports.may_be_replaced(path.read_bytes()):
        fault = "git tracks it, and it is not an earlier report"
    else:
        return
    raise UserError(f"Cannot write the report to {project.shown(name)}: {fault}.", hint="Name another file.")


def write_report(record: SessionRecord) -> None:
    """Write the report however the job stopped. Files that it has not examined are reported as failed."""
    audit = record.state.job.started.audit
    assert audit
    if audit.delivery.output:
        path = record.project.repository.root / audit.delivery.output
        with writing_to(path):
            path.write_bytes(
                reports.render(AuditResult.of(record.state.job), audit.delivery.format, record.state.id)
            )
    remember(record)


def write_plan(record: SessionRecord) -> str | None:
    """Write a plan that fixes the confirmed findings, if one was asked for, and return its content ID."""
    job = record.state.job
    assert job.started.audit
    name = job.started.audit.delivery.plan
    if not name:
        return None
    if not (plan := reports.fix_plan(AuditResult.of(job))):
        plan_files.withdraw(record.project, name)
        return None
    return plan_files.save(
        record.project, name, PlanFile(title=f"Fix: {job.started.goal}", plan=plan, session=None)
    )
