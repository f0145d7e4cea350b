"""The critical path: from the last op, back through whatever each op had to wait for longest."""

from collections import deque

from oplog import ops
from orchestrator.api import Lane
from orchestrator.report.chronicle import Chronicle, PastRound


class _Turns:
    """What the lanes of one round wait for. Ops are given by their places in the log."""

    def __init__(self, past: PastRound, opened: int, jobs: int) -> None:
        self._past = past
        self._opened = self._last_merge = opened
        self._endings: dict[Lane, int] = {}
        self._working: set[Lane] = set()
        self._slots_freed = deque([opened] * min(jobs, len(past.round.lanes)))

    def start(self, lane: Lane, op: ops.Forked) -> int:
        self._working.add(lane)
        slot = self._slots_freed.popleft() if self._slots_freed else self._opened
        return max(slot, self._last_merge if op.moved or op.landed else self._predecessors(lane))

    def end(self, lane: Lane, place: int) -> int:
        self._endings[lane] = place
        if lane not in self._working:
            return self._predecessors(lane)
        self._working.remove(lane)
        self._slots_freed.append(place)
        return self._opened

    def merge(self, place: int) -> int:
        earlier, self._last_merge = self._last_merge, place
        return earlier

    def _predecessors(self, lane: Lane) -> int:
        endings = (self._endings.get(other, self._opened) for other in self._past.before(lane))
        return max(endings, default=self._opened)


def critical_path(chronicle: Chronicle) -> list[int]:
    """Places in `chronicle.ops`, from the first op to the last step."""
    causes = _causes(chronicle)
    path = [max(causes)]
    while (cause := causes[path[-1]]) >= 0:
        path.append(cause)
    return path[::-1]


def _causes(chronicle: Chronicle) -> dict[int, int]:
    """For each step, the latest of the steps without which it could not have happened."""
    opened_by = {past.opened.id: past for past in chronicle.rounds}
    causes: dict[int, int] = {}
    turns: dict[Lane, _Turns] = {}
    latest: dict[Lane, int] = {}
    jobs = 1
    for place, op in enumerate(chronicle.ops):
        if isinstance(op, ops.Started | ops.Resumed | ops.Branched) and op.settings:
            jobs = op.settings.jobs
        if op.incidental:
            continue
        lane, awaited = chronicle.state.lanes[op.lane], -1
        match op:
            case ops.Forked():
                awaited = turns[lane].start(lane, op)
            case ops.Ended() if lane.parent:
                awaited = turns[lane].end(lane, place)
            case ops.Merged():
                awaited = turns[lane].merge(place)
            case ops.Started() | ops.Planned() if past := opened_by.get(op.id):
                turns.update(dict.fromkeys(past.round.lanes.values(), _Turns(past, place, jobs)))
        causes[place] = max(awaited, latest.get(lane, -1))
        # A host goes on only when its lanes have, so their steps count as its own.
        ancestor: Lane | None = lane
        while ancestor:
            latest[ancestor], ancestor = place, ancestor.parent
    return causes
