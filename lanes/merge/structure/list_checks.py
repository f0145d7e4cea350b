"""These checks reject changes to one list that are safe on either side alone, but not together."""

from itertools import pairwise

from lanes.merge.structure.grammar import ListOrder
from lanes.merge.structure.matching import MatchedLists, Versions
from lanes.merge.structure.members import Member, Role
from lanes.merge.structure.three_way import AmbiguousMerge, Contradiction


def check_list(matched: MatchedLists, arranged: list[Versions], order: ListOrder) -> None:
    _check_names(arranged)
    _check_numbers(matched)
    _check_deletions(matched.base)
    _check_comments(arranged)
    if order is ListOrder.POSITIONAL:
        _check_positions(matched)
    if order is ListOrder.SEQUENCE:
        _check_sequence(matched)


def _check_names(arranged: list[Versions]) -> None:
    ours = {name for each in arranged for name in _new_names(each.base, each.ours)}
    for each in arranged:
        if ours & (_new_names(each.base, each.theirs) - _new_names(each.base, each.ours)):
            raise Contradiction("both declared one name")


def both_declare_a_name(matched: MatchedLists) -> bool:
    """Return whether both sides add the same name, which a merge by lines might then declare twice."""
    ours = {name for each in matched.ours for name in _new_names(each.base, each.ours)}
    return any(ours & _new_names(each.base, each.theirs) for each in matched.theirs)


def _new_names(base: Member | None, side: Member | None) -> frozenset[str]:
    if side is None or (base and base.text == side.text) or side.role is Role.ORDERED:
        return frozenset()
    return side.names - base.names if base else side.names


def _check_numbers(matched: MatchedLists) -> None:
    """Reject two additions to a consecutively numbered enumeration that both took the next number."""
    base, ours, theirs = matched
    our_numbers = {each.member.number for each in ours if not each.base and not each.theirs}
    their_numbers = {each.member.number for each in theirs if not each.base and not each.ours}
    for number in our_numbers & their_numbers:
        if number is not None:
            taken = [each.base.number for each in base if each.base]
            if number not in taken and number - 1 in taken and number - 2 in taken:
                raise Contradiction(f"both took the number {number}")


def _check_deletions(base: list[Versions]) -> None:
    for each in base:
        survivor = None if each.ours and each.theirs else each.ours or each.theirs
        if survivor and each.base and _stripped_lines(survivor) != _stripped_lines(each.base):
            raise AmbiguousMerge("one deleted what the other changed")


def _stripped_lines(member: Member) -> list[bytes]:
    """Return the member's lines without trailing white space, which is not a change worth keeping."""
    return [line.rstrip() for line in (member.text + member.end_comment).split(b"\n")]


def _check_comments(arranged: list[Versions]) -> None:
    for each, following in pairwise([*arranged, Versions()]):
        targets = [member.comment_target.text for member in each if not each.base and member.comment_target]
        if targets and not any(member.text in targets for member in following):
            raise AmbiguousMerge("a new comment would be separated from the code it describes")


def _check_positions(matched: MatchedLists) -> None:
    base, ours, theirs = ([each for each in side if each.member.role is Role.ORDERED] for side in matched)
    our_texts, their_texts = ([each.member.text for each in side] for side in (ours, theirs))
    if base not in (ours, theirs) and our_texts != their_texts:
        raise AmbiguousMerge("both changed the positional values")


def _check_sequence(matched: MatchedLists) -> None:
    """Reject an insertion in mid-sequence if both sides changed the items: its position depends on them."""
    base, ours, theirs = ([each for each in side if each.member.role is Role.ITEM] for side in matched)
    neighbours = (pair for side in (ours, theirs) for pair in pairwise(side))
    if base not in (ours, theirs) and any(second.base and not first.base for first, second in neighbours):
        raise AmbiguousMerge("both changed the items, and not only at the end")
