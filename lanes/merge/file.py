"""Merging one file three ways, without a model."""

from lanes.merge.lines import MergedFile, merge_lines
from lanes.merge.structure import merge_structure


def merge_file(path: str, base: bytes, ours: bytes, theirs: bytes) -> MergedFile:
    """By lines as git does, and failing that by structure. What neither settles keeps git's conflicts."""
    by_lines = merge_lines(path, base, ours, theirs)
    by_structure = merge_structure(path, base, ours, theirs) if by_lines.conflicts else None
    return by_lines if by_structure is None else MergedFile(by_structure)
