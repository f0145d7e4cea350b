"""Dividing files into shares of like weight, parting related files as little as that allows.

Files are joined into groups, closest ties first, for as long as a group fits a share. Groups then go
to the lightest share, heaviest first, and one that does not fit is undone at its loosest tie.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

IMPORT_SLACK = 1.2
"""How far over its even weight a share may go to keep an import whole."""


class _Group(NamedTuple):
    weight: int
    first: int
    """The place of its first file among all. No two groups have the same, so it breaks ties."""
    slack: float = 1
    halves: "tuple[_Group, _Group] | None" = None


def partition(
    weights: Mapping[str, int], imports: Mapping[str, Sequence[str]], count: int
) -> list[list[str]]:
    """Exactly `count` sorted shares, none empty, in the order of their first paths."""
    assert 0 < count <= len(weights) and min(weights.values()) > 0
    paths = sorted(weights)
    even = _even_weight(weights.values(), count)
    groups = _Groups([weights[path] for path in paths])
    ties = _ties(paths, imports)
    # The slack is held back at first, or a long chain of imports would overfill every share but the last.
    groups.join(ties, even, IMPORT_SLACK)
    groups.join(ties, even * IMPORT_SLACK, IMPORT_SLACK)
    groups.join(pairwise(range(len(paths))), even, 1)
    shares = _pack(groups.by_root.values(), count, even)
    return [[paths[place] for place in share] for share in sorted(map(sorted, shares))]


def _even_weight(weights: Iterable[int], count: int) -> float:
    """A share's due, once each file that outweighs it has been given a share of its own."""
    remaining = sorted(weights)
    total = sum(remaining)
    while count > 1 and remaining[-1] * count > total:
        total -= remaining.pop()
        count -= 1
    return total / count


def _ties(paths: list[str], imports: Mapping[str, Sequence[str]]) -> list[tuple[int, int]]:
    """Closest first. Importing what everybody imports says little about where a file belongs."""
    place = {path: place for place, path in enumerate(paths)}
    ties = [(place[path], place[target]) for path in paths for target in imports.get(path, ())]
    importers = Counter(target for _, target in ties)
    return sorted(ties, key=lambda tie: importers[tie[1]])


class _Groups:
    def __init__(self, weights: list[int]) -> None:
        self.by_root = {place: _Group(weight, place) for place, weight in enumerate(weights)}
        self._parent = list(range(len(weights)))

    def join(self, ties: Iterable[tuple[int, int]], weight_max: float, slack: float) -> None:
        for one, other in ties:
            low, high = sorted((self._root(one), self._root(other)))
            if low != high and (weight := self.by_root[low].weight + self.by_root[high].weight) <= weight_max:
                self.by_root[low] = _Group(weight, low, slack, (self.by_root[low], self.by_root.pop(high)))
                self._parent[high] = low

    def _root(self, place: int) -> int:
        parent = self._parent
        while parent[place] != place:
            parent[place] = parent[parent[place]]
            place = parent[place]
        return place


def _pack(groups: Iterable[_Group], count: int, even: float) -> list[list[int]]:
    waiting = sorted((-group.weight, group.first, group) for group in groups)
    loads = [(0, share) for share in range(count)]
    shares: list[list[int]] = [[] for _ in range(count)]
    empty = count
    while waiting:
        *_, group = heapq.heappop(waiting)
        load, share = loads[0]
        if group.halves and (load + group.weight > even * group.slack or len(waiting) + 1 < empty):
            for half in group.halves:
                heapq.heappush(waiting, (-half.weight, half.first, half))
        else:
            empty -= not load
            shares[share] += _members(group)
            heapq.heapreplace(loads, (load + group.weight, share))
    return shares


def _members(group: _Group) -> list[int]:
    members, unopened = [], [group]
    while unopened:
        group = unopened.pop()
        if group.halves:
            unopened += group.halves
        else:
            members.append(group.first)
    return members
