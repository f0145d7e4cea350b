"""The order of work in a round: lanes start when their predecessors have ended, and merge in plan order."""

from collections.abc import Callable
from functools import partial

import trio

from oplog import listed, ops
from orchestrator.engine.context import JobContext
from orchestrator.engine.drivers import LaneDriver
from orchestrator.merging.combine import StartingPoint, merge_lane, start_after
from orchestrator.merging.name_conflicts import NameConflicts
from orchestrator.session import Lane


class Scheduler:
    """Does whatever the log says is left of one round."""

    def __init__(
        self,
        context: JobContext,
        parent: Lane,
        slots: trio.CapacityLimiter,
        driver_for: Callable[[Lane], LaneDriver],
    ) -> None:
        assert parent.round
        self._context = context
        self._session = context.session
        self._round = parent.round
        self._slots = slots
        self._driver_for = driver_for
        self._names = NameConflicts(parent, context.session.contents)
        self._ended = {lane: trio.Event() for lane in parent.round.lanes.values()}
        self._settled = {lane: trio.Event() for lane in parent.round.lanes.values()}

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._merge_in_order)
            for lane in self._round.in_order():
                # Lanes are started one at a time, so that they queue for slots in plan order.
                await nursery.start(self._run_lane, lane)

    async def _run_lane(self, lane: Lane, task_status: trio.TaskStatus[None]) -> None:
        task_status.started()
        # If a crash cut the lane off while it was resolving a conflict, `_merge_in_order` continues it.
        if lane.ending is None and not lane.attempt.rebases:
            await self._work_to_end(lane)
        self._ended[lane].set()

    async def _work_to_end(self, lane: Lane) -> None:
        # Expected failures come back as endings, because raising would cancel the sibling lanes.
        self._session.append(await self._session.unless_stopped(lane, partial(self._start_and_work, lane)))
        await self._context.models.release(lane.id)
        await self._context.commands.workspace.release(lane.id)

    async def _start_and_work(self, lane: Lane) -> ops.Ended:
        point = None if lane.attempt.started else await self._await_start(lane)
        if isinstance(point, ops.Ended):
            return point
        driver = self._driver_for(lane)
        await self._slots.acquire_on_behalf_of(lane)
        try:
            if point:
                self._session.append(await driver.start(self._context, lane, point))
            return await driver.work(self._context, lane)
        finally:
            self._slots.release_on_behalf_of(lane)

    async def _await_start(self, lane: Lane) -> StartingPoint | ops.Ended:
        before = await self._await_predecessors(lane)
        if failed := [other for other in self._needed_by(lane) if other.attempt.submission is None]:
            return _skipped(lane, failed)
        if point := await start_after(before, self._round, self._session.contents):
            return point
        # The predecessors conflict with each other, so wait until they have merged.
        await self._settled[before[-1]].wait()
        if failed := [other for other in self._needed_by(lane) if not other.succeeded]:
            return _skipped(lane, failed)
        for other in reversed(before):
            if other.attempt.tree_after_merge:
                return StartingPoint(other.attempt.tree_after_merge, other.name, landed=True)
        return StartingPoint(self._round.tree)

    async def _await_predecessors(self, lane: Lane) -> list[Lane]:
        """Return the lanes to start from, in order. A failed predecessor is replaced by its own predecessors."""
        locks, lanes, seen = self._round.locks, self._round.lanes, set[str]()
        waiting = locks.before(lane.name)
        while waiting:
            if (name := waiting.pop()) not in seen:
                seen.add(name)
                await self._ended[lanes[name]].wait()
                if lanes[name].attempt.submission is None:
                    if name in locks.graph.after(lane.name):
                        return []
                    waiting += locks.before(name)
        return [lanes[name] for name in locks.sorted(seen) if lanes[name].attempt.submission]

    async def _merge_in_order(self) -> None:
        for lane in self._round.in_order():
            await self._ended[lane].wait()
            while not lane.settled:
                if lane.ending is None:
                    await self._work_to_end(lane)
                elif failed := [other for other in self._needed_by(lane) if not other.succeeded]:
                    self._session.append(_skipped(lane, failed))
                else:
                    self._session.append(await self._merge_or_rebase(lane, lane.ending))
            self._settled[lane].set()

    async def _merge_or_rebase(self, lane: Lane, ending: ops.Ended) -> ops.Merged | ops.Forked:
        if ending.reason != "answered":
            # The lane was resolving conflicts and did not finish, so those conflicts remain.
            remaining = lane.merging.resolving.conflicts if lane.merging.resolving else ()
            return ops.Merged(lane=lane.id, rung="conflicted", conflicts=remaining)
        result = await merge_lane(self._context.merger, lane, self._names)
        if isinstance(result, ops.Merged):
            return result
        driver = self._driver_for(lane)
        may_rebase = not result.manual and lane.attempt.rebases < driver.rebases_max
        rebased = await driver.rebase(self._context, lane, result) if may_rebase else None
        return rebased or ops.Merged(lane=lane.id, rung="conflicted", conflicts=result.conflicts)

    def _needed_by(self, lane: Lane) -> list[Lane]:
        """List the lanes named in `after`. Only their failure skips a lane; that of a lock's owner does not."""
        return [self._round.lanes[name] for name in self._round.locks.graph.after(lane.name)]


def _skipped(lane: Lane, failed: list[Lane]) -> ops.Ended:
    detail = f"It comes after {listed([other.name for other in failed])}, which did not merge."
    return ops.Ended(lane=lane.id, reason="skipped", detail=detail)
