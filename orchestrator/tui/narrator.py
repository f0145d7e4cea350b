"""One lane's ops, as the entries of its history."""

from oplog import Op, ToolCall, counted, ops
from orchestrator.tui.entries import Answer, Entry, Note, Said, Step
from orchestrator.tui.history import History
from orchestrator.views import call_in_brief, describe_op


class Narrator:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.calls_in_brief: dict[str, str] = {}
        """By the op that holds the call's result."""
        self._draft = ""
        self._history: History | None = None
        self._calls: dict[str, ToolCall] = {}
        self._applying: ops.Applying | None = None
        self._applies_as_it_goes = False
        self._just_changed: set[str] = set()
        self._moments: dict[str, tuple[list[Entry], int]] = {}
        """The entries up to each op. A list only grows, so its length then stands for a copy."""

    def show_in(self, history: History | None) -> None:
        """From its beginning, and live from here on."""
        self._history = history
        if history is not None:
            history.replace([*history.entries, *self.entries])
            history.stream(self._draft)

    def stream(self, piece: str) -> None:
        self._draft += piece
        if self._history is not None:
            self._history.stream(piece)

    def hear(self, op: Op) -> None:
        if isinstance(op, ops.Steered) and op.text:
            return  # It is shown when the model hears it.
        cut_off = [Answer(self._draft)] if isinstance(op, ops.Paused) and self._draft.strip() else []
        self._draft = ""
        if isinstance(op, ops.Rewound):
            entries, count = self._moments[op.to]
            self.entries = entries[:count]
            if self._history is not None:
                self._history.replace(self.entries)
        else:
            told = [*cut_off, *self._tell(op)]
            self.entries += told
            if self._history is not None:
                self._history.end_stream()
                self._history.add(*told)
        self._moments[op.id] = self.entries, len(self.entries)

    def _tell(self, op: Op) -> list[Entry]:
        match op:
            case ops.Started():
                self._applies_as_it_goes = op.job == "chat"
                return [Said(f"/fanout {op.goal}" if op.job == "fanout" else op.goal)]
            case ops.Replied(reply=reply):
                self._calls.update((call.id, call) for call in reply.calls)
                said: list[Entry] = [Answer(reply.text)] if reply.text.strip() else []
                return said if reply.stop == "end" else [*said, Note(describe_op(op).headline, "yellow")]
            case ops.Performed():
                self._just_changed = {each.path for each in op.changes if self._applies_as_it_goes}
                return [self._performed(op)]
            case ops.Applying():
                self._applying = op
                return []
            case ops.Applied():
                return self._applied()
            case _:
                return _in_general(op)

    def _performed(self, op: ops.Performed) -> Step:
        call = self._calls.get(op.result.call)
        self.calls_in_brief[op.id] = call_in_brief(call) if call else op.tool
        # What a read showed is the file, and what an edit did is its diff.
        says_nothing_new = op.tool in ("read", "write", "edit") and not op.result.error
        return Step(
            self.calls_in_brief[op.id],
            "red" if op.result.error else "green",
            "" if says_nothing_new else op.result.text,
            op.changes,
        )

    def _applied(self) -> list[Entry]:
        """Every write to the user's files is shown, but not again if a step has just shown it."""
        applied, shown = self._applying, self._just_changed
        self._applying, self._just_changed = None, set()
        if applied is None:
            return []
        writes = tuple(each for each in applied.writes if applied.undo or each.path not in shown)
        headline = f"{'undo, in' if applied.undo else 'apply, to'} {counted(len(writes), 'file')}"
        return [Step(headline, "cyan", changes=writes)] if writes or applied.undo else []


def _in_general(op: Op) -> list[Entry]:
    told = describe_op(op)
    match op:
        case ops.Prompted(cause="user"):
            return [Said(op.text)]
        case ops.Prompted(cause="nudge"):
            return [Note(f"To the model: {op.text}")]
        case ops.Forked() if op.prompt:
            return [Note(f"Forked {told.headline}"), Said(op.prompt)]
        case ops.Ran():
            return [Step(told.headline, "green" if op.status == 0 else "red", op.output, op.changes)]
        case ops.Checked():
            return [Step(f"check {told.headline}", "green" if op.status == 0 else "red", op.output)]
        case ops.Merged():
            return [Step(f"merge {told.headline}", "red" if op.conflicts else "green", told.body)]
        case ops.Prompted() | ops.Compacted() | ops.Branched():
            return [Step(f"{op.kind} {told.headline}", "cyan", told.body)]
        case ops.Ended() if op.reason not in ("answered", "planned"):
            return [Note(op.detail or op.reason, "red")]
        case ops.Finished() if op.problem:
            return [Note(op.problem, "red")]
        case ops.Faulted() if op.wait_s is not None:
            return [Note(told.headline, "yellow")]
        case ops.Paused() | ops.Steered():
            return [Note(told.headline, "yellow")]
        case _:
            return []
