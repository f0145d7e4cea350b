"""This module finds what each use of a name in a file refers to. It searches the text and walks no tree."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from lanes.merge.structure.grammar import Grammar, Import, Node, Selectors, kinds, node_text, select
from lanes.merge.structure.syntax import ParsedFile, ancestors

_WORD = re.compile(rb"[A-Za-z_$\x80-\xff][\w$\x80-\xff]*")
_WORD_BYTE = re.compile(rb"[\w$\x80-\xff]")
_NON_VARIABLE = kinds("property_identifier field_identifier statement_identifier private_property_identifier")


def words(text: bytes) -> set[bytes]:
    return set(_WORD.findall(text))


@dataclass
class NameUsage:
    defined: bool = False
    """The file defines the name at its top level, other than by importing it."""
    imported: bool = False
    """The file imports the name at its top level."""
    is_member: bool = False
    """The file declares the name in some class, or as a key."""
    bare_uses: int = 0
    """This many uses of the name have no `owner.` before them and are not bound in an inner scope."""
    owners: list[str] = field(default_factory=list)
    """This list holds the `owner` of each `owner.name`."""
    imports: list[Import] = field(default_factory=list)
    """These imports, in any scope, mention the name."""

    @property
    def bound(self) -> bool:
        return self.defined or self.imported

    @property
    def unbound_uses(self) -> int:
        return 0 if self.bound else self.bare_uses


def name_usage(document: ParsedFile, word: bytes) -> NameUsage:
    grammar, name, usage = document.grammar, word.decode(errors="replace"), NameUsage()
    uses, binding_scopes = list[Node](), set[int]()
    for node in _occurrences(document, word):
        statement, imports = _import_around(node, grammar)
        if statement:
            usage.imports += imports
            if any(name == (each.local or "").partition(".")[0] for each in imports):
                scope = next(_scopes_around(statement, grammar), None)
                usage.imported |= scope is None
                if scope:
                    binding_scopes.add(scope.id)
        elif "identifier" not in node.type and not node.type.endswith("_name"):
            if _is_in_dunder_all(node):
                usage.bare_uses += 1
        elif declaration := _declaration_of(node, grammar):
            scope = _scope_of(node, declaration, grammar)
            usage.defined |= scope is None
            if scope:
                usage.is_member |= scope.type in grammar.private_scopes
                binding_scopes.add(scope.id)
        elif owner := _owner(node, document):
            usage.owners.append(owner)
        elif node.type in _NON_VARIABLE or _is_selected(node, grammar.non_references):
            usage.is_member |= _is_selected(node, grammar.keys) and node.type in _NON_VARIABLE
        elif not _may_be_macro_local(node, document):
            uses.append(node)
    usage.bare_uses += sum(binding_scopes.isdisjoint(_visible_scopes(use, grammar)) for use in uses)
    return usage


def _occurrences(document: ParsedFile, word: bytes) -> Iterator[Node]:
    text = document.text
    for found in re.finditer(re.escape(word) + rb"(?![\w$\x80-\xff])", text):
        start, end = found.span()
        if not (start and _WORD_BYTE.match(text, start - 1)):
            node = document.root.descendant_for_byte_range(start, end)
            if node and not node.type.endswith("comment"):
                yield node


def _import_around(node: Node, grammar: Grammar) -> tuple[Node | None, list[Import]]:
    for ancestor in ancestors(node):
        if ancestor.type in grammar.functions:
            break
        if (read := grammar.imports.get(ancestor.type)) and (imports := list(read(ancestor))):
            return ancestor, imports
    return None, []


def _is_in_dunder_all(node: Node) -> bool:
    """Return whether the node is a string in Python's `__all__`, the only place where a string is a use."""
    if node.type != "string_content" or not node_text(node).isidentifier():
        return False
    statement = next((each for each in ancestors(node) if each.type == "expression_statement"), None)
    return node_text(statement).startswith("__all__")


def _is_selected(node: Node, selectors: Selectors) -> bool:
    parent = node.parent
    # Go's parser wraps each key of a literal in an extra node.
    if parent and parent.type == "literal_element":
        node, parent = parent, parent.parent
    return parent is not None and node in select(parent, selectors)


def _declaration_of(node: Node, grammar: Grammar) -> Node | None:
    """Return the declaration that binds `node`, either as its name or as a part of its pattern."""
    for parent in ancestors(node):
        if node in select(parent, grammar.binds):
            return parent
        # In `Some(x)` and `Point { x }`, the type is used and only `x` is bound.
        if node not in select(parent, grammar.patterns) or node == parent.child_by_field_name("type"):
            break
        node = parent
    return None


def _scopes_around(node: Node, grammar: Grammar) -> Iterator[Node]:
    for each in ancestors(node):
        is_top_level = each.type in grammar.top_level_bodies and len(list(ancestors(each))) == 2
        if (each.type in grammar.functions or each.type in grammar.scopes) and not is_top_level:
            yield each


def _scope_of(name: Node, declaration: Node, grammar: Grammar) -> Node | None:
    """Return the scope that binds the name. A function's name is bound outside it, its parameters inside."""
    is_statement = declaration.type.endswith("statement")
    is_own_name = name == declaration.child_by_field_name("name") and not is_statement
    return next(_scopes_around(declaration if is_own_name else name, grammar), None)


def _visible_scopes(use: Node, grammar: Grammar) -> Iterator[int]:
    for depth, scope in enumerate(_scopes_around(use, grammar)):
        parent = scope.parent
        if depth == 0 or scope.type not in grammar.private_scopes or (parent and parent.type == "mod_item"):
            yield scope.id


def _owner(node: Node, document: ParsedFile) -> str:
    parent = node.parent
    if parent and (fields := document.grammar.member_accesses.get(parent.type)):
        owner, member = map(parent.child_by_field_name, fields)
        return node_text(owner) if member == node else ""
    if parent and parent.type in ("token_tree", "scoped_type_identifier", "method_reference"):
        # These nodes have no field for the owner, so it is read from the text before the name.
        before = document.text[max(parent.start_byte, node.start_byte - 200) : node.start_byte]
        path = re.search(rb"((?:\w+(?:::|\.))*\w+|\))\s*(?:::|\.)$", before)
        return path[1].decode() if path else ""
    return ""


def _may_be_macro_local(node: Node, document: ParsedFile) -> bool:
    """Return whether the name may be local to a Rust macro call, where a declaration looks like any use."""
    if node.parent is None or node.parent.type != "token_tree":
        return False
    return node_text(node).islower() and not document.text.startswith((b"(", b"::", b"!"), node.end_byte)
