"""Telling which members of the base, ours and theirs are versions of one thing."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import NamedTuple

from lanes.files.contents import common_length
from lanes.merge.structure.members import Member, Role

_LIKENESS_MIN = 0.5
_COMPARISONS_MAX = 10_000

Pairs = dict[Member, Member]


@dataclass(eq=False, slots=True)
class Versions:
    """One member, in those of the three files that have it."""

    base: Member | None = None
    ours: Member | None = None
    theirs: Member | None = None

    def __iter__(self) -> Iterator[Member]:
        return filter(None, (self.ours, self.theirs, self.base))

    @property
    def member(self) -> Member:
        return next(iter(self))


class Matched(NamedTuple):
    """The three lists, with one `Versions` standing for a member in all of them."""

    base: list[Versions]
    ours: list[Versions]
    theirs: list[Versions]


def match(base: Sequence[Member], ours: Sequence[Member], theirs: Sequence[Member]) -> Matched:
    versions = {member: Versions(base=member) for member in base}
    our_origins, their_origins = _origins(base, ours), _origins(base, theirs)
    for member in ours:
        versions[member] = versions[our_origins[member]] if member in our_origins else Versions()
        versions[member].ours = member
    our_new = (member for member in ours if member not in our_origins)
    their_new = (member for member in theirs if member not in their_origins)
    their_origins |= _unique_pairs(our_new, their_new, _identity)
    if not base:
        their_origins |= _shared_frame(ours, theirs)
    for member in theirs:
        versions[member] = versions[their_origins[member]] if member in their_origins else Versions()
        versions[member].theirs = member
    return Matched(*([versions[member] for member in members] for members in (base, ours, theirs)))


def _identity(member: Member) -> Iterable[Hashable]:
    """What makes the members that both sides added one member, wherever each put it."""
    if member.role is Role.IMPORT:
        is_group = member.part.kind in member.owner.grammar.lists and member.text.endswith(b")")
        return [member.part.kind] if is_group else [(member.part.kind, name) for name in member.names]
    is_keyed = member.role is Role.ENTRY and member.part.kind not in member.owner.grammar.repeatable
    return [member.names] if is_keyed and member.names else []


def _shared_frame(ours: Sequence[Member], theirs: Sequence[Member]) -> Pairs:
    """What two new files begin and end with alike, such as a licence or a docstring, is needed once."""
    our_texts, their_texts = ([member.text for member in side] for side in (ours, theirs))
    head = common_length(our_texts, their_texts)
    tail = common_length(reversed(our_texts[head:]), reversed(their_texts[head:]))
    if len(ours) == len(theirs) == head + tail + 1 and ours[head].part.kind in ours[head].owner.grammar.lists:
        # All that is left is the one list that holds the file's contents, as in YAML.
        head += ours[head].role is Role.STEP
    places = *range(head), *range(-tail, 0)
    return {theirs[place]: ours[place] for place in places if ours[place].role in (Role.COMMENT, Role.STEP)}


def _origins(base: Sequence[Member], side: Sequence[Member]) -> Pairs:
    """From the side's members to the base's. The surest evidence is used first."""
    pairs = _unique_pairs(base, side, lambda member: [member.text])
    taken = set(pairs.values())
    old, new = [m for m in base if m not in taken], [m for m in side if m not in pairs]
    pairs |= _unique_pairs(old, new, lambda member: () if member.role is Role.STEP else member.names)
    for pair_up in (_equal_pairs, _like_pairs) if old and new else ():
        for old, new in list(_stretches(base, side, pairs)):
            pairs.update(pair_up(old, new))
    return pairs


def _unique_pairs(
    old: Iterable[Member], new: Iterable[Member], keys: Callable[[Member], Iterable[Hashable]]
) -> Pairs:
    holders = defaultdict[Hashable, tuple[list[Member], list[Member]]](lambda: ([], []))
    for side, members in enumerate((old, new)):
        for member in members:
            for key in keys(member):
                holders[key][side].append(member)
    links = {(news[0], olds[0]) for olds, news in holders.values() if len(olds) == len(news) == 1}
    pairs, taken = Pairs(), set[Member]()
    for member, origin in sorted(links, key=lambda link: (link[0].index, link[1].index)):
        if member not in pairs and origin not in taken:
            pairs[member] = origin
            taken.add(origin)
    return pairs


def _stretches(
    base: Sequence[Member], side: Sequence[Member], pairs: Pairs
) -> Iterator[tuple[list[Member], list[Member]]]:
    """The unpaired members of the base and of the side that come before the same paired one."""
    taken = set(pairs.values())
    old = _before_each(base, lambda member: member if member in taken else None)
    for anchor, new in _before_each(side, pairs.get).items():
        if anchor in old:
            yield old[anchor], new


def _before_each(
    members: Sequence[Member], anchor_of: Callable[[Member], Member | None]
) -> dict[Member | None, list[Member]]:
    runs, anchor = defaultdict[Member | None, list[Member]](list), None
    for member in reversed(members):
        if found := anchor_of(member):
            anchor = found
        else:
            runs[anchor].append(member)
    return {anchor: run[::-1] for anchor, run in runs.items()}


def _equal_pairs(old: list[Member], new: list[Member]) -> Iterator[tuple[Member, Member]]:
    matcher = SequenceMatcher(None, [member.text for member in old], [member.text for member in new])
    for in_old, in_new, size in matcher.get_matching_blocks():
        yield from zip(new[in_new : in_new + size], old[in_old : in_old + size], strict=True)


def _like_pairs(old: list[Member], new: list[Member]) -> Iterator[tuple[Member, Member]]:
    """The two that are most alike, then the same among those before them and those after."""
    if not 0 < len(old) * len(new) <= _COMPARISONS_MAX:
        return
    likeness, i, j = max(
        (_likeness(one, other), i, j) for i, one in enumerate(old) for j, other in enumerate(new)
    )
    alone = len(old) == len(new) == 1 and (likeness > 0 or (likeness == 0 and old[0].role is Role.STEP))
    if alone or likeness >= _LIKENESS_MIN:
        yield new[j], old[i]
        yield from _like_pairs(old[:i], new[:j])
        yield from _like_pairs(old[i + 1 :], new[j + 1 :])


def _likeness(one: Member, other: Member) -> float:
    """The share of words that they have in common, or -1 if one cannot have become the other."""
    if one.part.kind != other.part.kind:
        return -1
    shared = 2 * len(one.words & other.words) / (len(one.words) + len(other.words) or 1)
    # A list that has only grown is still the same list, however long.
    return max(shared, _LIKENESS_MIN) if one.words <= other.words else shared
