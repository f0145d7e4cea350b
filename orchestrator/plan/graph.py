"""This module turns a plan into a graph of lanes, and validates it before any money is spent."""

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from oplog import LaneSpec, Plan, UserError, nearest

if TYPE_CHECKING:
    from networkx import DiGraph

LANES_MAX = 20_000
NAME_CHARACTERS_MAX = 100
NAMES_SHOWN_MAX = 12


class PlanError(UserError):
    """The plan is invalid. `lane` and `setting` say where the fault is, if it is in one place."""

    def __init__(
        self, message: str, *, hint: str = "", lane: str | None = None, setting: str | None = None
    ) -> None:
        super().__init__(message, hint=hint)
        self.lane = lane
        self.setting = setting


class Graph:
    """Order a plan's lanes, or raise `PlanError`. Lanes in `known` ended earlier and are not waited for."""

    def __init__(self, plan: Plan, known: Collection[str] = ()) -> None:
        lanes, known = _validated_lanes(plan), frozenset(known)
        edges = [edge for lane in plan.lanes for edge in _edges(lane, lanes, known)]
        self._graph: DiGraph[str] | None = None
        self.order: list[LaneSpec] = list(plan.lanes)
        """The lanes are in topological order, and ties keep the plan's order."""
        if edges:
            import networkx  # Importing late, here and below, saves 100 ms for a plan without `after`.

            self._graph = networkx.DiGraph()
            self._graph.add_nodes_from(lanes)
            self._graph.add_edges_from(edges)
            self.order = [lanes[name] for name in _topological_order(self._graph)]
        self._position = {lane.name: position for position, lane in enumerate(self.order)}

    def after(self, name: str) -> list[str]:
        """Return the lanes that this lane waits for directly, sorted as in `order`."""
        return sorted(self._graph.predecessors(name), key=self._position.__getitem__) if self._graph else []

    def ancestors(self, name: str) -> set[str]:
        if self._graph is None:
            return set()
        import networkx

        return set(networkx.ancestors(self._graph, name))


def is_outside_repository(glob: str) -> bool:
    return bool(re.match(r"/|~/|[A-Za-z]:[\\/]", glob)) or ".." in glob.split("/")


def _validated_lanes(plan: Plan) -> dict[str, LaneSpec]:
    if not plan.lanes:
        raise PlanError("The plan has no lanes.", hint="Add a lane with a name and a task.")
    if len(plan.lanes) > LANES_MAX:
        hint = "Give each lane more to do, or divide the job."
        raise PlanError(f"The plan has {len(plan.lanes):,} lanes, and the most is {LANES_MAX:,}.", hint=hint)
    if "\0" in (plan.check or ""):
        raise PlanError("The plan's check holds a NUL character.", hint="Remove it.", setting="check")
    lanes: dict[str, LaneSpec] = {}
    for lane in plan.lanes:
        _check_name(lane.name)
        if lane.name in lanes:
            raise PlanError(f"Two lanes are named {lane.name!r}.", hint="Rename one of them.", lane=lane.name)
        _check_work(lane)
        lanes[lane.name] = lane
    return lanes


def _check_name(name: str) -> None:
    has_valid_length = 0 < len(name) <= NAME_CHARACTERS_MAX
    if not (has_valid_length and name.isprintable() and name == name.strip() and not name.startswith("-")):
        raise PlanError(
            f"{name[:NAME_CHARACTERS_MAX]!r} cannot be a lane's name.",
            hint=f"Use one line of 1 to {NAME_CHARACTERS_MAX} characters, "
            "with no '-' at its start and no space at either end.",
            lane=name,
        )


def _check_work(lane: LaneSpec) -> None:
    name = lane.name
    if not (lane.task.strip() or (lane.run or "").strip()):
        hint = "Give it a task, or a `run` command."
        raise PlanError(f"Lane {name!r} has nothing to do.", hint=hint, lane=name)
    for setting, text in ("run", lane.run), ("check", lane.check), ("files", "".join(lane.files)):
        if text and "\0" in text:
            message = f"Lane {name!r} has a NUL character in `{setting}`."
            raise PlanError(message, hint="Remove it.", lane=name, setting=setting)
    for glob in filter(is_outside_repository, lane.files):
        message = f"Lane {name!r} claims {glob!r}, which is not a path within the repository."
        hint = "Write globs from the repository's root, with no '..', such as src/**."
        raise PlanError(message, hint=hint, lane=name, setting="files")


def _edges(lane: LaneSpec, lanes: Collection[str], known: Collection[str]) -> list[tuple[str, str]]:
    edges = []
    for name in lane.after:
        # A lane that continues from an earlier round may name itself: it comes after that round anyway.
        if name in lanes and not (name == lane.name and name in known):
            edges.append((name, lane.name))
        elif name not in known:
            others = [other for other in (*lanes, *sorted(known)) if other != lane.name]
            message = f"Lane {lane.name!r} comes after {name!r}, but there is no such lane."
            raise PlanError(message, hint=_suggest(name, others), lane=lane.name, setting="after")
    return edges


def _suggest(name: str, others: list[str]) -> str:
    by_lower_case = {other.casefold(): other for other in others}
    if guess := nearest(name.casefold(), by_lower_case, similarity_min=0.6):
        return f"Did you mean {by_lower_case[guess]!r}?"
    return f"Remove it, or name one of: {', '.join(_shortened(others))}." if others else "Remove it."


def _topological_order(graph: "DiGraph[str]") -> list[str]:
    import networkx

    position = {name: position for position, name in enumerate(graph)}
    try:
        return list(networkx.lexicographical_topological_sort(graph, key=position.__getitem__))
    except networkx.NetworkXUnfeasible:
        # Searching from every lane in turn is quadratic, so start at one that is on a cycle.
        cycles = (group for group in networkx.strongly_connected_components(graph) if len(group) > 1)
        start = min(set(networkx.nodes_with_selfloops(graph)).union(*cycles), key=position.__getitem__)
        cycle = [edge[0] for edge in networkx.find_cycle(graph.reverse(copy=False), start)]
    message = f"Lanes wait for each other in a cycle: {' after '.join(_shortened([*cycle, cycle[0]]))}."
    raise PlanError(message, hint="Remove one of these from `after`.", lane=cycle[0], setting="after")


def _shortened(names: list[str]) -> list[str]:
    return names if len(names) <= NAMES_SHOWN_MAX else [*names[: NAMES_SHOWN_MAX - 2], "…", names[-1]]
