"""This module writes out a merged list with the white space and commas that its authors used."""

from collections.abc import Sequence
from typing import NamedTuple

from lanes.merge.structure.matching import Versions
from lanes.merge.structure.members import ListNode, Member, Role
from lanes.merge.structure.three_way import AmbiguousMerge, pick_or_ours, pick_or_raise


class ListVersions(NamedTuple):
    base: ListNode | None
    ours: ListNode
    theirs: ListNode


def lay_out(arranged: Sequence[Versions], texts: Sequence[bytes], lists: ListVersions) -> bytes:
    base, ours, theirs = lists
    if not arranged and not ours.tail.strip() and ours.whole.node.parent:
        raise AmbiguousMerge("the list would be empty")
    with_commas = [each for each in arranged if _takes_comma(each.member)]
    pieces, previous = [pick_or_raise(base.head if base else None, ours.head, theirs.head)], None
    for each, text in zip(arranged, texts, strict=True):
        gap = _gap(previous, each) if previous else _first_gap(lists)
        if previous and _ends_in_comment(previous) and b"\n" not in gap:
            raise AmbiguousMerge("the next member would become part of a comment")
        pieces += gap, text, _separator(each, with_commas, lists), _end_comment(each)
        previous = each
    tail = pick_or_ours(base.tail if base else None, ours.tail, theirs.tail)
    if previous and _ends_in_comment(previous) and tail.strip() and b"\n" not in tail:
        raise AmbiguousMerge("the closing bracket would become part of a comment")
    return b"".join([*pieces, tail])


def _takes_comma(member: Member) -> bool:
    return member.owner.has_commas and member.is_element


def _ends_in_comment(versions: Versions) -> bool:
    member = versions.member
    return bool(_end_comment(versions)) or (member.span.is_comment and not member.text.endswith(b"*/"))


def _end_comment(versions: Versions) -> bytes:
    if versions.ours and versions.theirs:
        base = versions.base.end_comment if versions.base else b""
        return pick_or_raise(base, versions.ours.end_comment, versions.theirs.end_comment)
    return versions.member.end_comment


def _separator(each: Versions, with_commas: list[Versions], lists: ListVersions) -> bytes:
    if not _takes_comma(each.member):
        if each.ours and each.theirs:
            base = each.base.separator if each.base else None
            return pick_or_ours(base, each.ours.separator, each.theirs.separator)
        return each.member.separator
    # A tuple of one item needs its comma, or it is no longer a tuple.
    if each is not with_commas[-1] or (len(with_commas) == 1 and lists.ours.whole.kind == "tuple"):
        return b","
    base, ours, theirs = map(_trailing_comma, lists)
    return pick_or_ours(base, ours, theirs) or b""


def _trailing_comma(node: ListNode | None) -> bytes | None:
    members = node.members if node else []
    return next((member.separator for member in reversed(members) if _takes_comma(member)), None)


def _first_gap(lists: ListVersions) -> bytes:
    base, ours, theirs = (each.members[0].gap if each and each.members else None for each in lists)
    if ours is None or theirs is None:
        return ours or theirs or b""
    return pick_or_ours(base, ours, theirs)


def _gap(before: Versions, after: Versions) -> bytes:
    pairs = (before.base, after.base), (before.ours, after.ours), (before.theirs, after.theirs)
    base, ours, theirs = (two.gap if one and two and one.next is two else None for one, two in pairs)
    if ours is not None and theirs is not None:
        return pick_or_ours(base, ours, theirs)
    if (known := theirs if ours is None else ours) is not None:
        return known
    return _new_gap(before, after)


def _new_gap(before: Versions, after: Versions) -> bytes:
    """Choose a gap for two members that were never adjacent, from the gaps they had beside similar ones."""
    # Each entry holds a former neighbour, the member that now takes its place, and the old gap.
    former = [(each.previous, before.member, each.gap) for each in after if each.previous]
    former += [(each.next, after.member, each.next.gap) for each in before if each.next]
    if alike := [gap for neighbour, replacement, gap in former if _resemble(neighbour, replacement)]:
        return min(alike, key=len)
    first, second = before.member, after.member
    gaps = [gap for _, _, gap in former]
    if second.owner.has_commas:
        return max(gaps, key=len, default=second.gap if b"\n" in second.gap else b" ")
    is_block = b"\n" in first.text + second.text or second.span.kind in second.owner.grammar.functions
    if _resemble(first, second) and not is_block:
        return b"\n" + second.span.indentation
    return max(gaps, key=len, default=b"\n\n" + second.span.indentation)


def _resemble(one: Member, other: Member) -> bool:
    return one.role is other.role and (one.role is Role.IMPORT or one.span.kind == other.span.kind)
