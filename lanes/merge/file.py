"""This module merges one file three ways, without a model."""

from lanes.merge.lines import MergedFile, merge_lines


def merge_file(path: str, base: bytes, ours: bytes, theirs: bytes) -> MergedFile:
    """Merge by lines as git does, then by structure. If both fail, the result keeps git's conflicts."""
    by_lines = merge_lines(path, base, ours, theirs)
    merged = merge_by_structure(path, base, ours, theirs) if by_lines.conflicts else None
    return by_lines if merged is None else MergedFile(merged)


def merge_by_structure(path: str, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    from lanes.merge.structure import merge_structure  # Importing late saves 45 ms at start-up.

    return merge_structure(path, base, ours, theirs)


def has_grammar(path: str) -> bool:
    from lanes.merge.structure.languages import grammar_for  # Importing late saves 40 ms at start-up.

    return grammar_for(path) is not None
