"""Histories in a provider's encoding."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from oplog import History, Message

_Chain = tuple["_Chain | None", bytes]


class Transcripts:
    """Encodes each message once, however many lanes and turns send it, and forgets it with its history."""

    def __init__(self, encode: Callable[[Message], bytes]) -> None:
        self._encode = encode
        self._chains = WeakKeyDictionary[History, _Chain]()

    def of(self, history: History) -> list[bytes]:
        unseen: list[tuple[History, Message]] = []
        node: History | None = history
        chain = None
        while node and node.last and not (chain := self._chains.get(node)):
            unseen.append((node, node.last))
            node = node.earlier
        for node, message in reversed(unseen):
            chain = self._chains[node] = (chain, self._encode(message))
        messages = []
        while chain:
            chain, encoded = chain
            messages.append(encoded)
        return messages[::-1]
