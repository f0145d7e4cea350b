"""What the mentions of one name in a file refer to. A text search finds them, so no tree is walked."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from lanes.merge.structure.grammar import Grammar, Import, Selectors, select, spelling
from lanes.merge.structure.syntax import Document

if TYPE_CHECKING:
    from tree_sitter import Node

_WORD = re.compile(rb"[A-Za-z_$\x80-\xff][\w$\x80-\xff]*")
_WORD_BYTE = re.compile(rb"[\w$\x80-\xff]")
_NOT_VARIABLES = (
    "property_identifier",
    "field_identifier",
    "statement_identifier",
    "private_property_identifier",
)


def words(text: bytes) -> set[bytes]:
    return set(_WORD.findall(text))


@dataclass
class Mentions:
    defined: bool = False
    """At the top level, other than by an import."""
    imported: bool = False
    """At the top level."""
    is_member: bool = False
    """Declared in some class, or as a key."""
    bare: int = 0
    """Uses that no inner scope answers."""
    owners: list[str] = field(default_factory=list)
    """The `owner` of each `owner.name`."""
    imports: list[Import] = field(default_factory=list)
    """Those, at any depth, that mention it."""

    @property
    def bound(self) -> bool:
        return self.defined or self.imported

    @property
    def unbound(self) -> int:
        return 0 if self.bound else self.bare


def mentions(document: Document, word: bytes) -> Mentions:
    grammar, name, found = document.grammar, word.decode(errors="replace"), Mentions()
    uses, binding_scopes = list["Node"](), set[int]()
    for node in _tokens(document, word):
        statement, imports = _import_around(node, grammar)
        if statement:
            found.imports += imports
            if any(name == (each.local or "").partition(".")[0] for each in imports):
                scope = next(_scopes_around(statement, grammar), None)
                found.imported |= scope is None
                binding_scopes.update([scope.id] if scope else [])
        elif "identifier" not in node.type and not node.type.endswith("_name"):
            found.bare += _is_listed_export(node)
        elif binder := _binder(node, grammar):
            scope = _scope_of(node, binder, grammar)
            found.defined |= scope is None
            found.is_member |= scope is not None and scope.type in grammar.private_scopes
            binding_scopes.update([scope.id] if scope else [])
        elif owner := _owner(node, document):
            found.owners.append(owner)
        elif node.type in _NOT_VARIABLES or _is_selected(node, grammar.labels):
            found.is_member |= _is_selected(node, grammar.keys) and node.type in _NOT_VARIABLES
        elif not _may_be_a_macros_local(node, document):
            uses.append(node)
    found.bare += sum(binding_scopes.isdisjoint(_visible_scopes(use, grammar)) for use in uses)
    return found


def _tokens(document: Document, word: bytes) -> Iterator[Node]:
    text = document.text
    for found in re.finditer(re.escape(word) + rb"(?![\w$\x80-\xff])", text):
        start, end = found.span()
        if not (start and _WORD_BYTE.match(text, start - 1)):
            node = document.root.descendant_for_byte_range(start, end)
            if node and not node.type.endswith("comment"):
                yield node


def _ancestors(node: Node) -> Iterator[Node]:
    parent = node.parent
    while parent:
        yield parent
        parent = parent.parent


def _import_around(node: Node, grammar: Grammar) -> tuple[Node | None, list[Import]]:
    for ancestor in _ancestors(node):
        if ancestor.type in grammar.functions:
            break
        if (read := grammar.imports.get(ancestor.type)) and (imports := list(read(ancestor))):
            return ancestor, imports
    return None, []


def _is_listed_export(node: Node) -> bool:
    """Whether this is a string in Python's `__all__`, the one place where a string is a use."""
    if node.type != "string_content" or not spelling(node).isidentifier():
        return False
    statement = next((each for each in _ancestors(node) if each.type == "expression_statement"), None)
    return spelling(statement).startswith("__all__")


def _is_selected(node: Node, selectors: Selectors) -> bool:
    parent = node.parent
    # Go wraps the keys of a literal.
    if parent and parent.type == "literal_element":
        node, parent = parent, parent.parent
    return parent is not None and node in select(parent, selectors)


def _binder(node: Node, grammar: Grammar) -> Node | None:
    """The declaration of which `node` is the name, or a part of the pattern."""
    for parent in _ancestors(node):
        if node in select(parent, grammar.binds):
            return parent
        # In `Some(x)` and `Point { x }`, the type is used and only `x` is bound.
        if node not in select(parent, grammar.patterns) or node == parent.child_by_field_name("type"):
            break
        node = parent
    return None


def _scopes_around(node: Node, grammar: Grammar) -> Iterator[Node]:
    for each in _ancestors(node):
        is_top_level = each.type in grammar.file_bodies and len(list(_ancestors(each))) == 2
        if (each.type in grammar.functions or each.type in grammar.scopes) and not is_top_level:
            yield each


def _scope_of(name: Node, binder: Node, grammar: Grammar) -> Node | None:
    """A function's own name lives outside it, and its parameters inside."""
    is_own_name = name == binder.child_by_field_name("name") and not binder.type.endswith("statement")
    return next(_scopes_around(binder if is_own_name else name, grammar), None)


def _visible_scopes(use: Node, grammar: Grammar) -> Iterator[int]:
    for depth, scope in enumerate(_scopes_around(use, grammar)):
        parent = scope.parent
        if depth == 0 or scope.type not in grammar.private_scopes or (parent and parent.type == "mod_item"):
            yield scope.id


def _owner(node: Node, document: Document) -> str:
    parent = node.parent
    if parent and (fields := document.grammar.accesses.get(parent.type)):
        owner, member = map(parent.child_by_field_name, fields)
        return spelling(owner) if member == node else ""
    if parent and parent.type in ("token_tree", "scoped_type_identifier", "method_reference"):
        # These have no fields to go by.
        before = document.text[max(parent.start_byte, node.start_byte - 200) : node.start_byte]
        path = re.search(rb"((?:\w+(?:::|\.))*\w+|\))\s*(?:::|\.)$", before)
        return path[1].decode() if path else ""
    return ""


def _may_be_a_macros_local(node: Node, document: Document) -> bool:
    """Rust's macros take bare tokens, where a variable's declaration looks like any use."""
    if node.parent is None or node.parent.type != "token_tree":
        return False
    return spelling(node).islower() and not document.text.startswith((b"(", b"::", b"!"), node.end_byte)
