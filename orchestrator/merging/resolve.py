"""The last rung: the parent or the user settles a lane that is `conflicted`."""

from collections.abc import Awaitable, Callable
from typing import Literal

from lanes.files import File, Tree
from lanes.merge.lines import count_markers, hunks
from lanes.merge.trees import FileConflict
from oplog import Conflict, PiError, UserError, ops
from orchestrator.merging.name_conflicts import NameConflicts
from orchestrator.merging.rungs import MergeAttempt, Merger, Resolution, take_side
from orchestrator.session import Lane

Editor = Callable[[str, bytes], bytes]
"""This takes a path and its text with markers, and resolves it. If one side deleted the file, empty text deletes it."""
LaneCheck = Callable[[Lane, Tree], Awaitable[ops.Checked | None]]
"""This runs the lane's own check on a tree, if the lane has one."""
Choice = Literal["ours", "theirs"] | Editor


async def by_parent(merger: Merger, parent: Lane, check: LaneCheck) -> None:
    """Merge each conflicted child whose conflicting lines the parent has since rewritten itself."""
    for lane in _conflicted(parent):
        if not (lane.attempt.parent_edits and lane.attempt.conflicted_with):
            continue
        earlier = await merger.attempt(lane, lane.attempt.conflicted_with)
        before = {side for conflict in earlier.open for side in _our_sides(conflict)}
        attempt = await merger.attempt(lane, parent.tree)
        for conflict in list(attempt.open):
            rewritten = conflict.path in lane.attempt.parent_edits and before.isdisjoint(_our_sides(conflict))
            if rewritten and (files := take_side(conflict, "ours")):
                await attempt.settle(conflict, "parent", files)
        if await _may_merge(lane, attempt, check):
            _log_merge(merger, lane, attempt, "parent")


async def by_user(merger: Merger, lane: Lane, choice: Choice, check: LaneCheck) -> None:
    if lane.status != "conflicted" or lane.parent is None:
        raise UserError(f"Lane {lane.name} is {lane.status}, not conflicted.", hint="See `pi lanes list`.")
    parent, attempt = lane.parent, await merger.attempt(lane, lane.parent.tree)
    for conflict in list(attempt.open):
        files = take_side(conflict, choice) if isinstance(choice, str) else _edited(conflict, choice)
        await attempt.settle(conflict, "user", files or {})
    if callable(choice):
        for path in sorted({each.path for each in _name_conflicts(lane, attempt)}):
            entry = attempt.tree.get(path)
            assert entry
            await attempt.put({path: File(entry.mode, choice(path, merger.contents.read(entry.oid)))})
    if choice != "theirs" and (wrong := _name_conflicts(lane, attempt)):
        raise UserError(
            wrong[0].reason, hint="Fix that with --edit, or merge the lane as it is with --theirs."
        )
    if (checked := await check(lane, attempt.tree)) and checked.status != 0:
        message = f"Resolved that way, lane {lane.name} fails its check `{checked.command}`:\n{checked.output[-1000:]}"
        raise PiError(message, hint="It is still conflicted. Take the other side, or use --edit.")
    _log_merge(merger, lane, attempt, "user")
    # A lane that built on this one may have conflicted only because this one was missing.
    for other in _conflicted(parent):
        attempt = await merger.attempt(other, parent.tree)
        if await _may_merge(other, attempt, check):
            _log_merge(merger, other, attempt, "user")


async def _may_merge(lane: Lane, attempt: MergeAttempt, check: LaneCheck) -> bool:
    if attempt.open or _name_conflicts(lane, attempt):
        return False
    checked = lane.checks.results.get((lane.spec.check or "", attempt.tree.id)) or await check(
        lane, attempt.tree
    )
    return checked is None or checked.status == 0


def _conflicted(parent: Lane) -> list[Lane]:
    conflicted = (lane for lane in parent.children.values() if lane.status == "conflicted")
    return [lane for lane in conflicted if lane.attempt.conflicted_with]


def _our_sides(conflict: FileConflict) -> set[tuple[str, bytes]]:
    """Return the path with our side of each conflicting hunk, or with our whole file if there are no hunks."""
    found = hunks(conflict.marked().content) if conflict.is_text and conflict.ours and conflict.theirs else []
    return {(conflict.path, ours) for ours, _, _ in found} or {(conflict.path, conflict.versions()[1])}


def _edited(conflict: FileConflict, edit: Editor) -> Resolution:
    path = conflict.path
    if not conflict.is_text:
        raise UserError(
            f"{path} cannot be edited: {conflict.reason}.", hint="Take a side with --ours or --theirs."
        )
    content = edit(path, conflict.marked().content)
    if count_markers(content) > max(map(count_markers, conflict.versions())):
        raise UserError(f"{path} still has conflict markers.", hint="Run the command again, and remove them.")
    return {path: File(conflict.mode, content) if content or (conflict.ours and conflict.theirs) else None}


def _name_conflicts(lane: Lane, attempt: MergeAttempt) -> list[Conflict]:
    assert lane.parent
    return NameConflicts(lane.parent, attempt.contents).find(lane, attempt)


def _log_merge(merger: Merger, lane: Lane, attempt: MergeAttempt, rung: ops.Rung) -> None:
    assert lane.attempt.merge
    rungs = {**{conflict.path: rung for conflict in lane.attempt.merge.conflicts}, **attempt.rungs}
    merger.commands.journal.append(ops.Merged(lane=lane.id, rung=rung, rungs=rungs, changes=attempt.changes))
