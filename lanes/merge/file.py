"""Merging one file three ways, without a model. The language tables are loaded by the first conflict."""

from lanes.merge.lines import MergedFile, merge_lines


def merge_file(path: str, base: bytes, ours: bytes, theirs: bytes) -> MergedFile:
    """By lines as git does, and failing that by structure. What neither settles keeps git's conflicts."""
    by_lines = merge_lines(path, base, ours, theirs)
    merged = by_structure(path, base, ours, theirs) if by_lines.conflicts else None
    return by_lines if merged is None else MergedFile(merged)


def by_structure(path: str, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    from lanes.merge.structure import merge_structure

    return merge_structure(path, base, ours, theirs)


def has_structure(path: str) -> bool:
    from lanes.merge.structure.languages import grammar_for

    return grammar_for(path) is not None
