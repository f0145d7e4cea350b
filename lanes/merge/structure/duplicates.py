"""This module finds a name that both sides declared far apart: git merges that, and one hides the other."""

from collections import Counter

from lanes.merge.structure.declarations import declared_names, imports_in
from lanes.merge.structure.grammar import Node
from lanes.merge.structure.languages import grammar_for
from lanes.merge.structure.syntax import ParsedFile

_QualifiedName = tuple[str, ...]
"""A qualified name lists the enclosing declarations' names, then the name itself."""


def duplicate_declarations(path: str, ours: bytes, theirs: bytes, merged: bytes) -> list[str]:
    """Return the names that `merged` declares twice in one list, although neither side did."""
    if (grammar := grammar_for(path)) is None:
        return []
    duplicates = _repeated(ParsedFile(grammar, merged))
    for side in (ours, theirs):
        if duplicates:
            duplicates -= _repeated(ParsedFile(grammar, side))
    return sorted({name[-1].strip('"') for name in duplicates})


def _repeated(document: ParsedFile) -> set[_QualifiedName]:
    grammar, repeated = document.grammar, set[_QualifiedName]()
    pending: list[tuple[Node, _QualifiedName]] = [(document.root, ())]
    while pending:
        node, enclosing = pending.pop()
        is_list, counts = node.type in grammar.lists or node.type in grammar.comma_lists, Counter[str]()
        for child in node.named_children:
            must_be_unique = is_list and child.type not in grammar.repeatable
            names = tuple(declared_names(child, grammar)) if must_be_unique else ()
            # In Python, a repeated import is harmless.
            if not (grammar.name == "python" and any(imports_in(child, grammar))):
                counts.update(set(names))
            pending.append((child, enclosing + names))
        repeated.update((*enclosing, name) for name, count in counts.items() if count > 1)
    return repeated
