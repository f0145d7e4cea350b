"""What a member of a list declares, which decides whether another may be put beside it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from lanes.merge.structure.grammar import Grammar, Import, select, spelling

if TYPE_CHECKING:
    from tree_sitter import Node

_REGISTERS = re.compile(
    r"(?i:register\w*|\w+_register)|(?:add|Add|include|define|Handle)(?:[A-Z_]\w*)?"
    r"|append|extend|push|insert|put|subscribe|provide"
)
_REGISTERS_BY_NAME = re.compile(
    r"(?i)set|setdefault|on|route|get|post|patch|delete|command|describe|it|test|run"
)
"""Verbs that register only where a string comes first and something follows it."""


def imports_in(node: Node, grammar: Grammar) -> Iterator[Import]:
    if read := grammar.imports.get(node.type):
        yield from read(node)
    elif node.type in grammar.wrappers:
        for child in node.named_children:
            yield from imports_in(child, grammar)


def declared(node: Node, grammar: Grammar) -> Iterator[str]:
    """The names, keys and signatures that no sibling may declare again."""
    if imports := list(imports_in(node, grammar)):
        yield from (found.local or f"import {found.module}" for found in imports)
    elif node.type in grammar.wrappers:
        if any(child.type == "default" for child in node.children):
            yield "default"
        # To export a name is not to declare it again.
        space = "export " if node.type == "export_clause" else ""
        for child in node.named_children:
            yield from (space + name for name in declared(child, grammar))
    else:
        signature = "".join(map(_signature, select(node, grammar.overloads)))
        for target in select(node, grammar.keys) or bound_by(node, grammar):
            yield spelling(target).replace("'", '"') + signature


def bound_by(node: Node, grammar: Grammar) -> list[Node]:
    targets, pending = list["Node"](), select(node, grammar.binds)
    while pending:
        target = pending.pop()
        if target.type in grammar.patterns:
            pending += select(target, grammar.patterns)
        else:
            targets.append(target)
    return targets


def _signature(node: Node) -> str:
    """Parameters count by their types alone."""
    types = (child.child_by_field_name("type") or child for child in node.named_children or [node])
    return f"({', '.join(spelling(each).lstrip('*') for each in types)})"


def registration(statement: Node, grammar: Grammar) -> str | None:
    """For a statement such as `register("key", …)`, what it registers, and where."""
    call = statement
    if statement.type == "expression_statement":
        call = statement.named_children[0]
    if call.type == "augmented_assignment" and spelling(call.named_children[0]) == "__all__":
        return spelling(call)
    if call.type not in grammar.calls:
        return None
    *path, arguments = (child for child in call.named_children if not child.is_extra)
    if not path or not arguments.named_children:
        return None
    callee, first = ".".join(map(spelling, path)), arguments.named_children[0]
    verb = re.split(r"\W", callee)[-1]
    named = "string" in first.type and arguments.named_child_count > 1
    if _REGISTERS.fullmatch(verb) or (named and _REGISTERS_BY_NAME.fullmatch(verb)):
        return f"{callee}({spelling(first)})"
    return None
