"""What happens around each tool call: extensions decide on it and, in an interactive job, the user sees its changes."""

from dataclasses import dataclass

from lanes.agent.state import LaneState
from lanes.tools import Refusal
from oplog import Change, ToolCall, listed
from orchestrator.delivery.destination import ApplyRefused
from orchestrator.delivery.working_tree import WorkingTree
from orchestrator.extensions.loading import LoadedExtensions
from orchestrator.session.writer import Session


@dataclass(frozen=True)
class JobHooks:
    session: Session
    extensions: LoadedExtensions
    interactive: bool

    async def before_call(self, lane: LaneState, call: ToolCall) -> ToolCall:
        # The decision is logged, so that a replay asks neither the extensions nor the user again.
        if lane.dialogue.decision is None and self.extensions.hooks:
            name = self.session.state.lanes[lane.id].name
            self.session.append(await self.extensions.decide(lane.id, name, call, self.session.confirm))
        decision = lane.dialogue.decision
        if decision and decision.blocked:
            raise Refusal(decision.blocked)
        rewritten = decision and decision.arguments
        return call.model_copy(update={"arguments": rewritten}) if rewritten else call

    async def before_changes(self, changes: tuple[Change, ...]) -> None:
        if not self.interactive:
            return
        session, job = self.session, self.session.state.job
        if job.settings.mode == "confirm" and not await session.observer.confirm_changes(
            session.record, changes
        ):
            raise Refusal("The user declined this change, so it was not made.")
        if job.applies_itself and (paths := await WorkingTree(session).conflicting_paths(changes)):
            raise Refusal(
                f"The user has just edited {listed(paths)}, so this change was not made. Say so, and stop."
            )

    async def after_changes(self) -> None:
        if self.interactive and self.session.state.job.applies_itself:
            try:
                await WorkingTree(self.session).deliver()
            except ApplyRefused as refusal:
                self.session.observer.on_notice(f"{refusal.message} {refusal.hint}")
