"""The timeline shows when each lane was working, and on what."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby, pairwise

from oplog import Op, ops
from orchestrator.report.critical_path import critical_path
from orchestrator.report.full_record import FullRecord
from orchestrator.report.model import Activity, Span, Timeline

RESOLUTION = 500
"""A command that takes less than 1/RESOLUTION of the session is left out, since it would be too thin to see."""


def timeline(record: FullRecord) -> Timeline:
    log, job = record.ops, record.state.job
    times, breaks = _clock(log)
    timed = defaultdict[str, list[tuple[Op, float]]](list)
    for op, time in zip(log, times, strict=True):
        timed[op.lane].append((op, time))
    opening = {past.opened.id for past in record.rounds}
    spans = {}
    for lane in record.state.lanes.values():
        unfinished = not job.finished and (not lane.parent or (lane.id in job.lanes and not lane.settled))
        intervals = _intervals(timed[lane.id], opening, until=times[-1] if unfinished else None)
        spans[lane.id] = [*intervals, *_commands(timed[lane.id], times[-1] / RESOLUTION)]
    path, path_lanes = critical_path(record), []
    for lane_id, run in groupby(pairwise(path), key=lambda pair: log[pair[1]].lane):
        steps = list(run)
        spans[lane_id].append(Span("critical", times[steps[0][0]], times[steps[-1][1]]))
        if not all(isinstance(log[index], ops.Merged) for _, index in steps):
            path_lanes.append(lane_id)
    return Timeline(times[-1], breaks, spans, [lane_id for lane_id, _ in groupby(path_lanes)])


def _clock(log: Sequence[Op]) -> tuple[list[float], list[float]]:
    """Return each op's time, and the breaks. A break takes no time, or a night before a replay would dwarf the work."""
    times, breaks = [0.0], []
    timestamps = (datetime.fromisoformat(op.at).timestamp() for op in log)
    for (earlier, op), (then, now) in zip(pairwise(log), pairwise(timestamps), strict=True):
        if isinstance(op, ops.Started | ops.Resumed | ops.Branched) or isinstance(earlier, ops.Finished):
            breaks.append(times[-1])
            times.append(times[-1])
        else:
            times.append(round(times[-1] + max(0, now - then), 3))
    return times, breaks


def _intervals(timed: list[tuple[Op, float]], opening: set[str], *, until: float | None) -> list[Span]:
    """From one op to the next, a lane is working, or is waiting for its own lanes or for its turn to merge."""
    steps = [(op, time) for op, time in timed if not op.incidental]
    ends = steps[1:] if until is None else [*steps[1:], (None, until)]
    spans: list[Span] = []
    for (op, start), (following, end) in zip(steps, ends, strict=False):
        if isinstance(op, ops.Merged) or (isinstance(following, ops.Forked) and not following.moved):
            continue
        activity: Activity = "waiting" if op.id in opening or isinstance(op, ops.Ended) else "working"
        if spans and (spans[-1].activity, spans[-1].end) == (activity, start):
            start = spans.pop().start
        spans.append(Span(activity, start, end))
    return spans


def _commands(timed: list[tuple[Op, float]], shortest_s: float) -> Iterator[Span]:
    for op, end in timed:
        if isinstance(op, ops.Performed) and op.tool == "fanout":
            continue
        if isinstance(op, ops.Performed | ops.Ran | ops.Checked) and op.seconds >= shortest_s:
            activity: Activity = "check" if isinstance(op, ops.Checked) else "command"
            yield Span(activity, max(0, round(end - op.seconds, 3)), end)
