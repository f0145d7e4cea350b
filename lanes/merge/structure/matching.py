"""This module works out which members of the base, ours and theirs are versions of the same thing."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import NamedTuple

from lanes.files.contents import common_length
from lanes.merge.structure.members import Member, Role

_SIMILARITY_MIN = 0.5
_COMPARISONS_MAX = 10_000

Members = list[Member]
Pairs = dict[Member, Member]


@dataclass(eq=False, slots=True)
class Versions:
    """This record holds one member's version in each of the three files, or `None` where it is absent."""

    base: Member | None = None
    ours: Member | None = None
    theirs: Member | None = None

    def __iter__(self) -> Iterator[Member]:
        return filter(None, (self.ours, self.theirs, self.base))

    @property
    def member(self) -> Member:
        return next(iter(self))


class MatchedLists(NamedTuple):
    """A member is represented by the same `Versions` object in each of these three lists."""

    base: list[Versions]
    ours: list[Versions]
    theirs: list[Versions]


def match(base: Members, ours: Members, theirs: Members) -> MatchedLists:
    versions = {member: Versions(base=member) for member in base}
    our_origins, their_origins = _match_to_base(base, ours), _match_to_base(base, theirs)
    for member in ours:
        versions[member] = versions[our_origins[member]] if member in our_origins else Versions()
        versions[member].ours = member
    our_new = [member for member in ours if member not in our_origins]
    their_new = [member for member in theirs if member not in their_origins]
    their_origins |= _unique_pairs(our_new, their_new, _identity_keys)
    if not base:
        their_origins |= _common_start_and_end(ours, theirs)
    for member in theirs:
        versions[member] = versions[their_origins[member]] if member in their_origins else Versions()
        versions[member].theirs = member
    return MatchedLists(*([versions[member] for member in members] for members in (base, ours, theirs)))


def _identity_keys(member: Member) -> Iterable[Hashable]:
    """Return the keys that identify a member that both sides added, wherever each side put it."""
    if member.role is Role.IMPORT:
        is_group = member.span.kind in member.owner.grammar.lists and member.text.endswith(b")")
        return [member.span.kind] if is_group else [(member.span.kind, name) for name in member.names]
    is_keyed = member.role is Role.KEYED and member.span.kind not in member.owner.grammar.repeatable
    return [member.names] if is_keyed and member.names else []


def _common_start_and_end(ours: Members, theirs: Members) -> Pairs:
    """Pair what two new files both begin or end with, such as a licence, so that it is kept only once."""
    our_texts, their_texts = ([member.text for member in side] for side in (ours, theirs))
    head = common_length(our_texts, their_texts)
    tail = common_length(reversed(our_texts[head:]), reversed(their_texts[head:]))
    last = ours[head] if len(ours) == len(theirs) == head + tail + 1 else None
    if last and last.span.kind in last.owner.grammar.lists and last.role is Role.ORDERED:
        # The only member left is the list that holds the file's contents, as in YAML, so pair that too.
        head += 1
    indexes = *range(head), *range(-tail, 0)
    return {theirs[i]: ours[i] for i in indexes if ours[i].role in (Role.COMMENT, Role.ORDERED)}


def _match_to_base(base: Members, side: Members) -> Pairs:
    """Map the side's members to the base's, using the strongest evidence first."""
    pairs = _unique_pairs(base, side, lambda member: [member.text])
    taken = set(pairs.values())
    old, new = [m for m in base if m not in taken], [m for m in side if m not in pairs]
    pairs |= _unique_pairs(old, new, lambda member: () if member.role is Role.ORDERED else member.names)
    if old and new:
        for pair_up in (_equal_pairs, _similar_pairs):
            for old_run, new_run in _unpaired_runs(base, side, pairs):
                pairs.update(pair_up(old_run, new_run))
    return pairs


def _unique_pairs(old: Members, new: Members, keys: Callable[[Member], Iterable[Hashable]]) -> Pairs:
    by_key = defaultdict[Hashable, tuple[Members, Members]](lambda: ([], []))
    for side, members in enumerate((old, new)):
        for member in members:
            for key in keys(member):
                by_key[key][side].append(member)
    links = {(news[0], olds[0]) for olds, news in by_key.values() if len(olds) == len(news) == 1}
    pairs, taken = Pairs(), set[Member]()
    for member, origin in sorted(links, key=lambda link: (link[0].index, link[1].index)):
        if member not in pairs and origin not in taken:
            pairs[member] = origin
            taken.add(origin)
    return pairs


def _unpaired_runs(base: Members, side: Members, pairs: Pairs) -> list[tuple[Members, Members]]:
    """Return the unpaired members of the base and of the side that come before the same paired member."""
    old = _runs_by_next_anchor(base, {origin: origin for origin in pairs.values()})
    return [(old[anchor], new) for anchor, new in _runs_by_next_anchor(side, pairs).items() if anchor in old]


def _runs_by_next_anchor(members: Members, anchors: Pairs) -> dict[Member | None, Members]:
    runs, anchor = defaultdict[Member | None, Members](list), None
    for member in reversed(members):
        if found := anchors.get(member):
            anchor = found
        else:
            runs[anchor].append(member)
    return {anchor: run[::-1] for anchor, run in runs.items()}


def _equal_pairs(old: Members, new: Members) -> Iterator[tuple[Member, Member]]:
    matcher = SequenceMatcher(None, [member.text for member in old], [member.text for member in new])
    for in_old, in_new, size in matcher.get_matching_blocks():
        yield from zip(new[in_new : in_new + size], old[in_old : in_old + size], strict=True)


def _similar_pairs(old: Members, new: Members) -> Iterator[tuple[Member, Member]]:
    """Pair the two most similar members, then repeat among those before them and those after them."""
    if not 0 < len(old) * len(new) <= _COMPARISONS_MAX:
        return
    scores = ((_similarity(one, other), i, j) for i, one in enumerate(old) for j, other in enumerate(new))
    score, i, j = max(scores)
    is_only_pair = len(old) == len(new) == 1 and (score > 0 or (score == 0 and old[0].role is Role.ORDERED))
    if is_only_pair or score >= _SIMILARITY_MIN:
        yield new[j], old[i]
        yield from _similar_pairs(old[:i], new[:j])
        yield from _similar_pairs(old[i + 1 :], new[j + 1 :])


def _similarity(one: Member, other: Member) -> float:
    """Return the fraction of words that the two share, or -1 if one cannot have become the other."""
    if one.span.kind != other.span.kind:
        return -1
    shared = 2 * len(one.words & other.words) / (len(one.words) + len(other.words) or 1)
    # A member that only gained words, like a list that grew, stays similar however many it gained.
    return max(shared, _SIMILARITY_MIN) if one.words <= other.words else shared
