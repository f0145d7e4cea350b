"""Parsed files, and the stretches of them that the merge works on."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from lanes.merge.structure.grammar import Grammar

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_AS_ASCII = bytes(byte if byte < 128 else ord("a") + byte % 26 for byte in range(256))


@cache
def _language(grammar: Grammar) -> Language:
    from tree_sitter import Language

    return Language(getattr(import_module(f"tree_sitter_{grammar.name}"), grammar.entry)())


class Document:
    def __init__(self, grammar: Grammar, text: bytes) -> None:
        self.grammar = grammar
        self.text = text

    @cached_property
    def root(self) -> Node:
        from tree_sitter import Parser

        return Parser(_language(self.grammar)).parse(_legible(self.text)).root_node

    def whole(self) -> Part:
        return Part(self, self.root, 0, len(self.text))


def _legible(text: bytes) -> bytes:
    """tree-sitter reads UTF-8. For other encodings, letters stand in so that offsets stay true."""
    try:
        text.decode()
    except UnicodeDecodeError:
        return text.translate(_AS_ASCII)
    return text


@dataclass(slots=True)
class Part:
    """A node, less the blank space and the unrelated comments that some grammars leave at its end."""

    document: Document
    node: Node
    start: int
    end: int
    kind: str = field(init=False)
    is_comment: bool = field(init=False)

    def __post_init__(self) -> None:
        self.kind = self.node.type
        self.is_comment = self.kind.endswith("comment")

    @property
    def text(self) -> bytes:
        return self.document.text[self.start : self.end]

    @property
    def is_atom(self) -> bool:
        """Whether its text is one value, whatever nodes the grammar finds inside."""
        kind = self.kind
        quoted = kind.endswith(("string", "string_literal", "scalar")) and kind != "concatenated_string"
        return quoted or self.is_comment

    @property
    def margin(self) -> bytes:
        """The blank space that leads up to its column."""
        text = self.document.text
        before = text[text.rfind(b"\n", 0, self.start) + 1 : self.start]
        return before if before.isspace() else b" " * len(before)

    def inner(self, node: Node) -> Part:
        return Part(self.document, node, node.start_byte, min(self.end, node.end_byte))

    def children(self) -> list[Part]:
        text, parts = self.document.text, list[Part]()
        for child in self._nodes_in(self.node):
            strays = _stray_comments(child, text)
            for node in (child, *strays):
                start = node.start_byte
                end = min(self.end, strays[0].start_byte if strays and node is child else node.end_byte)
                while end > start and text[end - 1] in b" \t\r\n":
                    end -= 1
                if end > start and node.type != "line_continuation":
                    parts.append(Part(self.document, node, start, end))
        return parts

    def _nodes_in(self, parent: Node) -> list[Node]:
        grammar = self.document.grammar
        transparent = grammar.chains if parent.type in grammar.chains else grammar.transparent
        if not transparent:
            return parent.children
        return [
            node
            for child in parent.children
            for node in (self._nodes_in(child) if child.type in transparent else (child,))
        ]


def _stray_comments(node: Node, text: bytes) -> list[Node]:
    """A block with no closing bracket swallows the comment that introduces its successor."""
    last_line = text[node.start_byte : node.end_byte].rstrip().rpartition(b"\n")[2]
    if not last_line.lstrip().startswith((b"#", b"//")):
        return []
    last = node
    while not last.is_extra and (count := last.child_count):
        last = last.child(count - 1)
    strays: list[Node] = []
    comment: Node | None = last
    while comment and comment != node and comment.type == "comment":
        if comment.start_point.column > node.start_point.column:
            break
        strays.append(comment)
        comment = comment.prev_sibling
    return strays[::-1]
