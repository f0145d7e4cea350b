"""Running a round from start to finish: confirm the plan, run and merge the lanes, check, and report."""

from collections.abc import Callable

import trio

from orchestrator.engine import digest
from orchestrator.engine.context import JobContext
from orchestrator.engine.drivers import LaneDriver
from orchestrator.engine.estimate import estimate
from orchestrator.engine.pausing import Pause
from orchestrator.engine.scheduler import Scheduler
from orchestrator.session import Lane, Round


class Engine:
    def __init__(
        self, context: JobContext, driver_for: Callable[[Lane], LaneDriver], nursery: trio.Nursery
    ) -> None:
        self.context = context
        self._job = context.session.state.job
        self._driver_for = driver_for
        self._nursery = nursery
        self._slots = trio.CapacityLimiter(self._job.settings.jobs)

    async def run_round(self, parent: Lane) -> str:
        """Run the round that `parent` has opened, and return the digest that `parent` is told."""
        if parent.parent is None:
            return await self._run_round(parent)
        # A lane gives up its slot while it waits for its children, or they might never get one.
        self._slots.release_on_behalf_of(parent)
        try:
            return await self._run_round(parent)
        finally:
            with trio.CancelScope(shield=True):
                await self._slots.acquire_on_behalf_of(parent)

    async def _run_round(self, parent: Lane) -> str:
        round, checks = parent.round, self.context.checks
        assert round
        if round.needs_confirmation and not any(lane.attempt.started for lane in round.lanes.values()):
            await self._confirm(round)
        checks.begin_baseline(self._nursery)
        await Scheduler(self.context, parent, self._slots, self._driver_for).run()
        checked = await checks.combined(parent)
        blame = checks.blame(parent, checked) if checked and checked.status != 0 else ""
        return digest.of_round([*round.lanes.values(), *self._unmerged_descendants(round)], checked, blame)

    async def _confirm(self, round: Round) -> None:
        context = self.context
        turns = {lane: self._driver_for(lane).expected_turns for lane in round.lanes.values()}
        lines = digest.of_plan(round)
        if context.checks.enabled:
            lines.append(f"Check: {self._job.check or 'none'}")
        lines.append(estimate(turns, context.session.state.preamble, self._job.settings, context.models))
        if not await context.session.observer.confirm_plan("\n".join(lines)):
            await context.pauser.pause(Pause("The plan was not confirmed."))

    def _unmerged_descendants(self, round: Round) -> list[Lane]:
        """A lane can merge although some of its children did not, and its parent must hear of those too."""
        family, unmerged = set(round.lanes.values()), []
        for lane in self._job.lanes.values():
            if lane.parent in family:
                family.add(lane)
                if not lane.succeeded:
                    unmerged.append(lane)
        return unmerged
