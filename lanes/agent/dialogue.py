"""What a lane and its model have said to each other, and how much of the context window that fills."""

from dataclasses import dataclass, field

from oplog import Excerpt, History, Prompt, Reply, ToolCall, ToolResult, ops

OUTCOME_UNKNOWN = (
    "The command was interrupted. What it changed in your copy of the files was rolled back, but it could "
    "reach outside, so its outcome there is unknown. Check that before running it again."
)


def summary_history(summary: str) -> History:
    return History().then(Prompt(text=f"Notes on the conversation so far, which they replace:\n\n{summary}"))


@dataclass(eq=False)
class Dialogue:
    history: History = field(default_factory=History)
    before_reply: History = field(default_factory=History)
    """Child lanes fork from here: the history as it was before the latest reply."""
    pending: tuple[ToolCall, ...] = ()
    """These calls of the latest reply have no result yet."""
    decision: ops.Decided | None = None
    """Extensions' hooks decided this about the first pending call."""
    outcome_unknown: bool = False
    """True while a call or command that can reach outside the lane has begun and has no result."""
    answer: str = ""
    inbox: tuple[str, ...] = ()
    """The user sent these messages, and the model has not seen them yet."""
    assignment: str = ""
    """This prompt set the current task. It is repeated after a compaction."""
    inherited: History | None = None
    """Sibling lanes share the history up to here."""
    only_inherits: bool = False
    """True until the lane has a reply of its own, or has compacted the history that it inherited."""
    compactable: bool = False
    reported_tokens: int = 0
    overflowed_at: int | None = None

    @property
    def final_reply(self) -> Reply | None:
        """Return the latest message, if it is a reply without tool calls."""
        last = self.history.last
        return last if isinstance(last, Reply) and not last.calls else None

    def add_reply(self, op: ops.Replied) -> None:
        self.before_reply, self.history = self.history, self.history.then(op.reply)
        self.pending, self.answer = op.reply.calls, "" if op.reply.calls else op.reply.text
        self.reported_tokens = op.usage.input + op.usage.output
        self.compactable, self.only_inherits = True, False

    def add_result(self, result: ToolResult) -> None:
        self.history, self.pending = self.history.then(result), self.pending[1:]
        self.decision, self.outcome_unknown = None, False

    def add_prompt(self, text: str, attached: tuple[Excerpt, ...] = ()) -> None:
        self.abandon_calls()
        self.history = self.history.then(Prompt(text=text, attached=attached))

    def abandon_calls(self) -> None:
        """Give each pending call an error result, because providers refuse a call that has none."""
        for call in self.pending:
            text = OUTCOME_UNKNOWN if self.outcome_unknown else "Stopped before it had a result."
            self.add_result(ToolResult(call=call.id, text=text, error=True))

    def answered_part(self) -> History:
        """Return the history without the prompts at its end, which the model has yet to act on."""
        node = self.history
        while node.earlier and isinstance(node.last, Prompt) and node is not self.inherited:
            node = node.earlier
        return node

    def replace_with_summary(self, summary: History, op: ops.Compacted) -> None:
        kept = self.history.messages()[len(self.answered_part().messages()) :]
        if self.assignment and Prompt(text=self.assignment) not in kept:
            kept.insert(0, Prompt(text=self.assignment))
        self.history = summary
        for prompt in kept:
            self.history = self.history.then(prompt)
        self.inherited = summary if op.of == "inherited" else None
        # An inherited summary may itself be too long for this lane's model, so it can be compacted again.
        self.compactable, self.only_inherits, self.reported_tokens = op.of == "inherited", False, 0
        self.overflowed_at = op.overflowed_at or self.overflowed_at

    def rewind(self, history: History, pending: tuple[ToolCall, ...]) -> None:
        # The tools may have changed since then, and the provider would refuse the signed reasoning.
        self.history, self.pending, self.decision = history.without_reasoning(), pending, None
        self.compactable, self.reported_tokens, self.inbox = True, 0, ()
        self.abandon_calls()
