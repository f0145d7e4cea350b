"""Doing again what a session's log says was done, without a model, to see that it comes out the same."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace

from lanes.agent.state import LaneState
from lanes.models import open_models
from lanes.runtime import Runtime
from lanes.tools import Outcome, perform
from lanes.tools.commands import run_check, run_command
from lanes.workspace import Command, open_workspace
from oplog import Change, Op, Settings, ops
from oplog.settings import Regenerate
from oplog.words import listed
from oplog.writer import Writer
from orchestrator import checks
from orchestrator.equipment import equip
from orchestrator.ladder import climb, rule_for
from orchestrator.observer import Observer
from orchestrator.prompts import exit_status
from orchestrator.record import Project, Record
from orchestrator.session import Session
from orchestrator.state import Lane
from orchestrator.views.transcript import call_in_brief


@dataclass(frozen=True)
class Remark:
    op: str
    lane: str
    detail: str


@dataclass
class Verdict:
    session: str
    compared: int = 0
    skipped: list[Remark] = field(default_factory=list)
    """Commands that could reach outside their lane, which are not run again."""
    difference: Remark | None = None
    """The first op that came out otherwise."""


class _Nowhere:
    """Verifying logs nothing."""

    def append(self, line: bytes) -> None:
        raise AssertionError(line)

    async def sync(self) -> None:
        pass


class _Consenting(Observer):
    async def confirm(self, action: str) -> bool:
        """Only commands that are confined, and that ran the first time, are run again."""
        return True

    async def confirm_changes(self, record: Record, changes: Sequence[Change]) -> bool:
        return True


async def verify(project: Project, session_id: str) -> Verdict:
    record, verdict = Record(project, session_id), Verdict(session_id)
    session = Session(record, Writer(_Nowhere(), record.reader), _Consenting())
    runtime: Runtime | None = None
    with project.store.in_use():
        async with open_models(Settings()) as models, AsyncExitStack() as sitting:
            for op in project.store.with_origins(record.reader):
                if runtime and not isinstance(op, ops.Started):
                    await _compare(runtime, record.state.lanes[op.lane], op, verdict)
                if verdict.difference:
                    break
                record.fold(op)
                # Wherever the session lost its scratch, so does its repetition.
                if isinstance(op, ops.Started | ops.Resumed | ops.Branched):
                    await sitting.aclose()
                    job = record.state.job
                    opened = open_workspace(
                        project.repository, record.contents, job.started.base, job.base, job.settings
                    )
                    session.prepare(job)
                    session.addons.hooks.clear()  # What they decided is in the log.
                    runtime = equip(session, models, await sitting.enter_async_context(opened))
    return verdict


async def _compare(runtime: Runtime, lane: Lane, op: Op, verdict: Verdict) -> None:
    command = _command_of(runtime, lane, op)
    if command is not None and (
        runtime.settings.sandbox.reaches_outside or getattr(op, "tool", "") == "checkout"
    ):
        verdict.skipped.append(Remark(op.id, lane.name, command))
        return
    match op:
        case ops.Performed() if command is not None or (op.changes and op.tool != "checkout"):
            outcome = await perform(runtime, _with_ignored_files(lane, op.changes), lane.pending[0])
            assert isinstance(outcome, Outcome)
            detail = _status(op.status, outcome.status) or _files(op.changes, outcome.changes)
        case ops.Ran() if command is not None:
            done = await run_command(
                runtime, lane, Command(checks.script_for(lane, command), runtime.settings.deadline_s)
            )
            detail = _status(op.status, done.status) or _files(op.changes, done.changes)
        case ops.Checked():
            place = checks.place_of(lane, op.command, baseline=op.baseline)
            detail = _status(
                op.status,
                (await run_check(runtime, place, Command(checks.script_for(lane, op.command)))).status,
            )
            if place is not lane:
                await runtime.workspace.release(place.id)
        case ops.Merged() if op.rung not in ("parent", "user", "conflicted"):
            detail = _files(
                op.changes, (await climb(runtime, lane, lane.host.tree if lane.host else lane.tree)).changes
            )
        case ops.Ended():
            await runtime.workspace.release(lane.id)
            return
        case _:
            return
    verdict.compared += 1
    verdict.difference = Remark(op.id, lane.name, detail) if detail else None


def _command_of(runtime: Runtime, lane: Lane, op: Op) -> str | None:
    match op:
        case ops.Performed() if op.status is not None or op.seconds:
            return call_in_brief(lane.pending[0])
        case ops.Ran():
            return lane.spec.run
        case ops.Checked():
            return op.command
        case ops.Merged():
            rules = (rule_for(runtime, path) for path in op.rungs)
            return next((rule.run for rule in rules if isinstance(rule, Regenerate)), None)
        case _:
            return None


def _with_ignored_files(lane: Lane, changes: Sequence[Change]) -> LaneState:
    """An ignored file is in no snapshot, and may have changed since. The log says how it was."""
    unknown = [
        Change(path=change.path, after=change.before)
        for change in changes
        if not lane.tree.knows(change.path)
    ]
    return replace(lane, tree=lane.tree.apply(unknown))


def _status(logged: int | None, now: int | None) -> str:
    return "" if logged == now else f"{exit_status(now)}, where the log has {exit_status(logged)}"


def _files(logged: Sequence[Change], now: Sequence[Change]) -> str:
    differing = {(each.path, each.after) for each in logged} ^ {(each.path, each.after) for each in now}
    return (
        f"the files are not the same: {listed(sorted({path for path, _ in differing}))}" if differing else ""
    )
