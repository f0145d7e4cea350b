"""A history is what the TypeScript Pi would send to a model from one entry of its tree. Nothing here does I/O."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from oplog import Prompt, Reply, ToolResult
from orchestrator.upkeep.importing.messages import FailedReply, ImportedMessage
from orchestrator.upkeep.importing.session_file import FileEntry, SessionFile, Summary

NO_RESULT = "No result was recorded."


@dataclass(frozen=True)
class Exchange:
    reply: Reply
    results: tuple[ToolResult, ...]
    """There is one result for each call, in the calls' order."""


Turn = Summary | Prompt | Exchange | FailedReply
"""A history may end after any of these, since none leaves a call open."""


def histories(session: SessionFile) -> Iterator[list[Turn]]:
    """Yield each branch and what each compaction replaced, which covers every message. The current history is last."""
    ends = {*session.leaves(), *(entry.parent for entry in session.entries.values() if entry.compaction)}
    # Context edits apply only to the current history. Otherwise each edit would log again all that follows its target.
    yield from (_history(entry, edited=False) for entry in session.entries.values() if entry in ends)
    yield _history(session.leaf, edited=True)


def _history(end: FileEntry, *, edited: bool) -> list[Turn]:
    summary, entries = _since_compaction(end.path())
    edits = dict(entry.edit for entry in entries if entry.edit and edited)
    messages = (edits.get(entry.id, entry.message) for entry in entries)
    return [*summary, *_in_turns(filter(None, messages))]


def _since_compaction(path: list[FileEntry]) -> tuple[list[Summary], list[FileEntry]]:
    """Return the latest summary, if any, and the entries that it does not replace."""
    for index in reversed(range(len(path))):
        if summary := path[index].compaction:
            kept = (place for place in range(index) if path[place].id == summary.first_kept_entry_id)
            return [summary], path[next(kept, index) :]
    return [], path


def _in_turns(messages: Iterable[ImportedMessage]) -> Iterator[Turn]:
    """Pair calls with results, since providers refuse a call without a result, and a result without a call."""
    groups: list[tuple[Prompt | Reply | FailedReply, list[ToolResult]]] = []
    for message in messages:
        if not isinstance(message, ToolResult):
            groups.append((message, []))
        elif groups:
            groups[-1][1].append(message)
    for first, results in groups:
        yield _exchange(first, results) if isinstance(first, Reply) else first


def _exchange(reply: Reply, results: list[ToolResult]) -> Exchange:
    # Some servers give several calls one ID, so a result is used up by the call that takes it.
    def take(call: str) -> ToolResult:
        place = next((place for place, result in enumerate(results) if result.call == call), None)
        return ToolResult(call=call, text=NO_RESULT, error=True) if place is None else results.pop(place)

    return Exchange(reply, tuple(take(call.id) for call in reply.calls))
