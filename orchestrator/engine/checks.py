"""Checks: the evidence that a tree works."""

from collections.abc import Callable
from typing import Literal

import trio

from lanes.files import Globs, Tree
from lanes.tools import CommandRunner
from lanes.workspace import Command
from oplog import NetChanges, exit_status, ops
from orchestrator.engine import prompts
from orchestrator.plan import expand_files, mentioned, takes_files
from orchestrator.session import Lane
from orchestrator.session.writer import Session

OUTPUT_LINES_MAX = 10
BASELINE_GRACE_S = 5
REPAIRS_MAX = 2
NOT_RUNNABLE = (126, 127)
"""Bash exits with these statuses when it cannot run a command, or cannot find it."""


def files_of(lane: Lane, merged: Tree) -> list[str]:
    """List what `{files}` stands for: the files that the lane locks or, without locks, that it changed."""
    claims, tree = lane.spec.files, lane.tree
    if not claims:
        return _followed(lane.work.paths(), tree, merged)
    is_claimed: Callable[[str], bool]
    if all(map(tree.knows, claims)):
        paths, is_claimed = list(claims), set(claims).__contains__
    else:
        listing = tree.listing()
        is_claimed = Globs(claims, listing).matches
        paths = sorted(filter(is_claimed, listing))
    work = NetChanges(lane.all_work()).changes()
    # If a locked file is gone, any file that the lane added may be that file under a new name.
    if any(each.after is None and is_claimed(each.path) for each in work):
        paths += [each.path for each in work if each.before is None and not is_claimed(each.path)]
    return _followed(paths, tree, merged)


def _followed(paths: list[str], tree: Tree, merged: Tree) -> list[str]:
    """Find the files of `tree` in `merged`. If one is gone there, any new file may be that file under a new name."""
    present = [path for path in paths if tree.get(path)]
    kept = [path for path in present if merged.get(path)]
    if len(kept) == len(present):
        return kept
    return [*kept, *(change.path for change in merged.changes_since(tree) if change.before is None)]


def script_for(lane: Lane, template: str, tree: Tree, *, at_least_once: bool = False) -> str:
    return (
        expand_files(template, files_of(lane, tree), at_least_once=at_least_once)
        if takes_files(template)
        else template
    )


def output_tail(checked: ops.Checked) -> str:
    return "".join(f"\n  | {line}" for line in checked.output.splitlines()[-OUTPUT_LINES_MAX:])


class Checks:
    """No check runs twice on one tree, because real suites take half an hour."""

    def __init__(self, session: Session, commands: CommandRunner, *, enabled: bool) -> None:
        self._state = session.state
        self._observer = session.observer
        self._root = str(session.project.repository.root)
        self._settings = session.state.job.settings
        self._commands = commands
        self.enabled = enabled
        self._baselines: dict[str, trio.Event] = {}

    def begin_baseline(self, nursery: trio.Nursery) -> None:
        """Run the job's check on the base too, beside the work, so that no lane is blamed for an old failure."""
        check = self._state.job.check
        # With room for only one command, a slow baseline would hold up all the work.
        has_room = self._settings.command_slots() > 1
        if self.enabled and has_room and check and check not in self._baselines and not takes_files(check):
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
        if check in self._baselines and parent.tree.id == job.started.base.id:
            await self._baselines[check].wait()
        if known := self._known(parent, (check, parent.tree.id)):
            return known
        checked = await self._result(parent, check, on_output=self._observer.on_check_output)
        # The baseline may hang, and the job may be the fix for that, so the wait for it is bounded.
        with trio.move_on_after(
            checked.seconds + 1 if checked.status == 0 else checked.seconds * 2 + BASELINE_GRACE_S
        ):
            if check in self._baselines:
                await self._baselines[check].wait()
            elif checked.status != 0 and parent is self._state.parent and not takes_files(check):
                await self._run_baseline(check)
        return checked

    def of_result(self) -> ops.Checked | None:
        """Return the job's check on the parent's tree, if it has run."""
        parent, check = self._state.parent, self._state.job.check
        return self._known(parent, (check, parent.tree.id)) if self.enabled and check else None

    def passes(self, check: str) -> dict[str, ops.Checked]:
        """Return this job's passing runs of `check`, by the ID of their tree."""
        parent = self._state.parent
        runs = (self._known(parent, key) for key in parent.checks.results if key[0] == check)
        return {each.tree: each for each in runs if each and each.status == 0}

    async def before_delivery(
        self, check: str, tree: Tree, destination: Literal["working tree", "branch"]
    ) -> ops.Checked:
        checked = await self.execute(self._state.parent, check, tree=tree)
        self._commands.journal.append(checked.model_copy(update={"destination": destination}))
        return checked

    async def before_merge(self, lane: Lane, tree: Tree) -> ops.Checked | None:
        """Run a lane's own check on `tree`, where someone else has resolved the lane's conflicts."""
        if not lane.spec.check:
            return None
        await self._commands.permit(lane.id, lane.spec.check)
        self._commands.journal.append(checked := await self.execute(lane, lane.spec.check, tree=tree))
        return checked

    async def ending(self, lane: Lane) -> ops.Ended:
        """End a lane whose work is done, as a success or a failure according to its check."""
        if lane.setup_failed:
            return ops.Ended(
                lane=lane.id, reason="error", detail="Its last command did not run, because `setup` failed."
            )
        checked = await self._of(lane)
        if checked is None or checked.status == 0:
            return ops.Ended(lane=lane.id, reason="answered")
        detail = f"The check `{checked.command}` failed ({exit_status(checked.status)})."
        return ops.Ended(lane=lane.id, reason="check failed", detail=detail)

    async def repair_prompt(self, lane: Lane) -> str | None:
        """Ask for a failed check to be repaired: a bounded number of times, and only while the tree changes."""
        if lane.setup_failed:
            return None if lane.checks.repairs else prompts.SETUP_FAILED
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
            (child.name, mentioned((each.path for each in merged.changes), checked.output, self._root))
            for child, merged in lane.child_merges
        )
        return prompts.suspects([(name, paths) for name, paths in touched if paths])

    async def execute(
        self,
        lane: Lane,
        check: str,
        *,
        baseline: bool = False,
        tree: Tree | None = None,
        on_output: Callable[[bytes], None] | None = None,
    ) -> ops.Checked:
        """Run a check on `tree`, on the base or on the lane's own tree, and return the op that would record it."""
        # A lane's own check sees what the lane has built or installed. Any other check gets a
        # directory of its own, so that no lane's leftovers can make it pass.
        is_own = check == lane.spec.check and tree is None
        runner = f"{lane.id}-base" if baseline else lane.id if is_own else f"{lane.id}-check"
        tree = tree or (Tree(lane.tree.base) if baseline else lane.tree)
        # A check that has no files must still run, or it would count as passed.
        script = script_for(lane, check, tree, at_least_once=True)
        command = Command(script, self._settings.deadline_s, on_output, start=lane.start if is_own else None)
        done = await self._commands.check(runner, tree, command)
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

    def _known(self, lane: Lane, key: tuple[str, str]) -> ops.Checked | None:
        # An earlier job's result does not count, since ignored files and installed tools may have changed.
        checked = lane.checks.results.get(key)
        return checked if checked and checked.at >= self._state.job.started.at else None

    async def _of(self, lane: Lane) -> ops.Checked | None:
        if lane.parent is None:
            return await self.combined(lane)
        return await self._result(lane, lane.spec.check) if lane.spec.check else None

    async def _run_baseline(self, check: str) -> None:
        checked = await self._result(self._state.parent, check, baseline=True)
        if checked.status != 0:
            self._observer.on_notice(
                f"The check already fails on the base, before any change: {check}{output_tail(checked)}"
            )
        if check in self._baselines:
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
        if not self._known(lane, key):
            await self._commands.permit(lane.id, check)
            self._commands.journal.append(
                await self.execute(lane, check, baseline=baseline, on_output=on_output)
            )
        return lane.checks.results[key]
