"""Where a lane starts from, and how its work joins the rest. Timing has no say in either."""

from collections.abc import Sequence
from dataclasses import dataclass

from lanes.files.contents import Contents
from lanes.files.text import TextView
from lanes.files.tree import Tree
from lanes.merge.lines import count_markers
from lanes.merge.trees import FileConflict, merge_into
from lanes.runtime import Runtime
from oplog import Change, Conflict, LaneSpec, ops
from orchestrator import prompts
from orchestrator.audit.review import withheld_in
from orchestrator.doubts import Doubts
from orchestrator.ladder import Climb, climb, rule_for
from orchestrator.state import Lane, Round

MOVES_MAX = 2
"""How often a lane is asked to resolve, in one round."""


@dataclass(frozen=True)
class Start:
    tree: Tree
    onto: Lane | None = None
    inherited: tuple[Change, ...] = ()
    landed: bool = False


async def start_from_offers(before: Sequence[Lane], round: Round, contents: Contents) -> Start | None:
    """The fork's tree plus the work of those `before`, and nothing else. `None` if they conflict."""
    if not before:
        return Start(round.tree)
    last = before[-1]
    assert last.part.offer
    tree, inherited = last.part.offer.tree, list[Change]()
    wanted = {name for other in before[:-1] for name in (*round.locks.all_before(other.name), other.name)}
    lacking = wanted.difference(round.locks.all_before(last.name)) if wanted else wanted
    for spec in round.locks.graph.order if lacking else ():
        if spec.name in lacking and (offer := round.lanes[spec.name].part.offer):
            merged = await merge_into(tree, offer.changes, contents, since=offer.start)
            if merged.file_conflicts:
                return None
            contents.learn(merged.changes)
            tree = tree.apply(merged.changes)
            inherited += merged.changes
    return Start(tree, last, tuple(inherited))


async def fork(runtime: Runtime, lane: Lane, start: Start) -> ops.Forked:
    """Put the lane on its start, with any work of an earlier round that has not merged."""
    # A command is simply run again, on a clean tree.
    carried = Climb(start.tree, (), []) if lane.spec.run else await climb(runtime, lane, start.tree)
    clashes = list(carried.open)
    said = (
        [prompts.conflicts(_shown(runtime, clashes), _rivals(lane, [clash.conflict for clash in clashes]))]
        if clashes
        else []
    )
    if not lane.briefed:
        said.append(prompts.assignment(lane.spec, lane.brief, again=bool(lane.usages)))
    elif lane.setback and lane.setback.reason in ("refused", "no progress", "stopped"):
        said.append(prompts.GO_ON)
    elif lane.setback and lane.setback.reason == "skipped":
        said.append(prompts.CAUGHT_UP)
    await _mark(runtime, carried)
    return ops.Forked(
        lane=lane.id,
        onto=start.onto.name if start.onto else None,
        landed=start.landed,
        inherited=start.inherited,
        changes=carried.changes,
        conflicts=tuple(clash.conflict for clash in clashes),
        rungs=carried.rungs,
        findings=tuple(withheld_in(runtime, lane)) if lane.spec.attached and not lane.briefed else None,
        prompt=None if lane.spec.run else "\n\n".join(said) or None,
    )


async def land(runtime: Runtime, lane: Lane, doubts: Doubts) -> ops.Merged | ops.Forked:
    """Merge the lane into its host, all of it or none. Where that takes the lane's help, move it onto the result."""
    assert lane.host and lane.ending
    asked = lane.resolving.conflicts if lane.resolving else ()
    if lane.ending.reason != "answered":
        return ops.Merged(lane=lane.id, rung="conflicted", conflicts=asked)
    may_ask = lane.part.moves < (1 if lane.spec.run else MOVES_MAX)
    unsettled = _unsettled(lane, runtime.contents)
    reached = await climb(runtime, lane, lane.host.tree)
    clashes = list(reached.open)
    stale = [] if clashes or unsettled else doubts.about(lane, reached)
    conflicts = (*unsettled, *(clash.conflict for clash in clashes), *stale)
    manual = any(rule_for(runtime, conflict.path) == "manual" for conflict in conflicts)
    if outdated := _outdated(lane):
        conflicts, stale = (*conflicts, *outdated), [*stale, *outdated]
    if not conflicts:
        by_lane: ops.Rung = "replay" if lane.spec.run else "lane"
        rungs = {**lane.rungs, **reached.rungs, **{each.path: by_lane for each in asked}}
        return ops.Merged(lane=lane.id, rung=highest(rungs), rungs=rungs, changes=reached.changes)
    if manual or not may_ask or not (lane.spec.run or all(clash.is_text for clash in clashes)):
        return ops.Merged(lane=lane.id, rung="conflicted", conflicts=conflicts)
    if lane.spec.run:
        return ops.Forked(lane=lane.id, moved=True, conflicts=conflicts)
    shown = [
        *((each, prompts.STILL_MARKED) for each in unsettled),
        *_shown(runtime, clashes),
        *((each, "") for each in stale),
    ]
    await _mark(runtime, reached)
    prompt = prompts.conflicts(shown, _rivals(lane, conflicts))
    return ops.Forked(
        lane=lane.id,
        moved=True,
        changes=reached.changes,
        conflicts=conflicts,
        rungs=reached.rungs,
        prompt=prompt,
    )


def highest(rungs: dict[str, ops.Rung]) -> ops.Rung:
    return max(rungs.values(), key=ops.RUNGS.index, default="git")


def _outdated(lane: Lane) -> list[Conflict]:
    """Where a lane that it comes after has had to redo its work since this one started from it."""
    assert lane.host and lane.host.round
    earlier = (lane.host.round.lanes.get(name) for name in lane.spec.after if lane.part.from_offers)
    return [
        Conflict(path=path, reason=f"lane {other.name} changed it again after this lane had started from it")
        for other in earlier
        if other and other.part.merge
        for path, rung in other.part.merge.rungs.items()
        if other.part.moves or (lane.spec.run and rung == "rule")
    ]


def _unsettled(lane: Lane, contents: Contents) -> list[Conflict]:
    """Markers that it was given and has left, wherever it has moved them. They must never reach the user."""
    if (resolving := lane.resolving) is None:
        return []
    given, found = {conflict.path: conflict for conflict in resolving.conflicts}, []
    for change in lane.work.changes():
        if change.after and (count := count_markers(contents.read(change.after.oid))):
            own = (entry for entry in (change.before, resolving.before.tree.get(change.path)) if entry)
            if count > max((count_markers(contents.read(entry.oid)) for entry in own), default=0):
                found.append(
                    given.get(change.path) or Conflict(path=change.path, reason="it holds conflict markers")
                )
    # A file that cannot hold markers is settled only by being changed.
    untouched = resolving.unmarked.difference(lane.work.paths())
    return found + [given[path] for path in sorted(untouched)]


async def _mark(runtime: Runtime, reached: Climb) -> None:
    for clash in [clash for clash in reached.open if clash.is_text]:
        await reached.settle(clash, None, {clash.path: clash.marked()}, runtime)


def _shown(runtime: Runtime, clashes: Sequence[FileConflict]) -> list[tuple[Conflict, str]]:
    """Redacted whole: an excerpt may lack the line that gives a key away."""
    return [
        (
            clash.conflict,
            prompts.excerpt(runtime.redact(TextView(clash.marked().content).text))
            if clash.is_text
            else prompts.NOT_MARKED,
        )
        for clash in clashes
    ]


def _rivals(lane: Lane, conflicts: Sequence[Conflict]) -> list[LaneSpec]:
    """The lanes whose merged work it conflicts with."""
    assert lane.host
    about = " ".join(f"{conflict.path} {conflict.reason}" for conflict in conflicts)
    rivals = (
        other for other, merged in lane.host.merges if any(change.path in about for change in merged.changes)
    )
    return [other.spec for other in dict.fromkeys(rivals) if other is not lane]
