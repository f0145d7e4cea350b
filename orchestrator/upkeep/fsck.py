"""Checking that a session can be rebuilt: its chain of ops, its blobs and its base."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from oplog import Entry, PiError, ops
from orchestrator.session import Job, Project, SessionRecord, changes_in


@dataclass
class Health:
    session: str
    ops: int = 0
    torn_bytes: int = 0
    """A crash can leave a partial last line. That is not damage, and the next replay moves it aside."""
    damage: list[str] = field(default_factory=list)


def examine(project: Project, session: str) -> Health:
    record, health = SessionRecord(project, session), Health(session)
    seen = set[str]()
    try:
        for op in project.store.with_origins(record.reader):
            record.fold(op)
            wanted = [entry.oid for change in changes_in(op) if (entry := change.after)]
            if isinstance(op, ops.Performed | ops.Ran | ops.Checked) and op.saved_output:
                wanted.append(op.saved_output)
            for oid in (oid for oid in wanted if oid not in seen):
                seen.add(oid)
                try:
                    record.contents.read(oid)
                except PiError as error:
                    health.damage.append(f"Op {op.id}, at line {op.seq}: {error.message}")
        health.torn_bytes = 0 if project.store.is_running(session) else record.reader.torn_bytes
    except PiError as error:
        health.damage.append(f"{error.message} {error.hint}".strip())
    health.ops = record.reader.seq
    for job in record.state.jobs:
        health.damage += _base_damage(record, job)
    return health


def _base_damage(record: SessionRecord, job: Job) -> Iterator[str]:
    try:
        files: dict[str, Entry] = job.base.files
    except PiError as error:
        yield f"The base cannot be listed. {error.message}"
        return
    if job.base.id != job.started.base.id:
        yield "The base is not the tree that was logged."
    for path, entry in files.items():
        try:
            record.contents.require(entry.oid)
        except PiError as error:
            yield f"The base's {path}: {error.message}"
