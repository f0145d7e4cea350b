"""Merging one file three ways, without a model."""

from lanes.merge.lines import MergedFile, merge_lines


def merge_file(path: str, base: bytes, ours: bytes, theirs: bytes) -> MergedFile:
    return merge_lines(path, base, ours, theirs)
