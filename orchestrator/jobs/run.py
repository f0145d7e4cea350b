"""`pi run`: one agent does a task, and its result is checked and applied."""

from orchestrator.engine import JobKind


class RunJob(JobKind[None]):
    """Every default of `JobKind` holds, and there are no options."""
