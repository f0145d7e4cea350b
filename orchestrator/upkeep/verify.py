"""Doing again what a session's log says was done, without a model, to see that it comes out the same."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace

from lanes.agent.state import LaneState
from lanes.tools import BASIC_TOOLS, Outcome
from oplog import Change, Op, Regenerate, exit_status, listed, ops
from oplog.writer import Writer
from orchestrator.engine import JobContext, JobRunner, KindOf
from orchestrator.engine.drivers.command import run_lane_command
from orchestrator.session import Lane, Observer, Project, SessionRecord
from orchestrator.session.writer import Session
from orchestrator.views import call_in_brief


@dataclass(frozen=True)
class Remark:
    op: str
    lane: str
    detail: str


@dataclass
class Verification:
    session: str
    compared: int = 0
    skipped: list[Remark] = field(default_factory=list)
    """These commands and calls could reach outside their lane, so they were not run again."""
    difference: Remark | None = None
    """This is the first op that came out differently."""


class _NoLog:
    """Verifying must log nothing."""

    def append(self, line: bytes) -> None:
        raise AssertionError(line)

    async def sync(self) -> None:
        pass


class _ConfirmAll(Observer):
    async def confirm(self, action: str) -> bool:
        """Agree, since only commands that are confined, and that ran the first time, are run again."""
        return True


async def verify(project: Project, session_id: str, kind_of: KindOf) -> Verification:
    record, result = SessionRecord(project, session_id), Verification(session_id)
    session = Session(record, Writer(_NoLog(), record.reader), _ConfirmAll())
    context: JobContext | None = None
    with project.store.in_use():
        async with AsyncExitStack() as stack:
            for op in project.store.with_origins(record.reader):
                if context and not isinstance(op, ops.Started):
                    await _compare(context, record.state.lanes[op.lane], op, result)
                if result.difference:
                    break
                record.fold(op)
                # The session lost its scratch at each of these ops, so the workspace is opened anew.
                if isinstance(op, ops.Started | ops.Resumed | ops.Branched):
                    await stack.aclose()
                    runner = JobRunner.for_logged(session, kind_of(record.state.job), record.state.job)
                    runner.extensions.hooks.clear()  # What the hooks decided is in the log.
                    # The user's files have moved on since, so they must have no say in a change.
                    context = await stack.enter_async_context(runner.open_context(interactive=False))
                    context.add_tools([*BASIC_TOOLS, *runner.extensions.tools])
    return result


async def _compare(context: JobContext, lane: Lane, op: Op, result: Verification) -> None:
    command = _command_of(context, lane, op)
    if (action := _outside_action(context, lane, op, command)) is not None:
        result.skipped.append(Remark(op.id, lane.name, action))
        return
    match op:
        case ops.Performed() if command is not None or op.changes:
            outcome = await context.agent.tools.perform(
                _with_ignored_files(lane, op.changes), lane.dialogue.pending[0]
            )
            assert isinstance(outcome, Outcome)
            detail = _status(op.status, outcome.status) or _files(op.changes, outcome.changes)
        case ops.Ran():
            ran = await run_lane_command(context, lane)
            detail = _status(op.status, ran.status) or _files(op.changes, ran.changes)
        case ops.Checked() if op.baseline or op.tree == lane.tree.id:
            detail = _status(
                op.status, (await context.checks.execute(lane, op.command, baseline=op.baseline)).status
            )
        case ops.Merged() if lane.parent and op.rung not in ("parent", "user", "conflicted"):
            detail = _files(op.changes, (await context.merger.attempt(lane, lane.parent.tree)).changes)
        case ops.Ended():
            await context.commands.workspace.release(lane.id)
            return
        case _:
            return
    result.compared += 1
    result.difference = Remark(op.id, lane.name, detail) if detail else None


def _outside_action(context: JobContext, lane: Lane, op: Op, command: str | None) -> str | None:
    """Describe what the op did, if doing it again could have effects outside the lane."""
    began = lane.dialogue.outcome_unknown
    if isinstance(op, ops.Performed):
        # Older logs have no `began` op before the call of an extension's tool.
        tool = context.agent.tools.tools.get(op.tool)
        if began or (tool and tool.effects == "outside" and (op.changes or command is not None)):
            return call_in_brief(lane.dialogue.pending[0])
    return command if began or context.agent.settings.sandbox.reaches_outside else None


def _command_of(context: JobContext, lane: Lane, op: Op) -> str | None:
    match op:
        case ops.Performed() if op.status is not None or op.seconds:
            return call_in_brief(lane.dialogue.pending[0])
        case ops.Ran():
            return lane.spec.run
        case ops.Checked():
            return op.command
        case ops.Merged():
            rules = map(context.merger.rule_for, op.rungs)
            return next((rule.run for rule in rules if isinstance(rule, Regenerate)), None)
        case _:
            return None


def _with_ignored_files(lane: Lane, changes: Sequence[Change]) -> LaneState:
    """Put back the logged versions of ignored files. They are in no snapshot, and may have changed since."""
    unknown = [
        Change(path=each.path, after=each.before) for each in changes if not lane.tree.knows(each.path)
    ]
    return replace(lane, tree=lane.tree.apply(unknown))


def _status(logged: int | None, now: int | None) -> str:
    return "" if logged == now else f"{exit_status(now)}, where the log has {exit_status(logged)}"


def _files(logged: Sequence[Change], now: Sequence[Change]) -> str:
    differing = {(each.path, each.after) for each in logged} ^ {(each.path, each.after) for each in now}
    return (
        f"the files are not the same: {listed(sorted({path for path, _ in differing}))}" if differing else ""
    )
