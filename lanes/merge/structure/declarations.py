"""This module finds what a list member declares, which decides whether another may be added beside it."""

import re
from collections.abc import Iterator

from lanes.merge.structure.grammar import Grammar, Import, Node, node_text, select

_REGISTER_VERB = re.compile(
    r"(?i:register\w*|\w+_register)|(?:add|Add|include|define|Handle)(?:[A-Z_]\w*)?"
    r"|append|extend|push|insert|put|subscribe|provide"
)
_REGISTER_BY_NAME_VERB = re.compile(
    r"(?i)set|setdefault|on|route|get|post|patch|delete|command|describe|it|test|run"
)
"""A call to one of these is a registration only if it has a string first and more arguments after it."""


def imports_in(node: Node, grammar: Grammar) -> Iterator[Import]:
    if read := grammar.imports.get(node.type):
        yield from read(node)
    elif node.type in grammar.wrappers:
        for child in node.named_children:
            yield from imports_in(child, grammar)


def declared_names(node: Node, grammar: Grammar) -> Iterator[str]:
    """Yield the names, keys and signatures that the node declares, and that no sibling may declare again."""
    if imports := list(imports_in(node, grammar)):
        yield from (found.local or f"import {found.module}" for found in imports)
    elif node.type in grammar.wrappers:
        if any(child.type == "default" for child in node.children):
            yield "default"
        # Exporting a name does not declare it again, so exports get a prefix of their own.
        prefix = "export " if node.type == "export_clause" else ""
        for child in node.named_children:
            yield from (prefix + name for name in declared_names(child, grammar))
    else:
        signature = "".join(map(_signature, select(node, grammar.overloads)))
        for target in select(node, grammar.keys) or bound_names(node, grammar):
            yield node_text(target).replace("'", '"') + signature


def bound_names(node: Node, grammar: Grammar) -> list[Node]:
    targets, pending = list[Node](), select(node, grammar.binds)
    while pending:
        target = pending.pop()
        if target.type in grammar.patterns:
            pending += select(target, grammar.patterns)
        else:
            targets.append(target)
    return targets


def _signature(node: Node) -> str:
    """Return a signature made of the parameters' types, since their names do not distinguish overloads."""
    types = (child.child_by_field_name("type") or child for child in node.named_children or [node])
    return f"({', '.join(node_text(each).lstrip('*') for each in types)})"


def registration_key(statement: Node, grammar: Grammar) -> str | None:
    """For a statement such as `register("key", …)`, return the function and the key that it registers."""
    call = statement
    if statement.type == "expression_statement":
        call = statement.named_children[0]
    if call.type == "augmented_assignment" and node_text(call.named_children[0]) == "__all__":
        return node_text(call)
    if call.type not in grammar.calls:
        return None
    *path, arguments = (child for child in call.named_children if not child.is_extra)
    if not path or not arguments.named_children:
        return None
    callee, first = ".".join(map(node_text, path)), arguments.named_children[0]
    verb = re.split(r"\W", callee)[-1]
    named = "string" in first.type and arguments.named_child_count > 1
    if _REGISTER_VERB.fullmatch(verb) or (named and _REGISTER_BY_NAME_VERB.fullmatch(verb)):
        return f"{callee}({node_text(first)})"
    return None
