"""Histories in one model's encoding."""

from collections.abc import Mapping
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from lanes.models.dialect import Dialect, Encoded
from lanes.models.memo import since_known
from oplog import History, Message, Reply, ToolResult


@dataclass(frozen=True, slots=True)
class _Link:
    earlier: "_Link | None"
    encoded: Encoded
    length: int
    new_ids: Mapping[str, str]
    """For the calls of the latest reply, if they had to be renamed."""


class Transcripts:
    """Encodes each message once, however many lanes and turns send it, and forgets it with its history."""

    def __init__(self, dialect: Dialect, model: str) -> None:
        self._dialect = dialect
        self._model = model
        self._links = WeakKeyDictionary[History, _Link]()

    def of(self, history: History) -> list[Encoded]:
        link = self._last_link(history)
        messages = []
        while link:
            messages.append(link.encoded)
            link = link.earlier
        return messages[::-1]

    def length_of(self, history: History) -> int:
        link = self._last_link(history)
        return link.length if link else 0

    def forget(self, history: History, keeping: History | None) -> None:
        """A lane's history outlives its requests, and their encoding need not."""
        node: History | None = history
        while node and node is not keeping:
            self._links.pop(node, None)
            node = node.earlier

    def drop_reasoning(self, history: History) -> None:
        """From now on `history` goes without its reasoning, as do the beginnings of its continuations."""
        link = None
        for message in history.messages():
            bare = message.model_copy(update={"native": None}) if isinstance(message, Reply) else message
            link = self._links[history] = self._extend(link, bare)

    def _last_link(self, history: History) -> _Link | None:
        unseen, link = since_known(history, self._links)
        for node, message in unseen:
            link = self._links[node] = self._extend(link, message)
        return link

    def _extend(self, earlier: _Link | None, message: Message) -> _Link:
        place, new_ids = (earlier.length, earlier.new_ids) if earlier else (0, {})
        if isinstance(message, Reply):
            message, new_ids = (message, {}) if self._is_own(message) else _adopted(message, place)
        elif isinstance(message, ToolResult) and message.call in new_ids:
            message = message.model_copy(update={"call": new_ids[message.call]})
        # Copied, because orjson leaves kilobytes of spare room behind even the shortest result.
        encoded = Encoded(isinstance(message, Reply), bytes(memoryview(self._dialect.encode(message))))
        return _Link(earlier, encoded, place + 1, new_ids)

    def _is_own(self, reply: Reply) -> bool:
        return reply.model == self._model and all(
            self._dialect.call_id.fullmatch(call.id) for call in reply.calls
        )


def _adopted(reply: Reply, place: int) -> tuple[Reply, dict[str, str]]:
    """Another model's reply: no reasoning, and IDs that every server takes, nine characters and never repeated."""
    new_ids = {call.id: f"c{place:05}{index:03}" for index, call in enumerate(reply.calls)}
    calls = tuple(call.model_copy(update={"id": new_ids[call.id]}) for call in reply.calls)
    return reply.model_copy(update={"native": None, "calls": calls}), new_ids
