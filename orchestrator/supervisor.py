"""What stands around every tool call: extensions' hooks before it and, in a conversation, the user after it."""

from lanes.agent.state import LaneState
from lanes.tools import Refusal
from oplog import Change, ToolCall
from oplog.words import listed
from orchestrator import apply
from orchestrator.session import Session


class Supervisor:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._job = session.state.job

    async def admit(self, lane: LaneState, call: ToolCall) -> ToolCall:
        """A decision is logged, so a replay asks neither the hooks nor the user again."""
        if lane.decision is None and self._session.addons.hooks:
            name = self._session.state.lanes[lane.id].name
            self._session.record(
                await self._session.addons.decide(lane.id, name, call, self._session.confirm)
            )
        if lane.decision and lane.decision.blocked:
            raise Refusal(lane.decision.blocked)
        changed = lane.decision.arguments if lane.decision else None
        return call.model_copy(update={"arguments": changed}) if changed else call

    async def approve(self, call: ToolCall, changes: tuple[Change, ...]) -> None:
        if not self._job.is_live or call.name == "checkout":
            return
        asks = self._job.settings.mode == "confirm"
        if asks and not await self._session.observer.confirm_changes(self._session.log, changes):
            raise Refusal("The user declined this change, so it was not made.")
        if self._job.applies_itself and (paths := await apply.in_the_way(self._session, changes)):
            raise Refusal(
                f"The user has just edited {listed(paths)}, so this change was not made. Say so, and stop."
            )

    async def changed(self) -> None:
        if self._job.is_live and self._job.applies_itself:
            try:
                await apply.deliver(self._session)
            except apply.ApplyRefused as refusal:
                self._session.observer.on_notice(f"{refusal.message} {refusal.hint}")
