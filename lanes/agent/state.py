"""What the log says of one lane. Nothing here touches the disk, the clock or the network."""

from dataclasses import dataclass, field
from typing import Literal

from lanes.files.tree import Tree
from oplog import Change, History, Net, Op, Prompt, Reply, ToolCall, ToolResult, Usage, ops
from oplog.audits import Excerpt

OUTCOME_UNKNOWN = (
    "The command was interrupted. What it changed in your copy of the files was rolled back, but it could "
    "reach outside, so its outcome there is unknown. Check that before running it again."
)


def summarised(summary: str) -> History:
    return History().then(Prompt(text=f"Notes on the conversation so far, which they replace:\n\n{summary}"))


@dataclass(eq=False, kw_only=True)
class LaneState:
    id: str
    tree: Tree
    work: Net = field(default_factory=Net)
    """What it has changed since it took its place on a tree."""
    history: History = field(default_factory=History)
    before_reply: History = field(default_factory=History)
    """The history without the latest reply: where lanes fork from."""
    pending: tuple[ToolCall, ...] = ()
    """Calls of the latest reply that have no result yet."""
    answer: str = ""
    ending: ops.Ended | None = None

    assignment: str = ""
    """The prompt that set its current task, which outlives any compaction."""
    inherited: History | None = None
    """The part of its history that its siblings share."""
    only_inherits: bool = False
    """It has had no reply of its own, after a history that it has not yet compacted."""
    compactable: bool = False
    reported_tokens: int = 0
    overflowed_at: int | None = None

    inbox: tuple[str, ...] = ()
    """What the user has said to it, and it has yet to hear."""
    decision: ops.Decided | None = None
    """On the first of the pending calls."""
    command_in_doubt: bool = False
    scratch: Literal["none", "kept", "lost"] = "none"
    """What its commands left outside its tree, such as installed packages."""

    turns: int = 0
    idle_turns: int = 0
    """Replies since a call last changed a file or showed something new."""
    seen: set[int] = field(default_factory=set)
    seconds: float = 0
    """Spent on its own requests and commands. Waiting for others does not count."""
    usages: list[Usage] = field(default_factory=list)

    @property
    def final_reply(self) -> Reply | None:
        """The latest message, if it is a reply that asks for nothing."""
        last = self.history.last
        return last if isinstance(last, Reply) and not last.calls else None

    def fold(self, op: Op) -> None:
        match op:
            case ops.Replied(reply=reply):
                self.before_reply, self.history = self.history, self.history.then(reply)
                self.pending, self.answer = reply.calls, "" if reply.calls else reply.text
                self.turns += 1
                self.idle_turns += 1
                self.seconds += op.seconds
                self.usages.append(op.usage)
                self.reported_tokens = op.usage.input + op.usage.output
                self.compactable, self.only_inherits = True, False
            case ops.Performed(result=result):
                call, self.pending = self.pending[0], self.pending[1:]
                self.history = self.history.then(result)
                self.seconds += op.seconds
                self.change(op.changes)
                self.decision = None
                if op.status is not None:
                    self.scratch = "kept"
                self.command_in_doubt = False
                self._note_progress(hash((call.name, call.arguments, result.text)), changed=bool(op.changes))
            case ops.Prompted():
                self.say(op.text)
                if op.cause == "user":
                    self.inbox, self.idle_turns = self.inbox[1:], 0
            case ops.Faulted():
                self.usages.append(op.usage)
            case ops.Compacted():
                self.usages.append(op.usage)
                if op.of == "history":
                    self.start_over(summarised(op.summary), op)
            case ops.Decided():
                self.decision = op
            case ops.Began():
                self.command_in_doubt = True
            case ops.Ended():
                self.ending = op

    def change(self, changes: tuple[Change, ...]) -> None:
        if changes:
            self.tree = self.tree.apply(changes)
            self.work.add(changes)

    def say(self, text: str, attached: tuple[Excerpt, ...] = ()) -> None:
        self.abandon_calls()
        self.history = self.history.then(Prompt(text=text, attached=attached))

    def answered_part(self) -> History:
        """The history without the prompts at its end, which the model has yet to act on."""
        node = self.history
        while node.earlier and isinstance(node.last, Prompt) and node is not self.inherited:
            node = node.earlier
        return node

    def start_over(self, summary: History, op: ops.Compacted) -> None:
        unanswered = self.history.messages()[len(self.answered_part().messages()) :]
        assignment = Prompt(text=self.assignment)
        self.history = summary
        for prompt in (
            unanswered if assignment in unanswered or not self.assignment else [assignment, *unanswered]
        ):
            self.history = self.history.then(prompt)
        self.inherited = summary if op.of == "inherited" else None
        # An inherited summary may itself be too much for this lane's model.
        self.compactable, self.only_inherits, self.reported_tokens = op.of == "inherited", False, 0
        self.overflowed_at = op.overflowed_at or self.overflowed_at

    def abandon_calls(self) -> None:
        """Providers refuse a call without its result."""
        for call in self.pending:
            text = OUTCOME_UNKNOWN if self.command_in_doubt else "Stopped before it had a result."
            self.history, self.command_in_doubt = (
                self.history.then(ToolResult(call=call.id, text=text, error=True)),
                False,
            )
        self.pending, self.decision = (), None

    def reopen(self) -> None:
        """Begin a new stint, with the limits counted afresh."""
        self.ending, self.turns, self.idle_turns, self.seconds = None, 0, 0, 0
        # A call that is still open keeps its doubt, so that the model hears of it.
        self.command_in_doubt &= bool(self.pending)
        self.seen.clear()
        self.lose_scratch()

    def lose_scratch(self) -> None:
        if self.scratch == "kept":
            self.scratch = "lost"

    def _note_progress(self, exchange: int, *, changed: bool) -> None:
        if changed:
            self.seen.clear()
        if exchange not in self.seen:
            self.seen.add(exchange)
            self.idle_turns = 0
