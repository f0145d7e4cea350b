"""Two sides that declare one name far apart merge cleanly by lines, and one declaration then hides the other."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from lanes.merge.structure.declarations import declared, imports_in
from lanes.merge.structure.languages import grammar_for
from lanes.merge.structure.syntax import Document

if TYPE_CHECKING:
    from tree_sitter import Node

_Place = tuple[str, ...]
"""A name, after those of the declarations around it."""


def doubled(path: str, ours: bytes, theirs: bytes, merged: bytes) -> list[str]:
    """The names that `merged` declares twice in one list, and that neither side did."""
    if (grammar := grammar_for(path)) is None:
        return []
    places = _repeated(Document(grammar, merged))
    for side in (ours, theirs):
        places -= _repeated(Document(grammar, side)) if places else set()
    return sorted({place[-1].strip('"') for place in places})


def _repeated(document: Document) -> set[_Place]:
    grammar, repeated = document.grammar, set[_Place]()
    pending: list[tuple[Node, _Place]] = [(document.root, ())]
    while pending:
        node, around = pending.pop()
        is_list, counts = node.type in grammar.lists or node.type in grammar.comma_lists, Counter[str]()
        for child in node.named_children:
            names = (
                tuple(declared(child, grammar)) if is_list and child.type not in grammar.repeatable else ()
            )
            # Python takes the same import twice without harm.
            if not (grammar.name == "python" and any(imports_in(child, grammar))):
                counts.update(set(names))
            pending.append((child, around + names))
        repeated.update((*around, name) for name, count in counts.items() if count > 1)
    return repeated
