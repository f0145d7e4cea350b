"""Writing merged members out, with the blank space and the commas that their authors used."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lanes.merge.structure.doubt import Doubt, pick, prefer
from lanes.merge.structure.matching import Versions
from lanes.merge.structure.members import Member, Members, Role


class Lists(NamedTuple):
    base: Members | None
    ours: Members
    theirs: Members


def lay_out(arranged: Sequence[Versions], texts: Sequence[bytes], lists: Lists) -> bytes:
    base, ours, theirs = lists
    if not arranged and not ours.tail.strip() and ours.whole.node.parent:
        raise Doubt("nothing is left of it")
    separated = [each for each in arranged if _takes_comma(each.member)]
    pieces, previous = [pick(base.head if base else None, ours.head, theirs.head)], None
    for each, text in zip(arranged, texts, strict=True):
        gap = _gap(previous, each) if previous else _first_gap(lists)
        if previous and _ends_in_comment(previous) and b"\n" not in gap:
            raise Doubt("a comment would swallow what follows it")
        separator = _separator(each, separated, lists)
        pieces += gap, text, separator, _remark(each)
        previous = each
    tail = prefer(base.tail if base else None, ours.tail, theirs.tail)
    if previous and _ends_in_comment(previous) and tail.strip() and b"\n" not in tail:
        raise Doubt("a comment would swallow the closing bracket")
    return b"".join([*pieces, tail])


def _takes_comma(member: Member) -> bool:
    return member.owner.has_commas and member.is_listed


def _ends_in_comment(each: Versions) -> bool:
    return bool(_remark(each)) or (each.member.part.is_comment and not each.member.text.endswith(b"*/"))


def _remark(each: Versions) -> bytes:
    if each.ours and each.theirs:
        return pick(each.base.remark if each.base else b"", each.ours.remark, each.theirs.remark)
    return each.member.remark


def _separator(each: Versions, separated: list[Versions], lists: Lists) -> bytes:
    if not _takes_comma(each.member):
        if each.ours and each.theirs:
            return prefer(
                each.base.separator if each.base else None, each.ours.separator, each.theirs.separator
            )
        return each.member.separator
    # Without its comma, a tuple of one is no tuple.
    if each is not separated[-1] or (len(separated) == 1 and lists.ours.whole.kind == "tuple"):
        return b","
    base, ours, theirs = map(_trailing_comma, lists)
    return prefer(base, ours, theirs) or b""


def _trailing_comma(members: Members | None) -> bytes | None:
    separators = (
        member.separator for member in reversed(members.members if members else ()) if _takes_comma(member)
    )
    return next(separators, None)


def _first_gap(lists: Lists) -> bytes:
    base, ours, theirs = (each.members[0].gap if each and each.members else None for each in lists)
    return (theirs if ours is None else ours if theirs is None else prefer(base, ours, theirs)) or b""


def _gap(before: Versions, after: Versions) -> bytes:
    base, ours, theirs = (
        second.gap if first and second and first.next is second else None
        for first, second in zip(
            (before.base, before.ours, before.theirs), (after.base, after.ours, after.theirs), strict=True
        )
    )
    if ours is not None and theirs is not None:
        return prefer(base, ours, theirs)
    if (known := theirs if ours is None else ours) is not None:
        return known
    return _new_gap(before, after)


def _new_gap(before: Versions, after: Versions) -> bytes:
    """For two that were never neighbours: the spacing that either had beside something like the other."""
    alike, unlike = list[bytes](), list[bytes]()
    for neighbour, replacement, gap in _precedents(before, after):
        (alike if _resemble(neighbour, replacement) else unlike).append(gap)
    if alike:
        return min(alike, key=len)
    first, second = before.member, after.member
    if second.owner.has_commas:
        return max(unlike, key=len, default=second.gap if b"\n" in second.gap else b" ")
    is_block = b"\n" in first.text + second.text or second.part.kind in second.owner.grammar.functions
    if _resemble(first, second) and not is_block:
        return b"\n" + second.part.margin
    return max(unlike, key=len, default=b"\n\n" + second.part.margin)


def _precedents(before: Versions, after: Versions) -> Iterator[tuple[Member, Member, bytes]]:
    """A former neighbour of one of the two, who takes its place now, and the gap that there was."""
    for member in after:
        if member.previous:
            yield member.previous, before.member, member.gap
    for member in before:
        if member.next:
            yield member.next, after.member, member.next.gap


def _resemble(one: Member, other: Member) -> bool:
    return one.role is other.role and (one.role is Role.IMPORT or one.part.kind == other.part.kind)
