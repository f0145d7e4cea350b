"""Plans as files in the user's project. A file that pi did not write, or that was edited, is never replaced."""

import os
from pathlib import Path

from lanes.git.snapshot import DRAFT_PREFIX
from oplog import UserError, content_id, writing_to
from orchestrator.plan import PlanFile, parse_plan, render_plan
from orchestrator.session import Project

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
        raise UserError(f"Cannot write a file in {path.parent}.", hint="Name another place.")
    if os.path.lexists(path) and not _is_as_written(project, path):
        message = f"{path.name} exists, and is not a plan as `pi plan` wrote it."
        raise UserError(message, hint="Move it away, or name another file.")


def save(project: Project, name: str, plan: PlanFile) -> str:
    path, content = project.repository.root / name, render_plan(plan).encode(errors="surrogateescape")
    if not (path.is_file() and path.read_bytes() == content):
        check_free(project, path)
        with writing_to(path):
            draft = path.with_name(f"{DRAFT_PREFIX}{content_id(content)[:16]}")
            draft.write_bytes(content)
            draft.replace(path)
    return content_id(content)


def withdraw(project: Project, name: str) -> None:
    """Remove an earlier plan, which could be mistaken for a new one. A plan that the user has edited stays."""
    if (path := project.repository.root / name).is_file() and _is_as_written(project, path):
        with writing_to(path):
            path.unlink()


def left_out(project: Project, path: Path | None = None, *, writing: bool = False) -> set[str]:
    """Name the plans from `pi plan`, which must not become part of the base."""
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
    """True if the file is exactly as some job wrote it. A job's last op has the content ID of its plan."""
    wrote = b'"wrote":"%b"' % content_id(path.read_bytes()).encode() if path.is_file() else None
    logs = map(project.store.log_path, project.store.sessions())
    return wrote is not None and any(wrote in log.read_bytes() for log in logs)
