"""Plans as files in the user's project. One that we did not write, or that was edited, is never replaced."""

import os
from pathlib import Path

from oplog import LaneSpec, Plan, UserError, content_id, ops
from orchestrator.plan import PlanFile, parse_plan, render_plan
from orchestrator.record import Project, Record

DEFAULT_NAME = "PLAN.md"


def read(path: Path) -> PlanFile:
    try:
        return parse_plan(path.read_bytes(), path.name)
    except OSError as error:
        raise UserError(
            f"Cannot read {path}: {error.strerror}.", hint="Write a plan with `pi plan GOAL`."
        ) from None


def check_free(project: Project, path: Path) -> None:
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise UserError(f"Cannot write a file in {path.parent}.", hint="Name another place with -o.")
    if os.path.lexists(path) and not _is_as_written(project, path):
        message = f"{path.name} exists, and is not a plan as `pi plan` wrote it."
        raise UserError(message, hint="Move it away, or name another file with -o.")


def write(record: Record) -> str:
    """Write what the parent proposed, and return its content ID."""
    state = record.state
    assert state.parent.ending and state.job.started.plan_file
    goal = state.job.started.goal
    plan = state.parent.ending.plan or Plan(
        lanes=(LaneSpec(name="all", task=goal),), brief=state.parent.answer
    )
    plan = plan.model_copy(update={"check": state.job.settings.check or plan.check})
    content = render_plan(PlanFile(title=goal, plan=plan, session=state.id)).encode(errors="surrogateescape")
    path = record.project.repository.root / state.job.started.plan_file
    if not (path.is_file() and path.read_bytes() == content):
        check_free(record.project, path)
        draft = path.with_name(f".pi-draft-{state.id}")
        draft.write_bytes(content)
        draft.replace(path)
    return content_id(content)


def logged_name(project: Project, path: Path | None) -> str:
    """Relative to the root where it can be, so that a log does not depend on where the repository is."""
    assert path
    root = project.repository.root
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def left_out(project: Project, path: Path | None, *, writing: bool) -> set[str]:
    """The plans from `pi plan` that must not become part of the base."""
    root = project.repository.root
    candidates = {root / DEFAULT_NAME, project.directory / DEFAULT_NAME, *([path] if path else [])}
    plans = (place for place in candidates if (writing and place == path) or _session_of(place))
    return {str(place.relative_to(root)) for place in plans if place.is_relative_to(root)}


def _session_of(path: Path) -> str | None:
    try:
        return read(path).session if path.is_file() else None
    except UserError:
        return None


def _is_as_written(project: Project, path: Path) -> bool:
    session = _session_of(path)
    if session is None or session not in project.store.sessions():
        return False
    oid = content_id(path.read_bytes())
    return any(isinstance(op, ops.Finished) and op.wrote == oid for op in project.store.read(session))
