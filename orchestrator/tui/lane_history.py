"""A lane's history turns the lane's ops into entries, and keeps the view that shows them up to date."""

from oplog import Op, ToolCall, counted, ops
from orchestrator.tui.commands import COMMANDS
from orchestrator.tui.entries import Action, Answer, HistoryEntry, Note, UserMessage
from orchestrator.tui.history_view import HistoryView
from orchestrator.views import call_in_brief, describe_op


class LaneHistory:
    def __init__(self) -> None:
        self.entries: list[HistoryEntry] = []
        self.call_of_op: dict[str, str] = {}
        """This maps the ID of each `performed` op to a short form of its tool call."""
        self._streamed = ""
        self._view: HistoryView | None = None
        self._calls: dict[str, ToolCall] = {}
        self._applying: ops.Applying | None = None
        self._applies_each_call = False
        self._just_changed: set[str] = set()
        self._entries_at: dict[str, tuple[list[HistoryEntry], int]] = {}
        """The entries up to each op are kept as a list and its length then. Lists only grow, so none is copied."""

    def show_in(self, view: HistoryView | None) -> None:
        """Show the entries so far in `view`, and later ones as they come."""
        self._view = view
        if view is not None:
            view.replace([*view.entries, *self.entries])
            view.stream(self._streamed)

    def stream(self, piece: str) -> None:
        self._streamed += piece
        if self._view is not None:
            self._view.stream(piece)

    def add_op(self, op: Op) -> None:
        if isinstance(op, ops.Reserved) or (isinstance(op, ops.Faulted) and op.wait_s is None):
            return  # These only charge a request. Whatever ends or pauses the lane says what went wrong.
        if isinstance(op, ops.Steered) and op.text:
            return  # The text is shown later, when it is sent to the model.
        cut_off = [Answer(self._streamed)] if isinstance(op, ops.Paused) and self._streamed.strip() else []
        self._streamed = ""
        if isinstance(op, ops.Rewound):
            entries, count = self._entries_at[op.to]
            self.entries = entries[:count]
            if self._view is not None:
                self._view.replace(self.entries)
        else:
            added = [*cut_off, *self._entries_for(op)]
            self.entries += added
            if self._view is not None:
                self._view.end_stream()
                self._view.add(*added)
        self._entries_at[op.id] = self.entries, len(self.entries)

    def _entries_for(self, op: Op) -> list[HistoryEntry]:
        match op:
            case ops.Started():
                self._applies_each_call = op.job == "chat"
                return [UserMessage(f"/{op.job} {op.goal}" if f"/{op.job}" in COMMANDS else op.goal)]
            case ops.Replied(reply=reply):
                self._calls.update((call.id, call) for call in reply.calls)
                answer: list[HistoryEntry] = [Answer(reply.text)] if reply.text.strip() else []
                return answer if reply.stop == "end" else [*answer, Note(describe_op(op).headline, "yellow")]
            case ops.Performed():
                self._just_changed = {each.path for each in op.changes if self._applies_each_call}
                return [self._performed(op)]
            case ops.Applying():
                self._applying = op
                return []
            case ops.Applied(aborted=None):
                return self._applied()
            case _:
                return _stateless_entries(op)

    def _performed(self, op: ops.Performed) -> Action:
        call = self._calls.get(op.result.call)
        headline = self.call_of_op[op.id] = call_in_brief(call) if call else op.tool
        # The result of a read is only the file's text, and the result of a write or an edit shows as its diff.
        output = "" if op.tool in ("read", "write", "edit") and not op.result.error else op.result.text
        return Action(headline, "red" if op.result.error else "green", output, op.changes)

    def _applied(self) -> list[HistoryEntry]:
        """Show every write to the user's files, unless the tool call just before it has shown the same change."""
        applied, shown = self._applying, self._just_changed
        self._applying, self._just_changed = None, set()
        if applied is None:
            return []
        writes = tuple(each for each in applied.writes if applied.undo or each.path not in shown)
        headline = f"{'undo, in' if applied.undo else 'apply, to'} {counted(len(writes), 'file')}"
        return [Action(headline, "cyan", changes=writes)] if writes or applied.undo else []


def _stateless_entries(op: Op) -> list[HistoryEntry]:
    text = describe_op(op)
    match op:
        case ops.Prompted(cause="user"):
            return [UserMessage(op.text)]
        case ops.Prompted(cause="nudge"):
            return [Note(f"To the model: {op.text}")]
        case ops.Forked() if op.prompt:
            return [Note(f"Forked {text.headline}"), UserMessage(op.prompt)]
        case ops.Ran():
            return [Action(text.headline, "green" if op.status == 0 else "red", op.output, op.changes)]
        case ops.Checked():
            return [Action(f"check {text.headline}", "green" if op.status == 0 else "red", op.output)]
        case ops.Merged():
            return [Action(f"merge {text.headline}", "red" if op.conflicts else "green", text.body)]
        case ops.Prompted() | ops.Compacted() | ops.Branched():
            return [Action(f"{op.kind} {text.headline}", "cyan", text.body)]
        case ops.Ended() if op.reason not in ("answered", "planned"):
            return [Note(op.detail or op.reason, "red")]
        case ops.Finished() if op.problem:
            return [Note(op.problem, "red")]
        case ops.Faulted() if op.wait_s is not None:
            return [Note(text.headline, "yellow")]
        case ops.Paused() | ops.Steered():
            return [Note(text.headline, "yellow")]
        case _:
            return []
