"""Which members a merged list has, and in what order."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise, takewhile

from lanes.merge.structure.doubt import Doubt
from lanes.merge.structure.grammar import Order
from lanes.merge.structure.matching import Matched, Versions
from lanes.merge.structure.members import Members, Role

Run = list[Versions]

_FREE = (Role.COMMENT, Role.IMPORT, Role.ENTRY)
_PLACEHOLDERS = (b"pass", b"...")


def arrange(matched: Matched, within: Members) -> Run:
    """The members that both sides have are anchors. After each come those that only one side added."""
    anchors = _anchors(*matched)
    dropped, our_runs, their_runs = map(_runs, matched)
    last = next((anchor for anchor in reversed(anchors) if anchor.member.is_listed), None)
    arranged, at_end = Run(), False
    for anchor, following in pairwise((None, *anchors, None)):
        arranged += [anchor] if anchor else []
        at_end |= anchor is last
        mine = [each for each in our_runs[anchor] if not each.base]
        yours = [each for each in their_runs[anchor] if not each.base]
        if _texts(mine) == _texts(yours):
            arranged += mine
        else:
            _check_ground([*mine, *yours], dropped[anchor])
            _check_neighbours([*mine, *yours], anchor, following)
            arranged += _interleave(mine, yours, within, at_end=at_end)
    return arranged


def _anchors(base: Run, ours: Run, theirs: Run) -> Run:
    was, mine, yours = ([each for each in run if each.ours and each.theirs] for run in (base, ours, theirs))
    if mine == yours:
        return mine
    we_moved, they_moved = ([each for each in run if each.base] != was for run in (mine, yours))
    if we_moved and they_moved:
        raise Doubt("both reordered it")
    # Imports can stand in any order. Any other member that one side put elsewhere may be needed there.
    displaced = [one for one, other in zip(mine, yours, strict=True) if one is not other]
    for each in displaced:
        is_moved = we_moved or they_moved if each.base else each.member.owner.order is Order.STEPS
        if is_moved and each.member.role is not Role.IMPORT:
            raise Doubt("the two put it in different places")
    return yours if they_moved else mine


def _runs(members: Run) -> defaultdict[Versions | None, Run]:
    """The members that are not anchors, by the anchor before them."""
    runs, anchor = defaultdict[Versions | None, Run](list), None
    for each in members:
        if each.ours and each.theirs:
            anchor = each
        else:
            runs[anchor].append(each)
    return runs


def _check_ground(added: Run, dropped: Run) -> None:
    """An addition must not rest on something that the other side took away."""
    for old in dropped:
        # What stands where a member stood is an edit of it, however little the two are alike.
        if not (old.ours or old.theirs or old.member.part.is_comment or old.member.text in _PLACEHOLDERS):
            raise Doubt("one replaced what the other replaced or deleted")
    for new in (each.member for each in added if each.member.role not in _FREE):
        places = [member.index for old in dropped for member in old if member.owner is new.owner]
        if places and min(places) < new.index < max(places):
            raise Doubt("one added a step among those that the other deleted")


def _check_neighbours(added: Run, before: Versions | None, after: Versions | None) -> None:
    """A step builds on the one before it. Inside a function, so may whatever comes next."""
    for each in added:
        role, in_function = each.member.role, each.member.owner.in_function
        if role in (Role.COMMENT, Role.IMPORT) or (role is Role.ENTRY and not in_function):
            continue
        for neighbour in filter(None, (before, after if in_function else None)):
            own, other = (
                (neighbour.ours, neighbour.theirs) if each.ours else (neighbour.theirs, neighbour.ours)
            )
            if neighbour.base and own and other and other.text not in (neighbour.base.text, own.text):
                raise Doubt("one added a step beside one that the other changed")


def _texts(run: Sequence[Versions]) -> list[bytes]:
    return [each.member.text + each.member.remark for each in run]


def _interleave(ours: Run, theirs: Run, within: Members, *, at_end: bool) -> Run:
    """What both added in one place: ours before theirs, where that is a matter of taste."""
    if not ours or not theirs:
        return ours or theirs
    allowed = (*_FREE, Role.ITEM) if at_end else _FREE
    if any(each.member.role not in allowed for each in (*ours, *theirs)):
        raise Doubt("both added here, and the order matters")
    merged = Run()
    for kinds in within.grammar.opening:
        mine, yours = _opening_length(ours, kinds), _opening_length(theirs, kinds)
        merged += ours[:mine] + theirs[:yours]
        ours, theirs = ours[mine:], theirs[yours:]
    # Comments that introduce the next anchor stay with it.
    our_lead, their_lead = _introduction(ours), _introduction(theirs)
    if _texts(our_lead) == _texts(their_lead):
        theirs = theirs[: len(theirs) - len(their_lead)]
    return merged + ours[: len(ours) - len(our_lead)] + theirs + our_lead


def _opening_length(run: Run, kinds: frozenset[str]) -> int:
    length = 0
    for index, each in enumerate(run):
        if each.member.part.kind in kinds:
            length = index + 1
        elif not each.member.part.is_comment:
            break
    return length


def _introduction(run: Run) -> Run:
    return list(takewhile(lambda each: each.member.introduces is not None, reversed(run)))[::-1]
