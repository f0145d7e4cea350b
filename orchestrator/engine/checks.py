"""Checks: the evidence that a tree works."""

import math
from collections.abc import Callable

import trio

from lanes.files import Globs, Tree
from lanes.tools import CommandRunner
from lanes.workspace import Command
from oplog import exit_status, ops
from orchestrator.engine import prompts
from orchestrator.plan import expand_files
from orchestrator.session import Lane
from orchestrator.session.writer import Session

BASELINE_LINES_MAX = 10
REPAIRS_MAX = 2
NOT_RUNNABLE = (126, 127)
"""Bash exits with these statuses when it cannot run a command, or cannot find it."""


def script_for(lane: Lane, template: str) -> str:
    """Replace `{files}` in a command with the files that the lane locks or, without locks, that it changed."""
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


class Checks:
    """No check has a timeout, and none runs twice on one tree, because real suites take half an hour."""

    def __init__(self, session: Session, commands: CommandRunner, *, enabled: bool) -> None:
        self._state = session.state
        self._observer = session.observer
        self._commands = commands
        self.enabled = enabled
        self._baselines: dict[str, trio.Event] = {}

    def begin_baseline(self, nursery: trio.Nursery) -> None:
        """Run the job's check on the base too, beside the work, so that no lane is blamed for an old failure."""
        check = self._state.job.check
        if self.enabled and check and check not in self._baselines:
            self._baselines[check] = trio.Event()
            nursery.start_soon(self._run_baseline, check)

    async def combined(self, parent: Lane) -> ops.Checked | None:
        """Check the tree into which the children of `parent` have merged."""
        job = self._state.job
        if parent is self._state.parent:
            check, lanes = job.check, job.lanes
        else:
            check, lanes = parent.round.plan.check if parent.round else None, parent.children
        # A cross-cutting change is broken until all of its lanes have merged.
        if not (check and self.enabled and all(lane.succeeded for lane in lanes.values())):
            return None
        baseline = self._baselines.get(check)
        if baseline is not None and parent.tree.id == job.started.base.id:
            await baseline.wait()
        checked = await self._result(parent, check, on_output=self._observer.on_check_output)
        # Only a failure needs the baseline. After a pass, wait briefly: the job may have fixed a hang in it.
        with trio.move_on_after(checked.seconds + 1 if checked.status == 0 else math.inf):
            if baseline is not None:
                await baseline.wait()
        return checked

    async def ending(self, lane: Lane) -> ops.Ended:
        """End a lane whose work is done, as a success or a failure according to its check."""
        checked = await self._of(lane)
        if checked is None or checked.status == 0:
            return ops.Ended(lane=lane.id, reason="answered")
        detail = f"The check `{checked.command}` failed ({exit_status(checked.status)})."
        return ops.Ended(lane=lane.id, reason="check failed", detail=detail)

    async def repair_prompt(self, lane: Lane) -> str | None:
        """Ask for a failed check to be repaired: a bounded number of times, and only while the tree changes."""
        checked = await self._of(lane)
        exhausted = lane.checks.repairs >= REPAIRS_MAX or lane.checks.repairing is lane.tree
        if checked is None or checked.status == 0 or exhausted:
            return None
        # No edit can fix a command that bash could not run on the base either.
        old = lane.checks.results.get((checked.command, self._state.job.started.base.id))
        if old and old.status == checked.status and old.status in NOT_RUNNABLE:
            return None
        return prompts.check_failed(checked, self.blame(lane, checked))

    def blame(self, lane: Lane, checked: ops.Checked) -> str:
        """Say what is likely to have caused a failure: the base itself, or the lanes whose files it names."""
        old = self._state.baseline(checked.command)
        if lane.parent is None and old and old.status != 0:
            return prompts.failed_before(old)
        touched = (
            (child.name, [each.path for each in merged.changes if each.path in checked.output])
            for child, merged in lane.child_merges
        )
        return prompts.suspects([(name, paths) for name, paths in touched if paths])

    async def execute(
        self, lane: Lane, check: str, *, baseline: bool, on_output: Callable[[bytes], None] | None = None
    ) -> ops.Checked:
        """Run a check, and return the op that would record it."""
        # A lane's own check sees what the lane has built or installed. Any other check gets a
        # directory of its own, so that no lane's leftovers can make it pass.
        runner = (
            f"{lane.id}-base" if baseline else lane.id if check == lane.spec.check else f"{lane.id}-check"
        )
        tree = Tree(lane.tree.base) if baseline else lane.tree
        done = await self._commands.check(runner, tree, Command(script_for(lane, check), on_output=on_output))
        if runner != lane.id:
            with trio.CancelScope(shield=True):
                await self._commands.workspace.release(runner)
        return ops.Checked(
            lane=lane.id,
            command=check,
            tree=tree.id,
            baseline=baseline,
            status=done.status,
            output=done.output,
            saved_output=done.saved_output,
            seconds=done.seconds,
        )

    async def _of(self, lane: Lane) -> ops.Checked | None:
        if lane.parent is None:
            return await self.combined(lane)
        return await self._result(lane, lane.spec.check) if lane.spec.check else None

    async def _run_baseline(self, check: str) -> None:
        checked = await self._result(self._state.parent, check, baseline=True)
        if checked.status != 0:
            tail = "".join(f"\n  | {line}" for line in checked.output.splitlines()[-BASELINE_LINES_MAX:])
            self._observer.on_notice(f"The check already fails on the base, before any change: {check}{tail}")
        self._baselines[check].set()

    async def _result(
        self,
        lane: Lane,
        check: str,
        *,
        baseline: bool = False,
        on_output: Callable[[bytes], None] | None = None,
    ) -> ops.Checked:
        key = check, lane.tree.base.id if baseline else lane.tree.id
        if key not in lane.checks.results:
            await self._commands.permit(lane.id, check)
            self._commands.journal.append(
                await self.execute(lane, check, baseline=baseline, on_output=on_output)
            )
        return lane.checks.results[key]
