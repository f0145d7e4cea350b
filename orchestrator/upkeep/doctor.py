"""What a job would run under here, and what to do about anything that is missing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lanes.git import Repository
from oplog import UserError
from orchestrator.config.providers import remarks
from orchestrator.config.settings import load_settings

if TYPE_CHECKING:
    from lanes.workspace import BackendInfo


@dataclass(frozen=True)
class Diagnosis:
    repository: str | None = None
    model: str | None = None
    workspace: "BackendInfo | None" = None
    stored_bytes: int = 0
    cache_bytes: int = 0
    problems: tuple[str, ...] = ()


def diagnose(notify: Callable[[str], None]) -> Diagnosis:
    # `pi fsck` saves 0.2 s without trio and the engine.
    from lanes.workspace import describe, remove_unused_caches
    from orchestrator.engine import require_model

    problems = remarks()
    try:
        repository = Repository.discover(Path.cwd())
    except UserError as error:
        return Diagnosis(problems=(f"{error.message} {error.hint}",))
    settings = load_settings(repository.root, {}, notify)
    try:
        require_model(settings)
    except UserError as error:
        problems.append(f"{error.message} {error.hint}")
    return Diagnosis(
        repository=str(repository.root),
        model=settings.model,
        workspace=describe(repository, settings.sandbox),
        stored_bytes=sum(path.stat().st_size for path in repository.sessions_dir.glob("*/*")),
        cache_bytes=remove_unused_caches(repository, dry_run=True),
        problems=tuple(problems),
    )


def explain(diagnosis: Diagnosis) -> Iterator[str]:
    if workspace := diagnosis.workspace:
        yield f"Repository: {diagnosis.repository}"
        yield f"Model: {diagnosis.model or 'none'}"
        yield f"Disk: {diagnosis.stored_bytes / 1e6:,.1f} MB of sessions, {diagnosis.cache_bytes / 1e6:,.1f} MB of caches"
        yield f"Back end: {workspace.backend}, confined by {workspace.confinement}"
        for heading, points in (("It enforces:", workspace.enforces), ("Its gaps:", workspace.gaps)):
            if points:
                yield from [heading, *(f"  - {point}" for point in points)]
        if workspace.refusal:
            yield f"Commands are refused: {workspace.refusal}"
        if workspace.advice:
            yield workspace.advice if workspace.refusal else f"For the overlay: {workspace.advice}"
    yield from (f"Problem: {problem}" for problem in diagnosis.problems)
