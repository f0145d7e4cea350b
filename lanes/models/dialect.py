"""What tells one protocol from another. Connections, retries, caching and prices are shared."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import orjson

from lanes.models.assembly import Assembly, Json, is_json_object
from lanes.models.presets import Provider
from oplog import Message, ToolCall, ToolSpec


@dataclass(frozen=True, slots=True)
class Parameters:
    """What a request says besides its conversation. `None` is not sent."""

    name: str
    tools: tuple[ToolSpec, ...]
    effort: str | None
    temperature: float | None
    output_max: int | None
    cache_key: str | None


class Encoded(NamedTuple):
    is_reply: bool
    data: bytes
    """Any number of JSON values, with commas between them."""


class Dialect(ABC):
    path: ClassVar[str]
    """Of the endpoint, below the provider's base URL."""
    assembly: ClassVar[type[Assembly]]
    call_id: ClassVar[re.Pattern[str]]
    """The IDs that its servers take back."""
    needs_output_max: ClassVar[bool] = False

    def __init__(self, provider: Provider) -> None:
        self._provider = provider

    def headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def fields(self, parameters: Parameters) -> Json: ...

    @abstractmethod
    def encode(self, message: Message) -> bytes:
        """The result is kept, so it may depend on nothing else. Any reasoning is the model's own."""

    @abstractmethod
    def marked(self, data: bytes, mark: bytes) -> bytes:
        """An encoded prompt or result, with the JSON member `mark` added to its last block."""

    @abstractmethod
    def conversation(self, system: str, system_mark: bytes, messages: Sequence[Encoded]) -> bytes:
        """The last members of the request, so that siblings' requests differ only at the end."""


def arguments_of(call: ToolCall) -> str:
    """Servers parse past calls, and one that is not JSON would have every later request refused."""
    if is_json_object(call.arguments):
        return call.arguments
    return orjson.dumps({"invalid_json": call.arguments}).decode()


def as_marked_part(data: bytes, member: bytes, part_type: bytes, mark: bytes) -> bytes:
    """A string cannot carry a mark, so the one in the object's last `member` becomes a list of one part."""
    head, name, text = data[:-1].partition(b'"%b":' % member)
    return b'%b%b[{"type":"%b","text":%b,%b}]}' % (head, name, part_type, text, mark)
