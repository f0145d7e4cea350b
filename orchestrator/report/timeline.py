"""When each lane was at work, and on what."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby, pairwise

from oplog import Op, ops
from orchestrator.report.chronicle import Chronicle
from orchestrator.report.critical import critical_path
from orchestrator.report.model import Activity, Span, Timeline

RESOLUTION = 500
"""A command that takes less than one such part of the session would be too thin to see."""


def timeline(chronicle: Chronicle) -> Timeline:
    log, job = chronicle.ops, chronicle.state.job
    times, breaks = _clock(log)
    timed = defaultdict[str, list[tuple[Op, float]]](list)
    for op, time in zip(log, times, strict=True):
        timed[op.lane].append((op, time))
    opening = {past.opened.id for past in chronicle.rounds}
    spans = {}
    for lane in chronicle.state.lanes.values():
        unfinished = not job.finished and (not lane.parent or (lane.id in job.lanes and not lane.settled))
        stints = _stints(timed[lane.id], opening, until=times[-1] if unfinished else None)
        spans[lane.id] = [*_joined(stints), *_commands(timed[lane.id], times[-1] / RESOLUTION)]
    path, workers = critical_path(chronicle), []
    for lane_id, run in groupby(pairwise(path), key=lambda pair: log[pair[1]].lane):
        steps = list(run)
        spans[lane_id].append(Span("critical", times[steps[0][0]], times[steps[-1][1]]))
        if not all(isinstance(log[place], ops.Merged) for _, place in steps):
            workers.append(lane_id)
    return Timeline(times[-1], breaks, spans, [lane_id for lane_id, _ in groupby(workers)])


def _clock(log: Sequence[Op]) -> tuple[list[float], list[float]]:
    """Each op's time, and the breaks. A night between a crash and its replay would dwarf all the work."""
    times, breaks = [0.0], []
    moments = (datetime.fromisoformat(op.at).timestamp() for op in log)
    for (earlier, op), (then, now) in zip(pairwise(log), pairwise(moments), strict=True):
        if isinstance(op, ops.Started | ops.Resumed | ops.Branched) or isinstance(earlier, ops.Finished):
            breaks.append(times[-1])
            times.append(times[-1])
        else:
            times.append(round(times[-1] + max(0, now - then), 3))
    return times, breaks


def _stints(timed: list[tuple[Op, float]], opening: set[str], *, until: float | None) -> Iterator[Span]:
    """From each step to the next: at work, or waiting for its own lanes or for its turn to merge."""
    steps = [(op, time) for op, time in timed if not op.incidental]
    for (op, start), (following, end) in pairwise(steps):
        if isinstance(op, ops.Merged) or (isinstance(following, ops.Forked) and not following.moved):
            continue
        yield Span(_activity_after(op, opening), start, end)
    if steps and until is not None and not isinstance(steps[-1][0], ops.Merged):
        yield Span(_activity_after(steps[-1][0], opening), steps[-1][1], until)


def _activity_after(op: Op, opening: set[str]) -> Activity:
    return "waiting" if op.id in opening or isinstance(op, ops.Ended) else "working"


def _joined(stints: Iterator[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in stints:
        if joined and (joined[-1].activity, joined[-1].end) == (span.activity, span.start):
            joined[-1] = Span(span.activity, joined[-1].start, span.end)
        else:
            joined.append(span)
    return joined


def _commands(timed: list[tuple[Op, float]], shortest_s: float) -> Iterator[Span]:
    for op, end in timed:
        if isinstance(op, ops.Performed) and op.tool == "fanout":
            continue
        if isinstance(op, ops.Performed | ops.Ran | ops.Checked) and op.seconds >= shortest_s:
            activity: Activity = "check" if isinstance(op, ops.Checked) else "command"
            yield Span(activity, max(0, round(end - op.seconds, 3)), end)
