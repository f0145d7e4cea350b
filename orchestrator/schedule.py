"""Running a round: lanes start when their predecessors have ended, and merge in plan order."""

from collections.abc import Awaitable, Callable
from functools import partial

import trio

from lanes.runtime import Runtime
from oplog import ops
from oplog.words import listed
from orchestrator import integrate
from orchestrator.doubts import Doubts
from orchestrator.integrate import Start
from orchestrator.session import Session
from orchestrator.state import Lane


class RoundRunner:
    """Does whatever the log says is left of a round."""

    def __init__(
        self,
        session: Session,
        runtime: Runtime,
        host: Lane,
        slots: trio.CapacityLimiter,
        work: Callable[[Lane], Awaitable[ops.Ended]],
    ) -> None:
        assert host.round
        self._runtime = runtime
        self._host = host
        self._session = session
        self._record = session.record
        self._round = round = host.round
        self._slots = slots
        self._work = work
        self._ended = {lane: trio.Event() for lane in round.lanes.values()}
        self._settled = {lane: trio.Event() for lane in round.lanes.values()}

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._fold)
            for lane in self._round.in_order():
                # One at a time, so that they queue for slots in plan order.
                await nursery.start(self._run_lane, lane)

    async def _run_lane(self, lane: Lane, task_status: trio.TaskStatus[None]) -> None:
        task_status.started()
        # One that was cut off while resolving a conflict is the fold's to continue.
        if lane.ending is None and not lane.part.moves:
            await self._take_turn(lane)
        self._ended[lane].set()

    async def _take_turn(self, lane: Lane) -> None:
        # Expected failures come back as endings; raising would cancel the siblings.
        self._record(await self._session.unless_stopped(lane, partial(self._start_and_work, lane)))
        await self._runtime.model.release(lane.id)
        await self._runtime.workspace.release(lane.id)

    async def _start_and_work(self, lane: Lane) -> ops.Ended:
        start = None if lane.part.placed else await self._await_start(lane)
        if isinstance(start, ops.Ended):
            return start
        await self._slots.acquire_on_behalf_of(lane)
        try:
            if start:
                self._record(await integrate.fork(self._runtime, lane, start))
            return await self._work(lane)
        finally:
            self._slots.release_on_behalf_of(lane)

    async def _await_start(self, lane: Lane) -> Start | ops.Ended:
        before = await self._await_offers(lane)
        if failed := [other for other in self._needed_by(lane) if other.part.offer is None]:
            return _skipped(lane, failed)
        if start := await integrate.start_from_offers(before, self._round, self._runtime.contents):
            return start
        # Its predecessors conflict with each other, and only the fold settles that.
        await self._settled[before[-1]].wait()
        if failed := [other for other in self._needed_by(lane) if not other.succeeded]:
            return _skipped(lane, failed)
        last = next((other for other in reversed(before) if other.part.tree_after_merge), None)
        return (
            Start(last.part.tree_after_merge, last, landed=True)
            if last and last.part.tree_after_merge
            else Start(self._round.tree)
        )

    async def _await_offers(self, lane: Lane) -> list[Lane]:
        """The predecessors that it starts from, in order. One that has failed gives way to its own."""
        locks, seen = self._round.locks, set[str]()
        waiting = locks.before(lane.name)
        while waiting:
            if (name := waiting.pop()) not in seen:
                seen.add(name)
                other = self._round.lanes[name]
                await self._ended[other].wait()
                if other.part.offer is None and name in locks.graph.after(lane.name):
                    return []
                waiting += locks.before(name) if other.part.offer is None else ()
        return [self._round.lanes[name] for name in locks.sorted(seen) if self._round.lanes[name].part.offer]

    async def _fold(self) -> None:
        doubts = Doubts(self._host, self._runtime.contents)
        for lane in self._round.in_order():
            await self._ended[lane].wait()
            while not lane.settled:
                if lane.ending is None:
                    await self._take_turn(lane)
                elif failed := [other for other in self._needed_by(lane) if not other.succeeded]:
                    self._record(_skipped(lane, failed))
                else:
                    self._record(await integrate.land(self._runtime, lane, doubts))
            self._settled[lane].set()

    def _needed_by(self, lane: Lane) -> list[Lane]:
        """Only `after` passes failure on."""
        return [self._round.lanes[name] for name in self._round.locks.graph.after(lane.name)]


def _skipped(lane: Lane, failed: list[Lane]) -> ops.Ended:
    detail = f"It comes after {listed([other.name for other in failed])}, which did not merge."
    return ops.Ended(lane=lane.id, reason="skipped", detail=detail)
