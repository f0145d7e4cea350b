"""This module formats changes as patches that `git apply` accepts."""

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
    """Return the patch for `changes`. Without `binary`, changed binary files are named but their data is left out."""
    pieces = (_file_patch(change.path, change.before, change.after, contents) for change in changes)
    return b"".join(piece if binary else _BINARY.sub(b"(binary)\\n", piece) for piece in pieces)


def line_counts(change: Change, contents: Contents) -> tuple[int, int]:
    """Return the number of lines added and the number removed."""
    _, added, removed = _compare(change.before, change.after, contents).line_stats
    return added, removed


def traced_back(marks: list[T | None], new: bytes, old: bytes) -> tuple[list[T | None], list[T | None]]:
    """Carry a mark for each line of `new` back to `old`.

    Return one list with the marks for the lines of `old`, and one for `new` that marks only the lines that `old` lacks.
    """
    old_marks, new_marks, position = list[T | None](), list[T | None](), 0
    for hunk in _diff(old, new, "FORCE_TEXT", context_lines=0).hunks:
        # Line numbers start at 1, but an empty side of a hunk has the number of the line before it.
        start = hunk.new_start - 1 if hunk.new_lines else hunk.new_start
        old_marks += marks[position:start] + [None] * hunk.old_lines
        new_marks += [None] * (start - position) + marks[start : start + hunk.new_lines]
        position = start + hunk.new_lines
    return old_marks + marks[position:], new_marks + [None] * (len(marks) - position)


def quoted(path: str) -> bytes:
    """Quote the path as git does in a patch."""
    escaped, count = _NEEDS_QUOTING.subn(lambda found: b"\\%03o" % found[0][0], os.fsencode(path))
    return b'"%b"' % escaped if count else escaped


def _file_patch(path: str, before: Entry | None, after: Entry | None, contents: Contents) -> bytes:
    if before and after and (before.mode == "link") != (after.mode == "link"):
        return _file_patch(path, before, None, contents) + _file_patch(path, None, after, contents)
    old, new = quoted(f"a/{path}"), quoted(f"b/{path}")
    lines = [b"diff --git %b %b" % (old, new)]
    if after and not before:
        lines.append(b"new file mode " + GIT_MODES[after.mode])
    elif before and not after:
        lines.append(b"deleted file mode " + GIT_MODES[before.mode])
    elif before and after and before.mode != after.mode:
        lines += b"old mode " + GIT_MODES[before.mode], b"new mode " + GIT_MODES[after.mode]
    # Only libgit2's hunks are used: it is not given the modes, and cannot take a path that is not UTF-8.
    compared = _compare(before, after, contents).data
    body = compared[found.start() :] if (found := _BODY.search(compared)) else b""
    if body.startswith(b"@@"):
        end = b"\t" if " " in path else b""
        lines.append(b"--- " + (old + end if before else b"/dev/null"))
        lines.append(b"+++ " + (new + end if after else b"/dev/null"))
    elif body:
        oids = tuple(entry.oid.encode() if entry else b"0" * 40 for entry in (before, after))
        lines.append(b"index %b..%b" % oids)
    return b"\n".join([*lines, body])


def _compare(before: Entry | None, after: Entry | None, contents: Contents) -> "Patch":
    old, new = (contents.read(entry.oid) if entry else b"" for entry in (before, after))
    return _diff(old, new, "SHOW_BINARY")


def _diff(old: bytes, new: bytes, option: str, context_lines: int = 3) -> "Patch":
    import pygit2  # Importing here saves about 40 ms when no diff is needed.

    flag = pygit2.enums.DiffOption[option]
    return pygit2.Patch.create_from(old, new, flag=flag, context_lines=context_lines)
