"""This module replays a lane's edits on a newer file. An unclear case is left for the next rung."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

from pydantic import ValidationError

from lanes.files import Contents, Refusal
from lanes.files.text import TextView, plain
from lanes.merge.lines import hunks
from lanes.tools.files import EditArguments
from oplog import Op, ToolCall, ops, spliced

LineEdit = tuple[str, str]
"""An edit is a pair: some whole lines, and the text that replaced them."""

_KEY = re.compile(rb"[^=:({]*")


def logged_edits(
    log: Iterable[Op], path: str, base: bytes, theirs: bytes, contents: Contents
) -> list[LineEdit] | None:
    """Return the `edit` calls that turned `base` into `theirs`, or `None` if anything else changed it too."""
    calls: list[ToolCall] = []
    edits, content = list[LineEdit](), base
    for op in log:
        if isinstance(op, ops.Forked):
            edits, content = [], base
        elif isinstance(op, ops.Replied):
            calls = [*reversed(op.reply.calls)]
        elif isinstance(op, ops.Decided) and op.arguments:
            calls[-1] = calls[-1].model_copy(update={"arguments": op.arguments})
        elif isinstance(op, ops.Performed):
            call, change = calls.pop(), next((change for change in op.changes if change.path == path), None)
            if change and change.before and change.after and op.tool == "edit" and change.splices is not None:
                if contents.read(change.before.oid) != content:
                    content = b"\0"  # Something other than `edit` changed the file, so nothing may match.
                    continue
                with suppress(ValidationError):  # An extension may have replaced the tool.
                    arguments = EditArguments.model_validate_json(call.arguments)
                    edits += _as_whole_lines(TextView(content).text, arguments)
                content = contents.read(change.after.oid)
    return edits if content == theirs and replay(edits, base) == theirs else None


def replay(edits: Iterable[LineEdit], ours: bytes) -> bytes | None:
    """Edit only lines that ours left intact: two changes in a line can make a value that nobody wrote."""
    for old, new in edits:
        view = TextView(ours)
        starts = [found.start() for found in re.finditer(f"^(?={re.escape(old)}$)", view.text, re.MULTILINE)]
        if len(starts) != 1:
            return None
        try:
            ours = spliced(ours, view.replace(starts[0], starts[0] + len(old), new))
        except Refusal:
            return None
    return ours


def both_sides_insert(marked: bytes) -> bool:
    """Return whether both sides insert lines at the same place, given a file with conflict markers."""
    return any(not base for _, base, _ in hunks(marked))


def both_sides_add_same_key(marked: bytes) -> bool:
    """Return whether both sides add lines that begin alike, as two definitions of one name would."""
    found = hunks(marked)
    ours, base, theirs = (b"".join(hunk[side] for hunk in found) for side in range(3))
    return not added_keys(base, ours).isdisjoint(added_keys(base, theirs))


def added_keys(base: bytes, side: bytes) -> set[bytes]:
    """Return the key of each line that a side adds: the text before its first `=`, `:`, `(` or `{`."""
    keys = (_KEY.findall(line)[0].strip() for line in Counter(side.splitlines()) - Counter(base.splitlines()))
    return {key for key in keys if re.search(rb"\w", key)}


def _as_whole_lines(text: str, arguments: EditArguments) -> Iterator[LineEdit]:
    for replacement in arguments.edits:
        old, new = plain(replacement.old), plain(replacement.new)
        start = max(text.find(old), 0)
        end = start + len(old)
        line_start = text.rfind("\n", 0, start) + 1
        if old.endswith("\n") and new.endswith("\n"):
            yield text[line_start : end - 1], text[line_start:start] + new[:-1]
        else:
            line_end = found if (found := text.find("\n", end)) >= 0 else len(text)
            yield text[line_start:line_end], text[line_start:start] + new + text[end:line_end]
