"""Which members a merged list has, and in what order."""

from collections import defaultdict
from itertools import pairwise

from lanes.merge.structure.doubt import Clash, Doubt
from lanes.merge.structure.grammar import Order
from lanes.merge.structure.matching import Versions
from lanes.merge.structure.members import Member, Members, Role

Run = list[Versions]
_FREE = (Role.COMMENT, Role.IMPORT, Role.ENTRY)


def arrange(base: Run, ours: Run, theirs: Run, within: Members) -> Run:
    """The members that both kept or added are anchors. After each come those that one side added."""
    _check_deletions(base)
    anchors = _anchors(base, ours, theirs)
    our_runs, their_runs, dropped = _runs(ours), _runs(theirs), _runs(base)
    last = next((anchor for anchor in reversed(anchors) if _takes_a_place(anchor.member)), None)
    arranged, at_end = Run(), last is None
    for anchor in (None, *anchors):
        if anchor:
            arranged.append(anchor)
            at_end |= anchor is last
        mine, yours = (
            [each for each in runs.get(anchor, ()) if not each.base] for runs in (our_runs, their_runs)
        )
        if mine or yours:
            _check_ground(mine, yours, dropped.get(anchor, []))
            arranged += _interleave(mine, yours, within, at_end=at_end)
    _check_names(arranged)
    _check_comments(arranged)
    if within.order is Order.POSITIONS and _reshaped(base, ours) and _reshaped(base, theirs):
        _check_positions(base, ours, theirs)
    return arranged


def _takes_a_place(member: Member) -> bool:
    return not member.part.is_comment and not member.text.startswith(b";")


def _check_deletions(base: Run) -> None:
    for each in base:
        assert each.base
        survivor = None if each.ours and each.theirs else each.ours or each.theirs
        if survivor and _squeezed(survivor) != _squeezed(each.base):
            raise Doubt("one deleted what the other changed")


def _squeezed(member: Member) -> list[bytes]:
    return (member.text + member.remark).split()


def _anchors(base: Run, ours: Run, theirs: Run) -> Run:
    was, mine, yours = ([each for each in run if each.ours and each.theirs] for run in (base, ours, theirs))
    if mine == yours:
        return mine
    we_moved, they_moved = ([each for each in run if each.base] != was for run in (mine, yours))
    if we_moved and they_moved:
        raise Doubt("both reordered it")
    if we_moved or they_moved:
        followers = theirs if we_moved else ours
        if any(not each.base and each.member.role not in _FREE for each in followers):
            raise Doubt("one reordered what the other added a step to")
    return yours if they_moved else mine


def _runs(members: Run) -> dict[Versions | None, Run]:
    runs, anchor = defaultdict[Versions | None, Run](list), None
    for each in members:
        if each.ours and each.theirs:
            anchor = each
        else:
            runs[anchor].append(each)
    return runs


def _check_ground(ours: Run, theirs: Run, dropped: Run) -> None:
    """What a side put in the place of a member is an edit of it, though the two were not matched."""
    if _texts(ours) == _texts(theirs):
        return
    replaced = {each.member.part.kind for each in dropped if not each.ours and not each.theirs}
    for each in (*ours, *theirs):
        if each.member.part.kind in replaced and (each.member.role is not Role.IMPORT or (ours and theirs)):
            raise Doubt("one replaced what the other also replaced or deleted")
        lost = [old for old in dropped if (old.ours if each.ours else old.theirs)]
        if each.member.role is Role.STEP and _between(each, lost):
            raise Doubt("one added a step among those that the other deleted")


def _between(added: Versions, others: Run) -> bool:
    places = [member.index for each in others for member in each if member.owner is added.member.owner]
    return bool(places) and min(places) < added.member.index < max(places)


def _texts(run: Run) -> list[list[bytes]]:
    return [_squeezed(each.member) for each in run]


def _interleave(ours: Run, theirs: Run, within: Members, *, at_end: bool) -> Run:
    """What both added in one place: ours before theirs, where that is a matter of taste."""
    if not ours or not theirs:
        return ours or theirs
    for longer, shorter in ((ours, theirs), (theirs, ours)):
        if _texts(shorter) in (_texts(longer[: len(shorter)]), _texts(longer[-len(shorter) :])):
            return longer
    allowed = (*_FREE, Role.ITEM) if at_end else _FREE
    if any(each.member.role not in allowed for each in (*ours, *theirs)):
        raise Doubt("both added here, and the order matters")
    # A heading that both begin with, such as a licence, is needed once.
    while (
        ours and theirs and ours[0].member.part.is_comment and _is_heading(ours[0].member, theirs[0].member)
    ):
        theirs, ours, heading = theirs[1:], ours[1:], ours[0]
        return [heading, *_interleave(ours, theirs, within, at_end=at_end)]
    merged = Run()
    for kinds in within.grammar.opening:
        mine, yours = _opening_length(ours, kinds), _opening_length(theirs, kinds)
        merged += ours[:mine] + theirs[:yours]
        ours, theirs = ours[mine:], theirs[yours:]
    # Comments that introduce the next anchor stay with it.
    cut = len(ours)
    while cut and _introduces(ours[cut - 1].member):
        cut -= 1
    return merged + ours[:cut] + theirs + ours[cut:]


def _is_heading(ours: Member, theirs: Member) -> bool:
    return (
        ours.text == theirs.text
        and not any(not member.part.is_comment for member in ours.owner.members[: ours.index])
        and not ours.owner.head
    )


def _opening_length(run: Run, kinds: frozenset[str]) -> int:
    length = 0
    for index, each in enumerate(run):
        if each.member.part.kind in kinds:
            length = index + 1
        elif not each.member.part.is_comment:
            break
    return length


def _introduces(member: Member) -> bool:
    return member.part.is_comment and member.next is not None and member.next.gap.count(b"\n") < 2


def _check_comments(arranged: Run) -> None:
    for each, following in pairwise([*arranged, Versions()]):
        comment = each.member
        if each.base or not _introduces(comment) or not comment.next:
            continue
        if not any(member.text == comment.next.text for member in following):
            raise Doubt("a new comment would lose what it is about")


def _check_names(arranged: Run) -> None:
    gained_by: dict[tuple[bool, str], Versions] = {}
    for each in arranged:
        for is_ours, member in ((True, each.ours), (False, each.theirs)):
            if member is None or (each.base and each.base.text == member.text) or member.role is Role.STEP:
                continue
            for name in member.names - (each.base.names if each.base else frozenset()):
                if gained_by.get((not is_ours, name), each) is not each and not (
                    each.ours and each.theirs and name in each.ours.names & each.theirs.names
                ):
                    raise Clash(f"both declared {name}")
                gained_by[is_ours, name] = each


def _positional(run: Run) -> Run:
    return [each for each in run if each.member.role is Role.STEP]


def _reshaped(base: Run, side: Run) -> bool:
    return _positional(base) != _positional(side)


def _check_positions(base: Run, ours: Run, theirs: Run) -> None:
    if _texts(_positional(ours)) != _texts(_positional(theirs)):
        raise Doubt("both changed which value stands where")
