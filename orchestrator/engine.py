"""Carrying a job from wherever its log stands to its end. A new run is a replay of a nearly empty log."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import trio

from lanes import agent
from lanes.commands import OUTCOME_UNKNOWN, run_command
from lanes.models import Model
from lanes.runtime import Runtime
from lanes.state import LaneState
from lanes.tools import Outcome, Refusal, Tool
from lanes.workspace import Command, Workspace
from oplog import ops
from orchestrator import checks, prompts
from orchestrator.delegation import FANOUT, INSPECT, Fanout, Inspect
from orchestrator.equipment import equip
from orchestrator.gate import Gate
from orchestrator.schedule import RoundRunner
from orchestrator.session import Session
from orchestrator.state import Lane
from orchestrator.views import digest

REPAIRS_MAX = 2


@dataclass(frozen=True)
class Pause:
    reason: str
    misconfigured: bool = False


class Engine:
    def __init__(self, session: Session, models: Model, workspace: Workspace) -> None:
        self._session = session
        self._state = session.state
        self._job = session.state.job
        self._settings = settings = self._job.settings
        self._gate = Gate(models)
        self._slots = trio.CapacityLimiter(settings.jobs)
        self._scope = trio.CancelScope()
        self._pause: Pause | None = None
        delegation = (Tool(FANOUT, self._fanout), Tool(INSPECT, self._inspect))
        self._runtime = equip(session, self._gate, workspace, delegation)

    async def run(self) -> Pause | None:
        """Until the parent has ended, or the job has to pause."""
        with self._scope:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._watch_gate)
                if self._state.parent.ending is None:
                    self._session.record(await self._work_as_parent(self._state.parent))
                nursery.cancel_scope.cancel()
        return self._pause

    async def _watch_gate(self) -> None:
        await self._gate.quiet.wait()
        assert self._gate.closed_by
        await self._pause_for(
            Pause(self._gate.closed_by.detail, self._gate.closed_by.cause == "unauthorized")
        )

    async def _pause_for(self, pause: Pause) -> None:
        self._pause = self._pause or pause
        self._scope.cancel()
        await trio.sleep_forever()

    async def _work_as_parent(self, parent: Lane) -> ops.Ended:
        if parent.round and not parent.pending:
            # No call of the model's opened this round: a written plan did, or a retry.
            self._session.record(
                ops.Prompted(lane=parent.id, cause="round", text=await self._run_round(parent))
            )
        if self._job.started.plan is None:
            return await self._work_until_checked(parent, self._check_combined)
        return await self._ending_by_check(parent, self._check_combined)

    async def _work_as_lane(self, lane: Lane) -> ops.Ended:
        if lane.spec.run:
            ending = await self._run_command(lane, lane.spec.run)
        else:
            ending = await self._work_until_checked(lane, self._check_lane)
        await self._gate.release(lane.id)
        await self._runtime.workspace.release(lane.id)
        return ending

    async def _work_until_checked(self, lane: Lane, check: "Check") -> ops.Ended:
        """A failed check goes back to the model, a bounded number of times."""
        model = lane.spec.model or self._settings.model
        assert model
        while (ending := await agent.work(self._runtime, lane, model)).reason == "answered":
            checked = await check(lane)
            if checked is None or checked.status == 0 or lane.repairs >= REPAIRS_MAX:
                return await self._ending_by_check(lane, check)
            self._session.record(
                ops.Prompted(lane=lane.id, cause="check", text=prompts.check_failed(checked))
            )
        return ending

    async def _run_command(self, lane: Lane, template: str) -> ops.Ended:
        if lane.ran is None and lane.command_in_doubt:
            return ops.Ended(lane=lane.id, reason="error", detail=OUTCOME_UNKNOWN)
        if lane.ran is None:
            await self._runtime.permit(lane.id, template)
            command = Command(checks.script_for(lane, template), self._settings.deadline_s)
            done = await run_command(self._runtime, lane, command)
            self._session.record(
                ops.Ran(
                    lane=lane.id,
                    output=done.output,
                    status=done.status,
                    objection=done.objection,
                    changes=done.changes,
                    seconds=done.seconds,
                )
            )
        assert lane.ran
        if lane.ran.objection:
            return ops.Ended(lane=lane.id, reason="error", detail=lane.ran.objection)
        if lane.ran.status == 0:
            return await self._ending_by_check(lane, self._check_lane)
        detail = f"Its command failed ({prompts.exit_status(lane.ran.status)})."
        return ops.Ended(lane=lane.id, reason="error", detail=detail)

    async def _ending_by_check(self, lane: Lane, check: "Check") -> ops.Ended:
        checked = await check(lane)
        if checked is None or checked.status == 0:
            return ops.Ended(lane=lane.id, reason="answered")
        detail = f"The check `{checked.command}` failed ({prompts.exit_status(checked.status)})."
        return ops.Ended(lane=lane.id, reason="check failed", detail=detail)

    async def _check_lane(self, lane: Lane) -> ops.Checked | None:
        return await checks.check_tree(self._runtime, lane, lane.spec.check) if lane.spec.check else None

    async def _check_combined(self, host: Lane) -> ops.Checked | None:
        if host is self._state.parent:
            check, lanes = self._job.check, self._job.lanes
        else:
            check, lanes = host.round.plan.check if host.round else None, host.children
        # A cross-cutting change is broken until all of its lanes have landed.
        if not check or self._job.started.job == "plan" or not all(lane.succeeded for lane in lanes.values()):
            return None
        return await checks.check_tree(self._runtime, host, check, self._session.observer.on_check_output)

    async def _run_round(self, host: Lane) -> str:
        assert host.round
        untouched = not any(lane.log for lane in host.round.lanes.values())
        if host is self._state.parent and untouched:
            description = digest.of_plan(host.round.plan, self._job.check)
            if not await self._session.observer.confirm_plan(description):
                await self._pause_for(Pause("The plan was not confirmed."))
        await RoundRunner(self._session, host, self._slots, self._work_as_lane).run()
        return digest.of_round(list(host.round.lanes.values()), await self._check_combined(host))

    async def _fanout(self, _: Runtime, caller: LaneState, arguments: Fanout) -> Outcome | ops.Ended:
        host = self._state.lanes[caller.id]
        if host.depth >= self._settings.depth_max:
            raise Refusal("You cannot fan out further. Do your task yourself.")
        if host.round is None:
            plan = arguments.plan(host)
            if self._job.started.job == "plan":
                return ops.Ended(lane=host.id, reason="planned", plan=plan)
            self._session.record(ops.Planned(lane=host.id, plan=plan))
        if host is self._state.parent:
            return Outcome(await self._run_round(host))
        # Its lanes need the slot more than it does.
        self._slots.release_on_behalf_of(host)
        try:
            return Outcome(await self._run_round(host))
        finally:
            with trio.CancelScope(shield=True):
                await self._slots.acquire_on_behalf_of(host)

    async def _inspect(self, _: Runtime, caller: LaneState, arguments: Inspect) -> Outcome:
        return Outcome(arguments.look(self._session.log, self._state.lanes[caller.id], self._session.redact))


Check = Callable[[Lane], Awaitable[ops.Checked | None]]
