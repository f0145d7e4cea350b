"""The critical path runs from the last op back through whatever each op had to wait for longest."""

from collections import deque

from oplog import ops
from orchestrator.api import Lane
from orchestrator.report.full_record import FullRecord, PastRound


class _RoundWaits:
    """Each method notes an event of one round, and returns the log index of the op that the event waited for."""

    def __init__(self, past: PastRound, opened: int, jobs: int) -> None:
        self._past = past
        self._opened = self._last_merge = opened
        self._endings: dict[Lane, int] = {}
        self._working: set[Lane] = set()
        self._slots_freed = deque([opened] * min(jobs, len(past.round.lanes)))

    def start(self, lane: Lane, op: ops.Forked) -> int:
        self._working.add(lane)
        slot = self._slots_freed.popleft() if self._slots_freed else self._opened
        return max(slot, self._last_merge if op.moved or op.landed else self._last_predecessor_end(lane))

    def end(self, lane: Lane, index: int) -> int:
        self._endings[lane] = index
        if lane not in self._working:
            return self._last_predecessor_end(lane)
        self._working.remove(lane)
        self._slots_freed.append(index)
        return self._opened

    def merge(self, index: int) -> int:
        earlier, self._last_merge = self._last_merge, index
        return earlier

    def _last_predecessor_end(self, lane: Lane) -> int:
        endings = (self._endings.get(other, self._opened) for other in self._past.predecessors(lane))
        return max(endings, default=self._opened)


def critical_path(record: FullRecord) -> list[int]:
    """Return the path as indexes into `record.ops`, from the first op to the last that is not incidental."""
    causes = _causes(record)
    path = [max(causes)]
    while (cause := causes[path[-1]]) >= 0:
        path.append(cause)
    return path[::-1]


def _causes(record: FullRecord) -> dict[int, int]:
    """Map the index of each op that is not incidental to that of the latest op that had to come before it."""
    opened_by = {past.opened.id: past for past in record.rounds}
    causes: dict[int, int] = {}
    waits: dict[Lane, _RoundWaits] = {}
    latest: dict[Lane, int] = {}
    jobs = 1
    for index, op in enumerate(record.ops):
        if isinstance(op, ops.Started | ops.Resumed | ops.Branched) and op.settings:
            jobs = op.settings.jobs
        if op.incidental:
            continue
        lane, awaited = record.state.lanes[op.lane], -1
        match op:
            case ops.Forked():
                awaited = waits[lane].start(lane, op)
            case ops.Ended() if lane.parent:
                awaited = waits[lane].end(lane, index)
            case ops.Merged():
                awaited = waits[lane].merge(index)
            case ops.Started() | ops.Planned() if past := opened_by.get(op.id):
                waits.update(dict.fromkeys(past.round.lanes.values(), _RoundWaits(past, index, jobs)))
        causes[index] = max(awaited, latest.get(lane, -1))
        # A parent goes on only after its lanes have, so their ops count as its own.
        ancestor: Lane | None = lane
        while ancestor:
            latest[ancestor], ancestor = index, ancestor.parent
    return causes
