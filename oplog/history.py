"""The history tree: every conversation is a path from one of its nodes to the root."""

from dataclasses import dataclass

from oplog.messages import Message


@dataclass(frozen=True, slots=True, eq=False, repr=False, weakref_slot=True)
class History:
    """A conversation as a value. Extending it shares all that came before, so a fork is a pointer."""

    earlier: "History | None" = None
    last: Message | None = None

    def then(self, message: Message) -> "History":
        return History(self, message)

    def messages(self) -> list[Message]:
        messages = []
        node: History | None = self
        while node is not None and node.last is not None:
            messages.append(node.last)
            node = node.earlier
        return messages[::-1]
