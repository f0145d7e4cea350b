"""Changes as patches that `git apply` takes."""

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

from lanes.files.contents import Contents
from oplog import Change, Entry

if TYPE_CHECKING:
    from pygit2 import Patch

T = TypeVar("T")

GIT_MODES = {"file": b"100644", "exec": b"100755", "link": b"120000"}
_NEEDS_QUOTING = re.compile(rb'[\x00-\x1f"\\\x7f-\xff]')
_BINARY = re.compile(rb"^GIT binary patch\n.*", re.MULTILINE | re.DOTALL)
_BODY = re.compile(rb"^(@@ |GIT binary patch)", re.MULTILINE)


def patch(changes: Iterable[Change], contents: Contents, *, binary: bool = True) -> bytes:
    """Without `binary`, it only names the binary files that differ."""
    pieces = (_patch(change.path, change.before, change.after, contents) for change in changes)
    return b"".join(piece if binary else _BINARY.sub(b"(binary)\\n", piece) for piece in pieces)


def line_counts(change: Change, contents: Contents) -> tuple[int, int]:
    """Lines added and removed."""
    _, added, removed = _compare(change.before, change.after, contents).line_stats
    return added, removed


def traced_back(marks: list[T | None], new: bytes, old: bytes) -> tuple[list[T | None], list[T | None]]:
    """Given a mark for each line of `new`: the marks of the lines of `old`, and those left on lines that `old` lacks."""
    from pygit2 import Patch
    from pygit2.enums import DiffOption

    passed, left, position = list[T | None](), list[T | None](), 0
    for hunk in Patch.create_from(old, new, flag=DiffOption.FORCE_TEXT, context_lines=0).hunks:
        # An empty side of a hunk is numbered by the line before it.
        start = hunk.new_start - bool(hunk.new_lines)
        passed += marks[position:start] + [None] * hunk.old_lines
        left += [None] * (start - position) + marks[start : start + hunk.new_lines]
        position = start + hunk.new_lines
    return passed + marks[position:], left + [None] * (len(marks) - position)


def quoted(path: str) -> bytes:
    """As git writes a path."""
    escaped, count = _NEEDS_QUOTING.subn(lambda found: b"\\%03o" % found[0][0], os.fsencode(path))
    return b'"%b"' % escaped if count else escaped


def _patch(path: str, before: Entry | None, after: Entry | None, contents: Contents) -> bytes:
    if before and after and (before.mode == "link") != (after.mode == "link"):
        return _patch(path, before, None, contents) + _patch(path, None, after, contents)
    old, new = quoted(f"a/{path}"), quoted(f"b/{path}")
    lines = [b"diff --git %b %b" % (old, new)]
    if after and not before:
        lines.append(b"new file mode " + GIT_MODES[after.mode])
    elif before and not after:
        lines.append(b"deleted file mode " + GIT_MODES[before.mode])
    elif before and after and before.mode != after.mode:
        lines += b"old mode " + GIT_MODES[before.mode], b"new mode " + GIT_MODES[after.mode]
    # libgit2 knows neither the modes nor, for a path that is not UTF-8, the name: take only its hunks.
    compared = _compare(before, after, contents).data
    body = compared[found.start() :] if (found := _BODY.search(compared)) else b""
    if body.startswith(b"@@"):
        end = b"\t" * (" " in path)
        lines += (
            b"--- " + (old + end if before else b"/dev/null"),
            b"+++ " + (new + end if after else b"/dev/null"),
        )
    elif body:
        lines.append(
            b"index %b..%b" % tuple(entry.oid.encode() if entry else b"0" * 40 for entry in (before, after))
        )
    return b"\n".join([*lines, body])


def _compare(before: Entry | None, after: Entry | None, contents: Contents) -> "Patch":
    from pygit2 import Patch
    from pygit2.enums import DiffOption

    old, new = (contents.read(entry.oid) if entry else b"" for entry in (before, after))
    return Patch.create_from(old, new, flag=DiffOption.SHOW_BINARY)
