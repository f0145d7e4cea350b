"""Checks: the evidence that a tree works."""

from dataclasses import replace

from lanes.commands import run_command
from lanes.globs import Globs
from lanes.runtime import Runtime
from lanes.state import LaneState
from lanes.workspace import Command
from oplog import ops
from orchestrator.observer import Observer
from orchestrator.plan import expand_files
from orchestrator.state import Lane


def script_for(lane: Lane, template: str) -> str:
    """`template`, with `{files}` standing for the lane's files: those it claims, or else those it changed."""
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


async def check_lane(runtime: Runtime, lane: Lane, check: str) -> ops.Checked:
    """A lane's own check runs in the lane, with whatever it has built or installed."""
    return await _check(runtime, lane, check, lane, Command(""))


async def check_combined(runtime: Runtime, host: Lane, check: str, observer: Observer) -> ops.Checked:
    """The combined check runs in a place of its own, so that no lane's leftovers can make it pass."""
    place = LaneState(id=f"{host.id}-check", tree=host.tree)
    checked = await _check(runtime, host, check, place, Command("", on_output=observer.on_check_output))
    await runtime.workspace.release(place.id)
    return checked


async def _check(runtime: Runtime, lane: Lane, check: str, place: LaneState, command: Command) -> ops.Checked:
    # No timeout, and never twice on one tree: real suites take half an hour.
    tree = lane.tree.id
    if (check, tree) not in lane.checks:
        await runtime.permit(lane.id, check)
        done = await run_command(
            runtime, place, replace(command, script=script_for(lane, check)), keep_changes=False
        )
        runtime.journal.record(
            ops.Checked(
                lane=lane.id,
                command=check,
                tree=tree,
                status=done.status,
                output=done.output,
                seconds=done.seconds,
            )
        )
    return lane.checks[check, tree]
