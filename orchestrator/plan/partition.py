"""This module divides files into parts of similar weight, and keeps related files together where it can.

Files are joined into groups, strongest import first, while a group still fits in a part. Groups then go
to the lightest part, heaviest first. A group that does not fit is split where it was last joined.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

IMPORT_SLACK = 1.2
"""A part may weigh this multiple of the target, to keep a file together with one that it imports."""


class _FileGroup(NamedTuple):
    weight: int
    first: int
    """This is the index of the group's first file. It is unique, so it breaks ties in sorting."""
    slack: float = 1
    halves: "tuple[_FileGroup, _FileGroup] | None" = None


def partition(
    weights: Mapping[str, int], imports: Mapping[str, Sequence[str]], count: int
) -> list[list[str]]:
    """Return exactly `count` sorted parts, none of them empty, in the order of their first paths."""
    assert 0 < count <= len(weights) and min(weights.values()) > 0
    paths = sorted(weights)
    target = _target_weight(weights.values(), count)
    groups = _UnionFind([weights[path] for path in paths])
    edges = _import_edges(paths, imports)
    # The first pass allows no slack, or a long chain of imports would overfill every part but the last.
    groups.join(edges, target, IMPORT_SLACK)
    groups.join(edges, target * IMPORT_SLACK, IMPORT_SLACK)
    groups.join(pairwise(range(len(paths))), target, 1)
    parts = _pack(groups.by_root.values(), count, target)
    return [[paths[index] for index in part] for part in sorted(map(sorted, parts))]


def _target_weight(weights: Iterable[int], count: int) -> float:
    """Return a part's ideal weight, after each file that is heavier has been given a part of its own."""
    remaining = sorted(weights)
    total = sum(remaining)
    while count > 1 and remaining[-1] * count > total:
        total -= remaining.pop()
        count -= 1
    return total / count


def _import_edges(paths: list[str], imports: Mapping[str, Sequence[str]]) -> list[tuple[int, int]]:
    """Return the imports, rarest target first: a file that everyone imports says little about grouping."""
    index_of = {path: index for index, path in enumerate(paths)}
    edges = [(index_of[path], index_of[target]) for path in paths for target in imports.get(path, ())]
    importers = Counter(target for _, target in edges)
    return sorted(edges, key=lambda edge: importers[edge[1]])


class _UnionFind:
    def __init__(self, weights: list[int]) -> None:
        self.by_root = {index: _FileGroup(weight, index) for index, weight in enumerate(weights)}
        self._parent = list(range(len(weights)))

    def join(self, edges: Iterable[tuple[int, int]], weight_max: float, slack: float) -> None:
        for one, other in edges:
            low, high = sorted((self._root(one), self._root(other)))
            if low != high and (weight := self.by_root[low].weight + self.by_root[high].weight) <= weight_max:
                halves = self.by_root[low], self.by_root.pop(high)
                self.by_root[low] = _FileGroup(weight, low, slack, halves)
                self._parent[high] = low

    def _root(self, index: int) -> int:
        parent = self._parent
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index


def _pack(groups: Iterable[_FileGroup], count: int, target: float) -> list[list[int]]:
    waiting = sorted((-group.weight, group.first, group) for group in groups)
    loads = [(0, part) for part in range(count)]
    parts: list[list[int]] = [[] for _ in range(count)]
    empty = count
    while waiting:
        *_, group = heapq.heappop(waiting)
        load, part = loads[0]
        if group.halves and (load + group.weight > target * group.slack or len(waiting) + 1 < empty):
            for half in group.halves:
                heapq.heappush(waiting, (-half.weight, half.first, half))
        else:
            if load == 0:
                empty -= 1
            parts[part] += _members(group)
            heapq.heapreplace(loads, (load + group.weight, part))
    return parts


def _members(group: _FileGroup) -> list[int]:
    members, pending = [], [group]
    while pending:
        group = pending.pop()
        if group.halves:
            pending += group.halves
        else:
            members.append(group.first)
    return members
