"""This module decides which members a merged list has, and in what order."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise, takewhile

from lanes.merge.structure.grammar import ListOrder
from lanes.merge.structure.matching import MatchedLists, Versions
from lanes.merge.structure.members import ListNode, Role
from lanes.merge.structure.three_way import AmbiguousMerge

Run = list[Versions]

_UNORDERED_ROLES = (Role.COMMENT, Role.IMPORT, Role.KEYED)
_PLACEHOLDERS = (b"pass", b"...")


def arrange(matched: MatchedLists, node: ListNode) -> Run:
    """Order the members. An anchor is a member that both sides have, and each addition follows its anchor."""
    anchors = _anchors(matched)
    deleted, our_runs, their_runs = map(_runs, matched)
    last = next((anchor for anchor in reversed(anchors) if anchor.member.is_element), None)
    arranged, at_end = Run(), False
    for anchor, following in pairwise((None, *anchors, None)):
        if anchor:
            arranged.append(anchor)
        at_end |= anchor is last
        our_new = [each for each in our_runs[anchor] if not each.base]
        their_new = [each for each in their_runs[anchor] if not each.base]
        if _texts(our_new) == _texts(their_new):
            arranged += our_new
        else:
            _check_against_deletions([*our_new, *their_new], deleted[anchor])
            _check_neighbours([*our_new, *their_new], anchor, following)
            arranged += _interleave(our_new, their_new, node, at_end=at_end)
    return arranged


def _anchors(matched: MatchedLists) -> Run:
    in_base, in_ours, in_theirs = ([each for each in run if each.ours and each.theirs] for run in matched)
    if in_ours == in_theirs:
        return in_ours
    we_moved, they_moved = ([each for each in run if each.base] != in_base for run in (in_ours, in_theirs))
    if we_moved and they_moved:
        raise AmbiguousMerge("both reordered it")
    # Imports can be in any order. Any other member that one side moved may be needed in its new position.
    displaced = [one for one, other in zip(in_ours, in_theirs, strict=True) if one is not other]
    for each in displaced:
        is_moved = we_moved or they_moved if each.base else each.member.owner.order is ListOrder.STATEMENTS
        if is_moved and each.member.role is not Role.IMPORT:
            raise AmbiguousMerge("the two put it in different places")
    return in_theirs if they_moved else in_ours


def _runs(members: Run) -> defaultdict[Versions | None, Run]:
    """Group the members that are not anchors by the anchor before them."""
    runs, anchor = defaultdict[Versions | None, Run](list), None
    for each in members:
        if each.ours and each.theirs:
            anchor = each
        else:
            runs[anchor].append(each)
    return runs


def _check_against_deletions(added: Run, deleted: Run) -> None:
    """Reject an addition that may depend on something that the other side deleted."""
    for old in deleted:
        # A new member in the position of a deleted one counts as an edit of it, however different they are.
        if not (old.ours or old.theirs or old.member.span.is_comment or old.member.text in _PLACEHOLDERS):
            raise AmbiguousMerge("one replaced what the other replaced or deleted")
    for new in (each.member for each in added if each.member.role not in _UNORDERED_ROLES):
        indexes = [member.index for old in deleted for member in old if member.owner is new.owner]
        if indexes and min(indexes) < new.index < max(indexes):
            raise AmbiguousMerge("one added a statement among those that the other deleted")


def _check_neighbours(added: Run, before: Versions | None, after: Versions | None) -> None:
    """Reject a statement added after one that the other side changed, or in a function also before one."""
    for each in added:
        # A statement may depend on the one before it, and in a function the next one may depend on it.
        role, in_function = each.member.role, each.member.owner.in_function
        if role in (Role.COMMENT, Role.IMPORT) or (role is Role.KEYED and not in_function):
            continue
        for neighbour in filter(None, (before, after if in_function else None)):
            own = neighbour.ours if each.ours else neighbour.theirs
            other = neighbour.theirs if each.ours else neighbour.ours
            if neighbour.base and own and other and other.text not in (neighbour.base.text, own.text):
                raise AmbiguousMerge("one added a statement beside one that the other changed")


def _texts(run: Sequence[Versions]) -> list[bytes]:
    return [each.member.text + each.member.end_comment for each in run]


def _interleave(ours: Run, theirs: Run, node: ListNode, *, at_end: bool) -> Run:
    """Order what both sides added at one position. Where the order has no meaning, ours goes first."""
    if not ours or not theirs:
        return ours or theirs
    allowed = (*_UNORDERED_ROLES, Role.ITEM) if at_end else _UNORDERED_ROLES
    if any(each.member.role not in allowed for each in (*ours, *theirs)):
        raise AmbiguousMerge("both added here, and the order matters")
    merged = Run()
    for kinds in node.grammar.leading_kinds:
        our_count, their_count = _leading_count(ours, kinds), _leading_count(theirs, kinds)
        merged += ours[:our_count] + theirs[:their_count]
        ours, theirs = ours[our_count:], theirs[their_count:]
    # Comments that describe the next anchor stay directly above it.
    our_comments, their_comments = _trailing_comments(ours), _trailing_comments(theirs)
    if _texts(our_comments) == _texts(their_comments):
        theirs = theirs[: len(theirs) - len(their_comments)]
    return merged + ours[: len(ours) - len(our_comments)] + theirs + our_comments


def _leading_count(run: Run, kinds: frozenset[str]) -> int:
    length = 0
    for index, each in enumerate(run):
        if each.member.span.kind in kinds:
            length = index + 1
        elif not each.member.span.is_comment:
            break
    return length


def _trailing_comments(run: Run) -> Run:
    return list(takewhile(lambda each: each.member.comment_target is not None, reversed(run)))[::-1]
