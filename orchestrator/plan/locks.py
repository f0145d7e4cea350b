"""Locks say which lane may change which file. They follow from the plan alone, so lanes cannot deadlock."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from itertools import pairwise
from operator import or_

from lanes.files import Globs, Tree, parents
from oplog import Plan
from orchestrator.plan.graph import Graph

_FIXED_PART = re.compile(r"(?:[^*?\[{]*/)?")


class Locks:
    """Each lane locks its `files`. Lanes whose locks overlap take turns, in an order that respects `after`."""

    def __init__(self, plan: Plan, tree: Tree) -> None:
        # The plan is valid, so any other name in `after` is a lane of an earlier round.
        self.graph = graph = Graph(plan, known={name for spec in plan.lanes for name in spec.after})
        self._names = [spec.name for spec in graph.order]
        self._place = {name: place for place, name in enumerate(self._names)}
        self._existing = tree.listing() if any(spec.files for spec in graph.order) else {}
        self._globs = [Globs(spec.files, self._existing) for spec in graph.order]
        # A path can only match claims that begin with it or with one of its directories.
        self._claims_at = defaultdict[str, set[int]](set)
        for place, globs in enumerate(self._globs):
            fixed_parts = (_FIXED_PART.findall(pattern)[0].rstrip("/") for pattern in globs.patterns)
            for root in (*globs.named, *fixed_parts):
                self._claims_at[root].add(place)
        self._named = {name for globs in self._globs for name in globs.named.difference(globs.patterns)}
        self._before = self._order()
        self._earlier = list[int]()
        """Each lane has a bit mask here, of all the lanes that are ordered before it."""
        for before in self._before:
            self._earlier.append(reduce(or_, (self._earlier[place] | 1 << place for place in before), 0))

    def before(self, name: str) -> list[str]:
        """List the lanes that `name` directly follows, by `after` or by overlapping locks, in the round's order."""
        return [self._names[place] for place in sorted(self._before[self._place[name]])]

    def all_before(self, name: str) -> list[str]:
        earlier = self._earlier[self._place[name]]
        return [other for place, other in enumerate(self._names[: self._place[name]]) if earlier >> place & 1]

    def sorted(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=self._place.__getitem__)

    def owner_against(self, writer: str, path: str, *, after_all_earlier: bool = False) -> str | None:
        """Name the lane whose lock on `path` keeps `writer` from changing it, if there is one."""
        place, claimants = self._place[writer], self._claimants(path)
        known = path in self._existing or path in self._named
        for owner in claimants if known else claimants[:1]:
            first, second = sorted((owner, place))
            is_ordered = first == second or self._earlier[second] >> first & 1
            if not (is_ordered or (after_all_earlier and owner < place)):
                return self._names[owner]
        return None

    def _order(self) -> list[set[int]]:
        before = [{self._place[other] for other in self.graph.after(name)} for name in self._names]
        only_files = all(root in self._existing for root in self._claims_at)
        for path in self._named if only_files else {*self._named, *self._existing}:
            for first, second in pairwise(self._claimants(path)):
                before[second].add(first)
        return before

    def _claimants(self, path: str) -> list[int]:
        candidates = {place for root in (path, *parents(path), "") for place in self._claims_at.get(root, ())}
        return [place for place in sorted(candidates) if self._globs[place].matches(path)]
