"""The three-way merge of one node, and through it of all that it holds."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from lanes.merge.structure.consistency import both_declare, check_list
from lanes.merge.structure.doubt import Clash, Doubt, pick, prefer
from lanes.merge.structure.grammar import Order
from lanes.merge.structure.hunks import merge_hunks
from lanes.merge.structure.layout import Lists, lay_out
from lanes.merge.structure.matching import Versions, match
from lanes.merge.structure.members import Members
from lanes.merge.structure.ordering import arrange
from lanes.merge.structure.syntax import Part


def merge_node(base: Part | None, ours: Part, theirs: Part, *, was_empty: bool = False) -> bytes:
    """Raises `Doubt` or `Clash`. Without a `base`, both sides added it, or filled what `was_empty`."""
    was = base.text if base else None
    if ours.text in (was, theirs.text):
        return theirs.text
    if theirs.text == was:
        return ours.text
    try:
        return _merge_children(base, ours, theirs, was_empty=was_empty)
    except Doubt:
        # Git has already tried the lines of the whole file.
        if was is None or ours.node.parent is None:
            raise
        return merge_hunks(was, ours.text, theirs.text)


def _merge_children(base: Part | None, ours: Part, theirs: Part, *, was_empty: bool) -> bytes:
    grammar = ours.document.grammar
    if ours.kind != theirs.kind or ours.is_atom:
        raise Doubt("both changed one value")
    if base and base.kind != ours.kind:
        return _merge_outgrown(base, ours, theirs)
    if ours.kind not in grammar.lists and ours.kind not in grammar.comma_lists:
        return _merge_slots(base, ours, theirs, was_empty=was_empty)
    lists = Lists(Members(base) if base else None, Members(ours), Members(theirs))
    is_file = ours.node.parent is None or ours.kind == "document"
    if not (base or was_empty or is_file or lists.ours.order is Order.SET):
        raise Doubt("both gave it a value")
    return _merge_list(lists)


def _merge_outgrown(base: Part, ours: Part, theirs: Part) -> bytes:
    """Both needed a new shape to hold more, as when `use a::b` becomes `use a::{b, c}`."""
    if not all(_tokens(base) <= _tokens(side) for side in (ours, theirs)):
        raise Doubt("both changed one value")
    return merge_node(None, ours, theirs, was_empty=True)


def _tokens(part: Part) -> set[bytes]:
    return set(re.findall(rb"\w+", part.text))


def _merge_list(lists: Lists) -> bytes:
    base, ours, theirs = lists
    if ours.grammar.indentation_matters and not ours.has_commas:
        margins = {each.members[0].part.margin for each in lists if each and each.members}
        if len(margins) > 1:
            raise Doubt("one changed the indentation")
    matched = match(base.members if base else (), ours.members, theirs.members)
    try:
        arranged = arrange(matched, ours)
        check_list(matched, arranged, ours.order)
        _check_shared_lines(arranged)
        return lay_out(arranged, [_merge_member(each) for each in arranged], lists)
    except Doubt as doubt:
        if both_declare(matched):
            raise Clash("both declared one name") from doubt
        raise


def _merge_member(each: Versions) -> bytes:
    base, ours, theirs = each.base, each.ours, each.theirs
    if not (ours and theirs):
        return each.member.text
    if base is None:
        return pick(None, ours.prefix, theirs.prefix) + merge_node(None, ours.part, theirs.part)
    if b"\n" not in base.text and not base.remark == ours.remark == theirs.remark:
        # A comment may no longer be true of the line that the other side changed.
        return pick(*((member.text, member.remark) for member in (base, ours, theirs)))[0]
    return merge_hunks(base.prefix, ours.prefix, theirs.prefix) + merge_node(
        base.part, ours.part, theirs.part
    )


def _check_shared_lines(arranged: Sequence[Versions]) -> None:
    """Members may come and go on one line, but two edits to it would make a value that nobody wrote."""
    line = _Line()
    for each in arranged:
        if b"\n" in each.member.gap:
            line = _Line()
        if each.base and each.ours and each.theirs:
            ours, theirs = each.ours.text, each.theirs.text
            line.add(prefer(each.base.text, ours, theirs), ours, theirs)


def _merge_slots(base: Part | None, ours: Part, theirs: Part, *, was_empty: bool) -> bytes:
    """A node of fixed shape, such as `if` with its condition and its body, merges child by child."""
    mine, yours, was = ours.children(), theirs.children(), base.children() if base else []
    if not mine or len(mine) != len(yours) or (base and len(was) != len(mine)):
        if base is None:
            raise Doubt("both added it, differently")
        if b"\n" not in base.text and len(mine) == len(yours) > len(was):
            return _merge_outgrown(base, ours, theirs)
        return merge_hunks(base.text, ours.text, theirs.text, may_touch=True)
    our_gaps, their_gaps = _gaps(ours, mine), _gaps(theirs, yours)
    gaps = map(prefer, _gaps(base, was) if base else our_gaps, our_gaps, their_gaps)
    pieces, line = [next(gaps)], _Line()
    for old, our_child, their_child, gap in zip_longest(was, mine, yours, gaps):
        text = merge_node(old, our_child, their_child, was_empty=was_empty)
        line.add(text, our_child.text, their_child.text)
        line.add(gap, gap, gap)
        pieces += text, gap
    return b"".join(pieces)


def _gaps(parent: Part, children: Sequence[Part]) -> list[bytes]:
    starts = parent.start, *(child.end for child in children)
    ends = *(child.start for child in children), parent.end
    return [parent.document.text[start:end] for start, end in zip(starts, ends, strict=True)]


class _Line:
    """Refuses to build one line from a piece that only we changed and another that only they did."""

    def __init__(self) -> None:
        self._not_ours = self._not_theirs = False

    def add(self, merged: bytes, ours: bytes, theirs: bytes) -> None:
        first, our_first, their_first = (text.partition(b"\n")[0] for text in (merged, ours, theirs))
        if (self._not_ours and first != their_first) or (self._not_theirs and first != our_first):
            raise Doubt("both changed one line")
        if b"\n" in merged:
            self._not_ours = self._not_theirs = False
        last, our_last, their_last = (text.rpartition(b"\n")[2] for text in (merged, ours, theirs))
        self._not_ours |= last != our_last
        self._not_theirs |= last != their_last
