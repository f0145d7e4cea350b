"""This module runs git's own three-way merge on one file."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lanes.files import is_binary
from lanes.git.repository import git
from oplog import Conflict

Favour = Literal["ours", "theirs", "union"]
"""This option says which side's lines to keep where the sides conflict."""

_HUNK = re.compile(
    rb"^<{7} ours\r?\n(.*?)^\|{7} base\r?\n(.*?)^={7}\r?\n(.*?)^>{7} theirs", re.MULTILINE | re.DOTALL
)
_MARKER = re.compile(rb"^(?:<{7} ours|\|{7} base|>{7} theirs)", re.MULTILINE)
_MARKER_BYTES = 41
"""Git is asked for markers longer than any that a file about merging is likely to contain."""


@dataclass(frozen=True, slots=True)
class MergedFile:
    content: bytes
    """After a conflict, a text file holds both sides between markers, and a binary file is `ours`."""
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
    with tempfile.TemporaryDirectory() as directory:
        for name, content in (("ours", ours), ("base", base), ("theirs", theirs)):
            Path(directory, name).write_bytes(content)
        options = ("--stdout", f"--{favour or 'diff3'}", f"--marker-size={_MARKER_BYTES}")
        merged = git(Path(directory), "merge-file", *options, "ours", "base", "theirs", check=False)
    if b"<" * _MARKER_BYTES + b" ours" not in merged:
        return MergedFile(merged)
    for marker in b"<|=>":
        merged = merged.replace(bytes([marker]) * _MARKER_BYTES, bytes([marker]) * 7)
    return MergedFile(merged, (Conflict(path=path, reason="both changed the same lines"),))


def between_markers(ours: bytes | None, theirs: bytes | None) -> bytes:
    """Return two whole versions as one marked conflict. `None` means that the side has no such file."""

    def side(name: bytes, content: bytes | None) -> tuple[bytes, bytes]:
        if content is None:
            return name + b" (no file)", b""
        return name, content + b"\n" if content and not content.endswith(b"\n") else content

    (our_label, our_text), (their_label, their_text) = side(b"ours", ours), side(b"theirs", theirs)
    return b"<<<<<<< %b\n%b=======\n%b>>>>>>> %b\n" % (our_label, our_text, their_text, their_label)


def hunks(marked: bytes) -> list[tuple[bytes, bytes, bytes]]:
    """Return each conflict in a file with markers as a tuple of ours, base and theirs."""
    return _HUNK.findall(marked)


def count_markers(content: bytes) -> int:
    """Count the conflict markers, except rows of `=`, which also underline headings."""
    return len(_MARKER.findall(content))
