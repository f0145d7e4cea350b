"""One lane: a history and a tree, and the agent that advances them."""

from lanes.merge.file import MergedFile, merge_file

__all__ = ["MergedFile", "merge_file"]
