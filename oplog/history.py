"""The history tree: every conversation is a path from one of its nodes to the root."""

from dataclasses import dataclass

from oplog.messages import Message, Reply


@dataclass(frozen=True, slots=True, eq=False, repr=False, weakref_slot=True)
class History:
    """A conversation as a value. Extending it shares all that came before, so a fork is a pointer."""

    earlier: "History | None" = None
    last: Message | None = None

    def then(self, message: Message) -> "History":
        return History(self, message)

    def without_reasoning(self) -> "History":
        """Drop signed reasoning. Its signature covers all that precedes it, so a changed prompt invalidates it."""
        history = History()
        for message in self.messages():
            unsigned = (
                isinstance(message, Reply) and message.native and message.model_copy(update={"native": None})
            )
            history = history.then(unsigned or message)
        return history

    def messages(self) -> list[Message]:
        messages = []
        node: History | None = self
        while node is not None and node.last is not None:
            messages.append(node.last)
            node = node.earlier
        return messages[::-1]
