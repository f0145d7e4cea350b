"""One lane: a history and a tree, and the agent that advances them."""

from lanes.merge.file import merge_file
from lanes.merge.lines import MergedFile

__all__ = ["MergedFile", "merge_file"]
