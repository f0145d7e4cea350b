"""These functions lay out sessions, lanes and ops as lines for a person to read."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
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


def in_tree_order(lanes: Iterable[Lane], root: Lane | None = None) -> Iterator[Lane]:
    """Yield those of `lanes` that descend from `root`, each followed by its own descendants."""
    children = defaultdict[Lane | None, list[Lane]](list)
    for lane in lanes:
        children[lane.parent].append(lane)

    def below(parent: Lane | None) -> Iterator[Lane]:
        for lane in children[parent]:
            yield lane
            yield from below(lane)

    return below(root)


def lane_tree(record: SessionRecord) -> Iterator[Lane]:
    """Yield the latest job's lanes, each followed by its descendants."""
    state = record.state
    children = (child for lane in state.lanes.values() for child in lane.children.values())
    return in_tree_order((lane for lane in children if lane.id in state.job.lanes), state.parent)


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
        state, job = record.state, record.state.job
        started, goal = f"{_local(job.started.at):%Y-%m-%d %H:%M}", one_line(job.started.goal, 70)
        status = "damaged" if record.damage else record.status
        rows.append((state.id, started, status, state.last_op, str(len(job.lanes)), goal))
    return table(rows)


def op_line(op: Op, lane: str = "") -> str:
    time = _local(op.at).time().isoformat("milliseconds")
    cells = op.id, time, lane, f"{op.kind:9}", one_line(describe_op(op).headline, 200)
    return "  ".join(filter(None, cells)).rstrip()


def _local(at: str) -> datetime:
    return datetime.fromisoformat(at).astimezone()
