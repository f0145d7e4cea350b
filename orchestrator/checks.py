"""Checks: the evidence that a tree works."""

from collections.abc import Callable

from lanes.commands import run_check
from lanes.globs import Globs
from lanes.runtime import Runtime
from lanes.state import LaneState
from lanes.workspace import Command
from oplog import ops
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


def place_of(lane: Lane, check: str) -> LaneState:
    """A lane's own check runs with whatever the lane has built or installed.

    A combined check runs in a place of its own, so that no lane's leftovers can make it pass.
    """
    return lane if check == lane.spec.check else LaneState(id=f"{lane.id}-check", tree=lane.tree)


async def check_tree(
    runtime: Runtime, lane: Lane, check: str, on_output: Callable[[bytes], None] | None = None
) -> ops.Checked:
    """With no timeout, and never twice on one tree: real suites take half an hour."""
    tree = lane.tree.id
    if (check, tree) not in lane.checks:
        await runtime.permit(lane.id, check)
        place = place_of(lane, check)
        done = await run_check(runtime, place, Command(script_for(lane, check), on_output=on_output))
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
        if place is not lane:
            await runtime.workspace.release(place.id)
    return lane.checks[check, tree]
