"""A TypeScript Pi session is imported as a finished job of a new session, whose base is the files as they are now."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import trio

from lanes.agent.instructions import instructions, read_through_link
from lanes.files import SecretFiles, Tree
from lanes.git.snapshot import scan
from lanes.models.presets import PRESETS
from oplog import Prompt, Settings, counted, listed, one_line, ops
from orchestrator.config.providers import redactor_for
from orchestrator.config.settings import load_settings
from orchestrator.delivery import plan_files
from orchestrator.engine import JobKind
from orchestrator.session import Observer, Project, SessionRecord
from orchestrator.session.writer import Session, open_session
from orchestrator.upkeep.importing.histories import histories
from orchestrator.upkeep.importing.history_writer import HistoryWriter
from orchestrator.upkeep.importing.session_file import SessionFile

_OUR_PROVIDER = {"google": "gemini"}


@dataclass(frozen=True)
class Imported:
    session: str
    op: str
    model: str | None
    """The conversation goes on with this model, unless the user chooses another."""
    messages: int
    branches: int
    compactions: int
    notes: list[str]


async def import_file(project: Project, path: Path | str, kind: JobKind[Any]) -> Imported:
    """Import a session file. If it is damaged or is not a session, raise `UserError` before anything is written."""
    repository, store, notices = project.repository, project.store, list[str]()
    file = await trio.to_thread.run_sync(SessionFile.read, project.directory / path)
    settings = load_settings(repository.root, {}, notices.append)
    settings = settings.model_copy(update={"model": settings.model or _their_model(file, settings)})
    secrets, without = SecretFiles(settings.sandbox.expose), plan_files.left_out(project)
    with store.in_use():
        found = await trio.to_thread.run_sync(
            partial(scan, repository, secrets, without=without, into=store.blobs)
        )
        base = found.pin(repository, store.blobs)
        redact = redactor_for(repository, store.blobs, base, found.base.files_under, settings)
        goal = f"Imported: {one_line(redact(_title(file)), 200)}"
        read = partial(read_through_link, Tree(found.base), project.open_contents())
        preamble = kind.preamble(instructions(repository.root, repository.prefix, read))
        record = SessionRecord(project, store.create(base.id, goal))
        record.bases[base.id] = found.base
        # An empty prompt adds no message. A prompt of `None` would mean a job that has no model, even in a fork.
        started = ops.Started(
            lane=record.state.id,
            job="run",
            goal=goal,
            base=base,
            settings=settings,
            preamble=preamble,
            prompt="",
        )
        with open_session(record, Observer()) as session:
            session.redact = redact
            await _write(session, started, file)
    return Imported(
        session=record.state.id,
        op=record.state.last_op,
        model=settings.model,
        messages=sum(entry.message is not None for entry in file.entries.values()),
        branches=len(file.leaves()),
        compactions=sum(entry.compaction is not None for entry in file.entries.values()),
        notes=[*notices, *_notes(project, file, settings)],
    )


async def _write(session: Session, started: ops.Started, file: SessionFile) -> None:
    try:
        session.append(started)
        writer = HistoryWriter(session)
        for history in histories(file):
            writer.write(history)
        session.append(ops.Ended(lane=started.lane, reason="answered"))
        session.append(ops.Finished(lane=started.lane))
        await session.sync()
    except BaseException:
        # Half an import would pass for a crash, and a replay would run its open calls.
        session.project.store.log_path(session.state.id).unlink()
        raise


def _title(file: SessionFile) -> str:
    prompts = (entry.message.text for entry in file.entries.values() if isinstance(entry.message, Prompt))
    return file.name or next(prompts, "a conversation")


def _their_model(file: SessionFile, settings: Settings) -> str | None:
    provider, _, name = (file.leaf.model or "").partition("/")
    if provider not in settings.providers:
        provider = _OUR_PROVIDER.get(provider, provider)
    return f"{provider}/{name}" if provider in PRESETS | settings.providers else None


def _notes(project: Project, file: SessionFile, settings: Settings) -> Iterator[str]:
    if file.left_out:
        yield f"Left out: {listed([counted(count, noun) for noun, count in file.left_out.items()])}."
    if file.cwd and Path(file.cwd) != project.repository.root:
        yield f"Its paths are from {file.cwd}. Here they are from {project.repository.root}."
    if file.leaf.model and not settings.model:
        yield f"Its model, {file.leaf.model}, has no provider here. Choose one with --model."
