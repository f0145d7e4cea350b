"""A job's outcome, as the API returns it and as `--json` prints it."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from oplog import Change, Usage
from oplog.messages import total
from orchestrator.session import Lane, LaneStatus, SessionRecord, SessionStatus
from orchestrator.views.audit.result import AuditResult
from orchestrator.views.transcript import activity


@dataclass(frozen=True)
class LaneResult:
    id: str
    name: str
    status: LaneStatus
    op: str
    """This is the lane's last op or, if it has none, the op that forked it."""
    files: list[str]
    detail: str
    parent: str
    usage: Usage
    locks: tuple[str, ...]
    rung: str | None
    """This is the highest rung that the lane's last merge needed."""
    activity: str | None
    """While the lane runs, this says what it is doing."""
    idle_s: float | None
    """While the lane runs, this is the time since its last op."""

    @classmethod
    def of(cls, record: SessionRecord, lane: Lane) -> "LaneResult":
        status = record.status_of(lane)
        running = status == "running" and record.status == "running"
        idle = datetime.now(UTC) - datetime.fromisoformat(lane.log[-1].at) if running else None
        return cls(
            id=lane.id,
            name=lane.name,
            status=status,
            op=lane.log[-1].id if lane.log else lane.fork.op,
            files=lane.files(),
            detail=lane.trouble,
            parent=lane.parent.id if lane.parent else "",
            usage=total(lane.usages),
            locks=lane.spec.files,
            rung=lane.attempt.merge.rung if lane.attempt.merge else None,
            activity=activity(lane) if running else None,
            idle_s=None if idle is None else round(idle.total_seconds(), 1),
        )


@dataclass(frozen=True)
class Result:
    session: str
    op: str
    status: SessionStatus
    applied: bool
    lanes: list[LaneResult]
    usage: Usage
    """This covers the whole session, and not only its latest job."""
    answer: str
    detail: str
    """If the job stopped short, this says why."""
    files: list[str]
    check: dict[str, Any] | None
    """This check ran on the final tree. It is `None` if nothing checked that tree."""
    drifted: bool
    """True if the user's files had changed, and were merged with the result."""
    dropped: dict[str, str]
    """Commands changed these paths in ways that cannot be delivered, each for the reason given."""
    audit: AuditResult | None

    @classmethod
    def of(cls, record: SessionRecord) -> "Result":
        state, job, checked = record.state, record.state.job, record.final_check()
        applied = bool(job.applies) and not job.undelivered()
        stops = (
            job.paused and record.status == "paused" and job.paused.reason,
            job.problem,
            state.parent.ending and state.parent.ending.detail,
        )
        return cls(
            session=state.id,
            op=state.last_op,
            status=record.status,
            applied=applied,
            lanes=[LaneResult.of(record, lane) for lane in job.lanes.values()],
            usage=total([usage for lane in state.lanes.values() for usage in lane.usages]),
            answer=state.parent.dialogue.answer,
            detail=next((stop for stop in stops if stop), ""),
            files=state.parent.work.paths(),
            check={"command": checked.command, "passed": checked.status == 0} if checked else None,
            audit=AuditResult.of(job) if job.started.audit else None,
            dropped={path: reason for (path, _), reason in sorted(job.dropped.items())},
            drifted=applied and job.applies[-1].drifted,
        )


@dataclass(frozen=True)
class Undone:
    result: Result
    writes: tuple[Change, ...]
