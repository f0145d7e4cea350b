"""Checks: the evidence that a tree works."""

import math
from collections.abc import Callable

import trio

from lanes.agent.state import LaneState
from lanes.files.globs import Globs
from lanes.files.tree import Tree
from lanes.runtime import Runtime
from lanes.tools.commands import run_check
from lanes.workspace import Command
from oplog import ops
from orchestrator import prompts
from orchestrator.plan import expand_files
from orchestrator.session import Session
from orchestrator.state import Lane

BASELINE_LINES_MAX = 10


def script_for(lane: Lane, template: str) -> str:
    """`template`, with `{files}` standing for the lane's files: those it claims, or else those it changed."""
    if "{files}" not in template:
        return template
    claims = lane.spec.files
    if not claims:
        paths = lane.work.paths()
    elif all(map(lane.tree.knows, claims)):
        paths = list(claims)
    else:
        listing = lane.tree.listing()
        paths = sorted(filter(Globs(claims, listing).matches, listing))
    return expand_files(template, [path for path in paths if lane.tree.get(path)])


def place_of(lane: Lane, check: str, *, baseline: bool = False) -> LaneState:
    """A lane's own check runs with whatever the lane has built or installed.

    A combined check runs in a place of its own, so that no lane's leftovers can make it pass.
    """
    if baseline:
        return LaneState(id=f"{lane.id}-base", tree=Tree(lane.tree.base))
    return lane if check == lane.spec.check else LaneState(id=f"{lane.id}-check", tree=lane.tree)


class Checks:
    """No check has a timeout, and none runs twice on one tree: real suites take half an hour."""

    def __init__(self, session: Session, runtime: Runtime, nursery: trio.Nursery) -> None:
        self._state = session.state
        self._observer = session.observer
        self._runtime = runtime
        self._nursery = nursery
        self._baselines: dict[str, trio.Event] = {}

    def begin_baseline(self) -> None:
        """Run the job's check on the base too, beside the work, so that no lane is blamed for an old failure."""
        job = self._state.job
        if job.check and job.check not in self._baselines and job.started.job != "plan":
            self._baselines[job.check] = trio.Event()
            self._nursery.start_soon(self._baseline, job.check)

    async def of(self, lane: Lane) -> ops.Checked | None:
        """The verdict on a lane that has answered, if there is a check to give one."""
        if lane.host is None:
            return await self.combined(lane)
        return await self._run(lane, lane.spec.check) if lane.spec.check else None

    async def combined(self, host: Lane) -> ops.Checked | None:
        job = self._state.job
        if host.host is None:
            check, lanes = job.check, job.lanes
        else:
            check, lanes = host.round.plan.check if host.round else None, host.children
        # A cross-cutting change is broken until all of its lanes have landed.
        if not check or job.started.job == "plan" or not all(lane.succeeded for lane in lanes.values()):
            return None
        baseline = self._baselines.get(check)
        if baseline is not None and host.tree.id == job.started.base.id:
            await baseline.wait()
        checked = await self._run(host, check, on_output=self._observer.on_check_output)
        # Only a failure needs the comparison, and what was fixed may have been a hang.
        with trio.move_on_after(checked.seconds + 1 if checked.status == 0 else math.inf):
            if baseline is not None:
                await baseline.wait()
        return checked

    def is_repairable(self, lane: Lane, checked: ops.Checked) -> bool:
        """No edit mends a command that bash could not find or run, on the base either."""
        old = lane.checks.get((checked.command, self._state.job.started.base.id))
        return checked.status != 0 and not (old and old.status == checked.status and old.status in (126, 127))

    def blame(self, lane: Lane, checked: ops.Checked) -> str:
        """What else whoever repairs a failure should know of it."""
        old = lane.checks.get((checked.command, self._state.job.started.base.id))
        if lane.host is None and old and old.status != 0:
            return prompts.failed_before(old)
        touched = (
            (other.name, [each.path for each in merged.changes if each.path in checked.output])
            for other, merged in lane.merges
        )
        return prompts.suspects([(name, paths) for name, paths in touched if paths])

    async def _baseline(self, check: str) -> None:
        checked = await self._run(self._state.parent, check, baseline=True)
        if checked.status != 0:
            tail = "".join(f"\n  | {line}" for line in checked.output.splitlines()[-BASELINE_LINES_MAX:])
            self._observer.on_notice(f"The check already fails on the base, before any change: {check}{tail}")
        self._baselines[check].set()

    async def _run(
        self,
        lane: Lane,
        check: str,
        *,
        baseline: bool = False,
        on_output: Callable[[bytes], None] | None = None,
    ) -> ops.Checked:
        place = place_of(lane, check, baseline=baseline)
        tree = place.tree.id
        if (check, tree) not in lane.checks:
            await self._runtime.permit(lane.id, check)
            done = await run_check(
                self._runtime, place, Command(script_for(lane, check), on_output=on_output)
            )
            self._runtime.journal.record(
                ops.Checked(
                    lane=lane.id,
                    command=check,
                    tree=tree,
                    baseline=baseline,
                    status=done.status,
                    output=done.output,
                    seconds=done.seconds,
                )
            )
            if place is not lane:
                await self._runtime.workspace.release(place.id)
        return lane.checks[check, tree]
