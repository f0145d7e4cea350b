"""Running a round: lanes start when their predecessors have ended, and merge in plan order."""

from collections.abc import Awaitable, Callable

import trio

from oplog import ops
from oplog.words import listed
from orchestrator import integrate
from orchestrator.integrate import Start
from orchestrator.plan import Graph
from orchestrator.session import Session
from orchestrator.state import Lane


class RoundRunner:
    """Does whatever the log says is left of the host's open round."""

    def __init__(
        self,
        session: Session,
        host: Lane,
        slots: trio.CapacityLimiter,
        work: Callable[[Lane], Awaitable[ops.Ended]],
    ) -> None:
        assert host.round
        self._session = session
        self._round = host.round
        self._graph = Graph(host.round.plan, known=host.children)
        self._slots = slots
        self._work = work
        self._ended = {lane: trio.Event() for lane in host.round.lanes.values()}
        self._settled = {lane: trio.Event() for lane in host.round.lanes.values()}

    async def run(self) -> None:
        lanes = [self._round.lanes[spec.name] for spec in self._graph.order]
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._fold, lanes)
            for lane in lanes:
                # One at a time, so that they queue for slots in plan order.
                await nursery.start(self._run_lane, lane)

    async def _run_lane(self, lane: Lane, task_status: trio.TaskStatus[None]) -> None:
        task_status.started()
        if lane.ending is None:
            # Expected failures come back as endings; raising would cancel the siblings.
            self._session.record(await self._take_turn(lane))
        self._ended[lane].set()

    async def _take_turn(self, lane: Lane) -> ops.Ended:
        start = None if lane.placed else await self._await_start(lane)
        if isinstance(start, ops.Ended):
            return start
        await self._slots.acquire_on_behalf_of(lane)
        try:
            if start:
                self._session.record(await integrate.fork(lane, start, self._session.contents))
            return await self._work(lane)
        finally:
            self._slots.release_on_behalf_of(lane)

    async def _await_start(self, lane: Lane) -> Start | ops.Ended:
        before = self._predecessors(lane)
        for other in before:
            await self._ended[other].wait()
        if failed := [other for other in before if other.offer is None]:
            return _skipped(lane, failed)
        if start := await integrate.start_from_offers(lane, self._round, self._graph, self._session.contents):
            return start
        # Its predecessors conflict with each other, and only the fold settles that.
        await self._settled[before[-1]].wait()
        if failed := [other for other in before if not other.succeeded]:
            return _skipped(lane, failed)
        assert before[-1].tree_after_merge
        return Start(before[-1].tree_after_merge, before[-1], landed=True)

    async def _fold(self, lanes: list[Lane]) -> None:
        for lane in lanes:
            await self._ended[lane].wait()
            if not lane.settled:
                failed = [other for other in self._predecessors(lane) if not other.succeeded]
                self._session.record(
                    _skipped(lane, failed) if failed else await integrate.land(lane, self._session.contents)
                )
            self._settled[lane].set()

    def _predecessors(self, lane: Lane) -> list[Lane]:
        return [self._round.lanes[name] for name in self._graph.after(lane.name)]


def _skipped(lane: Lane, failed: list[Lane]) -> ops.Ended:
    detail = f"It comes after {listed([other.name for other in failed])}, which did not merge."
    return ops.Ended(lane=lane.id, reason="skipped", detail=detail)
