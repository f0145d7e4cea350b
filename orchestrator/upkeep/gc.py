"""Freeing space. Work that has not been applied stays, unless the user says otherwise."""

import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from lanes.git.repository import PINS
from oplog import CorruptLog, ops
from oplog.writer import utc_now
from orchestrator.session import Project, SessionRecord

_OID = re.compile(rb"[0-9a-f]{40}")
_MANIFEST = re.compile(rb'"manifest":"([0-9a-f]{40})"')


@dataclass
class Collected:
    dropped: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)
    """This maps each remaining session to the reason why it stays."""
    bytes: int = 0


def collect(project: Project, *, keep_days: float, unapplied: bool, dry_run: bool) -> Collected:
    from lanes.workspace import remove_unused_caches  # `pi fsck` saves 0.1 s without trio.

    store, collected = project.store, Collected()
    with store.in_use(alone=True):
        records = list(project.read_all())
        for record in records:
            if reason := _reason_to_keep(record, utc_now() - timedelta(days=keep_days), unapplied):
                collected.kept[record.state.id] = reason
        for record in [record for record in records if record.state.id in collected.kept]:
            for origin in _origins(record):
                collected.kept.setdefault(origin, f"session {record.state.id} goes on from it")
        collected.dropped = [record.state.id for record in records if record.state.id not in collected.kept]
        named = _named_objects(
            project, [record.state.id for record in records if record.state.id in collected.kept]
        )
        # The directory itself stays, so that its ID is never given out again.
        doomed = [path for session in collected.dropped for path in (store.directory / session).iterdir()]
        doomed += [path for path in store.blobs.directory.glob("*") if path.name not in named]
        collected.bytes = sum(path.stat().st_size for path in doomed) + remove_unused_caches(
            project.repository, dry_run=dry_run
        )
        if not dry_run:
            for path in doomed:
                path.unlink()
            _unpin(project, named)
    return collected


def _reason_to_keep(record: SessionRecord, since: datetime, unapplied: bool) -> str | None:
    if record.damage:
        return None if unapplied and isinstance(record.damage, CorruptLog) else "it cannot be read whole"
    state = record.state
    if state.applying:
        return "it was cut off while applying"
    taken_over = [later.started.goes_on or bool(later.started.changes) for later in state.jobs[1:]]
    left_behind = [job for job, taken in zip(state.jobs, [*taken_over, False], strict=True) if not taken]
    unmerged = any(lane.work.paths() for lane in state.lanes.values() if lane.parent)
    if not unapplied and (unmerged or any(job.undelivered() for job in left_behind)):
        return "it has work that was not applied"
    if not unapplied and record.status != "done":
        return "it is unfinished"
    last = max(op.at for lane in state.lanes.values() for op in lane.log[-1:])
    return "it is recent" if datetime.fromisoformat(last) > since else None


def _origins(record: SessionRecord) -> list[str]:
    return [
        op.origin for lane in record.state.lanes.values() for op in lane.log if isinstance(op, ops.Branched)
    ]


def _named_objects(project: Project, sessions: list[str]) -> set[str]:
    """Find the object IDs in the logs by searching their bytes, which works even on a damaged or newer log."""
    named = set[bytes]()
    for session in sessions:
        with project.store.log_path(session).open("rb") as log:
            for line in log:
                named.update(_OID.findall(line))
                for manifest in _MANIFEST.findall(line):
                    named.update(_OID.findall(project.store.blobs.get(manifest.decode()) or b""))
    return {oid.decode() for oid in named}


def _unpin(project: Project, named: set[str]) -> None:
    repository = project.repository
    stale = []
    for ref in repository.git("for-each-ref", "--format=%(refname)", PINS).decode().split():
        holder, _, commit = ref.rpartition("/")
        worktree = holder.removeprefix(f"{PINS}/")
        removed = worktree.startswith("worktrees/") and not (repository.common_dir / worktree).exists()
        if removed or (holder == repository.pins and commit not in named):
            stale.append(f"delete {ref}\n")
    repository.git("update-ref", "--stdin", stdin="".join(stale).encode())
