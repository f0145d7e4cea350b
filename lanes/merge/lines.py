"""Git's own three-way merge of one file."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lanes.files.tree import is_binary
from lanes.git.repository import git
from oplog import Conflict

Favour = Literal["ours", "theirs", "union"]
"""Which side's lines to take where they conflict."""

_HUNK = re.compile(
    rb"^<{7} ours\r?\n(.*?)^\|{7} base\r?\n(.*?)^={7}\r?\n(.*?)^>{7} theirs", re.MULTILINE | re.DOTALL
)
_MARKER = re.compile(rb"^(?:<{7} ours|\|{7} base|>{7} theirs)", re.MULTILINE)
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


def between_markers(ours: bytes | None, theirs: bytes | None) -> bytes:
    """Two whole versions as one conflict, where `None` means that the side has no such file."""

    def side(name: bytes, content: bytes | None) -> tuple[bytes, bytes]:
        text = content or b""
        return name + b" (no file)" * (content is None), text + b"\n" * (text[-1:] not in b"\n")

    (our_label, our_text), (their_label, their_text) = side(b"ours", ours), side(b"theirs", theirs)
    return b"<<<<<<< %b\n%b=======\n%b>>>>>>> %b\n" % (our_label, our_text, their_text, their_label)


def hunks(marked: bytes) -> list[tuple[bytes, bytes, bytes]]:
    """Each conflict in a file with markers, as ours, base and theirs."""
    return _HUNK.findall(marked)


def count_markers(content: bytes) -> int:
    """A row of `=` alone is not counted: it also underlines headings."""
    return len(_MARKER.findall(content))
