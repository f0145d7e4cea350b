"""Carrying a job from wherever its log stands to its end. A new run is a replay of a nearly empty log."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import trio

from lanes.agent import loop as agent
from lanes.agent.state import OUTCOME_UNKNOWN, LaneState
from lanes.models import Model, check_model
from lanes.runtime import Runtime
from lanes.tools import Outcome, Refusal, Tool
from lanes.tools.commands import run_command
from lanes.workspace import Command, Workspace
from oplog import LaneSpec, Plan, UserError, ops
from oplog.plans import Step
from orchestrator import prompts, settle
from orchestrator.audit.outcome import lost_report
from orchestrator.audit.tools import REPORT, VERDICT
from orchestrator.checkout import checkout_tool
from orchestrator.checks import Checks, script_for
from orchestrator.compaction import Compactor
from orchestrator.delegation import FANOUT, INSPECT, Fanout, Inspect
from orchestrator.equipment import equip
from orchestrator.estimate import estimate
from orchestrator.gate import Gate, Pause
from orchestrator.session import Session
from orchestrator.state import Lane, Round
from orchestrator.views import digest

REPAIRS_MAX = 2
FAILED_CHECKS_MAX = 5
"""Of the combined tree, in a row. After that, the parent gets no more lanes."""


async def run_job(session: Session, models: Model, workspace: Workspace) -> Pause | None:
    """Until the parent has ended, or the job has to pause."""
    async with trio.open_nursery() as nursery:
        engine = _Engine(session, models, workspace, nursery)
        if session.state.parent.ending is None:
            session.record(await engine.work_as_parent(session.state.parent))
        nursery.cancel_scope.cancel()
    return engine.pause


class _Engine:
    def __init__(self, session: Session, models: Model, workspace: Workspace, nursery: trio.Nursery) -> None:
        self.pause: Pause | None = None
        self._session = session
        self._state = session.state
        self._job = session.state.job
        self._settings = self._job.settings
        self._scope = nursery.cancel_scope
        self._gate = Gate(session, models, self._pause)
        self._slots = trio.CapacityLimiter(self._settings.jobs)
        more_tools: tuple[Tool[Any], ...] = (
            Tool(FANOUT, self._fanout),
            Tool(INSPECT, self._inspect),
            checkout_tool(session),
            REPORT,
            VERDICT,
        )
        self._runtime = equip(session, self._gate, workspace, more_tools)
        self._compactor = Compactor(self._runtime)
        self._checks = Checks(session, self._runtime, nursery)

    async def work_as_parent(self, parent: Lane) -> ops.Ended:
        if self._job.started.changes:
            await self._runtime.supervisor.changed()
        if parent.round is None:
            self._checks.begin_baseline()
        while True:
            if parent.round and not parent.pending:
                # No call of the model's opened this round: a written plan did, a retry or a repair.
                self._session.record(
                    ops.Prompted(lane=parent.id, cause="round", text=await self._run_round(parent))
                )
            if self._job.started.steps:
                return await self._take_steps(parent, self._job.started.steps)
            if self._job.has_planner:
                return await self._work_until_checked(parent)
            if (following := await self._next_round(parent)) is None:
                return await self._ending_by_check(parent)
            self._session.record(following)

    async def _next_round(self, parent: Lane) -> ops.Planned | None:
        """What the harness itself plans, where no model does."""
        started = self._job.started
        if started.audit:
            from orchestrator.audit.review import review_plan

            plan = review_plan(self._runtime, self._job)
            return ops.Planned(lane=parent.id, plan=plan, cause="review") if plan else None
        if started.plan and self._has_model() and (failure := await self._failure_to_repair(parent)):
            plan = Plan(lanes=(LaneSpec(name="repair", task=failure),), brief=started.plan.brief)
            return ops.Planned(lane=parent.id, plan=plan, cause="repair")
        return None

    async def _work_as_lane(self, lane: Lane) -> ops.Ended:
        if lane.spec.run:
            return await self._run_command(lane, lane.spec.run)
        ending = await self._work_until_checked(lane)
        if lane.spec.attached and ending.reason == "answered" and lost_report(lane):
            return ops.Ended(
                lane=lane.id, reason="error", detail="Its report was malformed, and it sent no other."
            )
        return ending

    async def _work_until_checked(self, lane: Lane) -> ops.Ended:
        model = lane.model(self._settings)
        mind = agent.Mind(
            model, self._gate.facts(model).window, partial(self._compactor.compact, lane, model)
        )
        while (ending := await agent.work(self._runtime, lane, mind)).reason == "answered":
            await settle.by_host(self._runtime, lane)
            if failure := await self._failure_to_repair(lane):
                self._session.record(ops.Prompted(lane=lane.id, cause="check", text=failure))
            elif not lane.inbox:
                return await self._ending_by_check(lane)
        return ending

    async def _take_steps(self, parent: Lane, steps: Sequence[Step]) -> ops.Ended:
        from orchestrator.extensions.task_files import MODEL, Steps

        first = len(parent.moments[self._job.started.id][0].messages())
        runtime = replace(self._runtime, model=Steps(steps, parent, first))
        ending = await agent.work(
            runtime,
            parent,
            agent.Mind(MODEL, None, partial(self._compactor.compact, parent, MODEL), may_wander=False),
        )
        return await self._ending_by_check(parent) if ending.reason == "answered" else ending

    async def _run_command(self, lane: Lane, template: str) -> ops.Ended:
        if lane.part.ran is None and lane.command_in_doubt:
            return ops.Ended(lane=lane.id, reason="error", detail=OUTCOME_UNKNOWN)
        if lane.part.ran is None:
            await self._runtime.permit(lane.id, template)
            done = await run_command(
                self._runtime, lane, Command(script_for(lane, template), self._settings.deadline_s)
            )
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
        ran = lane.part.ran
        assert ran
        if ran.status == 0 and not ran.objection:
            return await self._ending_by_check(lane)
        detail = ran.objection or f"Its command failed ({prompts.exit_status(ran.status)})."
        return ops.Ended(lane=lane.id, reason="error", detail=detail)

    async def _failure_to_repair(self, lane: Lane) -> str | None:
        """A failed check goes back a bounded number of times, and only while that makes a difference."""
        checked = await self._checks.of(lane)
        exhausted = lane.repairs >= REPAIRS_MAX or lane.repairing is lane.tree
        if checked is None or exhausted or not self._checks.is_repairable(lane, checked):
            return None
        return prompts.check_failed(checked, self._checks.blame(lane, checked))

    async def _ending_by_check(self, lane: Lane) -> ops.Ended:
        checked = await self._checks.of(lane)
        if checked is None or checked.status == 0:
            return ops.Ended(lane=lane.id, reason="answered")
        detail = f"The check `{checked.command}` failed ({prompts.exit_status(checked.status)})."
        return ops.Ended(lane=lane.id, reason="check failed", detail=detail)

    async def _run_round(self, host: Lane) -> str:
        # Not at the top: one agent alone needs none of the merging.
        from orchestrator.schedule import RoundRunner

        round = host.round
        assert round
        if round.needs_confirmation and not any(lane.part.placed for lane in round.lanes.values()):
            cost = estimate(round, self._state.preamble, self._settings, self._gate)
            if not await self._session.observer.confirm_plan(
                f"{digest.of_plan(round, self._job.check)}\n{cost}"
            ):
                self._pause(Pause("The plan was not confirmed."))
                await trio.sleep_forever()
        self._checks.begin_baseline()
        await RoundRunner(self._session, self._runtime, host, self._slots, self._work_as_lane).run()
        checked = await self._checks.combined(host)
        blame = self._checks.blame(host, checked) if checked and checked.status != 0 else ""
        return digest.of_round([*round.lanes.values(), *self._left_open_below(round)], checked, blame)

    def _left_open_below(self, round: Round) -> list[Lane]:
        """A lane can merge although lanes of its own did not."""
        hosts, found = set(round.lanes.values()), []
        for lane in self._job.lanes.values():
            if lane.host in hosts:
                hosts.add(lane)
                found += [] if lane.succeeded else [lane]
        return found

    async def _fanout(self, _: Runtime, caller: LaneState, arguments: Fanout) -> Outcome | ops.Ended:
        host = self._state.lanes[caller.id]
        if host.round is None:
            if host.depth >= self._settings.depth_max:
                raise Refusal("You cannot fan out further. Do your task yourself.")
            if self._job.failed_checks >= FAILED_CHECKS_MAX:
                raise Refusal(
                    "The check has failed too often for more lanes. Answer with what is still wrong."
                )
            await settle.by_host(self._runtime, host)
            plan = arguments.plan(host, self._settings)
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

    def _pause(self, pause: Pause) -> None:
        self.pause = self.pause or pause
        self._scope.cancel()

    def _has_model(self) -> bool:
        """A codemod needs none, but is repaired where there is one."""
        try:
            check_model(self._settings.lane_model or self._settings.model or "", self._settings)
        except UserError:
            return False
        return True
