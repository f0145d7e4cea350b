"""This module encodes histories for one model, and caches the encoded messages."""

from collections.abc import Mapping
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from lanes.models.history_cache import messages_after_cached
from lanes.models.protocol import ApiProtocol, EncodedMessage
from oplog import History, Message, Reply, ToolResult


@dataclass(frozen=True, slots=True)
class _EncodedNode:
    earlier: "_EncodedNode | None"
    encoded: EncodedMessage
    length: int
    new_ids: Mapping[str, str]
    """If the latest reply's call IDs had to be replaced, this maps each old ID to the new one."""


class HistoryEncoder:
    """Each message is encoded once, however many lanes and turns send it. Its encoding is freed with its history."""

    def __init__(self, api: ApiProtocol, model: str) -> None:
        self._api = api
        self._model = model
        self._cache = WeakKeyDictionary[History, _EncodedNode]()

    def encode(self, history: History) -> list[EncodedMessage]:
        tail = self._encode_tail(history)
        messages = []
        while tail:
            messages.append(tail.encoded)
            tail = tail.earlier
        return messages[::-1]

    def length_of(self, history: History) -> int:
        tail = self._encode_tail(history)
        return tail.length if tail else 0

    def forget(self, history: History, keeping: History | None) -> None:
        """Free the encodings after the prefix `keeping`, which would otherwise last as long as the lane's history."""
        node: History | None = history
        while node and node is not keeping:
            self._cache.pop(node, None)
            node = node.earlier

    def drop_reasoning(self, history: History) -> None:
        """Leave out the reasoning in `history` from now on, also where it is the prefix of a longer history."""
        tail = None
        for message in history.without_reasoning().messages():
            tail = self._cache[history] = self._extend(tail, message)

    def _encode_tail(self, history: History) -> _EncodedNode | None:
        uncached, tail = messages_after_cached(history, self._cache)
        for node, message in uncached:
            tail = self._cache[node] = self._extend(tail, message)
        return tail

    def _extend(self, earlier: _EncodedNode | None, message: Message) -> _EncodedNode:
        position, new_ids = (earlier.length, earlier.new_ids) if earlier else (0, {})
        if isinstance(message, Reply):
            message, new_ids = (message, {}) if self._is_native(message) else _portable(message, position)
        elif isinstance(message, ToolResult) and message.call in new_ids:
            message = message.model_copy(update={"call": new_ids[message.call]})
        # The bytes are copied because orjson allocates kilobytes for even the shortest result.
        encoded = EncodedMessage(isinstance(message, Reply), bytes(memoryview(self._api.encode(message))))
        return _EncodedNode(earlier, encoded, position + 1, new_ids)

    def _is_native(self, reply: Reply) -> bool:
        is_valid = self._api.valid_call_id.fullmatch
        return reply.model == self._model and all(is_valid(call.id) for call in reply.calls)


def _portable(reply: Reply, position: int) -> tuple[Reply, dict[str, str]]:
    """Drop the reasoning of another model's reply. Give its calls unique 9-character IDs, which every server accepts."""
    new_ids = {call.id: f"c{position:05}{index:03}" for index, call in enumerate(reply.calls)}
    calls = tuple(call.model_copy(update={"id": new_ids[call.id]}) for call in reply.calls)
    return reply.model_copy(update={"native": None, "calls": calls}), new_ids
