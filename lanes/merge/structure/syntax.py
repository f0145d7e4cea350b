"""This module parses files, and defines the spans of text that the merge works on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from lanes.merge.structure.grammar import Grammar, Node

if TYPE_CHECKING:
    from tree_sitter import Language

_AS_ASCII = bytes(byte if byte < 128 else ord("a") + byte % 26 for byte in range(256))
_LINE_START = re.compile(rb"(?<![^\r\n])(?:\xef\xbb\xbf)?(?:[ \t]|[-?:](?=\s))*+")
_COLUMNS_MAX = 120


@cache
def _language(grammar: Grammar) -> Language:
    from tree_sitter import Language  # Importing late, here and below, saves 1.5 ms when nothing is parsed.

    return Language(getattr(import_module(f"tree_sitter_{grammar.name}"), grammar.language_function)())


class ParsedFile:
    def __init__(self, grammar: Grammar, text: bytes) -> None:
        self.grammar = grammar
        self.text = text

    @cached_property
    def root(self) -> Node:
        from tree_sitter import Parser

        # A lone bracket parses to an error, and nothing is merged by structure in a file that has one.
        text = b"[" if self.grammar.indentation_matters and _is_indented_too_deep(self.text) else self.text
        return Parser(_language(self.grammar)).parse(_as_utf8(text)).root_node

    def whole(self) -> NodeSpan:
        return NodeSpan(self, self.root, 0, len(self.text))


def ancestors(node: Node) -> Iterator[Node]:
    while parent := node.parent:
        yield parent
        node = parent


def _is_indented_too_deep(text: bytes) -> bool:
    """The YAML scanner crashes the process at 254 open blocks. At most two blocks are open at any one column."""
    starts = set(_LINE_START.findall(text))
    columns = {len(start) for start in starts}
    columns.update(index for start in starts for index, byte in enumerate(start) if byte in b"-?:")
    return len(columns) > _COLUMNS_MAX


def _as_utf8(text: bytes) -> bytes:
    """tree-sitter needs UTF-8. In any other text, one letter replaces each non-ASCII byte, which keeps offsets."""
    try:
        text.decode()
    except UnicodeDecodeError:
        return text.translate(_AS_ASCII)
    return text


@dataclass(slots=True)
class NodeSpan:
    """A span is a node without the white space and unrelated comments that some parsers leave at its end."""

    document: ParsedFile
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
    def is_atomic(self) -> bool:
        """Return whether the text is one indivisible value, whatever nodes the parser finds inside."""
        kind = self.kind
        quoted = kind.endswith(("string", "string_literal", "scalar")) and kind != "concatenated_string"
        return quoted or self.is_comment

    @property
    def indentation(self) -> bytes:
        """Return the white space that indents a line to the column where this span starts."""
        text = self.document.text
        before = text[text.rfind(b"\n", 0, self.start) + 1 : self.start]
        return before if before.isspace() else b" " * len(before)

    def inner(self, node: Node) -> NodeSpan:
        return NodeSpan(self.document, node, node.start_byte, min(self.end, node.end_byte))

    def children(self) -> list[NodeSpan]:
        text, parts = self.document.text, list[NodeSpan]()
        for child in self._nodes_in(self.node):
            comments = _misplaced_comments(child, text)
            for node in (child, *comments):
                start = node.start_byte
                end = min(self.end, comments[0].start_byte if comments and node is child else node.end_byte)
                while end > start and text[end - 1] in b" \t\r\n":
                    end -= 1
                if end > start and node.type != "line_continuation":
                    parts.append(NodeSpan(self.document, node, start, end))
        return parts

    def _nodes_in(self, parent: Node) -> list[Node]:
        grammar = self.document.grammar
        flattened = grammar.nested_lists if parent.type in grammar.nested_lists else grammar.flattened
        if not flattened:
            return parent.children
        groups = (self._nodes_in(child) if child.type in flattened else (child,) for child in parent.children)
        return [node for group in groups for node in group]


def _misplaced_comments(node: Node, text: bytes) -> list[Node]:
    """Return the comments that end a block without brackets, but that describe the node after it."""
    last_line = text[node.start_byte : node.end_byte].rstrip().rpartition(b"\n")[2]
    if not last_line.lstrip().startswith((b"#", b"//")):
        return []
    last = node
    while not last.is_extra and (count := last.child_count):
        last = last.child(count - 1)
    comments: list[Node] = []
    comment: Node | None = last
    while comment and comment != node and comment.type == "comment":
        if comment.start_point.column > node.start_point.column:
            break
        comments.append(comment)
        comment = comment.prev_sibling
    return comments[::-1]
