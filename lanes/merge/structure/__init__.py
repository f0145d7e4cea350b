"""Merging a file by its syntax tree, where both sides changed the same lines but not the same things."""

from lanes.files.tree import is_binary
from lanes.merge.structure.doubt import Clash, Doubt, prefer
from lanes.merge.structure.envelope import Envelope
from lanes.merge.structure.languages import grammar_for
from lanes.merge.structure.nodes import merge_node
from lanes.merge.structure.soundness import check
from lanes.merge.structure.syntax import Document

__all__ = ["merge_structure"]

_FILE_BYTES_MAX = 2 << 20


def merge_structure(path: str, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """`None` unless the whole file merges beyond doubt. An empty `base` means that both added the file."""
    grammar, contents = grammar_for(path), (base, ours, theirs)
    if grammar is None or any(len(each) > _FILE_BYTES_MAX or is_binary(each) for each in contents):
        return None
    envelopes = [Envelope.of(content) for content in contents]
    was, mine, yours = (Document(grammar, text) for text in map(Envelope.open, envelopes, contents))
    if any(document.root.has_error for document in (was, mine, yours)):
        return None
    try:
        merged = merge_node(was.whole() if was.text.strip() else None, mine.whole(), yours.whole())
        check(Document(grammar, merged), was, mine, yours)
    except (Doubt, Clash, RecursionError):
        return None
    return Envelope(*map(prefer, *envelopes)).close(merged)
