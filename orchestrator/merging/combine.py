"""Where a lane starts from, and whether its work merges with the rest. Neither depends on timing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lanes.files import Contents, Tree
from lanes.merge.lines import count_markers
from lanes.merge.trees import merge_into
from oplog import Change, Conflict, ops
from orchestrator.merging.name_conflicts import NameConflicts
from orchestrator.merging.rungs import MergeAttempt, Merger
from orchestrator.session import Lane, Round


@dataclass(frozen=True)
class StartingPoint:
    """The tree that a lane is given. `ops.Forked` explains the other fields."""

    tree: Tree
    onto: str | None = None
    inherited: tuple[Change, ...] = ()
    landed: bool = False

    def as_op(self, lane: Lane, **fields: Any) -> ops.Forked:
        return ops.Forked(
            lane=lane.id, onto=self.onto, landed=self.landed, inherited=self.inherited, **fields
        )


@dataclass(frozen=True)
class FailedMerge:
    attempt: MergeAttempt
    unresolved: list[Conflict]
    """The lane was given these conflicts before, and answered without resolving them."""
    semantic: list[Conflict]
    """These files merge line by line, but the result would be wrong."""
    manual: bool
    """True if the user's rules reserve one of the files for the user."""

    @property
    def conflicts(self) -> tuple[Conflict, ...]:
        return (*self.unresolved, *(each.conflict for each in self.attempt.open), *self.semantic)


async def start_after(before: Sequence[Lane], round: Round, contents: Contents) -> StartingPoint | None:
    """Combine the round's tree with the submissions of the lanes `before`. Return `None` if they conflict."""
    if not before:
        return StartingPoint(round.tree)
    last = before[-1]
    assert last.attempt.submission
    tree, inherited = last.attempt.submission.tree, list[Change]()
    wanted = {name for other in before[:-1] for name in (*round.locks.all_before(other.name), other.name)}
    lacking = wanted.difference(round.locks.all_before(last.name)) if wanted else wanted
    for spec in round.locks.graph.order if lacking else ():
        if spec.name in lacking and (submission := round.lanes[spec.name].attempt.submission):
            merged = await merge_into(tree, submission.changes, contents, since=submission.start)
            if merged.conflicts:
                return None
            contents.learn(merged.changes)
            tree = tree.apply(merged.changes)
            inherited += merged.changes
    return StartingPoint(tree, last.name, tuple(inherited))


async def merge_lane(merger: Merger, lane: Lane, names: NameConflicts) -> ops.Merged | FailedMerge:
    """Merge all of a lane's work into its parent's tree, or none of it."""
    assert lane.parent
    unresolved = _unresolved(lane, merger.contents)
    attempt = await merger.attempt(lane, lane.parent.tree)
    semantic = [] if attempt.open or unresolved else names.find(lane, attempt)
    paths = (each.path for conflicts in (unresolved, attempt.open, semantic) for each in conflicts)
    manual = any(merger.rule_for(path) == "manual" for path in paths)
    failed = FailedMerge(attempt, unresolved, [*semantic, *_outdated(merger, lane)], manual)
    if failed.conflicts:
        return failed
    by_lane: ops.Rung = "replay" if merger.reruns(lane) else "lane"
    resolved = lane.merging.resolving.conflicts if lane.merging.resolving else ()
    rungs = {**lane.merging.rungs, **attempt.rungs, **{each.path: by_lane for each in resolved}}
    highest = ops.RUNGS[max(map(ops.RUNGS.index, rungs.values()), default=0)]
    return ops.Merged(lane=lane.id, rung=highest, rungs=rungs, changes=attempt.changes)


def _outdated(merger: Merger, lane: Lane) -> list[Conflict]:
    """List the files that a predecessor had to change again, after this lane had started from its work."""
    assert lane.parent and lane.parent.round
    earlier = (lane.parent.round.lanes.get(name) for name in lane.spec.after if lane.attempt.from_submissions)
    return [
        Conflict(path=path, reason=f"lane {other.name} changed it again after this lane had started from it")
        for other in earlier
        if other and other.attempt.merge
        for path, rung in other.attempt.merge.rungs.items()
        if other.attempt.rebases or (merger.reruns(lane) and rung == "rule")
    ]


def _unresolved(lane: Lane, contents: Contents) -> list[Conflict]:
    """Find conflict markers that the lane has left, in any file. They must never reach the user."""
    if (resolving := lane.merging.resolving) is None:
        return []
    given, found = {conflict.path: conflict for conflict in resolving.conflicts}, []
    for change in lane.work.changes():
        if change.after and (count := count_markers(contents.read(change.after.oid))):
            own = (entry for entry in (change.before, resolving.before.tree.get(change.path)) if entry)
            if count > max((count_markers(contents.read(entry.oid)) for entry in own), default=0):
                found.append(
                    given.get(change.path) or Conflict(path=change.path, reason="it holds conflict markers")
                )
    # A file that cannot hold markers counts as resolved only if the lane has changed it.
    untouched = resolving.unmarked.difference(lane.work.paths())
    return found + [given[path] for path in sorted(untouched)]
