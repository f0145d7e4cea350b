"""Making a lane's edits again on a newer version of a file. Strictly: a doubt is left for the next rung."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

from pydantic import ValidationError

from lanes.files.contents import Contents
from lanes.files.refusal import Refusal
from lanes.files.text import TextView, plain
from lanes.merge.lines import hunks
from lanes.tools.files import EditArguments
from oplog import Op, ToolCall, ops, spliced

Rewrite = tuple[str, str]
"""Whole lines, and what they became."""

_KEY = re.compile(rb"[^=:({]*")


def logged_edits(
    log: Iterable[Op], path: str, base: bytes, theirs: bytes, contents: Contents
) -> list[Rewrite] | None:
    """How `edit` calls took the file from `base` to `theirs`, or `None` if something else had a hand in it."""
    calls: list[ToolCall] = []
    rewrites, content = list[Rewrite](), base
    for op in log:
        if isinstance(op, ops.Forked):
            rewrites, content = [], base
        elif isinstance(op, ops.Replied):
            calls = [*reversed(op.reply.calls)]
        elif isinstance(op, ops.Decided) and op.arguments:
            calls[-1] = calls[-1].model_copy(update={"arguments": op.arguments})
        elif isinstance(op, ops.Performed):
            call, change = calls.pop(), next((change for change in op.changes if change.path == path), None)
            if change and change.before and change.after and op.tool == "edit" and change.splices is not None:
                if contents.read(change.before.oid) != content:
                    content = b"\0"
                    continue
                with suppress(ValidationError):  # An extension may have replaced the tool.
                    rewrites += _as_whole_lines(
                        TextView(content).text, EditArguments.model_validate_json(call.arguments)
                    )
                content = contents.read(change.after.oid)
    return rewrites if content == theirs and replay(rewrites, base) == theirs else None


def replay(rewrites: Iterable[Rewrite], ours: bytes) -> bytes | None:
    """Only onto lines that we left whole: within a line, two changes can splice into a value that neither wrote."""
    for old, new in rewrites:
        view = TextView(ours)
        places = [found.start() for found in re.finditer(f"^(?={re.escape(old)}$)", view.text, re.MULTILINE)]
        if len(places) != 1:
            return None
        try:
            ours = spliced(ours, view.replace(places[0], places[0] + len(old), new))
        except Refusal:
            return None
    return ours


def both_insert(marked: bytes) -> bool:
    """Whether the two sides add lines at one place."""
    return any(not base for _, base, _ in hunks(marked))


def adds_twice(marked: bytes) -> bool:
    """Whether lines that the two sides add begin alike, as two definitions of one name would."""
    found = hunks(marked)
    ours, base, theirs = (b"".join(hunk[side] for hunk in found) for side in range(3))
    return not added_keys(base, ours).isdisjoint(added_keys(base, theirs))


def added_keys(base: bytes, side: bytes) -> set[bytes]:
    """How the lines that a side adds begin."""
    keys = (_KEY.findall(line)[0].strip() for line in Counter(side.splitlines()) - Counter(base.splitlines()))
    return {key for key in keys if re.search(rb"\w", key)}


def _as_whole_lines(text: str, edit: EditArguments) -> Iterator[Rewrite]:
    for each in edit.edits:
        old = plain(each.old)
        start = max(text.find(old), 0)
        end = start + len(old)
        first = text.rfind("\n", 0, start) + 1
        if old.endswith("\n") and plain(each.new).endswith("\n"):
            yield text[first : end - 1], text[first:start] + plain(each.new)[:-1]
        else:
            last = found if (found := text.find("\n", end)) >= 0 else len(text)
            yield text[first:last], text[first:start] + plain(each.new) + text[end:last]
