"""Checks of one merged list: what its two sides may each do, but not together."""

from itertools import pairwise

from lanes.merge.structure.doubt import Clash, Doubt
from lanes.merge.structure.grammar import Order
from lanes.merge.structure.matching import Matched, Versions
from lanes.merge.structure.members import Member, Role


def check_list(matched: Matched, arranged: list[Versions], order: Order) -> None:
    _check_names(arranged)
    _check_numbers(matched)
    _check_deletions(matched.base)
    _check_comments(arranged)
    if order is Order.POSITIONS:
        _check_positions(matched)
    if order is Order.SEQUENCE:
        _check_ranks(matched)


def _check_names(arranged: list[Versions]) -> None:
    ours = {name for each in arranged for name in _gained(each.base, each.ours)}
    for each in arranged:
        if ours & (_gained(each.base, each.theirs) - _gained(each.base, each.ours)):
            raise Clash("both declared one name")


def both_declare(matched: Matched) -> bool:
    """Whether some name is new on both sides, so that a merge by lines might declare it twice."""
    ours = {name for each in matched.ours for name in _gained(each.base, each.ours)}
    return any(ours & _gained(each.base, each.theirs) for each in matched.theirs)


def _gained(base: Member | None, side: Member | None) -> frozenset[str]:
    if side is None or (base and base.text == side.text) or side.role is Role.STEP:
        return frozenset()
    return side.names - base.names if base else side.names


def _check_numbers(matched: Matched) -> None:
    """In an enumeration that counts up, both sides will have taken the next number."""
    base, ours, theirs = matched
    mine = {each.member.number for each in ours if not each.base and not each.theirs}
    yours = {each.member.number for each in theirs if not each.base and not each.ours}
    for number in mine & yours:
        if number is not None:
            taken = [each.base.number for each in base if each.base]
            if number not in taken and number - 1 in taken and number - 2 in taken:
                raise Clash(f"both took the number {number}")


def _check_deletions(base: list[Versions]) -> None:
    for each in base:
        survivor = None if each.ours and each.theirs else each.ours or each.theirs
        if survivor and each.base and _spaceless(survivor) != _spaceless(each.base):
            raise Doubt("one deleted what the other changed")


def _spaceless(member: Member) -> list[bytes]:
    """Blank space at the ends of lines is no change worth keeping."""
    return [line.rstrip() for line in (member.text + member.remark).split(b"\n")]


def _check_comments(arranged: list[Versions]) -> None:
    for each, following in pairwise([*arranged, Versions()]):
        subjects = [member.introduces.text for member in each if not each.base and member.introduces]
        if subjects and not any(member.text in subjects for member in following):
            raise Doubt("a new comment would lose what it is about")


def _check_positions(matched: Matched) -> None:
    base, ours, theirs = ([each for each in run if each.member.role is Role.STEP] for run in matched)
    if base not in (ours, theirs) and [e.member.text for e in ours] != [e.member.text for e in theirs]:
        raise Doubt("both changed which value stands where")


def _check_ranks(matched: Matched) -> None:
    """A side that put an item in the middle chose a rank for it, among items that must then stay put."""
    base, ours, theirs = ([each for each in run if each.member.role is Role.ITEM] for run in matched)
    for side in (ours, theirs) if base not in (ours, theirs) else ():
        if any(following.base and not each.base for each, following in pairwise(side)):
            raise Doubt("both changed the items, and not only at the end")
