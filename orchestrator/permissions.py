"""What needs the user's say-so. It follows from the mode and the sandbox, never from reading a command."""

from lanes.agent.state import LaneState
from lanes.files.globs import Globs
from oplog import UserError
from orchestrator.session import Session


class Permissions:
    def __init__(self, session: Session) -> None:
        self._session = session
        job = session.state.job
        self._protected = Globs(job.settings.protect)
        written = job.started.plan
        self._users_own = {job.settings.check}
        if written:
            self._users_own |= {
                written.check,
                *(each for spec in written.lanes for each in (spec.run, spec.check)),
            }

    def objection(self, lane: LaneState, path: str) -> str | None:
        job = self._session.state.job
        if job.started.job in ("plan", "audit") or job.settings.mode == "read-only":
            return "This job is read-only: no file can be changed."
        writer = self._session.state.lanes.get(lane.id)
        if writer and self._protected.matches(path):
            return f"The user has protected {path}: it cannot be changed."
        while writer and writer.host and writer.host.round:
            handed = writer.resolving and any(
                conflict.path == path for conflict in writer.resolving.conflicts
            )
            locks, moved = writer.host.round.locks, writer.part.moves > 0
            if not handed and (owner := locks.owner_against(writer.name, path, after_all_earlier=moved)):
                return f"{path} is locked by lane {owner}. Leave it, and say in your answer what it needs."
            writer = writer.host
        return None

    async def for_command(self, lane: str, command: str) -> None:
        """Raises `UserError` unless the command may run."""
        settings = self._session.state.job.settings
        confined = settings.sandbox.confined
        job = self._session.state.job
        # In a conversation, what is confirmed is a confined command's changes.
        harmless = confined and (settings.mode != "confirm" or job.is_live)
        if harmless or settings.mode == "auto" or command in self._users_own or job.started.steps:
            return
        if settings.mode == "read-only" or job.started.audit:
            raise UserError("A read-only job runs no command outside the sandbox.", hint="Drop --no-sandbox.")
        name = self._session.state.lanes[lane].name
        if not await self._session.confirm(
            f"{name} wants to run{'' if confined else ', unconfined'}:\n{command}"
        ):
            raise UserError(
                "The command was not confirmed.", hint="--mode auto runs commands without asking."
            )
