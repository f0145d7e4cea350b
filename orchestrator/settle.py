"""The last rung: a conflict that stands is settled by the parent, or by the user."""

from collections.abc import Callable
from functools import partial

from lanes.merge.lines import count_markers
from lanes.merge.trees import Clash
from lanes.runtime import Runtime
from lanes.tree import File
from oplog import UserError, ops
from orchestrator.ladder import Settlement, climb
from orchestrator.state import Lane

Choice = Callable[[Clash], Settlement | None]


async def by_host(runtime: Runtime, host: Lane) -> None:
    """A host that has itself changed every file of a lane's conflict has settled it. The rest of the lane lands."""
    for lane in [lane for lane in host.children.values() if lane.status == "conflicted"]:
        assert lane.part.merge
        if all(conflict.path in lane.part.hosts_edits for conflict in lane.part.merge.conflicts):
            await _land(runtime, lane, "parent", partial(_as_the_host_has_it, lane))


async def by_user(runtime: Runtime, lane: Lane, choose: Choice) -> None:
    if lane.status != "conflicted":
        raise UserError(f"Lane {lane.name} is {lane.status}, not conflicted.", hint="See `pi lanes list`.")
    await _land(runtime, lane, "user", choose)


def editing(edit: Callable[[str, bytes], bytes]) -> Choice:
    """`edit` is given a path and its text with markers, and returns it settled. Empty means deleted."""

    def choose(clash: Clash) -> Settlement:
        if not clash.is_text:
            raise UserError(
                f"{clash.path} cannot be edited: {clash.reason}.", hint="Take a side with --ours or --theirs."
            )
        content = edit(clash.path, clash.marked().content)
        if count_markers(content) > max(map(count_markers, clash.versions())):
            raise UserError(
                f"{clash.path} still has conflict markers.", hint="Run the command again, and remove them."
            )
        return {clash.path: File(clash.mode, content) if content or (clash.ours and clash.theirs) else None}

    return choose


async def _land(runtime: Runtime, lane: Lane, rung: ops.Rung, choose: Choice) -> None:
    assert lane.host and lane.part.merge
    reached = await climb(runtime, lane, lane.host.tree)
    for clash in list(reached.open):
        if (files := choose(clash)) is None:
            return
        await reached.settle(clash, rung, files, runtime)
    rungs = {**{conflict.path: rung for conflict in lane.part.merge.conflicts}, **reached.rungs}
    runtime.journal.record(ops.Merged(lane=lane.id, rung=rung, rungs=rungs, changes=reached.changes))


def _as_the_host_has_it(lane: Lane, clash: Clash) -> Settlement | None:
    return {} if clash.path in lane.part.hosts_edits else None
