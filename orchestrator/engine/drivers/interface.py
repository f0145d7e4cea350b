"""How a lane does its work, and how it resolves a conflict."""

from abc import ABC, abstractmethod

from oplog import ops
from orchestrator.engine.context import JobContext
from orchestrator.merging.combine import FailedMerge, StartingPoint
from orchestrator.session import Lane


class LaneDriver(ABC):
    """A driver keeps no state. It decides from the lane's logged state, so it can resume after a crash."""

    expected_turns = 0
    """The estimate assumes this many requests to a model for each lane."""
    reruns = False
    """True if the lane resolves a conflict by doing its work again on the newer tree."""
    rebases_max = 0
    """In one round, the lane is asked to resolve its conflicts at most this many times."""

    @property
    def uses_model(self) -> bool:
        return self.expected_turns > 0

    async def start(self, context: JobContext, lane: Lane, point: StartingPoint) -> ops.Forked:
        """Return the op that gives the lane its tree and its task."""
        return point.as_op(lane)

    @abstractmethod
    async def work(self, context: JobContext, lane: Lane) -> ops.Ended:
        """Do what is left of the lane's work. The caller logs the ending."""

    async def rebase(self, context: JobContext, lane: Lane, failed: FailedMerge) -> ops.Forked | None:
        """Return the op that rebases the lane onto the merged work, or `None` if it cannot resolve `failed`."""
        return ops.Forked(lane=lane.id, moved=True, conflicts=failed.conflicts)
