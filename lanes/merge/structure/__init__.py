"""This package merges a file by syntax tree, for sides that changed the same lines but different things."""

from lanes.files import is_binary
from lanes.merge.structure.declarations import imports_in
from lanes.merge.structure.file_checks import check_file
from lanes.merge.structure.grammar import Import
from lanes.merge.structure.languages import grammar_for
from lanes.merge.structure.nodes import merge_node
from lanes.merge.structure.scopes import name_usage, words
from lanes.merge.structure.syntax import ParsedFile
from lanes.merge.structure.text_format import TextFormat
from lanes.merge.structure.three_way import AmbiguousMerge, Contradiction, pick_or_ours

_FILE_BYTES_MAX = 2 << 20


def merge_structure(path: str, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Return `None` unless the whole file merges safely. An empty `base` means that both added the file."""
    grammar, contents = grammar_for(path), (base, ours, theirs)
    if grammar is None or any(len(each) > _FILE_BYTES_MAX or is_binary(each) for each in contents):
        return None
    formats = [TextFormat.of(content) for content in contents]
    files = [ParsedFile(grammar, text) for text in map(TextFormat.normalize, formats, contents)]
    if any(file.root.has_error for file in files):
        return None
    base_root, our_root, their_root = (file.whole() for file in files)
    try:
        merged = merge_node(base_root if base_root.text.strip() else None, our_root, their_root)
        check_file(ParsedFile(grammar, merged), *files)
    except (AmbiguousMerge, Contradiction, RecursionError):
        return None
    return TextFormat(*map(pick_or_ours, *formats)).restore(merged)
