"""Git's own three-way merge of one file."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lanes.git.repository import git
from lanes.tree import is_binary
from oplog import Conflict

Favour = Literal["ours", "theirs", "union"]
"""Which side's lines to take where they conflict."""

_MARKER_BYTES = 41
"""Longer than any marker that a file about merging is likely to hold."""


@dataclass(frozen=True, slots=True)
class MergedFile:
    content: bytes
    """With conflicts, a text file holds both sides between markers, and a binary one is `ours`."""
    conflicts: tuple[Conflict, ...] = ()


def merge_lines(
    path: str, base: bytes, ours: bytes, theirs: bytes, *, favour: Favour | None = None
) -> MergedFile:
    if ours in (base, theirs):
        return MergedFile(theirs)
    if theirs == base:
        return MergedFile(ours)
    if any(map(is_binary, (base, ours, theirs))):
        return MergedFile(ours, (Conflict(path=path, reason="both changed this binary file"),))
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in (("ours", ours), ("base", base), ("theirs", theirs)):
            Path(scratch, name).write_bytes(content)
        options = ("--stdout", f"--{favour or 'diff3'}", f"--marker-size={_MARKER_BYTES}")
        merged = git(Path(scratch), "merge-file", *options, "ours", "base", "theirs", check=False)
    if b"<" * _MARKER_BYTES + b" ours" not in merged:
        return MergedFile(merged)
    for marker in b"<|=>":
        merged = merged.replace(bytes([marker]) * _MARKER_BYTES, bytes([marker]) * 7)
    return MergedFile(merged, (Conflict(path=path, reason="both changed the same lines"),))
