"""Sessions, lanes and ops, laid out for a person."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from oplog import Op, listed, one_line
from orchestrator.session import Lane, SessionRecord
from orchestrator.views.result import LaneResult
from orchestrator.views.text import Style, Styled, table
from orchestrator.views.transcript import describe_op

BOARD_ROWS_MAX = 20
_STATUS_STYLES: dict[str, Style] = {
    "waiting": "dim",
    "running": "cyan",
    "merged": "plain",
    "unchanged": "yellow",
    "skipped": "yellow",
}


def lane_tree(record: SessionRecord) -> Iterator[Lane]:
    """The latest job's lanes, each followed by its own."""

    def below(parent: Lane) -> Iterator[Lane]:
        for lane in parent.children.values():
            if lane.id in record.state.job.lanes:
                yield lane
                yield from below(lane)

    return below(record.state.parent)


def lanes(record: SessionRecord, *, busiest_first: bool = False) -> list[str]:
    shown = [(lane, LaneResult.of(record, lane)) for lane in lane_tree(record)]
    if busiest_first and len(shown) > BOARD_ROWS_MAX:
        shown.sort(key=lambda pair: pair[1].status != "running")
    rows = [("LANE", "STATUS", "LAST OP", "IDLE", "TOKENS", "COST", "FILES", "LOCKS", "")]
    rows += (
        (
            "  " * (lane.depth - 1) + lane.name,
            facts.status,
            facts.op,
            "" if facts.idle_s is None else f"{facts.idle_s:,.0f} s",
            f"{facts.usage.input + facts.usage.output:,}",
            "" if facts.usage.usd is None else f"${facts.usage.usd:,.2f}",
            str(len(facts.files)),
            one_line(listed(facts.locks, 2), 40),
            one_line(facts.activity or facts.detail or listed(facts.files, 3), 100),
        )
        for lane, facts in shown
    )
    goal = one_line(record.state.job.started.goal, 80)
    heading = Styled(f"Session {record.state.id}, {record.status}: {goal}", "bold")
    if not shown:
        doing = LaneResult.of(record, record.state.parent).activity
        return [heading, f"It has no lanes.{f' The parent: {doing}' if doing else ''}"]
    styles: list[Style] = ["dim", *(_STATUS_STYLES.get(facts.status, "red") for _, facts in shown)]
    return [heading, *map(Styled, table(rows), styles)]


def sessions(records: Sequence[SessionRecord]) -> list[str]:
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
        filter(None, [op.id, time, lane, f"{op.kind:9}", one_line(describe_op(op).headline, 200)])
    ).rstrip()


def _local(at: str) -> datetime:
    return datetime.fromisoformat(at).astimezone()
