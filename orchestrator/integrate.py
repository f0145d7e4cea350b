"""Where a lane starts from, and how its work joins the rest. Timing has no say in either."""

from dataclasses import dataclass

from lanes.contents import Contents
from lanes.merge.trees import merge_into
from lanes.tree import Tree
from oplog import Change, ops
from orchestrator import prompts
from orchestrator.plan import Graph
from orchestrator.state import Lane, Round


@dataclass(frozen=True)
class Start:
    tree: Tree
    onto: Lane | None = None
    inherited: tuple[Change, ...] = ()
    landed: bool = False


async def start_from_offers(lane: Lane, round: Round, graph: Graph, contents: Contents) -> Start | None:
    """The fork's tree plus the predecessors' work, and nothing else. `None` if they conflict."""
    before = graph.after(lane.name)
    if not before:
        return Start(round.tree)
    last = round.lanes[before[-1]]
    assert last.offer
    tree, inherited = last.offer.tree, list[Change]()
    others = graph.ancestors(lane.name) - graph.ancestors(last.name) - {last.name} if before[1:] else set()
    for spec in graph.order if others else ():
        if spec.name in others and (offer := round.lanes[spec.name].offer):
            merged = await merge_into(tree, offer.changes, contents)
            if merged.conflicts:
                return None
            tree = tree.apply(merged.changes)
            inherited += merged.changes
    return Start(tree, last, tuple(inherited))


async def fork(lane: Lane, start: Start, contents: Contents) -> ops.Forked:
    """Put the lane on its start, with any work of an earlier round that has not merged."""
    # A command is simply run again, on a clean tree.
    carried = await merge_into(start.tree, () if lane.spec.run else lane.work.changes(), contents)
    said = []
    if carried.conflicts:
        said.append(prompts.dropped(carried.conflicts))
    if not lane.briefed:
        said.append(prompts.assignment(lane.spec, lane.brief, again=bool(lane.usages)))
    elif lane.setback and lane.setback.reason in ("refused", "no progress", "stopped"):
        said.append(prompts.GO_ON)
    return ops.Forked(
        lane=lane.id,
        onto=start.onto.id if start.onto else None,
        landed=start.landed,
        inherited=start.inherited,
        changes=carried.changes,
        prompt=None if lane.spec.run else "\n\n".join(said) or None,
    )


async def land(lane: Lane, contents: Contents) -> ops.Merged:
    """Merge the lane into its host: all of it or none, since half a lane's work is broken."""
    assert lane.host
    merged = await merge_into(lane.host.tree, lane.work.changes(), contents)
    return ops.Merged(
        lane=lane.id, changes=() if merged.conflicts else merged.changes, conflicts=merged.conflicts
    )
