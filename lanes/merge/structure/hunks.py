"""Merging the lines of one node, where its structure has nothing more to say. Starts no process."""

import re
from typing import NamedTuple

from lanes.merge.structure.doubt import Doubt


class Hunk(NamedTuple):
    """The base's lines from `start` to `end` give way to `lines`."""

    start: int
    end: int
    lines: tuple[bytes, ...]


def hunks(old: bytes, new: bytes) -> list[Hunk]:
    """Lines are what splitting at `\\n` gives."""
    from pygit2 import Patch
    from pygit2.enums import DiffOption

    lines, found = new.split(b"\n"), list[Hunk]()
    options = DiffOption.FORCE_TEXT | DiffOption.INDENT_HEURISTIC
    for hunk in Patch.create_from(old + b"\n", new + b"\n", flag=options, context_lines=0).hunks:
        # Lines count from 1, and an empty range names the line before it.
        start, first = hunk.old_start - bool(hunk.old_lines), hunk.new_start - bool(hunk.new_lines)
        found.append(Hunk(start, start + hunk.old_lines, tuple(lines[first : first + hunk.new_lines])))
    return found


def merge_hunks(base: bytes, ours: bytes, theirs: bytes, *, may_touch: bool = False) -> bytes:
    """Like git, this wants an unchanged line between the sides' changes, unless they `may_touch`."""
    if ours in (base, theirs):
        return theirs
    if theirs == base:
        return ours
    lines, merged, previous = base.split(b"\n"), list[bytes](), None
    mine, yours = set(hunks(base, ours)), set(hunks(base, theirs))
    if (_heads(mine - yours) & _heads(yours - mine)).difference(map(_head, lines)):
        raise Doubt("both may have declared one name")
    for hunk in sorted(mine | yours):
        if previous and hunk.start <= previous.end and not (may_touch and _only_touch(previous, hunk)):
            raise Doubt("both changed the same lines")
        merged += *lines[previous.end if previous else 0 : hunk.start], *hunk.lines
        previous = hunk
    return b"\n".join(merged + lines[previous.end if previous else 0 :])


def _only_touch(first: Hunk, second: Hunk) -> bool:
    shared = {line.strip() for line in first.lines} & {line.strip() for line in second.lines}
    return first.end == second.start and first.start < second.end and not any(shared)


def _heads(changes: set[Hunk]) -> set[bytes]:
    return {_head(line) for hunk in changes for line in hunk.lines} - {b""}


def _head(line: bytes) -> bytes:
    """The start of a line as far as a name that it might declare."""
    head = re.match(rb"[^(=:{]*\w['\"]?(?= *[(=:{])", line)
    return head[0] if head else b""
