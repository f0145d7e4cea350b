"""The table of job kinds."""

from pkgutil import resolve_name
from typing import Any

from oplog import Settings, UserError
from orchestrator.engine import JobKind
from orchestrator.session import Job

# A kind is imported on first use, so that no job pays at start-up for the others.
JOB_KINDS = {
    "run": "orchestrator.jobs.run:RunJob",
    "chat": "orchestrator.jobs.chat:ChatJob",
    "plan": "orchestrator.jobs.planning:PlanJob",
    "fanout": "orchestrator.jobs.fanout:FanoutJob",
    "task-file": "orchestrator.jobs.task_file:TaskFileJob",
    "audit": "orchestrator.jobs.audit.job:AuditJob",
}


def kind_named(name: str) -> JobKind[Any]:
    if name not in JOB_KINDS:
        hint = (
            f"This version has: {', '.join(JOB_KINDS)}. If a newer one wrote the session, upgrade pi-lanes."
        )
        raise UserError(f"There is no kind of job {name!r}.", hint=hint)
    kind: JobKind[Any] = resolve_name(JOB_KINDS[name])()
    return kind


def guards_of(job: Job) -> Settings:
    """Return a job's settings, for a later job to inherit. An interactive job confirms by default, not by choice."""
    by_default = kind_of(job).policy.interactive and job.settings.mode == "confirm"
    return job.settings.model_copy(update={"mode": None}) if by_default else job.settings


def kind_of(job: Job) -> JobKind[Any]:
    # The log format records a task file as a `run` job with steps.
    return kind_named("task-file" if job.started.steps else job.started.job)
