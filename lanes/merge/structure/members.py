"""A list node taken apart: its brackets, and its members with what belongs to each."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from lanes.merge.structure.declarations import declared, imports_in, registration
from lanes.merge.structure.doubt import Doubt
from lanes.merge.structure.grammar import Grammar, Order, select, spelling
from lanes.merge.structure.syntax import Part

_SEPARATORS = (",", ";")
_NAME_SETS = ("__all__", "__slots__")
_NAMES_ITSELF = re.compile(
    rb"""(\[\[.*\]\])? [-{\s]* ["']? (?i:name|id) ["']? \s*[:=]\s* ["']? ([^\n,}"']+)  # {name: "a", ...}
    | [(\[{] \s* ["'] ([^\n"']+) ["'] \s*, [^,]* ,? \s* \Z                           # ("a", value)""",
    re.VERBOSE,
)


class Role(Enum):
    COMMENT = auto()
    IMPORT = auto()
    ENTRY = auto()
    """A definition, a key, a registration or the member of a set: its place means nothing."""
    ITEM = auto()
    """Of a sequence."""
    STEP = auto()
    """Anything whose place has a meaning."""


@dataclass(eq=False)
class Member:
    owner: Members = field(repr=False)
    index: int
    gap: bytes
    """The blank space before it."""
    prefix: bytes
    """Its decorators or attributes."""
    part: Part
    separator: bytes = b""
    remark: bytes = b""
    """The comment that ends its line."""

    def __post_init__(self) -> None:
        self.text = self.prefix + self.part.text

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
    def is_listed(self) -> bool:
        """A comment is not, and nor is what follows the `;` in a Java enum."""
        return not self.part.is_comment and not self.text.startswith(b";")

    @property
    def introduces(self) -> Member | None:
        """For a comment, the member right below it."""
        below = self.next if self.part.is_comment else None
        return below if below and below.gap.count(b"\n") < 2 else None

    @property
    def number(self) -> int | None:
        """The whole number that it assigns, if any."""
        assigned = re.search(rb"[=:] *(\d{1,18});?\Z", self.text)
        return int(assigned[1]) if assigned else None

    @property
    def role(self) -> Role:
        return self._declaration[0]

    @property
    def names(self) -> frozenset[str]:
        """What no other member may have."""
        return self._declaration[1]

    @cached_property
    def _declaration(self) -> tuple[Role, frozenset[str]]:
        node, grammar, order = self.part.node, self.owner.grammar, self.owner.order
        if self.part.is_comment:
            return Role.COMMENT, frozenset()
        if order is Order.POSITIONS and node.type not in grammar.keys:
            return Role.STEP, frozenset()
        if node.type in grammar.repeatable:
            return Role.ENTRY, self._own_name()
        if names := frozenset(declared(node, grammar)):
            if any(imports_in(node, grammar)):
                return Role.IMPORT, names
            is_variable = node.type in grammar.variables and all(map(str.isidentifier, names))
            return (
                Role.STEP if is_variable and self.owner.in_function else Role.ENTRY,
                names - grammar.repeatable,
            )
        if order is Order.STEPS:
            key = registration(node, grammar)
            return (Role.ENTRY, frozenset([key])) if key else (Role.STEP, frozenset())
        value = frozenset([self.part.text.decode(errors="replace").strip("\"'")])
        if order is Order.SEQUENCE:
            return Role.ITEM, self._own_name() or value
        # What is spread into a map overrides the keys before it.
        return Role.STEP if self.text.startswith((b"...", b"**")) else Role.ENTRY, value

    def _own_name(self) -> frozenset[str]:
        """A record in a list has no key, but may begin by naming itself."""
        named = _NAMES_ITSELF.match(self.text)
        return frozenset([b" ".join(named.groups(b"")).decode(errors="replace")] if named else ())


class Members:
    def __init__(self, whole: Part) -> None:
        self.whole = whole
        self.grammar: Grammar = whole.document.grammar
        self.has_commas = whole.kind in self.grammar.comma_lists
        self.members: list[Member] = []
        children = whole.children()
        first, last = self._extent(children)
        text = whole.document.text
        position = children[first - 1].end if first else whole.start
        self.head = text[whole.start : position]
        position = self._split(children[first:last], position)
        self.tail = text[position : whole.end]

    @cached_property
    def order(self) -> Order:
        parent = self.whole.node.parent
        if not self.has_commas or parent is None:
            return self.grammar.lists[self.whole.kind]
        order, target = (
            self.grammar.comma_lists[self.whole.kind],
            spelling(parent.child_by_field_name("left")),
        )
        if target in _NAME_SETS:
            return Order.SET
        if order is Order.SEQUENCE:
            # Rust has one kind for `vec![…]` and `println!(…)`.
            return Order.POSITIONS if self.head == b"(" else order
        # A constant tuple of like things is a list that cannot change. Other tuples are records.
        kinds = {member.part.kind for member in self.members if member.is_listed}
        is_constant_list = target.isupper() and len(kinds) <= 1 and "integer" not in kinds
        callee = self.whole.document.text[parent.start_byte : self.whole.start].decode(errors="replace")
        is_list = order is Order.POSITIONS and (is_constant_list or callee in self.grammar.collectors)
        return Order.SEQUENCE if is_list else order

    @cached_property
    def in_function(self) -> bool:
        node = self.whole.node.parent
        while node and node.type not in self.grammar.functions:
            node = node.parent
        return node is not None

    def _extent(self, children: list[Part]) -> tuple[int, int]:
        """Where the members begin and end among the children."""
        last = len(children)
        if children and children[-1].kind in (")", "]", "}") and self.whole.kind not in self.grammar.headed:
            last -= 1
            if children[0].kind in ("(", "[", "{"):
                return 1, last
        tokens = (index for index in range(last) if self._is_bare_token(children[index]))
        first = max((i + 1 for i in tokens if i == 0 or children[i].kind not in _SEPARATORS), default=0)
        return first, last

    def _is_bare_token(self, child: Part) -> bool:
        return not child.node.is_named and child.kind not in self.grammar.attributes

    def _split(self, children: list[Part], position: int) -> int:
        text, start = self.whole.document.text, None
        for index, child in enumerate(children):
            gap, previous = text[position : child.start], self.members[-1] if self.members else None
            if start is None and previous and child.kind in _SEPARATORS:
                if b"\n" in gap or previous.separator or previous.remark or previous.part.is_comment:
                    raise Doubt("a separator stands apart")
                previous.separator = gap + child.text
            elif start is None and previous and child.is_comment and _ends_line(previous, gap, child):
                previous.remark += gap + child.text
            elif self._leads_on(children, index, begun=start is not None):
                start = child.start if start is None else start
                continue
            else:
                start = child.start if start is None else start
                core = next(map(child.inner, select(child.node, self.grammar.decorated)), child)
                gap, prefix = text[position:start], text[start : core.start]
                self.members.append(Member(self, len(self.members), gap, prefix, core))
            position, start = child.end, None
        return position

    def _leads_on(self, children: list[Part], index: int, *, begun: bool) -> bool:
        """Whether the member goes on after this child."""
        child, following = children[index], children[index + 1 : index + 2]
        if child.is_comment or not following:
            return begun and bool(following)
        # The arguments of a macro are bare tokens: only the commas say where one ends.
        joined = self.has_commas and not following[0].is_comment and following[0].text[:1] not in b",;"
        return joined or child.kind in self.grammar.attributes


def _ends_line(member: Member, gap: bytes, comment: Part) -> bool:
    after = comment.document.text[comment.end : comment.end + 80].lstrip(b" \t\r")
    return b"\n" not in gap and not member.part.is_comment and after[:1] in (b"\n", b"")
