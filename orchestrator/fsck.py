"""Checking that a session can be rebuilt: its chain of ops, its blobs and its base."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from oplog import Entry, Op, PiError, ops
from orchestrator.record import Project, Record, changes_in
from orchestrator.state import Job

_SAVED_OUTPUT = re.compile(r'\[Cut\. All \d+ lines .* "output:([0-9a-f]{40})"\.\]')


@dataclass
class Health:
    session: str
    ops: int = 0
    torn_bytes: int = 0
    """A crash leaves these. They are no damage, and the next replay sets them aside."""
    damage: list[str] = field(default_factory=list)


def examine(project: Project, session: str) -> Health:
    record, health = Record(project, session), Health(session)
    sound = set[str]()
    try:
        for op in project.store.with_origins(record.reader):
            record.fold(op)
            wanted = [entry.oid for change in changes_in(op) if (entry := change.after)]
            for oid in (oid for oid in (*wanted, *_saved_outputs(op)) if oid not in sound):
                sound.add(oid)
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


def _saved_outputs(op: Op) -> list[str]:
    if isinstance(op, ops.Performed):
        return _SAVED_OUTPUT.findall(op.result.text) if op.tool == "bash" else []
    return _SAVED_OUTPUT.findall(op.output) if isinstance(op, ops.Ran | ops.Checked) else []


def _base_damage(record: Record, job: Job) -> Iterator[str]:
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
