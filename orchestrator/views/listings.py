"""Sessions, lanes and ops, laid out for a person."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from textwrap import indent

from oplog import Op
from oplog.messages import total
from oplog.words import listed
from orchestrator.record import Record
from orchestrator.state import Lane
from orchestrator.views.digest import trouble
from orchestrator.views.text import one_line, table
from orchestrator.views.transcript import call_in_brief, tell


def lane_tree(record: Record) -> Iterator[Lane]:
    """The latest job's lanes, each followed by its own."""

    def below(host: Lane) -> Iterator[Lane]:
        for lane in host.children.values():
            if lane.id in record.state.job.lanes:
                yield lane
                yield from below(lane)

    return below(record.state.parent)


def activity(lane: Lane) -> str:
    """What a running lane is doing."""
    if lane.pending:
        return call_in_brief(lane.pending[0])
    if lane.part.ran or lane.final_reply:
        return "checking"
    return one_line(f"$ {lane.spec.run}", 80) if lane.spec.run else "thinking"


def lanes(record: Record) -> list[str]:
    rows = [("LANE", "ID", "STATUS", "LAST OP", "TOKENS", "FILES", "LOCKS", "")]
    for lane in lane_tree(record):
        usage, status = total(lane.usages), record.status_of(lane)
        note = activity(lane) if status == "running" else trouble(lane) or listed(lane.files(), 3)
        name, last = "  " * (lane.depth - 1) + lane.name, lane.log[-1].id if lane.log else ""
        rows.append(
            (
                name,
                lane.id,
                status,
                last,
                f"{usage.input + usage.output:,}",
                str(len(lane.files())),
                one_line(listed(lane.spec.files, 2), 40),
                one_line(note, 100),
            )
        )
    heading = f"Session {record.state.id}, {record.status}: {one_line(record.state.job.started.goal, 80)}"
    return [heading, *(table(rows) if rows[1:] else ["It has no lanes."])]


def sessions(records: Sequence[Record]) -> list[str]:
    rows = [("SESSION", "STARTED", "STATUS", "LAST OP", "LANES", "GOAL")]
    for record in records:
        job = record.state.job
        started = f"{_local(job.started.at):%Y-%m-%d %H:%M}"
        rows.append(
            (
                record.state.id,
                started,
                "damaged" if record.damage else record.status,
                record.state.last_op,
                str(len(job.lanes)),
                one_line(job.started.goal, 70),
            )
        )
    return table(rows)


def op_line(op: Op, lane: str = "") -> str:
    time = _local(op.at).time().isoformat("milliseconds")
    return "  ".join(
        filter(None, [op.id, time, lane, f"{op.kind:9}", one_line(tell(op).headline, 200)])
    ).rstrip()


def transcript(record: Record, lane: Lane) -> Iterator[str]:
    yield f"{lane.name} ({lane.id}): {record.status_of(lane) if lane.host else record.status}. {trouble(lane)}".rstrip()
    if lane.host:
        yield f"Forked from {lane.host.name} at op {lane.forked_at}, with {lane.spec.context} context."
    yield f"Command: {lane.spec.run}" if lane.spec.run else f"Task: {lane.spec.task}"
    for op in lane.log:
        yield f"\n{op_line(op)}"
        if body := tell(op).body.rstrip():
            yield indent(body, "    ")


def _local(at: str) -> datetime:
    return datetime.fromisoformat(at).astimezone()
