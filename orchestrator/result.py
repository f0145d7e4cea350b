"""What a job came to."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from oplog import Change, Usage
from oplog.messages import total
from orchestrator.audit.outcome import AuditResult
from orchestrator.record import Record, SessionStatus
from orchestrator.state import Lane, LaneStatus
from orchestrator.views.digest import activity, trouble


@dataclass(frozen=True)
class LaneResult:
    id: str
    name: str
    status: LaneStatus
    op: str
    """Its last op, or the one that forked it if it has none."""
    files: list[str]
    detail: str
    parent: str
    usage: Usage
    locks: tuple[str, ...]
    rung: str | None
    """The highest that its last merge needed."""
    activity: str | None
    """What it is doing, while it runs."""
    idle_s: float | None
    """Since its last op, while it runs."""

    @classmethod
    def of(cls, record: Record, lane: Lane) -> "LaneResult":
        status = record.status_of(lane)
        running = status == "running" and record.status == "running"
        idle = datetime.now(UTC) - datetime.fromisoformat(lane.log[-1].at) if running else None
        return cls(
            id=lane.id,
            name=lane.name,
            status=status,
            op=lane.log[-1].id if lane.log else lane.forked_at,
            files=lane.files(),
            detail=trouble(lane),
            parent=lane.host.id if lane.host else "",
            usage=total(lane.usages),
            locks=lane.spec.files,
            rung=lane.part.merge.rung if lane.part.merge else None,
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
    """Of the whole session."""
    answer: str
    detail: str
    """Why the job stopped short, if it did."""
    files: list[str]
    check: dict[str, Any] | None
    """The check that ran on the final tree, or `None` if nothing checked it."""
    drifted: bool
    """The user's files had changed, so what was applied is not the tree that was checked."""
    audit: AuditResult | None

    @classmethod
    def of(cls, record: Record) -> "Result":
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
            answer=state.parent.answer,
            detail=next((stop for stop in stops if stop), ""),
            files=state.parent.work.paths(),
            check={"command": checked.command, "passed": checked.status == 0} if checked else None,
            audit=AuditResult.of(job) if job.started.audit else None,
            drifted=applied and job.applies[-1].drifted,
        )


@dataclass(frozen=True)
class Undone:
    result: Result
    writes: tuple[Change, ...]
