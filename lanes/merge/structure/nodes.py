"""The three-way merge of one node, and through it of all that it holds."""

from collections.abc import Sequence

from lanes.merge.structure.doubt import Doubt, pick, prefer
from lanes.merge.structure.grammar import Order
from lanes.merge.structure.hunks import merge_hunks
from lanes.merge.structure.layout import Lists, lay_out
from lanes.merge.structure.matching import Versions, match
from lanes.merge.structure.members import Members
from lanes.merge.structure.ordering import arrange
from lanes.merge.structure.syntax import Part


def merge_node(base: Part | None, ours: Part, theirs: Part) -> bytes:
    """Without a `base`, both sides added it. Raises `Doubt` or `Clash`."""
    was = base.text if base else None
    if ours.text in (was, theirs.text):
        return theirs.text
    if theirs.text == was:
        return ours.text
    try:
        return _merge_children(base, ours, theirs)
    except Doubt:
        if was is None or ours.node.parent is None:
            raise
        return merge_hunks(was, ours.text, theirs.text)


def _merge_children(base: Part | None, ours: Part, theirs: Part) -> bytes:
    grammar = ours.document.grammar
    if ours.kind != theirs.kind or (base and base.kind != ours.kind) or ours.is_atom:
        raise Doubt("both changed one value")
    if ours.kind in grammar.lists or ours.kind in grammar.comma_lists:
        return _merge_list(Lists(base and Members(base), Members(ours), Members(theirs)))
    if base is None and ours.kind in grammar.functions | grammar.scopes:
        raise Doubt("both defined it, differently")
    return _merge_slots(base, ours, theirs)


def _merge_list(lists: Lists) -> bytes:
    base, ours, theirs = lists
    if ours.grammar.indentation_matters and not ours.has_commas:
        margins = {each.members[0].part.margin for each in lists if each and each.members}
        if len(margins) > 1:
            raise Doubt("one changed the indentation")
    if (
        base is None
        and ours.order is not Order.SET
        and ours.whole.node.parent
        and ours.whole.kind != "document"
    ):
        raise Doubt("both gave it a value")
    matched = match(base.members if base else (), ours.members, theirs.members)
    arranged = arrange(*matched, ours)
    texts = [_merge_member(each) for each in arranged]
    return lay_out(arranged, texts, lists)


def _merge_member(each: Versions) -> bytes:
    base, ours, theirs = each.base, each.ours, each.theirs
    if not (ours and theirs):
        return each.member.text
    if base:
        prefix = merge_hunks(base.prefix, ours.prefix, theirs.prefix)
    else:
        prefix = pick(None, ours.prefix, theirs.prefix)
    return prefix + merge_node(base and base.part, ours.part, theirs.part)


def _merge_slots(base: Part | None, ours: Part, theirs: Part) -> bytes:
    """A node of fixed shape, such as `if` with its condition and its body, merges child by child."""
    mine, yours, was = ours.children(), theirs.children(), base.children() if base else None
    if not mine or len(mine) != len(yours) or (was is not None and len(was) != len(mine)):
        if base is None:
            raise Doubt("both added it, differently")
        return merge_hunks(base.text, ours.text, theirs.text, may_touch=True)
    slots = zip(was or [None] * len(mine), mine, yours, strict=True)
    merged = [merge_node(*slot) for slot in slots]
    our_gaps, their_gaps = _gaps(ours, mine), _gaps(theirs, yours)
    gaps = map(prefer, _gaps(base, was) if base and was else our_gaps, our_gaps, their_gaps)
    pieces = [next(gaps)]
    line = _Line()
    for text, our_child, their_child, gap in zip(merged, mine, yours, gaps, strict=True):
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
