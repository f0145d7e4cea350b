"""A plan as a graph of lanes, checked before anything is spent on it."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from typing import TYPE_CHECKING

from oplog import LaneSpec, Plan, UserError

if TYPE_CHECKING:
    from networkx import DiGraph

LANES_MAX = 20_000
NAME_CHARACTERS_MAX = 100
NAMES_SHOWN_MAX = 12


class PlanError(UserError):
    """`lane` and `setting` say where the fault lies, as far as it lies in one place."""

    def __init__(
        self, message: str, *, hint: str = "", lane: str | None = None, setting: str | None = None
    ) -> None:
        super().__init__(message, hint=hint)
        self.lane = lane
        self.setting = setting


class Graph:
    """Raises `PlanError`. `known` are lanes of earlier rounds: they have ended, so none is waited for."""

    def __init__(self, plan: Plan, known: Collection[str] = ()) -> None:
        lanes, known = _by_name(plan), frozenset(known)
        edges = [edge for lane in plan.lanes for edge in _edges(lane, lanes, known)]
        self._graph: DiGraph[str] | None = None
        self.order: list[LaneSpec] = list(plan.lanes)
        """Topological, with ties in the plan's order."""
        if edges:
            import networkx

            self._graph = networkx.DiGraph()
            self._graph.add_nodes_from(lanes)
            self._graph.add_edges_from(edges)
            self.order = [lanes[name] for name in _sorted(self._graph)]
        self._place = {lane.name: place for place, lane in enumerate(self.order)}

    def after(self, name: str) -> list[str]:
        """The lanes that this one waits for directly, as they stand in `order`."""
        return sorted(self._graph.predecessors(name), key=self._place.__getitem__) if self._graph else []

    def ancestors(self, name: str) -> set[str]:
        if self._graph is None:
            return set()
        import networkx

        return set(networkx.ancestors(self._graph, name))


def leaves_repository(glob: str) -> bool:
    return bool(re.match(r"/|~/|[A-Za-z]:[\\/]", glob)) or ".." in glob.split("/")


def _by_name(plan: Plan) -> dict[str, LaneSpec]:
    if not plan.lanes:
        raise PlanError("The plan has no lanes.", hint="Add a lane with a name and a task.")
    if len(plan.lanes) > LANES_MAX:
        raise PlanError(
            f"The plan has {len(plan.lanes):,} lanes, and the most is {LANES_MAX:,}.",
            hint="Give each lane more to do, or divide the job.",
        )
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
    fits = 0 < len(name) <= NAME_CHARACTERS_MAX
    if not (fits and name.isprintable() and name == name.strip() and not name.startswith("-")):
        raise PlanError(
            f"{name[:NAME_CHARACTERS_MAX]!r} cannot be a lane's name.",
            hint=f"Use one line of 1 to {NAME_CHARACTERS_MAX} characters, "
            "with no '-' at its start and no space at either end.",
            lane=name,
        )


def _check_work(lane: LaneSpec) -> None:
    name = lane.name
    if not (lane.task.strip() or (lane.run or "").strip()):
        raise PlanError(
            f"Lane {name!r} has nothing to do.", hint="Give it a task, or a `run` command.", lane=name
        )
    for setting, text in ("run", lane.run), ("check", lane.check), ("files", "".join(lane.files)):
        if text and "\0" in text:
            message = f"Lane {name!r} has a NUL character in `{setting}`."
            raise PlanError(message, hint="Remove it.", lane=name, setting=setting)
    for glob in filter(leaves_repository, lane.files):
        raise PlanError(
            f"Lane {name!r} claims {glob!r}, which is not a path within the repository.",
            hint="Write globs from the repository's root, with no '..', such as src/**.",
            lane=name,
            setting="files",
        )


def _edges(lane: LaneSpec, lanes: Collection[str], known: Collection[str]) -> list[tuple[str, str]]:
    edges = []
    for name in lane.after:
        # A lane that is continued comes after its own earlier round anyway.
        if name in lanes and not (name == lane.name and name in known):
            edges.append((name, lane.name))
        elif name not in known:
            others = [other for other in (*lanes, *sorted(known)) if other != lane.name]
            raise PlanError(
                f"Lane {lane.name!r} comes after {name!r}, but there is no such lane.",
                hint=_suggest(name, others),
                lane=lane.name,
                setting="after",
            )
    return edges


def _suggest(name: str, others: list[str]) -> str:
    folded = {other.casefold(): other for other in others}
    if nearest := get_close_matches(name.casefold(), folded, n=1):
        return f"Did you mean {folded[nearest[0]]!r}?"
    return f"Remove it, or name one of: {', '.join(_abridged(others))}." if others else "Remove it."


def _sorted(graph: "DiGraph[str]") -> list[str]:
    import networkx

    place = {name: place for place, name in enumerate(graph)}
    try:
        return list(networkx.lexicographical_topological_sort(graph, key=place.__getitem__))
    except networkx.NetworkXUnfeasible:
        # Searching from every lane in turn is quadratic, so start at one that is on a cycle.
        knots = (knot for knot in networkx.strongly_connected_components(graph) if len(knot) > 1)
        start = min(set(networkx.nodes_with_selfloops(graph)).union(*knots), key=place.__getitem__)
        cycle = [edge[0] for edge in networkx.find_cycle(graph.reverse(copy=False), start)]
    raise PlanError(
        f"Lanes wait for each other in a cycle: {' after '.join(_abridged([*cycle, cycle[0]]))}.",
        hint="Remove one of these from `after`.",
        lane=cycle[0],
        setting="after",
    )


def _abridged(names: list[str]) -> list[str]:
    return names if len(names) <= NAMES_SHOWN_MAX else [*names[: NAMES_SHOWN_MAX - 2], "…", names[-1]]
