"""The last rung: a conflict that stands is settled by the parent, or by the user."""

from collections.abc import Callable
from typing import Literal

from lanes.files.tree import File
from lanes.merge.lines import count_markers, hunks
from lanes.merge.trees import FileConflict
from lanes.runtime import Runtime
from oplog import Conflict, UserError, ops
from orchestrator.ladder import Climb, Settlement, climb, take
from orchestrator.state import Lane

Editor = Callable[[str, bytes], bytes]
"""From a path and its text to the settled text. Where one side has no such file, empty means deleted."""
How = Literal["ours", "theirs"] | Editor


async def by_host(runtime: Runtime, host: Lane) -> None:
    """A host that has itself rewritten every place of a lane's conflict has settled it. The rest of the lane lands."""
    for lane in _conflicted(host):
        if not (lane.part.hosts_edits and lane.part.conflicted_with):
            continue
        before = {
            place
            for clash in (await climb(runtime, lane, lane.part.conflicted_with)).open
            for place in _places(clash)
        }
        reached = await climb(runtime, lane, host.tree)
        for clash in list(reached.open):
            rewritten = clash.path in lane.part.hosts_edits and before.isdisjoint(_places(clash))
            if rewritten and (files := take(clash, "ours")):
                await reached.settle(clash, "parent", files, runtime)
        if not reached.open and not _doubts(runtime, lane, reached):
            _record(runtime, lane, reached, "parent")


async def by_user(runtime: Runtime, lane: Lane, how: How) -> None:
    if lane.status != "conflicted" or lane.host is None:
        raise UserError(f"Lane {lane.name} is {lane.status}, not conflicted.", hint="See `pi lanes list`.")
    host, reached = lane.host, await climb(runtime, lane, lane.host.tree)
    for clash in list(reached.open):
        await reached.settle(
            clash, "user", (take(clash, how) or {}) if isinstance(how, str) else _edited(clash, how), runtime
        )
    for path in sorted({each.path for each in _doubts(runtime, lane, reached)}) if callable(how) else ():
        entry = host.tree.apply(reached.changes).get(path)
        assert entry and callable(how)
        await reached.put({path: File(entry.mode, how(path, runtime.contents.read(entry.oid)))}, runtime)
    if how != "theirs" and (stale := _doubts(runtime, lane, reached)):
        raise UserError(
            stale[0].reason, hint="Mend that with --edit, or land the lane as it is with --theirs."
        )
    _record(runtime, lane, reached, "user")
    # A lane that built on this one may have conflicted only for the lack of it.
    for other in _conflicted(host):
        reached = await climb(runtime, other, host.tree)
        if not reached.open and not _doubts(runtime, other, reached):
            _record(runtime, other, reached, "user")


def _conflicted(host: Lane) -> list[Lane]:
    return [
        lane for lane in host.children.values() if lane.status == "conflicted" and lane.part.conflicted_with
    ]


def _places(clash: FileConflict) -> set[tuple[str, bytes]]:
    """Our side of each conflict in the file."""
    found = hunks(clash.marked().content) if clash.is_text and clash.ours and clash.theirs else []
    return {(clash.path, ours) for ours, _, _ in found} or {(clash.path, clash.versions()[1])}


def _edited(clash: FileConflict, edit: Editor) -> Settlement:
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


def _doubts(runtime: Runtime, lane: Lane, reached: Climb) -> list[Conflict]:
    from orchestrator.doubts import Doubts

    assert lane.host
    return Doubts(lane.host, runtime.contents).about(lane, reached)


def _record(runtime: Runtime, lane: Lane, reached: Climb, rung: ops.Rung) -> None:
    assert lane.part.merge
    rungs = {**{conflict.path: rung for conflict in lane.part.merge.conflicts}, **reached.rungs}
    runtime.journal.record(ops.Merged(lane=lane.id, rung=rung, rungs=rungs, changes=reached.changes))
