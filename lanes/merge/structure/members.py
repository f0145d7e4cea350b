"""This module splits a list node into its brackets and its members, each with its comma and comment."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from lanes.merge.structure.declarations import declared_names, imports_in, registration_key
from lanes.merge.structure.grammar import Grammar, ListOrder, node_text, select
from lanes.merge.structure.syntax import NodeSpan, ancestors
from lanes.merge.structure.three_way import AmbiguousMerge

_SEPARATORS = (",", ";")
_UNORDERED_VARIABLES = ("__all__", "__slots__")
_RECORD_NAME = re.compile(
    rb"""(\[\[.*\]\])? [-{\s]* ["']? (?i:name|id) ["']? \s*[:=]\s* ["']? ([^\n,}"']+)  # {name: "a", ...}
    | [(\[{] \s* ["'] ([^\n"']+) ["'] \s*, [^,]* ,? \s* \Z                           # ("a", value)""",
    re.VERBOSE,
)


class Role(Enum):
    COMMENT = auto()
    IMPORT = auto()
    KEYED = auto()
    """The member is a definition, a key, a registration or in a set, so its position has no meaning."""
    ITEM = auto()
    """The member is an item of a sequence."""
    ORDERED = auto()
    """The member is a statement, an argument or anything else whose position has a meaning."""


@dataclass(eq=False)
class Member:
    owner: ListNode = field(repr=False)
    index: int
    gap: bytes
    """The gap is the white space before the member."""
    prefix: bytes
    """The prefix holds the member's decorators or attributes."""
    span: NodeSpan
    separator: bytes = b""
    end_comment: bytes = b""
    """This comment follows the member at the end of its line."""

    def __post_init__(self) -> None:
        self.text = self.prefix + self.span.text

    @cached_property
    def words(self) -> frozenset[bytes]:
        return frozenset(re.findall(rb"\w+", self.text))

    @property
    def previous(self) -> Member | None:
        return self.owner.members[self.index - 1] if self.index else None

    @property
    def next(self) -> Member | None:
        return self.owner.members[self.index + 1] if self is not self.owner.members[-1] else None

    @property
    def is_element(self) -> bool:
        """Return false for a comment, and for what follows the `;` in a Java enum."""
        return not self.span.is_comment and not self.text.startswith(b";")

    @property
    def comment_target(self) -> Member | None:
        """If this member is a comment, return the member directly below it."""
        below = self.next if self.span.is_comment else None
        return below if below and below.gap.count(b"\n") < 2 else None

    @property
    def number(self) -> int | None:
        """Return the integer that the member assigns, if any."""
        assigned = re.search(rb"[=:] *(\d{1,18});?\Z", self.text)
        return int(assigned[1]) if assigned else None

    @property
    def role(self) -> Role:
        return self._declaration[0]

    @property
    def names(self) -> frozenset[str]:
        """Return the names that this member declares, and that no other member may declare."""
        return self._declaration[1]

    @cached_property
    def _declaration(self) -> tuple[Role, frozenset[str]]:
        node, grammar, order = self.span.node, self.owner.grammar, self.owner.order
        if self.span.is_comment:
            return Role.COMMENT, frozenset()
        if order is ListOrder.POSITIONAL and node.type not in grammar.keys:
            return Role.ORDERED, frozenset()
        if node.type in grammar.repeatable:
            return Role.KEYED, self._record_name()
        if names := frozenset(declared_names(node, grammar)):
            if any(imports_in(node, grammar)):
                return Role.IMPORT, names
            is_variable = node.type in grammar.variables and all(map(str.isidentifier, names))
            role = Role.ORDERED if is_variable and self.owner.in_function else Role.KEYED
            return role, names - grammar.repeatable
        if order is ListOrder.STATEMENTS:
            key = registration_key(node, grammar)
            return (Role.KEYED, frozenset([key])) if key else (Role.ORDERED, frozenset())
        value = frozenset([self.span.text.decode(errors="replace").strip("\"'")])
        if order is ListOrder.SEQUENCE:
            return Role.ITEM, self._record_name() or value
        # A spread (`...x` or `**x`) overrides the keys before it, so its position matters.
        return Role.ORDERED if self.text.startswith((b"...", b"**")) else Role.KEYED, value

    def _record_name(self) -> frozenset[str]:
        """Return the name that a keyless record begins with, as in `{name: "a", …}`, if it has one."""
        named = _RECORD_NAME.match(self.text)
        return frozenset([b" ".join(named.groups(b"")).decode(errors="replace")] if named else ())


class ListNode:
    def __init__(self, whole: NodeSpan) -> None:
        self.whole = whole
        self.grammar: Grammar = whole.document.grammar
        self.has_commas = whole.kind in self.grammar.comma_lists
        self.members: list[Member] = []
        children = whole.children()
        first, last = self._member_range(children)
        text = whole.document.text
        position = children[first - 1].end if first else whole.start
        self.head = text[whole.start : position]
        position = self._split(children[first:last], position)
        self.tail = text[position : whole.end]

    @cached_property
    def order(self) -> ListOrder:
        parent = self.whole.node.parent
        if not self.has_commas or parent is None:
            return self.grammar.lists[self.whole.kind]
        order = self.grammar.comma_lists[self.whole.kind]
        target = node_text(parent.child_by_field_name("left"))
        if target in _UNORDERED_VARIABLES:
            return ListOrder.SET
        if order is ListOrder.SEQUENCE:
            # Rust parses `vec![…]` and `println!(…)` as the same node kind, so the bracket decides.
            return ListOrder.POSITIONAL if self.head == b"(" else order
        # A constant's tuple of similar items is an immutable list. Other tuples are records.
        kinds = {member.span.kind for member in self.members if member.is_element}
        is_constant_list = target.isupper() and len(kinds) <= 1 and "integer" not in kinds
        callee = self.whole.document.text[parent.start_byte : self.whole.start].decode(errors="replace")
        is_list = order is ListOrder.POSITIONAL and (is_constant_list or callee in self.grammar.list_builders)
        return ListOrder.SEQUENCE if is_list else order

    @cached_property
    def in_function(self) -> bool:
        return any(node.type in self.grammar.functions for node in ancestors(self.whole.node))

    def _member_range(self, children: list[NodeSpan]) -> tuple[int, int]:
        """Return the range of indexes among the children that the members occupy."""
        last = len(children)
        ends_in_bracket = children and children[-1].kind in (")", "]", "}")
        if ends_in_bracket and self.whole.kind not in self.grammar.table_lists:
            last -= 1
            if children[0].kind in ("(", "[", "{"):
                return 1, last
        tokens = (index for index in range(last) if self._is_syntax_token(children[index]))
        first = max((i + 1 for i in tokens if i == 0 or children[i].kind not in _SEPARATORS), default=0)
        return first, last

    def _is_syntax_token(self, child: NodeSpan) -> bool:
        return not child.node.is_named and child.kind not in self.grammar.attributes

    def _split(self, children: list[NodeSpan], position: int) -> int:
        text, start = self.whole.document.text, None
        for index, child in enumerate(children):
            gap, previous = text[position : child.start], self.members[-1] if self.members else None
            if start is None and previous and child.kind in _SEPARATORS:
                if b"\n" in gap or previous.separator or previous.end_comment or previous.span.is_comment:
                    raise AmbiguousMerge("a separator does not directly follow its member")
                previous.separator = gap + child.text
            elif start is None and previous and child.is_comment and _ends_line(previous, gap, child):
                previous.end_comment += gap + child.text
            elif self._member_continues(children, index, begun=start is not None):
                start = child.start if start is None else start
                continue
            else:
                start = child.start if start is None else start
                undecorated = next(map(child.inner, select(child.node, self.grammar.decorated)), child)
                gap, prefix = text[position:start], text[start : undecorated.start]
                self.members.append(Member(self, len(self.members), gap, prefix, undecorated))
            position, start = child.end, None
        return position

    def _member_continues(self, children: list[NodeSpan], index: int, *, begun: bool) -> bool:
        """Return whether the current member continues after this child."""
        child, following = children[index], children[index + 1 : index + 2]
        if child.is_comment or not following:
            return begun and bool(following)
        # A Rust macro's arguments are unparsed tokens, so only a comma shows where an argument ends.
        joined = self.has_commas and not following[0].is_comment and following[0].text[:1] not in b",;"
        return joined or child.kind in self.grammar.attributes


def _ends_line(member: Member, gap: bytes, comment: NodeSpan) -> bool:
    after = comment.document.text[comment.end : comment.end + 80].lstrip(b" \t\r")
    return b"\n" not in gap and not member.span.is_comment and after[:1] in (b"\n", b"")
