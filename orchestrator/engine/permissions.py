"""What a lane may do, and what the user must confirm. Nothing is decided by reading a command's text."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from posixpath import basename

from lanes.files import Globs
from oplog import UserError
from orchestrator.session import Lane
from orchestrator.session.writer import Session


@dataclass(frozen=True, kw_only=True)
class JobPolicy:
    """The rules in which the kinds of job differ."""

    read_only: bool = False
    runs_check: bool = True
    interactive: bool = False
    """If true, each tool call's changes are confirmed and applied at once, and not at the end."""
    user_wrote_commands: bool = False
    """If true, no command needs confirming."""
    trusts_project: bool = True
    """If false, the project's extensions and all skills are left out, and no command runs unconfined."""


class Permissions:
    def __init__(self, session: Session, policy: JobPolicy) -> None:
        self._session = session
        self._policy = policy
        job = session.state.job
        self._settings = job.settings
        self._protected = Globs(job.settings.protect)
        self._swept: dict[int, set[str]] = {}
        self._users_commands = {job.settings.check}
        if plan := job.started.plan:
            self._users_commands |= {
                plan.check,
                *(each for spec in plan.lanes for each in (spec.run, spec.check)),
            }

    def objection(self, lane_id: str, path: str) -> str | None:
        """Say why the lane may not change `path`, or return `None` if it may."""
        if self._policy.read_only or self._settings.mode == "read-only":
            return "This job is read-only: no file can be changed."
        lane = self._session.state.lanes.get(lane_id)
        if lane and self._protected.matches(path):
            return f"The user has protected {path}: it cannot be changed."
        if lane and (objection := self._sweep_objection(lane, path)):
            return objection
        while lane and lane.parent and lane.parent.round:
            resolving, locks = lane.merging.resolving, lane.parent.round.locks
            asked_to = resolving and any(conflict.path == path for conflict in resolving.conflicts)
            owner = locks.owner_against(lane.name, path, after_all_earlier=lane.attempt.rebases > 0)
            if owner and not asked_to:
                return f"{path} is locked by lane {owner}. Leave it, and say in your answer what it needs."
            lane = lane.parent
        return None

    def _sweep_objection(self, lane: Lane, path: str) -> str | None:
        """A sweep's lanes may not change how they are judged, or go beyond a sample. `--each` alone lifts that."""
        job = self._session.state.job
        plan = lane.briefing.sweep
        if plan is None or plan.sweep is None:
            return None
        if id(plan) not in self._swept:
            self._swept[id(plan)] = {path for spec in plan.lanes for path in spec.files}
        if path in self._swept[id(plan)]:
            return None
        if self._defines_check(path) and not self._may_be_moved(path, self._swept[id(plan)]):
            return (
                f"{path} defines the check, so a sweep may not change it. Leave it, or match it with --each."
            )
        if not (plan.sweep.sampled and path in job.base.files):
            return None
        # The sweep's own lanes may also change files that they share. A repair has only the sample.
        in_bounds = lane.spec.files and not Globs(plan.sweep.globs).matches(path)
        if not in_bounds and path not in job.work.paths():
            return f"{path} is not in the sample, so it cannot be changed. Leave it, even if the check fails."
        return None

    def _may_be_moved(self, path: str, swept: set[str]) -> bool:
        """A file that `--each` gave to the sweep keeps its name when its directory is renamed."""
        return path not in self._session.state.job.base.files and basename(path) in map(basename, swept)

    @cached_property
    def _defines_check(self) -> Callable[[str], bool]:
        return self._session.state.job.check_files(self._session.contents)

    async def permit(self, lane_id: str, command: str) -> None:
        """Raise `UserError` unless the command may run."""
        mode, confined, policy = self._settings.mode, self._settings.sandbox.confined, self._policy
        # An interactive job confirms a confined command's changes instead of the command.
        harmless = confined and (mode != "confirm" or policy.interactive)
        if harmless or mode == "auto" or command in self._users_commands or policy.user_wrote_commands:
            return
        if mode == "read-only" or not policy.trusts_project:
            raise UserError("A read-only job runs no command outside the sandbox.", hint="Drop --no-sandbox.")
        name = self._session.state.lanes[lane_id].name
        if not await self._session.confirm(
            f"{name} wants to run{'' if confined else ', unconfined'}:\n{command}"
        ):
            raise UserError(
                "The command was not confirmed.", hint="--mode auto runs commands without asking."
            )
