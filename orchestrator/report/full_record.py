"""A full record also keeps every op and every round, since a session's state has only each lane's latest round."""

from dataclasses import dataclass, field

from oplog import Op, UserError, ops
from orchestrator.api import Lane, LaneStatus, Project, Round, SessionRecord


@dataclass(eq=False)
class PastRound:
    opened: ops.Started | ops.Planned
    parent: Lane
    round: Round
    statuses: dict[Lane, LaneStatus] = field(default_factory=dict)

    def predecessors(self, lane: Lane) -> list[Lane]:
        return [self.round.lanes[name] for name in self.round.locks.before(lane.name)]


class FullRecord(SessionRecord):
    def __init__(self, project: Project, session: str) -> None:
        super().__init__(project, session)
        self.ops: list[Op] = []
        self.rounds: list[PastRound] = []
        self.latest_round: dict[Lane, PastRound] = {}

    @classmethod
    def read(cls, project: Project, session: str | None = None) -> "FullRecord":
        record = cls(project, project.store.find_session(session))
        if not record.catch_up():
            raise UserError(
                f"Session {record.state.id} has logged nothing yet.", hint="Choose another with --session."
            )
        return record

    def fold(self, op: Op) -> Op:
        self.ops.append(super().fold(op))
        lane = self.state.lanes[op.lane]
        if isinstance(op, ops.Started | ops.Planned) and lane.round:
            self.rounds.append(past := PastRound(op, lane, lane.round))
            self.latest_round.update(dict.fromkeys(lane.round.lanes.values(), past))
        elif isinstance(op, ops.Ended | ops.Merged) and lane.parent:
            self.latest_round[lane].statuses[lane] = lane.status
        return op

    def status_in(self, past: PastRound, lane: Lane) -> LaneStatus:
        if self.latest_round[lane] is past:
            return self.status_of(lane)
        return past.statuses.get(lane, "waiting")
