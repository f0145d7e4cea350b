"""This module merges one node line by line when its structure does not help. It starts no process."""

import re
from typing import NamedTuple

from lanes.merge.structure.three_way import AmbiguousMerge


class Hunk(NamedTuple):
    """A hunk replaces the base's lines from `start` to `end` with `lines`."""

    start: int
    end: int
    lines: tuple[bytes, ...]


def hunks(old: bytes, new: bytes) -> list[Hunk]:
    """Return the hunks that turn `old` into `new`, where only `\\n` separates lines."""
    from pygit2 import Patch  # Importing late saves 44 ms when no node is merged by lines.
    from pygit2.enums import DiffOption

    lines, found = new.split(b"\n"), list[Hunk]()
    options = DiffOption.FORCE_TEXT | DiffOption.INDENT_HEURISTIC
    for hunk in Patch.create_from(old + b"\n", new + b"\n", flag=options, context_lines=0).hunks:
        # Git numbers lines from 1, and gives an empty range the number of the line before it.
        start = hunk.old_start - 1 if hunk.old_lines else hunk.old_start
        first = hunk.new_start - 1 if hunk.new_lines else hunk.new_start
        found.append(Hunk(start, start + hunk.old_lines, tuple(lines[first : first + hunk.new_lines])))
    return found


def merge_hunks(base: bytes, ours: bytes, theirs: bytes, *, may_touch: bool = False) -> bytes:
    """Merge by lines. As in git, an unchanged line must separate the sides' changes, unless `may_touch`."""
    if ours in (base, theirs):
        return theirs
    if theirs == base:
        return ours
    lines, merged, previous = base.split(b"\n"), list[bytes](), None
    our_hunks, their_hunks = set(hunks(base, ours)), set(hunks(base, theirs))
    shared_keys = _line_keys(our_hunks - their_hunks) & _line_keys(their_hunks - our_hunks)
    if shared_keys.difference(map(_line_key, lines)):
        raise AmbiguousMerge("both may have declared one name")
    for hunk in sorted(our_hunks | their_hunks):
        if previous and hunk.start <= previous.end and not (may_touch and _only_touch(previous, hunk)):
            raise AmbiguousMerge("both changed the same lines")
        merged += *lines[previous.end if previous else 0 : hunk.start], *hunk.lines
        previous = hunk
    return b"\n".join(merged + lines[previous.end if previous else 0 :])


def _only_touch(first: Hunk, second: Hunk) -> bool:
    shared = {line.strip() for line in first.lines} & {line.strip() for line in second.lines}
    return first.end == second.start and first.start < second.end and not any(shared)


def _line_keys(changes: set[Hunk]) -> set[bytes]:
    return {_line_key(line) for hunk in changes for line in hunk.lines} - {b""}


def _line_key(line: bytes) -> bytes:
    """Return the start of a line, up to the end of a name that the line might declare."""
    head = re.match(rb"[^(=:{]*\w['\"]?(?= *[(=:{])", line)
    return head[0] if head else b""
