"""This module merges one syntax node three ways, and its children recursively."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from lanes.merge.structure.grammar import ListOrder
from lanes.merge.structure.hunks import merge_hunks
from lanes.merge.structure.layout import ListVersions, lay_out
from lanes.merge.structure.list_checks import both_declare_a_name, check_list
from lanes.merge.structure.matching import Versions, match
from lanes.merge.structure.members import ListNode
from lanes.merge.structure.ordering import arrange
from lanes.merge.structure.syntax import NodeSpan
from lanes.merge.structure.three_way import AmbiguousMerge, Contradiction, pick_or_ours, pick_or_raise


def merge_node(base: NodeSpan | None, ours: NodeSpan, theirs: NodeSpan, *, was_empty: bool = False) -> bytes:
    """Raise if the node cannot merge. With no `base`, both sides added it or filled one that `was_empty`."""
    base_text = base.text if base else None
    if ours.text in (base_text, theirs.text):
        return theirs.text
    if theirs.text == base_text:
        return ours.text
    try:
        return _merge_children(base, ours, theirs, was_empty=was_empty)
    except AmbiguousMerge:
        # The root node gets no merge by lines, because git has already tried that on the whole file.
        if base_text is None or ours.node.parent is None:
            raise
        return merge_hunks(base_text, ours.text, theirs.text)


def _merge_children(base: NodeSpan | None, ours: NodeSpan, theirs: NodeSpan, *, was_empty: bool) -> bytes:
    grammar = ours.document.grammar
    if ours.kind != theirs.kind or ours.is_atomic:
        raise AmbiguousMerge("both changed one value")
    if base and base.kind != ours.kind:
        return _merge_reshaped(base, ours, theirs)
    if ours.kind not in grammar.lists and ours.kind not in grammar.comma_lists:
        return _merge_fixed_shape(base, ours, theirs, was_empty=was_empty)
    lists = ListVersions(ListNode(base) if base else None, ListNode(ours), ListNode(theirs))
    is_file = ours.node.parent is None or ours.kind == "document"
    if not (base or was_empty or is_file or lists.ours.order is ListOrder.SET):
        raise AmbiguousMerge("both gave it a value")
    return _merge_list(lists)


def _merge_reshaped(base: NodeSpan, ours: NodeSpan, theirs: NodeSpan) -> bytes:
    """Merge a node that both sides reshaped to hold more, as when `use a::b` becomes `use a::{b, c}`."""
    in_base, in_ours, in_theirs = (set(re.findall(rb"\w+", each.text)) for each in (base, ours, theirs))
    if not in_base <= in_ours & in_theirs:
        raise AmbiguousMerge("both changed one value")
    return merge_node(None, ours, theirs, was_empty=True)


def _merge_list(lists: ListVersions) -> bytes:
    base, ours, theirs = lists
    if ours.grammar.indentation_matters and not ours.has_commas:
        indents = {each.members[0].span.indentation for each in lists if each and each.members}
        if len(indents) > 1:
            raise AmbiguousMerge("one changed the indentation")
    matched = match(base.members if base else [], ours.members, theirs.members)
    try:
        arranged = arrange(matched, ours)
        check_list(matched, arranged, ours.order)
        _check_shared_lines(arranged)
        return lay_out(arranged, [_merge_member(each) for each in arranged], lists)
    except AmbiguousMerge as error:
        if both_declare_a_name(matched):
            raise Contradiction("both declared one name") from error
        raise


def _merge_member(versions: Versions) -> bytes:
    base, ours, theirs = versions.base, versions.ours, versions.theirs
    if not (ours and theirs):
        return versions.member.text
    if base is None:
        return pick_or_raise(None, ours.prefix, theirs.prefix) + merge_node(None, ours.span, theirs.span)
    if b"\n" not in base.text and not base.end_comment == ours.end_comment == theirs.end_comment:
        # One side's end-of-line comment may be untrue of the other side's code, so take both from one side.
        return pick_or_raise(*((member.text, member.end_comment) for member in (base, ours, theirs)))[0]
    prefix = merge_hunks(base.prefix, ours.prefix, theirs.prefix)
    return prefix + merge_node(base.span, ours.span, theirs.span)


def _check_shared_lines(arranged: Sequence[Versions]) -> None:
    """Reject edits by both sides to members on one line: together they make a value that nobody wrote."""
    line = _MixedLineCheck()
    for each in arranged:
        if b"\n" in each.member.gap:
            line = _MixedLineCheck()
        if each.base and each.ours and each.theirs:
            ours, theirs = each.ours.text, each.theirs.text
            line.add(pick_or_ours(each.base.text, ours, theirs), ours, theirs)


def _merge_fixed_shape(base: NodeSpan | None, ours: NodeSpan, theirs: NodeSpan, *, was_empty: bool) -> bytes:
    """Merge a node of fixed shape, such as an `if` with its condition and body, child by child."""
    our_nodes, their_nodes = ours.children(), theirs.children()
    base_nodes = base.children() if base else []
    if not our_nodes or len(our_nodes) != len(their_nodes) or (base and len(base_nodes) != len(our_nodes)):
        if base is None:
            raise AmbiguousMerge("both added it, differently")
        if b"\n" not in base.text and len(our_nodes) == len(their_nodes) > len(base_nodes):
            return _merge_reshaped(base, ours, theirs)
        return merge_hunks(base.text, ours.text, theirs.text, may_touch=True)
    our_gaps, their_gaps = _gaps(ours, our_nodes), _gaps(theirs, their_nodes)
    gaps = map(pick_or_ours, _gaps(base, base_nodes) if base else our_gaps, our_gaps, their_gaps)
    pieces, line = [next(gaps)], _MixedLineCheck()
    for base_child, our_child, their_child, gap in zip_longest(base_nodes, our_nodes, their_nodes, gaps):
        text = merge_node(base_child, our_child, their_child, was_empty=was_empty)
        line.add(text, our_child.text, their_child.text)
        line.add(gap, gap, gap)
        pieces += text, gap
    return b"".join(pieces)


def _gaps(parent: NodeSpan, children: Sequence[NodeSpan]) -> list[bytes]:
    starts = parent.start, *(child.end for child in children)
    ends = *(child.start for child in children), parent.end
    return [parent.document.text[start:end] for start, end in zip(starts, ends, strict=True)]


class _MixedLineCheck:
    """This check refuses to build a line from one piece that only we changed and one that only they did."""

    def __init__(self) -> None:
        self._has_their_change = self._has_our_change = False

    def add(self, merged: bytes, ours: bytes, theirs: bytes) -> None:
        first, our_first, their_first = (text.partition(b"\n")[0] for text in (merged, ours, theirs))
        if (self._has_their_change and first != their_first) or (self._has_our_change and first != our_first):
            raise AmbiguousMerge("both changed one line")
        if b"\n" in merged:
            self._has_their_change = self._has_our_change = False
        last, our_last, their_last = (text.rpartition(b"\n")[2] for text in (merged, ours, theirs))
        self._has_their_change |= last != our_last
        self._has_our_change |= last != their_last
